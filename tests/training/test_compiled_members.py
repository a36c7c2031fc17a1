"""Compiled members, with the scikit-learn estimator that they came from as the oracle."""

import itertools

import numpy as np
import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from zoo import assert_close, fit, one_thread  # noqa: F401

from asamblea import engine, rules
from asamblea.ensemble import Ensemble, PredictOptions
from asamblea.training.convert.sklearn.estimators import compile_member
from asamblea.training.convert.sklearn.linear import REGRESSORS as LINEAR_REGRESSORS


def answers(estimator, rows, classes=0):
    member = compile_member(estimator, "m", classes=classes)
    votes, scores = engine.Program([member.vote, member.scores], rows.shape[1])(rows)
    return votes[:, 0], scores


def expected_scores(estimator, rows, classes):
    if hasattr(estimator, "predict_proba"):
        seen, scores = estimator.predict_proba(rows), np.zeros((len(rows), classes))
    else:
        seen, scores = np.clip(margins(estimator, rows), -1, 1), np.full((len(rows), classes), -1.0)
    scores[:, estimator.classes_] = seen
    return scores


def margins(estimator, rows):
    count = len(estimator.classes_)
    if count == 2:
        return np.outer(estimator.decision_function(rows), [-1, 1])
    if not hasattr(estimator, "support_"):
        return estimator.decision_function(rows)
    pairs = estimator._decision_function(rows).T
    smallest = np.full((count, len(rows)), np.inf)
    for (first, second), margin in zip(itertools.combinations(range(count), 2), pairs, strict=True):
        smallest[first] = np.minimum(smallest[first], margin)
        smallest[second] = np.minimum(smallest[second], -margin)
    return smallest.T


def bag(members, width, classes):
    return Ensemble(width, classes, tuple(members), dict(rules.plain(members, classes)), "vote")


@pytest.mark.parametrize("kind", [*zoo.CLASSIFIERS, "constant"])
@zoo.examples(8)
@given(data=st.data(), seed=zoo.seeds, seen=st.sampled_from([(0, 1), (1, 4), (0, 2, 3, 4)]))
def test_a_classifier_votes_and_scores_as_its_original(kind, data, seed, seen):
    estimator = data.draw(zoo.CLASSIFIERS.get(kind, zoo.CONSTANTS[True]))
    rows, targets = zoo.numbers(seed, len(seen))
    fit(estimator, rows, np.array(seen)[targets])
    rows = zoo.numbers(seed + 1, 0)[0] * 1.5
    votes, scores = answers(estimator, rows, max(seen) + 1)
    assert_close(scores, expected_scores(estimator, rows, max(seen) + 1), estimator)
    top = np.sort(scores, axis=1)
    rounding = (top[:, -1] - top[:, -2] < 1e-9) & (kind == "calibrated")
    assert ((votes == estimator.predict(rows)) | rounding).all()


@pytest.mark.parametrize("kind", [*zoo.REGRESSORS, "constant"])
@zoo.examples(8)
@given(data=st.data(), seed=zoo.seeds)
def test_a_regressor_answers_as_its_original(kind, data, seed):
    estimator = fit(
        data.draw(zoo.REGRESSORS.get(kind, zoo.CONSTANTS[False])), *zoo.numbers(seed, 0)
    )
    rows = zoo.numbers(seed + 1, 0)[0] * 1.5
    votes, scores = answers(estimator, rows)
    assert_close(votes, estimator.predict(rows), estimator)
    assert np.array_equal(scores[:, 0], votes)


@pytest.mark.parametrize("name", LINEAR_REGRESSORS.split())
def test_every_listed_linear_regressor_is_a_plain_line(name):
    rows, targets = zoo.numbers(0, 0, rows=12)
    estimator = fit(getattr(linear_model, name)(), rows, targets)
    assert_close(answers(estimator, rows)[0], estimator.predict(rows), estimator)


def test_exponential_boosting_keeps_its_own_link():
    rows, targets = zoo.numbers(0, 2)
    estimator = ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=5)
    fit(estimator, rows, targets)
    assert_close(answers(estimator, rows, 2)[1], estimator.predict_proba(rows), estimator)


