"""The page's own routes, which take a typed row or any file, and say how its cells were read.

Their tasks have a cost, so what is tried in the page counts neither for drift nor for the log.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from pydantic import Field

from ...ensemble import PredictOptions
from ...errors import InputError
from ...io.table import DateOrder, Table
from ...io.values import DecimalMark, plain
from ...model import Model
from ..decoding.uploads import UploadLimits, read_upload
from ..request import Request, read_options
from ..responses import Response, json_response
from ..routing import Endpoint, Result, Router, ScoringTask
from ..schemas import Parameters
from ..settings import Settings
from ..store import Store
from .models import summarize_members
from .predict import evaluation_task, prediction_document, read_body

_COVERAGE = 0.9
# What to do in the page, by a pattern in the remedy that the command line gives or in the cause.
_STEPS = {
    r"--sheet: (.*)": r"Type one of \1 under “Sheet”.",
    r"--sheet": "Clear “Sheet”.",
    r"--decimal": "Choose the file's own under “Decimal mark”.",
    r"--date-order": "Or choose the file's own order under “Date order”.",
    r"--encoding": "Type its encoding, such as cp1251 or gbk, under “Encoding”.",
    r"--no-header|(is|are) absent|header but no rows": (
        "Start with a line of the model's column names, or say under “First line” that it is a row."
    ),
}


class _Upload(Parameters):
    name: str = Field("upload", pattern=r"^[^/\\\x00]*[^/\\\x00.]$")
    sheet: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    separator: str | None = None
    no_header: bool | None = None


def install(router: Router, store: Store, settings: Settings) -> None:
    limits = UploadLimits(
        settings.max_body_bytes, settings.max_answer_values, settings.max_work_seconds
    )

    def read_file(request: Request) -> tuple[_Upload, Table, bytes]:
        given = read_options(_Upload, request.query)
        options = given.model_dump(exclude={"model", "rule", "name"})
        if live := store.live.get(str(given.model).partition(":")[0]):
            options["usual_encoding"] = live.schema.encoding
        name = given.name.encode()[-200:].decode(errors="ignore")  # a file system takes 255 bytes
        with _page_steps():
            table, cells = read_upload(request.body, name, options, limits)
        notes = [note.replace("with --encoding", "under “Encoding”") for note in table.notes]
        return given, replace(table, notes=notes), cells

    def predict_file(request: Request) -> ScoringTask:
        given, table, cells = read_file(request)

        def own(result: Result) -> dict[str, Any]:
            positions = result.model.schema.positions(table)
            return {"columns": table.names, "cells": orjson.Fragment(cells), "positions": positions}

        task = _prediction_task(given, table, own)
        task.values = lambda model: len(table.names) + len(model.schema.types)
        return _with_page_steps(task)

    def evaluate_file(request: Request) -> ScoringTask:
        given, table, _ = read_file(request)
        return _with_page_steps(evaluation_task(given.model, table, PredictOptions(given.rule)))

    router.post(Endpoint("/ui/predict-row", _predict_row))
    router.post(Endpoint("/ui/predict-file", predict_file, unpacks=True))
    router.post(Endpoint("/ui/evaluate-file", evaluate_file, unpacks=True))


def _predict_row(request: Request) -> ScoringTask:
    def votes(result: Result) -> dict[str, Any]:
        members = summarize_members(result.model, result.prediction.rule)
        return {"members": members, "votes": result.prediction.votes}

    rows, fields = read_body(request)
    task = _prediction_task(read_options(Parameters, request.query, fields), rows, votes)
    task.values = lambda model: len(model.schema.types)
    return task


def _prediction_task(
    given: Parameters, rows: Any, more: Callable[[Result], dict[str, Any]]
) -> ScoringTask:
    """A task that answers with all that the rule can give, and with `more`."""

    def write(result: Result) -> Response:
        rule, encoded = result.model.ensemble.rule(given.rule), result.encoded
        result.options = replace(
            result.options,
            probabilities=rule.probabilities is not None,
            coverage=_COVERAGE if rule.conformal and rule.conformal.reaches(_COVERAGE) else None,
        )
        unusual = {**encoded.unseen_categories, **encoded.far_values}
        return json_response(
            {
                **prediction_document(result),
                **more(result),
                "coverage": result.options.coverage,
                "agreement": result.prediction.agreement,
                "spread": result.prediction.spread,
                "readings": _readings(result.model, rows, encoded.matrix),
                "unusual": [(name, found.usual) for name, found in unusual.items()],
            }
        )

    options = PredictOptions(given.rule, votes=True)
    return ScoringTask(given.model, rows, options, write, lambda _, prediction: 2 * prediction)


def _readings(model: Model, rows: Any, matrix: Any) -> list[Any]:
    """For each column that the model uses, its cells in a form that no convention can change."""
    schema = model.schema.adapted(rows)[0] if isinstance(rows, Table) else model.schema
    readings, slot = [], 0
    for kind, cells in zip(schema.types, schema.used_cells(rows), strict=True):
        if kind.column.kind == "number":
            readings.append(matrix[:, slot])
        elif "days" in kind.column.parts:
            moments = np.round(kind.read_all(cells) * 1e6).astype("M8[us]")
            texts = np.datetime_as_string(moments, "auto").tolist()
            readings.append([None if text == "NaT" else text for text in texts])
        else:
            readings.append(list(map(plain, cells)))
        slot += len(kind.slots())
    return readings


@contextmanager
def _page_steps() -> Iterator[None]:
    """Add to an error the step that mends it in the page, if there is one."""
    try:
        yield
    except InputError as error:
        for pattern, step in _STEPS.items():
            if found := re.search(pattern, error.remedy or error.cause):
                error.cause += f". {found.expand(step)}"
                break
        raise


def _with_page_steps(task: ScoringTask) -> ScoringTask:
    return replace(task, encode=_page_steps()(task.encode))
