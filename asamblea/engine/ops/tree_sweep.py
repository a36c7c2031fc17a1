"""The sweep: small trees on byte-coded features, many rows to a vector instruction.

A value's code is its rank among the forest's thresholds for its column. A lane holds one byte of
code for each of 256 rows. A column has a lane for each 255 thresholds, and for each way that its
splits send NaN, which gets the lowest or the highest code.

A tree's leaves are numbered from left to right, and every row starts at 0. Then *all* the splits
are tested, parents first: a row that stands at the split's first leaf, and whose code is above the
threshold, jumps to the first leaf on the right. Numbers are held less the split's first leaf,
modulo 256. Those rows are then at 0 and all others are past the jump, so the move is a maximum.
In a symmetric tree, all the splits of a level are equal, so a test gives one bit of the number.

Each output then adds its leaves in the order of the trees, as the walk does, so no bit differs.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy import uint64

from ...arrays import Array, Bools, Floats, Ints
from ...jit import inline, jit, primitive
from ..node import NodeUse, Packer, ints
from ..simd import LANES, Vector, at_least, count_below, load, store, vectors_of, where_above
from .trees import further_thresholds

ROWS = 256  # in a block
_CODES = 255  # thresholds for each lane
_MOST_LEAVES, _MOST_SYMMETRIC_LEAVES = 256, 4096  # A group's leaves are numbered in 16 bits.
_GROUP = 8  # trees whose leaves are added in one pass over the rows
_WIDE = 4  # values of a leaf that are added at once, if it has several
# Codes and thresholds are less 128, because x86 compares only signed bytes.
# `shift` makes the numbers relative to the next split. `more` says that this one has another test.
_TEST = np.dtype([("lane", "u4"), ("code", "i1"), ("jump", "u1"), ("shift", "u1"), ("more", "u1")])
_load_codes, _for_all_rows = vectors_of(ir.IntType(8), ROWS)
_load_wide, _ = vectors_of(ir.DoubleType(), _WIDE)
_NUMBERS = Vector(ir.IntType(16), ROWS)


class _Shape(NamedTuple):
    """The trees of one node. All but `symmetric` are by entry."""

    tree: Array  # −1 if no tree reaches the entry
    first: Array  # the number of the first leaf below it
    leaves: Array  # how many lie below it
    tested: Bools  # every split, but in a symmetric tree only the first of each level
    symmetric: Bools


def _shape(use: NodeUse) -> _Shape:
    arrays = use.node.arrays
    threshold = np.array(arrays["threshold"])
    threshold[further_thresholds(use.node)[0]] = np.nan  # Such a split equals no other.
    left = np.array(arrays["left"])
    test = 2 * arrays["feature"].astype(np.int64) + (arrays["missing_left"] != 0)
    return _Shape(*_number_leaves(left, test, threshold, len(arrays["outputs"])))


@jit
def _number_leaves(left: Array, test: Ints, threshold: Floats, roots: int) -> tuple[Array, ...]:
    """The fields of a `_Shape`. An entry's twin is the leftmost one of its level."""
    tree, first, leaves, twin = np.zeros((4, len(left)), np.int64)
    tested, symmetric = np.zeros(len(left), np.bool_), np.ones(roots, np.bool_)
    for entry in range(len(left) - 1, -1, -1):
        child = left[entry]
        leaves[entry] = leaves[child] + leaves[child + 1] if child else 1
        tree[entry], twin[entry] = entry if entry < roots else -1, entry
    for entry in range(len(left)):
        child, other = left[entry], twin[entry]
        if tree[entry] < 0:
            continue
        alike = leaves[entry] == leaves[other]
        if child:
            alike &= test[entry] == test[other] and threshold[entry] == threshold[other]
            tree[child] = tree[child + 1] = tree[entry]
            twin[child] = twin[child + 1] = left[other]
            first[child], first[child + 1] = first[entry], first[entry] + leaves[child]
        symmetric[tree[entry]] &= alike
    for entry in range(len(left)):
        if left[entry] and tree[entry] >= 0:
            tested[entry] = first[entry] == 0 or not symmetric[tree[entry]]
    return tree, first, leaves, tested, symmetric


