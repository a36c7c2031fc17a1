"""The three routes that take rows: `/predict`, `/ensemble/members` and `/evaluate`."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from ..ensemble import PREDICT, Answer, Question
from ..errors import InputError, UnreadableError
from ..evaluation import evaluate_model
from ..model import Model
from ..tables import Table
from . import schemas
from .catalogue import evaluation_reply, summarize_members
from .decoding import Envelopes, Records
from .docs import describe_post
from .endpoint import Call, Endpoint, Job, Result
from .options import read_options
from .replies import Reply, json_reply

if TYPE_CHECKING:
    from .app import Service

_REMEMBERED_BYTES = 1024
_REMEMBERED_FIELDS = 8

_envelopes = Envelopes("instances")
_members_json: WeakKeyDictionary[Model, dict[str, orjson.Fragment]] = WeakKeyDictionary()


def install(service: "Service") -> None:
    service.add_endpoint(
        Endpoint("/predict", partial(_read_job, schemas.PredictOptions, _write_prediction)),
        **describe_post("Predict", schemas.PredictRequest, schemas.Prediction),
    )
    service.add_endpoint(
        Endpoint("/ensemble/members", partial(_read_job, schemas.MembersOptions, _write_votes)),
        **describe_post("See each member's vote", schemas.MembersRequest, schemas.Votes),
    )
    service.add_endpoint(
        Endpoint("/evaluate", _read_evaluation, heavy=True),
        **describe_post("Score labelled rows", schemas.EvaluateRequest, schemas.ModelEvaluation),
    )


def _read_job(kind: type[schemas.Options], write: Callable[[Result], Reply], call: Call) -> Job:
    rows, fields = _read_body(call)
    model, question = _read_question(kind, call.query, fields)
    return Job(model, rows, question, write)


def _read_evaluation(call: Call) -> Job:
    rows, fields = _read_body(call)
    targets = fields.pop("targets", None)
    if not isinstance(targets, list) and not isinstance(rows, Table):
        raise InputError("give `targets`: a list with the right answer for each instance")
    model, question = _read_question(schemas.EvaluateOptions, call.query, fields)
    if targets is not None and len(targets) != len(rows):
        raise InputError(
            f"there are {len(rows):,} instances but {len(targets):,} targets; give one for each"
        )
    kept = rows.copy() if type(rows) is list else rows  # encoding empties a long list
    write = partial(_write_evaluation, kept, rows if targets is None else targets)
    return Job(model, rows, question, write)


def _read_body(call: Call) -> tuple[Any, dict[str, Any]]:
    """The rows, and the body's other fields."""
    if (table := call.csv_rows()) is not None:
        return table, {}
    try:
        fields = _envelopes.parse(call.body)
    except UnreadableError as error:
        if call.body.lstrip()[:1] in b"{[":
            raise
        raise UnreadableError(f"{error}; for CSV, send Content-Type: text/csv") from None
    rows = fields.pop("instances", None) if type(fields) is dict else None
    if not isinstance(rows, (list, np.ndarray, Records)):
        raise InputError('the body must be an object with a list of rows: {"instances": [...]}')
    return rows, fields


def _read_question(
    kind: type[schemas.Options], query: bytes, fields: dict[str, Any]
) -> tuple[str | None, Question]:
    """A caller sends the same options again and again, so the short ones are validated once."""
    if len(query) > _REMEMBERED_BYTES or len(fields) > _REMEMBERED_FIELDS:
        return _question(kind, query, fields)
    key: list[Any] = []
    for name, value in fields.items():
        if type(value) in (list, dict) or (type(value) is str and len(value) > _REMEMBERED_BYTES):
            return _question(kind, query, fields)
        key += name, value
    return _remembered_question(kind, query, *key)


@lru_cache(maxsize=256, typed=True)
def _remembered_question(
    kind: type[schemas.Options], query: bytes, *fields: Any
) -> tuple[str | None, Question]:
    return _question(kind, query, dict(zip(fields[::2], fields[1::2], strict=True)))


def _question(
    kind: type[schemas.Options], query: bytes, fields: dict[str, Any]
) -> tuple[str | None, Question]:
    options = dict(read_options(kind, query, fields))
    model = options.pop("model")
    question = Question(**options, votes=kind is schemas.MembersOptions)
    return model, PREDICT if question == PREDICT else question


def _answer_document(result: Result, answer: Answer) -> dict[str, Any]:
    return {
        "model": result.model.name,
        "version": result.model.version,
        "rule": answer.rule,
        "predictions": answer.predictions,
        "warnings": result.encoded.warnings,
    }


def _write_prediction(result: Result) -> Reply:
    answer = result.answer
    document = _answer_document(result, answer)
    if answer.probabilities is not None:
        document["classes"], document["probabilities"] = result.model.classes, answer.probabilities
    if answer.intervals is not None:
        document["intervals"] = answer.intervals
    if answer.sets is not None:
        classes = result.model.schema.target.classes
        document["sets"] = [tuple(compress(classes, row.tolist())) for row in answer.sets]
    return json_reply(document)


def _write_votes(result: Result) -> Reply:
    answer, model = result.answer, result.model
    document = _answer_document(result, answer)
    written = _members_json.setdefault(model, {})
    if answer.rule not in written:
        written[answer.rule] = orjson.Fragment(orjson.dumps(summarize_members(model, answer.rule)))
    document["members"], document["votes"] = written[answer.rule], answer.votes
    if answer.agreement is not None:
        document["agreement"] = answer.agreement
    else:
        document["spread"] = answer.spread
    if answer.scores is not None:
        document["classes"], document["scores"] = model.classes, answer.scores
    return json_reply(document)


def _write_evaluation(rows: Any, targets: Table | list[Any], result: Result) -> Reply:
    model, encoded = result.model, result.encoded
    known = model.schema.target.encode(targets)
    if type(rows) is Records:
        rows = Table(rows.names, list(rows.matrix.T), len(rows))
    evaluation = evaluate_model(
        model, encoded.matrix, known, result.question, warnings=encoded.warnings, rows=rows
    )
    return evaluation_reply(model, evaluation)
