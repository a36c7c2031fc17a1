"""What the boosting libraries share: a sum of trees, its categories, and its link.

Each library has its own rules for categories, and for numbers that stand for a missing value. All
of them become a tree's `ranges`: the sorted points at which a split changes sides. A value goes
right if an odd number of them lie below it.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .... import engine
from ....arrays import Array, Bools, Floats
from ....engine import Node, Tree
from ....errors import InputError, UnsupportedError
from ..column_tracking import TrackedColumn, TrackedColumns, mark_cuts, mark_splits, read_numbers
from ..converter import ARGMAX, BOTH_SIDES, Predictor, compiler_of

_LARGEST_LANDMARK = 1e38  # a split that parts missing values from all others lies beyond this


def from_library(name: str) -> Callable[[Any], bool]:
    """A test for a library's objects, subclasses included, that does not import the library."""
    return lambda model: any(kind.__module__.split(".")[0] == name for kind in type(model).__mro__)


def refuse_subclass(model: Any, kinds: Iterable[type]) -> None:
    """Refuse a model whose exact class is none of these."""
    compiler_of(model, dict.fromkeys(kinds, type))


def set_bits(words: Array) -> Array:
    """The members of a set that is stored as 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def category_ranges(codes: Array, below: Callable[[Floats], Floats]) -> Floats:
    """The points that send these codes right. `below` gives the largest value under each code."""
    return below(np.setxor1d(codes, codes + 1).astype(np.float64))


def with_missing(tree: Tree, low: float, high: float, nodes: Bools) -> Tree:
    """The same tree, in which these nodes send values in (low, high] the way of missing ones."""
    ranges = dict(tree.ranges or {})
    thresholds, missing_left = np.asarray(tree.threshold), np.asarray(tree.missing_left)
    for node in np.flatnonzero(nodes).tolist():
        own = np.asarray(ranges.get(node, thresholds[node : node + 1]))
        points = np.union1d(own, [low, high])
        right = np.searchsorted(own, points, "right") % 2  # just above each point
        right[(low <= points) & (points < high)] = not missing_left[node]
        changed = points[np.diff(right, prepend=0) != 0]
        if not np.array_equal(changed, own):
            ranges[node] = changed
    return tree._replace(ranges=ranges)


def sum_of_trees(
    fitted: Sequence[Tree],
    columns: TrackedColumns,
    base: Floats,
    outputs: ArrayLike,
    learned: Callable[[float], float],
) -> Node:
    """base + the sum of the trees, where tree t adds to the columns from outputs[t] on.

    `learned` is as in `mark_splits`.
    """
    if not fitted:
        raise InputError("the model has no trees, so there is nothing to serve")
    mark_cuts(columns)
    for tree in fitted:
        inner = _checked_splits(tree, len(columns))
        feature, threshold = np.asarray(tree.feature), np.array(tree.threshold)
        for node, points in (tree.ranges or {}).items():
            threshold[node] = np.resize(points, node + 1)[node]  # one point, varied between nodes
        inner &= np.abs(threshold) < _LARGEST_LANDMARK
        mark_splits(columns, feature, threshold, inner, learned)
    return engine.trees(fitted, float32=False, base=base, outputs=outputs)


def _checked_splits(tree: Tree, width: int) -> Array:
    """Which nodes split. A damaged file must not get as far as a kernel, which checks nothing."""
    left, right, feature = np.asarray(tree.left), np.asarray(tree.right), np.asarray(tree.feature)
    inner = left >= 0
    children = np.concatenate([left[inner], right[inner]])
    if not (
        {len(np.asarray(field)) for field in tree[:-1] if field is not None} == {len(left)}
        and np.isin(children, np.arange(1, len(left))).all()
        and len(np.unique(children)) == len(children)
        and ((feature[inner] >= 0) & (feature[inner] < width)).all()
    ):
        raise InputError("the model is damaged: the nodes of one of its trees do not form a tree")
    return inner


def read_codes(
    columns: TrackedColumns, categories: dict[int, list[Any]], *, closed: bool, rounds: bool
) -> tuple[list[Node], TrackedColumns]:
    """What trees read: each pandas category as its place in `categories`, and numbers as they are.

    An unseen category becomes NaN or, if `closed`, is refused. Gives no node if none is needed.
    `rounds` says whether the trees round their inputs to float32.
    """
    read_numbers(
        [column for at, column in enumerate(columns) if at not in categories],
        nan=True,
        rounds=rounds,
    )
    if not categories:
        return [], columns
    nodes, read = [engine.columns([at]) for at in range(len(columns))], list(columns)
    for at, known in categories.items():
        keys = _keys_of(columns[at], known, closed)
        codes = engine.encode(keys, [0] * (len(keys) + 2), [*range(len(keys)), np.nan, np.nan], 1)
        nodes[at], read[at] = engine.chain(nodes[at], codes), TrackedColumn()
    return [engine.concat(*nodes)], read


def _keys_of(column: TrackedColumn, known: list[Any], closed: bool) -> list[float]:
    """The numbers that stand for the categories in the encoded matrix."""
    source = column.source
    if source is None or not column.raw or column.text_fills:
        raise UnsupportedError("a pandas category that an earlier step makes is not supported")
    source.closed |= closed
    known = known or [""]  # The column was empty when the model was fitted.
    if not source.categorical or isinstance(known[0], np.integer):  # XGBoost needs its exact type.
        source.categorical = type(known[0])
    if all(isinstance(value, str) for value in known):
        return [source.code(value) for value in known]
    if not all(isinstance(value, Real) and abs(float(value)) < 2**53 for value in known):
        raise UnsupportedError(
            f"the categories of column {source.name!r} must be all text, or all numbers below 2**53"
        )
    source.numeric, source.boolean = True, isinstance(known[0], bool)
    source.levels.update(map(float, known))
    return [float(value) for value in known]


def boosted(
    kind: str, raw: Node, width: int, link: Sequence[Node], classes: Array | None, **params: Any
) -> Predictor:
    """`link` turns the sum of the trees into a value, or margins into probabilities."""
    if classes is None:
        return Predictor(kind, engine.chain(raw, *link), params=params)
    margins = engine.chain(raw, BOTH_SIDES) if width == 1 else raw
    choice, probabilities = engine.chain(margins, ARGMAX), engine.chain(margins, *link)
    return Predictor(kind, choice, classes, probabilities, margins, raw, params)


def ask(
    model: Any, rows: Any, classes: Array | None, **options: Any
) -> tuple[Array | None, Floats]:
    """The original's labels and scores. `options` go to a model that has only `predict`."""
    with warnings.catch_warnings(action="ignore"):
        if hasattr(model, "predict_proba"):
            return np.ravel(model.predict(rows)), model.predict_proba(rows)
        scores = np.asarray(model.predict(rows, **options), np.float64)
    scores = scores.reshape(len(scores), -1)
    if classes is None:
        return None, scores
    scores = np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores
    return classes[scores.argmax(axis=1)], scores
