"""The `binned` node, in which earlier releases stored trees with splits on categories.

It is stored as the `trees` node is, but an entry's threshold is its row of `sets`, whose bits mark
the bins that go right. A value's bin is the number of its column's `edges` that lie below it.
It is computed as the `ranges` node that makes the same decisions.
"""

import numpy as np

from ..node import Node, within
from . import trees

BINS = 256  # the last is for NaN


def validate(node: Node, inputs: int) -> int:
    width = trees.validate(node, inputs)
    node.array("values", np.float64, None, 1)
    edges = node.array("edges", np.float64, inputs, BINS - 1)
    ascend = (edges[:, :-1] <= edges[:, 1:]).all() and (edges[:, -1] == np.inf).all()
    node.require(ascend, "its edges do not ascend to infinity")
    sets = node.array("sets", np.uint8, None, BINS // 8)
    node.require(inputs and within(node.arrays["threshold"], 0, len(sets)), "a set is out of range")
    return width


def as_ranges(node: Node) -> Node:
    """A valid `binned` node, with a threshold wherever neighbouring bins go different ways."""
    arrays = node.arrays
    left, feature = arrays["left"], arrays["feature"]
    splits = np.flatnonzero(left)
    sets = arrays["sets"][arrays["threshold"][splits].astype(np.int64)]
    right = np.unpackbits(sets, axis=1, bitorder="little").view(bool)
    # The lowest values must go left, so a split that sends them right has its children swapped.
    order, swapped = np.arange(len(left)), left[splits[right[:, 0]]]
    order[swapped], order[swapped + 1] = swapped + 1, swapped
    missing_left = np.zeros(len(left), np.uint8)
    missing_left[splits] = right[:, -1] == right[:, 0]

    # A change into NaN's bin gives an infinite threshold, which only NaN lies above.
    changes = right[:, 1:] != right[:, :-1]
    changes[:, -1] &= missing_left[splits] == 0
    changes[:, -1] |= ~changes.any(axis=1)
    rows, bins = np.divmod(np.flatnonzero(changes), BINS - 1)
    owners, thresholds = order[splits[rows]], arrays["edges"][feature[splits[rows]], bins]
    ascending = np.argsort(owners, kind="stable")
    owners, thresholds = owners[ascending].astype(np.int32), thresholds[ascending]
    first, threshold = np.diff(owners, prepend=-1) > 0, np.zeros(len(left))
    threshold[owners[first]] = thresholds[first]
    moved = {"left": left[order], "feature": feature[order], "missing_left": missing_left[order]}
    further = {"threshold": threshold, "owners": owners[~first], "further": thresholds[~first]}
    leaves = {name: arrays[name] for name in ("values", "outputs", "base")}
    return Node("ranges", arrays=moved | further | leaves)
