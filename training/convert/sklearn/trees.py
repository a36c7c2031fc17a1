"""Decision trees, forests, and gradient boosting with exact or histogram splits."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier

from .... import engine
from ....arrays import Array
from ....engine import Node, Tree
from ...estimators.cart import Cart
from ..boosters.forest import category_ranges, set_bits
from ..column_tracking import FLOAT32, TrackedColumns, mark_cuts, mark_splits, read_numbers
from ..converter import (
    Compile,
    Composition,
    ConvertContext,
    Predictor,
    by_decision,
    by_probability,
    logistic,
    numbered,
    settings,
    unsupported,
    with_link,
)
from .encoders import compile_encoder
from .linear import inverse_link

# A tree with other fields, such as categorical splits, would be misread without any error.
_NODE_FIELDS = (
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
)
_MISSING_BIN = 255  # in histogram boosting, whose categories have the codes below it
_SETTINGS = ("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features")
_BOOSTING_SETTINGS = ("loss", "learning_rate", "max_depth", "max_leaf_nodes", "min_samples_leaf")


def _compile_tree(estimator: Any, context: ConvertContext) -> Predictor:
    classes, (fitted,) = _read_trees(estimator, [estimator], context)
    return _single_tree(fitted, classes, settings(estimator, *_SETTINGS))


def _compile_cart(estimator: Cart, context: ConvertContext) -> Predictor:
    return _single_tree(estimator.tree_, context.classes, {})


def _compile_forest(estimator: Any, context: ConvertContext) -> Predictor:
    classes, trees = _read_trees(estimator, estimator.estimators_, context)
    mean = engine.chain(engine.trees(trees, float32=True), engine.scale(0.0, len(trees)))
    params = settings(estimator, "n_estimators", *_SETTINGS)
    if classes is None:
        forest = Predictor("forest", mean, params=params)
    else:
        forest = by_probability("forest", classes, mean, **params)
    if not context.list_members:
        return forest
    members = numbered(
        [_single_tree(one, classes, settings(estimator, *_SETTINGS)) for one in trees]
    )
    return replace(forest, composition=Composition("mean" if classes is None else "sum", members))


def _single_tree(fitted: Tree, classes: Array | None, params: dict[str, Any]) -> Predictor:
    node = engine.trees([fitted], float32=True)
    if classes is None:
        return Predictor("tree", node, params=params)
    return Predictor("tree", engine.leaf_votes(node), classes, node, params=params)


def _read_trees(
    owner: Any, estimators: list[Any], context: ConvertContext
) -> tuple[Array | None, list[Tree]]:
    """Leaves get a column for each of the context's classes, so that all trees add in one pass."""
    columns = context.columns
    if any(column.source for column in columns):
        allowed = estimators[0].__sklearn_tags__().input_tags.allow_nan
        allowed &= not hasattr(owner, "_old_refuses_nan")
        allowed &= not any(column.sparse for column in columns)
        _read_rounded(columns, nan=allowed)
    own = getattr(owner, "classes_", None)
    classes = own if own is None or context.classes is None else context.classes
    trees = []
    for estimator in estimators:
        value = estimator.tree_.value[:, 0, :]
        if own is not None and classes is not None and len(classes) != len(own):
            seen, value = value, np.zeros((len(value), len(classes)))
            value[:, np.searchsorted(classes, own)] = seen
        trees.append(_read_tree(estimator, columns, value))
    return classes, trees


def _read_rounded(columns: TrackedColumns, *, nan: bool) -> None:
    """These trees round to float32, which hides the last bits of a float64 sum."""
    read_numbers(columns, nan=nan, rounds=True)
    mark_cuts([column for column in columns if column.dtype == FLOAT32])


def _read_tree(estimator: Any, columns: TrackedColumns, value: Array) -> Tree:
    """The estimator's splits, with `value[node, v]` at its leaves."""
    fitted = estimator.tree_
    if fitted.__getstate__()["nodes"].dtype.names != _NODE_FIELDS:
        raise unsupported(estimator, "this scikit-learn's kind of tree node")
    if fitted.n_outputs != 1:
        raise unsupported(estimator, "several targets")
    left, feature, threshold = fitted.children_left, fitted.feature, fitted.threshold
    mark_splits(columns, feature, threshold, left >= 0)
    right, missing_left = fitted.children_right, fitted.missing_go_to_left
    cover = fitted.weighted_n_node_samples
    return Tree(left, right, feature, threshold, missing_left, value, cover)


