"""Trees store the training weight that reached each node, with scikit-learn's as the oracle."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from asamblea import ArtifactError, engine, load
from asamblea.training import from_sklearn
from asamblea.training.convert.sklearn.estimators import compile_member
from asamblea.training.estimators.cart import Cart

RANDOM = np.random.default_rng(0)
ROWS = np.column_stack([RANDOM.integers(5, size=900), RANDOM.normal(size=(900, 2))])
VALUES = ROWS[:, 0] % 2 + ROWS[:, 1] + RANDOM.normal(size=900)
LABELS = np.digitize(VALUES, [0, 1])
WEIGHTS = {"none": None, "fractions": RANDOM.uniform(0.1, 3, 900)}


def reloaded(model, folder):
    model.save(folder, "m")
    return load("m", folder)


def tree_nodes(node):
    own = [node] if node.kind in ("trees", "ranges") else []
    return own + [found for child in node.children for found in tree_nodes(child)]


def depth_first(cover, left, right, at=0):
    below = (left[at], right[at]) if left[at] > 0 else ()
    return [cover[at], *(one for child in below for one in depth_first(cover, left, right, child))]


def ours(scores):
    return [
        depth_first(engine.covers(node), node.arrays["left"], node.arrays["left"] + 1, root)
        for node in tree_nodes(scores)
        for root in range(len(node.arrays["outputs"]))
    ]


def theirs(estimator):
    if hasattr(estimator, "_predictors"):
        tables = [tree.nodes for stage in estimator._predictors for tree in stage]
        return [depth_first(nodes["count"], nodes["left"], nodes["right"]) for nodes in tables]
    if hasattr(estimator, "tree_"):
        tree = estimator.tree_
        return [depth_first(tree.weighted_n_node_samples, tree.children_left, tree.children_right)]
    parts = estimator.estimators_
    return [tree for part in getattr(parts, "flat", parts) for tree in theirs(part)]


def assert_same_covers(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(ccp_alpha=0.003),
        ensemble.RandomForestClassifier(3, class_weight="balanced"),
        ensemble.ExtraTreesRegressor(3),
        ensemble.BaggingRegressor(n_estimators=3, max_features=2),
        ensemble.GradientBoostingClassifier(n_estimators=3, subsample=0.8),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3, categorical_features=[0]),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_imported_model_keeps_its_covers_through_save_and_load(estimator, weights, tmp_path):
    targets = LABELS if "Classifier" in type(estimator).__name__ else VALUES
    estimator.set_params(random_state=0).fit(ROWS, targets, sample_weight=WEIGHTS[weights])
    members = reloaded(from_sklearn(estimator), tmp_path).ensemble.members
    assert_same_covers([tree for one in members for tree in ours(one.scores)], theirs(estimator))


@pytest.mark.parametrize(
    ("leaf_rows", "weights", "dtype"),
    [(20, "none", np.uint8), (300, "none", np.int32), (20, "fractions", np.float64)],
)
def test_our_tree_stores_the_same_covers_in_the_smallest_exact_type(leaf_rows, weights, dtype):
    cart = Cart(min_samples_leaf=leaf_rows).fit(ROWS, VALUES, WEIGHTS[weights])
    oracle = DecisionTreeRegressor(min_samples_leaf=leaf_rows).fit(ROWS, VALUES, WEIGHTS[weights])
    scores = compile_member(cart, "tree", classes=0).scores
    assert_same_covers(ours(scores), theirs(oracle))
    assert scores.arrays["cover"].dtype == dtype
    assert len(scores.arrays["cover"]) == oracle.get_n_leaves()


def test_votes_and_scores_share_their_splits_and_covers_in_the_file(tmp_path):
    model = from_sklearn(DecisionTreeClassifier(max_depth=3).fit(ROWS, LABELS))
    (member,) = reloaded(model, tmp_path).ensemble.members
    assert all(member.vote.arrays[n] is member.scores.arrays[n] for n in ("left", "cover"))


def stump(cover):
    return engine.Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0.0] * 3, [0] * 3, [0, 1, 2.0], cover)


@pytest.mark.parametrize("unusable", [None, [1, 2, -1]])
def test_trees_without_usable_covers_answer_all_the_same(unusable):
    node = engine.trees([stump([3, 1, 2]), stump(unusable)], float32=False)
    assert engine.covers(node) is None
    assert engine.run(node, np.array([[-1.0], [1.0]])).tolist() == [[2], [4]]


@pytest.mark.parametrize("wrong", [[1.0], [[1.0, 2]], [1, 2], [1, -2.0], [1, np.nan], [np.inf, 1]])
def test_a_damaged_cover_is_refused(wrong):
    node = engine.trees([stump([3, 1, 2])], float32=False)
    with pytest.raises(ArtifactError, match="cover"):
        engine.run(replace(node, arrays={**node.arrays, "cover": np.array(wrong)}), ROWS)
