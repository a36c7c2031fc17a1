"""Many rows, and their evaluation."""

import pandas as pd
import pytest
from browsers import overflows, wait_for_charts
from page_models import COLUMN, SCRIPT, customers, markup, workbook
from playwright.sync_api import expect

import asamblea
from asamblea.evaluation.formatting import figure
from asamblea.evaluation.metrics import METRICS

LIST = "#many-list"


def choose(page, name, content):
    content = content if isinstance(content, bytes) else content.to_csv(index=False).encode()
    file = {"name": name, "mimeType": "", "buffer": content}
    page.locator("[type=file]:visible").set_input_files(file)


def paste(page, text):
    page.get_by_label("paste rows").fill(text)
    page.get_by_role("button", name="Predict rows").click()


def column(page, title):
    expect(page.locator(f"{LIST} table")).to_be_visible()
    at = page.locator(f"{LIST} th").all_text_contents().index(title)
    return page.locator(f"{LIST} td:nth-child({at + 1})")


def download(page):
    with page.expect_download() as caught:
        page.get_by_role("button", name="Download CSV").click()
    return pd.read_csv(caught.value.path(), dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def churn(page_artifacts):
    return asamblea.load("churn", artifacts=page_artifacts)


def test_each_of_7000_rows_can_be_paged_sorted_opened_and_downloaded(open_page, churn):
    rows = customers(7000, seed=1)
    chances = churn.predict_proba(rows)[:, 1]
    with open_page("/ui#churn/many") as page:
        choose(page, "customers.csv", rows)
        expect(page.locator(f"{LIST} h3")).to_have_text("7,000 predictions")
        page.get_by_role("button", name="Next").click()
        expect(column(page, "customer")).to_have_text(list(rows.customer[10:20]))
        page.get_by_label("Page").fill("700")
        page.keyboard.press("Enter")
        expect(column(page, "prediction")).to_have_text(list(churn.predict(rows[-10:])))

        page.get_by_role("button", name="Row 7000").press("Enter")
        opened = page.locator("#many-result")
        expect(opened.locator(".cells")).to_contain_text("C-06999")
        expect(opened.locator(".prediction")).to_contain_text(f"Yes{chances[-1]:.1%}")
        expect(opened.locator("td:last-child")).to_have_text(list(churn.votes(rows[-1:])[0]))
        strongest = churn.explain(rows[-1:], top=1).reasons[0][0]["feature"]
        expect(opened.locator(".contributions .name").first).to_contain_text(strongest)

        for _ in ("ascending", "descending"):
            page.get_by_role("button", name="probability of Yes").click()
        likeliest = [f"{chance:.1%}" for chance in sorted(chances, reverse=True)[:10]]
        expect(column(page, "probability of Yes")).to_have_text(likeliest)
        page.get_by_role("button", name="last_visit").click()
        expect(column(page, "last_visit").first).to_have_text("01/01/2023")
        assert not overflows(page)

        saved = download(page)
    assert saved[rows.columns].equals(rows.astype(str))
    assert list(saved.prediction) == list(churn.predict(rows))
    assert list(saved.probability_Yes.astype(float)) == list(chances)


def test_a_files_text_stays_text_in_the_table_and_is_no_formula_in_the_download(open_page):
    notes = ["=HYPERLINK(1)", "@x", "-2+3", '+a,"b"\nc', "'=x", "-5", SCRIPT]
    rows = markup(7).assign(**{"=note": notes, "size": 3.0, "prediction": "mine"})
    with open_page("/ui#kinds/many") as page:
        choose(page, "<b>.csv", rows)
        expect(page.locator(f"{LIST} .status")).to_contain_text("<b>.csv")
        expect(column(page, "=note")).to_have_text(notes)
        expect(page.locator("main script, main b")).to_have_count(0)
        saved = download(page)
    assert list(saved["'=note"]) == [*(f"'{note}" for note in notes[:5]), *notes[5:]]
    assert set(zip(saved.prediction, saved.model_prediction, strict=True)) == {("mine", "'=1+1")}


def test_a_result_names_its_file_rule_and_version_and_follows_a_change_of_any_input(
    open_page, churn
):
    other = next(name for name in churn.ensemble.rules if name != churn.ensemble.default)
    with open_page("/ui#churn/many") as page:
        status = page.locator(f"{LIST} .status p")
        choose(page, "first.csv", customers(3))
        expect(status).to_have_text(f"first.csv · churn version 1 · rule {churn.ensemble.default}")
        choose(page, "second.csv", customers(5))
        expect(page.locator(f"{LIST} h3")).to_have_text("5 predictions")
        page.get_by_label("Rule").select_option(other)
        expect(status).to_have_text(f"second.csv · churn version 1 · rule {other}")
        page.get_by_label("paste rows").fill("months")
        expect(status).to_contain_text("The answer below is out of date")
        expect(page.locator(f"{LIST} .stale")).to_be_visible()


def test_an_opened_row_is_read_with_its_files_decimal_mark_and_warns_at_its_cell(open_page):
    with open_page("/ui#presión/many") as page:
        page.get_by_text("How to read the file").first.click()
        page.get_by_label("Decimal mark").first.select_option(".")
        paste(page, "height\theat\n5.000\t4000")
        cells = page.locator("#many-result dd")
        expect(cells.first).to_have_text("5.000Read as 5")
        expect(cells.nth(1)).to_contain_text("Far outside the usual range")
        expect(page.locator("#many-result .headline")).to_have_text(
            column(page, "prediction").text_content()
        )


def test_rows_without_a_header_get_a_step_that_works(open_page):
    with open_page("/ui#kinds/many", refusals=[422]) as page:
        for text in ("2\t0.5\tOslo", "2\t0.5\tOslo\n-2\t0.1\tOslo"):
            paste(page, text)
            expect(page.locator(f"{LIST} .status")).to_contain_text("“First line” that it is a row")
        page.get_by_label("First line").first.select_option(label="is a row")
        expect(column(page, "prediction")).to_have_text(["=1+1", SCRIPT])
        page.get_by_label("First line").first.select_option("")
        paste(page, f"size\t{COLUMN}\ttown\n-2\t0\tOslo")
        expect(column(page, "prediction")).to_have_text([SCRIPT])


def test_dates_in_the_other_order_get_a_step_that_works(open_page):
    rows = customers(2).assign(last_visit=["03/04/2024", "04/25/2024"])
    with open_page("/ui#churn/many", refusals=[422]) as page:
        choose(page, "us.csv", rows)
        status = page.locator(f"{LIST} .status")
        expect(status).to_contain_text("us.csv, line 3 (row 2), feature 'last_visit'")
        expect(status).to_contain_text("with the day first")
        expect(status).not_to_contain_text("--")
        page.get_by_label("Date order").first.select_option(label="month first")
        expect(page.locator("#many-result .cells")).to_contain_text("03/04/2024Read as 2024-03-04")


def test_a_workbook_is_read_once_one_of_its_sheets_is_named(open_page):
    with open_page("/ui#churn/many", refusals=[422]) as page:
        choose(page, "book.xlsx", workbook(old=customers(3), new=customers(4)))
        expect(page.locator(f"{LIST} .status")).to_contain_text(
            "book.xlsx has several sheets. Type one of 'old', 'new' under “Sheet”."
        )
        page.get_by_label("Sheet").first.fill("new")
        page.keyboard.press("Tab")
        expect(column(page, "customer")).to_have_text(list(customers(4).customer))


def test_a_file_is_evaluated_and_targets_of_1_and_0_for_yes_and_no_are_explained(open_page, churn):
    rows = customers(200, seed=2)
    scored = churn.evaluate(rows, rows.churn)
    title = METRICS[scored.metric].title
    with open_page("/ui#churn/evaluate", refusals=[422], width=390) as page:
        status = page.locator("#evaluation .status")
        choose(page, "coded.csv", rows.assign(churn=(rows.churn == "Yes").astype(int)))
        expect(status).to_contain_text("the model has only 'No', 'Yes': replace each")
        expect(page.locator(".verdict")).to_have_count(0)

        choose(page, "labelled.csv", rows)
        headline = f"{figure(scored.metrics[scored.metric])} {title}"
        expect(page.locator(".verdict .headline")).to_have_text(headline)
        expect(status).to_contain_text("labelled.csv · churn version 1")
        wait_for_charts(page)
        assert not overflows(page)
        page.get_by_role("button", name="from training").click()
        expect(status).to_contain_text("Held-out rows")


def test_the_held_out_score_is_that_of_the_chosen_rule(open_page, server):
    stored = server.client.get("/evaluate", params={"model": "presión"}).json()
    scores = {rule: figure(found["rmse"]) for rule, found in stored["rules"].items()}
    other = next(rule for rule in scores if scores[rule] != scores[stored["rule"]])
    with open_page("/ui#presión/evaluate") as page:
        for rule in (other, stored["rule"]):
            page.get_by_label("Rule", exact=True).select_option(rule)
            expect(page.locator("#evaluation .headline").first).to_have_text(f"{scores[rule]} RMSE")
            expect(page.locator("#evaluation .status")).to_contain_text(f"rule {rule}")
            expect(page.locator("#evaluation dt", has_text="RMSE").first).to_be_visible()


def test_columns_sort_by_value_however_the_file_spells_its_header_and_numbers(open_page):
    lines = [
        "HEAT;Height;pressure;cost",
        "-1,5;90000,5;1013,25;1,200",
        "-3,25;100,25;1013,3;950",
        "2,5;100,3;1013,125;10,300.5",
    ]
    with open_page("/ui#presión/many") as page:
        page.locator("#pasted").fill("\n".join(lines))
        page.get_by_role("button", name="Predict rows").click()
        height = page.locator("#many-result .cells > div", has_text="Height")
        expect(height).to_contain_text("Far outside the usual range")
        for title, ascending in {
            "HEAT": ["-3,25", "-1,5", "2,5"],
            "pressure": ["1013,125", "1013,25", "1013,3"],
            "cost": ["950", "1,200", "10,300.5"],
        }.items():
            page.get_by_role("button", name=title).click()
            expect(column(page, title)).to_have_text(ascending)
