"""Gradient boosting, exact and on histograms: trees, then a link."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import dummy, ensemble
from sklearn.base import is_classifier

from ... import engine
from ...arrays import Array, Bools, Floats
from ...engine import Node, Tree
from ...engine.binned import BINS, binned_trees
from .encoders import compile_encoder
from .lanes import Lanes, mark_splits, read_numbers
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
    base, outputs = estimator._baseline_prediction.ravel(), np.tile(np.arange(width), stages)
    if estimator.is_categorical_ is None:
        read_numbers(site.lanes, nan=True)
        grown = [_histogram_tree(tree.nodes, site.lanes) for tree in fitted]
        raw = engine.trees(grown, float32=False, base=base, outputs=outputs)
    else:
        before, lanes = _codes_first(estimator, site.lanes)
        raw = engine.chain(before, binned_trees(*_on_bins(estimator, fitted, lanes), base, outputs))
    return _linked(estimator, raw, stages, second_on_zero=False)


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


def _codes_first(estimator: Any, lanes: Lanes) -> tuple[Node, Lanes]:
    """What the trees read: each category as its code, or NaN if unseen, and then the numbers."""
    categorical = np.flatnonzero(estimator.is_categorical_).tolist()
    numeric = np.flatnonzero(~estimator.is_categorical_).tolist()
    encoder = estimator._preprocessor.named_transformers_["encoder"]
    encode, coded = compile_encoder(encoder, [lanes[column] for column in categorical])
    numbers = [lanes[column] for column in numeric]
    read_numbers(numbers, nan=True)
    codes = engine.chain(engine.columns(categorical), encode)
    return engine.concat(codes, engine.columns(numeric)), [*coded, *numbers]


def _on_bins(estimator: Any, fitted: list[Any], lanes: Lanes) -> tuple[list[Tree], Floats, Bools]:
    """Every split as the set of bins that go right. A category's bin is its code."""
    nodes = np.concatenate([tree.nodes for tree in fitted])
    inner, categorical = nodes["is_leaf"] == 0, nodes["is_categorical"] == 1
    edges = np.full((len(lanes), BINS - 1), np.inf)
    right = np.zeros((len(nodes), BINS), bool)
    for feature, coded in enumerate(estimator._is_categorical_remapped):
        splits = inner & (nodes["feature_idx"] == feature)
        thresholds = nodes["num_threshold"][splits]
        used = np.arange(BINS - 2) if coded else np.unique(thresholds[np.isfinite(thresholds)])
        if len(used) > BINS - 2:
            raise refuse(estimator, "categories and a warm start on other data")
        edges[feature, : len(used)] = used
        right[splits] = np.arange(BINS) > np.searchsorted(used, thresholds)[:, None]
    left_codes = [
        tree.raw_left_cat_bitsets[tree.nodes["bitset_idx"][tree.nodes["is_categorical"] == 1]]
        for tree in fitted
    ]
    left_bytes = np.concatenate(left_codes).astype("<u4").view(np.uint8)
    right[categorical] = np.unpackbits(~left_bytes, axis=1, bitorder="little")
    right[:, -1] = nodes["missing_go_to_left"] == 0

    rows = np.split(np.arange(len(nodes)), np.cumsum([len(tree.nodes) for tree in fitted])[:-1])
    grown = [
        _histogram_tree(tree.nodes, lanes)._replace(threshold=own.astype(np.float64))
        for tree, own in zip(fitted, rows, strict=True)
    ]
    return grown, edges, right


COMPILERS: dict[type, Compile] = {
    ensemble.GradientBoostingClassifier: compile_exact,
    ensemble.GradientBoostingRegressor: compile_exact,
    ensemble.HistGradientBoostingClassifier: compile_histogram,
    ensemble.HistGradientBoostingRegressor: compile_histogram,
}
