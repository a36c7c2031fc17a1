"""The `neighbours` node: the mean target, or the class shares, of the k nearest stored rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from .jit import inline, jit
from .lanes import gather
from .nearest import add_index, room_to_search, search, spatial_order
from .node import Job, Kind, Node, Packer, Step, digest, floats, ints, within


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
    rows = spatial_order(points)  # any order gives the same answers; this one is quick to search
    params = {"k": int(k), "classes": int(classes), "weighted": int(weighted), "p": int(p)}
    arrays = {"points": points[rows], "rows": rows, "targets": floats(targets)}
    return Node("neighbours", params, arrays)


def _measure(node: Node, inputs: int) -> int:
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


def _fuse(jobs: Sequence[Job], width: int) -> Step:
    """Nodes with the same points and inputs share one search, for the largest k among them."""
    groups: dict[tuple[bytes, bytes, bytes, int], list[Job]] = {}
    for job in jobs:
        points, rows = job.node.arrays["points"], job.node.arrays["rows"]
        key = digest(points), digest(rows), job.inputs.tobytes(), job.node.params["p"]
        groups.setdefault(key, []).append(job)
    numbers, indices = Packer(np.float64), Packer(np.int64)
    searches, readers, cost = [], list[tuple[int, ...]](), 0.0
    for group in groups.values():
        node, inputs, _, _ = group[0]
        index = add_index(node.arrays["points"], node.arrays["rows"], numbers, indices)
        most = max(job.node.params["k"] for job in group)
        span = len(readers), len(readers) + len(group)
        searches.append((index, indices.add(inputs), len(inputs), most, node.params["p"], *span))
        for reader, _, offset, _ in group:
            settings = (reader.params[name] for name in ("k", "classes", "weighted"))
            readers.append((numbers.add(reader.arrays["targets"]), *settings, offset))
        cost += 50.0 * most + 0.08 * len(inputs) * min(
            len(node.arrays["rows"]), 2 ** len(inputs) * 16
        )
    plan, outputs, data, tables = ints(searches), ints(readers), numbers.packed(), indices.packed()

    def run(matrix: Floats) -> Floats:
        out = np.zeros((len(matrix), width))
        _consult(matrix, plan, outputs, data, tables, out)
        return out

    return Step(run, cost)


@jit
def _consult(
    matrix: Floats, plan: Ints, readers: Ints, data: Floats, tables: Ints, out: Floats
) -> None:
    room = room_to_search()
    for index, reads, inputs, k, p, first, last in plan:
        sources, query = tables[reads : reads + inputs], np.empty(inputs)
        distances, nearest = np.empty(k), np.empty(k, np.int64)
        for row in range(len(matrix)):
            gather(matrix, row, sources, query)
            search(query, p, data, tables, index, room, distances, nearest)
            for reader in range(first, last):
                _average(distances, nearest, p, data, readers, reader, out, row)


@inline
def _average(
    distances: Floats,
    nearest: Ints,
    p: int,
    data: Floats,
    readers: Ints,
    reader: int,
    out: Floats,
    row: int,
) -> None:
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


NEIGHBOURS = Kind(_measure, _fuse)
