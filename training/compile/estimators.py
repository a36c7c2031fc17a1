"""Which function compiles which estimator."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ...engine import Node
from ...ensemble import Member
from . import (
    boosting,
    calibrated,
    committees,
    constants,
    kernels,
    learners,
    linear,
    neighbours,
    trees,
    wrappers,
)
from .lanes import unfollowed
from .predictor import Compile, CompileHolder, Predictor, Site
from .refusal import compiler_of


def compile_member(estimator: Any, id: str, *, classes: int, before: Node | None = None) -> Member:
    """Compile an estimator that was fitted on values, or on some of `classes` class indices."""
    site = Site(unfollowed(width_of(estimator)), np.arange(classes) if classes else None)
    return compile_estimator(estimator, site).after(before).member(id)


def compile_estimator(estimator: Any, site: Site) -> Predictor:
    return compiler_of(estimator, COMPILERS)(estimator, site).among(site.classes)


def entrance(estimator: Any) -> Any:
    """The part that saw the input's columns when it was fitted."""
    if isinstance(estimator, Pipeline):
        return entrance(next(s for _, s in estimator.steps if s not in (None, "passthrough")))
    if isinstance(estimator, FrozenEstimator):
        return entrance(estimator.estimator)
    inner = getattr(estimator, "best_estimator_", None)
    return estimator if inner is None else entrance(inner)


def width_of(estimator: Any) -> int:
    return int(getattr(entrance(estimator), "n_features_in_", 0))


def _recursive(holder: CompileHolder) -> Compile:
    return lambda estimator, site: holder(estimator, site, compile_estimator)


_HOLDERS = {**calibrated.COMPILERS, **committees.COMPILERS, **wrappers.COMPILERS}

COMPILERS: dict[type, Compile] = {
    **boosting.COMPILERS,
    **constants.COMPILERS,
    **kernels.COMPILERS,
    **learners.COMPILERS,
    **linear.COMPILERS,
    **neighbours.COMPILERS,
    **trees.COMPILERS,
    **{kind: _recursive(holder) for kind, holder in _HOLDERS.items()},
}
