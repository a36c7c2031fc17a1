"""Named columns of raw cells, which know where in the user's file each row came from.

Kernels are imported where they are used, because the client uses tables and must not load numba.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Floats, Ints
from ..errors import InputError, describe_place
from .values import DecimalMark, plain

_SAMPLE = 64
_ISO = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)Z?", re.ASCII)
_DIGITS_AS_ZERO = np.frombuffer(bytes.maketrans(b"123456789", b"0" * 9), np.uint8)

# Text that a spreadsheet would run as a formula, which CSV output guards with an apostrophe.
# Text that looks guarded already matches too, so that the guard can always be undone.
FORMULA = r"^'*(\s*[=@]|\s*[-+].|[\t\r])"

DateOrder = Literal["dmy", "mdy", "ymd"]

_NO_HEADER = "; the header holds numbers where it must name the columns"
NO_HEADER_REMEDY = "if the first line is a row, give --no-header"


@dataclass(frozen=True)
class Texts:
    """Text cells as spans of one UTF-8 buffer, so that none needs a Python object."""

    text: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> "Texts":
        return Texts(self.text, self.starts[rows], self.ends[rows])

    def __iter__(self) -> Iterator[str]:
        return iter(self.tolist())

    def tolist(self) -> list[str]:
        text = self.text.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(text[start:end], "utf-8", "replace") for start, end in spans]


# An array holds numbers, booleans, datetime64 values, or Python objects of any type.
Cells = Texts | Array


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, dtype=object, count=len(values))


def cell_at(cells: Cells, row: int) -> object:
    return cells[row : row + 1].tolist()[0]


def without_repeats(cells: Array) -> tuple[Array, Ints | slice]:
    """An object array's distinct objects, and the index that gives `cells` back from them.

    Most libraries reuse one string object for a repeated text, and comparing addresses is much
    faster than comparing values. Where a sample shows few repeats, the cells are given as they are.
    """
    if len(cells) < 8 * _SAMPLE or len(set(map(id, cells[:_SAMPLE]))) > _SAMPLE // 2:
        return cells, slice(None)
    from .csv_tokenizer import code_words

    firsts, codes = code_words(np.frombuffer(cells.tobytes(), np.uintp))
    return cells[firsts], codes


def distinct(cells: Cells) -> tuple[list[Any], Ints]:
    """The distinct values, and each row's index among them."""
    if isinstance(cells, Texts):
        from .csv_tokenizer import code_texts

        firsts, codes = code_texts(cells.text, cells.starts, cells.ends)
        return cells[firsts].tolist(), codes
    if cells.dtype != object:
        unique, codes = np.unique(cells, return_inverse=True)
        return (unique.astype("M8[us]") if unique.dtype.kind == "M" else unique).tolist(), codes
    values = cells.tolist()
    # To a dict, True, 1 and 1.0 are one key.
    alike = set(map(type, values)) <= {str, float, type(None)}
    keys = values if alike else list(zip(map(type, values), values, strict=True))
    try:
        index = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    except TypeError:
        return values, np.arange(len(values))
    codes = np.fromiter(map(index.__getitem__, keys), np.int64, len(keys))
    return list(index) if alike else [value for _, value in index], codes


def counted(cells: Cells) -> list[tuple[object, int]]:
    """Each distinct value, as a built-in type or None, with its number of rows."""
    values, codes = distinct(cells)
    return list(zip(map(plain, values), np.bincount(codes).tolist(), strict=True))


def plain_numbers(cells: Cells, mark: str) -> Floats:
    """A new vector of the cells that are plainly numbers or blank, and infinity for the rest."""
    if isinstance(cells, Texts):
        from .csv_tokenizer import read_plain_numbers

        out = np.empty((len(cells), 1))
        rows = np.arange(len(cells), dtype=np.int32)
        column, marks = np.zeros(1, np.int64), np.full(1, ord(mark), np.int64)
        read_plain_numbers(cells.text, cells.starts, cells.ends, rows, column, marks, out)
        return out[:, 0]
    if cells.dtype.kind in "iuf":
        return cells.astype(np.float64)
    if cells.dtype == object and set(map(type, cells)) <= {int, float, Decimal, type(None)}:
        try:
            return cells.astype(np.float64)
        except OverflowError:
            pass
    return np.full(len(cells), np.inf)


