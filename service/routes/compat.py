"""What other servers' protocols have in common: options, named columns and plain responses."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Array
from ...ensemble import PREDICT, PredictOptions
from ...errors import TooLargeError
from ...io.table import Records, name_columns
from ..request import Request, read_predict_options
from ..responses import Response, json_response
from ..routing import Result, Router, ScoringTask
from ..schemas import DecisionParameters, Problem
from ..store import Store

_OPTIONS = frozenset({"rule", "threshold", "positive"})
_MOST_COLUMNS = 50_000
_FEW_CELLS = 200_000  # up to here, one matrix is read faster than its columns are
EXACT_INTEGERS = 1 << 53
# With this, KServe's scikit-learn server gives probabilities. A moved deployment still sets it.
PREDICT_PROBA = os.environ.get("PREDICT_PROBA", "").lower() == "true"


class _PlainOptions(DecisionParameters):
    """For a protocol whose answer has one output."""

    probabilities: bool = False  # in place of the predictions


def read_protocol_options(
    query: bytes,
    parameters: Mapping[str, Any],
    model: str | None,
    kind: type[DecisionParameters] = _PlainOptions,
) -> tuple[str | None, PredictOptions]:
    """The model and the options. A client's own parameters, beside our options, are ignored."""
    given = {name: parameters[name] for name in _OPTIONS if name in parameters}
    if not (given or query):
        return model, PREDICT
    return read_predict_options(kind, query, given | {"model": model})


def model_in(request: Request) -> str:
    """The model that the path names, as NAME or NAME:VERSION."""
    path = request.path
    return f"{path['name']}:{path['version']}" if "version" in path else path["name"]


def add_model_probe(router: Router, store: Store, path: str) -> None:
    @router.get(path)
    async def model_ready(request: Request) -> Response:
        model = await store.get(model_in(request))
        store.check_ready()
        return json_response({"name": model.name, "ready": True})


def check_width(columns: int) -> None:
    """An empty column takes a few bytes of a body, and a hundred times that of memory."""
    if columns > _MOST_COLUMNS:
        raise TooLargeError(f"there are {columns:,} columns, and the limit is {_MOST_COLUMNS:,}")


def are_columns(value: Any) -> bool:
    """Whether this is an object with a list under every name, rather than a record."""
    if type(value) is not dict or not value:
        return False
    check_width(len(value))
    return all(isinstance(column, list | np.ndarray) for column in value.values())


def named_columns(names: Sequence[object], columns: Sequence[Array]) -> Records | dict[str, Array]:
    titles = name_columns(tuple(map(str, names)))  # which refuses a repeated name
    sizes = {len(column) for column in columns}
    if (
        len(sizes) == 1
        and sizes.pop() * len(columns) <= _FEW_CELLS
        and all(column.dtype.kind in "fiu" for column in columns)
    ):
        matrix = np.array(columns, np.float64).T
        if not (np.abs(matrix) >= EXACT_INTEGERS).any():
            return Records(titles, matrix, is_frame=True)
    return dict(zip(titles, columns, strict=True))


def default_scores(result: Result, always: bool) -> Array | None:
    """The probabilities that a caller who names no output gets, or None for the predictions.

    An imported model keeps the default output of the server that it came from. `always` makes
    probabilities the default of any model that has them.
    """
    model, options = result.model, result.options
    output = model.provenance.get("default_output", "probabilities" if always else None)
    if output is None or model.ensemble.rule(options.rule).probabilities is None:
        return None
    result.options = replace(options, probabilities=True)  # so the log and metrics reuse the answer
    scores = np.asarray(result.prediction.probabilities)
    return scores[:, 1].copy() if output == "booster" and scores.shape[1] == 2 else scores


def plain_task(
    request: Request, rows: Any, parameters: Mapping[str, Any], always: bool = False
) -> ScoringTask:
    """A task with one output, for MLflow's protocol and KServe's V1."""
    model, options = read_protocol_options(request.query, parameters, request.path.get("name"))
    write = partial(_write_plain, b"probabilities=" in request.query, always)
    return ScoringTask(model, rows, options, write)


def _write_plain(chosen: bool, always: bool, result: Result) -> Response:
    """`warnings` is there only when there are some."""
    wanted = None if chosen else default_scores(result, always)
    if wanted is None:
        answer = result.prediction
        wanted = answer.probabilities if result.options.probabilities else answer.predictions
    document: dict[str, Any] = {"predictions": wanted}
    if warnings := result.encoded.warnings:
        document["warnings"] = warnings
    return json_response(document)


def write_error(problem: Problem) -> Response:
    """The error of both of KServe's protocols. Our client also reads `row` and `feature`."""
    place = {key: value for key, value in problem.items() if key in ("row", "feature")}
    return json_response({"error": problem["detail"], **place}, problem["status"])
