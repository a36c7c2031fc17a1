"""The rows whose answer hangs on a tie, which rounding or search order may break either way."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ... import engine
from ...arrays import Bools, Floats
from ...engine import Node

TOLERANCE = 1e-9


def close(ours: Floats, theirs: Floats, tolerance: float = TOLERANCE) -> Bools:
    with np.errstate(invalid="ignore"):
        near = np.abs(ours - theirs) <= tolerance * np.maximum(1, np.abs(theirs))
    return np.asarray((near & np.isfinite(theirs)) | (ours == theirs))


def walk(node: Node, before: tuple[Node, ...] = ()) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Each node, with the chain that makes its input."""
    yield node, before
    for position, child in enumerate(node.children):
        earlier = node.children[:position] if node.kind == "chain" else ()
        yield from walk(child, before + earlier)


def tied(root: Node, matrix: Floats) -> Bools:
    """The rows on which some part of the node chooses between equals."""
    found = np.zeros(len(matrix), bool)
    choices = [
        (test, node, engine.chain(*before))
        for node, before in walk(root)
        if len(matrix) and (test := _TESTS.get((node.kind, node.params.get("name"))))
    ]
    inputs = engine.Program([feed for _, _, feed in choices], matrix.shape[1])(matrix)
    for (test, node, _), values in zip(choices, inputs, strict=True):
        found |= test(node, values)
    return found


def _top_two(_: Node, scores: Floats) -> Bools:
    top = np.sort(scores)[:, -2:]
    return np.asarray(close(top[:, 0], top[:, -1]) & (scores.shape[1] > 1))


def _level_pair(_: Node, margins: Floats) -> Bools:
    return np.asarray((np.abs(margins) <= TOLERANCE).any(axis=1))


def _last_neighbour(node: Node, queries: Floats) -> Bools:
    points, k = node.arrays["points"], node.params["k"]
    if k == len(points):
        return np.zeros(len(queries), bool)
    search = NearestNeighbors(n_neighbors=k + 1, algorithm="kd_tree", p=node.params["p"])
    distances, _ = search.fit(points).kneighbors(queries)
    return close(distances[:, k - 1], distances[:, k])


_TESTS: dict[tuple[str, str | None], Callable[[Node, Floats], Bools]] = {
    ("link", "argmax"): _top_two,
    ("neighbours", None): _last_neighbour,
    ("pairwise", "ranks"): _level_pair,
    ("pairwise", "votes"): _level_pair,
}
