"""The `adjust` node, which imputes, scales and clips each column on its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Floats
from .jit import inline, jit
from .node import Job, Kind, Node, Step, floats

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


def _adjust(**settings: Any) -> Node:
    """The table has a row for each column, or one row for all, with the fields of `_NEUTRAL`."""
    fields = np.broadcast_arrays(*map(floats, (_NEUTRAL | settings).values()))
    return Node("adjust", arrays={"table": np.stack(fields, axis=1)})


IDENTITY = _adjust()


def _measure(node: Node, inputs: int) -> int:
    table = node.array("table", np.float64, None, len(_NEUTRAL))
    node.require(len(table) in (1, inputs or 1), f"it adjusts {len(table)} columns of {inputs}")
    return inputs


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    wires = np.empty((sum(len(job.inputs) for job in jobs), 2), np.uint64)
    table = np.empty((len(wires), len(_NEUTRAL) + 1))
    start = 0
    for job in jobs:
        part = slice(start, start := start + len(job.inputs))
        wires[part, 0], wires[part, 1] = job.inputs, job.offset + np.arange(len(job.inputs))
        table[part, :-1], table[part, -1] = job.node.arrays["table"], job.weight

    def run(matrix: Floats) -> Floats:
        out = np.zeros((len(matrix), width))
        _apply(matrix, wires, table, out)
        return out

    return Step(run, 1.5 * len(wires))


def divisor_of(jobs: Sequence[Job], width: int) -> float | None:
    """The number by which these jobs divide so many columns, if that is all that they do."""
    node, inputs, _, weight = jobs[0]
    if node.kind != IDENTITY.kind or len(jobs) > 1 or weight != 1:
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


ADJUST = Kind(_measure, _fuse, additive=True)
