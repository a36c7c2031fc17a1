"""Decision trees and forests."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, tree

from ... import engine
from ...arrays import Array
from ...engine import Tree
from ..learners.cart import Cart
from .lanes import Lanes, mark_splits, read_numbers
from .predictor import Committee, Compile, Predictor, Site, by_probability, numbered, settings
from .refusal import refuse

# A tree with other fields, such as categorical splits, would be misread without any error.
NODE_FIELDS = (
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
)
SETTINGS = ("criterion", "max_depth", "min_samples_split", "min_samples_leaf", "max_features")
FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)


def tree_arrays(estimator: Any, lanes: Lanes, value: Array) -> Tree:
    """The estimator's splits, with `value[node, v]` at its leaves."""
    fitted = estimator.tree_
    if tree._tree.NODE_DTYPE.names != NODE_FIELDS:
        raise refuse(estimator, "this scikit-learn's kind of tree node")
    if fitted.n_outputs != 1:
        raise refuse(estimator, "several targets")
    left, feature, threshold = fitted.children_left, fitted.feature, fitted.threshold
    mark_splits(lanes, feature, threshold, left >= 0)
    return Tree(left, fitted.children_right, feature, threshold, fitted.missing_go_to_left, value)


def compile_tree(estimator: Any, site: Site) -> Predictor:
    classes, (grown,) = _grow(estimator, [estimator], site)
    return _lone(grown, classes, settings(estimator, *SETTINGS))


def compile_cart(estimator: Cart, site: Site) -> Predictor:
    return _lone(estimator.tree_, site.classes, {})


def compile_forest(estimator: Any, site: Site) -> Predictor:
    classes, grown = _grow(estimator, estimator.estimators_, site)
    mean = engine.chain(engine.trees(grown, float32=True), engine.scale(0.0, len(grown)))
    params = settings(estimator, "n_estimators", *SETTINGS)
    if classes is None:
        forest = Predictor("forest", mean, params=params)
    else:
        forest = by_probability("forest", classes, mean, **params)
    if not site.opened:
        return forest
    members = numbered([_lone(one, classes, settings(estimator, *SETTINGS)) for one in grown])
    return replace(forest, committee=Committee("mean" if classes is None else "sum", members))


def _lone(grown: Tree, classes: Array | None, params: dict[str, Any]) -> Predictor:
    node = engine.trees([grown], float32=True)
    if classes is None:
        return Predictor("tree", node, params=params)
    return Predictor("tree", engine.leaf_votes(node), classes, node, params=params)


def _grow(owner: Any, estimators: list[Any], site: Site) -> tuple[Array | None, list[Tree]]:
    """Leaves get a column for each of the site's classes, so that any trees add up in one pass."""
    lanes = site.lanes
    if any(lane.source for lane in lanes):
        allowed = estimators[0].__sklearn_tags__().input_tags.allow_nan
        read_numbers(lanes, nan=allowed and not any(lane.sparse for lane in lanes))
    own = getattr(owner, "classes_", None)
    classes = own if own is None or site.classes is None else site.classes
    grown = []
    for estimator in estimators:
        value = estimator.tree_.value[:, 0, :]
        if own is not None and classes is not None and len(classes) != len(own):
            seen, value = value, np.zeros((len(value), len(classes)))
            value[:, np.searchsorted(classes, own)] = seen
        grown.append(tree_arrays(estimator, lanes, value))
    return classes, grown


COMPILERS: dict[type, Compile] = {
    Cart: compile_cart,
    tree.DecisionTreeClassifier: compile_tree,
    tree.DecisionTreeRegressor: compile_tree,
    tree.ExtraTreeClassifier: compile_tree,
    tree.ExtraTreeRegressor: compile_tree,
    **dict.fromkeys(FORESTS, compile_forest),
}
