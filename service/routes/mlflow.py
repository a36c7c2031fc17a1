"""The protocol of MLflow's scoring server. It names no model, so the default one answers."""

from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np

from ...errors import InputError
from ...io.table import Records, objects
from ..decoding.json_document import parse_json
from ..request import Request
from ..responses import Response, json_response
from ..routing import Endpoint, Router, ScoringTask
from ..schemas import Problem
from ..store import Store
from .compat import EXACT_INTEGERS, are_columns, check_width, named_columns, plain_task

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_TABLES = frozenset({*_FORMS, "data"})
# Records that share few keys make a frame far larger than their body.
_MOST_CELLS, _MOST_CELLS_A_KEY = 16_000_000, 100
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def install(router: Router, store: Store) -> None:
    router.post(Endpoint("/invocations", _read))
    router.write_errors("/invocations", _write_error)
    for path in ("/ping", "/health"):
        router.probe(path, b"\n", store.check_ready)

    @router.get("/version")
    async def release(_: Request) -> Response:
        return Response(version("asamblea").encode())  # bare, though typed as JSON, as in MLflow


def _read(request: Request) -> ScoringTask:
    table = request.csv_rows()
    rows, parameters = _read_json(request.body) if table is None else (table, {})
    return plain_task(request, rows, parameters)


def _read_json(body: bytes) -> tuple[Any, dict[str, Any]]:
    document = parse_json(body, _TABLES)
    forms = [form for form in _FORMS if form in document] if type(document) is dict else []
    if len(forms) != 1:
        raise InputError(f"the body must be an object with exactly one of {', '.join(_FORMS)}")
    [form] = forms
    rows, parameters = document[form], document.get("params") or {}
    if type(parameters) is not dict:
        raise InputError("`params` must be an object")
    if form == "dataframe_split":
        return _split_rows(rows), parameters
    if type(rows) is dict and form != "dataframe_records":
        return rows if are_columns(rows) else [rows], parameters
    if not isinstance(rows, list | np.ndarray | Records):
        raise InputError(f"`{form}` must be a list of rows")
    return _as_frame(rows) if form == "dataframe_records" else rows, parameters


def _as_frame(records: Any) -> Any:
    """Records as the frame that MLflow makes of them, in which a key that some lack is missing.

    A model that was fitted on an array takes a frame's columns in their order, under any names.
    """
    if isinstance(records, Records):
        return Records(records.names, records.matrix, is_frame=True)
    if type(records) is not list or set(map(type, records)) != {dict}:
        return records
    names = list(dict.fromkeys(chain(max(records, key=len), *records)))
    cells, given = len(names) * len(records), sum(map(len, records))
    if cells == given and str in map(type, records[0].values()):
        return records  # nothing is missing, and records with text are read faster as they are
    respelt = len({name.strip().casefold() for name in names}) < len(names)
    if respelt or not 0 < cells <= min(_MOST_CELLS, _MOST_CELLS_A_KEY * given):
        return records  # each record must then be complete
    check_width(len(names))
    rows = [list(map(record.get, names)) for record in records]
    if all(type(cell) in (float, int) and abs(cell) < EXACT_INTEGERS for cell in chain(*rows)):
        return Records(tuple(names), np.array(rows, np.float64), is_frame=True)
    return _named_rows(names, rows)


def _split_rows(frame: Any) -> Any:
    data = frame.get("data") if type(frame) is dict else None
    if isinstance(data, list | np.ndarray | Records) and frame.get("columns") is None:
        return data
    if not isinstance(data, list | np.ndarray):
        raise InputError('`dataframe_split` must be {"columns": [...], "data": [[...], ...]}')
    names = frame["columns"]
    if type(names) is not list or not names or not {str, int}.issuperset(map(type, names)):
        raise InputError("`columns` must be a list of names")
    check_width(len(names))
    if isinstance(data, np.ndarray) and data.shape[1:] == (len(names),):
        return named_columns(names, list(data.T))
    for number, row in enumerate(data, 1):
        if type(row) is not list or len(row) != len(names):
            raise InputError(f"give a list of {len(names)} values, one for each column", row=number)
    return _named_rows(names, data)


def _named_rows(names: list[Any], rows: Any) -> Any:
    return named_columns(names, [objects([row[at] for row in rows]) for at in range(len(names))])


def _write_error(problem: Problem) -> Response:
    status = 400 if problem["status"] == 422 else problem["status"]  # as MLflow answers bad rows
    code = _ERROR_CODES.get(status, "BAD_REQUEST")
    return json_response({"error_code": code, "message": problem["detail"]}, status)
