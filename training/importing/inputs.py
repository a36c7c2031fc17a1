"""The schema of an imported model, from what compiling found out about its input columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ...errors import InputError
from ...schema import Column, Schema, Target
from ...tables import name_columns
from ..compile.estimators import entrance, width_of
from ..compile.lanes import Source
from ..compile.refusal import UnsupportedError


def fitted_names(estimator: Any) -> tuple[str, ...] | None:
    names = getattr(entrance(estimator), "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def sources_of(estimator: Any) -> list[Source]:
    """The columns as a table's header would name them, or x0, x1 and so on."""
    names = fitted_names(estimator) or tuple(f"x{at}" for at in range(width_of(estimator)))
    return [Source(name) for name in name_columns(names, "the estimator's input")]


def schema_of(estimator: Any, sources: Sequence[Source], target: str | None) -> Schema:
    if not any(source.numeric or source.codes for source in sources):
        raise InputError("the estimator reads none of its columns, so there is nothing to serve")
    names = {source.name for source in sources}
    if target in names:
        raise InputError(f"the target {target!r} is one of the estimator's input columns")
    target = target or "target"
    while target in names:
        target += "_"
    return Schema(
        columns=tuple(map(_column, sources)),
        target=_target(estimator, target),
        positional=fitted_names(estimator) is None,
    )


def _column(source: Source) -> Column:
    name = source.name
    if source.numeric and source.codes:
        raise UnsupportedError(f"column {name!r} is read both as text and as a number")
    if not source.numeric and not source.codes:
        return Column(name=name, kind="ignored", reason="the estimator never reads it")
    column = Column(name=name, kind="number", exact=True, required=source.required)
    found: dict[str, Any]
    if source.codes:
        categories = tuple(source.codes)
        found = {"kind": "category", "categories": categories, "example": categories[0]}
        found["closed"] = source.closed
    elif source.boolean and source.levels == {0, 1}:
        found = {"kind": "boolean", "example": False, "closed": True}
    elif source.levels:
        levels = tuple(sorted(source.levels))
        found = {"example": levels[0], "allowed": levels if source.closed else ()}
    else:
        found = {"example": float(f"{np.median(source.landmarks or [0.0]):.3g}")}
    return column.model_copy(update=found)


def _target(estimator: Any, name: str) -> Target:
    if not is_classifier(estimator):
        return Target(name=name, task="regression", classes=())
    classes = [one.item() if isinstance(one, np.generic) else one for one in estimator.classes_]
    if len(classes) < 2:
        raise InputError("the estimator was fitted on one class, so there is nothing to serve")
    if not isinstance(classes[0], str | int | float):
        raise UnsupportedError(f"labels of type {type(classes[0]).__name__} are not supported")
    return Target(name=name, task="classification", classes=tuple(classes))
