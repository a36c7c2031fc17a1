"""The `encode` node, which looks one column up in a table: one-hot, ordinal or any other code."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from .jit import jit
from .node import Job, Kind, Node, Packer, Step, floats, ints, within


def encode(keys: ArrayLike, positions: ArrayLike, values: ArrayLike, width: int) -> Node:
    """An input equal to keys[i] writes values[i] at positions[i], or nothing where that is −1.

    `positions` and `values` end with two more entries: for any other input, and for NaN.
    """
    keys = floats(keys)
    order = np.append(np.argsort(keys), [len(keys), len(keys) + 1])
    arrays = {
        "keys": np.sort(keys),
        "positions": ints(positions)[order],
        "values": floats(values)[order],
    }
    return Node("encode", {"width": int(width)}, arrays)


def one_hot(count: int) -> Node:
    """Indices 0 … count − 1 as that many columns. Anything else gives a NaN."""
    return encode(np.arange(count), [*range(count), 0, 0], [*[1] * count, np.nan, np.nan], count)


def _measure(node: Node, inputs: int) -> int:
    width, entries = node.count("width"), len(node.array("keys", np.float64, None)) + 2
    node.require(inputs == 1, f"it reads one column, not {inputs}")
    node.array("values", np.float64, entries)
    positions = node.array("positions", np.int64, entries)
    node.require(within(positions, -1, width), "a position is out of range")
    return width


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    tables, places = Packer(np.float64), Packer(np.int64)
    starts: dict[bytes, tuple[int, int, int]] = {}
    for node in {job.node.digest: job.node for job in jobs}.values():
        keys, positions, values = (node.arrays[name] for name in ("keys", "positions", "values"))
        entries = np.column_stack([np.append(keys, [np.nan, np.nan]), values])
        tables.add(entries)
        counting = np.array_equal(keys, np.arange(len(keys)))
        starts[node.digest] = places.add(positions), len(keys), counting
    plan = ints([(job.inputs[0], job.offset, *starts[job.node.digest]) for job in jobs])
    weights = floats([job.weight for job in jobs])
    table, targets = tables.packed().reshape(-1, 2), places.packed()

    def run(matrix: Floats) -> Floats:
        out = np.zeros((len(matrix), width))
        _look_up(matrix, plan, weights, table, targets, out)
        return out

    return Step(run, 3.0 * len(jobs) + 0.2 * width)


@jit
def _look_up(
    matrix: Floats, plan: Ints, weights: Floats, table: Floats, targets: Ints, out: Floats
) -> None:
    for row in range(len(matrix)):
        for job in range(len(plan)):
            value, start, count = matrix[row, plan[job, 0]], plan[job, 2], plan[job, 3]
            if plan[job, 4] and 0 <= value < count:  # keys 0, 1, 2, … need no search
                entry = int(value)
            else:
                entry, stop = 0, count
                while entry < stop:
                    middle = (entry + stop) // 2
                    if table[start + middle, 0] < value:
                        entry = middle + 1
                    else:
                        stop = middle
            if table[start + entry, 0] != value:
                entry = count + np.isnan(value)
            if targets[start + entry] >= 0:
                column = plan[job, 1] + targets[start + entry]
                out[row, column] += weights[job] * table[start + entry, 1]


ENCODE = Kind(_measure, _fuse, additive=True)
