"""Excel and OpenDocument workbooks, through fastexcel."""

import io
import logging
import re
import zlib
from functools import cache, reduce
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl

from ..arrays import Array
from ..errors import InputError, TooLargeError, UnreadableError
from .dataframes import as_cells
from .header_footer import HEAD_ROWS, blank_note, read_footnotes, read_header
from .table import Cells, FileOptions, Table, name_columns, objects

_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"
_ERROR = re.compile(rb"<v>#[A-Z_]+!?<")
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)([0-9]+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>/]*><')
_MOST_CELLS = 500_000_000

# fastexcel warns of each empty column, on standard error.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def read_workbook(data: bytes, origin: str, options: FileOptions) -> Table:
    try:
        if data.startswith(b"PK"):
            _check_extent(ZipFile(io.BytesIO(data)), origin, options.sheet)
        try:
            return _read(data, origin, options)
        except fastexcel.FastExcelError as error:
            if "cell error value" not in str(error):
                raise
            return _read(_with_plain_errors(data), origin, options)
    except (fastexcel.FastExcelError, BadZipFile, zlib.error, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise UnreadableError(f"{origin} is not a workbook that can be read: {cause}") from None


def _check_extent(book: ZipFile, origin: str, sheet: str | None) -> None:
    """fastexcel allocates every cell up to the farthest value, and aborts Python if it cannot."""
    extents = []
    for name in book.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            extent = _extent(_LAST_CELL.findall(book.open(name).read(4096)))
            # What a sheet says of itself includes cells that have only a format.
            extents.append(extent and _extent(_FILLED_CELL.findall(book.read(name))))
    # Without a name every sheet is loaded. With one, the sheet at fault may be another.
    if any(extents) and (sheet is None or all(extents)):
        raise TooLargeError(
            f"{origin}: a sheet has values as far as {max(extents)}, and may span "
            f"{_MOST_CELLS:,} cells at most; clear the cells outside the table"
        )


def _extent(cells: list[tuple[bytes, bytes]]) -> str:
    """The last column and row of these cells, if they span too many."""
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"")
    columns = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
    rows = max((int(row) for _, row in cells), default=0)
    return f"column {letters.decode()} and row {rows:,}" if columns * rows > _MOST_CELLS else ""


def _with_plain_errors(data: bytes) -> bytes:
    """The workbook with `#N/A` for each error, as fastexcel refuses newer ones, like `#SPILL!`."""
    copy = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as source, ZipFile(copy, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, _ERROR.sub(b"<v>#N/A<", part) if "sheets/" in name else part)
    return copy.getvalue()


def _read(data: bytes, origin: str, options: FileOptions) -> Table:
    book = fastexcel.read_excel(data)
    chosen = options.sheet is None and len(book.sheet_names) > 1
    sheet = _choose_sheet(book, origin, options.sheet)

    @cache
    def load(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    # Text alone would round numbers to nine decimals, and numbers alone would lose the text.
    texts, numbers = load("string"), load("float")
    if texts.is_empty():
        raise InputError(f"{origin}: sheet {sheet!r} is empty")
    blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    filled = np.flatnonzero(~texts.select(blank).to_series().to_numpy())
    if not filled.size:
        raise InputError(f"{origin}: sheet {sheet!r} holds nothing but spaces")
    head = texts[filled[:HEAD_ROWS]].fill_null("").rows()
    header = read_header(head, (filled[:HEAD_ROWS] + 1).tolist(), options.no_header)
    notes, rows = header.notes, np.asarray(filled[header.end :])
    notes += [f"Read sheet {sheet!r}, the only one that holds a table."] if chosen else []
    used = [
        at
        for at, name in enumerate(header.names)
        if (name and header.end) or texts[rows, at].null_count() < len(rows)
    ]
    tail, lines = texts[rows[-HEAD_ROWS:], used].fill_null("").rows(), rows[-HEAD_ROWS:] + 1
    remarks = read_footnotes(tail, lines.tolist(), lines.tolist(), len(used))
    notes += remarks
    rows = rows[: len(rows) - len(remarks)]
    if len(rows) and (skipped := rows[-1] - filled[max(header.end - 1, 0)] - len(rows)) > 0:
        notes.append(blank_note(int(skipped)))
    texts, numbers = texts[rows], numbers[rows]
    given = [header.names[at] for at in used] if header.end else header.names[: len(used)]
    names = name_columns(tuple(given), origin)

    def cells(column: int) -> Cells:
        text, values = texts[:, column], numbers[:, column].to_numpy()
        # A date or a boolean reads as a number too, but its text is not that number.
        numeric = text.str.contains(_NUMBER)
        if (decimal := numeric & text.str.contains(".", literal=True)).any():
            # So does text such as `2.366`, which must be read by the column's decimal mark. Only
            # as a boolean is text null, and a number not.
            numeric &= ~decimal | load("boolean")[rows, column].is_not_null()
        return _cells(text, values, numeric.fill_null(False).to_numpy() & (np.abs(values) < 2**53))

    return Table(names, list(map(cells, used)), len(rows), origin, rows + 1, notes=notes)


def _choose_sheet(book: Any, origin: str, sheet: str | None) -> str:
    names: list[str] = book.sheet_names
    if sheet is None and len(names) > 1:
        sheets = [book.load_sheet(name, n_rows=1) for name in names]
        names = [
            s.name for s in sheets if s.visible == "visible" and s.total_height and s.width > 1
        ] or names
    matches = [name for name in names if sheet is None or name.casefold() == sheet.casefold()]
    if len(matches) != 1:
        fault = "has several sheets" if sheet is None else f"has no sheet {sheet!r}"
        raise InputError(
            f"{origin} {fault}", remedy=f"name one with --sheet: {', '.join(map(repr, names))}"
        )
    return matches[0]


def _cells(texts: pl.Series, numbers: Array, numeric: Array) -> Cells:
    """Numbers at full precision, whole ones as integers, and all else as the sheet's text."""
    whole = not (numbers[numeric] % 1).any()
    if numeric.all():
        return numbers.astype(np.int64 if whole else np.float64)
    if not numeric.any():
        truths = texts.drop_nulls().is_in(["true", "false"]).all()
        return as_cells(texts == "true" if truths else texts)
    cells = objects(texts.to_list())
    cells[numeric] = numbers[numeric].astype(np.int64 if whole else np.float64)
    return cells
