"""Gradient boosting, exact and on histograms: trees, then a link."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import dummy, ensemble
from sklearn.base import is_classifier

from ... import engine
from ...arrays import Array, Floats, Ints
from ...engine import Node, Tree
from .encoders import compile_encoder
from .lanes import Lane, Lanes, mark_splits, read_numbers
from .linear import inverse_link
from .predictor import Compile, Predictor, Site, by_decision, logistic, settings, with_link
from .refusal import refuse
from .trees import tree_arrays

KIND = "boosting"
SETTINGS = ("loss", "learning_rate", "max_depth", "max_leaf_nodes", "min_samples_leaf")


def compile_exact(estimator: Any, site: Site) -> Predictor:
    start = estimator.init_
    constant = type(start) in (dummy.DummyClassifier, dummy.DummyRegressor)
    if start != "zero" and not (constant and start.strategy != "stratified"):
        raise refuse(estimator, f"init={type(start).__name__}")
    read_numbers(site.lanes, nan=False)
    stages, width = estimator.estimators_.shape
    grown = [
        tree_arrays(tree, site.lanes, estimator.learning_rate * tree.tree_.value[:, 0, :])
        for tree in estimator.estimators_.ravel()
    ]
    base = estimator._raw_predict_init(np.zeros((1, len(site.lanes)), np.float32))[0]
    raw = engine.trees(grown, float32=True, base=base, outputs=np.tile(np.arange(width), stages))
    predictor = _linked(estimator, raw, stages, second_on_zero=True)
    if estimator.loss == "exponential":
        return with_link(predictor, engine.scale(0.0, 0.5), engine.link("sigmoid"))
    return predictor


def compile_histogram(estimator: Any, site: Site) -> Predictor:
    stages, width = len(estimator._predictors), estimator.n_trees_per_iteration_
    fitted = [tree for stage in estimator._predictors for tree in stage]
    if estimator.is_categorical_ is None:
        before, lanes, tables = None, site.lanes, [tree.nodes for tree in fitted]
    else:
        before, lanes, tables = _without_categories(estimator, fitted, site.lanes)
    read_numbers(lanes, nan=True)
    raw = engine.trees(
        [_histogram_tree(nodes, lanes) for nodes in tables],
        float32=False,
        base=estimator._baseline_prediction.ravel(),
        outputs=np.tile(np.arange(width), stages),
    )
    return _linked(estimator, raw, stages, second_on_zero=False).after(before)


def _linked(estimator: Any, raw: Node, stages: int, *, second_on_zero: bool) -> Predictor:
    params = {"stages": stages, **settings(estimator, *SETTINGS)}
    if not is_classifier(estimator):
        return Predictor(KIND, engine.chain(raw, *inverse_link(estimator._loss)), params=params)
    classes = estimator.classes_
    if len(classes) == 1:
        return Predictor(KIND, engine.constant([0.0]), classes)
    predictor = by_decision(KIND, classes, raw, second_on_zero=second_on_zero)
    return replace(with_link(predictor, logistic(classes)), params=params)


def _histogram_tree(nodes: Array, lanes: Lanes) -> Tree:
    inner = nodes["is_leaf"] == 0
    left, right = (np.where(inner, nodes[side].astype(np.int64), -1) for side in ("left", "right"))
    feature, threshold = nodes["feature_idx"], nodes["num_threshold"]
    mark_splits(lanes, feature, threshold, inner)
    missing_left = nodes["missing_go_to_left"]
    return Tree(left, right, feature, threshold, missing_left, nodes["value"][:, None])


def _without_categories(
    estimator: Any, fitted: list[Any], lanes: Lanes
) -> tuple[Node, Lanes, list[Array]]:
    """Give each distinct split on categories a 0/1 column, so that every split is a threshold.

    scikit-learn's trees read the category codes first and the numbers after them. Ours read the
    numbers, then the new columns.
    """
    categorical = np.flatnonzero(estimator.is_categorical_)
    numeric = np.flatnonzero(~estimator.is_categorical_)
    encoder = estimator._preprocessor.named_transformers_["encoder"]
    encode, _ = compile_encoder(encoder, [lanes[column] for column in categorical])
    codes = engine.chain(engine.columns(categorical), encode)

    ends = np.cumsum([len(tree.nodes) for tree in fitted])
    nodes = np.concatenate([tree.nodes for tree in fitted])
    inner = nodes["is_leaf"] == 0
    splits = np.flatnonzero(inner & (nodes["is_categorical"] == 1))
    owners = np.searchsorted(ends, splits, side="right")
    bitsets = [
        fitted[owner].raw_left_cat_bitsets[nodes["bitset_idx"][split]]
        for owner, split in zip(owners, splits, strict=True)
    ]
    features = nodes["feature_idx"][splits]
    nodes["feature_idx"][inner] -= len(categorical)

    parts, width = [engine.columns(numeric)] if len(numeric) else [], len(numeric)
    for feature in np.unique(features):
        chosen = np.flatnonzero(features == feature)
        left = _bits(np.array([bitsets[i] for i in chosen]), len(encoder.categories_[feature]))
        left = np.column_stack([left, nodes["missing_go_to_left"][splits[chosen]]])
        distinct, which = np.unique(left, axis=0, return_inverse=True)
        parts.append(engine.chain(codes, _rows_by_code(feature, 1.0 - distinct.T)))
        nodes["feature_idx"][splits[chosen]] = width + which
        nodes["num_threshold"][splits[chosen]] = 0.5
        width += len(distinct)
    before = engine.concat(*parts) if parts else engine.constant([0.0])
    lanes = [lanes[column] for column in numeric] + [Lane()] * (width - len(numeric))
    return before, lanes, np.split(nodes, ends[:-1])


def _bits(bitsets: Array, count: int) -> Array:
    codes = np.arange(count)
    return np.asarray((bitsets[:, codes // 32] >> (codes % 32)) & 1)


def _rows_by_code(feature: int, table: Floats) -> Node:
    """A balanced tree that answers `table[code]`, and the table's last row for NaN."""
    count = len(table)
    spans = [(0, count)]
    children: Ints = np.full(2 * count - 1, -1)
    threshold = np.zeros(2 * count - 1)
    for node, (low, high) in enumerate(spans):  # the list grows as it is walked
        if high - low > 1:
            middle = (low + high) // 2
            children[node], threshold[node] = len(spans), middle - 0.5
            spans += [(low, middle), (middle, high)]
    lookup = Tree(
        children,
        np.where(children < 0, -1, children + 1),
        np.full(len(spans), feature),
        threshold,
        np.zeros(len(spans), bool),
        table[[low for low, _ in spans]],
    )
    return engine.trees([lookup], float32=False)


COMPILERS: dict[type, Compile] = {
    ensemble.GradientBoostingClassifier: compile_exact,
    ensemble.GradientBoostingRegressor: compile_exact,
    ensemble.HistGradientBoostingClassifier: compile_histogram,
    ensemble.HistGradientBoostingRegressor: compile_histogram,
}
