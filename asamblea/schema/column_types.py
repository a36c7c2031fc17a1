"""One class for each type of column, which reads its cells as numbers.

To add a type, subclass `ColumnType`, and name it in `COLUMN_TYPES` and `ColumnKind`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..io.table import (
    FORMULA,
    Cells,
    Texts,
    cell_at,
    distinct,
    plain_dates,
    plain_numbers,
    without_repeats,
)
from ..io.values import MISSING_MARKERS, DecimalMark, fold, parse_number, plain, tidy
from .columns import Column, Label, Slot
from .dates import DAY, moment_of, on_our_clock, parse_clock, read_date, seconds_of_day
from .hashing import category_hash
from .parsing import (
    BARE,
    STEM,
    TRUTH,
    CellError,
    parse_quantity,
    show,
    show_all,
    spell,
    split_words,
)

# Trees compare in float32, where anything larger is infinite.
LARGEST = float(np.finfo(np.float32).max)
_MOST_SPELLINGS = 256
_PADDED = re.compile(r"0\d{0,14}")


class ColumnType:
    """How the cells of one column become numbers.

    `interpret` reads a cell as a float, or as an array of `size` floats, with NaN for a missing
    value, or raises `CellError`. The encoder turns these into the column's `slots`, by its `steps`.
    """

    size = 1
    steps: tuple[str, ...] = ("copy",)
    unseen = math.nan  # what a category that training never saw is read as
    mark = ""  # the decimal mark, if cells that are plain numbers may be taken as they are
    valid_cell: Label = 0  # the example of a column that stores none

    def __init__(self, column: Column) -> None:
        self.column = column
        self.markers = MISSING_MARKERS.union(column.missing)
        self.read: Callable[[object], Any] = self.interpret  # the same, but perhaps cached

    def slots(self) -> list[Slot]:
        return [Slot(self.column.name, self.column.name, len(self.column.categories))]

    def example(self) -> Label:
        column = self.column
        if column.example is not None:
            return column.example
        return next(iter(column.allowed or column.categories), self.valid_cell)

    def interpret(self, value: object) -> float | Floats:
        raise NotImplementedError

    def is_missing(self, value: object) -> bool:
        return value is None or (isinstance(value, str) and fold(value) in self.markers)

    def read_all(self, cells: Cells) -> Floats:
        """A whole column: a vector, or rows × `size`. An error carries its first row."""
        values, codes = distinct(cells)
        results = np.empty(len(values) if self.size == 1 else (len(values), self.size))
        failures = {}
        for index, value in enumerate(values):
            try:
                results[index] = self.interpret(value)
            except CellError as error:
                failures[index] = error
                if isinstance(cells, Texts) or cells.dtype == object:
                    break  # their distinct values come in the order of the rows
        if failures:
            row = int(np.isin(codes, list(failures)).argmax())
            failures[codes[row]].row = row
            raise failures[codes[row]]
        return results.take(codes, axis=0)


class NumberType(ColumnType):
    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.mark = column.decimal

    def interpret(self, value: object) -> float:
        if type(value) is not float and type(value) is not int:
            value = plain(value)
            if self.is_missing(value):
                return math.nan
            if isinstance(value, str):
                value = self._parse(value)
            # An imported model takes booleans for numbers, as its original does.
            elif not isinstance(value, int | float) or (
                type(value) is bool and not self.column.exact
            ):
                raise CellError(f"{show(value)} is not a number")
        if value > LARGEST or value < -LARGEST:
            raise _out_of_range(value)
        return float(value)

    def read_all(self, cells: Cells) -> Floats:
        numbers = plain_numbers(cells, self.mark)
        rest: Array = np.flatnonzero(np.abs(numbers) > LARGEST)
        if rest.size:
            try:
                numbers[rest] = super().read_all(cells[rest])
            except CellError as error:
                error.row = int(rest[error.row])
                raise
        return numbers

    def _parse(self, text: str) -> float:
        number = self._number(text, self.column.decimal)
        if number is not None:
            if "%" in text and not self.column.percent:
                raise CellError(
                    f"{show(text)} has a percent sign, which this column's numbers lack, so it "
                    f"could mean {number:g} or {number * 100:g}"
                )
            return number
        other: DecimalMark = "," if self.mark == "." else "."
        if self._number(text, other) is None:
            like = f" in the form {self.column.unit!r}" if self.column.unit else ""
            raise CellError(f"{show(text)} is not a number{like}")
        raise CellError(
            f"{show(text)} is not a number with the decimal mark '{self.mark}'",
            f"if the whole file has the mark '{other}', give --decimal {other}",
        )

    def _number(self, text: str, mark: DecimalMark) -> float | None:
        column = self.column
        if not column.unit and (
            (number := parse_number(text, mark)) is not None or not column.bounds
        ):
            return number
        found = parse_quantity(text, mark)
        if found is None or (found.is_bound and not column.bounds):
            return None
        return found.number if found.unit in (column.unit, BARE) else None


class CategoryType(ColumnType):
    """A cell is read as its category's index. The index after the last means unseen."""

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        labels, exact = self.labels(), column.exact
        self.unseen = float(len(labels))
        codes = [(label, float(code)) for code, label in enumerate(labels)]
        self._texts = {label: code for label, code in codes if isinstance(label, str)}
        self._numbers = {label: code for label, code in codes if not isinstance(label, str)}
        keys = [(fold(x), code) for x, code in codes if not (exact and isinstance(x, str))]
        # A spelling such as `aA` cannot choose between `AA` and `aa`, and `NaN` is not `Nan`.
        shared = Counter(key for key, _ in keys)
        self._keys = {key: code for key, code in keys if shared[key] == 1 and key != "nan"}
        # pandas and spreadsheets turn the code 00420 into the number 420.
        padded = [] if exact else list(filter(_PADDED.fullmatch, self._texts))
        self._unpadded = {int(text): self._texts[text] for text in padded}
        if len(self._unpadded) < len(padded):
            self._unpadded = {}
        self._has_booleans = any(isinstance(label, bool) for label in labels)
        self.read = _SpellingCache(self._texts, self.interpret).__getitem__

    def labels(self) -> Sequence[Label]:
        return self.column.categories

    def interpret(self, value: object) -> float:
        value = plain(value)
        if value is None:
            return math.nan
        if isinstance(value, str) and value in self._texts:
            return self._texts[value]
        if not isinstance(value, str | int | float | date | time):
            raise CellError(f"{show(value)} is not a category; send text or a number")
        if isinstance(value, int | float) and abs(value) > LARGEST:
            raise _out_of_range(value)
        key = fold(value)
        if key in self._keys:
            return self._keys[key]
        if isinstance(value, str) and not self.column.exact and tidy(value) in self._texts:
            return self._texts[tidy(value)]
        if key in self.markers:
            return math.nan
        if isinstance(value, str) and value.startswith("'") and re.match(FORMULA, value):
            # Our own CSV output guards such text with one apostrophe.
            return self._texts.get(value[1:], self._keys.get(fold(value[1:]), self.unseen))
        if isinstance(value, int | float) and value in self._unpadded:
            return self._unpadded[int(value)]
        number = self._as_number(value, key) if self._numbers else None
        return self.unseen if number is None else self._numbers.get(number, self.unseen)

    def read_all(self, cells: Cells) -> Floats:
        if isinstance(cells, np.ndarray) and cells.dtype == object and self._texts:
            with suppress(CellError, TypeError):  # the general method below finds the row
                values, rows = without_repeats(cells)
                return np.fromiter(map(self.read, values), np.float64, len(values))[rows]
        return super().read_all(cells)

    def _as_number(self, value: object, key: str) -> float | None:
        """The number that a cell spells, so that `06` finds the label 6, and `yes` finds true."""
        if self._has_booleans:
            return TRUTH.get(key)
        # A float cannot tell a long integer from its neighbours.
        if not isinstance(value, str) or (key.lstrip("-").isdigit() and len(key) > 15):
            return None
        return parse_number(value, self.column.decimal)


