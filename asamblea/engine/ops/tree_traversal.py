"""The walk: all the trees of a step as one forest, followed from root to leaf without a branch.

Floats become unsigned keys of the same order, so a step is `node = left + (key > threshold)`. Each
column has two keys, with NaN lowest in one and highest in the other, and a node reads the one that
sends NaN its way. Eight walks advance together, so that their loads overlap. The keys of their
eight rows make a tile, laid out as (NaN lowest or highest, column, row).

Siblings share four 64-bit words: two thresholds, then two links (key slot, left child). A node is
the index of its threshold. A leaf links to itself, and its threshold is above every key, with the
place of its first term in the low half. A term adds one non-zero value to one output column.
The leaves' first terms come before all further ones. So the words do not depend on the values, and
the programs for a forest's scores and for its votes share them.
A split with several thresholds becomes a binary search, which ends in copies of its two children.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy import uint64

from ...arrays import Array, Floats, Ints
from ...jit import inline, jit, primitive
from ..node import NodeUse, Packer, Step, calling, shared
from .trees import further_thresholds

_WALKS = 8
_LEVELS = 3  # that a single row descends in each tree before its finished walks are dropped
_LOW = uint64(0xFFFFFFFF)
_FLOATS, _WORDS = ir.VectorType(ir.DoubleType(), _WALKS), ir.VectorType(ir.IntType(64), _WALKS)
_SIGN = 1 << 63
_HIGH_NAN = (0xFFF << 52) + 1  # just above the key of infinity
_LEAF = ~_LOW
_ONE, _HALF = uint64(1), uint64(32)  # unsigned, as numba makes signed + unsigned a float
_MOST_ROWS = 16384  # in a block
_LINE_WORDS, _CACHED_WORDS = 8, 1 << 16  # of a cache line, and of a core's own cache
_PREFETCH_WORDS = 128  # for each row; the walks would visit too little of a larger tree


def walking(uses: Sequence[NodeUse], width: int) -> Step:
    reads = np.unique(np.concatenate([_tested(use) for use in uses]))
    searches = [further_thresholds(use.node) for use in uses]
    sizes = [
        4 * (len(use.node.arrays["left"]) // 2 + 1 + _search_pairs(owners))
        for use, (owners, _) in zip(uses, searches, strict=True)
    ]
    nodes, base = np.zeros(sum(sizes), uint64), np.zeros(width)
    trees, columns, terms = Packer(uint64), Packer(np.uint32), Packer(np.float64)
    word = placed = 0
    for (node, inputs, offset, weight), size, search in zip(uses, sizes, searches, strict=True):
        arrays = node.arrays
        threshold = np.fmin(arrays["threshold"], np.inf)
        splits = arrays["left"], arrays["feature"], threshold, arrays["missing_left"]
        slots = np.searchsorted(reads, inputs), len(reads)
        leaves = arrays["values"] * weight, arrays["outputs"] + offset
        plan, own_columns, own_terms = _place(splits, leaves, slots, nodes, word, placed)
        if len(search[0]):
            _add_searches(*search, nodes, word + 2 * (len(plan) % 2), word + size)
        trees.add(plan)
        columns.add(own_columns)
        terms.add(own_terms)
        base[offset : offset + len(arrays["base"])] += arrays["base"] * weight
        word, placed = word + size, placed + int(np.count_nonzero(~own_columns & 1))
    sources, plan = reads.astype(uint64), trees.packed().reshape(-1, 4)
    nodes, leaf_terms = shared(nodes), _first_terms_first(columns.packed(), terms.packed())
    # Rows go through each tree in blocks. Their keys should stay in a near cache, but the forest is
    # fetched anew for each block: so the larger the forest, the longer the block.
    room = min(max(len(nodes) // 8, 4096), 1 << 19) // (2 * max(len(reads), 1))
    block = min(max(room // _WALKS, 1) * _WALKS, _MOST_ROWS)

    def dividing(divisor: float) -> Callable[[Floats], Floats]:
        forest = sources, nodes, plan, *leaf_terms, base
        return calling(_walk, *forest, divisor, block, width=width)

    return Step(
        dividing(1.0), float(plan[:, 1].sum() + 3 * len(plan) + len(reads)), dividing, block
    )


def _first_terms_first(columns: Array, terms: Floats) -> tuple[Array, Floats, Array]:
    """The terms reordered, and the place of each one's successor if any leaf has several."""
    further = np.roll(columns & 1, 1).astype(bool)
    if not further.any():
        return columns, terms, np.empty(0, np.uint32)
    order = np.argsort(further, kind="stable")
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    return shared(columns[order]), shared(terms[order]), shared(np.roll(places, -1)[order])


