"""Files as people save them give the clean file's rows, or a question."""

import csv
import io
import re
import zipfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from asamblea.cli import main
from asamblea.errors import InputError
from asamblea.io import files
from asamblea.io.csv import parse_csv
from asamblea.io.files import read_blocks, read_table
from asamblea.io.header_footer import check_has_header
from asamblea.io.table import FileOptions

NAMES = ["town", "people", "schools"]
ROWS = [[f"town {at}", str(100 + 7 * at), str(at % 9 + 1)] for at in range(60)]
TOTAL = ["Total", *(str(sum(int(row[at]) for row in ROWS)) for at in (1, 2))]
AVERAGE = ["Average", "306.5", "4.85"]


def as_csv(lines, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(lines)
    return text.getvalue()


def rows_of(table):
    columns = [["" if c is None else str(c) for c in cells.tolist()] for cells in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]


@pytest.fixture(params=["whole", "blocks", "pipe", "body", "workbook"])
def read(request, tmp_path, monkeypatch):
    """Lines of cells as names, rows and notes, by each way in which a table arrives."""

    def read(lines):
        path = tmp_path / "table"
        path.write_text(as_csv(lines), newline="")
        if request.param == "workbook":
            frame = pd.DataFrame([dict(enumerate(line)) for line in lines])
            frame.to_excel(path, header=False, index=False, engine="xlsxwriter")
        if request.param == "body":
            tables = [parse_csv(path.read_bytes())]
        elif request.param in ("blocks", "pipe"):
            monkeypatch.setattr(files, "BLOCK_BYTES", 200)
            with path.open() as file:
                monkeypatch.setattr("sys.stdin", file)
                source = "-" if request.param == "pipe" else str(path)
                tables = list(read_blocks(source, FileOptions()))
        else:
            tables = [read_table(path)]
        rows = [row for table in tables for row in rows_of(table)]
        assert (tables[0].first_row, tables[-1].first_row + tables[-1].rows) == (1, len(rows) + 1)
        return list(tables[0].names), rows, " ".join(n for table in tables for n in table.notes)

    return read


@pytest.mark.parametrize(
    ("above", "below", "note"),
    [
        ([["", "persons", "1/km2"]], [], "part of the header: 'persons 1/km2'"),
        ([["", "thousands", ""]], [], "part of the header"),
        ([["", "-", "-"]], [], "part of the header"),
        ([TOTAL], [], "totals"),
        ([], [TOTAL, AVERAGE], "(row 62): it holds averages"),
        ([], [AVERAGE, TOTAL], "(row 61): it holds averages"),
        ([], [TOTAL, ["Source: the census", "", ""]], "totals"),
        ([], [["Source: the census"], ["Provisional"]], "remark: 'Provisional'"),
        ([], [[], ["Figures are rounded"]], "remark"),
    ],
)
def test_lines_around_the_rows_are_skipped_and_reported(read, above, below, note):
    names, rows, notes = read([NAMES, *above, *ROWS, *below])
    assert (names, rows) == (NAMES, ROWS)
    assert note in notes


@pytest.mark.parametrize(
    "rows",
    [
        [["Total", "5", "1"], *ROWS],
        [["town", "n/a", "?"], *ROWS],
        [["new town", "oops", ""], *ROWS],
        [*ROWS, ["last town", "", ""]],
        [*ROWS, AVERAGE],
        [*ROWS, ["Total", "5", "1"], AVERAGE],
        [*ROWS, ["Dune: Part One", "1", "2"], ["Dune: Part Two", "", ""]],
    ],
)
def test_an_odd_row_is_still_a_row(read, rows):
    found = read([NAMES, *rows])[1]
    assert [row[0] for row in found] == [row[0] for row in rows]


def test_a_rating_of_average_that_the_total_counts_is_a_row(read):
    rows = [["Good", "5"], ["Poor", "3"], ["Average", "4"]]
    assert read([["rating", "votes"], *rows, ["Total", "12"]])[1] == rows


def test_a_surveys_second_header_is_no_answer(read):
    rows = [[str(at), ["Yes", "No"][at % 2], ["N", "S", "E"][at % 3]] for at in range(50)]
    lines = [["id", "smokes", "region"], ["", "Response", "Response"], *rows]
    assert read(lines)[:2] == (lines[0], rows)


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("drinks", [["tea", "milk"], ["tea", "milk", "ale", "gin", "rum", "port"]])
def test_a_heading_over_several_columns_is_joined_to_their_names(read, count, drinks):
    upper = ["id", "Rate", *[""] * (len(drinks) - 1), "Age"]
    rows = [[str(at)] * len(upper) for at in range(count)]
    names, found, _ = read([upper, ["", *drinks, "Response"], *rows])
    assert (names, found) == (["id", *(f"Rate {drink}" for drink in drinks), "Age"], rows)


@pytest.mark.parametrize("separator", ",;")
def test_lines_may_omit_their_empty_last_cells(separator):
    rows = [[f"{at},5", "1,25", "ok" if at % 4 == 0 else ""] for at in range(50)]
    lines = [["x", "y", "remark"], *(row if row[2] else row[:2] for row in rows)]
    table = parse_csv(as_csv(lines, separator).encode())
    assert rows_of(table) == rows
    assert "end early" in table.notes[0]


def test_a_body_says_that_lines_of_empty_cells_are_rows():
    table = parse_csv(b"a,b\n1,2\n,\n3,4\n")
    assert (len(table), "line 3" in table.notes[0]) == (3, True)


def test_unquoted_line_breaks_are_not_taken_for_omitted_cells():
    with pytest.raises(InputError, match="line 12"):
        parse_csv(b"n,note,y\n" + b"1,fine,2\n" * 10 + b"3,broken\nnote,4\n" * 5)


def test_quoted_line_breaks_and_semicolons_do_not_change_the_separator(read):
    rows = [[str(at), "a; b\nc; d\ne; f", "x"] for at in range(80)]
    assert read([["n", "note", "y"], *rows])[1] == rows


def test_runs_of_spaces_separate_columns_only_where_they_give_numbers():
    table = parse_csv(b'x     z    colour\n 0.28  14.2  red \n1.7   17    "dark blue"\n')
    assert table.names == ("x", "z", "colour")
    assert rows_of(table) == [["0.28", "14.2", "red"], ["1.7", "17", "dark blue"]]
    assert parse_csv(b"full name\nAda King\nAlan Kay\n").names == ("full name",)


def test_a_stated_separator_is_used(tmp_path):
    path = tmp_path / "table.txt"
    path.write_text("a:b\n1,5:2\n")
    assert rows_of(read_table(path, separator=":")) == [["1,5", "2"]]
    with pytest.raises(InputError, match="one ASCII character"):
        read_table(path, separator="::")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("rows", [ROWS, [["x", "y"], ["z", "w"]] * 9])
def test_a_first_line_like_a_row_asks_and_no_header_keeps_it(tmp_path, rows, suffix):
    path = tmp_path / f"table.{suffix}"
    frame = pd.DataFrame(rows)
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, header=False, index=False)
    with pytest.raises(InputError, match="--no-header"):
        check_has_header(read_table(path))
    check_has_header(read_table(path, no_header=False))
    table = read_table(path, no_header=True)
    assert (table.names[:2], rows_of(table)) == (("0", "1"), rows)


