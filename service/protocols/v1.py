"""KServe's V1 protocol."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ...ensemble import PREDICT
from ...errors import InputError
from ..decoding import Records, parse_json
from ..endpoint import Call, Endpoint, Job
from ..replies import json_reply
from .shared import write_error, write_predictions

if TYPE_CHECKING:
    from ..app import Service

_TABLES = frozenset({"instances", "inputs"})


def install(service: "Service") -> None:
    service.add_endpoint(Endpoint("/v1/models/{name}:predict", _read))
    service.shape_errors("/v1/", write_error)
    service.allow_keyless("/")

    @service.api.get("/", include_in_schema=False)
    async def alive(request: Request) -> Response:
        vary = {"vary": "accept"}
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("ui", headers=vary)
        response = json_reply({"status": "alive"}).response()
        response.headers.update(vary)
        return response

    @service.api.get("/v1/models", include_in_schema=False)
    async def list_models() -> Response:
        return json_reply({"models": sorted(service.store.live)}).response()

    @service.api.get("/v1/models/{name}", include_in_schema=False)
    async def model_ready(name: str) -> Response:
        model = await service.store.get(name)
        service.check_ready()
        return json_reply({"name": model.name, "ready": True}).response()


def _read(call: Call) -> Job:
    body = parse_json(call.body, _TABLES)
    rows = body.get("inputs", body.get("instances")) if type(body) is dict else None
    if not isinstance(rows, list | np.ndarray | Records):
        raise InputError('the body must be an object with a list of rows: {"instances": [...]}')
    if isinstance(rows, list) and rows and _is_frame(rows[0]):
        rows = list(chain.from_iterable(map(_frame_rows, rows, range(1, len(rows) + 1))))
    return Job(call.path["name"], rows, PREDICT, write_predictions)


def _is_frame(instance: Any) -> bool:
    """KServe's callers send named columns as small frames: records in a list, or lists by name."""
    if type(instance) is dict:
        return bool(instance) and all(type(column) is list for column in instance.values())
    return type(instance) is list and bool(instance) and type(instance[0]) is dict


def _frame_rows(instance: Any, number: int) -> Any:
    if not _is_frame(instance):
        return [instance]
    if type(instance) is list:
        return instance
    if len(set(map(len, instance.values()))) > 1:
        raise InputError(f"instance {number}: its columns have different lengths")
    return [dict(zip(instance, row, strict=True)) for row in zip(*instance.values(), strict=True)]
