"""The report and the page of `asamblea monitor` in a real browser, on screen and on paper."""

import json
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from browsers import chromium, overflows, visit, wait_for_charts
from click.testing import CliRunner
from playwright.sync_api import expect

from asamblea.cli import main
from asamblea.evaluation.formatting import figure
from asamblea.evaluation.metrics import METRICS
from asamblea.report.document import render_report
from asamblea.training import train

PREFIX = "Customer complaint about a delivery / "
LABELS = {
    "letters": list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    "complaints": [PREFIX + end for end in ("late", "lost", "damaged in the depot", "damaged")],
    "products": [f"Household appliances and parts, group {at:02}" for at in range(50)],
}
A4_PIXELS = 703  # within margins of 12 mm

# Each chart's box, that of its drawing, and the labels on its two axes.
MEASURE = """() => [...document.querySelectorAll(".chart")].map((chart) => {
  const box = (node) => node.getBoundingClientRect().toJSON();
  const ticks = (axis) => [...chart.querySelectorAll(`.${axis}tick text`)].map((node) => (
    {...box(node), text: node.textContent, size: parseFloat(node.style.fontSize)}
  ));
  const drawing = box(chart.querySelector(".main-svg"));
  return {name: chart.ariaLabel, ...box(chart), drawing, x: ticks("x"), y: ticks("y")};
})"""


def classes(labels, rows=12):
    random = np.random.default_rng(0)
    codes = np.repeat(np.arange(len(labels)), max(rows, 200 // len(labels)))
    near, far = codes + 0.4 * random.normal(size=(2, len(codes)))
    return pd.DataFrame({"near": near, "far": far, "kind": np.array(labels)[codes]})


def loans(rows=600):
    random = np.random.default_rng(0)
    income, debt, luck = random.normal(size=(3, rows))
    outcome = np.where(debt - income + luck > 1, "default", "repaid")
    return pd.DataFrame({"income": income, "debt": debt, "outcome": outcome})


def fit(frame, **options):
    return train(frame, frame.columns[-1], recipe="bagged-trees", members=20, jobs=1, **options)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def lender():
    return fit(loans(), threshold=0.3)


def report_of(model, folder):
    path = folder / "report.html"
    path.write_text(render_report(model), "utf-8")
    return path.as_uri()


def run(*arguments):
    assert (
        CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    )


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title))


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.wait_for_function(f"() => ({MEASURE})().every((c) => c.drawing.width - c.width < 1)")


def print_to_a4(page, folder):
    """The charts as they were when the browser printed them, and the text of the PDF."""
    assert shutil.which("pdftotext"), "pdftotext is not on PATH (Debian: poppler-utils)"
    page.evaluate(f"addEventListener('beforeprint', () => (window.printed = ({MEASURE})()))")
    page.pdf(path=folder / "printed.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-raw", folder / "printed.pdf", "-"], text=True)
    charts = page.evaluate("printed")
    assert all(chart["drawing"]["width"] <= chart["width"] + 1 <= A4_PIXELS for chart in charts)
    return charts, " ".join(text.split())


def assert_legible(charts, labels):
    """Both axes of the confusion matrix name every class: whole, apart and in readable type."""
    [matrix] = [chart for chart in charts if chart["name"].startswith("Actual against")]
    for axis in "xy":
        ticks = matrix[axis]
        assert len({tick["text"] for tick in ticks}) == len(labels)
        for tick, label in zip(ticks, sorted(labels), strict=True):
            assert tick["text"].strip("…") in label and tick["size"] >= 9
            assert matrix["left"] <= tick["left"] + 1 and tick["right"] <= matrix["right"] + 1
            assert tick["bottom"] <= matrix["bottom"] + 1
        start = "left" if axis == "x" else "top"
        assert all(b[start] - a[start] >= a["size"] for a, b in pairwise(ticks))
    return [tick["text"] for tick in matrix["x"]]


@pytest.mark.parametrize(("model", "width"), [("bands", 1280), ("area", 360)])
def test_the_report_opens_offline_with_the_servers_figures(
    browser, http, registry, tmp_path, model, width
):
    held_out = http.get("/evaluate", params={"model": model}).json()
    run("report", model, "--artifacts", registry, "--output", tmp_path / "report.html")
    with visit(browser, (tmp_path / "report.html").as_uri(), width=width) as page:
        embedded = json.loads(page.locator("#content").text_content())["evaluation"]
        assert embedded | {"model": model, "version": 1} == held_out
        metric = held_out["metric"]
        headline = f"{figure(held_out['metrics'][metric])} {METRICS[metric].title}"
        expect(page.locator(".verdict .headline")).to_have_text(headline)
        expect(page.locator(".sentences li")).to_have_text(held_out["verdict"]["sentences"])
        wait_for_charts(page)
        assert not overflows(page)
        assert len(print_to_a4(page, tmp_path)[0]) == page.locator(".chart").count()


