"""A row means the same alone and in any batch, through every interface and in every format."""

import io
import json
import warnings
from datetime import date, timedelta
from decimal import Decimal
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st
from prepared_tables import prepare

import asamblea
from asamblea import Client, InputError, InputWarning, engine, rules
from asamblea.cli import main
from asamblea.ensemble import Ensemble, Member
from asamblea.io import files
from asamblea.io.csv import parse_csv
from asamblea.io.files import read_table
from asamblea.io.table import Records
from asamblea.model import Model
from asamblea.schema import column_types
from asamblea.schema.column_types import ColumnType
from asamblea.schema.columns import Column, Slot
from asamblea.schema.schema import Schema, Target
from asamblea.training import train

BRAND = Column(name="brand", kind="category", categories=("Esso", "Shell", "Total"))
CSV = {"content-type": "text/csv"}
_names = count()


def adder(*columns):
    """A model whose answer is the sum of its slots, so that it shows how cells were read."""
    schema = Schema(columns=columns, target=Target(name="y", task="regression"))
    total = engine.affine(np.ones((schema.width, 1)), np.zeros(1))
    members = [Member("sum", "linear", "value", total, total)]
    return Model(schema, Ensemble(schema.width, 0, members, rules.plain(members, 0), "mean"))


def number(name, decimal="."):
    return Column(name=name, kind="number", decimal=decimal)


MODELS = {
    "points": adder(number("a"), number("b")),
    "commas": adder(number("a", ","), number("b", ",")),
    "fuel": adder(BRAND, number("litres")),
    "noted": adder(
        Column(name="gene", kind="category", categories=("AA", "Aa", "aa")),
        Column(name="power", kind="number", unit="# bhp", bounds=True, percent=False),
        Column(name="at", kind="date", parts=("days", "hour"), offsets=(), first_year=1920),
    ),
    "mixed": adder(
        number("a"), number("b", ","), BRAND, Column(name="day", kind="date", parts=("days",))
    ),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("input")
    for name, model in MODELS.items():
        model.save(folder / "artifacts", name)
    return folder


@pytest.fixture(scope="module")
def server(serve, folder):
    return serve(folder / "artifacts")


def write(folder, form, names, rows):
    path = folder / f"{next(_names)}.{form}"
    if form == "csv":
        pd.DataFrame(rows, columns=names, dtype=object).to_csv(path, index=False)
    elif form == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate([names, *rows]):
                sheet.write_row(at, 0, row)
    elif form == "jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(names, row, strict=True))) for row in rows))
    else:
        pl.DataFrame(rows, schema=names, orient="row").write_parquet(path)
    return path


def run(folder, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--artifacts", folder / "artifacts"])


FILES = ("csv", "xlsx", "jsonl", "parquet")
FILE_WAYS = (*FILES, "csv body")
ROW_WAYS = ("lists", "records", "pandas", "polars", "json", "tensors")


@pytest.fixture(scope="module")
def ask(folder, server):
    """The predictions and the warnings by one way in. Every way raises `InputError`."""

    def by_http(name, way, names, rows):
        if way == "tensors":
            inputs = [
                {
                    "name": title,
                    "shape": [len(rows)],
                    "datatype": "BYTES" if isinstance(cells[0], str) else "FP64",
                    "data": cells,
                }
                for title, cells in zip(names, zip(*rows, strict=True), strict=True)
            ]
            response = server.client.post(f"/v2/models/{name}/infer", json={"inputs": inputs})
        elif way == "json":
            records = [dict(zip(names, row, strict=True)) for row in rows]
            response = server.client.post("/predict", json={"model": name, "instances": records})
        else:
            body = write(folder, "csv", names, rows).read_bytes()
            response = server.client.post(f"/predict?model={name}", content=body, headers=CSV)
        answer = response.json()
        if response.status_code != 200:
            assert response.status_code in (400, 422) and "--" not in response.text
            raise InputError(answer.get("detail") or answer["error"])
        if way == "tensors":
            return answer["outputs"][0]["data"], str(answer.get("parameters", ""))
        return answer["predictions"], " ".join(answer["warnings"])

    def ask(name, way, rows):
        names = [column.name for column in MODELS[name].schema.columns]
        if way in FILES:
            result = run(folder, "predict", name, write(folder, way, names, rows))
            if result.exit_code:
                assert result.stderr.startswith("Error: ")
                raise InputError(result.stderr)
            return pl.read_csv(io.StringIO(result.stdout))["prediction"].to_list(), result.stderr
        if way in ("csv body", "json", "tensors"):
            return by_http(name, way, names, rows)
        given = {
            "lists": lambda: rows,
            "records": lambda: [dict(zip(names, row, strict=True)) for row in rows],
            "pandas": lambda: pd.DataFrame(rows, columns=names),
            "polars": lambda: pl.DataFrame(rows, schema=names, orient="row"),
        }[way]()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InputWarning)
            predictions = MODELS[name].predict(given).tolist()
        return predictions, " ".join(str(warning.message) for warning in caught)

    return ask


POINTS = st.sampled_from(["2", "1.250", "1,250", "0.5", "1,234.5", "$3", "12%", " 7 ", "1e3"])
COMMAS = st.sampled_from(["2", "1.250", "1,250", "0,5", "1.234,5", "2.366", "(4)"])
BRANDS = st.sampled_from(["Esso", " SHELL", "Total", "Aral"])
DAYS = st.sampled_from(["2021-04-03", "25/04/2021", "3 Apr 2021"])
STRAYS = st.sampled_from([None, (0, "1,5"), (1, "2.5"), (3, "03/04/2021"), (0, "many")])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(POINTS, COMMAS, BRANDS, DAYS).map(list), min_size=1, max_size=4),
    repeats=st.sampled_from([1, 1, 10, 60]),
    stray=STRAYS,
    typed=st.booleans(),
)
@example(rows=[["1.250", "2", "Esso", "2021-04-03"]], repeats=1, stray=(0, "1,5"), typed=False)
def test_a_rows_answer_is_the_same_alone_and_in_any_batch_or_else_is_an_error(
    ask, rows, repeats, stray, typed
):
    alone = [ask("mixed", "lists", [row])[0][0] for row in rows] * repeats
    if typed:  # the first column as the numbers that it spells
        rows = [[MODELS["points"].predict([[row[0], 0]]).item(), *row[1:]] for row in rows]
    batch = rows * repeats
    if stray and not (typed and stray[0] == 0):
        batch = [*batch, [stray[1] if at == stray[0] else cell for at, cell in enumerate(rows[0])]]
    for way in (*ROW_WAYS, *FILE_WAYS):
        try:
            predictions = ask("mixed", way, batch)[0]
        except InputError as error:
            assert len(batch) > len(alone) and f"row {len(batch)}" in str(error), way
        else:
            assert predictions[: len(alone)] == pytest.approx(alone, abs=1e-9), way


