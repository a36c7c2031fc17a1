"""KServe's V1 protocol."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...io.table import Records
from ..decoding.json_document import parse_json
from ..request import Request
from ..responses import Response, json_response
from ..routing import Endpoint, Router, ScoringTask
from ..store import Store
from .compat import PREDICT_PROBA, add_model_probe, are_columns, plain_task, write_error

_TABLES = frozenset({"instances", "inputs"})


def install(router: Router, store: Store) -> None:
    router.post(Endpoint("/v1/models/{name}:predict", _read))
    router.write_errors("/v1/", write_error)
    router.allow_keyless("/")
    add_model_probe(router, store, "/v1/models/{name}")

    @router.get("/")
    async def alive(request: Request) -> Response:
        response = json_response({"status": "alive"})
        if b"text/html" in request.headers.get(b"accept", b""):
            response = Response(b"", 307, b"text/plain", ((b"location", b"ui"),))
        response.headers += ((b"vary", b"accept"),)
        return response

    @router.get("/v1/models")
    async def list_models(_: Request) -> Response:
        return json_response({"models": sorted(store.live)})


def _read(request: Request) -> ScoringTask:
    body = parse_json(request.body, _TABLES)
    rows = body.get("inputs", body.get("instances")) if type(body) is dict else None
    if not isinstance(rows, list | np.ndarray | Records):
        raise InputError('the body must be an object with a list of rows: {"instances": [...]}')
    # KServe's callers send named columns as small frames: records in a list, or lists by name.
    if isinstance(rows, list) and rows:
        if type(rows[0]) is list and rows[0] and type(rows[0][0]) is dict:
            rows = [row for part in rows for row in (part if type(part) is list else [part])]
        elif are_columns(rows[0]):
            rows = _join_frames(rows)
    return plain_task(request, rows, body, PREDICT_PROBA)


def _join_frames(frames: list[Any]) -> dict[str, list[Any]]:
    joined: dict[str, list[Any]] = {name: [] for name in frames[0]}
    for number, frame in enumerate(frames, 1):
        if not are_columns(frame) or frame.keys() != joined.keys():
            raise InputError(f"instance {number} must have a list for each column of instance 1")
        if len(set(map(len, frame.values()))) > 1:
            raise InputError(f"instance {number}: its columns have different lengths")
        for name, column in frame.items():
            joined[name].extend(column)
    return joined
