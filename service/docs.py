"""The OpenAPI document, and Swagger UI to try it."""

import asyncio
import copy
from collections.abc import Mapping
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from fastapi.openapi.docs import get_swagger_ui_html
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from ..model import Model
from .examples import add_examples
from .replies import PROBLEM_TYPE, json_reply
from .schemas import Problem

if TYPE_CHECKING:
    from .app import Service

PROBLEM = {
    "description": "A problem document, whose `detail` names the cause and the place.",
    "content": {PROBLEM_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}

_REFUSALS = {"4XX": PROBLEM, "503": PROBLEM}
_BODY_ONLY = ("instances", "targets")
_MOST_EXAMPLES = 20
_DESCRIPTION = (
    "Ensembles that show each member's vote. Options go in the body or in the query string. "
    "`GET /models` gives a valid request for every model."
)


def install(service: "Service") -> None:
    api = service.api
    service.allow_keyless("/docs", "/docs/*", "/openapi.json")
    api.mount("/docs/static", StaticFiles(directory=str(files("fastapi_swagger.resources"))))

    @api.get("/docs", include_in_schema=False)
    async def swagger_ui() -> Response:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=api.title,
            swagger_js_url="docs/static/swagger-ui-bundle.js",
            swagger_css_url="docs/static/swagger-ui.css",
            swagger_favicon_url="docs/static/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        )

    @api.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        # Examples show a model's columns, which are only for those who may ask it.
        trusted = service.access.objection(dict(request.scope["headers"])) is None
        document = await asyncio.to_thread(
            _document, service, service.store.live if trusted else {}
        )
        return json_reply(document).response()


def describe_post(
    summary: str, request: type[BaseModel], answer: type[BaseModel]
) -> dict[str, Any]:
    schema = request.model_json_schema()
    schema.pop("$defs")  # only JsonValue, which the answers' schemas bring along
    schema["properties"]["instances"]["items"]["anyOf"][0] = {"type": "object"}
    content = {
        "application/json": {"schema": schema},
        "text/csv": {"schema": {"type": "string", "description": "A header, then the rows."}},
    }
    options = describe_get(summary, answer, request)
    options["openapi_extra"]["requestBody"] = {"required": True, "content": content}
    return options


def describe_get(
    summary: str,
    answer: type[BaseModel],
    options: type[BaseModel] | None = None,
    keyless: bool = False,
) -> dict[str, Any]:
    """A route's documentation, as FastAPI takes it."""
    extra: dict[str, Any] = {"security": []} if keyless else {}
    if options is not None:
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
        "response_model": answer,
        "responses": _REFUSALS,
        "openapi_extra": extra,
    }


def _in_query(field: dict[str, Any]) -> dict[str, Any]:
    """A query string has no null, and spells a label of any type as text."""
    kinds = field.get("anyOf", [{"type": field.get("type")}])
    return {"type": "string"} if len(kinds) > 2 else kinds[0]


def _document(service: "Service", models: Mapping[str, Model]) -> dict[str, Any]:
    document = copy.deepcopy(service.api.openapi())
    document["info"]["description"] = _DESCRIPTION
    document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
    if service.settings.api_keys:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    default = (service.store.default or "").partition(":")[0]
    names = sorted(models, key=lambda name: (name != default, name))[:_MOST_EXAMPLES]
    for path in document["paths"].values() if names else ():
        for operation in path.values():
            add_examples(operation, {name: models[name] for name in names}, bool(default))
    return document
