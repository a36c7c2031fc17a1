import csv
import gzip
import io
import json
from datetime import date

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from asamblea.errors import InputError
from asamblea.io import files
from asamblea.io.csv import parse_csv, read_delimited
from asamblea.io.files import read_blocks, read_table
from asamblea.io.table import FileOptions

TEXT = "city,°C,size\nMálaga,21,3\nOslo,-4,7\n"
ROWS = [["Málaga", "21", "3"], ["Oslo", "-4", "7"]]


def rows_of(table):
    return [list(row) for row in zip(*(cells.tolist() for cells in table.columns), strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.replace(",", separator) for separator in ",;\t|"),
        *(TEXT.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n\n", "\n,,\n")),
        *(
            TEXT.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
        ),
        TEXT.rstrip(),
        gzip.compress(TEXT.encode(), mtime=0),
        "sep=;\n" + TEXT.replace(",", ";"),
        "Weather report,,\n,,\n" + TEXT,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    table = read(content)
    assert (table.names, rows_of(table)) == (("city", "°C", "size"), ROWS)


def test_titles_blank_rows_and_totals_are_reported(read):
    table = read("Sales, March\n\na,b,c,d\nx,1,2,3\n,,,\ny,4,5,6\nTotal,5,7,9\n")
    assert rows_of(table) == [["x", "1", "2", "3"], ["y", "4", "5", "6"]]
    assert table.lines.tolist() == [4, 6]
    assert ["Sales" in table.notes[0], "1 blank" in table.notes[1], "totals" in table.notes[2]] == [
        True
    ] * 3


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("cells", "last", "is_total"),
    [
        (["10"], "20000", False),
        (["10"], "30000", True),
        (["10", "-4"], "9000", True),
        (['"$1,000.50"', "n/a"], "1500750", True),
    ],
)
def test_a_line_of_totals_is_judged_alike_whole_and_in_blocks(
    tmp_path, monkeypatch, piped, cells, last, is_total
):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2000)
    path = tmp_path / "fuel.csv"
    rows = [f"Shell,{cell}" for cell in cells] * (3000 // len(cells))
    path.write_text("\n".join(["brand,litres", *rows, f"Total,{last}"]))
    with path.open() as file:
        monkeypatch.setattr("sys.stdin", file)
        blocks = list(read_blocks("-" if piped else str(path), FileOptions()))
    assert len(blocks) > 3
    assert sum(map(len, blocks)) == len(read_table(path)) == 3001 - is_total


def test_a_json_key_that_starts_late_is_missing_in_the_blocks_before(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 64)
    path = tmp_path / "late.jsonl"
    path.write_text('{"a": 1}\n' * 50 + '{"a": 2, "b": 3}\n' + '{"a": 4}\n' * 50)
    blocks = read_blocks(str(path), FileOptions(), needed=["a", "b"])
    assert [row for table in blocks for row in rows_of(table)] == rows_of(read_table(path))
    blocks = read_blocks(str(path), FileOptions(), needed=["absent"])
    assert {table.names for table in blocks} == {("a", "b")}


def test_a_json_row_that_is_no_object_is_named_in_the_error(read):
    with pytest.raises(InputError) as caught:
        read('{"a": 1}\n\n[2]\n')
    assert (caught.value.row, caught.value.line) == (2, 3)


def test_total_is_a_value_where_other_rows_have_it(read):
    assert len(read("kind,n\nTotal,1\nPartial,2\nPartial,2\nTotal,3\n")) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\n6,7,8\n", "line 4"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2"),
        ("a,b\nx,y\nz,w\np,q,r,s,t\n", "line 4"),
        ("a,b\n1,2\n# note\n3,4\n", "line 3"),
        ('a,b\n"x\ny",2\n3\n', "line 4"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: a quote"),
        ('a,b\n"1,2\n3,4\n"5",6\n', "line 2: a quote"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 are both named 'a'"),
        ("0,0,5\n1,2,3\n", "the header holds numbers"),
        ("a,b\n", "a header but no rows"),
        ("", "is empty"),
        (gzip.compress(TEXT.encode() * 50, mtime=0)[:-20], "damaged gzip"),
        (b"PAR1\x15\x00\x15 cut short", "not a whole Parquet"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x81\x8d", "not text"),
        ('{"a": 1}\n{"a": 2,\n', "line 2: not valid JSON"),
        ('{"a": 1}\n\n[2]\n', "line 3"),
    ],
)
def test_a_damaged_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_body_names_a_wrong_line_and_refuses_too_many():
    with pytest.raises(InputError, match="line 3"):
        parse_csv(b"a,b\n1,2\n3\n")
    with pytest.raises(InputError, match="lines at most"):
        parse_csv(b"a" + b"\n" * 2_000_001)
    with pytest.raises(InputError, match="empty"):
        parse_csv(b"")


def test_a_row_that_starts_with_a_hash_is_a_row(read):
    assert rows_of(read("colour,n\n#fff,1\n#000,2\n")) == [["#fff", "1"], ["#000", "2"]]


def test_an_index_and_one_column_keep_their_header(read):
    table = read(",price\n0,5\n1,7\n")
    assert (table.names, len(table)) == (("Unnamed: 0", "price"), 2)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_named_file_is_the_one_read(tmp_path, suffix):
    folder = tmp_path / "b=7"
    folder.mkdir()
    for name, value in (("s[1]", "named"), ("s1", "other")):
        getattr(pl.DataFrame({"a": [value]}), f"write_{suffix}")(folder / f"{name}.{suffix}")
    assert rows_of(read_table(folder / f"s[1].{suffix}")) == [["named"]]


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        (b"x\n1", [["1"]]),
        (b"x\n1\n", [["1"]]),
        (b"x\n1\n\n2\n\n", [["1"], [""], ["2"]]),
        (b'x\n1\n""\n', [["1"], [""]]),
        (b"a,b\n1,2", [["1", "2"]]),
        (b"a,b\n,\n1,2\n\n", [["", ""], ["1", "2"]]),
        (b'a\tb\n"Big" Joe\t5" nail\n', [['"Big" Joe', '5" nail']]),
    ],
)
def test_a_body_gives_one_row_per_line(body, rows):
    assert rows_of(parse_csv(body)) == rows


