import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from prepared_tables import prepare
from small_runs import LABELS

from asamblea.errors import InputError
from asamblea.io.files import read_table
from asamblea.training import train

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=ROWS)


def table(**columns):
    """Short columns are repeated to the full length."""
    columns = {"noise": NOISE.tolist(), "y": ["a", "b"], **columns}
    return {name: (list(values) * ROWS)[:ROWS] for name, values in columns.items()}


@pytest.fixture
def saved(tmp_path):
    def saved(separator=",", **columns):
        path = tmp_path / "table.csv"
        pd.DataFrame(table(**columns), dtype=object).to_csv(path, sep=separator, index=False)
        return path

    return saved


def column(source, name="x", **options):
    return next(c for c in prepare(source, "y", **options).schema.columns if c.name == name)


def values(source, **options):
    return prepare(source, "y", drop=["noise"], **options).data.matrix[:, 0]


@pytest.mark.parametrize("labels", [*LABELS, [0.5, 1.5], ["01", "1"]])
def test_labels_keep_their_values_and_types(saved, labels):
    for source in (saved(y=labels), table(y=labels), pd.DataFrame(table(y=labels))):
        dataset = prepare(source, "y")
        decoded = dataset.schema.target.decode(dataset.data.targets[: len(labels)])
        assert json.dumps(decoded.tolist()) == json.dumps(labels)


@pytest.mark.parametrize("name", ["row_id", "", "instant"])
def test_a_running_number_is_left_out_and_cannot_give_sorted_classes_away(saved, name):
    path = saved(**{name: range(ROWS), "y": ["a"] * 60 + ["b"] * 60})
    model = train(path, "y", recipe="bagged-trees", members=15, jobs=1)
    left_out = model.schema.columns[-1]
    assert left_out.kind == "ignored" and "row ID" in left_out.reason
    assert model.report["evaluation"]["metrics"]["accuracy"] < 0.65
    assert column(path, left_out.name, keep=[left_out.name]).kind == "number"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("ward_id", range(6), "number"),
        ("price", np.random.default_rng(1).permutation(10_000)[:ROWS], "number"),
        ("NO2", np.random.default_rng(1).integers(5, 150, ROWS), "number"),
        ("period", [200_001 + 100 * (n // 12) + n % 12 for n in range(ROWS)], "number"),
        ("day", [int(f"{date(2022, 1, 1) + timedelta(n):%Y%m%d}") for n in range(ROWS)], "date"),
        ("turnover", [20_210_425, 20_210_426, 20_210_427, 20_210_450], "number"),
        ("year", range(1900, 1900 + ROWS), "number"),
        ("customerID", np.random.default_rng(1).permutation(10_000)[:ROWS], "ignored"),
        ("code", [f"K{n}" for n in range(ROWS)], "ignored"),
        (
            "remark",
            ["", "", "", "It rained all day.", "", "Nobody came to work.", "The road was shut."],
            "ignored",
        ),
        ("same", [7], "ignored"),
        ("blank", [""], "ignored"),
        ("ticked", ["x", ""], "category"),
        ("zip", ["00420", "10115"], "category"),
        ("answer", ["Yes", "no", ""], "boolean"),
        ("at", ["18.00.00", "10.05.00"], "date"),
    ],
)
def test_the_kind_of_a_column(saved, name, cells, kind):
    assert column(saved(**{name: cells}), name).kind == kind


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["00420", "420", "A17"], ("00420", "420", "A17")),
        (["US", "NA", "FR"], ("FR", "NA", "US")),
        (["MALE", "NA", "FEMALE"], ("FEMALE", "MALE")),
        (["Yes", "yes", " YES ", "Yes", "Maybe"], ("Maybe", "Yes")),
        (["None", "Gold", "?"], ("Gold", "None")),
    ],
)
def test_categories_are_the_same_from_a_file_and_from_records(saved, cells, categories):
    dataset = prepare(saved(x=cells), "y")
    assert dataset.schema.columns[1].categories == categories
    records = pd.DataFrame(table(x=cells)).to_dict("records")
    assert_array_equal(dataset.schema.encode(records).matrix, dataset.data.matrix)