@pytest.mark.parametrize("way", [*ROW_WAYS, *FILE_WAYS])
def test_one_stray_decimal_comma_is_an_error_that_names_it(ask, way):
    assert ask("points", way, [["2", "1.250"]])[0] == [3.25]
    with pytest.raises(InputError, match=r"row 2\)?, feature 'a': '1,5'"):
        ask("points", way, [["2", "1.250"], ["1,5", "2"]])
    for stray in (["2,5", "1.125"], ["1.125", "2,5"]):
        with pytest.raises(InputError, match=r"row 1001\)?, feature '.': '2,5'"):
            ask("points", way, [["1.125", "1.125"]] * 1000 + [stray])


@pytest.mark.parametrize("way", [*ROW_WAYS, *FILE_WAYS])
def test_stored_spellings_units_and_zones_hold_for_every_caller(ask, way):
    row = ["Aa", "<1000 bhp", "01-Jan-42 12:00-07:00"]
    day = (date(1942, 1, 1) - date(1970, 1, 1)).days + 0.5
    assert ask("noted", way, [row])[0] == [1 + 999 + day + 12]
    refused = [(1, "74 kW", "form"), (1, "95%", "percent"), (2, "2024-02-01T19:00Z", "in UTC")]
    for at, cell, cause in refused:
        with pytest.raises(InputError, match=cause):
            ask("noted", way, [[*row[:at], cell, *row[at + 1 :]]])


