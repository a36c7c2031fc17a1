"""scikit-learn's `Converter`, with the table of which function compiles which estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ....engine import Node
from ....ensemble import Member
from ...estimators.base import NodeEstimator
from ...estimators.blend import Blend
from ...estimators.cart import Cart
from ...estimators.discriminant import Discriminant
from ...estimators.gaussian_process import GaussianProcess
from ...estimators.mlp import Network
from ...estimators.splines import Splines
from ..column_tracking import finite_check, untracked
from ..converter import (
    Compile,
    ConvertContext,
    Converter,
    ModelInterface,
    Predictor,
    by_probability,
    compiler_of,
    not_fitted,
)
from . import ensembles, knn, linear, original_process, svm, trees, wrappers
from .transformers import without_samplers
from .versions import refuse_outdated


def compile_member(estimator: Any, id: str, *, classes: int, before: Node | None = None) -> Member:
    """Compile an estimator that was fitted on values, or on some of `classes` class indices."""
    columns, labels = untracked(_width_of(estimator)), np.arange(classes) if classes else None
    return ConvertContext([SKLEARN], columns, labels).compile(estimator).after(before).member(id)


def _describe(estimator: Any) -> ModelInterface:
    estimator = without_samplers(estimator)
    compiler_of(estimator, _COMPILERS)  # Refuse an unknown class before inspecting it.
    refuse_outdated(estimator)
    try:
        # A fixed threshold may wrap a fitted classifier without being fitted itself.
        fixed = isinstance(estimator, FixedThresholdClassifier)
        check_is_fitted(_first_step(estimator) if fixed else estimator)
    except NotFittedError:
        raise not_fitted(estimator) from None
    return ModelInterface(
        names=_names_of(estimator) or None,
        width=_width_of(estimator),
        classes=getattr(estimator, "classes_", None) if is_classifier(estimator) else None,
        has_probabilities=hasattr(estimator, "predict_proba"),
    )


def _compile(estimator: Any, context: ConvertContext) -> Predictor:
    estimator = without_samplers(estimator)
    refuse_outdated(estimator)
    predictor = compiler_of(estimator, _COMPILERS)(estimator, context)
    if type(estimator) in _TAKE_ANY_VALUE or all(c.undefined_for is None for c in context.columns):
        return predictor
    nan = get_tags(estimator).input_tags.allow_nan and not hasattr(estimator, "_old_refuses_nan")
    nan &= not any(column.sparse for column in context.columns)
    return predictor.after(*finite_check(context.columns, nan=nan))


def _tolerance(node: Node) -> float:
    """Neighbours' distances lose half their digits near zero, where their weights are largest."""
    return max([1e-6 if node.params.get("weighted") else 1e-9, *map(_tolerance, node.children)])


def _compile_own(estimator: NodeEstimator, context: ConvertContext) -> Predictor:
    """Our own estimators hold a node from the moment that they are fitted."""
    kind = type(estimator).__name__.lower()
    if estimator.classes_ is None:
        return Predictor(kind, estimator.node_)
    return by_probability(kind, estimator.classes_, estimator.node_)


def _first_step(estimator: Any) -> Any:
    """The part that saw the input's columns when it was fitted."""
    if isinstance(estimator, Pipeline):
        return _first_step(next(s for _, s in estimator.steps if s not in (None, "passthrough")))
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return _first_step(getattr(estimator, "estimator_", estimator.estimator))
    if isinstance(estimator, FrozenEstimator):
        return _first_step(estimator.estimator)
    inner = getattr(estimator, "best_estimator_", None)
    return estimator if inner is None else _first_step(inner)


def _names_of(estimator: Any) -> tuple[str, ...]:
    """A vote or a stack copies one member's names, and LightGBM's have lost their spaces."""
    first = _first_step(estimator)
    own = tuple(map(str, getattr(first, "feature_names_in_", ())))
    members = map(_names_of, getattr(first, "named_estimators_", {}).values())
    return max([own, *members], key=lambda names: "".join(names).count(" "))


def _width_of(estimator: Any) -> int:
    return int(getattr(_first_step(estimator), "n_features_in_", 0))


_HOLDERS = wrappers.COMPILERS | ensembles.COMPILERS  # the estimators that hold others
_COMPILERS: dict[type, Compile] = {
    **_HOLDERS,
    **trees.COMPILERS,
    **svm.COMPILERS,
    **dict.fromkeys((Blend, Discriminant, GaussianProcess, Network, Splines), _compile_own),
    **linear.COMPILERS,
    **knn.COMPILERS,
}

# The estimators that do not themselves refuse an infinite input.
_TAKE_ANY_VALUE = {*_HOLDERS, *trees.HISTOGRAM_BOOSTING} - {AdaBoostClassifier, AdaBoostRegressor}

SKLEARN = Converter(
    library="scikit-learn",
    owns=lambda model: isinstance(model, BaseEstimator | Cart),
    describe=_describe,
    compile=_compile,
    ask=original_process.ask,
    tolerance=_tolerance,
)