def test_a_label_takes_its_commonest_spelling(saved):
    target = prepare(saved(y=["Yes", "yes", " YES ", "Yes", "No"]), "y").schema.target
    assert target.classes == ("No", "Yes")


def test_markers_leave_a_column_numeric(saved):
    assert_array_equal(values(saved(x=[1.5, "?", "NA", "", 2]))[:5], [1.5, *[np.nan] * 3, 2])


@pytest.mark.parametrize("rows", [20, 5000])
def test_one_typo_among_numbers_is_an_error_that_options_settle(rows):
    source = {"x": [str(n % 7) for n in range(rows)], "y": np.arange(rows) % 2}
    source["x"][11] = "12O"
    with pytest.raises(InputError, match=r"row 12, feature 'x': '12O'.*--type") as caught:
        prepare(source, "y")
    assert (caught.value.row, caught.value.feature) == (12, "x")
    assert "12O" in column(source, types={"x": "category"}).categories
    assert np.isnan(prepare(source, "y", missing=["12O"]).data.matrix[11, 0])


def test_the_cells_decide_the_decimal_mark_or_the_user_is_asked(saved):
    assert values(saved(";", x=["1,5", "2"]))[0] == 1.5
    assert values(saved(x=["1,234.5", "2"]))[0] == 1234.5
    assert values(saved(x=["1,234", "2"], other=["0.5", "1"]))[0] == 1234
    assert (
        values(saved(x=["51,000 mi", "2 mi"], price=["$10,300"]), types={"x": "number"})[0]
        == 51_000
    )
    assert values(saved(x=["1.234", "2"]))[0] == 1.234
    for separator, cell in ((",", "1,234"), (";", "1.234")):
        path = saved(separator, x=[cell, "2"])
        with pytest.raises(InputError, match=r"line 2.*'x'.*ambiguous.*--decimal"):
            values(path)
        assert {values(read_table(path, decimal=mark))[0] for mark in ".,"} == {1.234, 1234}


def test_any_unambiguous_spelling_of_dates_gives_the_same_matrix(saved):
    days = [date(2021, 4, 3) + timedelta(days=11 * n) for n in range(ROWS)]
    spellings = ("%d/%m/%Y", "%m/%d/%y", "%Y-%m-%d", "%d %b %Y", "%Y%m%d")
    sources = (saved(x=[day.strftime(spelling) for day in days]) for spelling in spellings)
    prints = {prepare(source, "y").fingerprint for source in sources}
    assert prints == {prepare(table(x=days), "y").fingerprint}


def test_dates_that_fit_both_orders_are_asked_about_once(saved):
    path = saved(x=["03/04/2021", "05/06/2021"])
    with pytest.raises(InputError, match=r"'03/04/2021' is ambiguous.*--date-order"):
        prepare(path, "y")
    schema = prepare(read_table(path, date_order="mdy"), "y").schema
    first, second = schema.encode([[0, "03/04/2021"], [0, "2021-03-04"]]).matrix.tolist()
    assert first == second
    assert prepare(path, "y", like=schema).schema.columns[1].date_order == "mdy"


def test_rows_without_a_target_and_lone_classes_are_noted(saved):
    dataset = prepare(saved(y=["a", "b"] * 58 + ["rare", "", "NA", "?"]), "y")
    assert len(dataset.data.targets) == len(dataset.data.matrix) == ROWS - 3
    assert "Dropped 3 rows" in dataset.notes[0] and "'rare'" in dataset.notes[1]


@pytest.mark.parametrize(
    ("count", "asked", "task"),
    [
        (10, None, "classification"),
        (28, None, "regression"),
        (10, "regression", "regression"),
        (28, "classification", "classification"),
    ],
)
def test_the_task_follows_the_number_of_whole_values(saved, count, asked, task):
    assert prepare(saved(y=range(count)), "y", task=asked).schema.target.task == task


