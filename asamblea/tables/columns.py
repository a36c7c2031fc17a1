"""The cells of one column, before any rule has been applied to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import Array, Floats, Ints
from .scanning import code_texts, code_words, read_plain_numbers

_SAMPLE = 64
_ISO = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?)Z?", re.ASCII)
_DIGITS_AS_ZERO = np.frombuffer(bytes.maketrans(b"123456789", b"0" * 9), np.uint8)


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
    """Objects, and the index that gives `cells` from them.

    Most readers make one object of a repeated text. Then addresses tell the repeats, far sooner
    than values do.
    """
    if len(cells) < 8 * _SAMPLE or len(set(map(id, cells[:_SAMPLE]))) > _SAMPLE // 2:
        return cells, slice(None)
    firsts, codes = code_words(np.frombuffer(cells.tobytes(), np.uintp))
    return cells[firsts], codes


def distinct(cells: Cells) -> tuple[list[Any], Ints]:
    """The distinct values, and each row's index among them."""
    if isinstance(cells, Texts):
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


def plain_numbers(cells: Cells, mark: str) -> Floats:
    """A new vector of the cells that are plainly numbers or blank, and infinity for the rest."""
    if isinstance(cells, Texts):
        out = np.empty((len(cells), 1))
        rows = np.arange(len(cells), dtype=np.int32)
        column, marks = np.zeros(1, np.int64), np.full(1, ord(mark), np.int64)
        read_plain_numbers(cells.text, cells.starts, cells.ends, rows, column, marks, out)
        return out[:, 0]
    if cells.dtype.kind in "iuf":
        return cells.astype(np.float64)
    if cells.dtype == object and set(map(type, cells)) <= {int, float, type(None)}:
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