def plain_dates(cells: Cells) -> Array | None:
    """The column as datetime64, if it is one already or all its text has one ISO layout."""
    if not isinstance(cells, Texts):
        return cells if cells.dtype.kind == "M" else None
    lengths = cells.ends - cells.starts
    filled = np.flatnonzero(lengths)
    if not filled.size or not (layout := _ISO.fullmatch(cells[filled[:1]].tolist()[0])):
        return None
    if (lengths[filled] != layout.end()).any():
        return None
    texts = sliding_window_view(cells.text, layout.end())[cells.starts[filled]]
    shapes = _DIGITS_AS_ZERO[texts]
    if (shapes != shapes[0]).any():
        return None
    dates = np.full(len(cells), "NaT", "M8[us]")
    try:
        # By way of a list: numpy's own cast from bytes mishandles an invalid date.
        stamps = texts[:, : layout.end(1)].copy().view(f"S{layout.end(1)}")[:, 0].tolist()
        dates[filled] = np.array(stamps, "M8[us]")
    except ValueError:
        return None
    return dates


@dataclass(frozen=True)
class FileOptions:
    """What settles an ambiguous file. None leaves it to the file, or to the model."""

    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    separator: str | None = None
    no_header: bool | None = None
    usual_encoding: str | None = None  # of text that is not UTF-8, as a model remembers it


@dataclass(frozen=True)
class Grid(Sequence[Cells]):
    """The columns of delimited text: row r's cell j is span firsts[r] + j."""

    cells: Texts
    firsts: Array
    width: int

    def __len__(self) -> int:
        return self.width

    def __getitem__(self, column: int) -> Texts:  # type: ignore[override]
        if column >= self.width:
            raise IndexError(column)
        return self.cells[self.firsts + np.int32(column)]

    def read_numbers(self, columns: Ints, marks: Ints, out: Floats) -> None:
        from .csv_tokenizer import read_plain_numbers

        cells = self.cells
        read_plain_numbers(cells.text, cells.starts, cells.ends, self.firsts, columns, marks, out)


@dataclass(frozen=True)
class Table:
    names: tuple[str, ...]
    columns: Sequence[Cells]
    rows: int
    origin: str = ""  # the file's name
    lines: Array | None = None  # each row's line in that file
    first_row: int = 1  # where this block starts in a longer table
    padding: int = 0  # blank columns without a name that followed the last one
    notes: list[str] = field(default_factory=list)  # the lines that are not rows, and why
    separator: str = ""  # of delimited text, whose cells have no types of their own
    options: FileOptions = FileOptions()
    categorical: Collection[str] = ()  # the columns that a frame declares to be categories
    index: Collection[str] = ()  # the columns that are a pandas frame's named index
    share: float = 0.0  # of the file, that had been read when this block was

    def __len__(self) -> int:
        return self.rows

    @property
    def is_file(self) -> bool:
        """Whether the rows were saved together, as a file or a CSV body, with one convention."""
        return bool(self.origin or self.separator)

    def column(self, name: str) -> Cells:
        return self.columns[self._positions[self.resolve(name)]]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def part(self, start: int, stop: int) -> "Table":
        """Some consecutive rows. The table's notes go with its first row."""
        rows = slice(start, stop)
        if isinstance(self.columns, Grid):
            columns: Sequence[Cells] = replace(self.columns, firsts=self.columns.firsts[rows])
        else:
            columns = [cells[rows] for cells in self.columns]
        return replace(
            self,
            columns=columns,
            rows=min(stop, self.rows) - start,
            lines=None if self.lines is None else self.lines[rows],
            first_row=self.first_row + start,
            notes=[] if start else self.notes,
        )

    def cells(self, row: int) -> Iterator[object]:
        """One row's cells, each fetched only when it is asked for."""
        return (cell_at(column, row) for column in self.columns)

    def resolve(self, name: str) -> str:
        """This table's spelling of a column's name."""
        found = name if name in self._positions else match_names([name], self.names)[0]
        if found is None:
            where = f"{self.origin} has" if self.origin else "There is"
            raise InputError(f"{where} no column {name!r}{suggest(name, self.names)}")
        return found

    def place(self, row: int, *, named: bool = True) -> str:
        """Where a row, counted from 0, is to be found. `named` includes the file's name."""
        line = None if self.lines is None else self.lines[row]
        return describe_place(self.origin if named else "", line, self.first_row + row)

    def error(
        self,
        row: int,
        feature: str | None,
        cause: str,
        remedy: str = "",
        kind: type[InputError] = InputError,
    ) -> InputError:
        """The error for a row, counted from 0. Options can be a remedy only for a file."""
        return kind(
            cause,
            row=self.first_row + row,
            feature=feature,
            line=None if self.lines is None else int(self.lines[row]),
            origin=self.origin,
            remedy=remedy if self.origin else "",
        )


