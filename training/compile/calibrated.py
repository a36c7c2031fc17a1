"""CalibratedClassifierCV: the mean of classifiers, each behind its own calibration."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import calibration

from ... import engine
from ...engine import Node
from .committees import mean_of
from .predictor import (
    BOTH_SIDES,
    Committee,
    Compile,
    CompileHolder,
    Predictor,
    Site,
    by_probability,
    dense,
    numbered,
)
from .refusal import refuse, within

WITH_COMPLEMENT = engine.affine(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
LOG_FLOOR = 1e-12  # what scikit-learn adds to a probability before it takes the logarithm


def compile_calibrated(estimator: Any, site: Site, compile: Compile) -> Predictor:
    classes, members = estimator.classes_, []
    for fitted in estimator.calibrated_classifiers_:
        if len(fitted.estimator.classes_) != len(classes):
            raise refuse(estimator, "a fold that lacks a class")
        with within(f"{type(estimator).__name__}'s estimator"):
            inner = compile(fitted.estimator, Site(site.lanes))
        if hasattr(fitted.estimator, "decision_function") and not inner.decision:
            raise refuse(estimator, f"the decision values of this {inner.kind}")
        by_margin = hasattr(fitted.estimator, "decision_function")
        scores = _probabilities(fitted, inner.decision if by_margin else None, inner)
        members.append(by_probability(inner.kind, classes, scores, **inner.params))
    mean = by_probability("calibrated", classes, mean_of([one.shares() for one in members]))
    return replace(mean, committee=Committee("sum", numbered(members)) if site.opened else None)


def _probabilities(fitted: Any, decision: Node | None, inner: Predictor) -> Node:
    binary = len(fitted.classes) == 2
    if fitted.method == "temperature":
        if decision:
            logits = engine.chain(decision, BOTH_SIDES) if binary else decision
        else:
            logits = engine.chain(inner.shares(), engine.scale(-LOG_FLOOR, 1), engine.link("log"))
        cool = engine.stretch(float(fitted.calibrators[0].beta_), 0.0)
        return engine.chain(logits, cool, engine.link("softmax"))
    curve = _sigmoid if fitted.method == "sigmoid" else _isotonic
    first = 1 if binary and not decision else 0
    curves = [curve(one, column) for column, one in enumerate(fitted.calibrators, first)]
    finish = WITH_COMPLEMENT if binary else engine.link("normalize")
    return engine.chain(decision or inner.shares(), engine.concat(*curves), finish)


def _sigmoid(calibrator: Any, column: int) -> Node:
    line = engine.stretch(-calibrator.a_, -calibrator.b_)
    return engine.chain(engine.columns([column]), line, engine.link("sigmoid"))


def _isotonic(calibrator: Any, column: int) -> Node:
    """A broken line, as the sum of its segments' rises."""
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


COMPILERS: dict[type, CompileHolder] = {calibration.CalibratedClassifierCV: compile_calibrated}