def test_an_error_has_its_row_and_feature_as_fields():
    with pytest.raises(InputError) as caught:
        MODELS["points"].predict([[1, 2]] * 40_000 + [[1, "x"]])
    assert (caught.value.row, caught.value.feature) == (40_001, "b")


@pytest.mark.parametrize("way", FILE_WAYS)
def test_a_file_with_the_other_decimal_mark_throughout_is_read_with_a_note(ask, way):
    predictions, notes = ask("points", way, [["1.250", "2,5"], ["1.300", "3"], ["7", "0,25"]] * 5)
    assert predictions == [1252.5, 1303, 7.25] * 5
    assert "decimal mark, ','" in notes
    assert ask("points", way, [["1", "2,5"]])[0] == [3.5]


@pytest.mark.parametrize("way", FILE_WAYS)
@pytest.mark.parametrize("plain_rows", [0, 193])
def test_a_few_decimal_commas_never_change_how_another_cell_is_read(ask, way, plain_rows):
    rows = [["2", "1.250"], ["1,5", "2"], ["2,5", "2"], *[["1", "2"]] * plain_rows]
    with pytest.raises(InputError, match=r"row 2\)?, feature 'a': '1,5'"):
        ask("points", way, rows)


def test_a_few_decimal_commas_in_another_column_are_asked_about_at_training(folder):
    rows = [["2", "1.250", 0], ["1,5", "2", 1], ["2,5", "2", 0], *[["1", "2", 1]] * 193]
    with pytest.raises(InputError, match=r"'1.250' is ambiguous.*--decimal"):
        prepare(write(folder, "csv", ["a", "b", "y"], rows), "y")


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_the_targets_decimal_mark_never_changes_a_feature(folder, command):
    path = write(folder, "csv", ["a", "b", "y"], [["2", "1.250", "3,5"]] * 30)
    assert "'1.250' is ambiguous" in run(folder, command, "points", path).stderr
    assert run(folder, command, "points", path, "--decimal", ",").exit_code == 0


@pytest.mark.parametrize("first", [["2", "1.250", "3"], ["2,5", "1.250", "3"]])
@pytest.mark.parametrize("later", [["2", "1", "3,5"], ["2,5", "1", "3"], ["2.5", "1", "3"]])
def test_a_file_gives_the_same_values_in_blocks_and_whole_or_asks(
    folder, monkeypatch, first, later
):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    path = write(folder, "csv", ["a", "b", "y"], [first] * 200 + [later] * 1000)
    result = run(folder, "predict", "points", path)
    assert result.exit_code == 0 or "--decimal" in result.stderr
    try:
        whole = MODELS["points"].schema.encode_labelled(read_table(path))[0].matrix.sum(axis=1)
    except InputError as error:
        assert "--decimal" in error.remedy
    else:
        assert result.exit_code or list(map(float, result.stdout.split()[1:])) == whole.tolist()


def test_a_file_that_has_the_other_mark_in_places_asks_and_the_option_settles_it(folder):
    path = write(folder, "csv", ["a", "b"], [["1.250", "2"]] * 20 + [["1", "2,5"]] * 3)
    assert "--decimal ," in run(folder, "predict", "points", path).stderr
    assert run(folder, "predict", "points", path, "--decimal", ",").stdout.split()[1] == "1252.0"


@pytest.mark.parametrize("column", ["a", "b"])
def test_one_stray_decimal_comma_changes_no_other_cell_at_training(folder, column):
    rows = [[f"1.{125 + at % 7}", str(at % 5), at / 8] for at in range(1000)]
    rows[500]["ab".index(column)] = "2,5"
    with pytest.raises(InputError, match=f"row 501.*feature '{column}': '2,5'"):
        prepare(write(folder, "csv", ["a", "b", "y"], rows), "y")


