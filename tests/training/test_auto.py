import time

import numpy as np
import pytest
from quick_auto import quick_auto
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from small_runs import noise, score, table_of, training_set_of
from threadpoolctl import threadpool_limits

from asamblea import InputWarning
from asamblea.errors import InputError
from asamblea.training import train
from asamblea.training.auto import budget, candidates, search
from asamblea.training.auto.cross_fit import Folds
from asamblea.training.recipe import MemberSpec

MATRIX, NEW = noise(150), noise(200, seed=1)


def curve(matrix):
    return matrix[:, 0] * matrix[:, 1] + matrix[:, 2]


VALUES = table_of(MATRIX, curve(MATRIX) + 0.2 * noise(150, 1, seed=2)[:, 0])
LABELS = table_of(
    MATRIX, np.array(["low", "middle", "high"])[np.digitize(curve(MATRIX), [-0.5, 0.5])]
)


def notes(model):
    return " ".join(model.report["notes"])


def digests(model):
    return [(member.id, member.scores.digest) for member in model.ensemble.members]


@pytest.fixture(scope="module")
def regressor():
    return quick_auto(VALUES)


def test_auto_is_the_default_and_learns_what_a_line_cannot(regressor):
    assert np.std(regressor.predict(NEW) - curve(NEW)) < 0.4 * np.std(curve(NEW))
    assert "nested selection" in regressor.report["evaluation"]["method"]
    assert "cut the search short" not in notes(regressor)


def test_members_that_add_nothing_are_dropped(regressor):
    assert 1 <= len(regressor.ensemble.members) <= 5
    assert (regressor.ensemble.rule("weighted").weights > 0).all()


def test_the_recorded_recipe_retrains_the_same_model(regressor):
    again = train(VALUES, like=regressor, jobs=2)
    assert digests(again) == digests(regressor)
    assert (again.predict(NEW) == regressor.predict(NEW)).all()


def test_a_recorded_stack_retrains_the_same_model():
    model = quick_auto(LABELS, rule="stack", seed=3)
    again = train(LABELS, "y", recipe=model.provenance["recipe"], seed=3)
    assert model.ensemble.default == "stack"
    assert again.ensemble.rule().scores.digest == model.ensemble.rule().scores.digest
    assert (model.predict(NEW) == np.array(model.classes)[model.predict_proba(NEW).argmax(1)]).all()


def test_two_processes_find_the_same_model_as_one(regressor):
    assert digests(quick_auto(VALUES, jobs=2)) == digests(regressor)


def test_a_search_with_no_time_still_boosts_on_every_row_and_says_so():
    matrix = noise(12_000)
    table = table_of(matrix, curve(matrix))
    model = train(table, "y", time_limit=0.001)
    assert "cut the search short (no time for splines" in notes(model)
    [spec] = model.provenance["recipe"]["members"]
    assert "max_rows" not in spec and not spec["params"]["early_stopping"]
    peer = HistGradientBoostingRegressor(random_state=0)
    with threadpool_limits(1):
        theirs = peer.fit(matrix, curve(matrix)).predict(NEW)
    assert np.std(model.predict(NEW) - curve(NEW)) < np.std(theirs - curve(NEW))
    assert digests(train(table, like=model)) == digests(model)


def test_a_huge_table_keeps_the_whole_reach_of_its_first_boosted_model():
    rows = 10_000_000
    spec = first = candidates.rounds(rows, 0)[0][0].spec
    while less := candidates.lighter(spec, rows, 0):
        spec = less
    reach, full = (s.params["max_iter"] * s.params["learning_rate"] for s in (spec, first))
    assert spec.max_rows is None and reach == pytest.approx(full, rel=0.01)


def test_a_slow_start_does_not_use_up_the_search(monkeypatch, regressor):
    monkeypatch.setattr("asamblea.training.trainer.monotonic", lambda: time.monotonic() - 2e6)
    assert digests(quick_auto(VALUES)) == digests(regressor)


def test_boosting_stops_early_on_whole_groups_and_keeps_its_best_step():
    patient = np.repeat(np.arange(100), 5)
    table = table_of(noise(100)[patient], noise(100, 1, seed=1)[patient, 0], patient=patient)
    params = {"early_stopping": True, "min_samples_leaf": 5, "n_iter_no_change": 30}
    recipe = {"members": [{"kind": "boosting", "params": params}]}
    [member] = train(table, "y", recipe=recipe, group="patient").ensemble.members
    assert member.params["max_iter"] < 20  # watching rows of known patients, it would never stop


def test_time_that_is_left_averages_each_network_over_seeds():
    folds = Folds(training_set_of(MATRIX, curve(MATRIX)), 0)
    specs = [MemberSpec(kind=kind, name=kind) for kind in ("network", "splines")]
    for limit, seeds in ((1e6, [4, 1]), (0.001, [1, 1])):
        found = search.Search(folds, budget.TimeBudget(folds, limit, time.monotonic(), 1, False))
        assert [spec.seeds for spec in found.bagged(specs)] == seeds

    def error(seeds):
        spec = {"kind": "network", "seeds": seeds, "params": {"width": 16, "epochs": 5}}
        return np.std(train(VALUES, "y", recipe={"members": [spec]}).predict(NEW) - curve(NEW))

    assert error(6) < error(1)