def test_markup_in_labels_and_columns_stays_text_in_tables_and_charts(browser, tmp_path):
    script, link, column = "<script>throw 1</script>", '<a href="x">&amp;</a>', "<b>x</script><!--"
    frame = classes([script, link, "plain"]).rename(columns={"far": column})
    frame.insert(0, "town", ["Oslo", "oslo", "Oslo", "Lima", "Lima", "Lima"] * 33)
    with visit(browser, report_of(fit(frame), tmp_path)) as page:
        wait_for_charts(page)
        for text in (script, link, column):
            expect(page.get_by_role("cell", name=text, exact=True)).to_be_visible()
        expect(page.get_by_label("Permutation importance")).to_contain_text(column)
        confusion = page.get_by_label("Actual against predicted")
        expect(confusion).to_contain_text(script[:10])
        confusion.locator(".nsewdrag").hover(position={"x": 5, "y": 5}, force=True)
        expect(confusion.locator(".hovertext")).to_contain_text(f"{link} taken for {link}")
        expect(page.locator("main a, main b, main script")).to_have_count(0)
        expect(card(page, "each column").locator("tbody tr").first).to_contain_text("'oslo'")


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_every_class_is_legible_on_a_desk_on_paper_and_on_a_phone(browser, tmp_path, labels):
    with visit(browser, report_of(fit(classes(labels)), tmp_path)) as page:
        wait_for_charts(page)
        on_screen = page.evaluate(MEASURE)
        assert_legible(on_screen, labels)

        charts, text = print_to_a4(page, tmp_path)
        assert [chart["name"] for chart in charts] == [chart["name"] for chart in on_screen]
        for tick in assert_legible(charts, labels):
            assert text.count(tick) >= 2  # once for each axis
        assert all(label in text for label in labels)

        resize(page, 390)
        assert_legible(page.evaluate(MEASURE), labels)
        assert not overflows(page)


def test_the_threshold_in_use_is_marked_among_the_others(browser, lender, tmp_path):
    evaluation = lender.findings.evaluation
    (found, missed), (alarms, cleared) = evaluation.confusion
    with visit(browser, report_of(lender, tmp_path), width=390) as page:
        wait_for_charts(page)
        assert not overflows(page)
        recall = found / (found + missed)
        for name, point in {
            "ROC curve": [alarms / (alarms + cleared), recall],
            "Precision-recall curve": [recall, found / (found + alarms)],
        }.items():
            chart = page.get_by_label(name)
            expect(chart).to_contain_text("in use: threshold 0.3")
            assert chart.evaluate("({data}) => [...data[1].x, ...data[1].y]") == pytest.approx(
                point
            )

        lines = card(page, "What other thresholds").locator("tbody tr").all_inner_texts()
        rows = {cells[0]: list(map(int, cells[3:])) for cells in (x.split("\t") for x in lines)}
        assert rows.pop("0.3 (in use)") == [found, missed, alarms]
        measured = {
            point.threshold: [point.true_positives, point.false_negatives, point.false_positives]
            for point in evaluation.curves
        }
        assert len(rows) >= 5 and all(measured[float(cut)] == rows[cut] for cut in rows)

        expect(page.locator(".verdict dt")).to_have_text(["ROC AUC", "95% interval", "out-of-fold"])
        explained = page.evaluate("Object.keys(GLOSSARY)")
        assert {metric.title for metric in METRICS.values()} <= set(explained)

        charts, text = print_to_a4(page, tmp_path)  # from a phone's width
        assert len(charts) == 9 and text.count("in use: threshold 0.3") == 2


def test_numbers_and_labels_keep_what_tells_them_apart(browser, lender, tmp_path):
    with visit(browser, report_of(lender, tmp_path)) as page:
        for ends, text in [
            ([1013.21, 1013.48], "1,013.21 to 1,013.48"),
            ([41000.4, 52000.1], "41,000 to 52,000"),
            ([0.81234, 0.87654], "0.812 to 0.877"),
            ([-0.500012, -0.500001], "-0.500012 to -0.500001"),
            ([1.70001e12, 1.70005e12], "1.700010e+12 to 1.700050e+12"),
            ([0.3, 0.1 + 0.2], "0.300 to 0.300"),
        ]:
            assert page.evaluate("span", ends) == text

        # These differ in two places, which lie too far apart for one short label.
        labels = [f"{PREFIX}{town} {PREFIX}{end}" for town in ("Oslo", "Lima") for end in "ab"]
        short = page.evaluate("(labels) => shortLabels(labels, 22)", labels)
        assert len(set(short)) == 4 and max(map(len, short)) <= 22


def test_the_monitor_page_shows_what_drifted_and_prints(browser, lender, tmp_path):
    lender.save(tmp_path, "loans")
    later = loans(1200).assign(day=pd.date_range("2026-01-01", periods=4, freq="MS").repeat(300))
    later.loc[600:, "income"] += 3
    later.to_csv(tmp_path / "later.csv", index=False)
    output = tmp_path / "monitor.html"
    options = ["--period", "month", "--time", "day", "--artifacts", tmp_path, "--output", output]
    run("monitor", "loans", tmp_path / "later.csv", *options)
    with visit(browser, output.as_uri(), width=390) as page:
        wait_for_charts(page)
        assert not overflows(page)
        moved = card(page, "Drift in 1 of 2 features").locator("td:first-child:visible")
        expect(moved).to_have_text(["output: probability of 'repaid'", "income"])
        _, income, debt = page.get_by_label("Drift by period").evaluate("({data}) => data[0].z")
        assert [distance > 0 for distance in income] == [False, False, True, True] and not any(debt)
        charts, text = print_to_a4(page, tmp_path)
        assert len(charts) == 3 and text.count("2026-04") >= 3  # two charts and the table