@dataclass(frozen=True, slots=True)
class Records:
    """Rows of nothing but numbers, under the same names. It is cheaper to make than a table."""

    names: tuple[str, ...]
    matrix: Floats
    is_frame: bool = False  # the names are a header, which unlike keys may stand for positions

    def __len__(self) -> int:
        return len(self.matrix)

    def table(self) -> Table:
        return Table(self.names, list(self.matrix.T), len(self))


def _fold_name(name: str) -> str:
    """Underscores count as spaces, because LightGBM turns a name's spaces into them."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def match_names(
    wanted: Sequence[str], present: Collection[str], reserved: Iterable[str] = ()
) -> list[str | None]:
    """Each wanted name as it is present: exactly, or else as the one name like it but for case.

    A name that is wanted or reserved in its own right never stands in for another.
    """
    exact = set(present)
    if exact.issuperset(wanted):
        return list(wanted)
    loose: dict[str, str | None] = {}
    for name in exact.difference(wanted, reserved):
        key = _fold_name(str(name))
        loose[key] = None if key in loose else name
    return [name if name in exact else loose.pop(_fold_name(name), None) for name in wanted]


def suggest(name: str, names: Collection[str], taken: Collection[str | None] = ()) -> str:
    """The end of a message about a name that is absent. No `taken` name can be meant."""
    known = [str(other)[:60] for other in list(names)[:1000]]
    if known and all(map(_is_number, known)):
        return _NO_HEADER
    free = [other for other in known if other not in taken]
    if close := get_close_matches(name, free or known, n=1, cutoff=0.65):
        return f"; the nearest name is {close[0]!r}"
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return f"; found {', '.join(map(repr, known[:12]))}{more}" if known else ""


def name_columns(header: tuple[str, ...], origin: str = "") -> tuple[str, ...]:
    """A header's names, with a name for each column that has none."""
    names = tuple(name.strip() or f"Unnamed: {at}" for at, name in enumerate(header))
    name, count = max(Counter(names).items(), key=lambda item: item[1], default=("", 0))
    if count > 1:
        places = " and ".join([str(at + 1) for at, other in enumerate(names) if other == name][:2])
        where = f"{origin}: columns" if origin else "Columns"
        advice = _NO_HEADER if _is_number(name) else "; rename one"
        raise InputError(
            f"{where} {places} are both named {name[:60]!r}{advice}",
            remedy=NO_HEADER_REMEDY if origin else "",
        )
    return names


def _is_number(name: str) -> bool:
    return name.lstrip("-").replace(".", "", 1).isdecimal()
