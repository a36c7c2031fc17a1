import numpy as np
import pytest
from evaluated_models import bag, table
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.tree import DecisionTreeRegressor

from asamblea.evaluation.collect import RulePredictions
from asamblea.evaluation.diagnostics import calibration
from asamblea.evaluation.intervals import Sampling
from asamblea.evaluation.metrics import METRICS, Sample
from asamblea.evaluation.verdict import compare


def answers(random, rows, classes):
    if not classes:
        predicted = 20 + random.normal(size=rows)
        return RulePredictions(predicted[:, None], predicted), predicted + random.normal(size=rows)
    shares = softmax(1.5 * random.normal(size=(rows, classes)), axis=1)
    actual = (shares.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return RulePredictions(shares, shares.argmax(axis=1) * 1.0, shares), actual * 1.0


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("copies", [1, 5])
def test_intervals_hold_the_true_value_95_times_in_100_with_or_without_groups(classes, copies):
    random = np.random.default_rng(0)
    truth = Sample(*answers(random, 200_000, classes), classes).metrics
    rows = np.repeat(np.arange(200), copies)
    sampling, held = Sampling.of(np.ones(len(rows)), rows), {key: [] for key in truth}
    for _ in range(400):
        answer, actual = answers(random, 200, classes)
        scores = answer.scores[rows]
        answer = RulePredictions(scores, answer.predictions[rows], scores if classes else None)
        for key, estimate in Sample(answer, actual[rows], classes).estimates.items():
            low, high = sampling.interval(estimate, METRICS[key].range)
            held[key].append(low <= truth[key] <= high)
    assert {key: np.mean(hits) for key, hits in held.items()} == pytest.approx(
        dict.fromkeys(truth, 0.95), abs=0.035
    )


def test_a_perfect_score_on_few_rows_still_has_an_interval():
    actual = np.arange(20.0) % 2
    shares = np.eye(2)[actual.astype(int)]
    estimate = Sample(RulePredictions(shares, actual, shares), actual, 2).estimates["accuracy"]
    assert Sampling.of(np.ones(20)).interval(estimate, (0, 1)) == pytest.approx((0.82, 1), abs=0.01)
    assert Sampling.of(np.append(np.ones(19), 50)).interval(estimate, (0, 1))[0] < 0.5


def test_the_calibration_curve_equals_scikit_learns():
    answer, actual = answers(np.random.default_rng(0), 2000, 2)
    observed, stated = calibration_curve(actual, answer.probabilities[:, 1], n_bins=10)
    bins = calibration(Sample(answer, actual, 2))
    assert [found.observed for found in bins] == pytest.approx(observed)
    assert [found.predicted for found in bins] == pytest.approx(stated)


def test_a_paired_difference_finds_a_gap_that_separate_intervals_hide():
    rows, actual = table(400, 0, seed=1)
    model = bag(DecisionTreeRegressor(max_depth=4, random_state=0), *table(400, 0)).model
    matrix, targets = table(400, 0)
    biased = bag(DecisionTreeRegressor(max_depth=4, random_state=0), matrix, targets + 0.25).model
    good, bad = (
        model.evaluate_encoded(rows, actual),
        biased.evaluate_encoded(rows, actual),
    )
    assert bad.evaluation.intervals["rmse"][0] < good.evaluation.intervals["rmse"][1]

    difference = compare(bad, good, ("bad", "good"))
    gap = bad.evaluation.metrics["rmse"] - good.evaluation.metrics["rmse"]
    assert difference.metrics["rmse"] == pytest.approx(gap)
    assert 0 < difference.intervals["rmse"][0] < gap < difference.intervals["rmse"][1]
    assert "bad is worse than good" in difference.verdict
    assert "no clear difference" in compare(good, good, ("good", "good")).verdict