@settings(max_examples=100)
@given(
    rows=st.lists(
        st.lists(st.text('a1 é,;"\n\r\t\x01', max_size=12), min_size=2, max_size=2), max_size=60
    ),
    separator=st.sampled_from(",;\t"),
    size=st.integers(1, 200),
)
def test_blocks_of_any_size_give_what_the_csv_module_wrote(rows, separator, size):
    rows = [[str(number), *row] for number, row in enumerate(rows)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([["n", "a", "b"], *[["0", "x", "y"]] * 200, *rows])
    data = text.getvalue().encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert [row for table in read_delimited(chunks, "t") for row in rows_of(table)][200:] == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_accent_far_into_a_streamed_file_is_decoded(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(files, "BLOCK_BYTES", 64)
    path = tmp_path / "late.csv"
    path.write_bytes(("a,b\n" + "x,1\n" * 100 + "né,2\n" * 100).encode(encoding))
    tables = list(read_blocks(str(path), FileOptions()))
    assert [row[0] for table in tables for row in rows_of(table)] == ["x"] * 100 + ["né"] * 100
    assert tables[-1].lines[-1] == 201


def test_json_lines_and_arrays_keep_types_and_absent_keys_are_missing(read):
    records = [{"b": "1"}, {"a": 2**53 + 1, "b": True}]
    expected = [[None, "1"], [2**53 + 1, True]]
    assert rows_of(read("\n".join(map(json.dumps, records)), "t.jsonl")) == expected
    assert rows_of(read(json.dumps(records, indent=2), "t.json")) == expected


def test_a_workbook_keeps_precision_codes_and_its_line_numbers(tmp_path):
    path = tmp_path / "book.xlsx"
    frame = pd.DataFrame(
        {"x": [1 / 3, "?"], "code": ["007", "A12"], "n": [1, 2], "day": [date(2021, 4, 3)] * 2}
    )
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Made up"]}).to_excel(book, sheet_name="notes", index=False)
        frame.to_excel(book, sheet_name="data", index=False, startrow=3, startcol=1)
        book.sheets["data"].write(1, 0, "A title")
    table = read_table(path)
    assert table.names == ("x", "code", "n", "day")
    assert rows_of(table) == [
        [1 / 3, "007", 1, "2021-04-03 00:00:00"],
        ["?", "A12", 2, "2021-04-03 00:00:00"],
    ]
    assert table.lines.tolist() == [5, 6]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        for year in (2020, 2021):
            pd.DataFrame({"a": [year], "b": [1]}).to_excel(book, sheet_name=f"y{year}", index=False)
    with pytest.raises(InputError, match="--sheet: 'y2020', 'y2021'"):
        read_table(path)
    assert rows_of(read_table(path, sheet="y2021")) == [[2021, 1]]


def test_a_stray_byte_in_utf8_does_not_garble_the_other_accents(tmp_path):
    path = tmp_path / "towns.csv"
    path.write_bytes("town,y\nMálaga,1\n".encode() + "Orléans,2\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"not text in UTF-8.* near .*Orl"):
        read_table(path)


@pytest.mark.parametrize("stray", ["x", None])
def test_a_value_far_from_the_table_is_named_and_a_mere_format_is_not(tmp_path, stray):
    with xlsxwriter.Workbook(path := tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", 1, 2])
        sheet.write("XFD1048576", stray, book.add_format({"bold": True}))
    if stray:
        with pytest.raises(InputError, match=r"far.xlsx.*column XFD and row 1,048,576"):
            read_table(path)
    else:
        assert read_table(path).column("a").tolist() == [1, 2]
