"""Explanations against the libraries' own, and against the definition of a Shapley value."""

import itertools
import math
import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from asamblea import InputError, load
from asamblea.training import import_model, train

pytestmark = pytest.mark.filterwarnings("ignore::asamblea.InputWarning")


def table(seed, classes=0, numbers=12, rows=400, gaps=True):
    random = np.random.default_rng(seed)
    values, codes = random.normal(size=(rows, numbers)), random.integers(0, 7, (2, rows))
    y = values[:, 0] * values[:, 1] + values.sum(axis=1) / 2 + codes[0] % 3 * (codes[1] % 2)
    values[random.random(values.shape) < 0.1 * gaps] = np.nan
    frame = pd.DataFrame(values).add_prefix("x")
    for name, own in zip(("city", "plan"), codes, strict=True):
        frame[name] = pd.Categorical(np.array(list("abcdefg"))[own])
    return frame, y.argsort().argsort() * classes // rows if classes else y


def fit_lightgbm(frame, y, classes, depth):
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    small = {"min_child_samples": 1, "min_data_per_group": 2, "verbose": -1, "n_jobs": 1}
    fitted = kind(n_estimators=4, max_depth=depth, num_leaves=200, **small).fit(frame, y)
    return fitted, fitted.predict(frame, pred_contrib=True), 1e-10


def fit_xgboost(frame, y, classes, depth):
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    fitted = kind(n_estimators=4, max_depth=depth, enable_categorical=True, n_jobs=1).fit(frame, y)
    rows = xgboost.DMatrix(frame, enable_categorical=True)
    return fitted, fitted.get_booster().predict(rows, pred_contribs=True), 2e-5


def fit_catboost(frame, y, classes, depth):
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    pool = catboost.Pool(frame, y, cat_features=["city", "plan"])
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    fitted = kind(iterations=6, depth=min(depth, 7), **quiet).fit(pool)
    return fitted, fitted.get_feature_importance(pool, type="ShapValues", thread_count=1), 1e-9


def fit_sklearn(frame, y, classes, depth):
    del frame["city"], frame["plan"]
    kind = ensemble.RandomForestClassifier if classes else ensemble.HistGradientBoostingRegressor
    size = {"n_estimators" if classes else "max_iter": 3}
    fitted = kind(max_depth=depth, random_state=0, **size).fit(frame, y)
    found = shap.TreeExplainer(fitted)(frame)
    both = np.concatenate([found.values, found.base_values[:, None]], axis=1)
    return fitted, both.transpose(0, 2, 1) if classes else both, 1e-10


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("fit", [fit_lightgbm, fit_xgboost, fit_catboost, fit_sklearn])
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), depth=st.sampled_from([16, 1, 5]))
def test_exact_values_are_the_librarys_own(fit, classes, seed, depth):
    frame, y = table(seed, classes)
    fitted, theirs, tolerance = fit(frame, y, classes, depth)
    why = import_model(fitted).explain(frame)
    theirs = theirs.reshape(len(frame), -1, frame.shape[1] + 1)
    theirs = theirs[np.arange(len(frame)), why.labels if theirs.shape[1] > 1 else 0]
    used = frame.columns.get_indexer(why.features)
    scale = "probability" if fit is fit_sklearn else "log-odds"
    assert (why.method, why.scale) == ("exact", scale if classes else "value")
    np.testing.assert_allclose(why.contributions, theirs[:, used], rtol=0, atol=tolerance)
    np.testing.assert_allclose(why.baseline, theirs[:, -1], rtol=0, atol=tolerance)


def by_definition(worth, players):
    found = np.zeros(players)
    for known in itertools.product((False, True), repeat=players):
        value, size = worth(np.array(known)), sum(known)
        for player, inside in enumerate(known):
            share = 1 / players / math.comb(players - 1, size - inside)
            found[player] += value * share * (1 if inside else -1)
    return found


def test_one_hot_columns_are_one_player():
    frame, y = table(0, numbers=2, gaps=False)
    encoder = make_column_transformer((OneHotEncoder(), ["city", "plan"]), remainder="passthrough")
    encoder.set_params(sparse_threshold=0)
    fitted = make_pipeline(encoder, DecisionTreeRegressor(max_depth=9)).fit(frame, y)
    tree, owners = fitted[-1].tree_, [2] * 7 + [3] * 7 + [0, 1]

    def mean(row, known, node=0):
        children = tree.children_left[node], tree.children_right[node]
        if children[0] < 0:
            return tree.value[node].item()
        if known[owners[tree.feature[node]]]:
            return mean(row, known, children[int(row[tree.feature[node]] > tree.threshold[node])])
        sizes = tree.n_node_samples
        return sum(sizes[child] * mean(row, known, child) for child in children) / sizes[node]

    why = import_model(fitted).explain(frame[:5])
    for row, found in zip(encoder.transform(frame[:5]), why.contributions, strict=True):
        expected = by_definition(lambda known, row=row: mean(row, known), 4)
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("rule", ["vote", "sum"])
def test_a_trained_bag_adds_up_to_its_score(rule):
    frame, y = table(1, 3, numbers=3)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(y * 40 + frame.index % 90, "D")
    model = train(frame.assign(y=y), "y", recipe="bagged-trees", members=7, jobs=1)
    why = model.explain(frame, rule=rule, label=2, top=6)
    scores = model.votes(frame) == 2 if rule == "vote" else model.scores(frame)[..., 2]
    assert (why.method, why.scale, why.features) == ("exact", "score", list(frame))
    np.testing.assert_allclose(why.output, scores.mean(axis=1), atol=1e-12)
    assert {one["feature"]: one["value"] for one in why.reasons[0]}["day"] == str(frame.day[0])
    sizes = [abs(one["contribution"]) for one in why.reasons[0]]
    assert sizes == sorted(np.abs(why.contributions[0]), reverse=True)
    alone = pickle.loads(pickle.dumps(model)).explain(frame[77:78], rule=rule, label=2)
    assert np.array_equal(alone.contributions[0], why.contributions[77])