def costs(uses: Sequence[NodeUse]) -> tuple[float, float] | None:
    """Roughly the nanoseconds for a block and for each row, or None if a tree is too large."""
    tests = additions = 0.0
    columns = []
    for use in uses:
        arrays = use.node.arrays
        count, values = len(arrays["outputs"]), arrays["values"].shape[1]
        if len(arrays["left"]) > 2 * count * _MOST_SYMMETRIC_LEAVES:
            return None
        shape = _shape(use)
        most = np.where(shape.symmetric, _MOST_SYMMETRIC_LEAVES, _MOST_LEAVES)
        # A leaf's values are copied for each use of them, which must not exhaust memory.
        if (shape.leaves[:count] > most).any() or values > 16 * _WIDE:
            return None
        tests += np.count_nonzero(shape.tested) + len(further_thresholds(use.node)[0])
        additions += count * -(-values // _WIDE)
        columns.append(use.inputs[arrays["feature"][shape.tested]])
    read = len(np.unique(np.concatenate(columns)))
    return 1000 + 1.3 * tests + 30 * read, 2 + 0.2 * additions + 1.4 * read


class _Tree(NamedTuple):
    output: int
    leaves: Floats  # (leaf, value), padded for vector loads
    tests: range
    symmetric: bool


def lay_out(uses: Sequence[NodeUse], width: int) -> tuple[Array, ...]:
    """The `layout` of `sweep`: the first results of `_code`, the tests, the groups and the base."""
    base, splits, count = np.zeros(width), [], 0
    trees: list[_Tree] = []
    for use in uses:
        arrays, shape = use.node.arrays, _shape(use)
        tree, *own = _tests(use, shape)
        bounds = count + np.searchsorted(tree, np.arange(len(shape.symmetric) + 1))
        outputs, spans = arrays["outputs"] + use.offset, map(range, bounds[:-1], bounds[1:])
        trees += map(_Tree, outputs.tolist(), _leaves(use, shape), spans, shape.symmetric.tolist())
        splits.append(own)
        count += len(tree)
        base[use.offset : use.offset + len(arrays["base"])] += arrays["base"] * use.weight
    column, threshold, missing_right, first, jump, more = map(
        np.concatenate, zip(*splits, strict=True)
    )
    tests = np.zeros(len(column), _TEST)
    *coding, lane, code = _code(column, np.fmin(threshold, np.inf), missing_right)
    tests["lane"], tests["code"], tests["jump"], tests["more"] = lane * ROWS, code - 128, jump, more
    tests["shift"] = first - np.roll(first, -1)  # Each tree starts at 0, so the last is absolute.
    return *coding, tests, *_group(trees), base


def _tests(use: NodeUse, shape: _Shape) -> tuple[Array, ...]:
    """Each test's tree, column, threshold, way for NaN, first leaf, jump and `more`."""
    arrays, (owners, further) = use.node.arrays, further_thresholds(use.node)
    splits, reached = np.flatnonzero(shape.tested), shape.tested[owners]
    entry = np.concatenate([splits, owners[reached]])
    threshold = np.concatenate([arrays["threshold"][splits], further[reached]])
    order = np.lexsort((entry, shape.tree[entry]))
    entry, threshold = entry[order], threshold[order]
    column, missing_right = use.inputs[arrays["feature"][entry]], arrays["missing_left"][entry] == 0
    jump, more = shape.leaves[arrays["left"][entry]], np.diff(entry, append=-1) == 0
    return shape.tree[entry], column, threshold, missing_right, shape.first[entry], jump, more


def _leaves(use: NodeUse, shape: _Shape) -> list[Floats]:
    """Each tree's leaves, from left to right."""
    arrays, sizes = use.node.arrays, shape.leaves[: len(shape.symmetric)]
    rows, count = np.cumsum(sizes) - sizes, arrays["values"].shape[1]
    leaves = np.flatnonzero((arrays["left"] == 0) & (shape.tree >= 0))
    table = np.zeros((len(leaves), 1 if count == 1 else -(-count // _WIDE) * _WIDE))
    values = arrays["values"][arrays["feature"][leaves]] * use.weight
    table[rows[shape.tree[leaves]] + shape.first[leaves], :count] = values
    return np.split(table, rows[1:])


def _group(trees: list[_Tree]) -> tuple[Ints, Ints, Floats]:
    """The trees' `plan`, their `groups`, which are neighbours with equal outputs, and `values`.

    A row of `plan` holds where a tree's tests start and stop, whether it is symmetric, and how many
    leaves of its group come before it. A row of `groups` holds its number of trees, its place in
    `values`, its first output and the size of a leaf.
    """
    if all(tree.leaves.shape[1] == 1 for tree in trees):
        trees.sort(key=lambda tree: tree.output)  # Only the order within each output matters.
    plan, groups, values = [], [], Packer(np.float64)
    for (output, size), alike in groupby(trees, lambda tree: (tree.output, tree.leaves.shape[1])):
        run = list(alike)
        while run:
            count, start = _GROUP if len(run) >= _GROUP else 1, len(values)
            for _, leaves, tests, symmetric in run[:count]:
                before = (values.add(leaves) - start) // size
                plan.append((tests.start, tests.stop, symmetric, before))
            groups.append((count, start, output, size))
            del run[:count]
    return ints(plan), ints(groups), values.packed()


def _code(column: Ints, threshold: Floats, missing_right: Bools) -> tuple[Array, ...]:
    """How to code the columns, and each test's lane and threshold code.

    A column's thresholds form a search tree with `LANES` branches, stored from the top level down.
    A row of the first result holds a column, and where its levels and its lanes end. A lane is
    twice the number of its part of the thresholds, plus 1 if NaN is highest.
    """
    columns, levels, lanes, pivots = [], Packer(np.int64), Packer(np.int64), Packer(np.float64)
    lane, code = np.empty((2, len(column)), np.int64)
    order = np.argsort(column, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(column[order])) + 1) if len(order) else ():
        distinct, rank = np.unique(threshold[own], return_inverse=True)
        kinds, kind = np.unique(2 * (rank // _CODES) + missing_right[own], return_inverse=True)
        lane[own], code[own] = lanes.add(kinds) + kind, rank % _CODES
        search: list[Floats] = []
        while not search or len(distinct):  # Each level ends in infinity, which nothing is above.
            search.append(np.append(distinct, [np.inf] * (LANES - len(distinct) % LANES)))
            distinct = search[-1][LANES - 1 : -1 : LANES]
        levels.add(ints([pivots.add(level) for level in reversed(search)]))
        columns.append((column[own[0]], len(levels), len(lanes)))
    coding = ints(columns).reshape(-1, 3), levels.packed(), lanes.packed(), pivots.packed()
    return *coding, lane, code


@jit
def sweep(matrix: Floats, layout: Any, divisor: float, out: Floats) -> None:
    """Fill `out` with the sums of the trees, over the divisor."""
    coding, forest, lanes, base = layout[:4], layout[4:8], layout[2], layout[8]
    room = np.empty((len(lanes) + 2 * _GROUP + 1) * ROWS, np.uint8)
    room = room[-np.int64(room.ctypes.data) % 64 :]  # Vectors must not straddle cache lines.
    numbers, codes = room[: 2 * _GROUP * ROWS].view(np.uint16), room[2 * _GROUP * ROWS :]
    cells, ranks = np.empty(ROWS), np.empty(ROWS, np.int32)
    width = len(base)
    stride = width + (width > 1) * (_WIDE - 1)  # Wide leaves add their padding of zeros too.
    sums = np.zeros(min(ROWS, len(matrix)) * stride)
    for first in range(0, len(matrix), ROWS):
        rows = min(ROWS, len(matrix) - first)
        _fill_codes(matrix[first:], rows, coding, cells, ranks, codes)
        for column in range(width):
            for row in range(rows):
                sums[uint64(row * stride + column)] = base[column]
        _add_trees(codes, forest, numbers, rows, stride, sums)
        for row in range(rows):
            for column in range(width):
                out[uint64(first + row), column] = sums[uint64(row * stride + column)] / divisor


@inline
def _fill_codes(
    matrix: Floats, rows: int, coding: Any, cells: Floats, ranks: Array, codes: Array
) -> None:
    columns, levels, lanes, pivots = coding
    level = lane = 0
    for at in range(len(columns)):
        column, top = uint64(columns[at, 0]), load(pivots, levels[level])
        for row in range(uint64(rows)):
            cells[row] = cell = matrix[row, column]
            ranks[row] = count_below(top, cell)
        for lower in range(level + 1, columns[at, 1]):
            start = levels[lower]
            for row in range(uint64(rows)):
                skipped = ranks[row] * LANES
                ranks[row] = skipped + count_below(load(pivots, start + skipped), cells[row])
        for own in range(lane, columns[at, 2]):
            _store_codes(ranks, cells, lanes[own] // 2 * _CODES, lanes[own] % 2, codes, own * ROWS)
        level, lane = columns[at, 1], columns[at, 2]


@inline
def _store_codes(
    ranks: Array, cells: Floats, skipped: int, high: int, codes: Array, start: int
) -> None:
    for row in range(uint64(ROWS)):
        code = min(max(np.int32(ranks[row] - skipped), np.int32(0)), np.int32(_CODES))
        codes[uint64(start) + row] = (_CODES if high and np.isnan(cells[row]) else code) ^ 128


@inline
def _add_trees(
    codes: Array, forest: Any, numbers: Array, rows: int, width: int, sums: Floats
) -> None:
    """Leaves are numbered within their group, so that one register addresses all its values."""
    tests, plan, groups, values = forest
    tree = 0
    for group in range(len(groups)):
        count, size = groups[group, 0], groups[group, 3]
        for at in range(count):
            start, stop, before = plan[tree, 0], plan[tree, 1], plan[tree, 3]
            if not plan[tree, 2]:
                store(numbers, at * ROWS, _find_leaves(codes, tests, start, stop) + before)
            elif stop - start <= 8:
                store(numbers, at * ROWS, _find_bits(codes, tests, start, stop) + before)
            else:  # The last eight levels give the low byte, and those before them the high byte.
                high = _find_bits(codes, tests, start, stop - 8) * 256 + before
                store(numbers, at * ROWS, _find_bits(codes, tests, stop - 8, stop) + high)
            tree += 1
        leaves, targets = values[groups[group, 1] :], sums[groups[group, 2] :]
        if count > 1:  # With a constant count, the loop over the trees compiles away.
            _add_leaves(leaves, size, numbers, _GROUP, rows, targets, width)
        else:
            _add_leaves(leaves, size, numbers, 1, rows, targets, width)


@inline
def _find_leaves(codes: Array, tests: Array, start: int, stop: int) -> Any:
    """Each row's leaf in one tree. The numbers of all the rows stay in registers."""
    numbers, at = _for_all_rows(0), uint64(start)
    while at < uint64(stop):
        jump = tests[at].jump
        if not tests[at].more:
            numbers = _choose(codes, tests[at], at_least(numbers, jump), numbers)
        else:  # A row jumps if it is above an odd number of the thresholds.
            jumps = _choose(codes, tests[at], jump, 0)
            while tests[at].more:
                at += uint64(1)
                jumps = jumps ^ _choose(codes, tests[at], jump, 0)
            numbers = at_least(numbers, jumps)
        numbers, at = numbers + tests[at].shift, at + uint64(1)
    return _as_numbers(numbers)


@inline
def _find_bits(codes: Array, tests: Array, start: int, stop: int) -> Any:
    """For each row, a bit for each of up to eight levels of a symmetric tree."""
    bits = _for_all_rows(0)
    for at in range(uint64(start), uint64(stop)):
        bits = bits + bits - _choose(codes, tests[at], -1, 0)
    return _as_numbers(bits)


@inline
def _choose(codes: Array, test: Any, right: Any, left: Any) -> Any:
    """For each row, the value for the way that the test sends it."""
    return where_above(_load_codes(codes, uint64(test.lane)), test.code, right, left)


@primitive(_NUMBERS)
def _as_numbers(builder: Any, one_byte_each: Any) -> Any:
    return builder.zext(one_byte_each, _NUMBERS.llvm)


@inline
def _add_leaves(
    values: Floats, size: int, numbers: Array, trees: int, rows: int, sums: Floats, width: int
) -> None:
    """Add the leaves of so many trees to each row's sums. A leaf has `size` values."""
    if size == 1:
        for row in range(rows):
            total = sums[uint64(row * width)]
            for tree in range(trees):
                total += values[numbers[uint64(tree * ROWS + row)]]
            sums[uint64(row * width)] = total
        return
    for part in range(0, size, _WIDE):
        for row in range(rows):
            totals = _load_wide(sums, row * width + part)
            for tree in range(trees):
                leaf = np.int64(numbers[uint64(tree * ROWS + row)])
                totals = totals + _load_wide(values, leaf * size + part)
            store(sums, row * width + part, totals)