class BooleanType(CategoryType):
    """Two categories, whose slot is numeric: 0, 1, or NaN for anything else."""

    steps = ("boolean",)
    valid_cell = False

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        if column.always is not None:
            del self._numbers[not column.always], self._keys[fold(not column.always)]

    def labels(self) -> Sequence[Label]:
        return False, True


class HashedType(ColumnType):
    """A category of a CatBoost model, which is read as the hash of its exact text.

    `categories` holds only those that another part of the model knows by name.
    """

    valid_cell = "other"

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self._known = frozenset(column.categories)
        # CatBoost takes a column of true and false as 1 and 0, while a file spells them out.
        self._truths = {"true": "1", "false": "0"} if self._known & {"0", "1"} else {}
        self.read = _SpellingCache({}, self.interpret).__getitem__

    def slots(self) -> list[Slot]:
        return [Slot(self.column.name, self.column.name, 0)]

    def interpret(self, value: object) -> float:
        value = plain(value)
        # Without an imputer no value can be missing, so a text such as "None" is a category.
        if value is None or (
            not self.column.required and self.is_missing(value) and value not in self._known
        ):
            return math.nan
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool | str) and value not in self._known:
            value = self._truths.get(str(value).lower(), value)
        if not isinstance(value, str | int):
            raise CellError(f"{show(value)} is not a category; send text or a whole number")
        if self.column.closed and str(value) not in self._known:
            raise CellError(f"{show(value)} is not one of {show_all(self.column.categories)}")
        return float(category_hash(str(value)))