@pytest.mark.parametrize(("classes", "numbers"), [(0, 2), (2, 2), (0, 5), (3, 5)])
def test_sampled_values_are_within_their_errors_of_the_definition(classes, numbers):
    frame, y = table(2, classes, numbers)
    model = train(frame.assign(y=y), "y", recipe="bagged-svm", members=2, jobs=1)
    why, matrix = model.explain(frame[:8]), model.schema.encode(frame[:8]).matrix
    background = model.schema.draw(3000, np.random.default_rng(9))

    def answer(rows, at):
        found = model.ensemble
        return found.predict_proba(rows)[:, why.labels[at]] if classes else found.predict(rows)

    def exactly(at):
        return by_definition(
            lambda known: answer(np.where(known, matrix[at], background), at).mean(), numbers + 2
        )

    assert (why.method, why.scale) == ("sampled", "probability" if classes else "value")
    np.testing.assert_allclose(why.output, [answer(matrix, at)[at] for at in range(8)], atol=1e-12)
    expected = np.array([exactly(at) for at in range(8)])
    distances = (why.contributions - expected) / why.standard_errors
    assert 0.3 < np.sqrt(np.square(distances).mean()) < 1.6
    assert why.standard_errors.mean() < 0.25 * np.abs(expected).mean()
    alone = pickle.loads(pickle.dumps(model)).explain(frame[5:6])
    assert np.array_equal(alone.contributions[0], why.contributions[5])


def test_over_a_thousand_columns_are_sampled_in_bounded_memory():
    frame, y = table(0, numbers=1200, rows=50, gaps=False)
    frame = frame.drop(columns=["city", "plan"])
    fitted = Ridge().fit(frame, y)
    model = import_model(fitted, test=frame.assign(y=y), target="y")
    tracemalloc.start()
    why = model.explain(frame[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 130e6
    typical = model.schema.draw(4000, np.random.default_rng(1)).mean(axis=0)
    expected = fitted.coef_ * (frame.to_numpy()[0] - typical)
    gaps = np.abs(why.contributions[0] - expected)
    assert (gaps < 2 * why.standard_errors[0]).mean() > 0.9
    np.testing.assert_allclose(why.output, fitted.predict(frame[:1]))


def test_trees_on_mixed_columns_are_sampled_and_need_rows():
    frame, y = table(3, numbers=3, gaps=False)
    frame = frame.select_dtypes("number")
    fitted = make_pipeline(PCA(), DecisionTreeRegressor(max_depth=3)).fit(frame, y)
    model = import_model(fitted, test=frame.assign(y=y), target="y")
    assert model.explain(frame[:1]).method == "sampled"
    with pytest.raises(InputError, match="import it again with some labelled rows"):
        replace(model, schema=model.schema.model_copy(update={"profile": None})).explain(frame)


def test_a_tree_of_one_leaf_has_only_a_baseline():
    why = import_model(DecisionTreeRegressor().fit([[0], [1]], [3, 3])).explain([[5]])
    assert (why.baseline.tolist(), why.contributions.tolist()) == ([3], [[0]])


@pytest.mark.parametrize(
    ("recipe", "method"), [("bagged-trees", "exact"), ("bagged-svm", "sampled")]
)
def test_a_texts_words_count_as_one_column(recipe, method):
    random = np.random.default_rng(0)
    good, words = random.random(300) < 0.5, [f"word{at}" for at in range(60)]
    texts = [" ".join([*random.choice(words, 6), "fine" if one else "awful"]) for one in good]
    frame = pd.DataFrame({"review": texts, "price": random.random(300), "good": good})
    model = train(frame, "good", recipe=recipe, members=3, jobs=1)
    why = model.explain(frame[:20], label=True, top=1)
    assert (why.method, why.features) == (method, ["review", "price"])
    assert why.contributions[good[:20], 0].min() > why.contributions[~good[:20], 0].max()


def test_a_model_of_the_earlier_release_names_the_step_that_it_needs():
    model = load(next(Path(__file__).parents[1].glob("runtime/released/format-1/band/*.joblib")))
    with pytest.raises(InputError, match="Train it again"):
        model.explain([model.schema.example()])