@pytest.mark.parametrize(
    ("others", "value", "feature", "target"),
    [
        (np.linspace(-2, 45, 100), -200, "missing", "asks"),
        (np.linspace(2, 1479, 100), -200, "missing", "missing"),
        (np.linspace(0, 200_000, 100), -999, "missing", "missing"),
        (np.linspace(0, 21, 100), 9999, "missing", "asks"),
        (np.linspace(0, 20, 100), 100, "real", "real"),
        (np.linspace(100, 9000, 100), 50_000, "real", "real"),
        (np.linspace(500, 900, 100), 0, "real", "real"),
        (np.linspace(15_000, 499_000, 100), 500_001, "real", "real"),
        (np.linspace(-190, 45, 100), -200, "real", "real"),
    ],
)
def test_a_value_is_missing_only_if_nothing_is_lost(others, value, feature, target):
    cells = [*others.tolist(), *[value] * 20]
    dataset = prepare(table(x=cells), "y")
    assert np.isnan(dataset.data.matrix[:, 1]).sum() == 20 * (feature == "missing")
    assert (str(value) in str(dataset.schema.columns[1].remarks)) == (feature == "missing")
    assert not np.isnan(values(table(x=cells), types={"x": "number"})).any()

    def rows_kept(**options):
        return len(prepare(table(y=cells), "y", **options).data.targets)

    assert (rows_kept(types={"y": "number"}), rows_kept(missing=[value])) == (ROWS, ROWS - 20)
    if target == "asks":
        with pytest.raises(InputError, match=f"row 101.*--missing={value}.*--type 'y=number'"):
            rows_kept()
    else:
        assert rows_kept() == ROWS - 20 * (target == "missing")


def test_a_negative_target_is_missing_where_another_column_has_the_same_code():
    degrees = [*(n % 40 - 2 for n in range(100)), *[-200] * 20]
    source = table(humidity=[-200 if value == -200 else value % 7 for value in degrees], y=degrees)
    assert len(prepare(source, "y").data.targets) == 100


def test_a_code_is_not_merged_with_blank_cells():
    assert np.count_nonzero(values(table(x=[999, None, *range(10)])) == 999) == 10


@pytest.mark.parametrize("price", [500, 999, 9999])
@pytest.mark.parametrize("plans", [["solo", "team", "firm"], [1, 5, 200]])
def test_a_round_target_that_one_plan_always_has_is_real(plans, price):
    fees = [price if row % 3 == 2 else 9 + row % 41 for row in range(ROWS)]
    assert prepare(table(plan=plans, y=fees), "y").data.targets.tolist() == fees


def test_a_round_target_is_asked_about_where_only_an_outage_picks_it_out():
    readings = [9999 if 30 <= row < 50 else row % 41 for row in range(ROWS)]
    days = [date(2022, 1, 1) + timedelta(row) for row in range(ROWS)]
    with pytest.raises(InputError, match="--missing=9999"):
        prepare(table(day=days, x=readings, y=readings), "y")


def test_a_new_version_says_what_it_leaves_out_or_lacks():
    schema = prepare(table(x=[""], z=[1, 2]), "y").schema
    for _ in range(2):
        dataset = prepare(table(x=[1, 2]), "y", like=schema)
        reason = dataset.schema.columns[1].reason
        assert reason == "as in the earlier version (there: empty); --keep brings it in"
        assert any("'z'" in note for note in dataset.notes) == (len(schema.columns) == 3)
        schema = dataset.schema
    assert column(table(x=[1, 2]), like=schema, keep=["x"]).kind == "number"


def test_a_new_version_keeps_order_types_and_labels(saved):
    old = prepare(
        saved(x=[1, 2, 3], z=[0.5, 1], y=["1", "2", "other"]), "y", types={"x": "category"}
    )
    export = {"Z": [0.5, 1] * 9, "y": [1, 2] * 9, "x": [1, 2] * 9, "noise": NOISE[:18]}
    new = prepare(export, "y", like=old.schema).schema
    assert [(c.name, c.kind) for c in new.columns] == [(c.name, c.kind) for c in old.schema.columns]
    assert new.target.classes == ("1", "2")
    assert old.schema.differences(new) == []


