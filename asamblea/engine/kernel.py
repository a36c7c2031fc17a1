"""The `kernel` node: weighted sums of a kernel over support vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from .jit import inline, jit
from .lanes import (
    LANES,
    dots,
    exp,
    fma,
    gather,
    load,
    panels,
    splat,
    sqrt,
    squared_distances,
    store,
    total,
)
from .node import Job, Kind, Node, Packer, Step, floats, ints, within

_NAMES = ("rbf", "matern", "sigmoid", "poly", "linear")
_RBF, _MATERN, _SIGMOID = range(3)
_STRIP = 3072  # numbers in a strip of vectors, which stays in the first-level cache for all rows
_ROWS = 64


def kernel(
    name: str,
    vectors: ArrayLike,
    coef: ArrayLike,
    gamma: float = 1.0,
    coef0: float = 0.0,
    degree: int = 1,
    groups: ArrayLike | None = None,
) -> Node:
    """Σ K(x, vectors[s]) × coef[s, :], with K as libsvm defines it.

    `matern` is (1 + r) × exp(−r), where r² = gamma × the squared distance.

    `groups` counts the vectors of consecutive groups (libsvm's classes). Each group is summed on
    its own, and the sums stand side by side.
    """
    vectors = floats(vectors)
    if name == "linear":
        gamma, coef0, degree = 1.0, 0.0, 1
    arrays = {
        "vectors": vectors,
        "coef": floats(coef),
        "groups": ints(len(vectors) if groups is None else groups),
        "settings": floats([gamma, coef0]),
    }
    return Node("kernel", {"name": name, "degree": int(degree)}, arrays)


def _measure(node: Node, inputs: int) -> int:
    node.require(node.params.get("name") in _NAMES, "its kernel function is unknown")
    node.count("degree", high=1000)
    node.array("settings", np.float64, 2)
    count = len(node.array("vectors", np.float64, None, inputs))
    coef, groups = node.array("coef", np.float64, count, None), node.array("groups", np.int64, None)
    node.require(within(groups, 0, count + 1) and groups.sum() == count, "its groups do not add up")
    node.require(inputs > 0 and coef.shape[1] > 0, "it is empty")
    return len(groups) * int(coef.shape[1])


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    numbers, wires = Packer(np.float64), Packer(np.int64)
    machines, strips, cost = [], list[tuple[int, int, int, int]](), 0.0
    for node, inputs, offset, _ in jobs:
        vectors, coef = node.arrays["vectors"], node.arrays["coef"]
        length = max(2, _STRIP // (LANES * (len(inputs) + coef.shape[1]))) * LANES
        first_strip, start = len(strips), 0
        for group, count in enumerate(node.arrays["groups"].tolist()):
            for first in range(start, start := start + count, length):
                part = slice(first, min(first + length, start))
                # Padding repeats a vector with no weight, so it overflows only if that one does.
                strip = panels(vectors[part], vectors[first])
                places = numbers.add(strip), numbers.add(panels(coef[part]))
                strips.append((*places, len(strip), offset + group * coef.shape[1]))
        function = _NAMES.index(node.params["name"]), node.params["degree"]
        shape = wires.add(inputs), len(inputs), coef.shape[1]
        machines.append((*function, *shape, first_strip, len(strips)))
        cost += 0.08 * (vectors.size + coef.size) + len(vectors)
    plan, parts = ints(machines), ints(strips).reshape(-1, 4)
    settings = floats([job.node.arrays["settings"] for job in jobs])
    data, wiring = numbers.packed(), wires.packed()

    def run(matrix: Floats) -> Floats:
        out = np.zeros((len(matrix), width))
        _expand(matrix, plan, settings, parts, data, wiring, out)
        return out

    return Step(run, cost)


@jit
def _expand(
    matrix: Floats,
    plan: Ints,
    settings: Floats,
    strips: Ints,
    data: Floats,
    wiring: Ints,
    out: Floats,
) -> None:
    similar = np.empty(_STRIP)
    for machine in range(len(plan)):
        name, degree, reads, inputs, outputs, first_strip, last_strip = plan[machine]
        function = name, degree, settings[machine, 0], settings[machine, 1]
        rows = np.empty((min(_ROWS, len(matrix)), inputs))
        for first in range(0, len(matrix), _ROWS):
            count = min(_ROWS, len(matrix) - first)
            for row in range(count):
                gather(matrix, first + row, wiring[reads : reads + inputs], rows[row])
            for strip in strips[first_strip:last_strip]:
                _add_strip(rows[:count], function, data, strip, outputs, similar, out[first:])


@inline
def _add_strip(
    rows: Floats,
    function: Any,
    data: Floats,
    strip: Ints,
    outputs: int,
    similar: Floats,
    out: Floats,
) -> None:
    vectors, coef, count, offset = strip[0], strip[1], strip[2], strip[3]
    for row in range(len(rows)):
        _similarities(rows[row], function, data, vectors, count, similar)
        for output in range(outputs):
            summed = splat(0.0)
            for panel in range(count):
                weights = load(data, coef + (panel * outputs + output) * LANES)
                summed = fma(load(similar, panel * LANES), weights, summed)
            out[row, offset + output] += total(summed)


@inline
def _similarities(
    row: Floats, function: Any, data: Floats, start: int, count: int, similar: Floats
) -> None:
    name, degree, gamma, coef0 = function
    stride = len(row) * LANES
    if name <= _MATERN:
        for panel in range(count):
            store(similar, panel * LANES, squared_distances(data, start + panel * stride, row))
        for panel in range(count):
            squares = load(similar, panel * LANES)
            if name == _RBF:
                store(similar, panel * LANES, exp(squares * -gamma))
            else:
                radius = sqrt(squares * gamma)
                store(similar, panel * LANES, (radius + 1.0) * exp(radius * -1.0))
        return
    for panel in range(count):
        base = fma(dots(data, start + panel * stride, row, splat(0.0)), gamma, coef0)
        power = splat(1.0)
        for _ in range(1 if name == _SIGMOID else degree):
            power = power * base
        store(similar, panel * LANES, power)
    if name == _SIGMOID:
        for place in range(count * LANES):
            similar[place] = math.tanh(similar[place])


KERNEL = Kind(_measure, _fuse)
