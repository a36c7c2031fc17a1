from unittest.mock import patch

import numpy as np
import pytest
from small_runs import BUILT_IN, MIXED_STACK, TREES, noise, score, table_of

from asamblea import InputError
from asamblea.training import train
from asamblea.training.diagnostics import importance

EVERY_WAY = [*BUILT_IN, {"recipe": MIXED_STACK}]


def coin(rows, seed=1):
    return np.random.default_rng(seed).choice(["no", "yes"], rows)


def test_rows_that_no_member_left_out_are_excluded_and_counted():
    stable = {"members": [{"kind": "linear", "count": 11}]}  # so that a few stand for all
    model = train(table_of(noise(1000), 1000 + noise(1000, 1, 1)[:, 0]), "y", recipe=stable)
    evaluation = model.report["evaluation"]
    assert evaluation["method"] == "out-of-bag"
    assert score(model, "rmse") == pytest.approx(noise(1000, 1, 1).std(), rel=0.02)
    assert 0 < evaluation["rows"]["excluded"] < 20
    assert evaluation["rows"]["scored"] + evaluation["rows"]["excluded"] == 1000


@pytest.mark.parametrize("options", EVERY_WAY)
def test_shuffled_labels_score_near_chance(options):
    shops = [f"s{n}" for n in np.random.default_rng(2).integers(150, size=500)]
    table = table_of(noise(500), coin(500), shop=shops)
    report = train(table, "y", types={"shop": "category"}, **options).report
    for metrics in report["evaluation"]["rules"].values():
        assert metrics["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert report["evaluation"]["verdict"]["beats_baseline"] is False
    assert report["leaks"] == []


def patients(seed=0):
    matrix = np.repeat(noise(100, 5, seed), 10, axis=0) + noise(1000, 5, seed + 1) * 0.01
    names = [f"p{number}" for number in np.repeat(np.arange(100), 10)]
    return table_of(matrix, np.repeat(coin(100), 10), patient=names)


@pytest.mark.parametrize("options", EVERY_WAY)
def test_a_group_is_never_on_both_sides_of_a_score(options):
    model = train(patients(), "y", group="patient", **options)
    assert score(model, "accuracy") == pytest.approx(0.5, abs=0.15)
    assert model.report["evaluation"]["rows"]["groups"] > 80


def test_without_a_group_the_same_patients_are_recognised():
    assert score(train(patients(), "y", drop="patient", recipe=TREES), "accuracy") > 0.9


@pytest.mark.parametrize("options", EVERY_WAY)
def test_identical_rows_are_never_on_both_sides_of_a_score(options):
    matrix = noise(200, 4)
    matrix[::7, 0] = np.nan
    model = train(table_of(np.tile(matrix, (4, 1)), np.tile(coin(200), 4)), "y", **options)
    assert score(model, "accuracy") == pytest.approx(0.5, abs=0.12)
    assert any("800 rows have an exact duplicate" in note for note in model.report["notes"])


def test_a_row_that_every_group_has_does_not_merge_the_groups():
    table = patients()
    for column in range(5):
        table[f"x{column}"][::10] = 0.0
    model = train(table, "y", group="patient", recipe=TREES)
    assert model.report["evaluation"]["rows"]["groups"] > 80
    assert any("link too many groups" in note for note in model.report["notes"])


def test_rows_that_coincide_in_a_coarse_table_are_not_duplicates():
    rng = np.random.default_rng(0)
    shop = rng.integers(30, size=600)
    table = {"shop": [f"s{n}" for n in shop], "y": coin(30)[shop]}
    assert score(train(table, "y", recipe=TREES), "accuracy") > 0.99


def sales():
    shop = np.random.default_rng(0).integers(30, size=600)
    amounts = 10 * noise(30, 1, 1)[shop, 0] + noise(600, 1, 2)[:, 0]
    return {"shop": np.array([f"s{n}" for n in shop]), "y": amounts}


def test_different_amounts_from_one_shop_are_separate_observations():
    table = sales()
    assert score(train(table, "y", recipe=TREES), "rmse") < 1.2
    first, last = ({k: v[rows] for k, v in table.items()} for rows in (slice(500), slice(500, 600)))
    assert train(first, "y", recipe=TREES, test=last).provenance["rows"] == 500


@pytest.mark.parametrize("times", [3, 5, 10])
def test_an_item_that_was_measured_many_times_is_never_scored_on_itself(times):
    targets = np.repeat(noise(300, 1, 1)[:, 0], times) + 0.1 * noise(300 * times, 1, 2)[:, 0]
    model = train(table_of(np.repeat(noise(300, 6), times, axis=0), targets), "y", recipe=TREES)
    assert score(model, "r2") < 0.1
    assert any("duplicate" in note for note in model.report["notes"])


def test_copies_in_a_coarse_table_stay_together_without_joining_their_neighbours():
    twice = {name: np.tile(column, 2) for name, column in sales().items()}
    rows = train(twice, "y", recipe=TREES).report["evaluation"]["rows"]
    assert 590 < rows["groups"] <= 600


def test_lines_of_a_test_file_that_are_not_rows_are_reported(tmp_path):
    (path := tmp_path / "test.csv").write_text("shop,y\ns1,2\ns2,3\ns3,4\nTotal,9\n")
    notes = train(sales(), "y", recipe=TREES, test=path).report["notes"]
    assert "--test: Skipped line 5 (row 4): it holds totals." in notes


def drifting():
    hours = np.datetime64("2024-01-01T00") + np.arange(800)
    level = np.cumsum(noise(800, 1, 3)[:, 0] + 0.2)
    return table_of(noise(800, 1), level, when=[str(hour) + ":00:00" for hour in hours])


def test_dated_rows_also_get_a_forward_score():
    report = train(drifting(), "y", recipe=TREES).report
    assert report["forward"]["rows"]["scored"] == 160
    assert report["forward"]["metrics"]["rmse"] > 3 * report["evaluation"]["metrics"]["rmse"]
    assert any("--time" in note for note in report["notes"])
    assert report["cautions"]
    assert not any("--" in caution for caution in report["cautions"])  # HTTP callers see these
    assert report["leaks"] == []


def test_a_stack_can_be_scored_forward_over_a_few_periods():
    table = table_of(noise(90), noise(90)[:, 0], year=np.repeat([2021, 2022, 2023], 30))
    model = train(table, "y", recipe="knn-svr-stack", time="year")
    assert model.report["evaluation"]["rows"]["scored"] == 30


@pytest.mark.parametrize("recipe", [TREES, MIXED_STACK])
def test_with_a_time_column_only_later_rows_are_scored(recipe):
    report = train(drifting(), "y", recipe=recipe, time="when").report
    assert report["evaluation"]["method"].startswith("forward in time")
    assert report["evaluation"]["metrics"]["rmse"] > 8
    assert "forward" not in report


def test_a_test_file_scores_the_served_model_and_its_rows_are_not_trained_on():
    matrix = noise(300)
    targets = matrix[:, 0] + noise(300, 1, 1)[:, 0]
    test = table_of(matrix[180:], targets[180:])
    model = train(table_of(matrix[:200], targets[:200]), "y", recipe=TREES, test=test)

    errors = model.predict(matrix[200:]) - targets[200:]
    assert score(model, "rmse") == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert "Not scored: 20 rows of --test, each also a training row." in model.report["notes"]
    alone = train(table_of(matrix[:200], targets[:200]), "y", recipe=TREES)
    assert (model.predict_interval(matrix) == alone.predict_interval(matrix)).all()
    with pytest.raises(InputError, match="every row of --test is also a training row"):
        train(test, "y", recipe=TREES, test=test)


def test_a_group_that_was_trained_on_is_not_scored_in_the_test_file():
    table = patients()
    first = {name: column[:705] for name, column in table.items()}
    last = {name: column[705:] for name, column in table.items()}
    model = train(first, "y", recipe=TREES, group="patient", test=last)
    assert model.provenance["rows"] == 705
    assert model.report["evaluation"]["rows"]["scored"] == len(table["y"]) - 710


@pytest.mark.parametrize("options", BUILT_IN)
def test_balanced_training_predicts_a_class_of_two_percent(options):
    matrix, rare = noise(2000), np.arange(2000) % 50 == 0
    matrix[rare, 0] += 1.8
    table = table_of(matrix, rare)

    def recall(**more):
        return train(table, "y", **options, **more).report["evaluation"]["per_class"][1]["recall"]

    assert recall() < 0.35
    assert recall(balanced=True) > 0.6


def test_importance_is_measured_on_rows_that_the_members_did_not_see():
    matrix = noise(600)
    table = table_of(matrix, matrix[:, 1] * 2 + noise(600, 1, 1)[:, 0])
    for recipe in (TREES, MIXED_STACK):
        first, *others = train(table, "y", recipe=recipe).report["importance"]
        assert first["column"] == "x1" and first["mean"] > 1
        assert all(abs(other["mean"]) < 0.08 for other in others)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("shops", [0, 5, 60])
def test_the_quick_importance_of_a_bag_of_trees_is_the_engines(monkeypatch, classes, shops):
    matrix, shop = noise(400), np.random.default_rng(1).integers(shops or 1, size=400)
    values = matrix[:, 1] + shop % 2 + noise(400, 1, 2)[:, 0]
    matrix[::5, 1] = np.nan
    targets = np.digitize(values, [0, 1][: classes - 1]) if classes else values
    table = table_of(matrix, targets)
    if shops:
        table = {"shop": [f"s{n}" for n in shop], "side": coin(400), **table, "last": coin(400, 3)}
    options = {"recipe": "bagged-trees", "members": 50, "metric": "log_loss" if classes else None}
    with patch.object(importance, "_program", side_effect=AssertionError):
        quick = train(table, "y", **options).report["importance"]
    monkeypatch.setattr(importance, "is_one_tree", lambda _: False)
    assert quick == [
        pytest.approx(one) for one in train(table, "y", **options).report["importance"]
    ]


@pytest.mark.parametrize("recipe", [options["recipe"] for options in BUILT_IN])
def test_every_recipe_explains_some_of_diabetes(recipe):
    assert score(train("example:diabetes", recipe=recipe), "r2") > 0.2