@pytest.mark.parametrize("repeats", [1, 3000])
def test_a_typed_decimal_never_passes_through_text(folder, server, repeats):
    amounts = pl.Series([Decimal("1.500")] * repeats, dtype=pl.Decimal(10, 3))
    frame, expected = pl.DataFrame({"a": amounts, "b": ["0,25"] * repeats}), [1.75] * repeats
    frame.write_parquet(path := folder / "decimals.parquet")
    for rows in (frame, pd.read_parquet(path), frame.to_dicts()):
        assert MODELS["commas"].predict(rows).tolist() == expected
        assert list(Client(server.url).predict(rows, "commas")) == expected
    if repeats > 1:
        assert set(run(folder, "predict", "points", path).stdout.split()[1:]) == {"1.75"}


def test_a_typed_decimal_is_trained_on_as_it_is():
    amounts = pl.Series([Decimal("1.500"), Decimal("2.250")] * 5, dtype=pl.Decimal(10, 3))
    frame = pl.DataFrame({"a": amounts, "b": ["0,25", "0,5"] * 5, "y": [0, 1] * 5})
    assert prepare(frame, "y").data.matrix[:2].tolist() == [[1.5, 0.25], [2.25, 0.5]]


@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_workbooks_text_cells_are_read_as_in_a_csv_file(folder, form):
    rows = [["2.366", "1.1", 0], ["1,5", "1.10", 1], ["7,25", "x", 0]] * 3
    prepared = prepare(write(folder, form, ["size", "code", "y"], rows), "y")
    assert prepared.data.matrix[:3, 0].tolist() == [2366, 1.5, 7.25]
    assert prepared.schema.columns[1].categories == ("1.1", "1.10", "x")


@pytest.mark.parametrize("form", FILES)
def test_codes_that_spell_one_number_stay_apart(folder, form):
    rows = [["1.1", "1.1", 0], ["1.10", "1.10", 1], ["2.3", "1.75", 0]] * 3
    code, price = prepare(write(folder, form, ["code", "price", "y"], rows), "y").schema.columns
    assert (code.categories, price.kind) == (("1.1", "1.10", "2.3"), "number")


def test_a_workbooks_number_cells_ignore_the_decimal_mark(ask):
    assert ask("commas", "xlsx", [[2.366, "0,5"], ["2.366", 1.25]])[0] == [2.866, 2367.25]


LABELLED = [["Shell", 10, 12], ["Esso", 20, 19], ["Aral", 5, 9], ["Esso", 7, 7]]
TOTALS = ["Total", 42, 47]


@pytest.mark.parametrize(
    "layout",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "Fuel sales\n\n" + text.replace("Total", ",,\nTotal") + "\n",
        lambda text: text.replace(",", ";").replace(";12\n", ";12,0\n").replace(";9\n", ";9,0\n"),
    ],
)
def test_the_command_and_the_route_give_the_same_scores_and_notes(folder, server, layout):
    path = write(folder, "csv", ["brand", "litres", "y"], [*LABELLED, TOTALS])
    path.write_bytes(layout(path.read_text()).encode())
    printed = json.loads(run(folder, "evaluate", "fuel", path, "--json").stdout)
    served = server.client.post("/evaluate?model=fuel", content=path.read_bytes(), headers=CSV)
    assert served.json() == printed
    assert printed["metrics"]["mae"] == 0.75
    assert sum("it holds totals" in warning for warning in printed["warnings"]) == 1


@pytest.mark.parametrize("way", FILE_WAYS)
def test_a_line_of_totals_is_one_whose_cells_add_up(ask, way):
    rows = [["Shell", 10], ["Esso", 20]]
    assert ask("fuel", way, [*rows, ["Total", 41]])[0] == [11, 20, 43]
    predictions, notes = ask("fuel", way, [*rows, ["Total", 30]])
    assert predictions == [11, 20] and "it holds totals" in notes


@pytest.mark.parametrize(("last", "kept"), [(41, 1), (10_000, 0)])
def test_totals_are_told_from_a_brand_in_a_file_of_many_blocks(ask, monkeypatch, last, kept):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    assert len(ask("fuel", "csv", [["Shell", 10]] * 1000 + [["Total", last]])[0]) == 1000 + kept


@pytest.mark.parametrize("way", [*ROW_WAYS, *FILE_WAYS])
def test_an_unseen_category_gives_every_caller_the_warning(ask, way):
    notes = ask("fuel", way, [["Esso", 1], ["Aral", 2]])[1]
    assert "has an unseen category in 1 row" in notes and "row 2" in notes


