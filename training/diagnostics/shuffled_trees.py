"""The scores of a bag of trees with each column shuffled in turn, from about one walk a row.

A shuffled column changes a tree's answer only from the first split at which the new value goes
the other way. So a row walks each tree once, and only such a split starts another walk. The engine
would walk every tree for every column, even the two thirds of them that were fitted on the row.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...engine import Node, columns, run
from ...jit import inline, jit
from ...parallel import free_threads, parallel_map

_ARRAYS = ("left", "feature", "threshold", "missing_left", "values")


def is_one_tree(node: Node) -> bool:
    """Whether the node is a single tree, with or without a step before it."""
    tree = node.children[-1] if node.kind == "chain" and len(node.children) == 2 else node
    return tree.kind == "trees" and len(tree.arrays["outputs"]) == 1


def shuffle_through_trees(
    trees: Sequence[Node], unseen: Bools, matrix: Floats, donors: Floats, owners: Ints
) -> Floats:
    """The mean of each row's `unseen` trees: as it is, then with each column from its donor.

    `owners` has the column behind each of a tree's inputs. The result is (1 + column) × row ×
    class or 1.
    """
    whole = columns(range(matrix.shape[1]))
    steps = [node.children or (whole, node) for node in trees]
    width = steps[0][1].arrays["values"].shape[1]
    totals = np.zeros((len(matrix), owners.max() + 2, width))
    threads = free_threads()

    def add_part(part: int) -> None:
        own = slice(part * len(matrix) // threads, (part + 1) * len(matrix) // threads)
        for before, members in groupby(enumerate(steps), key=lambda member: member[1][0]):
            inputs = run(before, matrix[own]), run(before, donors[own])
            for number, (_, tree) in members:
                arrays = tuple(tree.arrays[name] for name in _ARRAYS)
                _add_tree(arrays, *inputs, owners, np.flatnonzero(unseen[own, number]), totals[own])

    parallel_map(add_part, range(threads))
    totals[:, 1:] += totals[:, :1]
    totals /= unseen.sum(axis=1)[:, None, None]
    return totals.swapaxes(0, 1)


@jit
def _add_tree(
    tree: Any, inputs: Floats, donors: Floats, owners: Ints, rows: Ints, totals: Floats
) -> None:
    """Adds to each row's totals its leaf's values, then how each shuffled column changes them."""
    left, feature, _, _, values = tree
    last_row = np.full(totals.shape[1], -1)  # for each column, the last row whose walk it turned
    turns = np.empty((totals.shape[1], 2), np.int64)
    for row in rows:
        entry = count = 0
        while left[entry]:
            column, other = owners[feature[entry]], _child(tree, entry, donors[row, feature[entry]])
            entry = _child(tree, entry, inputs[row, feature[entry]])
            # These steps avoid a branch, which would be unpredictable.
            turned = (other != entry) & (last_row[column] != row)
            turns[count, 0], turns[count, 1] = column, other
            last_row[column] = row if turned else last_row[column]
            count += turned
        leaf = feature[entry]
        for output in range(values.shape[1]):
            totals[row, 0, output] += values[leaf, output]
        for turn in range(count):
            column, entry = turns[turn, 0], turns[turn, 1]
            while left[entry]:
                own, donated = inputs[row, feature[entry]], donors[row, feature[entry]]
                entry = _child(tree, entry, donated if owners[feature[entry]] == column else own)
            for output in range(values.shape[1] if feature[entry] != leaf else 0):
                change = values[feature[entry], output] - values[leaf, output]
                totals[row, 1 + column, output] += change


@inline
def _child(tree: Any, entry: int, value: float) -> Any:
    left, _, threshold, missing_left, _ = tree
    right = (value > threshold[entry]) | (np.isnan(value) & (missing_left[entry] == 0))
    return np.int64(left[entry]) + right
