"""The OpenAPI document says what the server does, and its examples work."""

import re
from string import ascii_lowercase

import pytest
import schemathesis
from browsers import chromium, visit
from hypothesis import HealthCheck, given, settings
from playwright.sync_api import expect
from samples import answer
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

import asamblea

KEY = "a-key-for-this-test"
POSTS = ["/predict", "/ensemble/members", "/evaluate", "/explain"]
GETS = [*POSTS[1:3], "/models", "/models/{name}", "/health/live", "/health/ready", "/metrics"]
GETS += ["/drift"]
OPERATIONS = [(path, "POST") for path in POSTS] + [(path, "GET") for path in GETS]
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def document(registry_server):
    return answer(registry_server.client.get("/openapi.json"))


@pytest.fixture(scope="module")
def schema(document):
    return schemathesis.openapi.from_dict(document)


def test_every_documented_operation_is_tried_here(document):
    paths = document["paths"]
    assert {(path, verb.upper()) for path in paths for verb in paths[path]} == set(OPERATIONS)


def test_components_keep_the_names_that_generated_clients_have(document):
    components = set(document["components"]["schemas"])
    assert {"Prediction", "Votes", "Members", "ModelEvaluation", "Catalogue"} <= components
    assert set(re.findall(r"#/components/schemas/([\w-]+)", str(document))) <= components


@pytest.mark.parametrize("path", POSTS)
def test_the_examples_work_and_their_answers_fit_the_schema(http, document, schema, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]
    examples = content["application/json"]["examples"]
    assert list(examples) == ["bands", "area", "homes", "line"]
    extras = {"/predict": {"coverage": 0.8}, "/ensemble/members": {"scores": True}}.get(path, {})
    for name, example in examples.items():
        for body in (example["value"], {**example["value"], **extras}):
            response = http.post(path, json=body)
            assert answer(response)["model"] == name
            schema[path]["POST"].validate_response(response)


def test_each_models_description_has_an_example_that_works(http, schema):
    listing = http.get("/models")
    schema["/models"]["GET"].validate_response(listing)
    assert len(listing.json()["models"]) == 4
    for model in listing.json()["models"]:
        assert answer(http.get(f"/models/{model['model']}")) == model
        assert answer(http.post("/predict", json=model["example"]))["warnings"] == []
        for path in ("/evaluate", "/ensemble/members"):
            response = http.get(path, params={"model": model["model"]})
            assert answer(response)["model"] == model["model"]
            schema[path]["GET"].validate_response(response)


@pytest.mark.parametrize(("path", "method"), OPERATIONS)
def test_generated_requests_find_no_failure_and_no_mismatch(registry_server, schema, path, method):
    operation = schema[path][method]
    cases = operation.as_strategy()
    if method == "POST":
        cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(cases)
    def check(case):
        case.call_and_validate(base_url=registry_server.url, checks=CHECKS)

    check()


@pytest.fixture(scope="module")
def crowded(serve, registry, tmp_path_factory):
    """A server with a key, 26 models that have different columns, and no default among them."""
    folder = tmp_path_factory.mktemp("crowded")
    models = [asamblea.load(name, registry) for name in ("bands", "homes", "area", "line")]
    for at, letter in enumerate(ascii_lowercase):
        models[at % 4].save(folder, f"model-{letter}")
    return serve(folder, env={"ASAMBLEA_API_KEYS": KEY})


@pytest.mark.parametrize("path", POSTS)
def test_each_of_many_models_has_a_working_example_as_json_and_as_csv(crowded, path):
    key = {"Authorization": f"Bearer {KEY}"}
    document = answer(crowded.client.get("/openapi.json", headers=key))
    content = document["paths"][path]["post"]["requestBody"]["content"]
    for name in (f"model-{letter}" for letter in ascii_lowercase):
        record, text = (form["examples"][name]["value"] for form in content.values())
        as_json = answer(crowded.client.post(path, json=record, headers=key))
        headers = key | {"Content-Type": "text/csv"}
        as_csv = answer(crowded.client.post(f"{path}?model={name}", content=text, headers=headers))
        assert as_json["model"] == name and as_csv == as_json


def test_the_docs_page_runs_its_examples_with_a_key_and_no_other_host(crowded):
    with chromium() as browser, visit(browser, f"{crowded.url}/docs", home=crowded.url) as page:
        expect(page.locator(".info")).to_contain_text("give a key")
        predict = page.locator(".opblock-post", has=page.locator('[data-path="/predict"]'))
        predict.locator(".opblock-summary-control").click()
        expect(predict.locator("textarea")).to_be_visible()

        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(KEY)
        page.keyboard.press("Enter")
        page.locator(".close-modal").click()

        for media_type, name in [
            ("application/json", "model-a"),
            ("application/json", "model-z"),
            ("text/csv", "model-z"),
            ("text/csv", "model-x"),
            ("application/json", "model-y"),
        ]:
            predict.get_by_label("Request content type").select_option(media_type)
            predict.locator(".examples-select select").select_option(name)
            with page.expect_response("**/predict*") as caught:
                predict.get_by_role("button", name="Execute").click()
            assert caught.value.request.headers["content-type"] == media_type
            assert caught.value.json().get("model") == name, caught.value.text()
