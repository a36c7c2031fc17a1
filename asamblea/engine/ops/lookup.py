"""The ops that look up tables: `encode` by one column, `hashed` by several, `words` by a text."""

from collections.abc import Sequence

import numpy as np
from numpy import uint64
from numpy.typing import ArrayLike

from ...arrays import Array, Floats, Ints
from ...jit import jit
from ..node import Node, NodeUse, Op, Packer, Step, calling, floats, ints, within

MULTIPLIER = 0x4906BA494954CB65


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


def _validate_encode(node: Node, inputs: int) -> int:
    width, entries = node.count("width"), len(node.array("keys", np.float64, None)) + 2
    node.require(inputs == 1, f"it reads one column, not {inputs}")
    node.array("values", np.float64, entries)
    positions = node.array("positions", np.int64, entries)
    node.require(within(positions, -1, width), "a position is out of range")
    return width


def _fuse_encode(uses: Sequence[NodeUse], width: int) -> Step:
    tables, places = Packer(np.float64), Packer(np.int64)
    starts: dict[bytes, tuple[int, int, int]] = {}
    for node in {use.node.digest: use.node for use in uses}.values():
        keys, positions, values = (node.arrays[name] for name in ("keys", "positions", "values"))
        entries = np.column_stack([np.append(keys, [np.nan, np.nan]), values])
        tables.add(entries)
        counting = np.array_equal(keys, np.arange(len(keys)))
        starts[node.digest] = places.add(positions), len(keys), counting
    plan = ints([(use.inputs[0], use.offset, *starts[use.node.digest]) for use in uses])
    weights = floats([use.weight for use in uses])
    arrays = plan, weights, tables.packed().reshape(-1, 2), places.packed()
    return Step(calling(_look_up, *arrays, width=width, zeros=True), 3.0 * len(uses) + 0.2 * width)


@jit
def _look_up(
    matrix: Floats, plan: Ints, weights: Floats, table: Floats, targets: Ints, out: Floats
) -> None:
    for row in range(len(matrix)):
        for use in range(len(plan)):
            value, start, count = matrix[row, plan[use, 0]], plan[use, 2], plan[use, 3]
            if plan[use, 4] and 0 <= value < count:  # keys 0, 1, 2, … need no search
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
                column = plan[use, 1] + targets[start + entry]
                out[row, column] += weights[use] * table[start + entry, 1]


def hashed(keys: Array, values: Floats) -> Node:
    """Look a combination of columns up by its hash, as CatBoost's counters do.

    Each input is a whole number of 32 bits. Starting from 0, the hash takes them in turn:
    hash = M × (hash + M × input), modulo 2⁶⁴. The keys are unsigned and distinct. A hash equal to
    keys[i] gives values[i], and any other gives the one further row of `values`.
    """
    order = np.append(np.argsort(keys), len(keys))
    return Node(
        "hashed", arrays={"keys": np.sort(keys).view(np.int64), "values": floats(values[order])}
    )


def _validate_hashed(node: Node, inputs: int) -> int:
    keys = node.array("keys", np.int64, None).view(uint64)
    node.require((keys[1:] > keys[:-1]).all(), "its keys are out of order")
    return int(node.array("values", np.float64, len(keys) + 1, None).shape[1])


def _fuse_hashed(uses: Sequence[NodeUse], width: int) -> Step:
    """A hash's top bits name its bucket, and `starts` holds each bucket's first key."""
    reads, starts, keys, values = map(Packer, (np.int64, np.int64, uint64, np.float64))
    plan = []
    for node, inputs, offset, _ in uses:
        own, table = node.arrays["keys"].view(uint64), node.arrays["values"]
        bits = len(own).bit_length() + 1
        buckets = np.searchsorted(own, np.arange(1 << bits, dtype=uint64) << uint64(64 - bits))
        places = reads.add(inputs), starts.add(np.append(buckets, len(own))), keys.add(own)
        plan.append((*places, values.add(table), len(inputs), 64 - bits, *table.shape, offset))
    arrays = ints(plan), reads.packed(), starts.packed(), keys.packed(), values.packed()
    return Step(calling(_look_up_hashes, *arrays, width=width), 8.0 * len(uses) + width)


