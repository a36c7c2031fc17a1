"""The `pairwise` node: a score for each class, from one value for each pair of classes.

Pairs come in libsvm's order, (0, 1), (0, 2), … (1, 2), …, and a larger value favours the first.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints
from .jit import inline, jit
from .node import Job, Kind, Node, Packer, Step, ints

_NAMES = ("votes", "smallest", "ranks", "coupled")
_VOTES, _SMALLEST, _RANKS, _COUPLED = range(len(_NAMES))


def pairwise(name: str, classes: int) -> Node:
    """Score each class.

    votes: the pairs that it wins. smallest: its smallest margin. ranks: its votes plus its summed
    margins squeezed into (−1/3, 1/3), as scikit-learn's decision function has it. coupled: its
    probability, where the inputs are the pairs' probabilities.
    """
    return Node("pairwise", {"name": name, "classes": int(classes)})


def _measure(node: Node, inputs: int) -> int:
    node.require(node.params.get("name") in _NAMES, "its way of scoring is unknown")
    classes = node.count("classes", low=2)
    node.require(inputs == classes * (classes - 1) // 2, "it needs one input a pair of classes")
    return classes


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    reads = Packer(np.int64)
    plan = ints(
        [
            (_NAMES.index(node.params["name"]), node.params["classes"], reads.add(inputs), offset)
            for node, inputs, offset, _ in jobs
        ]
    )
    columns = reads.packed()

    def run(matrix: Floats) -> Floats:
        out = np.zeros((len(matrix), width))
        _score(matrix, plan, columns, out)
        return out

    return Step(run, 2.0 * len(columns))


@jit
def _score(matrix: Floats, plan: Ints, columns: Ints, out: Floats) -> None:
    for name, classes, start, offset in plan:
        room = np.empty((classes + 1 if name == _COUPLED else 1, classes))
        _score_rows(matrix, name, columns[start:], offset, room, out)


@inline
def _score_rows(
    matrix: Floats, name: int, columns: Ints, offset: int, room: Floats, out: Floats
) -> None:
    for row in range(len(matrix)):
        scores = out[row, offset : offset + room.shape[1]]
        if name == _COUPLED:
            _disagreements(matrix[row], columns, room[1:])
            _couple(room[1:], room[0], scores)
        elif name == _SMALLEST:
            _smallest(matrix[row], columns, scores)
        else:
            _count_wins(matrix[row], columns, name == _RANKS, room[0], scores)
        for pair in range(len(scores) * (len(scores) - 1) // 2):
            if not np.isfinite(matrix[row, np.uint64(columns[pair])]):
                scores[0] = np.nan  # a comparison would hide the overflow


@inline
def _smallest(row: Floats, columns: Ints, scores: Floats) -> None:
    for place in range(len(scores)):
        scores[place] = np.inf
    pair = 0
    for first in range(len(scores)):
        for second in range(first + 1, len(scores)):
            margin = row[np.uint64(columns[pair])]
            scores[first] = min(scores[first], margin)
            scores[second] = min(scores[second], -margin)
            pair += 1


@inline
def _count_wins(row: Floats, columns: Ints, ranked: bool, sums: Floats, scores: Floats) -> None:
    for place in range(len(scores)):
        sums[place] = 0.0
    pair = 0
    for first in range(len(scores)):
        for second in range(first + 1, len(scores)):
            margin = row[np.uint64(columns[pair])]
            # libsvm gives a margin of zero to the second class, and scikit-learn to the first.
            won = np.float64(margin >= 0 if ranked else margin > 0)
            scores[first] += won
            scores[second] += 1.0 - won
            sums[first] += margin
            sums[second] -= margin
            pair += 1
    for place in range(len(scores) if ranked else 0):
        scores[place] += sums[place] / (3 * (abs(sums[place]) + 1))


@inline
def _disagreements(row: Floats, columns: Ints, form: Floats) -> None:
    """The quadratic form that measures how far class probabilities are from fitting the pairs'."""
    for place in range(len(form)):
        form[place, place] = 0.0
    pair = 0
    for first in range(len(form)):
        for second in range(first + 1, len(form)):
            wins = row[np.uint64(columns[pair])]
            form[first, first] += (1 - wins) ** 2
            form[second, second] += wins**2
            form[first, second] = form[second, first] = -wins * (1 - wins)
            pair += 1


@inline
def _couple(form: Floats, slopes: Floats, shares: Floats) -> None:
    """Wu, Lin and Weng's second method. It stops as early as libsvm does, to give its numbers."""
    classes = len(shares)
    for place in range(classes):
        shares[place] = 1 / classes
    for _ in range(max(100, classes)):
        level, worst = 0.0, 0.0
        for place in range(classes):
            slopes[place] = 0.0
            for other in range(classes):
                slopes[place] += form[place, other] * shares[other]
            level += shares[place] * slopes[place]
        for place in range(classes):
            worst = max(worst, abs(slopes[place] - level))
        if worst < 0.005 / classes:
            return
        for place in range(classes):
            step = (level - slopes[place]) / form[place, place]
            shares[place] += step
            level += step * (step * form[place, place] + 2 * slopes[place])
            level /= (1 + step) ** 2
            for other in range(classes):
                slopes[other] = (slopes[other] + step * form[place, other]) / (1 + step)
                shares[other] /= 1 + step


PAIRWISE = Kind(_measure, _fuse)
