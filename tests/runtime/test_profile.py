import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import asamblea
from asamblea import InputWarning
from asamblea.batch_scoring import score_file
from asamblea.ensemble import PredictOptions
from asamblea.schema.profile import Distribution
from asamblea.training import from_sklearn, train

ROW = {"income": 52_000, "rate": "5%", "day": "2023-06-01", "plan": "a"}


def table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    income, rate = random.lognormal(10.8, 0.5, rows).round(2), random.uniform(1, 30, rows)
    days = np.datetime64("2022-01-01") + random.integers(730, size=rows)
    return pd.DataFrame(
        {
            "income": np.where(random.random(rows) < 0.1, np.nan, income),
            "rate": [f"{value:.1f}%" for value in rate],
            "day": days.astype(str),
            "plan": random.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1]),
            "y": np.where(rate + random.normal(0, 5, rows) > 20, "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trained = train(table(), "y", recipe="bagged-trees", members=15, jobs=1)
    return asamblea.load(trained.save(tmp_path_factory.mktemp("models"), "risk"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"income": 52}, r"'income' is far outside its usual range, about 1\d,000 to 1\d0,000"),
        ({"income": 52e6}, "52,000,000 in row 2"),
        ({"rate": 5}, r"'rate' .* about 0.01\d? to 0.3, in 1 row; the first is 5 in row 2"),
        ({"day": "2027-12-31"}, r"'day' .* 2022-01-\d\d to 2023-12-\d\d.* 2027-12-31 in row 2"),
    ],
)
def test_a_value_far_outside_the_range_warns_in_every_form(model, tmp_path, change, words):
    rows = [ROW, ROW | change]
    for form in (rows, [list(row.values()) for row in rows], pd.DataFrame(rows)):
        with pytest.warns(InputWarning, match=words):
            model.predict(form)
    pd.DataFrame(rows).to_csv(tmp_path / "new.csv", index=False)
    _, notes = score_file(model, str(tmp_path / "new.csv"), tmp_path / "out.csv", PredictOptions())
    assert [f"{next(iter(change))!r} is far outside" in note for note in notes] == [True]


def test_far_values_are_counted_across_blocks_and_beside_unseen_categories(model):
    rows = [ROW] * 9000 + [ROW | {"rate": 5, "plan": "z"}] + [ROW] * 9000 + [ROW | {"rate": 7}]
    unseen, far = model.schema.encode(rows).warnings
    assert "unseen category" in unseen
    assert far.endswith("in 2 rows; the first is 5 in row 9001.")


def test_fresh_rows_and_the_next_weeks_do_not_warn(model):
    assert model.schema.encode(table(5000, seed=1)).warnings == []
    assert (
        model.schema.encode([ROW | {"day": "2024-02-01", "rate": 0.05, "income": 0}]).warnings == []
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, n: random.lognormal(0, 2, n),
        lambda random, n: random.pareto(2, n),
        lambda random, n: random.standard_t(3, n),
        lambda random, n: random.random(n),
        lambda random, n: random.poisson(8, n) * 1.0,
    ],
)
def test_heavy_tails_and_counts_stay_within_their_limits(draw):
    random = np.random.default_rng(0)
    outside = 0
    for _ in range(20):
        found = Distribution.of_numbers(draw(random, 1000))
        low, high = found.limits
        fresh = draw(random, 1000)
        outside += np.count_nonzero((fresh < low) | (fresh > high))
        outside += np.count_nonzero((fresh > 0) & (fresh < found.least_amount))
    assert outside <= 1


def test_bins_hold_their_shares_and_no_rows_own_number(model):
    rows, profile = table(), model.schema.profile
    income = profile.columns["income"]
    counts = np.bincount(income.bins(rows["income"].to_numpy()))
    assert counts / 600 == pytest.approx([*income.shares, income.missing], rel=1e-4)
    assert counts.min() >= 5
    stored = {*income.edges, *income.points, *income.usual, *income.limits}
    assert not stored & set(rows["income"])
    assert profile.columns["plan"].shares == pytest.approx([0.7, 0.2, 0.1], abs=0.05)
    assert profile.output.shares[0] == pytest.approx((rows["y"] == "bad").mean(), abs=0.08)
    assert sum(profile.probability.shares) == pytest.approx(1, abs=1e-3)


def test_a_common_number_has_a_bin_to_itself():
    amounts = np.concatenate([np.zeros(600), np.random.default_rng(0).normal(0, 9, 400)])
    found = Distribution.of_numbers(amounts)
    assert found.shares[found.points.index(0)] == pytest.approx(0.6)


def test_drawn_rows_are_distributed_as_the_training_rows(model):
    drawn = model.schema.draw(2000, np.random.default_rng(0))
    real = model.schema.encode(table()).matrix
    assert np.isnan(drawn).mean(axis=0) == pytest.approx(np.isnan(real).mean(axis=0), abs=0.01)
    kept = [0, 1, 2, -1]  # the numbers, the date's days and the category
    assert np.nanmean(drawn, axis=0)[kept] == pytest.approx(np.nanmean(real, 0)[kept], rel=0.02)


def test_an_import_has_a_profile_only_if_it_is_given_rows():
    rows = pd.DataFrame({"x": np.linspace(10, 20, 100)})
    ridge = Ridge().fit(rows, rows["x"])
    assert from_sklearn(ridge).schema.encode([[1e6]]).warnings == []
    with pytest.warns(InputWarning, match="about 10.2 to 19.8"):
        from_sklearn(ridge, test=rows).predict(np.array([[1e6]]))