class DateType(ColumnType):
    """A cell is read as seconds since 1970, or since midnight for a time of day.

    The time is the one on the clock, in the zones of the training rows: noon is noon.
    """

    valid_cell = "2021-04-25T12:00:00"

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.steps = column.parts
        self._is_clock = column.parts == ("hour",)
        self._on_our_clock = partial(on_our_clock, column.offsets, "hour" in column.parts)
        # Whether a date, such as 9999-12-31, stands for a missing value.
        self._has_marker_dates = any(m[:1].isdigit() and len(m) >= 10 for m in column.missing)

    def slots(self) -> list[Slot]:
        name = self.column.name
        return [Slot(f"{name} ({part})", name, 0) for part in self.column.parts]

    def interpret(self, value: object) -> float:
        value = plain(value)
        if self._has_marker_dates and self.is_missing(
            str(value) if isinstance(value, date) else value
        ):
            return math.nan
        if isinstance(value, date):
            return self._on_our_clock(moment_of(value), value)
        if isinstance(value, time) and self._is_clock:
            return seconds_of_day(value)
        if isinstance(value, int | float) and 1e7 <= value < 3e7:
            value = fold(value)  # 20210403
        if isinstance(value, str):
            if self._is_clock and (moment := parse_clock(value)):
                return self._on_our_clock(moment, value) % DAY
            if moment := read_date(value, self.column.date_order, self.column.first_year):
                return self._on_our_clock(moment, value)
        if self.is_missing(value):
            return math.nan
        wanted = "a time such as 18:05" if self._is_clock else "a date such as 2021-04-25"
        raise CellError(f"{show(value)} is not {wanted}")

    def read_all(self, cells: Cells) -> Floats:
        if not self._has_marker_dates and (dates := plain_dates(cells)) is not None:
            seconds: Floats = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            if not isinstance(cells, Texts):
                return seconds
            # All the cells have one layout, so the first shows whether its zone shifts them.
            first = int(np.isnan(seconds).argmin())
            with suppress(CellError):
                seconds += round(self.interpret(cell_at(cells, first)) - seconds[first])
                return seconds
        return super().read_all(cells)


class TextType(ColumnType):
    """A cell is read as the codes of its words. The code after the last fills the other slots."""

    valid_cell = "text"

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.size, self.no_words = column.length, np.full(column.length, float(len(column.words)))
        self._known = {word: float(code) for code, word in enumerate(column.words)}
        self._stem = None if column.separator else STEM  # a choice is known whole, or not at all

    def slots(self) -> list[Slot]:
        name, words = self.column.name, len(self.column.words)
        return [Slot(f"{name} (word {at + 1})", name, words) for at in range(self.size)]

    def interpret(self, value: object) -> Floats:
        value = plain(value)
        if value is not None and not isinstance(value, str | int | float | date | time):
            raise CellError(f"{show(value)} is not text; send a string")
        text = value if isinstance(value, str) else spell(value).removesuffix(".0")
        if value is None or (len(text) < 100 and self.is_missing(text)):
            found = [math.nan]
        else:
            known, words = self._known, split_words(text, self.column.separator)
            stored = dict.fromkeys(word if word in known else word[: self._stem] for word in words)
            found = [known[word] for word in stored if word in known][: self.size]
        codes = self.no_words.copy()
        codes[: len(found)] = found
        return codes


# An ignored column has no type: its cells are never read.
COLUMN_TYPES: dict[str, type[ColumnType]] = {
    "number": NumberType,
    "category": CategoryType,
    "boolean": BooleanType,
    "hashed": HashedType,
    "date": DateType,
    "text": TextType,
}


def column_type(column: Column) -> ColumnType:
    return COLUMN_TYPES[column.kind](column)


class _SpellingCache(dict[object, float]):
    """Looks up known spellings at the speed of a dict, and remembers some new ones."""

    def __init__(self, known: dict[str, float], interpret: Callable[[object], float]) -> None:
        super().__init__(known.items())
        self._interpret = interpret

    def __missing__(self, value: object) -> float:
        code = self._interpret(value)
        if type(value) is str and len(self) < _MOST_SPELLINGS and len(value) < 100:
            self[value] = code
        return code


def _out_of_range(value: float) -> CellError:
    return CellError(f"{show(value)} is out of range; numbers must lie within ±3.4e38")
