"""Our own routes that take rows: `/predict`, `/ensemble/members`, `/evaluate` and `/explain`."""

from functools import partial
from itertools import compress
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from ...ensemble import PredictOptions
from ...errors import InputError, UnreadableError
from ...explain.explanation import ExplainOptions
from ...io.table import Records, Table
from ...model import Model
from ...schema.encoder import Encoded
from ...schema.row_identity import read_segments
from ...schema.schema import Schema
from .. import schemas
from ..decoding.json_document import parse_json
from ..request import Request, read_options, read_predict_options
from ..responses import Response, json_response
from ..routing import Endpoint, Result, Router, ScoringTask
from .models import evaluation_response, summarize_members
from .openapi import describe_post

_TABLES = frozenset({"instances"})
_members_json: WeakKeyDictionary[Model, dict[str, orjson.Fragment]] = WeakKeyDictionary()


def install(router: Router) -> None:
    router.post(
        Endpoint("/predict", _read_prediction),
        **describe_post("Predict", schemas.PredictRequest, schemas.PredictResponse),
    )
    router.post(
        Endpoint("/ensemble/members", _read_votes),
        **describe_post("See each member's vote", schemas.MembersRequest, schemas.Votes),
    )
    router.post(
        Endpoint("/evaluate", _read_evaluation),
        **describe_post("Score labelled rows", schemas.EvaluateRequest, schemas.ModelEvaluation),
    )
    router.post(
        Endpoint("/explain", _read_explanation),
        **describe_post("Explain each answer", schemas.ExplainRequest, schemas.ExplainResponse),
    )


def _read_prediction(request: Request) -> ScoringTask:
    rows, fields = read_body(request)
    ids = fields.pop("ids", None)
    model, options = read_predict_options(schemas.PredictParameters, request.query, fields)
    if ids is None:
        return ScoringTask(model, rows, options, _write_prediction)
    if type(ids) is not list or not {str, int}.issuperset(map(type, ids)):
        raise InputError("`ids` must be a list of texts or whole numbers, one for each instance")
    _check_length(rows, ids, "ids")
    return ScoringTask(model, rows, options, partial(_write_prediction, ids=ids), ids=ids)


def _read_votes(request: Request) -> ScoringTask:
    rows, fields = read_body(request)
    model, options = read_predict_options(schemas.MembersParameters, request.query, fields)
    return ScoringTask(model, rows, options, _write_votes)


def _read_evaluation(request: Request) -> ScoringTask:
    rows, fields = read_body(request, keep_blank=False)  # as `asamblea evaluate` reads a file
    targets = fields.pop("targets", None)
    if not isinstance(targets, list) and not isinstance(rows, Table):
        raise InputError("give `targets`: a list with the right answer for each instance")
    given = read_options(schemas.EvaluateParameters, request.query, fields)
    options = PredictOptions(**given.model_dump(exclude={"model", "by"}))
    if targets is not None:
        _check_length(rows, targets, "targets")
    return evaluation_task(given.model, rows, options, targets, given.by)


def evaluation_task(
    reference: str | None,
    rows: Any,
    options: PredictOptions,
    targets: list[Any] | None = None,
    by: str | None = None,
) -> ScoringTask:
    """A task that scores the rows. Without `targets`, they are a table that holds its own."""
    known = np.empty(0)

    def encode(schema: Schema, rows: Any) -> Encoded:
        nonlocal known
        if targets is None:
            encoded, known = schema.encode_labelled(rows)
        else:
            encoded, known = schema.encode(rows), schema.target.encode_for_scoring(targets)
        return encoded

    def write(result: Result) -> Response:
        model, encoded = result.model, result.encoded
        scored = model.evaluate_encoded(
            encoded.matrix,
            known,
            options,
            warnings=encoded.warnings,
            groups=model.groups(rows),
            weights=model.weights(rows, known),
            segments=read_segments(model.schema, rows, by) if by else None,
        )
        return evaluation_response(model, scored.evaluation)

    return ScoringTask(reference, rows, options, write, _evaluation_cost, encode)


