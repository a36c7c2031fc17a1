import json
from dataclasses import replace

import numpy as np
import pytest
from evaluated_models import bag, model_of, table
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from asamblea import InputError
from asamblea.evaluation.collect import RulePredictions
from asamblea.evaluation.ensemble_stats import independent_voters
from asamblea.evaluation.formatting import format_difference, format_evaluation
from asamblea.evaluation.metrics import METRICS, Metric, Sample
from asamblea.evaluation.results import Evaluation
from asamblea.evaluation.verdict import compare
from asamblea.objective import Objective
from asamblea.training.convert.sklearn.estimators import compile_member

TREE = DecisionTreeClassifier(max_depth=4, random_state=0)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def label_metrics(actual, predicted, weights=None):
    return {
        "accuracy": metrics.accuracy_score(actual, predicted, sample_weight=weights),
        "macro_recall": metrics.balanced_accuracy_score(actual, predicted, sample_weight=weights),
        "macro_f1": metrics.f1_score(actual, predicted, average="macro", sample_weight=weights),
    }


def value_metrics(actual, predicted, weights=None):
    return {
        "mape": metrics.mean_absolute_percentage_error(actual, predicted, sample_weight=weights),
        "mae": metrics.mean_absolute_error(actual, predicted, sample_weight=weights),
        "rmse": metrics.root_mean_squared_error(actual, predicted, sample_weight=weights),
        "r2": metrics.r2_score(actual, predicted, sample_weight=weights),
    }


def strict_json(evaluation):
    return json.loads(json.dumps(evaluation.model_dump(mode="json"), allow_nan=False))


@given(st.integers(0, 10**6), st.integers(2, 6), st.integers(2, 60), st.sampled_from([2, 5, 1000]))
def test_classification_metrics_equal_scikit_learns_with_ties_and_absent_classes(
    seed, classes, rows, levels
):
    random = np.random.default_rng(seed)
    actual = np.append([0, 1], random.integers(classes, size=rows))
    weights = random.integers(levels, size=(len(actual), classes)) + np.eye(classes)[0]
    shares = weights / weights.sum(axis=1, keepdims=True)
    predicted = shares.argmax(axis=1)
    sought = [1] if classes == 2 else np.unique(actual)

    found = Sample(RulePredictions(shares, predicted * 1.0, shares), actual * 1.0, classes).metrics

    def averaged(metric):
        return np.mean([metric(actual == label, shares[:, label]) for label in sought])

    assert found == pytest.approx(
        label_metrics(actual, predicted)
        | {
            "log_loss": metrics.log_loss(actual, shares, labels=range(classes)),
            "roc_auc": averaged(metrics.roc_auc_score),
            "average_precision": averaged(metrics.average_precision_score),
        }
    )


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, 1e6]))
def test_regression_metrics_equal_scikit_learns_in_any_unit(seed, unit, offset):
    actual, predicted = unit * (offset + np.random.default_rng(seed).normal(size=(2, 30)))
    found = Sample(RulePredictions(predicted[:, None], predicted), actual, 0).metrics
    assert found == pytest.approx(value_metrics(actual, predicted), rel=1e-9, abs=0)


def weighted(model, rows, actual, weights, metric=None):
    model = replace(model, ensemble=replace(model.ensemble, objective=Objective(metric)))
    return model.evaluate_encoded(rows, actual, weights=weights)


def bag_of_trees(classes, seed=0):
    tree = TREE if classes else DecisionTreeRegressor(max_depth=4, random_state=0)
    return bag(tree, *table(200, classes, seed), labels=range(classes), size=3).model


def reference_metrics(model, rows, actual, weights):
    if not model.classes:
        return value_metrics(actual, model.predict(rows), weights)
    shares = model.predict_proba(rows)
    sought = [1] if len(model.classes) == 2 else model.classes

    def averaged(metric):
        return np.mean([metric(actual == c, shares[:, c], sample_weight=weights) for c in sought])

    return label_metrics(actual, model.predict(rows), weights) | {
        "log_loss": metrics.log_loss(actual, shares, sample_weight=weights),
        "roc_auc": averaged(metrics.roc_auc_score),
        "average_precision": averaged(metrics.average_precision_score),
    }


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_weighted_scores_of_rules_and_members_equal_scikit_learns(classes, scale):
    model, (rows, actual) = bag_of_trees(classes), table(120, classes, seed=1)
    weights = scale * np.random.default_rng(0).exponential(size=120)
    weights[:5] = 0
    evaluation = weighted(model, rows, actual, weights).evaluation

    assert evaluation.metrics == pytest.approx(reference_metrics(model, rows, actual, weights))
    assert (evaluation.rows.scored, evaluation.rows.skipped) == (115, 5)
    reference = label_metrics if classes else value_metrics
    for member, votes in zip(evaluation.members, model.votes(rows).T, strict=True):
        assert member.metrics == pytest.approx(reference(actual, votes, weights))
        assert member.rows == 115
    last = evaluation.size_curve[-1].metrics
    assert last == pytest.approx(reference(actual, model.predict(rows), weights))
    unscaled = weighted(model, rows, actual, weights / scale).evaluation
    for name, interval in evaluation.intervals.items():
        assert interval == pytest.approx(unscaled.intervals[name])


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_rows_influence_is_how_scikit_learns_metric_moves_with_its_weight(classes):
    model, (rows, actual) = bag_of_trees(classes), table(60, classes, seed=1)
    weights = np.random.default_rng(0).exponential(size=60)
    answers = weighted(model, rows, actual, weights).predictions.rules[model.ensemble.default]
    estimates = Sample(answers, actual, classes, weights).estimates
    for row in range(6):
        moved = reference_metrics(model, rows, actual, weights * (1 + 1e-5 * np.eye(60)[row]))
        for name, found in estimates.items():
            slope = (moved[name] - found.value) / 1e-5
            assert found.influence[row] == pytest.approx(slope, rel=1e-3, abs=1e-6), name


