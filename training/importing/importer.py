"""From a fitted estimator to a model: compile it, check it against itself, and score it."""

from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ...arrays import Floats
from ...errors import InputError
from ...evaluation import evaluate, observe
from ...model import Model
from ...tables import read_table
from ..compile.estimators import COMPILERS, compile_estimator
from ..compile.lanes import Lane
from ..compile.predictor import Site
from ..compile.refusal import compiler_of
from ..problem import Problem
from ..tasks import working
from ..uncertainty import calibrate
from .assembly import assemble
from .comparison import compare
from .inputs import fitted_names, schema_of, sources_of
from .probes import as_fitted, probe_matrix


def from_sklearn(estimator: Any, *, test: Any = None, target: str | None = None) -> Model:
    """A model that answers as the fitted estimator does, or an InputError that says why not.

    `test` is a file or frame of rows that the estimator was not fitted on. They are checked too,
    and with their `target` column they give the held-out evaluation and the calibration.
    """
    _check_fitted(estimator)
    sources = sources_of(estimator)
    predictor = compile_estimator(estimator, Site([Lane(one) for one in sources], opened=True))
    schema = schema_of(estimator, sources, target)
    ensemble = assemble(predictor, schema)
    inputs = list(zip(schema.columns, sources, strict=True))

    def check(matrix: Floats, place: str) -> str:
        rows = as_fitted(matrix, inputs, fitted_names(estimator))
        tied = compare(estimator, rows, ensemble.rule(), matrix, place)
        but = f", but for {tied:,} where scores or neighbours tie" if tied else ""
        return f"It answers as the original on all {len(matrix):,} of {place}{but}."

    notes = [check(probe_matrix(inputs), "the probe rows")]
    provenance = {
        "imported": type(estimator).__name__,
        "libraries": {"scikit-learn": sklearn.__version__},
    }
    model = Model(schema, ensemble, {"notes": notes}, provenance)
    if test is None:
        return model
    table = read_table(test)
    encoded = schema.encode(table)
    notes += [check(encoded.matrix, "the test rows"), *table.notes, *encoded.warnings]
    if target is None:
        return model
    own = [ensemble.default] if hasattr(estimator, "predict_proba") else []
    return _scored(model, encoded.matrix, schema.target.encode(table), keep=own)


def _check_fitted(estimator: Any) -> None:
    name = type(estimator).__name__
    if not isinstance(estimator, BaseEstimator):
        raise InputError(f"a {name} is not a scikit-learn estimator; give the fitted model itself")
    compiler_of(estimator, COMPILERS)
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"this {name} is not fitted; call its fit method first") from None


def _scored(model: Model, matrix: Floats, targets: Floats, keep: list[str]) -> Model:
    """Rules in `keep` give the original's probabilities, which calibration must not change."""
    classes, width = model.ensemble.classes, matrix.shape[1]
    problem = Problem(matrix, targets, classes, (0,) * width, units=np.arange(len(targets)))
    with working(jobs=None, progress=False):
        outcomes = observe(model.ensemble, matrix, targets)
        ensemble, outcomes = calibrate(model.ensemble, problem, outcomes, keep=keep)
    evaluation = evaluate(outcomes, ensemble, model.schema.target, method="test file")
    report = {**model.report, "evaluation": evaluation.model_dump(mode="json")}
    return replace(model, ensemble=ensemble, report=report)
