"""Path-dependent TreeSHAP by quadrature.

A player's Shapley value is its marginal effect when every other player is known with probability
t, integrated over t from 0 to 1. For a tree that is a polynomial whose degree is below the number
of players on a path, so Gauss-Legendre quadrature with half as many points is exact.

At a given t, each split sends some share of the row to the right. One pass down the tree gives the
share that reaches each split, and one pass up the mean value below it. A split adds to its player
the product of that share, the difference between its children, and a gain. Share and gain depend
on the row only through the split's state: whether the row left the path at an earlier split of the
same player (0), or else goes left (1) or right (2).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy import uint64

from ..arrays import Array, Floats, Ints
from ..engine.simd import store, vectors_of
from ..jit import inline, jit

# The points of one sweep over a tree. Four are exact for eight players on a path, which most trees
# do not pass, so the engine's sixteen lanes would mostly be wasted.
POINTS = 4
_GROUP = 4  # rows in one sweep, so that the processor has other work while one waits for a result
SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("right_share", np.float64),  # of the split's cover
        ("path_share", np.float64),  # the product of the shares at the player's earlier splits
        ("column", np.uint32),
        ("player", np.uint32),
        ("slot", np.uint32),  # The root has slot 0, and split i's children 2i + 1 and 2i + 2.
        ("earlier", np.uint32),  # the slot taken at the player's last split, or 0 if there is none
        ("left_value", np.uint32),  # A child that is a leaf has its value at this index.
        ("right_value", np.uint32),
        ("further", np.uint32),  # Its other thresholds start here.
        ("further_count", np.uint32),
        ("missing_right", np.bool_),
    ],
    align=True,
)
_load, _all = vectors_of(ir.DoubleType(), POINTS)


@inline
def _get(data: Floats, row: int) -> Any:
    """A row of an array with `POINTS` columns, as one value."""
    return _load(data, row * POINTS)


@inline
def _put(data: Floats, row: int, value: Any) -> None:
    store(data, row * POINTS, value)


@jit
def lay_out(left: Ints, cover: Floats, entries: Array, splits: Array, sizes: Ints) -> None:
    """List each tree's splits, parents first, and count in `sizes` those and a path's most players.

    `entries` has the fields that the stored node gives, with a leaf's value as its `left_value`.
    """
    queue, done = np.empty(len(left), np.int64), 0
    players = np.empty(len(left), np.int64)
    for tree in range(len(sizes)):
        own, at, count, most = splits[done:], 0, 1, 1
        queue[0] = tree
        while at < count:
            entry = queue[at]
            slot = above = np.int64(own[at].slot)
            own[at] = entries[entry]
            split = own[at]
            while above and own[(above - 1) // 2].player != split.player:
                above = np.int64(own[(above - 1) // 2].slot)
            split.slot, split.earlier, split.path_share = slot, above, 1.0
            if above:
                last = own[(above - 1) // 2]
                share = 1 - last.right_share if above % 2 else last.right_share
                split.path_share = last.path_share * share
            players[at] = (players[(slot - 1) // 2] if slot else 0) + (above == 0)
            most = max(most, players[at])
            # A tree of one leaf becomes a split that has this leaf on both sides.
            first, second = (left[entry], left[entry] + 1) if left[entry] else (entry, entry)
            split.right_share = cover[second] / cover[entry] if cover[entry] else 0.5
            split.left_value = entries[first].left_value
            split.right_value = entries[second].left_value
            for side, child in enumerate((first, second)):
                if left[child]:
                    queue[count], own[count].slot = child, 2 * at + 1 + side
                    count += 1
            at += 1
        sizes[tree, 0], sizes[tree, 1] = count, most
        done += count


@jit
def expected_value(splits: Array, starts: Ints, factors: Floats, values: Floats) -> float:
    """The sum of the trees' mean leaves, each weighted by its cover."""
    total, means = 0.0, np.empty(2 * np.diff(starts).max() + 1)
    for tree, factor in enumerate(factors):
        own = splits[starts[tree] : starts[tree + 1]]
        for at, split in enumerate(own):
            means[2 * at + 1] = values[split.left_value]
            means[2 * at + 2] = values[split.right_value]
        for at in range(len(own) - 1, -1, -1):
            gap = means[2 * at + 2] - means[2 * at + 1]
            means[own[at].slot] = means[2 * at + 1] + own[at].right_share * gap
        total += factor * means[0]
    return total