def _read_explanation(request: Request) -> ScoringTask:
    rows, fields = read_body(request)
    given = read_options(schemas.ExplainParameters, request.query, fields)
    options = ExplainOptions(given.rule, given.label, given.top)

    def cost(model: Model, prediction: float) -> float:
        return model.explainer(given.rule).cost(prediction)

    def values(model: Model) -> int:
        """A contribution and an error for each feature, and three values for each reason."""
        features = len(model.schema.types)
        return 2 * features + 3 * min(given.top or 0, features)

    def write(result: Result) -> Response:
        explainer = result.model.explainer(given.rule)
        why = explainer.explain(result.encoded.matrix, rows, result.prediction, options)
        return json_response(cast(schemas.ExplainResponse, _common_fields(result) | vars(why)))

    return ScoringTask(given.model, rows, PredictOptions(given.rule), write, cost, values=values)


def _check_length(rows: Any, values: list[Any], name: str) -> None:
    if len(values) != len(rows):
        raise InputError(
            f"there are {len(rows):,} instances but {len(values):,} {name}; give one for each"
        )


def read_body(request: Request, keep_blank: bool = True) -> tuple[Any, dict[str, Any]]:
    """The rows, and the body's other fields."""
    if (table := request.csv_rows(keep_blank)) is not None:
        return table, {}
    try:
        fields = parse_json(request.body, _TABLES)
    except UnreadableError as error:
        if request.body.lstrip()[:1] in b"{[":
            raise
        raise UnreadableError(f"{error}; for CSV, send Content-Type: text/csv") from None
    rows = fields.pop("instances", None) if type(fields) is dict else None
    if not isinstance(rows, (list, np.ndarray, Records)):
        raise InputError('the body must be an object with a list of rows: {"instances": [...]}')
    return rows, fields


def _common_fields(result: Result) -> schemas.PredictResponse:
    prediction = result.prediction
    return {
        "model": result.model.name,
        "version": result.model.version,
        "rule": prediction.rule,
        "predictions": prediction.predictions,
        "warnings": result.encoded.warnings,
    }


def _write_prediction(result: Result, ids: list[str | int] | None = None) -> Response:
    document = prediction_document(result)
    if ids is not None:
        document["ids"] = ids
    return json_response(document)


def prediction_document(result: Result) -> schemas.PredictResponse:
    prediction, model = result.prediction, result.model
    document = _common_fields(result)
    if prediction.probabilities is not None:
        document["classes"], document["probabilities"] = model.classes, prediction.probabilities
    if prediction.intervals is not None:
        document["intervals"] = prediction.intervals
    if prediction.sets is not None:
        classes = model.schema.target.classes
        document["sets"] = [tuple(compress(classes, row.tolist())) for row in prediction.sets]
    return document


def _write_votes(result: Result) -> Response:
    prediction, model = result.prediction, result.model
    written, rule = _members_json.setdefault(model, {}), prediction.rule
    if rule not in written:
        written[rule] = orjson.Fragment(orjson.dumps(summarize_members(model, rule)))
    document = cast(schemas.Votes, _common_fields(result))
    document["members"], document["votes"] = written[rule], prediction.votes
    if prediction.agreement is not None:
        document["agreement"] = prediction.agreement
    if prediction.spread is not None:
        document["spread"] = prediction.spread
    if prediction.scores is not None:
        document["classes"], document["scores"] = model.classes, prediction.scores
    return json_response(document)


def _evaluation_cost(model: Model, prediction: float) -> float:
    """The members run for their votes and their scores, and each pair of them is compared."""
    members, classes = len(model.ensemble.members), model.ensemble.classes or 1
    return 2 * prediction + 1000 + members * (20 + 5 * classes + members / 10)