@jit
def _look_up_hashes(
    matrix: Floats, plan: Ints, reads: Ints, starts: Ints, keys: Array, values: Floats, out: Floats
) -> None:
    factor = uint64(MULTIPLIER)
    for row in range(len(matrix)):
        for use in range(len(plan)):
            read, start, key, value, inputs, shift, rows, width, offset = plan[use]
            mixed = uint64(0)
            for at in range(read, read + inputs):
                cell = matrix[row, reads[at]]
                whole = np.int64(cell) if abs(cell) <= 2.0**31 else 0
                mixed = factor * (mixed + factor * uint64(whole))
            bucket, found = start + np.int64(mixed >> uint64(shift)), rows - 1
            for entry in range(starts[bucket], starts[bucket + 1]):
                found = entry if keys[key + entry] == mixed else found
            for column in range(width):
                out[row, uint64(offset + column)] = values[uint64(value + found * width + column)]


def word_sum(weights: ArrayLike, squares: ArrayLike) -> Node:
    """Σ weights[code] / √(Σ squares[code]) over the inputs, with weights as (code, output).

    That is a linear map of a text, which is given as the codes of its words. An input that is no
    code is skipped, and a sum of squares of 0 divides by 1.
    """
    return Node("words", arrays={"weights": floats(weights), "squares": floats(squares)})


def _validate_words(node: Node, inputs: int) -> int:
    codes = len(node.array("squares", np.float64, None))
    outputs: int = node.array("weights", np.float64, codes, None).shape[1]
    return outputs


def _fuse_words(uses: Sequence[NodeUse], width: int) -> Step:
    """Nodes that read the same text become one table, so that each word is looked up once."""
    groups: dict[tuple[bytes, int], list[NodeUse]] = {}
    for use in uses:
        groups.setdefault((use.inputs.tobytes(), len(use.node.arrays["squares"])), []).append(use)
    tables = []
    for group in groups.values():
        weights = [use.node.arrays["weights"] for use in group]
        sizes = [part.shape[1] for part in weights]
        table = np.column_stack([*weights, *(use.node.arrays["squares"] for use in group)])
        targets = [use.offset + np.arange(size) for use, size in zip(group, sizes, strict=True)]
        divisors = sum(sizes) + np.repeat(np.arange(len(group)), sizes)
        wiring = np.stack([np.concatenate(targets), divisors])
        tables.append((np.array(group[0].inputs), np.ascontiguousarray(table), wiring))

    def run(matrix: Floats) -> Floats:
        out = np.empty((len(matrix), width))
        for sources, table, wiring in tables:
            _add_words(matrix, sources, table, wiring, out)
        return out

    return Step(run, sum(len(reads) * (1 + 0.2 * table.shape[1]) for reads, table, _ in tables))


@jit
def _add_words(matrix: Floats, sources: Ints, table: Floats, wiring: Ints, out: Floats) -> None:
    sums = np.empty(table.shape[1])
    for row in range(len(matrix)):
        sums[:] = 0.0
        for source in sources:
            if 0 <= matrix[row, source] < len(table):
                code = np.uint64(matrix[row, source])
                for at in range(len(sums)):
                    sums[at] += table[code, at]
        for at in range(wiring.shape[1]):
            square = sums[wiring[1, at]]
            out[row, wiring[0, at]] = sums[at] / np.sqrt(square) if square > 0 else sums[at]


ENCODE = Op(_validate_encode, _fuse_encode, additive=True)
HASHED = Op(_validate_hashed, _fuse_hashed)
WORDS = Op(_validate_words, _fuse_words)
