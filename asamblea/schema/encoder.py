"""Rows in any form become the matrix that members read.

Every cell is first read as a float, and kernels then check the floats and expand them into slots.
Clean rows are read by a shortcut, which gives up at anything unusual. They are then read column by
column, which alone words errors and warnings, so that all forms of one table fare alike.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, starmap
from operator import call
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..io.table import Grid, Records, Table, cell_at
from ..jit import inline, jit
from .column_types import LARGEST, CategoryType, ColumnType, TextType
from .dates import DAY
from .layout import Layout
from .parsing import CellError, show, show_all
from .profile import Profile, show_number

# What a slot can take from the float that was read.
_STEPS = ("copy", "boolean", "days", "day_of_year", "day_of_month", "weekday", "hour")
_COPY, _BOOLEAN, _DAYS, _DAY_OF_YEAR, _DAY_OF_MONTH, _WEEKDAY, _HOUR = range(len(_STEPS))
# Dates are read as seconds. Their first slot, and so their profile, has one of these units.
_UNITS = {"days": float(DAY), "hour": 3600.0}

# Up to this many rows of a list, of CSV or of an array, reading cell by cell is the faster way.
_FEW_ROWS, _FEW_LINES, _FEW_ARRAY_ROWS = 150, 24, 8
_SURVEY_CELLS = 512
_NUMBERS = {int, float}
_NUMBERS_AND_NULL = {*_NUMBERS, type(None)}
_FLOAT = np.dtype(np.float64)
_ONE_FLOAT = struct.Struct("d")
_NO_ROWS = np.empty((0, 0))


class Unseen(NamedTuple):
    """The cells of one column that are unlike anything in training."""

    cells: int
    first: str  # the first such value, and its place
    usual: str = ""  # the column's range, if it has one


_NO_UNSEEN: Mapping[str, Unseen] = {}


class Encoded(NamedTuple):
    """The matrix of some rows, and what their caller should know about them."""

    matrix: Floats
    missing: int  # cells
    unseen_categories: Mapping[str, Unseen] = _NO_UNSEEN  # by column
    notes: Sequence[str] = ()  # on how a file was read
    far_values: Mapping[str, Unseen] = _NO_UNSEEN  # far outside the profile's range, by column

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.notes]
        if self.unseen_categories or self.far_values:
            for name, found in (*self.unseen_categories.items(), *self.far_values.items()):
                rows = f"{found.cells:,} {'row' if found.cells == 1 else 'rows'}"
                fault = f"has an unseen category in {rows}, counted as unknown"
                if found.usual:
                    fault = f"is far outside its usual range, about {found.usual}, in {rows}"
                warnings.append(f"Feature {name!r} {fault}; the first is {found.first}.")
        return warnings

    def without_matrix(self) -> "Encoded":
        """What is worth keeping of a block once its rows are answered."""
        return Encoded(_NO_ROWS, *self[1:])

    @classmethod
    def join(cls, blocks: Sequence["Encoded"]) -> "Encoded":
        """Consecutive blocks of rows as one."""
        return cls(
            np.concatenate([block.matrix for block in blocks]),
            sum(block.missing for block in blocks),
            _added(block.unseen_categories for block in blocks),
            [note for block in blocks for note in block.notes],
            _added(block.far_values for block in blocks),
        )


def _added(blocks: Iterable[Mapping[str, Unseen]]) -> dict[str, Unseen]:
    total: dict[str, Unseen] = {}
    for name, found in chain.from_iterable(block.items() for block in blocks):
        before = total.get(name)
        total[name] = before._replace(cells=before.cells + found.cells) if before else found
    return total


class Encoder:
    def __init__(
        self, types: Sequence[ColumnType], layout: Layout, profile: Profile | None
    ) -> None:
        self._types, self._layout, self._profile = types, layout, profile
        self._reads = [kind.read for kind in types]
        self._sizes = [kind.size for kind in types]
        self._starts = np.cumsum([0, *self._sizes]).tolist()
        self._pack = struct.Struct(f"{sum(self._sizes)}d").pack
        self._numeric = all(kind.mark for kind in types)
        self._marks = np.array([ord(kind.mark or "\0") for kind in types], np.int64)
        self._narrow = len(types) == sum(self._sizes)

        # All of these are indexed like the floats that were read.
        self._owners = [kind for kind in types for _ in range(kind.size)]
        columns = [kind.column for kind in self._owners]
        self._unseen = np.array([kind.unseen for kind in self._owners], float)
        self._units = np.array([_UNITS.get(kind.steps[0], 1.0) for kind in self._owners])
        # A float needs a second look if it is under the first limit, over the second, or between 0
        # and the third.
        self._limits = np.array([[-LARGEST], [LARGEST], [0.0]]).repeat(len(columns), axis=1)
        for at, column in enumerate(columns):
            if profile and (found := profile.columns[column.name]).limits:
                limits = np.array([*found.limits, found.least_amount]) * self._units[at]
                self._limits[:, at] = limits.clip(-LARGEST, LARGEST)
        self._limits[1] = np.fmin(self._limits[1], self._unseen - 1)
        self._limits[2] = np.maximum(self._limits[0], self._limits[2])
        repeats = 1 << (_SURVEY_CELLS // max(len(columns), 1)).bit_length()
        self._run_limits = np.tile(self._limits, repeats)
        self._required = np.array([column.required for column in columns], bool)
        self._requires = bool(self._required.any())
        self._allowed = [(at, c.allowed) for at, c in enumerate(columns) if c.allowed]
        self._sentinels = [(at, value) for at, c in enumerate(columns) for value in c.sentinels]
        self._sentinel_columns = np.array([at for at, _ in self._sentinels], np.int64)
        self._sentinel_values = np.array([value for _, value in self._sentinels], float)

        # Slot by slot, the float that it comes from and the step that makes it.
        steps = [kind.steps for kind in self._owners]
        self._sources = np.repeat(np.arange(len(steps)), list(map(len, steps)))
        self._steps = np.array(list(map(_STEPS.index, chain(*steps))), np.int64)
        self._expands = bool(self._steps.any())
        self._row_shape = (len(layout.names),)
        # Whether the caller's own array can be the matrix. Sentinels are replaced in place.
        self._may_share = layout.names == layout.used and not self._sentinels

    def encode(self, rows: Any, first_row: int = 1) -> Encoded:
        """`first_row` is the number that messages give to the first row of a list or an array."""
        kind, values = type(rows), None
        if kind is list:
            values = self._read_list(rows)
        elif kind is np.ndarray and rows.shape[1:] == self._row_shape and rows.dtype.kind in "fiu":
            used = rows if self._may_share else rows.take(self._layout.used_positions, axis=1)
            values = self._read_matrix(used)
        elif kind is Records:
            used = rows.matrix
            if not self._may_share or rows.names != self._layout.used:
                used = used.take(self._layout.positions(rows), axis=1)
            values = self._read_matrix(used)
        if values is not None and (encoded := self._finish(values, first_row)) is not None:
            return encoded
        return self._read_table(self._layout.table(rows, first_row))

    def _read_list(self, rows: list[Any]) -> Floats | None:
        picked = self._layout.pick(rows) if self._numeric or len(rows) <= _FEW_ROWS else None
        if picked is None:
            return None
        if not self._numeric:
            return self._read_cells(picked)
        try:
            if len(picked) == 1 and _NUMBERS.issuperset(map(type, picked[0])):
                return np.ndarray((1, len(self._types)), _FLOAT, bytearray(self._pack(*picked[0])))
            kinds = set(map(type, chain.from_iterable(picked)))
            if kinds <= _NUMBERS:
                packed = bytearray().join(starmap(self._pack, picked))
                return np.ndarray((len(picked), len(self._types)), _FLOAT, packed)
            if kinds <= _NUMBERS_AND_NULL:
                return np.array(picked, _FLOAT)
        except (struct.error, OverflowError):
            return None
        return self._read_cells(picked)

    def _read_matrix(self, numbers: Any) -> Floats | None:
        """The floats of a numeric array that holds just the used columns."""
        if not self._numeric:
            return self._read_cells(numbers.tolist()) if len(numbers) <= _FEW_ARRAY_ROWS else None
        if numbers.dtype != _FLOAT or not numbers.flags.carray:
            return np.array(numbers, _FLOAT, order="C")
        return numbers  # type: ignore[no-any-return]

    def _read_cells(self, picked: Sequence[Sequence[Any]]) -> Floats | None:
        if len(picked) > _FEW_ROWS:
            return None
        pack = self._pack if self._narrow else self._pack_wide
        try:
            packed = bytearray().join([pack(*map(call, self._reads, row)) for row in picked])
        except (ValueError, TypeError):
            return None
        return np.ndarray((len(picked), len(self._owners)), _FLOAT, packed)

    def _pack_wide(self, *cells: Any) -> bytes:
        return b"".join(
            [c.tobytes() if type(c) is np.ndarray else _ONE_FLOAT.pack(c) for c in cells]
        )

    def _read_grid(self, grid: Grid, positions: Ints, values: Floats) -> None:
        """Fill in the plain numbers, and the other cells of a few rows. Infinity marks the rest."""
        grid.read_numbers(positions, self._marks, values)
        if not self._numeric and len(values) <= _FEW_LINES:
            rows, columns = np.isinf(values).nonzero()
            texts = grid.cells[grid.firsts[rows] + positions[columns]].tolist()
            with suppress(CellError):
                values[rows, columns] = [
                    self._reads[at](text) for at, text in zip(columns.tolist(), texts, strict=True)
                ]

    def _finish(self, values: Floats, rows: Table | int) -> Encoded | None:
        """The encoded rows, or None if an error or a warning must quote some cell.

        `rows` is the table that was read, or else the number of the first row.
        """
        if self._sentinels:
            _blank(values, self._sentinel_columns, self._sentinel_values)
        missing, outside = _survey(values, self._run_limits)
        if (self._allowed or (missing and self._requires)) and self._find_refused(values):
            return None
        far = _NO_UNSEEN
        if outside:
            if (values == self._unseen).any() or (np.abs(values) > LARGEST).any():
                return None
            far = self._find_far(values, rows)
        notes = () if isinstance(rows, int) else rows.notes
        matrix = self._expand(values) if self._expands else values
        return Encoded(matrix, missing, _NO_UNSEEN, notes, far)

    def _find_far(self, values: Floats, rows: Table | int) -> dict[str, Unseen]:
        """The numbers and dates that are beyond their profile's limits."""
        found = {}
        low, high, least = self._limits
        far = (values < low) | (values > high) | ((values > 0) & (values < least))
        for at in np.flatnonzero(far.any(axis=0) & np.isnan(self._unseen)).tolist():
            kind, row = self._owners[at], int(far[:, at].argmax())
            name = kind.column.name
            usual = self._profile and self._profile.columns[name].usual
            place = f"row {rows + row}" if isinstance(rows, int) else rows.place(row, named=False)
            found[name] = Unseen(
                int(far[:, at].sum()),
                f"{show_number(kind, values[row, at] / self._units[at])} in {place}",
                " to ".join(show_number(kind, end) for end in usual or ()),
            )
        return found

    def draw(self, profile: Profile, count: int, random: np.random.Generator) -> Floats:
        # A text is drawn without words: made-up ones would say something, and by chance.
        drawn = [
            np.tile(kind.no_words, (count, 1))
            if isinstance(kind, TextType)
            else profile.columns[kind.column.name].draw(count, random)
            for kind in self._types
        ]
        return self._expand(np.column_stack(drawn) * self._units)

    def _read_table(self, table: Table) -> Encoded:
        positions = self._layout.positions(table)
        values = np.empty((table.rows, len(self._owners)))
        pending: Iterable[int] = range(len(self._types))
        if isinstance(table.columns, Grid) and self._narrow:
            self._read_grid(table.columns, positions, values)
            if (self._numeric or table.rows <= _FEW_LINES) and (
                encoded := self._finish(values, table)
            ):
                return encoded
            pending = np.flatnonzero((np.abs(values) > LARGEST).any(axis=0)).tolist()
        for at in pending:
            kind, start = self._types[at], self._starts[at]
            try:
                floats = kind.read_all(table.columns[int(positions[at])])
            except CellError as error:
                raise table.error(error.row, kind.column.name, str(error), error.remedy) from None
            values[:, start if kind.size == 1 else slice(start, start + kind.size)] = floats
        if encoded := self._finish(values, table):
            return encoded
        unseen = self._inspect(values, table, positions.repeat(self._sizes).tolist())
        missing, far = int(np.isnan(values).sum()), self._find_far(values, table)
        return Encoded(self._expand(values), missing, unseen, table.notes, far)

    def _expand(self, values: Floats) -> Floats:
        if not self._expands:
            return values
        matrix = np.empty((len(values), len(self._steps)))
        _fill_slots(values, self._sources, self._steps, matrix)
        return matrix

    def _find_refused(self, values: Floats) -> tuple[int, int] | None:
        """The row and column of a value that an imported model's original would refuse."""
        wrong = np.isnan(values) & self._required
        for at, allowed in self._allowed:
            wrong[:, at] |= ~np.isin(values[:, at], allowed) & ~np.isnan(values[:, at])
        return divmod(int(wrong.argmax()), values.shape[1]) if wrong.any() else None

    def _inspect(self, values: Floats, table: Table, positions: Sequence[int]) -> dict[str, Unseen]:
        """Raise for a value that is refused, and count the unseen categories."""
        unseen, counts = values == self._unseen, {}

        def cell(row: int, at: int) -> str:
            return show(cell_at(table.columns[positions[at]], row))

        def refuse(row: int, at: int, valid: Sequence[object]) -> InputError:
            cause = f"{cell(row, at)} is not one of {show_all(valid)}"
            if np.isnan(values[row, at]):
                cause = "the value is missing, and this model takes no missing values here"
            return table.error(row, self._owners[at].column.name, cause)

        if place := self._find_refused(values):
            raise refuse(*place, self._owners[place[1]].column.allowed)
        for at in np.flatnonzero(unseen.any(axis=0)).tolist():
            kind, row = self._owners[at], int(unseen[:, at].argmax())
            column = kind.column
            # An unseen boolean becomes a missing value, which a required column refuses.
            strict = column.closed or (column.required and column.kind == "boolean")
            if strict and isinstance(kind, CategoryType):
                raise refuse(row, at, kind.labels())
            first = f"{cell(row, at)} in {table.place(row, named=False)}"
            counts[column.name] = Unseen(int(unseen[:, at].sum()), first)
        return counts