@pytest.mark.parametrize("classes", [0, 2])
def test_a_weight_of_two_counts_as_the_row_twice(classes):
    model, (rows, actual) = bag_of_trees(classes), table(300, classes, seed=1)
    weights = 1 + 2 * (rows[:, 0] > 0)
    ours = weighted(model, rows, actual, weights).evaluation
    repeated = model.evaluate(rows.repeat(weights, axis=0), actual.repeat(weights))
    assert ours.baseline == pytest.approx(repeated.baseline)
    assert dict(ours.decomposition) == pytest.approx(dict(repeated.decomposition))
    if classes:
        precisions = [[found.precision for found in each.per_class] for each in (ours, repeated)]
        assert precisions[0] == pytest.approx(precisions[1])
        assert ours.calibration[-1].observed == pytest.approx(repeated.calibration[-1].observed)
    else:
        assert ours.residuals.mean == pytest.approx(repeated.residuals.mean)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [1], [0, 0]])
def test_weights_that_cannot_be_used_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        weighted(bag_of_trees(0), *table(2, 0), np.array(weights))


def test_one_entry_in_the_table_gives_a_metric_its_interval_verdict_and_comparison(monkeypatch):
    def quartic(sample):
        return sample.mean((sample.targets - sample.answers.predictions) ** 4)

    metric = Metric("quartic", "quartic error", "regression", "lower", (0, np.inf), quartic)
    monkeypatch.setitem(METRICS, metric.name, metric)
    rows, actual = table(300, 0, seed=1)
    model = bag_of_trees(0)
    first, second = (
        weighted(each, rows, actual, None, metric="quartic") for each in (model, bag_of_trees(0, 2))
    )
    low, high = first.evaluation.intervals["quartic"]
    value = first.evaluation.metrics["quartic"]
    assert 0 < low < value < high
    assert value == pytest.approx(np.mean((actual - model.predict(rows)) ** 4))
    assert "beats a constant answer: quartic error" in format_evaluation(first.evaluation)
    assert "in quartic error." in format_difference(compare(first, second, ("a", "b")))


def test_rules_members_and_sizes_score_as_their_own_predictions_do():
    fitted = bag(TREE, *table(300, 3), labels=(0, 1, 2))
    rows, actual = table(200, 3, seed=1)
    evaluation = fitted.model.evaluate(rows, actual)

    for rule, found in evaluation.rules.items():
        expected = label_metrics(actual, fitted.model.predict(rows, rule=rule))
        assert {key: found[key] for key in expected} == pytest.approx(expected)
    for member, estimator in zip(evaluation.members, fitted.estimators, strict=True):
        assert member.metrics == pytest.approx(label_metrics(actual, estimator.predict(rows)))
    totals = np.cumsum([estimator.predict_proba(rows) for estimator in fitted.estimators], axis=0)
    for point, total in zip(evaluation.size_curve, totals, strict=True):
        assert point.metrics == pytest.approx(label_metrics(actual, total.argmax(axis=1)))

    predicted = fitted.model.predict(rows)
    assert evaluation.confusion == metrics.confusion_matrix(actual, predicted).tolist()
    precision, recall, *_ = metrics.precision_recall_fscore_support(actual, predicted)
    assert [found.precision for found in evaluation.per_class] == pytest.approx(precision)
    assert [found.recall for found in evaluation.per_class] == pytest.approx(recall)
    assert evaluation.baseline["accuracy"] == np.bincount(actual.astype(int)).max() / 200


def test_the_vote_curve_gives_ties_to_the_lowest_label():
    fitted = bag(TREE, *table(100, 3), labels=(0, 1, 2), size=6)
    rows, actual = table(200, 3, seed=1)
    counts = np.eye(3)[fitted.model.votes(rows)].cumsum(axis=1)
    curve = fitted.model.evaluate(rows, actual, rule="vote").size_curve
    expected = (counts.argmax(axis=2) == actual[:, None]).mean(axis=0)
    assert [point.metrics["accuracy"] for point in curve] == pytest.approx(expected)