def _tested(use: NodeUse) -> Ints:
    """The columns that some split reads. Only they get keys."""
    features = use.node.arrays["feature"][use.node.arrays["left"] > 0]
    return use.inputs[np.flatnonzero(np.bincount(features))]


def _search_pairs(owners: Array) -> int:
    """A search has a pair of children for each threshold of its split."""
    return len(owners) and len(owners) + 1 + int(np.count_nonzero(np.diff(owners)))


@jit
def _add_searches(owners: Array, further: Floats, nodes: Array, first: int, free: int) -> None:
    """Turn placed splits into searches, in the words below `free`. Entries start at `first`.

    The last split comes first, so that a child is complete before it is copied.
    """
    stack, spare, stop = np.empty((64, 3), np.int64), np.empty(_WALKS, uint64), len(owners)
    while stop:
        entry, start = owners[stop - 1], stop
        while start and owners[start - 1] == entry:
            start -= 1
        word = first + 2 * entry
        word -= word // 2 % 2
        key, children, slot = nodes[word], nodes[word + 2] >> _HALF, nodes[word + 2] & _LOW
        # An item is a word, and the least and the most thresholds that can lie below x there.
        stack[0, 0], stack[0, 1], stack[0, 2], height = word, 0, stop - start + 1, 1
        while height:
            height -= 1
            word, least, most = stack[height, 0], stack[height, 1], stack[height, 2]
            if least == most:
                child = children + uint64(least % 2)
                nodes[word], nodes[word + 2] = nodes[child], nodes[child + uint64(2)]
                continue
            middle, free = (least + most) // 2, free - 4
            nodes[word] = _key_of(further, start + middle - 1, spare) if middle else key
            nodes[word + 2] = uint64(free) << _HALF | slot
            stack[height, 0], stack[height, 1], stack[height, 2] = free, least, middle
            height += 1
            stack[height, 0], stack[height, 1], stack[height, 2] = free + 1, middle + 1, most
            height += 1
        stop = start


@jit
def _place(splits: Any, leaves: Any, slots: Any, nodes: Array, start: int, first_term: int) -> Any:
    """Write one stored node into the forest, from word `start` on.

    Gives each tree's root, least steps, and first and last word below the root. Then each term's
    target (2 × its column, plus 1 if its leaf has another term), and its value.
    """
    left, feature, threshold, missing_left = splits
    values, outputs = leaves
    slot_of, slot_count = slots
    odd = len(outputs) % 2  # siblings must share a pair of words
    plan, stack = np.zeros((len(outputs), 4), uint64), np.empty((len(left) + 1, 2), np.int64)
    columns, terms, spare = [np.uint32(0)][:0], [0.0][:0], np.empty(_WALKS, uint64)
    placed = np.full((len(values), 2), -1)  # for each row of values: its output and first term
    next_term = first_term
    for tree, output in enumerate(outputs):
        stack[0, 0], stack[0, 1], height = tree, 0, 1
        depths = count = 0
        while height:
            height -= 1
            entry, depth = stack[height, 0], stack[height, 1]
            word, row = start + 2 * (entry + odd) - (entry + odd) % 2, feature[entry]
            if depth == 0:
                plan[tree, 0], plan[tree, 2] = word, start + 2 * (left[entry] + odd)
            plan[tree, 3] = max(plan[tree, 3], uint64(word))
            if left[entry]:
                slot = slot_of[feature[entry]] + (0 if missing_left[entry] else slot_count)
                nodes[word] = _key_of(threshold, entry, spare)
                nodes[word + 2] = (start + 2 * (left[entry] + odd)) << 32 | slot * _WALKS
                for side in range(2):
                    stack[height, 0], stack[height, 1] = left[entry] + side, depth + 1
                    height += 1
                continue
            if placed[row, 0] != output:
                placed[row, 0], placed[row, 1] = output, next_term
                next_term, before = next_term + 1, len(terms)
                for column in range(values.shape[1]):
                    alone = column == values.shape[1] - 1 and len(terms) == before
                    if values[row, column] != 0 or alone:
                        columns.append(np.uint32(2 * (output + column) + 1))
                        terms.append(values[row, column])
                columns[-1] -= 1
            nodes[word], nodes[word + 2] = _LEAF | uint64(placed[row, 1]), word << 32
            depths, count = depths + depth, count + 1
        # Eight walks seldom all end before the mean leaf depth, so test for the end from there on.
        plan[tree, 1] = math.ceil(depths / count)
    return plan, np.array(columns), np.array(terms)


