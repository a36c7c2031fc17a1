"""SimpleImputer, on numbers and on text."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._missing import is_pandas_na, is_scalar_nan

from ... import engine
from ...engine import Node
from .lanes import Lane, Lanes, read_numbers
from .refusal import refuse


def compile_imputer(imputer: Any, lanes: Lanes) -> tuple[Node, Lanes]:
    marker = np.nan if is_pandas_na(imputer.missing_values) else imputer.missing_values
    kept = [at for at, fill in enumerate(imputer.statistics_) if not is_scalar_nan(fill)]
    fills = imputer.statistics_[kept].astype(imputer._fill_dtype).tolist()
    for fill in fills:
        if not isinstance(fill, str | Real | np.bool_):
            raise refuse(imputer, f"values of type {type(fill).__name__}")
    filled = [_filled(lanes[at], marker, fill) for at, fill in zip(kept, fills, strict=True)]
    # Text is filled by the encoder that reads it. Until then NaN stays NaN.
    numbers = [np.nan if isinstance(fill, str) else float(fill) for fill in fills]
    if _is_blank(marker):
        node = engine.chain(engine.columns(kept), engine.impute(np.array(numbers)))
    else:
        node = engine.concat(
            *(_replace(at, marker, fill) for at, fill in zip(kept, numbers, strict=True))
        )
        for lane in lanes:
            lane.forbid_nan()
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    flags = [_flag(column, lanes[column], marker) for column in flagged]
    read_numbers([lanes[column] for column in flagged if column not in kept], nan=True)
    return engine.concat(node, *flags), filled + [Lane()] * len(flags)


def _is_blank(marker: Any) -> bool:
    return marker is None or bool(is_scalar_nan(marker))


def _filled(lane: Lane, marker: Any, fill: Any) -> Lane:
    if lane.source and marker is None:
        lane.source.blank = None
    if isinstance(fill, str):
        return replace(lane, swaps=(*lane.swaps, (marker, fill)))
    read_numbers([lane], nan=True)
    lane.mark(float(fill))
    return replace(lane, missing=False, unseen=False)


def _replace(column: int, marker: Any, fill: float) -> Node:
    """Subtract the marker, then add the fill: in two steps, nothing is rounded."""
    own = engine.columns([column])
    if np.isnan(fill) or isinstance(marker, str):
        return own
    found = engine.chain(own, _equals(marker))
    return engine.weighted_sum([own, found, found], np.array([1.0, -marker, fill]))


def _flag(column: int, lane: Lane, marker: Any) -> Node:
    if isinstance(marker, str) and lane.source:
        marker = lane.source.code(marker)
    test = engine.link("isnan") if _is_blank(marker) else _equals(marker)
    return engine.chain(engine.columns([column]), test)


def _equals(value: float) -> Node:
    return engine.encode([value], [0, -1, -1], [1.0, 0.0, 0.0], 1)