def test_groups_and_times_follow_the_rows_that_are_kept():
    source = table(
        who=["p", "P ", "q", ""], at=["2021-01-02", "2021-01-01"], y=["a", "b"] * 59 + ["", ""]
    )
    dataset = prepare(source, "y", group="who", time="at")
    assert dataset.group_codes[0] == dataset.group_codes[1] != dataset.group_codes[2]
    assert dataset.group_codes[3] != dataset.group_codes[7]
    assert len(dataset.data.times) == ROWS - 2 and dataset.data.times[0] > dataset.data.times[1]
    assert "who" not in [slot.column for slot in dataset.schema.slots]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"drop": ["noize"]}, "nearest name is 'noise'"),
        ({}, {"drop": ["noise"]}, "No column is left"),
        ({}, {"types": {"noise": "word"}}, "must be one of"),
        ({}, {"task": "regression"}, "row 1, target 'y'"),
        ({"y": ["a"]}, {}, "is always 'a'"),
        ({"y": [f"lot {n}" for n in range(ROWS)]}, {}, "text with 120 values"),
        ({"g": [""]}, {"group": "g"}, "column 'g' is empty"),
        ({"g": ["x", ""]}, {"group": "g"}, "column 'g' names only 'x'"),
        ({"t": [1, None]}, {"time": "t"}, "row 2, feature 't'"),
    ],
)
def test_what_cannot_be_trained_is_explained(columns, options, message):
    with pytest.raises(InputError, match=message):
        prepare(table(**columns), "y", **options)


def test_a_date_can_be_named_as_missing(saved):
    days = values(saved(x=["1970-01-02", "9999-12-31", "1970-01-03"]), missing=["9999-12-31"])
    assert_array_equal(days[:3], [1, np.nan, 2])


def test_the_time_column_is_read_as_the_earlier_version_read_it():
    old = prepare(table(at=["25/04/2021", "01/05/2021"]), "y", time="at").schema
    times = prepare(table(at=["01/06/2021", "02/06/2021"]), "y", time="at", like=old).data.times
    assert times[1] - times[0] == 86_400


def test_a_time_that_is_named_as_missing_is_not_a_time():
    with pytest.raises(InputError, match="row 3, feature 't': the time is missing"):
        prepare(table(t=[1, 2, -1]), "y", time="t", missing=["-1"])


def test_the_example_is_not_the_row_in_the_middle_of_every_column():
    staff = {"age": [23, 31, 47, 52, 64], "pay": [210, 380, 455, 610, 720], "y": list("ababa")}
    assert prepare(staff, "y").schema.example() == {"age": 43.4, "pay": 475}
    assert prepare({"age": [30, 40, 50], "y": list("aba")}, "y").schema.example() == {"age": 0}
    staff["pay"][1:3] = 455, 380
    assert prepare(staff, "y").schema.example() == {"age": 47, "pay": 455}


@pytest.mark.parametrize("year", [1998, 2021])
def test_dates_that_may_start_with_a_short_year_are_asked_about(saved, year):
    days = [date(year, 4, 3) + timedelta(days=5 * n) for n in range(ROWS)]
    path = saved(x=[day.strftime("%y-%m-%d") for day in days])
    with pytest.raises(InputError, match=r"-04-03' is ambiguous.*--date-order ymd"):
        prepare(path, "y")
    told, expected = prepare(read_table(path, date_order="ymd"), "y"), prepare(table(x=days), "y")
    assert_array_equal(told.data.matrix, expected.data.matrix)
    assert_array_equal(prepare(path, "y", like=told.schema).data.matrix, expected.data.matrix)
    with pytest.raises(InputError, match="not a date with the year first"):
        told.schema.encode([[0, "03/04/2021"]])


@pytest.mark.parametrize(("name", "kind"), [("customerid", "ignored"), ("amountpaid", "number")])
def test_an_id_is_known_by_a_name_in_one_word_too(name, kind):
    assert column(table(**{name: [n**2 for n in range(ROWS)]}), name).kind == kind


def test_a_missing_date_does_not_cost_the_forward_score():
    days = [None, *(date(1970, 1, 2) + timedelta(days=n) for n in range(ROWS - 1))]
    assert prepare(table(x=days), "y").dates[:3].tolist() == [1, 1, 2]
