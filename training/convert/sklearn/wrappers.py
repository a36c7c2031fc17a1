"""Wrappers: pipelines, searches, transformed targets, calibration and thresholds."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import calibration, compose, frozen, model_selection, pipeline, preprocessing
from sklearn.experimental import enable_halving_search_cv  # noqa: F401

from .... import engine
from ....engine import Node
from ..converter import (
    ARGMAX,
    BOTH_SIDES,
    Compile,
    Composition,
    ConvertContext,
    Predictor,
    by_probability,
    compiler_of,
    dense,
    look_up,
    numbered,
    unsupported,
    within,
)
from .ensembles import mean_of
from .scalers import INVERSES
from .transformers import compile_steps

_WITH_COMPLEMENT = engine.affine(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
_LOG_FLOOR = 1e-12  # what scikit-learn adds to a probability before it takes the logarithm


def _compile_pipeline(estimator: Any, context: ConvertContext) -> Predictor:
    *steps, (name, last) = estimator.steps
    if last in (None, "passthrough"):
        raise unsupported(estimator, "no estimator as its last step")
    before, columns = compile_steps(steps, context.columns)
    with within(f"step {name!r}"):
        return replace(context, columns=columns).compile(last).after(before)


def _compile_search(estimator: Any, context: ConvertContext) -> Predictor:
    if not hasattr(estimator, "best_estimator_"):
        raise unsupported(estimator, "refit=False, which keeps no fitted model,")
    return context.compile(estimator.best_estimator_)


def _compile_threshold(estimator: Any, context: ConvertContext) -> Predictor:
    """The positive class wins where its score reaches the threshold. The scores stay the same."""
    fitted = getattr(estimator, "estimator_", estimator.estimator)
    inner, method = replace(context, classes=None).compile(fitted), estimator.response_method
    if len(estimator.classes_) != 2:
        raise unsupported(estimator, "more than two classes")
    by_share = method != "decision_function" and hasattr(fitted, "predict_proba")
    if hasattr(estimator, "best_threshold_"):
        threshold, label = estimator.best_threshold_, estimator._curve_scorer._get_pos_label()
    else:
        threshold, label = estimator.threshold, estimator.pos_label
    threshold = (0.5 if by_share else 0.0) if threshold == "auto" else threshold
    positive = 1 if label is None else estimator.classes_.tolist().index(label)
    scores = inner.probabilities if by_share else inner.decision
    if scores is None:
        raise unsupported(estimator, f"the decision values of this {inner.kind}")
    score = engine.chain(scores, *([] if by_share else [BOTH_SIDES]), engine.columns([positive]))
    against = engine.concat(score, engine.constant([threshold]))
    predict = engine.chain(against, ARGMAX, look_up(np.array([positive, 1 - positive])))
    # Like a stack, the whole then decides in a way of its own, and its members still show.
    composition = inner.composition and replace(inner.composition, rule="stack")
    params = {**inner.params, "threshold": float(threshold)}
    return replace(inner, predict=predict, params=params, composition=composition)


def _compile_transformed_target(estimator: Any, context: ConvertContext) -> Predictor:
    with within("the target's transformer"):
        inverse = compiler_of(estimator.transformer_, _TARGET_INVERSES)(estimator.transformer_)
    with within("regressor"):
        inner = context.inner().compile(estimator.regressor_)
    return replace(inner, predict=engine.chain(inner.predict, *inverse))


def _inverse_function(transformer: Any) -> list[Node]:
    function = transformer.inverse_func
    if function is None:
        return []
    if function is np.exp:
        return [engine.link("exp")]
    if function is np.expm1:
        return [engine.link("exp"), engine.scale(1.0, 1.0)]
    name = getattr(function, "__name__", function)
    raise unsupported(transformer, f"inverse_func={name} (only numpy's exp and expm1)")


def _compile_calibrated(estimator: Any, context: ConvertContext) -> Predictor:
    """The mean of classifiers, each followed by its own calibration."""
    classes, members = estimator.classes_, []
    for fitted in estimator.calibrated_classifiers_:
        if len(fitted.estimator.classes_) != len(classes):
            raise unsupported(estimator, "a fold that lacks a class")
        with within(f"{type(estimator).__name__}'s estimator"):
            inner = context.inner().compile(fitted.estimator)
        if hasattr(fitted.estimator, "decision_function") and not inner.decision:
            raise unsupported(estimator, f"the decision values of this {inner.kind}")
        by_margin = hasattr(fitted.estimator, "decision_function")
        scores = _probabilities(fitted, inner.decision if by_margin else None, inner)
        members.append(by_probability(inner.kind, classes, scores, **inner.params))
    mean = by_probability("calibrated", classes, mean_of([one.shares() for one in members]))
    return replace(
        mean, composition=Composition("sum", numbered(members)) if context.list_members else None
    )


def _probabilities(fitted: Any, decision: Node | None, inner: Predictor) -> Node:
    binary = len(fitted.classes) == 2
    if fitted.method == "temperature":
        if decision:
            logits = engine.chain(decision, BOTH_SIDES) if binary else decision
        else:
            logits = engine.chain(inner.shares(), engine.scale(-_LOG_FLOOR, 1), engine.link("log"))
        by_temperature = engine.stretch(float(fitted.calibrators[0].beta_), 0.0)
        return engine.chain(logits, by_temperature, engine.link("softmax"))
    curve = _sigmoid if fitted.method == "sigmoid" else _isotonic
    first = 1 if binary and not decision else 0
    curves = [curve(one, column) for column, one in enumerate(fitted.calibrators, first)]
    finish = _WITH_COMPLEMENT if binary else engine.link("normalize")
    return engine.chain(decision or inner.shares(), engine.concat(*curves), finish)


def _sigmoid(calibrator: Any, column: int) -> Node:
    line = engine.stretch(-calibrator.a_, -calibrator.b_)
    return engine.chain(engine.columns([column]), line, engine.link("sigmoid"))


def _isotonic(calibrator: Any, column: int) -> Node:
    """A piecewise linear function, as the sum of how far each segment has risen."""
    x, y = dense(calibrator.X_thresholds_), dense(calibrator.y_thresholds_)
    rising = np.flatnonzero(np.diff(y))
    if not len(rising):
        return engine.constant(y[:1])
    return engine.chain(
        engine.columns([column] * len(rising)),
        engine.scale(x[rising], np.diff(x)[rising]),
        engine.clip(0.0, 1.0),
        engine.affine(np.diff(y)[rising, None], y[:1]),
        engine.clip(0.0, 1.0),
    )


COMPILERS: dict[type, Compile] = {
    pipeline.Pipeline: _compile_pipeline,
    model_selection.GridSearchCV: _compile_search,
    model_selection.RandomizedSearchCV: _compile_search,
    model_selection.HalvingGridSearchCV: _compile_search,
    model_selection.HalvingRandomSearchCV: _compile_search,
    model_selection.FixedThresholdClassifier: _compile_threshold,
    model_selection.TunedThresholdClassifierCV: _compile_threshold,
    frozen.FrozenEstimator: lambda estimator, context: context.compile(estimator.estimator),
    compose.TransformedTargetRegressor: _compile_transformed_target,
    calibration.CalibratedClassifierCV: _compile_calibrated,
}


_TARGET_INVERSES = {**INVERSES, preprocessing.FunctionTransformer: _inverse_function}