@pytest.mark.parametrize("inner", [SVC(), DecisionTreeClassifier(max_depth=2)], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_temperature_scaling_gives_the_original_probabilities(inner, classes):
    # Not among the generated estimators: with labels other than 0, 1, …, its fit sometimes fails.
    rows, targets = zoo.numbers(0, classes)
    estimator = CalibratedClassifierCV(inner, method="temperature", cv=2).fit(rows, targets)
    assert_close(answers(estimator, rows, classes)[1], estimator.predict_proba(rows), estimator)


def test_a_member_reads_what_is_chained_before_it():
    rows, targets = zoo.numbers(0, 0)
    estimator = make_pipeline(StandardScaler(), linear_model.Ridge()).fit(rows[:, [3, 0]], targets)
    member = compile_member(estimator, "m", classes=0, before=engine.columns([3, 0]))
    assert_close(engine.run(member.vote, rows)[:, 0], estimator.predict(rows[:, [3, 0]]), estimator)


@pytest.mark.parametrize("estimator", [SVC(), LinearSVC(), DecisionTreeClassifier()], ids=repr)
def test_scores_align_by_label_when_a_member_never_saw_a_class(estimator):
    generator = np.random.default_rng(0)
    targets = np.repeat([0, 1, 2], [99, 2, 99])
    rows = generator.normal(size=(200, 2)) + 3 * targets[:, None]
    samples = generator.integers(200, size=(11, 200))
    samples[0] = np.flatnonzero(targets != 1)[samples[0] % 198]
    fitted = [fit(clone(estimator), rows[sample], targets[sample]) for sample in samples]
    model = bag([compile_member(one, f"m{i}", classes=3) for i, one in enumerate(fitted)], 2, 3)

    asked = rows[[99, 0, 150, 100, 199]]
    question = PredictOptions(rule="sum", votes=True, scores=True)
    whole = model.answer(asked, question)
    expected = np.stack([expected_scores(one, asked, 3) for one in fitted], axis=1)
    assert_close(whole.scores, expected, estimator)
    assert (whole.scores[:, 0, 1] == (0 if hasattr(estimator, "predict_proba") else -1)).all()
    assert np.array_equal(whole.votes, np.column_stack([one.predict(asked) for one in fitted]))
    for size in (1, 3):
        part = model.answer(asked[:size], question)
        assert np.array_equal(part.scores, whole.scores[:size])
        assert np.array_equal(part.predictions, whole.predictions[:size])


def test_a_class_that_a_member_never_saw_gets_no_vote_even_when_every_margin_is_clipped():
    rows, targets = zoo.numbers(0, 3)
    estimator = LinearSVC().fit(rows, targets + 1)
    estimator.intercept_ -= 50
    votes, scores = answers(estimator, rows, 4)
    assert (scores == -1).all()
    assert np.array_equal(votes, estimator.predict(rows))


@pytest.mark.parametrize("estimator", [SVC(), LinearSVC()], ids=repr)
def test_with_two_classes_the_higher_score_belongs_to_the_predicted_class(estimator):
    rows, targets = zoo.numbers(0, 2)
    fitted = [fit(clone(estimator), rows[start::3], targets[start::3]) for start in range(3)]
    model = bag([compile_member(one, f"m{i}", classes=2) for i, one in enumerate(fitted)], 5, 2)
    decisions = np.column_stack([one.decision_function(rows) for one in fitted])

    summed = model.answer(rows, PredictOptions(rule="sum", votes=True, scores=True))
    assert np.array_equal(summed.scores.argmax(axis=2), summed.votes)
    assert np.array_equal(summed.predictions, np.clip(decisions, -1, 1).sum(axis=1) > 0)
    voted = model.answer(rows, PredictOptions(rule="vote"))
    assert np.array_equal(voted.predictions, (decisions > 0).sum(axis=1) >= 2)


def test_a_stump_rounds_its_input_to_float32_as_scikit_learn_does():
    stump = DecisionTreeClassifier().fit([[0.1], [0.5]], [0, 1])
    assert answers(stump, np.array([[0.3]]), 2)[0] == stump.predict([[0.3]]) == 1


@zoo.examples(25)
@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=12), st.booleans())
def test_every_threshold_and_its_float_neighbours_fall_as_in_scikit_learn(values, histogram):
    rows, targets = np.array(values)[:, None], np.arange(len(values))
    if histogram:
        estimator = ensemble.HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=1)
        near = estimator.fit(rows, targets)._predictors[0][0].nodes["num_threshold"]
    else:
        estimator = DecisionTreeRegressor().fit(rows, targets)
        near = estimator.tree_.threshold
    for width in (np.float32, np.float64):
        sides = [np.nextafter(near.astype(width), width(end)) for end in (-np.inf, np.inf)]
        halfway = [(near.astype(width) + side.astype(np.float64)) / 2 for side in sides]
        near = np.concatenate([near, near.astype(width), *sides, *halfway])
    assert np.array_equal(answers(estimator, near[:, None])[0], estimator.predict(near[:, None]))


@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(max_depth=1),
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=2),
    ],
    ids=["tree", "forest", "histogram"],
)
@pytest.mark.parametrize("acts_as", [0, 1])
def test_a_missing_value_follows_the_direction_that_the_tree_learned(estimator, acts_as):
    income = np.array([*range(10, 30), *range(70, 90), *[np.nan] * 10])[:, None]
    estimator = clone(estimator).fit(income, [0] * 20 + [1] * 20 + [acts_as] * 10)
    assert answers(estimator, np.array([[np.nan], [20], [80]]), 2)[0].tolist() == [acts_as, 0, 1]


@zoo.examples(10)
@given(seed=zoo.seeds, k=st.integers(1, 6), p=st.sampled_from([1, 2]))
def test_equal_distances_go_to_the_earlier_training_row_in_any_batch(seed, k, p):
    generator = np.random.default_rng(seed)
    points, targets = generator.integers(4, size=(300, 3)), generator.normal(size=300)
    estimator = KNeighborsRegressor(k, p=p).fit(points, targets)
    rows = generator.integers(-1, 5, size=(4000, 3)).astype(float)  # enough to use every thread
    distances = (np.abs(rows[:, None] - points) ** p).sum(axis=2)
    expected = targets[distances.argsort(axis=1, kind="stable")[:, :k]].mean(axis=1)
    for size in (1, 7, len(rows)):
        assert_close(answers(estimator, rows[:size])[0], expected[:size], estimator)


def test_a_forest_larger_than_the_cache_answers_many_rows_as_scikit_learn():
    random = np.random.default_rng(0)
    forest = ensemble.RandomForestClassifier(30, min_samples_leaf=2, random_state=0)
    forest.fit(random.normal(size=(8000, 2)), random.integers(5, size=8000))
    rows = random.normal(size=(17_003, 2))
    rows[random.random(rows.shape) < 0.1] = np.nan
    assert sum(tree.tree_.node_count for tree in forest.estimators_) > 100_000
    assert np.array_equal(answers(forest, rows, 5)[1], forest.predict_proba(rows))
