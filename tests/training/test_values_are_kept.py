"""No guess at training merges, drops or blanks a value, in any format."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from prepared_tables import prepare

from asamblea.errors import InputError
from asamblea.io.files import read_table
from asamblea.schema.schema import Schema

ROWS = 120
NOISE = np.random.default_rng(0).normal(size=ROWS).round(4)
AMOUNTS = np.random.default_rng(1).uniform(1, 200, ROWS).round(2)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "xlsx": pl.DataFrame.write_excel,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


def frame(**columns):
    """Short columns are repeated to the full length."""
    columns = {**columns, "noise": NOISE.tolist()} | {"y": columns.get("y", ["a", "b"])}
    return pl.DataFrame({name: (list(cells) * ROWS)[:ROWS] for name, cells in columns.items()})


@pytest.fixture(params=[*WRITERS, "frame"])
def source(request, tmp_path):
    def source(**columns):
        if request.param == "frame":
            return frame(**columns)
        WRITERS[request.param](frame(**columns), path := tmp_path / f"table.{request.param}")
        return path

    return source


def first(source, **options):
    """The first column of the schema, and its first slot."""
    prepared = prepare(source, "y", **options)
    return prepared.schema.columns[0], prepared.data.matrix[:, 0]


def asker(source):
    """Encodes one cell of the first column, with the schema as an artifact stores it."""
    schema = Schema.model_validate_json(prepare(source, "y").schema.model_dump_json())
    return lambda cell: schema.encode([[cell, 0]])


def test_spellings_that_the_target_tells_apart_stay_apart(source):
    cells = source(x=["AA", "Aa", "aa", "BB"], y=NOISE + [0, 10, 20, 30] * 30)
    assert first(cells)[0].categories == ("AA", "Aa", "aa", "BB")
    ask = asker(cells)
    assert [ask(x).matrix[0, 0] for x in ("Aa", " aa ", "bb", "aA")] == [1, 2, 3, 4]
    assert len(first(cells, types={"x": "merged-category"})[0].categories) == 2


def test_spellings_that_nothing_tells_apart_merge_and_are_listed(source):
    cells = source(x=["Oslo", "oslo", " OSLO ", "Oslo", "Lima"])
    column = first(cells)[0]
    assert column.categories == ("Lima", "Oslo")
    assert "merged: 'Oslo' = 'oslo' = 'OSLO'" in column.remarks[0]
    assert len(first(cells, types={"x": "exact-category"})[0].categories) == 4


def test_labels_that_differ_in_case_stay_apart_or_are_asked_about(source):
    labels = ["hid", "hId", "hod"]
    prepared = prepare(source(x=NOISE + [0, 9, 18] * 40, y=labels), "y")
    assert prepared.schema.target.decode(prepared.data.targets[:3]).tolist() == labels
    for doubt in ({"y": labels}, {"x": NOISE + [0, 9, 18] * 40, "y": ["Rose", "rose", "iris"]}):
        with pytest.raises(InputError, match=r"y=merged-category.*y=exact-category"):
            prepare(source(**doubt), "y")
    for kind, classes in (("merged-category", 2), ("exact-category", 3)):
        schema = prepare(source(y=labels), "y", types={"y": kind}).schema
        assert len(schema.target.classes) == classes
        assert (
            prepare(source(y=labels), "y", like=schema).schema.target.classes
            == schema.target.classes
        )


def hours(zone):
    return [
        f"{datetime(2024, 1, 1) + timedelta(hours=5 * n):%Y-%m-%dT%H:%M:%S}{zone}"
        for n in range(ROWS)
    ]


@pytest.mark.parametrize(
    ("zone", "noons"),
    [
        ("", ["12:00:00", "12:00:00-07:00", "12:00:00 EST"]),
        ("-07:00", ["12:00:00", "12:00:00-07:00", "19:00:00Z", "12:00:00-06:00"]),
        ("Z", ["12:00:00", "12:00:00Z", "05:00:00-07:00"]),
    ],
)
def test_noon_is_noon(source, zone, noons):
    assert first(source(x=hours(zone)))[1][0] == 19723
    ask = asker(source(x=hours(zone)))
    assert {ask(f"2024-02-01T{noon}").matrix[0, 0] for noon in noons} == {19754.5}


def test_a_whole_file_in_utc_is_read_as_its_cells_are(tmp_path):
    frame(x=hours("Z")).write_csv(path := tmp_path / "utc.csv")
    schema = prepare(frame(x=hours("-07:00")), "y").schema
    assert schema.encode(read_table(path)).matrix[0, 0] == pytest.approx(19723 - 7 / 24)
    with pytest.raises(InputError, match=r"row 1.*is in UTC, but the model knows local times"):
        prepare(frame(x=hours("")), "y").schema.encode(read_table(path))
    with pytest.raises(InputError, match="names its time zone"):
        schema.encode([["2024-02-01 12:00 CST", 0]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_typed_time_with_a_zone_is_read_as_its_text_is(library):
    moments = pd.date_range("2024-01-01", periods=ROWS, freq="5h", tz="America/Denver")
    typed = pd.DataFrame({"x": moments, "noise": NOISE, "y": ["a", "b"] * 60})
    assert_array_equal(first(library(typed))[1], first(frame(x=hours("-07:00")))[1])
    ask = asker(library(typed))
    noon = datetime(2024, 2, 1, 12, tzinfo=timezone(timedelta(hours=-7)))
    assert ask(noon).matrix[0, 0] == ask(noon.astimezone(UTC)).matrix[0, 0] == 19754.5


@pytest.mark.parametrize(("start", "years"), [(1930, 75), (1941, 20), (1995, 30), (2020, 30)])
def test_two_digit_years_lie_together(source, start, years):
    days = [date(start + n % years, 1 + n % 12, 1 + n % 28) for n in range(ROWS)]
    if len({day.year for day in days}) > 28:  # else the year might be the first field
        cells = read_table(source(x=[f"{day:%d/%m/%y}" for day in days]), date_order="dmy")
    else:
        cells = source(x=[f"{day:%d-%b-%y}" for day in days])
    column, slot = first(cells)
    assert_array_equal(slot, first(frame(x=days))[1])
    assert f"{start} to {start + years - 1}" in column.remarks[0]
    assert asker(cells)(f"{days[0]:%d-%b-%y}").matrix[0, 0] == slot[0]


def test_lists_of_choices_do_not_make_decimals_of_thousands(source):
    cells = source(x=[f"{45_300 + 7 * n:,}" for n in range(ROWS)], choices=["1,2", "2,3", "3"])
    with pytest.raises(InputError, match=r"'45,300' is ambiguous.*--decimal"):
        first(cells)
    if not isinstance(cells, pl.DataFrame):
        assert first(read_table(cells, decimal="."))[1][0] == 45_300


def test_an_answer_that_training_never_saw_is_unseen(source):
    assert first(source(x=["none", "yes"]))[0].categories == ("none", "yes")
    for cells in (["none", "yes"], ["yes", None]):
        ask = asker(source(x=cells))
        assert not ask("Yes").warnings and "unseen" in ask("no").warnings[0]


@pytest.mark.parametrize("form", ["{} bhp", "R$ {}", "{} kr", "${}M", "USD {}", "{}°C", "{} m2"])
def test_one_unit_leaves_a_column_numeric(source, form):
    cells = [form.format(amount) for amount in AMOUNTS]
    assert_array_equal(first(source(x=cells))[1], AMOUNTS)
    assert_array_equal(prepare(source(y=cells), "y").data.targets, AMOUNTS)
    ask = asker(source(x=cells))
    assert [ask(x).matrix[0, 0] for x in (form.format(7.5), 7.5, "7.5")] == [7.5] * 3
    with pytest.raises(InputError, match="not a number in the form"):
        ask("7.5 kW")


@pytest.mark.parametrize(("marker", "number"), [("<0.5", 0.4995), ("..", np.nan), ("ND", np.nan)])
def test_one_marker_leaves_a_column_numeric(source, marker, number):
    cells = [str(amount) if at % 9 else marker for at, amount in enumerate(AMOUNTS)]
    column, slot = first(source(x=cells))
    assert_allclose(slot, np.where(np.arange(ROWS) % 9, AMOUNTS, number))
    assert repr(marker.lower()) in column.remarks[0]
    assert_allclose(asker(source(x=cells))(marker).matrix[0, 0], number)


@pytest.mark.parametrize(
    "odd", [["{} kg", "{} lb"], ["{}", "{}K"], ["{}", "ND", "{}", "{}", "trace"]]
)
def test_several_units_or_markers_are_asked_about(source, odd):
    cells = [odd[at % len(odd)].format(amount) for at, amount in enumerate(AMOUNTS)]
    with pytest.raises(InputError, match=r"feature 'x'.*is not a number.*--type"):
        first(source(x=cells))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["085", *map(str, range(100, 457, 3))], [85, 100]),
        ([f"{n % 24:02}{n * 7 % 60:02}" for n in range(ROWS)], [0, 107]),
        ([f"{31 - n % 20}:{(8 + n) % 60:02}" for n in range(ROWS)], [1868, 1809]),
        (["1:02:03", *(f"59:{n * 7 % 60:02}" for n in range(60))], [3723, 3540]),
    ],
)
def test_padded_numbers_and_durations_are_numbers(source, cells, numbers):
    assert first(source(x=cells))[1][:2].tolist() == numbers


@pytest.mark.parametrize("form", ["K{}", "Room {}", "{}{}", "{:05}"])
def test_codes_with_digits_stay_categories(form):
    assert first(frame(x=[form.format(n, "ABC"[n % 3]) for n in range(30)]))[0].kind == "category"


@pytest.mark.parametrize(
    "labels", [[1, 2, 3, 4, 5, 99], [1, 2, 999], ["APAC", "EMEA", "NA"], ["Lampang", "Nan"]]
)
def test_a_label_that_looks_like_a_marker_is_real(source, labels):
    assert prepare(source(y=labels), "y").schema.target.classes == tuple(labels)
    assert not np.isnan(
        first(source(x=labels[::-1], other=[1, 2]), types={"x": "category"})[1]
    ).any()


@pytest.mark.parametrize("name", ["NO", "Reynolds number", "maxbid", "ID (mm)", "heat index"])
def test_a_measurement_named_like_an_id_is_used(source, name):
    cells = np.random.default_rng(2).permutation(90_000)[:ROWS]
    assert first(source(**{name: cells}))[0].kind == "number"


@pytest.mark.parametrize(
    ("name", "start", "kind"),
    [
        ("age", 18, "number"),
        ("age", 0, "number"),
        ("Jahr", 1900, "number"),
        ("n", 1, "ignored"),
        ("order", 50_001, "ignored"),
        ("Ticket No", 300, "ignored"),
    ],
)
def test_a_sweep_is_used_and_a_row_number_is_not(source, name, start, kind):
    assert first(source(**{name: range(start, start + ROWS)}))[0].kind == kind


@pytest.mark.parametrize(
    "form",
    [
        "%b-%Y",
        "%B %Y",
        "%Y, %B",
        "%m/%Y",
        "%b-%y",
        "%YM%m",
        "%YQ{}",
        "Q{} %Y",
        "%d%b%Y",
        "%Y年%m月%d日",
        "%Y-%m-%d %X EST",
        "%a %b %d %X %Y",
        "%d/%b/%Y:%X +0000",
        "%Y%m%dT%H%M%S",
        "%G-W%V-%u",
        "%d-%b-%y %I.%M.%S.%f %p",
        "%Y/%m/%d %I:%M:%S %p GMT+2",
    ],
)
def test_dates_in_the_forms_that_programs_write(source, form):
    days = [datetime(2001 + n // 4, 1 + n % 4 * 3, 1) for n in range(ROWS)]
    cells = [day.strftime(form).format(day.month // 3 + 1) for day in days]
    assert_array_equal(first(source(x=cells))[1], first(frame(x=days))[1])


def test_dates_that_cannot_be_read_are_named_as_such(source):
    cells = [f"{1 + n % 28} de abril de {1990 + n % 31}" for n in range(ROWS)]
    assert "dates, but the form '9 xx xxxxx xx 9999'" in first(source(x=cells))[0].remarks[0]
    short = [cell.replace(" de ", "-") for cell in cells]
    assert "dates, but the form '9-xxxxx-9999'" in first(source(x=short))[0].reason
    mixed = [f"Sep-{n % 100:02}" if n % 5 else f"{n // 5 + 1}-Aug" for n in range(ROWS)]
    assert "the form '9-xxx'" in first(source(x=mixed))[0].reason


def test_a_target_of_several_whole_numbers_points_to_regression(source):
    table = source(y=range(0, 12, 2))
    assert "--task regression" in prepare(table, "y").schema.target.remarks[0]
    assert not prepare(table, "y", task="classification").schema.target.remarks


def test_a_percent_sign_is_refused_where_it_could_mean_two_numbers(source):
    with pytest.raises(InputError, match=r"'95%' has a percent sign.*0.95 or 95"):
        asker(source(x=range(0, 99, 7)))("95%")
    for cells in ([0.1, 0.9], ["10%", "250%"]):
        assert asker(source(x=cells))("95%").matrix[0, 0] == 0.95
    with pytest.raises(InputError, match=r"row 2.*'95%' has a percent sign"):
        first(source(x=["80", "95%"]))


def test_a_percent_sign_is_refused_in_a_target_that_never_had_one(source):
    target = prepare(source(y=range(0, 99, 7)), "y").schema.target
    with pytest.raises(InputError, match=r"row 2, target 'y': '95%' has a percent sign"):
        target.encode([80, "95%"])
    assert prepare(source(y=AMOUNTS / 200), "y").schema.target.encode(["95%"]).tolist() == [0.95]


def test_a_boolean_column_remembers_its_commonest_words(source):
    assert first(source(x=["Yes", "yes", "Yes", "No", None]))[0].words == ("No", "Yes")
    assert first(source(x=["Y", "N"]))[0].words == ("N", "Y")
    assert first(source(x=["yes", None]))[0].words == ()