@pytest.mark.parametrize("method", ["predict", "votes", "scores"])
@pytest.mark.parametrize("rows", [1, 5000])
def test_a_python_warning_comes_once_and_points_at_the_caller(method, rows):
    with pytest.warns(asamblea.InputWarning, match=f"in {rows:,} row") as caught:
        getattr(MODELS["fuel"], method)([["Aral", 2]] * rows)
    assert [one.filename for one in caught if one.category is InputWarning] == [__file__]


@pytest.fixture(scope="module")
def typed_frame():
    values = np.random.default_rng(0).integers(0, 12, size=(120, 3))
    frame = pd.DataFrame(
        {
            "store": pd.Categorical(values[:, 0]),
            "wait": pd.to_timedelta(values[:, 1], unit="min"),
            "y": pd.Categorical(values[:, 2]),
        }
    )
    return frame.set_index(pd.Index(values[:, 1] * 0.5, name="depth"))


@pytest.mark.parametrize("saved", [False, True])
def test_pandas_types_mean_the_same_in_a_frame_and_in_parquet(folder, typed_frame, saved):
    typed_frame.to_parquet(path := folder / "typed.parquet")
    prepared = prepare(path if saved else typed_frame, "y")
    schema = prepared.schema
    assert [(c.name, c.kind) for c in schema.columns] == [("store", "category"), ("wait", "number")]
    assert schema.target.classes == tuple(range(12))
    assert prepared.data.matrix[:, 1].tolist() == typed_frame["wait"].dt.total_seconds().tolist()
    assert any("index 'depth'" in note for note in prepared.notes)
    for rows in (typed_frame, read_table(path), typed_frame.to_dict("records")):
        assert schema.encode(rows).matrix.tolist() == prepared.data.matrix.tolist()

    kept = prepare(path if saved else typed_frame, "y", keep=["depth"]).schema
    assert kept.encode(typed_frame).matrix[:, 2].tolist() == typed_frame.index.tolist()


def test_the_bins_of_pandas_cut_are_categories():
    ages = np.random.default_rng(0).integers(1, 90, size=100)
    frame = pd.DataFrame({"age": pd.cut(ages, [0, 30, 60, 90]), "y": ages > 30})
    model = train(frame, "y", recipe="bagged-trees", members=3, jobs=1)
    assert model.schema.columns[0].categories == ("(0, 30]", "(30, 60]", "(60, 90]")
    assert model.predict(frame).tolist() == frame["y"].tolist()
    assert model.predict([["(0, 30]"]]).tolist() == [False]


def test_a_duration_is_its_seconds_for_the_client_too(server):
    frame = pl.DataFrame({"a": [timedelta(minutes=2)], "b": [1]})
    client = Client(server.url)
    for rows in (
        frame,
        frame.to_pandas(),
        frame.to_dicts(),
        {"a": np.array([2], "m8[m]"), "b": [1]},
    ):
        assert (
            MODELS["points"].predict(rows).tolist() == list(client.predict(rows, "points")) == [121]
        )


def test_a_column_type_that_is_several_slots_wide_needs_only_a_class(monkeypatch):
    class Letters(ColumnType):
        size = 2

        def slots(self):
            return [Slot(letter, self.column.name, 0) for letter in "ab"]

        def interpret(self, value):
            return np.array([str(value).count(letter) for letter in "ab"], float)

    monkeypatch.setitem(column_types.COLUMN_TYPES, "boolean", Letters)
    words, day = Column(name="words", kind="boolean"), MODELS["mixed"].schema.columns[3]
    schema = adder(words, day, BRAND).schema
    rows = [["aab", date(1970, 1, 3), "Shell"]]
    for given_rows in (rows, parse_csv(b"words,day,brand\naab,1970-01-03,Shell")):
        assert schema.encode(given_rows).matrix.tolist() == [[2, 1, 2, 1]]


def test_numeric_records_in_another_order_and_case_are_matched_by_name():
    schema = adder(number("a"), number("b")).schema
    records = Records(("B", "more", "a"), np.array([[1.0, 2, 3]]))
    assert schema.encode(records).matrix.tolist() == [[3, 1]]
