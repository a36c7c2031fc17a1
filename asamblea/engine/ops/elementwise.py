"""The ops without weights between columns.

`adjust` imputes, scales and clips each column on its own. `link` applies a fixed function to each
value, or to the whole row.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Array, Floats, Ints
from ...jit import inline, jit
from ..node import Node, NodeUse, Op, Packer, Step, calling, floats, ints
from ..simd import gather

# In the order of application. Each is its own operation, so that rounding matches scikit-learn's.
_NEUTRAL = {
    "fill": np.nan,
    "shift": 0.0,
    "divisor": 1.0,
    "factor": 1.0,
    "offset": 0.0,
    "low": -np.inf,
    "high": np.inf,
}


_OF_VALUES = ("sigmoid", "exp", "log", "sqrt", "relu", "tanh", "isnan")
_NAMES = (*_OF_VALUES, "softmax", "normalize", "argmax")
_SIGMOID, _EXP, _LOG, _SQRT, _RELU, _TANH, _ISNAN, _SOFTMAX, _NORMALIZE, _ARGMAX = range(10)


def impute(fill: ArrayLike) -> Node:
    return _adjust(fill=fill)


def scale(shift: ArrayLike, divisor: ArrayLike) -> Node:
    """(x − shift) / divisor."""
    return _adjust(shift=shift, divisor=divisor)


def stretch(factor: ArrayLike, offset: ArrayLike) -> Node:
    """x × factor + offset."""
    return _adjust(factor=factor, offset=offset)


def clip(low: ArrayLike, high: ArrayLike) -> Node:
    return _adjust(low=low, high=high)


def link(name: str) -> Node:
    """`normalize` divides a row by its sum, and `argmax` gives the place of its first maximum."""
    return Node("link", {"name": name})


def _adjust(**settings: Any) -> Node:
    """The table has a row for each column, or one row for all, with the fields of `_NEUTRAL`."""
    fields = np.broadcast_arrays(*map(floats, (_NEUTRAL | settings).values()))
    return Node("adjust", arrays={"table": np.stack(fields, axis=1)})


IDENTITY = _adjust()


def _validate_adjust(node: Node, inputs: int) -> int:
    table = node.array("table", np.float64, None, len(_NEUTRAL))
    node.require(len(table) in (1, inputs or 1), f"it adjusts {len(table)} columns of {inputs}")
    return inputs


def _fuse_adjust(uses: Sequence[NodeUse], width: int) -> Step:
    wires = np.empty((sum(len(use.inputs) for use in uses), 2), np.uint64)
    table = np.empty((len(wires), len(_NEUTRAL) + 1))
    start = 0
    for use in uses:
        part = slice(start, start := start + len(use.inputs))
        wires[part, 0], wires[part, 1] = use.inputs, use.offset + np.arange(len(use.inputs))
        table[part, :-1], table[part, -1] = use.node.arrays["table"], use.weight
    return Step(calling(_apply, wires, table, width=width, zeros=True), 1.5 * len(wires))


def divisor_of(uses: Sequence[NodeUse], width: int) -> float | None:
    """The number by which these uses divide all `width` columns, if that is all that they do."""
    node, inputs, _, weight = uses[0]
    if node.kind != IDENTITY.kind or len(uses) > 1 or weight != 1:
        return None
    divisor = float(node.arrays["table"][0, list(_NEUTRAL).index("divisor")])
    whole = np.array_equal(inputs, np.arange(width))
    return divisor if whole and node.digest == scale(0.0, divisor).digest else None


@jit
def _apply(matrix: Floats, wires: Array, table: Floats, out: Floats) -> None:
    _apply_rows(matrix, wires, table, out)


@inline
def _apply_rows(matrix: Floats, wires: Array, table: Floats, out: Floats) -> None:
    for first in range(0, len(matrix), 16):  # a column's settings stay in registers for 16 rows
        for wire in range(len(wires)):
            source, target = wires[wire, 0], wires[wire, 1]
            fill, shift, divisor, factor, offset, low, high, weight = table[wire]
            for row in range(np.uint64(first), np.uint64(min(first + 16, len(matrix)))):
                value = matrix[row, source]
                value = (fill if np.isnan(value) else value) - shift
                if divisor != 1.0:
                    value /= divisor
                value = value * factor + offset
                value = low if value < low else value
                out[row, target] += weight * (high if value > high else value)


def _validate_link(node: Node, inputs: int) -> int:
    name = node.params.get("name")
    node.require(name in _NAMES, f"the function {name!r} is unknown")
    node.require(inputs > 0, "it has no input")
    return 1 if name == "argmax" else inputs


def _fuse_link(uses: Sequence[NodeUse], width: int) -> Step:
    reads = Packer(np.int64)
    plan = ints(
        [
            (_NAMES.index(node.params["name"]), reads.add(inputs), len(inputs), offset)
            for node, inputs, offset, _ in uses
        ]
    )
    return Step(calling(_link, plan, reads.packed(), width=width), 5.0 * len(reads))


@jit
def _link(matrix: Floats, plan: Ints, columns: Ints, out: Floats) -> None:
    _link_rows(matrix, plan, columns, np.empty(len(columns)), out)


@inline
def _link_rows(matrix: Floats, plan: Ints, columns: Ints, room: Floats, out: Floats) -> None:
    for row in range(len(matrix)):
        for use in range(len(plan)):
            name, start, count, offset = plan[use, 0], plan[use, 1], plan[use, 2], plan[use, 3]
            values = room[:count] if name == _ARGMAX else out[row, offset : offset + count]
            gather(matrix, row, columns[start : start + count], values)
            if name == _ARGMAX:
                best = _first_maximum(values)
                out[row, offset] = best if math.isfinite(values[best]) else np.nan
            elif name < _SOFTMAX:
                for place in range(count):
                    values[place] = _function(name, values[place])
            else:
                _normalize(values, name == _SOFTMAX)


@inline
def _function(name: int, value: float) -> float:
    if name == _RELU:
        return 0.0 if value < 0 else value
    if name == _SIGMOID:
        return 1 / (1 + math.exp(-value))
    if name == _EXP:
        return math.exp(value)
    if name == _LOG:
        return math.log(value)
    if name == _SQRT:
        return math.sqrt(value)
    if name == _TANH:
        return math.tanh(value)
    return 1.0 if np.isnan(value) else 0.0


@inline
def _first_maximum(values: Floats) -> int:
    """The place of the first maximum, or of a NaN, so that an overflow is never hidden."""
    best, top = 0, -np.inf
    for place in range(len(values)):
        if np.isnan(values[place]):
            return place
        if values[place] > top:
            best, top = place, values[place]
    return best


@inline
def _normalize(values: Floats, exponential: bool) -> None:
    top = values[_first_maximum(values)]
    total = 0.0
    for place in range(len(values)):
        if exponential:
            values[place] = math.exp(values[place] - top)
        total += values[place]
    for place in range(len(values)):
        values[place] = values[place] / total if total != 0 else 1 / len(values)


ADJUST = Op(_validate_adjust, _fuse_adjust, additive=True)
LINK = Op(_validate_link, _fuse_link)
