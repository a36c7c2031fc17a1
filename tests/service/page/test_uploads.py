"""Files of each format as the page sends them, and the limits on what they unpack to."""

import gzip
import io

import pytest
import xlsxwriter
from page_models import customers, workbook
from samples import answer, refusal

ROWS = customers(30, seed=4).assign(monthly_fee=lambda rows: rows.monthly_fee // 1 + 0.25)
CSV = ROWS.to_csv(index=False).encode()


def upload(server, name, content, **query):
    params = {"model": "churn", "name": name, **query}
    return server.client.post("/ui/predict-file", params=params, content=content)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("rows.xlsx", lambda: workbook(rows=ROWS)),
        ("rows.parquet", ROWS.to_parquet),
        ("rows.jsonl", lambda: ROWS.to_json(orient="records", lines=True).encode()),
        ("rows.csv.gz", lambda: gzip.compress(CSV)),
        ("é" * 200, lambda: CSV.decode().encode("utf-16")),
    ],
    ids=["workbook", "Parquet", "JSON Lines", "gzip", "UTF-16 with a long name"],
)
def test_every_format_gives_the_cells_and_answers_of_the_same_csv(server, name, write):
    wanted = answer(upload(server, "rows.csv", CSV))
    assert wanted["cells"] == ROWS.astype(str).values.T.tolist()
    assert answer(upload(server, name, write())) == wanted


@pytest.mark.parametrize("name", ["../rows.csv", "..", "a\0b", ""])
def test_a_name_that_is_no_files_is_refused(server, name):
    assert "option 'name'" in refusal(upload(server, name, CSV), 422)


def test_no_advice_about_an_encoding_names_a_command_line_option(server):
    text = CSV.decode().replace("C-000", "Señor ")
    [note] = answer(upload(server, "rows.csv", text.encode("cp1252")))["warnings"]
    assert note.endswith("under “Encoding”.")
    russian = CSV.decode().replace("Card", "Банковская карта и списание каждый месяц " * 9)
    assert "under “Encoding”" in refusal(upload(server, "rows.csv", russian.encode("cp1251")), 400)
    assert answer(upload(server, "rows.csv", russian.encode("cp1251"), encoding="cp1251"))


def stray_cell():
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["months", "age"])
        sheet.write(6_000, 16_000, "stray")  # within the reader's own limit, but gigabytes
    return data.getvalue()


@pytest.fixture(scope="module")
def slim(serve, page_artifacts, tmp_path_factory):
    """A server with low limits, which lacks fastexcel and polars as the serving image does."""
    folder = tmp_path_factory.mktemp("slim")
    (folder / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(fastexcel=None, polars=None)"
    )
    limits = {"ASAMBLEA_MAX_BODY_BYTES": 100_000, "ASAMBLEA_MAX_ANSWER_VALUES": 50_000}
    return serve(page_artifacts, env={"PYTHONPATH": folder, **limits})


def test_a_server_without_a_formats_library_says_what_to_do(slim):
    detail = refusal(upload(slim, "rows.xlsx", workbook(rows=ROWS)), 422)
    assert "fastexcel is not installed" in detail
    assert "save the table as CSV" in detail
    assert "polars is not installed" in refusal(
        upload(slim, "rows.parquet", ROWS.to_parquet()), 422
    )


def test_a_short_file_that_unpacks_past_a_limit_is_refused(slim, server):
    long = gzip.compress(ROWS.assign(note="x" * 10_000).to_csv(index=False).encode())
    assert "over 100,000 bytes" in refusal(upload(slim, "long.csv.gz", long), 413)
    spelled = b'{"a":1e15}\n' * 8_000
    assert "over 100,000 characters" in refusal(upload(slim, "long.jsonl", spelled), 413)
    many = gzip.compress(b"months,a,b\n" + b"1,,\n" * 20_000)
    assert "over 50,000 cells" in refusal(upload(slim, "many.csv.gz", many), 413)
    assert "memory" in refusal(upload(server, "stray.xlsx", stray_cell()), 413)
    assert answer(upload(server, "rows.csv", CSV))
