"""Scalers, with scikit-learn's own order of operations, so that trees see the very same bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import preprocessing

from ... import engine
from ...arrays import Floats
from ...engine import Node
from .lanes import Lanes, read_numbers
from .predictor import dense
from .refusal import refuse

# For each scaler that subtracts and divides: its shift and its divisor, or None where it has none.
TERMS: dict[type, Callable[[Any], tuple[Any, Any]]] = {
    preprocessing.StandardScaler: lambda s: (s.mean_ if s.with_mean else None, s.scale_),
    preprocessing.RobustScaler: lambda s: (s.center_, s.scale_),
    preprocessing.MaxAbsScaler: lambda s: (None, s.scale_),
}


def compile_scaler(scaler: Any, lanes: Lanes) -> tuple[Node, Lanes]:
    shift, divisor = _terms(scaler)
    limits = [engine.clip(-1.0, 1.0)] if getattr(scaler, "clip", False) else []
    sparse = lanes[0].sparse  # then scikit-learn multiplies by the reciprocal
    step = engine.stretch(1 / divisor, 0.0) if sparse else engine.scale(shift, divisor)
    node = engine.chain(step, *limits)
    return node, _rescaled(lanes, 1 / divisor, -shift / divisor)


def compile_min_max(scaler: Any, lanes: Lanes) -> tuple[Node, Lanes]:
    factor, offset = dense(scaler.scale_), dense(scaler.min_)
    limits = [engine.clip(*scaler.feature_range)] if scaler.clip else []
    node = engine.chain(engine.stretch(factor, offset), *limits)
    return node, _rescaled(lanes, factor, offset)


def _terms(scaler: Any) -> tuple[Floats, Floats]:
    shift, divisor = TERMS[type(scaler)](scaler)
    width = scaler.n_features_in_
    shift = np.zeros(width) if shift is None else dense(shift)
    divisor = np.ones(width) if divisor is None else dense(divisor)
    if np.isnan(shift + divisor).any():
        raise refuse(scaler, "a column that was empty when it was fitted")
    return shift, divisor


def _rescaled(lanes: Lanes, factors: Floats, offsets: Floats) -> Lanes:
    read_numbers(lanes, nan=True)
    terms = zip(lanes, factors.tolist(), offsets.tolist(), strict=True)
    scaled = [lane.rescaled(factor, offset) for lane, factor, offset in terms]
    for lane in scaled:
        lane.mark(-1.0, 0.0, 1.0)
    return scaled


def _undo_scaler(scaler: Any) -> list[Node]:
    shift, divisor = _terms(scaler)
    return [engine.stretch(divisor, shift)]


def _undo_min_max(scaler: Any) -> list[Node]:
    return [engine.scale(dense(scaler.min_), dense(scaler.scale_))]


COMPILERS = {**dict.fromkeys(TERMS, compile_scaler), preprocessing.MinMaxScaler: compile_min_max}
INVERSES = {**dict.fromkeys(TERMS, _undo_scaler), preprocessing.MinMaxScaler: _undo_min_max}
