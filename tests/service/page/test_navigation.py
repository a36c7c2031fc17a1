"""The address, keys, promotions and drift."""

import shutil

from browsers import wait_for_charts
from page_models import customers
from playwright.sync_api import expect
from servers import wait_until

import asamblea
from asamblea.artifact.registry import ModelRegistry


def test_the_address_holds_the_model_and_view_and_typed_work_stays(open_page):
    with open_page("/ui/#churn") as page:
        page.get_by_label("months").fill("7")
        page.get_by_label("contract", exact=True).select_option(label="Two years")
        page.get_by_label("Model").select_option("presión")
        page.get_by_role("link", name="Many rows").click()
        page.get_by_label("paste rows").fill("height;heat\n1;2")
        assert page.url.endswith("/ui#presi%C3%B3n/many")

        page.get_by_role("link", name="API").click()
        expect(page.locator(".opblock").first).to_be_visible()
        for come_back in (page.go_back, page.reload):
            come_back()
            expect(page.get_by_label("paste rows")).to_be_visible()
            expect(page.get_by_label("paste rows")).to_have_value("height;heat\n1;2")
            expect(page.get_by_label("Model", exact=True)).to_have_value("presión")

        page.evaluate("location.hash = 'chrun'")
        expect(page.locator("#loading")).to_contain_text("There is no model named “chrun”")
        expect(page.locator("#workspace")).to_be_hidden()
        page.evaluate("location.hash = 'churn'")
        expect(page.get_by_label("months")).to_have_value("7")
        expect(page.locator("#one-result .contributions")).to_contain_text("contract Two years")


def test_a_new_key_is_asked_for_and_a_promotion_is_followed_with_typed_work_kept(
    open_page, serve, page_artifacts, tmp_path
):
    artifacts = tmp_path / "artifacts"
    shutil.copytree(page_artifacts / "churn", artifacts / "churn")
    asamblea.load("churn", artifacts=artifacts).save(artifacts)
    keyed = serve(artifacts, env={"ASAMBLEA_API_KEYS": "the-key"})

    def enter(key):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")

    with open_page(home=keyed.url, refusals=[401]) as page:
        enter("wrong")
        expect(page.locator("#key-form")).to_contain_text("refused")
        enter("the-key")
        page.get_by_label("months").fill("7")
        expect(page.locator("#one-result .contributions")).to_contain_text("months 7")

        # To the page, a key that the server has dropped is one that is suddenly wrong.
        page.route("**/*", lambda route: route.continue_(headers={"Authorization": "Bearer old"}))
        expect(page.get_by_label("API key")).to_be_visible()
        page.unroute("**/*")
        enter("the-key")
        expect(page.locator("#one-result .status")).to_contain_text("version 1")

        ModelRegistry(artifacts).promote("churn", 2)
        expect(page.locator("#news")).to_contain_text("Version 2 of churn is now live")
        expect(page.locator("#one-result .status")).to_contain_text("version 2")
        expect(page.get_by_label("months")).to_have_value("7")


def test_the_drift_view_shows_what_moved_in_callers_rows_and_not_in_the_pages(open_page, server):
    rows = customers(400, seed=3).assign(monthly_fee=150.0).to_csv(index=False)
    query = {"params": {"model": "churn", "name": "rows.csv"}}
    assert server.client.post("/ui/predict-file", content=rows, **query).status_code == 200
    with open_page("/ui#churn/drift") as page:
        expect(page.locator("#drift")).to_contain_text("Too few rows")
        server.client.post("/predict", content=rows, headers={"Content-Type": "text/csv"})
        wait_until(lambda: server.client.get("/drift").json()["drifted"], "drift")
        page.get_by_role("button", name="Refresh").click()
        expect(page.locator("#drift h3")).to_contain_text("Drift in 1 of 19 features")
        expect(page.get_by_role("cell", name="monthly_fee")).to_be_visible()
        wait_for_charts(page)


def test_only_the_pages_own_files_are_served_and_browsers_may_keep_them(server):
    script = server.client.get("/ui/charts.js")
    assert "default-src 'none'" in script.headers["Content-Security-Policy"]
    again = server.client.get("/ui/charts.js", headers={"If-None-Match": script.headers["ETag"]})
    assert again.status_code == 304
    assert server.client.get("/ui/__init__.py").status_code == 404
