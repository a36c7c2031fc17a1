"""The `link` node: a fixed function of each value, or of a node's whole row."""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints
from .jit import inline, jit
from .lanes import gather
from .node import Job, Kind, Node, Packer, Step, ints

_OF_VALUES = ("sigmoid", "exp", "log", "sqrt", "relu", "tanh", "isnan")
_NAMES = (*_OF_VALUES, "softmax", "normalize", "argmax")
_SIGMOID, _EXP, _LOG, _SQRT, _RELU, _TANH, _ISNAN, _SOFTMAX, _NORMALIZE, _ARGMAX = range(10)


def link(name: str) -> Node:
    """`normalize` divides a row by its sum, and `argmax` gives the place of its first maximum."""
    return Node("link", {"name": name})


def _measure(node: Node, inputs: int) -> int:
    name = node.params.get("name")
    node.require(name in _NAMES, f"the function {name!r} is unknown")
    node.require(inputs > 0, "it has no input")
    return 1 if name == "argmax" else inputs


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    reads = Packer(np.int64)
    plan = ints(
        [
            (_NAMES.index(node.params["name"]), reads.add(inputs), len(inputs), offset)
            for node, inputs, offset, _ in jobs
        ]
    )
    columns = reads.packed()

    def run(matrix: Floats) -> Floats:
        out = np.empty((len(matrix), width))
        _link(matrix, plan, columns, out)
        return out

    return Step(run, 5.0 * len(columns))


@jit
def _link(matrix: Floats, plan: Ints, columns: Ints, out: Floats) -> None:
    _link_rows(matrix, plan, columns, np.empty(len(columns)), out)


@inline
def _link_rows(matrix: Floats, plan: Ints, columns: Ints, room: Floats, out: Floats) -> None:
    for row in range(len(matrix)):
        for job in range(len(plan)):
            name, start, count, offset = plan[job, 0], plan[job, 1], plan[job, 2], plan[job, 3]
            values = room[:count] if name == _ARGMAX else out[row, offset : offset + count]
            gather(matrix, row, columns[start : start + count], values)
            if name == _ARGMAX:
                best = _first_maximum(values)
                out[row, offset] = best if math.isfinite(values[best]) else np.nan
            elif name < _SOFTMAX:
                for place in range(count):
                    values[place] = _function(name, values[place])
            else:
                _share_out(values, name == _SOFTMAX)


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
    """Or the place of a NaN, so that an overflow is never hidden."""
    best, top = 0, -np.inf
    for place in range(len(values)):
        if np.isnan(values[place]):
            return place
        if values[place] > top:
            best, top = place, values[place]
    return best


@inline
def _share_out(values: Floats, exponential: bool) -> None:
    top = values[_first_maximum(values)]
    total = 0.0
    for place in range(len(values)):
        if exponential:
            values[place] = math.exp(values[place] - top)
        total += values[place]
    for place in range(len(values)):
        values[place] = values[place] / total if total != 0 else 1 / len(values)


LINK = Kind(_measure, _fuse)