@jit
def shapley_values(
    columns: Floats,
    splits: Array,
    starts: Ints,
    further: Floats,
    sweeps: Ints,
    rules: Floats,
    factors: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """Fill `out`, row by player, from `columns`, which is column by row.

    `rules[n - 1]` is the quadrature rule of n sweeps: each one's points, and then its weights.
    """
    rows, players = out.shape
    most = np.diff(starts).max()
    slots, table = 2 * most + 1, _aligned(6 * most)
    group = _GROUP if rows > 1 else 1
    padded = -(-rows // group) * group
    reach, means = _aligned(slots * group), _aligned(slots * group)
    sums = _aligned(padded * players)
    # By slot and row, whether the row has followed the path at all splits of the parent's player.
    followed = np.zeros((slots, padded), np.uint8)
    followed[0] = 1
    sums[:] = 0.0
    for tree, factor in enumerate(factors):
        if factor:
            own = splits[starts[tree] : starts[tree + 1]]
            if rows == 1:  # With a constant count, the loops over rows compile away.
                _follow(columns, 1, own, further, followed)
            else:
                _follow(columns, rows, own, further, followed)
            for sweep in range(sweeps[tree]):
                rule = rules[sweeps[tree] - 1, sweep]
                _tabulate(own, _get(rule, 0), values, table, means, group)
                for row in range(group):
                    _put(reach, row, _get(rule, 1) * factor)
                if rows == 1:
                    _sweep(own, followed, 0, 1, table, reach, means, sums)
                    continue
                for row in range(0, rows, _GROUP):
                    _sweep(own, followed, row, _GROUP, table, reach, means, sums[row * players :])
    for row in range(rows):
        for player in range(players):
            first = row - row % group
            out[row, player] = sums[first * players + player * group + row % group].sum()


@jit
def _aligned(count: int) -> Floats:
    """Room for so many vectors, of which none straddles two cache lines."""
    room = np.empty((count + 1) * POINTS)
    start = -np.int64(room.ctypes.data) // 8 % POINTS
    return room[start : start + count * POINTS].reshape(count, POINTS)


@inline
def _follow(columns: Floats, count: int, splits: Array, further: Floats, followed: Array) -> None:
    rows = uint64(count)
    for at in range(len(splits)):
        split = splits[at]
        column, earlier, missing_right = split.column, split.earlier, split.missing_right
        threshold, left, right = split.threshold, uint64(2 * at + 1), uint64(2 * at + 2)
        for row in range(rows):
            x = columns[column, row]
            goes_right = (x > threshold) | (np.isnan(x) & missing_right)
            followed[right, row] = followed[earlier, row] & goes_right
        for place in range(split.further, split.further + split.further_count):
            threshold = further[place]
            for row in range(rows):
                followed[right, row] ^= followed[earlier, row] & (columns[column, row] > threshold)
        for row in range(rows):
            followed[left, row] = followed[earlier, row] ^ followed[right, row]


@inline
def _tabulate(
    splits: Array, t: Any, values: Floats, table: Floats, means: Floats, group: int
) -> None:
    """Write each split's share and gain for its three states, and its leaves' values."""
    for at in range(len(splits)):
        split = splits[at]
        path, share = _all(split.path_share), _all(split.right_share)
        inverse = 1.0 / (path * (1.0 - t) + t)
        right = path * share * inverse
        left = path * inverse - right
        _put(table, 6 * at, share)
        _put(table, 6 * at + 1, _all(0.0))
        _put(table, 6 * at + 2, right * (1.0 - t))
        _put(table, 6 * at + 3, 0.0 - right * inverse)
        _put(table, 6 * at + 4, 1.0 - left * (1.0 - t))
        _put(table, 6 * at + 5, left * inverse)
        for row in range(group):
            _put(means, (2 * at + 1) * group + row, _all(values[split.left_value]))
            _put(means, (2 * at + 2) * group + row, _all(values[split.right_value]))


@inline
def _sweep(
    splits: Array,
    followed: Array,
    first: int,
    group: int,
    table: Floats,
    reach: Floats,
    means: Floats,
    sums: Floats,
) -> None:
    """Down a tree and up again. The last three arrays hold a group's rows side by side."""
    for at in range(len(splits)):
        slot, left = np.int64(splits[at].slot) * group, (2 * at + 1) * group
        for row in range(group):
            here = _get(reach, slot + row)
            right = here * _get(table, _place(followed, at, uint64(first + row)))
            _put(reach, left + row, here - right)
            _put(reach, left + group + row, right)
    for at in range(len(splits) - 1, -1, -1):
        split, left = splits[uint64(at)], (2 * at + 1) * group
        slot, player = np.int64(split.slot) * group, np.int64(split.player) * group
        for row in range(group):
            place, mean = _place(followed, at, uint64(first + row)), _get(means, left + row)
            gap = _get(means, left + group + row) - mean
            _put(means, slot + row, mean + _get(table, place) * gap)
            effect = _get(reach, slot + row) * _get(table, place + 1) * gap
            _put(sums, player + row, _get(sums, player + row) + effect)


@inline
def _place(followed: Array, at: int, row: Any) -> Any:
    """Where the table has the share for this row's state at a split. The gain follows it."""
    left, right = followed[uint64(2 * at + 1), row], followed[uint64(2 * at + 2), row]
    return 6 * at + 2 * np.int64(left) + 4 * np.int64(right)
