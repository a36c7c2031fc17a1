"""Runs all the `trees` nodes of a step as one forest, without a branch in the walk.

Floats become unsigned keys of the same order, so a step is `node = left + (key > threshold)`. Each
column has two keys, with NaN lowest in one and highest in the other, and a node reads the one that
sends NaN its way. Eight walks advance together, so that their loads overlap.

Siblings share four 64-bit words: two thresholds, then two links (key slot, left child). A node is
the index of its threshold. A leaf links to itself, and its threshold is above every key, with the
place of its (column, value) terms in the low half.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64

from ..arrays import Array, Floats, Ints
from .jit import inline, jit
from .node import Job, Kind, Step
from .tree_nodes import measure

_WALKS = 8
_SIGN = uint64(1 << 63)
_LEAF = uint64(0xFFFFFFFF << 32)
_HIGH_NAN = uint64(0xFFF << 52)  # the key of infinity, which no threshold reaches
_LARGEST = float(np.finfo(np.float64).max)
_ROOT, _STEPS, _TERMS = range(3)  # the fields of a tree's plan


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    reads = np.unique(np.concatenate([_tested(job) for job in jobs])).astype(uint64)
    sizes = [_sizes(job.node.arrays) for job in jobs]
    words, tree_count, term_count = np.sum(sizes, axis=0)[:3]
    nodes, plan = np.zeros(words, uint64), np.empty((tree_count, 3), uint64)
    columns, terms, base = np.empty(term_count, np.uint32), np.empty(term_count), np.zeros(width)
    word = tree = term = 0
    for job, size in zip(jobs, sizes, strict=True):
        arrays = job.node.arrays
        splits = tuple(arrays[name] for name in ("left", "feature", "threshold", "missing_left"))
        leaves = arrays["values"] * job.weight, arrays["outputs"] + job.offset, size[3]
        slots = np.searchsorted(reads, job.inputs.astype(uint64))
        _place(splits, leaves, slots, len(reads), word, term, nodes, plan[tree:], columns, terms)
        base[job.offset : job.offset + len(arrays["base"])] += arrays["base"] * job.weight
        word, tree, term = word + size[0], tree + size[1], term + size[2]

    def run(matrix: Floats) -> Floats:
        out = np.empty((len(matrix), width))
        _walk(matrix, reads, nodes, plan, columns, terms, base, out)
        return out

    return Step(run, float(plan[:, _STEPS:].sum() + 2 * len(plan) + len(reads)))


def _tested(job: Job) -> Ints:
    """The columns that some split reads. Only they get keys."""
    features = job.node.arrays["feature"][job.node.arrays["left"] > 0]
    return job.inputs[np.flatnonzero(np.bincount(features))]


def _sizes(arrays: Any) -> tuple[int, int, int, int]:
    """Words, trees and terms of a node, and the terms of one leaf: only non-zero values count."""
    span = max(1, int(np.count_nonzero(arrays["values"], axis=1).max()))
    entries, roots = len(arrays["left"]), len(arrays["outputs"])
    return 4 * (entries // 2 + 1), roots, span * int(np.count_nonzero(arrays["left"] == 0)), span


@inline
def _key(value: float) -> Any:
    bits = np.float64(value + 0.0).view(np.int64)  # adding zero turns −0 into 0
    return uint64(bits) ^ (uint64(bits >> 63) | _SIGN)


@jit
def _place(
    splits: Any,
    leaves: Any,
    slots: Ints,
    slot_count: int,
    first_word: int,
    term: int,
    nodes: Array,
    plan: Array,
    columns: Array,
    terms: Floats,
) -> None:
    """Write one stored node into the forest, from the given word and term on."""
    left, feature, threshold, missing_left = splits
    values, outputs, span = leaves
    odd = len(outputs) % 2  # siblings must share a pair of words
    stack = np.empty((len(left) + 1, 2), np.int64)
    for tree in range(len(outputs)):
        stack[0, 0], stack[0, 1], height = tree, 0, 1
        depths = count = 0
        while height:
            height -= 1
            entry, depth = stack[height, 0], stack[height, 1]
            word = first_word + 2 * (entry + odd) - (entry + odd) % 2
            if depth == 0:
                plan[tree, _ROOT] = word
            if left[entry]:
                slot = slots[feature[entry]] + (0 if missing_left[entry] else slot_count)
                nodes[word] = _key(threshold[entry] if threshold[entry] < _LARGEST else _LARGEST)
                nodes[word + 2] = (first_word + 2 * (left[entry] + odd)) << 32 | slot * _WALKS
                for side in range(2):
                    stack[height, 0], stack[height, 1] = left[entry] + side, depth + 1
                    height += 1
                continue
            nodes[word], nodes[word + 2] = _LEAF | uint64(term), word << 32
            stop = term + span
            for output in range(values.shape[1]):
                if values[feature[entry], output] != 0 and term < stop:
                    columns[term], terms[term] = (
                        outputs[tree] + output,
                        values[feature[entry], output],
                    )
                    term += 1
            while term < stop:
                columns[term], terms[term] = outputs[tree], 0.0
                term += 1
            depths, count = depths + depth, count + 1
        # The slowest of eight walks seldom ends above the mean leaf, so look for leaves from there.
        plan[tree, _STEPS], plan[tree, _TERMS] = math.ceil(depths / count), span


@jit
def _walk(
    matrix: Floats,
    reads: Array,
    nodes: Array,
    plan: Array,
    columns: Array,
    terms: Floats,
    base: Floats,
    out: Floats,
) -> None:
    tile = 2 * _WALKS * max(len(reads), 1)
    # Rows go through each tree in blocks. A small forest stays cached anyway, so its keys get the
    # nearest cache; a large one must be fetched for each block, so its blocks are long.
    tiles = max(1, (2048 if len(nodes) < 32768 else 32768) // tile)
    keys = np.empty(_WALKS + tile * min(tiles, len(matrix) // _WALKS + 1), uint64)
    forest = nodes, nodes.view(np.uint32), plan, columns, terms
    for first in range(0, len(matrix), tiles * _WALKS):
        rows = slice(first, first + tiles * _WALKS)
        _walk_block(
            matrix[rows], reads, forest, base, keys[:_WALKS], keys[_WALKS:], tile, out[rows]
        )


@inline
def _walk_block(
    matrix: Floats,
    reads: Array,
    forest: Any,
    base: Floats,
    ends: Array,
    keys: Array,
    tile: int,
    out: Floats,
) -> None:
    nodes, links, plan, columns, terms = forest
    for row in range(len(matrix)):
        place = uint64(row // _WALKS * tile + row % _WALKS)
        for slot in range(len(reads)):
            value = matrix[row, reads[slot]]
            low, high = (uint64(0), _HIGH_NAN) if np.isnan(value) else (_key(value), _key(value))
            keys[place + uint64(slot * _WALKS)] = low
            keys[place + uint64(slot * _WALKS + tile // 2)] = high
        for column in range(len(base)):
            out[row, column] = base[column]

    whole = len(matrix) // _WALKS
    for tree in range(len(plan) if whole else 0):  # eight rows through one tree
        for part in range(whole):
            for walk in range(_WALKS):
                ends[walk] = plan[tree, _ROOT]
            _descend(nodes, links, keys[part * tile :], 1, plan[tree, _STEPS], ends)
            for extra in range(plan[tree, _TERMS]):
                for walk in range(_WALKS):
                    term = ends[walk] + uint64(extra)
                    out[uint64(part * _WALKS + walk), columns[term]] += terms[term]

    for row in range(whole * _WALKS, len(matrix)):  # one row through eight trees
        for first in range(0, len(plan), _WALKS):
            count = min(_WALKS, len(plan) - first)
            for walk in range(_WALKS):
                ends[walk] = plan[first + min(walk, count - 1), _ROOT]
            _descend(
                nodes, links, keys[whole * tile + row % _WALKS :], 0, plan[first, _STEPS], ends
            )
            for walk in range(count):
                for extra in range(plan[first + walk, _TERMS]):
                    term = ends[walk] + uint64(extra)
                    out[uint64(row), columns[term]] += terms[term]


@inline
def _descend(nodes: Array, links: Array, keys: Array, stride: int, steps: int, ends: Array) -> None:
    """Take eight walks from the nodes in `ends` to their leaves, and leave their terms there."""
    a, b, c, d = ends[0], ends[1], ends[2], ends[3]
    e, f, g, h = ends[4], ends[5], ends[6], ends[7]
    left = np.int64(steps)
    while left > 0 or (
        nodes[a] & nodes[b] & nodes[c] & nodes[d] & nodes[e] & nodes[f] & nodes[g] & nodes[h]
        < _LEAF
    ):
        a, b = _step(nodes, links, keys, 0, a), _step(nodes, links, keys, stride, b)
        c, d = _step(nodes, links, keys, 2 * stride, c), _step(nodes, links, keys, 3 * stride, d)
        e, f = _step(nodes, links, keys, 4 * stride, e), _step(nodes, links, keys, 5 * stride, f)
        g, h = _step(nodes, links, keys, 6 * stride, g), _step(nodes, links, keys, 7 * stride, h)
        left -= 1
    for walk, leaf in enumerate((a, b, c, d, e, f, g, h)):
        ends[walk] = nodes[leaf] ^ _LEAF


@inline
def _step(nodes: Array, links: Array, keys: Array, lane: int, node: Any) -> Any:
    link = uint64(2) * node + uint64(4)
    key = keys[uint64(links[link]) + uint64(lane)]
    return uint64(links[link + uint64(1)]) + uint64(key > nodes[node])


TREES = Kind(measure, _fuse, additive=True)
