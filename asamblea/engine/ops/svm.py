"""The ops of support vector machines.

`kernel` gives weighted sums of a similarity function (the SVM's kernel) over support vectors.
`pairwise` gives a score for each class from one value for each pair of classes. Pairs come in
libsvm's order, (0, 1), (0, 2), … (1, 2), …, and a larger value favours the first class.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats, Ints
from ...jit import inline, jit
from ..node import Node, NodeUse, Op, Packer, Step, calling, floats, ints, within
from ..simd import (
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

_SIMILARITIES = ("rbf", "matern", "sigmoid", "poly", "linear")
_RBF, _MATERN, _SIGMOID = range(3)
_STRIP = 3072  # numbers in a strip of vectors, which stays in the first-level cache for all rows
_ROWS = 64

_METHODS = ("votes", "smallest", "ranks", "coupled")
_VOTES, _SMALLEST, _RANKS, _COUPLED = range(len(_METHODS))


def kernel_sum(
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


def pairwise(name: str, classes: int) -> Node:
    """Score each class by the named method.

    - `votes`: the number of pairs that it wins.
    - `smallest`: its smallest margin.
    - `ranks`: its votes plus its summed margins squeezed into (−1/3, 1/3), as in scikit-learn.
    - `coupled`: its probability, where the inputs are the pairs' probabilities.
    """
    return Node("pairwise", {"name": name, "classes": int(classes)})


def _validate_sums(node: Node, inputs: int) -> int:
    node.require(node.params.get("name") in _SIMILARITIES, "its kernel function is unknown")
    node.count("degree", high=1000)
    node.array("settings", np.float64, 2)
    count = len(node.array("vectors", np.float64, None, inputs))
    coef, groups = node.array("coef", np.float64, count, None), node.array("groups", np.int64, None)
    node.require(within(groups, 0, count + 1) and groups.sum() == count, "its groups do not add up")
    node.require(inputs > 0 and coef.shape[1] > 0, "it is empty")
    return len(groups) * int(coef.shape[1])


def _fuse_sums(uses: Sequence[NodeUse], width: int) -> Step:
    numbers, wires = Packer(np.float64), Packer(np.int64)
    machines, strips, cost = [], list[tuple[int, int, int, int]](), 0.0
    for node, inputs, offset, _ in uses:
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
        function = _SIMILARITIES.index(node.params["name"]), node.params["degree"]
        shape = wires.add(inputs), len(inputs), coef.shape[1]
        machines.append((*function, *shape, first_strip, len(strips)))
        cost += 0.08 * (vectors.size + coef.size) + len(vectors)
    settings = floats([use.node.arrays["settings"] for use in uses])
    arrays = ints(machines), settings, ints(strips).reshape(-1, 4), numbers.packed(), wires.packed()
    return Step(calling(_sum_similarities, *arrays, width=width, zeros=True), cost)


@jit
def _sum_similarities(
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


def _validate_pairwise(node: Node, inputs: int) -> int:
    node.require(node.params.get("name") in _METHODS, "its way of scoring is unknown")
    classes = node.count("classes", low=2)
    node.require(inputs == classes * (classes - 1) // 2, "it needs one input a pair of classes")
    return classes


def _fuse_pairwise(uses: Sequence[NodeUse], width: int) -> Step:
    reads = Packer(np.int64)
    plan = ints(
        [
            (_METHODS.index(node.params["name"]), node.params["classes"], reads.add(inputs), offset)
            for node, inputs, offset, _ in uses
        ]
    )
    return Step(calling(_score, plan, reads.packed(), width=width), 2.0 * len(reads))


@jit
def _score(matrix: Floats, plan: Ints, columns: Ints, out: Floats) -> None:
    for name, classes, start, offset in plan:
        room = np.empty((classes + 1 if name == _COUPLED else 1, classes))
        _score_rows(matrix, name, columns[start:], offset, room, out)


@inline
def _score_rows(
    matrix: Floats, name: int, columns: Ints, offset: int, room: Floats, out: Floats
) -> None:
    classes, sums, form = room.shape[1], room[0], room[1:]
    for row in range(len(matrix)):
        scores, pair, finite = out[row, offset : offset + classes], 0, True
        for place in range(classes):
            scores[place], sums[place] = np.inf if name == _SMALLEST else 0.0, 0.0
        for first in range(classes):
            for second in range(first + 1, classes):
                value = matrix[row, np.uint64(columns[pair])]
                pair, finite = pair + 1, finite & np.isfinite(value)
                if name == _SMALLEST:
                    scores[first] = min(scores[first], value)
                    scores[second] = min(scores[second], -value)
                elif name == _COUPLED:
                    # A quadratic form measures how far class probabilities are from the pairs'.
                    sums[first] += (1 - value) ** 2
                    sums[second] += value**2
                    form[first, second] = form[second, first] = -value * (1 - value)
                else:  # libsvm gives a margin of zero to the second class, scikit-learn the first.
                    won = np.float64(value >= 0 if name == _RANKS else value > 0)
                    scores[first] += won
                    scores[second] += 1.0 - won
                    sums[first] += value
                    sums[second] -= value
        if name == _RANKS:
            for place in range(classes):
                scores[place] += sums[place] / (3 * (abs(sums[place]) + 1))
        elif name == _COUPLED:
            for place in range(classes):
                form[place, place] = sums[place]
            _couple(form, sums, scores)
        if not finite:
            scores[0] = np.nan  # a comparison would hide the overflow


@inline
def _couple(form: Floats, gradients: Floats, shares: Floats) -> None:
    """Wu, Lin and Weng's second method. It stops as early as libsvm does, to give its numbers."""
    classes = len(shares)
    for place in range(classes):
        shares[place] = 1 / classes
    for _ in range(max(100, classes)):
        objective, worst = 0.0, 0.0
        for place in range(classes):
            gradients[place] = 0.0
            for other in range(classes):
                gradients[place] += form[place, other] * shares[other]
            objective += shares[place] * gradients[place]
        for place in range(classes):
            worst = max(worst, abs(gradients[place] - objective))
        if worst < 0.005 / classes:
            return
        for place in range(classes):
            step = (objective - gradients[place]) / form[place, place]
            shares[place] += step
            objective += step * (step * form[place, place] + 2 * gradients[place])
            objective /= (1 + step) ** 2
            for other in range(classes):
                gradients[other] = (gradients[other] + step * form[place, other]) / (1 + step)
                shares[other] /= 1 + step


KERNEL_SUM = Op(_validate_sums, _fuse_sums)
PAIRWISE = Op(_validate_pairwise, _fuse_pairwise)