def test_effects_that_multiply_are_learned_as_such_and_negative_targets_still_retrain():
    def price(matrix):
        return 100 * np.exp(matrix[:, :3].sum(axis=1) / 2)

    model = quick_auto(table_of(MATRIX, price(MATRIX)), monotone={"x0": "up"})
    assert model.ensemble.members[0].id == "splines-log"
    assert np.median(np.abs(model.predict(NEW) / price(NEW) - 1)) < 0.15

    again = train(table_of(MATRIX, price(MATRIX) - 100), like=model)
    assert np.corrcoef(again.predict(NEW), price(NEW))[0, 1] > 0.7
    assert again.predict(NEW).min() < 0


@pytest.mark.parametrize(("log_link", "metric"), [(True, None), (False, "poisson_deviance")])
def test_one_huge_target_does_not_send_boosting_on_logarithms_past_it(log_link, metric):
    matrix = noise(4000)
    prices = 100 * np.exp(matrix[:, 0] / 2)
    prices[5] = 3e6
    params = {"max_iter": 20, "learning_rate": 0.2, "min_samples_leaf": 10, "max_leaf_nodes": 6}
    recipe = {"members": [{"kind": "boosting", "log_link": log_link, "params": params}]}
    predicted = train(table_of(matrix, prices), "y", recipe=recipe, metric=metric).predict(matrix)
    assert predicted.max() < prices.max()
    assert np.median(np.abs(predicted / prices - 1)) < 0.5


def test_hundreds_of_classes_get_at_least_a_discriminant_analysis():
    labels, centres = np.arange(2400) % 300, 2 * noise(300, 8)
    known, new = (centres[labels] + noise(2400, 8, seed=seed) for seed in (1, 2))
    model = train(table_of(known, labels), "y", task="classification", time_limit=0.001)
    theirs = LinearDiscriminantAnalysis().fit(known, labels).score(new, labels)
    assert np.mean(model.predict(new) == labels) > theirs - 0.01


@pytest.mark.parametrize(("growth", "expected"), [(0.5, 100 + 0.5 * 730), (0.0, 100)])
def test_a_steady_trend_goes_on_past_the_last_date_and_a_wave_does_not(growth, expected):
    days = np.arange(365)
    sales = 100 + growth * days + 8 * np.sin(days / 20) + noise(365, 1)[:, 0]
    model = quick_auto({"day": (np.datetime64("2022-01-01") + days).astype(str), "y": sales})
    assert ("steady trend in 'day'" in notes(model)) == (growth > 0)
    with pytest.warns(InputWarning, match="day"):
        assert model.predict([{"day": "2024-01-01"}])[0] == pytest.approx(expected, abs=20)


def test_shuffled_labels_score_near_chance():
    model = quick_auto(table_of(noise(300), np.random.default_rng(1).permutation(300) % 2))
    evaluation = model.report["evaluation"]
    scored = [*evaluation["rules"].values(), *(each["metrics"] for each in evaluation["members"])]
    assert all(abs(metrics["accuracy"] - 0.5) < 0.09 for metrics in scored)
    assert score(model, "log_loss") > np.log(2) - 0.02


def test_groups_stay_whole_so_that_recognising_a_patient_earns_nothing():
    patient = np.repeat(np.arange(60), 4)
    matrix = noise(60)[patient] + 0.01 * noise(240, seed=1)
    labels = np.random.default_rng(2).permutation(60)[patient] % 2
    model = quick_auto(table_of(matrix, labels, patient=patient), group="patient")
    assert score(model, "accuracy") < 0.7


def test_with_time_no_row_is_scored_by_members_that_saw_its_future():
    walk = noise(150, 1)[:, 0].cumsum()
    table = {"day": np.arange(150) // 2, "other": MATRIX[:, 1], "y": walk}
    model = quick_auto(table, time="day", keep="day")
    assert model.report["evaluation"]["method"].startswith("forward in time")
    assert score(model, "rmse") > 2 * np.std(np.diff(walk))


def test_members_and_latency_bound_the_choice(monkeypatch):
    for module in (budget, search):  # a clock that cannot vary: 1 ms a member
        monkeypatch.setattr(module, "milliseconds", lambda ensemble, _: len(ensemble.members))
    table = table_of(MATRIX, np.sign(MATRIX[:, 0]) + MATRIX[:, 1] + noise(150, 1, seed=2)[:, 0])
    free, few, quick = (quick_auto(table, **by) for by in ({}, {"members": 1}, {"latency": 1.5}))
    assert len(free.ensemble.members) > len(few.ensemble.members) == 1
    assert "one row takes 1 ms here, with 1 member." in notes(quick)
    assert f"Pruning from {len(free.ensemble.members)} took held-out RMSE" in notes(quick)


@pytest.mark.parametrize("targets", [[0, 1, 0, 1, 2], [0.5, 1.5, 2.25]])
def test_a_handful_of_rows_is_enough(targets):
    model = quick_auto(table_of(MATRIX[: len(targets)], targets))
    assert len(model.predict(NEW)) == len(NEW)
    assert model.report["evaluation"]["rows"]["scored"] == len(targets)


def test_a_rule_of_the_other_task_is_refused():
    with pytest.raises(InputError, match="rule 'vote' is not for regression"):
        quick_auto(VALUES, rule="vote")


def test_a_balanced_search_predicts_a_rare_class_and_is_judged_by_recall():
    matrix, rare = noise(600), np.arange(600) % 20 == 0
    matrix[rare, 0] += 1.8
    evaluation = quick_auto(table_of(matrix, rare), balanced=True).report["evaluation"]
    assert evaluation["metric"] == "macro_recall"
    assert evaluation["per_class"][1]["recall"] > 0.6
