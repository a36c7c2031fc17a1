"""Estimators that give every row the same answer."""

from typing import Any

import numpy as np
from sklearn import dummy

from ... import engine
from .predictor import Compile, Predictor, Site, by_probability, dense
from .refusal import refuse


def compile_constant(estimator: Any, site: Site) -> Predictor:
    if estimator.n_outputs_ != 1:
        raise refuse(estimator, "several targets")
    if estimator.strategy in ("stratified", "uniform"):
        raise refuse(estimator, f"the random strategy {estimator.strategy!r}")
    if isinstance(estimator, dummy.DummyRegressor):
        return Predictor("constant", engine.constant(dense(estimator.constant_).ravel()))
    scores = engine.constant(estimator.predict_proba(np.zeros((1, 1)))[0])
    return by_probability("constant", estimator.classes_, scores)


COMPILERS: dict[type, Compile] = {
    dummy.DummyClassifier: compile_constant,
    dummy.DummyRegressor: compile_constant,
}
