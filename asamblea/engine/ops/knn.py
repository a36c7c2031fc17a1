"""The `neighbours` op: the mean target, or the class shares, of the k nearest stored rows.

The search is exact, in a tree of bounding boxes. Level 0 is the points, in panels of 16. Each panel
of a higher level holds the boxes around 16 panels of the level below. With many features few boxes
can be skipped, and the search becomes a plain scan.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import ArrayLike

from ...arrays import Floats, Ints
from ...jit import inline, jit
from ..node import Node, NodeUse, Op, Packer, Step, calling, digest, floats, ints, within
from ..simd import LANES, at_least, at_most, fma, gather, load, magnitude, panels, splat, store

_DEEPEST = 16  # levels; 16¹⁶ points are more than memory holds
_FAR = float(np.finfo(np.float64).max)  # padding is at infinity, which is further still


def neighbours(
    points: ArrayLike,
    targets: ArrayLike,
    k: int,
    classes: int = 0,
    weighted: bool = False,
    p: int = 2,
) -> Node:
    """With `classes`, targets are class indices. Equal distances go to the earlier point.

    `p` is 2 for Euclidean and 1 for Manhattan distance. `weighted` weighs by inverse distance.
    """
    points = floats(points)
    rows = _spatial_order(points)  # any order gives the same answers; this one is quick to search
    params = {"k": int(k), "classes": int(classes), "weighted": int(weighted), "p": int(p)}
    arrays = {"points": points[rows], "rows": rows, "targets": floats(targets)}
    return Node("neighbours", params, arrays)


def _spatial_order(points: Floats) -> Ints:
    """An order in which each aligned run of 16, 32, 64, … points is a cell of a k-d tree."""
    count = len(points)
    order = np.arange(count)
    size = 1 << max(count - 1, 1).bit_length()
    while size > LANES:
        placed, starts = points[order], np.arange(0, count, size)
        variation = np.add.reduceat(placed**2, starts)
        variation -= np.add.reduceat(placed, starts) ** 2 / np.diff(starts, append=count)[:, None]
        keys = np.full(len(starts) * size, np.inf)
        keys[:count] = placed[np.arange(count), np.repeat(variation.argmax(axis=1), size)[:count]]
        order = order[(keys.reshape(-1, size).argsort(axis=1) + starts[:, None]).ravel()[:count]]
        size //= 2
    return order


def _validate(node: Node, inputs: int) -> int:
    points = node.array("points", np.float64, None, inputs)
    node.require(inputs > 0 and np.isfinite(points).all(), "a point is not finite")
    rows = node.array("rows", np.int64, len(points))
    node.require(within(rows, 0, len(points)), "a row number is out of range")
    targets, classes = node.array("targets", np.float64, len(points)), node.count("classes")
    node.require(not classes or within(targets, 0, classes), "a class index is out of range")
    node.count("k", 1, len(points))
    node.count("p", 1, 2)
    node.count("weighted", 0, 1)
    return max(classes, 1)


def _fuse(uses: Sequence[NodeUse], width: int) -> Step:
    """Nodes with the same points and inputs share one search, for the largest k among them."""
    groups: dict[tuple[bytes, bytes, bytes, int], list[NodeUse]] = {}
    for use in uses:
        points, rows = use.node.arrays["points"], use.node.arrays["rows"]
        key = digest(points), digest(rows), use.inputs.tobytes(), use.node.params["p"]
        groups.setdefault(key, []).append(use)
    numbers, indices = Packer(np.float64), Packer(np.int64)
    searches, readers, cost = [], list[tuple[int, ...]](), 0.0
    for group in groups.values():
        node, inputs, _, _ = group[0]
        index = _add_index(node.arrays["points"], node.arrays["rows"], numbers, indices)
        most = max(use.node.params["k"] for use in group)
        span = len(readers), len(readers) + len(group)
        searches.append((index, indices.add(inputs), len(inputs), most, node.params["p"], *span))
        for reader, _, offset, _ in group:
            settings = (reader.params[name] for name in ("k", "classes", "weighted"))
            readers.append((numbers.add(reader.arrays["targets"]), *settings, offset))
        visited = min(len(node.arrays["rows"]), 2 ** len(inputs) * 16)
        cost += 50.0 * most + 0.08 * len(inputs) * visited
    arrays = ints(searches), ints(readers), numbers.packed(), indices.packed()
    return Step(calling(_predict, *arrays, width=width, zeros=True), cost)


def _add_index(points: Floats, rows: Ints, numbers: Packer, indices: Packer) -> int:
    """Pack a search tree, and give the place of its header: row numbers, top level, each level."""
    levels = [numbers.add(panels(points, np.inf))]
    low = high = points
    while len(low) > LANES:
        starts = np.arange(0, len(low), LANES)
        low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        corners = np.stack([low, high], axis=2).reshape(len(low), -1)
        levels.append(numbers.add(panels(corners, np.inf)))
    return indices.add(ints([indices.add(rows), len(levels) - 1, *levels]))


@jit
def _predict(
    matrix: Floats, plan: Ints, readers: Ints, data: Floats, tables: Ints, out: Floats
) -> None:
    # One panel's distances, and a stack of the panels still to visit with their lower bounds.
    room = np.empty(LANES), np.empty(_DEEPEST * LANES), np.empty(_DEEPEST * LANES, np.int64)
    for index, reads, inputs, k, p, first, last in plan:
        sources, query = tables[reads : reads + inputs], np.empty(inputs)
        best = np.empty(k), np.empty(k, np.int64)
        for row in range(len(matrix)):
            gather(matrix, row, sources, query)
            _search(query, p, data, tables, index, room, best)
            for reader in range(first, last):
                _average(best, p, data, readers, reader, out, row)


@inline
def _average(
    best: Any, p: int, data: Floats, readers: Ints, reader: int, out: Floats, row: int
) -> None:
    distances, nearest = best
    targets, k, classes, weighted, offset = readers[reader]
    answer = out[row, offset : offset + max(classes, 1)]
    total = 0.0
    found = k if distances[k - 1] < np.inf else 0  # NaN has no neighbours, and gives NaN
    for rank in range(found):
        weight = 1.0
        if weighted and distances[0] == 0:  # exact matches take all the weight
            weight = 1.0 if distances[rank] == 0 else 0.0
        elif weighted:
            weight = 1 / (np.sqrt(distances[rank]) if p == 2 else distances[rank])
        target = data[targets + nearest[rank]]
        answer[int(target) if classes else 0] += weight if classes else weight * target
        total += weight
    for place in range(len(answer)):
        answer[place] /= total


@inline
def _search(
    query: Floats, p: int, data: Floats, tables: Ints, index: int, room: Any, best: Any
) -> None:
    """Fill `best` with the closest points' distances ** p, and with their row numbers."""
    distances, nearest = best
    found, bounds, stack = room
    for rank in range(len(nearest)):
        distances[rank] = np.inf
    reach = _FAR
    bounds[0], stack[0], height = 0.0, tables[index + 1], 1
    while height:
        height -= 1
        if bounds[height] > reach:
            continue
        panel, level = stack[height] >> 4, stack[height] & 15
        gaps = _panel_distances(query, p, data, tables[index + 2 + level], panel, level > 0)
        store(found, 0, gaps)
        close, bottom = at_most(gaps, reach), height
        while close:
            lane = trailing_zeros(close)
            close &= close - 1
            child = panel * LANES + lane
            if level == 0:
                _keep_if_nearer(found[lane], tables[tables[index] + child], distances, nearest)
                reach = min(reach, distances[-1])
                continue
            place = height  # the closest box ends on top
            while place > bottom and bounds[place - 1] < found[lane]:
                bounds[place], stack[place] = bounds[place - 1], stack[place - 1]
                place -= 1
            bounds[place], stack[place] = found[lane], child << 4 | level - 1
            height += 1


@inline
def _panel_distances(
    query: Floats, p: int, data: Floats, start: int, panel: int, boxes: bool
) -> Any:
    """To 16 points or boxes. Both use one sum, so rounding never puts a box past its points."""
    result = splat(0.0)
    stride = 2 * LANES if boxes else LANES
    for feature in range(len(query)):
        place = start + (panel * len(query) + feature) * stride
        gap = load(data, place) - query[feature]
        if boxes:
            gap = at_least(at_least(gap, splat(query[feature]) - load(data, place + LANES)), 0.0)
        result = fma(gap, gap, result) if p == 2 else result + magnitude(gap)
    return result


@inline
def _keep_if_nearer(distance: float, row: int, distances: Floats, nearest: Ints) -> None:
    place = last = len(nearest)
    while place > 0 and (
        distance < distances[place - 1]
        or (distance == distances[place - 1] and row < nearest[place - 1])
    ):
        place -= 1
        if place + 1 < last:
            distances[place + 1], nearest[place + 1] = distances[place], nearest[place]
    if place < last:
        distances[place], nearest[place] = distance, row


NEIGHBOURS = Op(_validate, _fuse)
