"""`model.drift`: real changes are named, and chance is not."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from asamblea import InputError
from asamblea.training import train

pytestmark = pytest.mark.filterwarnings("ignore::asamblea.InputWarning")


def loans(count, seed, first_day=0):
    random = np.random.default_rng(seed)
    income, age = random.lognormal(10.5, 0.5, count), random.normal(40, 10, count)
    days = random.integers(first_day, first_day + 300, count).tolist()
    return {
        "income": income,
        "age": age,
        "noise": random.uniform(0, 1, count),
        "children": random.poisson(0.2, count),
        "bonus": np.where(random.random(count) < 0.06, random.normal(9, 1, count), np.nan),
        "city": random.choice(["Lima", "Quito", "Oslo"], count, p=[0.6, 0.3, 0.1]),
        "shop": np.array([f"s{at}" for at in random.zipf(1.5, count) % 300]),
        "day": [str(date(2020, 1, 1) + timedelta(day)) for day in days],
        "late": np.log(income) + age / 100 + random.normal(0, 0.3, count) < 10.5,
    }


@pytest.fixture(scope="module")
def model():
    return train(loans(2000, 0), "late", recipe="bagged-trees", members=30, seed=0)


def test_fresh_rows_of_any_number_rarely_raise_an_alarm(model):
    sizes = [40, 100, 400, 3000] * 15
    alarms = [model.drift(loans(size, seed)).alarm for seed, size in enumerate(sizes, 1)]
    assert sum(alarms) <= 2


@pytest.mark.parametrize(
    ("change", "named", "words"),
    [
        (lambda t: {"income": t["income"] / 1000}, ["income"], "100% of rows, was 0%"),
        (lambda t: {"age": t["income"], "income": t["age"]}, ["income", "age"], "below"),
        (lambda t: {"age": [None] * 1000}, ["age"], "missing: 100% of rows, was 0%"),
        (lambda t: {"age": t["age"] + 5}, ["age"], "above"),
        (lambda t: {"children": t["children"] + 0.2}, ["children"], "a fraction"),
        (lambda t: {"bonus": [None] * 1000}, ["bonus"], "missing: 100%"),
        (lambda t: {"bonus": t["bonus"] * 12}, ["bonus"], "above"),
        (lambda t: {"city": ["Bern"] * 1000}, ["city"], "missing or unseen: 100%"),
        (lambda t: {"day": [None] * 1000}, ["day"], "missing: 100%"),
    ],
)
def test_a_change_is_named_with_the_most_important_feature_first(model, change, named, words):
    rows = loans(1000, 99)
    drift = model.drift(rows | change(rows))
    assert (drift.rows, drift.drifted) == (1000, named)
    assert words in drift.features[0].change


def test_a_change_is_told_in_the_tables_own_words():
    def members(seed, share, visits):
        random = np.random.default_rng(seed)
        paid = random.choice(["Yes", "No"], 600, p=[share, 1 - share])
        return {"paid": paid, "visits": random.integers(visits, size=600), "y": random.random(600)}

    model = train(members(0, 0.2, 10), "y", recipe="bagged-trees", members=10)
    changes = {each.name: each.change for each in model.drift(members(1, 0.8, 4)).features}
    assert changes["paid"].startswith(("'Yes'", "'No'"))
    assert "3.5" in changes["visits"] and "fraction" not in changes["visits"]


def test_the_output_drifts_only_with_a_feature_that_matters(model):
    rows = loans(1000, 99)
    assert model.drift(rows | {"income": rows["income"] / 1000}).output.drifted
    assert not model.drift(rows | {"noise": rows["noise"] ** 2}).output.drifted


def test_dates_that_move_on_are_not_drift(model):
    assert model.drift(loans(1000, 99, first_day=2000)).drifted == []


@pytest.mark.parametrize("count", [300, 20_000])
def test_a_sure_but_small_change_is_not_drift(model, count):
    rows = loans(count, 99)
    rows["age"][: count // 20] = np.nan
    age = next(each for each in model.drift(rows).features if each.name == "age")
    assert (age.p_value < 1e-3, age.drifted) == (True, False)


def test_too_few_rows_are_never_drift(model):
    rows = loans(10, 99)
    assert not model.drift(rows | {"income": rows["income"] / 1000}).alarm
    assert model.drift([]).rows == 0


def test_a_model_without_a_profile_says_what_to_do(model):
    older = replace(model, schema=model.schema.model_copy(update={"profile": None}))
    with pytest.raises(InputError, match="train it again"):
        older.drift(loans(100, 1))
