"""Estimators around one other: pipelines, searches and transformed targets."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import compose, frozen, model_selection, pipeline, preprocessing
from sklearn.model_selection import _search_successive_halving as halving

from ... import engine
from ...engine import Node
from .predictor import Compile, CompileHolder, Predictor, Site
from .refusal import compiler_of, refuse, within
from .scalers import INVERSES
from .transformers import compile_steps


def compile_pipeline(estimator: Any, site: Site, compile: Compile) -> Predictor:
    *steps, (name, last) = estimator.steps
    if last in (None, "passthrough"):
        raise refuse(estimator, "no estimator as its last step")
    before, lanes = compile_steps(steps, site.lanes)
    with within(f"step {name!r}"):
        return compile(last, replace(site, lanes=lanes)).after(before)


def compile_search(estimator: Any, site: Site, compile: Compile) -> Predictor:
    if not hasattr(estimator, "best_estimator_"):
        raise refuse(estimator, "refit=False, which keeps no fitted model,")
    return compile(estimator.best_estimator_, site)


def compile_frozen(estimator: Any, site: Site, compile: Compile) -> Predictor:
    return compile(estimator.estimator, site)


def compile_transformed_target(estimator: Any, site: Site, compile: Compile) -> Predictor:
    with within("the target's transformer"):
        inverse = compiler_of(estimator.transformer_, TARGET_INVERSES)(estimator.transformer_)
    with within("regressor"):
        inner = compile(estimator.regressor_, Site(site.lanes))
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
    raise refuse(transformer, f"inverse_func={name} (only numpy's exp and expm1)")


TARGET_INVERSES = {**INVERSES, preprocessing.FunctionTransformer: _inverse_function}

COMPILERS: dict[type, CompileHolder] = {
    pipeline.Pipeline: compile_pipeline,
    model_selection.GridSearchCV: compile_search,
    model_selection.RandomizedSearchCV: compile_search,
    halving.HalvingGridSearchCV: compile_search,
    halving.HalvingRandomSearchCV: compile_search,
    frozen.FrozenEstimator: compile_frozen,
    compose.TransformedTargetRegressor: compile_transformed_target,
}