@pytest.mark.parametrize("names", [NAMES, ["town", "2019", "2024"], ["label", "0", "1"]])
def test_years_and_positions_are_names(tmp_path, names):
    (tmp_path / "table.csv").write_text(as_csv([names, *ROWS]))
    check_has_header(read_table(tmp_path / "table.csv"))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1251", "одобрено"), ("gbk", "不合格"), ("cp949", "불합격"), ("cp1253", "όχι")],
)
def test_another_code_page_asks_for_its_name(tmp_path, encoding, word):
    path = tmp_path / "table.csv"
    path.write_bytes(("x,y\n" + f"0.5,{word}\n" * 50).encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert rows_of(read_table(path, encoding=encoding))[0] == ["0.5", word]
    assert rows_of(parse_csv(path.read_bytes(), charset=encoding))[0] == ["0.5", word]


def test_windows_1252_is_shown_as_it_was_read(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(("x,y\n" + "0.5,Gdańsk\n" * 50).encode("cp1250"))
    assert "'Gdañsk'. If that is garbled" in read_table(path).notes[0]
    with pytest.raises(InputError, match="not a text encoding"):
        read_table(path, encoding="hex")


def test_the_sample_of_windows_1252_quotes_no_single_rows_cell(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(("name,y\nJosé Núñez,1\n" + "Ann Lee,0\n" * 50).encode("cp1252"))
    assert "as in 'é', 'ú', 'ñ'. If" in read_table(path).notes[0]


def test_parquet_with_an_offset_zone_and_a_wide_decimal(tmp_path):
    noon = datetime(2021, 1, 1, 6, 30, tzinfo=UTC)
    at = pa.array([noon], pa.timestamp("us", "+05:30"))
    amount = pa.array([Decimal("1.1")], pa.decimal256(50, 3))
    pq.write_table(pa.table({"at": at}), tmp_path / "zone.parquet")
    pq.write_table(pa.table({"at": at, "amount": amount}), tmp_path / "wide.parquet")
    for name in ("zone", "wide"):
        table = read_table(tmp_path / f"{name}.parquet")
        [found] = table.column("at")
        assert (found, found.utcoffset()) == (noon, timedelta(hours=5.5))
    assert table.column("amount").tolist() == [1.1]


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    folder = tmp_path / "run=7" / "sales"
    pq.write_to_dataset(pa.table({"shop": ["01", "02"], "n": [1, 2]}), folder, ["shop"])
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").write_text("checksum")
    table = read_table(folder)
    assert (table.names, rows_of(table)) == (("n", "shop"), [["1", "01"], ["2", "02"]])


def test_a_workbook_with_a_newer_error_value_is_read(tmp_path):
    book = io.BytesIO()
    pd.DataFrame({"a": [1, 777, 3], "b": list("xyz")}).to_excel(book, index=False)
    with zipfile.ZipFile(book) as source, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as target:
        for name in source.namelist():
            spill = b'<c r="A3" t="e"><v>#SPILL!'
            target.writestr(name, re.sub(rb'<c r="A3"[^>]*><v>777', spill, source.read(name)))
    rows = rows_of(read_table(tmp_path / "book.xlsx"))
    assert [rows[0], rows[1][0] in ("", "#N/A"), rows[2]] == [["1", "x"], True, ["3", "z"]]


def test_a_lone_surrogate_is_refused_with_its_place(tmp_path):
    with pytest.raises(InputError, match=r"row 2, feature 'y'.* not valid Unicode"):
        read_table({"x": [1, 2], "y": ["ok", "b\ud800"]})
    (tmp_path / "rows.jsonl").write_text('{"y": "ok"}\n{"y": "b\\ud800"}\n')
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        read_table(tmp_path / "rows.jsonl")


def run(folder, *arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--artifacts", str(folder)])
    return result.exit_code, result.stdout if not result.exit_code else result.output


QUICK = ["--recipe", "bagged-trees", "--members", "5", "--jobs", "1", "--name", "m"]


def test_a_model_remembers_its_encoding_and_still_takes_utf8(tmp_path):
    path, text = tmp_path / "table.csv", "город,y\n" + "Москва,да\nКазань,нет\n" * 3
    path.write_bytes((text + "".join(f"Омск{at % 9},да\n" for at in range(40))).encode("cp1251"))
    assert "--encoding" in run(tmp_path, "train", path, "--target", "y", *QUICK)[1]
    assert run(tmp_path, "train", path, "--target", "y", "--encoding", "cp1251", *QUICK)[0] == 0
    assert run(tmp_path, "evaluate", "m", path)[0] == 0
    answers = set()
    for encoding in ("cp1251", "utf-8", "utf-16"):
        path.write_bytes(text.encode(encoding))
        answers.add(run(tmp_path, "predict", "m", path))
    [(code, output)] = answers
    assert (code, output.split()[1]) == (0, "да")


def test_a_file_without_a_header_trains_and_predicts_by_position(tmp_path):
    path, rows = (
        tmp_path / "table.csv",
        [["ab"[at % 2], at % 2 + 0.5, at * 7 % 11] for at in range(40)],
    )
    path.write_text(as_csv(rows))
    assert "--no-header" in run(tmp_path, "train", path, "--target", "0", *QUICK)[1]
    assert run(tmp_path, "train", path, "--target", "0", "--no-header", *QUICK)[0] == 0
    for given in (rows, [row[1:] for row in rows]):
        path.write_text(as_csv(given))
        assert "--no-header" in run(tmp_path, "predict", "m", path)[1]
        assert run(tmp_path, "predict", "m", path, "--no-header")[1].split()[1:] == ["a", "b"] * 20
