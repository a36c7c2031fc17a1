"""The form, and the answer beside it."""

import re

import pytest
from browsers import overflows, wait_for_charts
from page_models import COLUMN, LINK, LONG_CHOICE, SCRIPT
from playwright.sync_api import expect

HEADLINE = "#one-result .result:not(.stale) .headline"
STATUS = "#one-result .status"


def ask(server, route, model, changes=None, **options):
    """The API's answer for the model's example, with some changes."""
    [row] = server.client.get(f"/models/{model}").json()["example"]["instances"]
    body = {"model": model, "instances": [row | (changes or {})], **options}
    return server.client.post(route, json=body).json()


def test_the_form_predicts_by_keyboard_and_shows_every_vote_with_markup_as_text(open_page, server):
    votes = ask(server, "/ensemble/members", "kinds", {"size": -0.9})["votes"][0]
    with open_page("/ui#kinds") as page:
        expect(page.locator(HEADLINE)).to_have_text(LINK)
        page.get_by_role("link", name="Drift").focus()
        page.keyboard.press("Tab")
        page.keyboard.type("-0.9")
        page.keyboard.press("Enter")
        expect(page.locator(HEADLINE)).to_have_text(SCRIPT)
        page.get_by_text("Every member's vote").press("Enter")
        expect(page.locator("#one-result td:last-child")).to_have_text(votes)
        expect(page.locator("#one-result .chart .point")).to_have_count(21)
        expect(page.get_by_label(COLUMN)).to_be_visible()
        expect(page.locator(".contributions")).to_contain_text(COLUMN)
        expect(page.get_by_label("town").locator("option", has_text=SCRIPT)).to_have_count(1)


def test_the_answer_follows_an_edit_with_the_apis_contributions(open_page, server):
    changes = {"months": 70, "support_calls": 0}
    why = ask(server, "/explain", "churn", changes, top=3)
    with open_page("/") as page:
        expect(page.locator(HEADLINE)).to_have_text("Yes")
        for name, value in changes.items():
            page.get_by_label(name).fill(str(value))
        expect(page.locator(".contributions")).to_contain_text("support_calls 0")
        expect(page.locator(HEADLINE)).to_have_text("No")
        expect(page.locator(STATUS)).to_contain_text(f"churn version 1 · rule {why['rule']}")
        bars = page.locator(".contributions li")
        for at, reason in enumerate(why["reasons"][0]):
            expect(bars.nth(at).locator(".name")).to_contain_text(reason["feature"])
        sizes = [float(t.replace("−", "-")) for t in bars.locator(".figure").all_text_contents()]
        assert sizes[:3] == pytest.approx([r["contribution"] for r in why["reasons"][0]], abs=1e-3)
        assert sum(sizes) == pytest.approx(why["output"][0] - why["baseline"][0], abs=5e-3)


def test_the_answer_is_in_the_tables_words_and_names_the_threshold_and_its_terms(open_page):
    with open_page() as page:
        for name, words in (("tech_support", ["Yes", "No"]), ("phone", ["Y", "N"])):
            expect(page.get_by_label(name).locator("option")).to_have_text(["(unknown)", *words])
        expect(page.locator(".threshold")).to_contain_text("The stored threshold is 35%")
        expect(page.locator("#one-result dt")).to_have_text(
            ["label set", "contribution", "agreement"]
        )


def test_errors_and_warnings_stand_at_their_field_and_a_refused_row_leaves_a_stale_answer(
    open_page,
):
    with open_page(refusals=[422]) as page:
        expect(page.locator(HEADLINE)).to_be_visible()
        field = page.get_by_label("months")
        field.fill("12O")
        expect(field).to_have_accessible_description("'12O' is not a number.")
        expect(field).to_have_attribute("aria-invalid", "true")
        expect(page.locator(STATUS)).to_contain_text("The answer below is out of date")
        expect(page.locator("#one-result .stale")).to_have_css("opacity", "0.35")

        field.fill("9000")
        expect(field).to_have_accessible_description(re.compile("usual range, about 1 to 72"))
        expect(page.locator(HEADLINE)).to_be_visible()
        page.get_by_role("button", name="Back to the example").click()
        expect(field).not_to_have_value("9000")
        expect(field).to_have_accessible_description("")


def test_the_server_reads_typed_numbers_and_the_page_shows_how(open_page, server):
    [wanted] = ask(server, "/predict", "presión", {"height": 5000, "heat": 2.5})["predictions"]
    with open_page("/ui#presión") as page:
        expect(page.locator(HEADLINE)).to_be_visible()
        assert "," in page.get_by_label("heat").input_value()
        page.get_by_label("heat").fill("2,5")
        page.get_by_label("height").fill("5.000")
        expect(page.get_by_label("height")).to_have_accessible_description("Read as 5000")
        shown = page.locator(HEADLINE).text_content()
        assert float(shown.replace(",", "")) == pytest.approx(wanted, abs=0.005)


def test_a_narrow_interval_far_from_zero_keeps_the_digits_that_tell_its_ends_apart(
    open_page, server
):
    [interval] = ask(server, "/predict", "presión", coverage=0.9)["intervals"]
    assert 1013 < interval[0] < interval[1] < 1014
    with open_page("/ui#presión", width=390) as page:
        ends = page.locator(".interval").text_content().replace(",", "").split(" to ")
        assert list(map(float, ends)) == pytest.approx(interval, abs=0.005)
        wait_for_charts(page)
        assert not overflows(page)


CLIPPED = """() => [...document.querySelectorAll("#one-form, #one-form *:not(option)")]
    .filter(node => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.font = getComputedStyle(node).font;
        const chosen = node.selectedOptions?.[0].text;
        if (chosen) return pen.measureText(chosen).width + 40 > node.clientWidth
            && !node.parentNode.querySelector(".field-note").textContent.includes(chosen);
        return node.scrollHeight > node.clientHeight + 1 || node.scrollWidth > node.clientWidth + 1;
    }).map(node => node.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_in_a_form_of_19_fields_is_clipped(open_page, width):
    with open_page(refusals=[422]) as page:
        page.set_viewport_size({"width": width, "height": 800})
        page.get_by_label("payment").select_option(label=LONG_CHOICE)
        page.get_by_label("last_visit").fill("04/25/2024")
        expect(page.locator("#fields .error")).to_contain_text("write it year first")
        expect(page.locator("#fields .field")).to_have_count(19)
        assert page.evaluate(CLIPPED) == []
        assert not overflows(page)