def _compile_boosting(estimator: Any, context: ConvertContext) -> Predictor:
    start = estimator.init_
    constant = type(start) in (dummy.DummyClassifier, dummy.DummyRegressor)
    if start != "zero" and not (constant and start.strategy != "stratified"):
        raise unsupported(estimator, f"init={type(start).__name__}")
    _read_rounded(context.columns, nan=False)
    stages, width = estimator.estimators_.shape
    trees = [
        _read_tree(tree, context.columns, estimator.learning_rate * tree.tree_.value[:, 0, :])
        for tree in estimator.estimators_.ravel()
    ]
    base = estimator._raw_predict_init(np.zeros((1, len(context.columns)), np.float32))[0]
    raw = engine.trees(trees, float32=True, base=base, outputs=np.tile(np.arange(width), stages))
    predictor = _boosted(estimator, raw, stages, second_on_zero=True)
    if estimator.loss == "exponential":
        return with_link(predictor, engine.scale(0.0, 0.5), engine.link("sigmoid"))
    return predictor


def _compile_histogram_boosting(estimator: Any, context: ConvertContext) -> Predictor:
    stages, width = len(estimator._predictors), estimator.n_trees_per_iteration_
    fitted = [tree for stage in estimator._predictors for tree in stage]
    base, outputs = estimator._baseline_prediction.ravel(), np.tile(np.arange(width), stages)
    mark_cuts(context.columns)
    before, columns = _codes_first(estimator, context.columns)
    trees = [_histogram_tree(tree, columns) for tree in fitted]
    raw = engine.chain(*before, engine.trees(trees, float32=False, base=base, outputs=outputs))
    return _boosted(estimator, raw, stages, second_on_zero=False)


def _boosted(estimator: Any, raw: Node, stages: int, *, second_on_zero: bool) -> Predictor:
    params = {"stages": stages, **settings(estimator, *_BOOSTING_SETTINGS)}
    if not is_classifier(estimator):
        return Predictor(
            "boosting", engine.chain(raw, *inverse_link(estimator._loss)), params=params
        )
    classes = estimator.classes_
    if len(classes) == 1:
        return Predictor("boosting", engine.constant([0.0]), classes)
    predictor = by_decision("boosting", classes, raw, second_on_zero=second_on_zero)
    return replace(with_link(predictor, logistic(classes)), params=params)


def _histogram_tree(fitted: Any, columns: TrackedColumns) -> Tree:
    nodes = fitted.nodes
    inner = nodes["is_leaf"] == 0
    left, right = (np.where(inner, nodes[side].astype(np.int64), -1) for side in ("left", "right"))
    feature, threshold = nodes["feature_idx"], nodes["num_threshold"]
    mark_splits(columns, feature, threshold, inner)
    missing_left, value = nodes["missing_go_to_left"], nodes["value"][:, None]
    ranges = {}
    for node in np.flatnonzero(nodes["is_categorical"]).tolist():
        left_codes = fitted.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        points = category_ranges(set_bits(~left_codes), lambda codes: codes - 1.0)
        ranges[node] = points[points < _MISSING_BIN - 1]  # No code lies beyond those.
    # These trees record only a count of rows, whatever their weights. shap uses that count too.
    return Tree(left, right, feature, threshold, missing_left, value, nodes["count"], ranges)


def _codes_first(estimator: Any, columns: TrackedColumns) -> tuple[list[Node], TrackedColumns]:
    """What the trees read: each category as its code, or NaN if unseen, and then the numbers."""
    if estimator.is_categorical_ is None:
        read_numbers(columns, nan=True)
        return [], columns
    categorical = np.flatnonzero(estimator.is_categorical_).tolist()
    numeric = np.flatnonzero(~estimator.is_categorical_).tolist()
    encoder = estimator._preprocessor.named_transformers_["encoder"]
    encode, coded = compile_encoder(encoder, [columns[at] for at in categorical])
    numbers = [columns[at] for at in numeric]
    read_numbers(numbers, nan=True)
    codes = engine.chain(engine.columns(categorical), encode)
    return [engine.concat(codes, engine.columns(numeric))], [*coded, *numbers]


HISTOGRAM_BOOSTING = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor

COMPILERS: dict[type, Compile] = {
    Cart: _compile_cart,
    tree.DecisionTreeClassifier: _compile_tree,
    tree.DecisionTreeRegressor: _compile_tree,
    tree.ExtraTreeClassifier: _compile_tree,
    tree.ExtraTreeRegressor: _compile_tree,
    ensemble.RandomForestClassifier: _compile_forest,
    ensemble.RandomForestRegressor: _compile_forest,
    ensemble.ExtraTreesClassifier: _compile_forest,
    ensemble.ExtraTreesRegressor: _compile_forest,
    ensemble.GradientBoostingClassifier: _compile_boosting,
    ensemble.GradientBoostingRegressor: _compile_boosting,
    **dict.fromkeys(HISTOGRAM_BOOSTING, _compile_histogram_boosting),
}