@jit
def _walk(
    matrix: Floats,
    reads: Array,
    nodes: Array,
    plan: Array,
    columns: Array,
    terms: Floats,
    following: Array,
    base: Floats,
    divisor: float,
    block: int,
    out: Floats,
) -> None:
    tile = 2 * _WALKS * max(len(reads), 1)
    queue_size = _WALKS
    while queue_size < min(block, len(matrix)):  # a ring, so a power of two
        queue_size *= 2
    lists = max(queue_size, 2 * len(plan))
    room = np.empty(lists + tile * max(min(block, len(matrix)) // _WALKS, 1), uint64)
    forest = nodes, nodes.view(np.uint32), plan, columns, terms, following
    queue, keys = room[:queue_size], room[lists:]
    if len(reads) == 0:  # a leaf compares the first column's keys too, and must stay above them
        keys[:] = 0
    for first in range(0, len(matrix), block):
        sums = out[first : first + block]
        whole = len(sums) // _WALKS
        for row in range(len(sums)):
            for column in range(len(base)):
                sums[row, column] = base[column]
        for part in range(whole):
            _fill_tile(matrix, first + part * _WALKS, 1, reads, keys[part * tile :])
        if whole:
            _walk_rows(forest, keys, tile, whole, queue, sums)
        for row in range(whole * _WALKS, len(sums)):
            _fill_tile(matrix, first + row, 0, reads, keys)
            _walk_trees(forest, keys, room, sums[row])
        cells = sums.reshape(sums.size)
        for cell in range(cells.size if divisor != 1 else 0):
            cells[cell] /= divisor


@inline
def _walk_rows(forest: Any, keys: Array, tile: int, tiles: int, queue: Array, out: Floats) -> None:
    """Eight rows at a time through each tree.

    A leaf's first term is added at once. If it has more, it joins a ring buffer that is emptied
    after the tree, which avoids a branch that the processor could not predict.
    """
    nodes, links, plan, columns, terms, following = forest
    ring = uint64(len(queue) - 1)
    for tree in range(len(plan)):
        root, steps = plan[tree, 0], plan[tree, 1]
        head = tail = uint64(0)
        if len(nodes) > _CACHED_WORDS:
            queue[0] = _prefetch(nodes[plan[tree, 2] : plan[tree, 3]], _WALKS * tiles)
        for part in range(tiles):
            ends = _descend(nodes, links, keys, uint64(part * tile), steps, root)
            for walk in range(_WALKS):
                row, term = uint64(part * _WALKS + walk), nodes[ends[walk]] & _LOW
                column = uint64(columns[term])
                out[row, column >> _ONE] += terms[term]
                queue[tail] = row << _HALF | term
                tail += column & _ONE
        while head != tail:
            waiting = queue[head & ring]
            waiting = waiting & ~_LOW | uint64(following[waiting & _LOW])
            column = uint64(columns[waiting & _LOW])
            out[waiting >> _HALF, column >> _ONE] += terms[waiting & _LOW]
            queue[tail & ring] = waiting
            head, tail = head + _ONE, tail + (column & _ONE)


@inline
def _prefetch(tree: Array, rows: int) -> Any:
    """Read a tree into the cache in order, which is quicker than the walks' scattered reads.

    The result means nothing, but must be stored, or the reads would be optimised away.
    """
    mixed = uint64(0)
    for word in range(0, len(tree) if len(tree) < _PREFETCH_WORDS * rows else 0, _LINE_WORDS):
        mixed ^= tree[uint64(word)]
    return mixed


@inline
def _walk_trees(forest: Any, keys: Array, room: Array, out: Floats) -> None:
    """One row through all the trees, a few levels at a time, so that their loads overlap.

    The unfinished walks are kept in a list, each as its tree and its node.
    """
    nodes, links, plan, columns, terms, following = forest
    ends, walks, count = room[: len(plan)], room[len(plan) :], uint64(len(plan))
    for tree in range(count):
        walks[tree] = uint64(tree) << _HALF | plan[tree, 0]
    while count:
        for at in range(count):
            node = walks[at] & _LOW
            for _ in range(_LEVELS):
                node = _step(nodes, links, keys, uint64(0), node)
            walks[at] = walks[at] & ~_LOW | node
        kept = uint64(0)
        for at in range(count):
            walk = walks[at]
            end = nodes[walk & _LOW]
            ends[walk >> _HALF], walks[kept] = end, walk
            kept += uint64(end < _LEAF)
        count = kept
    if len(out) == 1:  # A sum in a register does not wait for memory between its terms.
        total = out[0]
        for end in ends:
            total += terms[end & _LOW]
        out[0] = total
        return
    for end in ends:
        term, more = end & _LOW, True
        while more:
            out[uint64(columns[term]) >> _ONE] += terms[term]
            more = columns[term] & 1 == 1
            term = uint64(following[term]) if more else term


@inline
def _descend(nodes: Array, links: Array, keys: Array, start: int, steps: int, root: Any) -> Any:
    """The leaves that the eight rows of a tile reach."""
    # The first step is outside the loop, so that the root is loaded only once.
    roots = root, root, root, root, root, root, root, root
    walks, left = _advance(nodes, links, keys, start, roots), np.int64(steps) - 1
    while left > 0 or not _have_ended(nodes, walks):
        walks, left = _advance(nodes, links, keys, start, walks), left - 1
    return walks


@inline
def _have_ended(nodes: Array, walks: Any) -> Any:
    a, b, c, d, e, f, g, h = walks
    shared = nodes[a] & nodes[b] & nodes[c] & nodes[d] & nodes[e] & nodes[f] & nodes[g] & nodes[h]
    return shared >= _LEAF


@inline
def _advance(nodes: Array, links: Array, keys: Array, start: int, walks: Any) -> Any:
    return (
        _step(nodes, links, keys, start, walks[0]),
        _step(nodes, links, keys, start + uint64(1), walks[1]),
        _step(nodes, links, keys, start + uint64(2), walks[2]),
        _step(nodes, links, keys, start + uint64(3), walks[3]),
        _step(nodes, links, keys, start + uint64(4), walks[4]),
        _step(nodes, links, keys, start + uint64(5), walks[5]),
        _step(nodes, links, keys, start + uint64(6), walks[6]),
        _step(nodes, links, keys, start + uint64(7), walks[7]),
    )


@inline
def _step(nodes: Array, links: Array, keys: Array, start: Any, node: Any) -> Any:
    link = uint64(2) * node + uint64(4)
    return uint64(links[link + _ONE]) + uint64(keys[start + uint64(links[link])] > nodes[node])


@inline
def _fill_tile(rows: Floats, first: int, step: int, reads: Array, tile: Array) -> None:
    """Write the keys of the columns in `reads`, for eight rows. A step of 0 repeats one row.

    The rows are read by address, so they must be in C order.
    """
    width, half = rows.shape[1], _WALKS * len(reads)
    for slot in range(len(reads)):
        start = uint64(first * width) + reads[slot]
        _store_keys(rows, start, step * width, tile, slot * _WALKS, slot * _WALKS + half)


@inline
def _key_of(values: Floats, index: int, spare: Array) -> Any:
    _store_keys(values, index, 0, spare, 0, 0)
    return spare[0]


@primitive(types.void)
def _store_keys(
    builder: Any, source: Any, start: Any, stride: Any, keys: Any, *places: Any
) -> None:
    """Turn eight values, `stride` apart, into keys: with NaN lowest, then with NaN highest.

    This is written in LLVM because numba would gather them through memory, at half the speed.
    """
    values = _FLOATS(ir.Undefined)
    for lane in range(_WALKS):
        values = builder.insert_element(
            values, builder.load(builder.gep(source, [start])), ir.IntType(32)(lane)
        )
        start = builder.add(start, stride)
    bits = builder.bitcast(builder.fadd(values, _FLOATS(None)), _WORDS)  # −0 becomes 0
    flips = builder.or_(builder.ashr(bits, _WORDS([63] * _WALKS)), _WORDS([_SIGN] * _WALKS))
    ordered, missing = builder.xor(bits, flips), builder.fcmp_unordered("uno", values, values)
    for place, nan in zip(places, (0, _HIGH_NAN), strict=True):
        address = builder.bitcast(builder.gep(keys, [place]), _WORDS.as_pointer())
        builder.store(builder.select(missing, _WORDS([nan] * _WALKS), ordered), address, align=8)
