"""The OpenAPI document, with a working example for each model, and Swagger UI to try it."""

import asyncio
import csv
import io
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import orjson
from pydantic import BaseModel, TypeAdapter
from starlette.staticfiles import StaticFiles

from ...model import Model
from ..auth import Access
from ..request import Request
from ..responses import PROBLEM_TYPE, Response, json_response
from ..routing import Router
from ..schemas import Example, Problem
from ..store import Store

PROBLEM = {
    "description": "A problem document, whose `detail` names the cause and the place.",
    "content": {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}
# Generated clients name their classes after components, so these names are part of the API.
_COMPONENT_NAMES = {"PredictResponse": "Prediction", "ModelList": "Catalogue"}
_BODY_ONLY = ("instances", "targets", "ids")
_DESCRIPTION = (
    "Ensembles that show each member's vote. Options go in the body or in the query string. "
    "`GET /models` gives a valid request for every model."
)
_ASK_FOR_KEY = " Press **Authorize** and give a key, to get an example for each model here."


def install(router: Router, store: Store, access: Access, root_path: str) -> None:
    api = router.api
    router.allow_keyless("/docs", "/docs/*", "/openapi.json")
    api.mount("/docs/static", StaticFiles(directory=str(files("fastapi_swagger.resources"))))

    @router.get("/docs")
    async def swagger_ui(_: Request) -> Response:
        page = (files(__package__) / "docs.html").read_bytes()
        return Response(page, media_type=b"text/html; charset=utf-8")

    @router.get("/openapi.json")
    async def openapi(request: Request) -> Response:
        # Examples show a model's columns, so only callers who may use the models get them.
        models = store.live if access.check(request.headers) is None else {}
        document = await asyncio.to_thread(
            lambda: _document(api.openapi(), models, store.default, access.has_keys)
        )
        if root_path:
            document["servers"] = [{"url": root_path}]
        return json_response(document)


def describe_post(summary: str, request: type[BaseModel], response: type) -> dict[str, Any]:
    schema = request.model_json_schema()
    schema.pop("$defs")  # only JsonValue, which the responses' schemas bring along
    schema["properties"]["instances"]["items"]["anyOf"][0] = {"type": "object"}
    content = {
        "application/json": {"schema": schema},
        "text/csv": {"schema": {"type": "string", "description": "A header, then the rows."}},
    }
    options = describe_get(summary, response, request)
    options["openapi_extra"]["requestBody"] = {"required": True, "content": content}
    return options


def describe_get(
    summary: str,
    response: type,
    options: type[BaseModel] | None = None,
    *,
    path: str | None = None,
    keyless: bool = False,
) -> dict[str, Any]:
    """A route's documentation, as FastAPI takes it. `path` names a parameter in its path."""
    extra: dict[str, Any] = {"security": []} if keyless else {}
    if path is not None:
        text = {"type": "string"}
        extra["parameters"] = [{"name": path, "in": "path", "required": True, "schema": text}]
    elif options is not None:
        extra["parameters"] = [
            {
                "name": name,
                "in": "query",
                "description": field["description"],
                "schema": _in_query(field),
            }
            for name, field in options.model_json_schema()["properties"].items()
            if name not in _BODY_ONLY
        ]
    return {
        "summary": summary,
        "response_model": response,
        "responses": {"4XX": PROBLEM, "503": PROBLEM},
        "openapi_extra": extra,
    }


def _in_query(field: dict[str, Any]) -> dict[str, Any]:
    """A query string has no null, and spells a label of any type as text."""
    kinds = field.get("anyOf", [{"type": field.get("type")}])
    return {"type": "string"} if len(kinds) > 2 else kinds[0]


def _document(
    generated: dict[str, Any], models: Mapping[str, Model], default: str | None, has_keys: bool
) -> dict[str, Any]:
    text = orjson.dumps(generated).decode()
    for name, public in _COMPONENT_NAMES.items():
        text = text.replace(f'{name}"', f'{public}"')
    document: dict[str, Any] = orjson.loads(text)
    document["info"]["description"] = _DESCRIPTION + _ASK_FOR_KEY * (has_keys and not models)
    document["components"]["schemas"]["Problem"] = TypeAdapter(Problem).json_schema()
    if has_keys:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    default = (default or "").partition(":")[0]
    names = sorted(models, key=lambda name: (name != default, name))
    for path in document["paths"].values() if names else ():
        for operation in path.values():
            _add_examples(operation, {name: models[name] for name in names})
    return document


def example_request(model: Model, reference: str) -> Example:
    return {"model": reference, "instances": [model.schema.example()]}


def _add_examples(operation: dict[str, Any], models: dict[str, Model]) -> None:
    """Give an operation of the OpenAPI document an example for each model."""
    if "requestBody" not in operation:
        for parameter in operation.get("parameters", ()):
            if parameter["name"] in ("model", "name"):
                parameter["examples"] = {name: {"value": name} for name in models}
        return
    content = operation["requestBody"]["content"]
    labelled = "targets" in content["application/json"]["schema"]["properties"]
    as_json, as_csv = {}, {}
    for name, model in models.items():
        request: dict[str, Any] = {**example_request(model, name)}
        if labelled:
            request["targets"] = model.predict(request["instances"]).tolist()
        as_json[name] = {"value": request}
        about = f"A CSV body cannot name its model, so it is sent with `?model={name}`."
        as_csv[name] = {"value": _as_csv(model, request), "description": about}
    content["application/json"]["examples"], content["text/csv"]["examples"] = as_json, as_csv


def _as_csv(model: Model, request: dict[str, Any]) -> str:
    commas = {column.name for column in model.schema.columns if column.decimal == ","}
    row = dict(request["instances"][0])
    if "targets" in request:
        row[model.schema.target.name] = request["targets"][0]
        commas |= {model.schema.target.name} if model.schema.target.decimal == "," else set()
    for name in commas.intersection(row):
        if isinstance(row[name], float):
            row[name] = str(row[name]).replace(".", ",")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([row.keys(), row.values()])
    return text.getvalue()