@jit
def _blank(values: Floats, columns: Ints, sentinels: Floats) -> None:
    """Replace each sentinel with NaN, in its column."""
    for row in range(values.shape[0]):
        for index in range(columns.size):
            if values[row, columns[index]] == sentinels[index]:
                values[row, columns[index]] = np.nan


@jit
def _survey(values: Floats, limits: Floats) -> tuple[int, int]:
    """Count the cells that are missing, and those beyond their column's limits.

    The limits are repeated for several rows, as a narrow row alone is too short for vector code.
    """
    cells, missing, usual = values.reshape(values.size), 0, 0
    for start in range(0, cells.size, max(limits.shape[1], 1)):
        for at in range(np.uint64(min(limits.shape[1], cells.size - start))):
            value, low, least = cells[np.uint64(start) + at], limits[0, at], limits[2, at]
            usual += (value >= (least if value > 0 else low)) & (value <= limits[1, at])
    for at in range(cells.size if usual < cells.size else 0):
        missing += np.isnan(cells[at])
    return missing, cells.size - usual - missing


@inline
def _calendar(days: int) -> tuple[int, int]:
    """The day of the year and of the month. Years are counted from March, so leap days end them."""
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    from_march = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * from_march + 2) // 153
    leap = year % 4 == 0 and (year % 100 != 0 or year == 0)
    of_year = from_march - 305 if from_march >= 306 else from_march + 60 + leap
    return of_year, from_march - (153 * month + 2) // 5 + 1


@jit
def _fill_slots(values: Floats, sources: Ints, steps: Ints, out: Floats) -> None:
    """Fill each slot from its source column: dates give their parts, unseen booleans NaN."""
    for row in range(values.shape[0]):
        for slot in range(sources.size):
            value, step = values[row, sources[slot]], steps[slot]
            if step == _BOOLEAN:
                value = np.nan if value > 1 else value
            elif step != _COPY and value == value:
                days = np.int64(np.floor(value / DAY))
                if step == _DAYS:
                    value /= DAY
                elif step == _HOUR:
                    value = (value - days * DAY) / 3600
                elif step == _WEEKDAY:
                    value = float((days + 3) % 7)  # Monday is 0
                else:
                    of_year, of_month = _calendar(int(days))
                    value = float(of_year if step == _DAY_OF_YEAR else of_month)
            out[row, slot] = value