def test_a_zero_target_makes_mape_null_with_a_reason():
    identity = LinearRegression().fit([[0], [1]], [0, 1])
    model = model_of([compile_member(identity, "line", classes=0)], width=1)

    body = strict_json(model.evaluate([[1], [11], [18]], [0, 10, 20]))
    assert body["metrics"]["mape"] is None
    assert body["metrics"]["mae"] == pytest.approx(4 / 3)
    assert any("mape" in warning and "0" in warning for warning in body["warnings"])

    body = strict_json(model.evaluate([[11]], [10]))
    assert body["metrics"] == pytest.approx({"mape": 0.1, "mae": 1, "rmse": 1, "r2": None})
    assert any("r2" in warning for warning in body["warnings"])
    assert set(body["intervals"].values()) == {None}


def test_one_labelled_row_has_no_roc_auc_and_no_nan():
    model = bag(TREE, *table(100, 2), labels=("no", "yes")).model
    evaluation = model.evaluate([[3, 3, 0]], ["yes"])
    assert strict_json(evaluation)["metrics"]["roc_auc"] is None
    assert any("roc_auc" in warning for warning in evaluation.warnings)
    assert "too little data" in format_evaluation(evaluation)


def test_margins_are_ranked_but_never_taken_for_probabilities():
    model = bag(LinearSVC(), *table(200, 2), labels=(0, 1), size=3).model
    evaluation = model.evaluate(*table(200, 2, seed=1), rule="sum")
    assert evaluation.metrics["log_loss"] is None
    assert evaluation.calibration is None
    assert evaluation.metrics["roc_auc"] > 0.8
    assert evaluation.decomposition.rule == "vote"


def test_targets_match_labels_by_value_and_nulls_and_unseen_labels_are_counted():
    model = bag(TREE, *table(200, 2), labels=(5, 6)).model
    evaluation = model.evaluate([[3, 3, 0]] * 5, [6, "6", 6.0, None, 99])
    assert (evaluation.rows.scored, evaluation.rows.skipped, evaluation.rows.unseen) == (4, 1, 1)
    assert evaluation.metrics["accuracy"] == 0.75
    assert evaluation.confusion == [[0, 0], [0, 3]]
    assert sum("1 row" in warning for warning in evaluation.warnings) == 2


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([None, None], {}, "no row has a target"),
        ([7, 7], {}, "the labels 7, and the model has only 5, 6"),
        ([5], {}, "2 rows and 1 target"),
        ([5, 6], {"rule": "stack"}, "no rule 'stack'"),
        ([5, 6], {"threshold": 0.3}, "positive"),
    ],
)
def test_a_mistaken_call_is_refused_with_its_cause(targets, options, message):
    model = bag(TREE, *table(50, 2), labels=(5, 6), size=2).model
    with pytest.raises(InputError, match=message):
        model.evaluate([[0, 0, 0]] * 2, targets, **options)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_is_scored_as_it_is_predicted(positive):
    model = bag(TREE, *table(200, 2), labels=(0, 1)).model
    rows, actual = table(300, 2, seed=1)
    evaluation = model.evaluate(rows, actual, threshold=0.1, positive=positive)
    predicted = model.predict(rows, threshold=0.1, positive=positive)
    assert (predicted != model.predict(rows)).any()
    assert evaluation.confusion == metrics.confusion_matrix(actual, predicted).tolist()
    assert evaluation.metrics["average_precision"] == pytest.approx(
        metrics.average_precision_score(actual == positive, model.predict_proba(rows)[:, positive])
    )


def test_an_evaluation_survives_json_and_holds_no_row():
    model = bag(DecisionTreeRegressor(max_depth=4), *table(200, 0)).model
    rows, actual = table(100, 0, seed=1)
    evaluation = model.evaluate(rows, actual)
    text = evaluation.model_dump_json()
    assert Evaluation.model_validate_json(text) == evaluation
    predicted = model.predict(rows)
    values, counts = np.unique([actual, predicted, actual - predicted], return_counts=True)
    assert not [value for value in values[counts < 10].tolist() if repr(value)[:12] in text]
    assert sum(evaluation.residuals.counts) == 100
    assert min(band.rows for band in evaluation.residuals.bands) >= 10


def test_labels_cannot_act_on_the_terminal():
    model = bag(TREE, *table(100, 2), labels=("\x1b[2Ja", "b\nc")).model
    text = format_evaluation(model.evaluate([[0, 0, 0]] * 2, model.classes))
    assert "\x1b" not in text
    assert r"b\nc" in text


@pytest.mark.parametrize("members", [1, 2, 11, 501, 9999])
@pytest.mark.parametrize("accuracy", [0, 0.3, 0.51, 0.99, 1])
def test_independent_voters_follow_the_binomial_law(members, accuracy):
    expected = binom.sf(members // 2, members, accuracy)
    assert independent_voters(members, accuracy) == pytest.approx(expected, abs=1e-9)
