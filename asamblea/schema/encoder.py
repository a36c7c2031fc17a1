"""The one decoder: rows in any form become the matrix that members read.

Quick paths take clean input and give up at anything else. The column-by-column path takes
everything, and alone words the errors, so that all forms of one table fare alike.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..tables import Grid, Table, cell_at, frame_table, match_names
from .cells import CellError, show, show_all
from .column import Column, slots_of
from .encoded import Encoded, Unseen
from .expansion import STEPS, blank, expand, survey
from .layout import Layout
from .readers import LARGEST, CategoryReader, reader_for

# Up to here, reading cell by cell beats building columns.
_FEW_ROWS, _FEW_LINES = 150, 24
_FLOAT = np.dtype(np.float64)
_NONE: Mapping[str, Unseen] = {}


class UnreadCellError(InputError):
    """A cell that these conventions cannot read. Others might."""

    table: Table


class Encoder:
    def __init__(
        self, columns: Sequence[Column], padding: int, target: str, positional: bool
    ) -> None:
        self._positional, self._target = positional, target
        self.used = used = [column for column in columns if column.kind != "ignored"]
        names = [column.name for column in columns]
        self.layout = Layout(names, [column.name for column in used], padding, target)
        self._readers = [reader_for(column) for column in used]
        self._reads = [reader.read for reader in self._readers]
        self._unseen = np.array(
            [r.unseen if isinstance(r, CategoryReader) else np.nan for r in self._readers], float
        )
        categories = np.flatnonzero(~np.isnan(self._unseen))
        self._unseen_codes = categories, self._unseen[categories]
        self._marks = np.array([ord(c.decimal) * (c.kind == "number") for c in used], np.int64)
        self._numeric = bool(self._marks.all())
        self._sentinels = [(at, value) for at, c in enumerate(used) for value in c.sentinels]
        self._sentinel_columns = np.array([at for at, _ in self._sentinels], np.int64)
        self._sentinel_values = np.array([value for _, value in self._sentinels], float)
        self._required = np.array([column.required for column in used], bool)
        self._allowed = [(at, c.allowed) for at, c in enumerate(used) if c.allowed]
        self._width = len(names)
        self._direct = self._numeric and len(used) == len(names) and not self._sentinels
        self._sources = np.array([at for at, c in enumerate(used) for _ in slots_of(c)], np.int64)
        steps = [
            step for c in used for step in c.parts or ["boolean" if c.kind == "boolean" else "copy"]
        ]
        self._steps = np.array([STEPS.index(step) for step in steps], np.int64)
        self._expands = bool(self._steps.any())

    def encode(self, rows: Any, first_row: int) -> Encoded:
        if type(rows) is np.ndarray and not rows.dtype.names:
            return self._quick_array(rows) or self.read(self.layout.array_table(rows, first_row))
        if not isinstance(rows, list | tuple):
            return self._other(rows, first_row)
        picked = self.layout.pick(rows)
        if picked is not None:
            values = self.layout.numbers(picked) if self._numeric else None
            if values is None and len(rows) <= _FEW_ROWS:
                values = self.layout.read_each(picked, self._reads)
            if values is not None and (encoded := self._finish(values)):
                return encoded
        return self.read(self.layout.list_table(rows, picked, first_row))

    def read(self, table: Table) -> Encoded:
        """Column by column."""
        positions = self.positions(table)
        values = np.empty((table.rows, len(self.used)))
        pending: Sequence[int] = range(len(self.used))
        if isinstance(table.columns, Grid):
            usual = positions is self.layout.positions
            columns = self.layout.position_array if usual else np.array(positions, np.int64)
            table.columns.read_numbers(columns, self._marks, values)
            if not self._numeric and table.rows <= _FEW_LINES:
                self._read_rest(table.columns, columns, values)
            if (self._numeric or table.rows <= _FEW_LINES) and (encoded := self._finish(values)):
                return encoded
            pending = np.flatnonzero((np.abs(values) > LARGEST).any(axis=0)).tolist()
        for at in pending:
            try:
                values[:, at] = self._readers[at].read_all(table.columns[positions[at]])
            except CellError as error:
                failure = UnreadCellError(self._message(table, error.row, at, str(error)))
                failure.table = table
                raise failure from None
        missing = self._survey(values)[0]
        strangers = self._inspect(values, table, positions)
        return Encoded(self._expand(values), missing, strangers)

    def positions(self, table: Table) -> Sequence[int]:
        """Where in the table each used column is."""
        if table.names == self.layout.names:
            return self.layout.positions
        if table.names == self.layout.used:
            return range(len(self.used))
        others = [at for at, name in enumerate(table.names) if name != self._target]
        # A frame made from a bare array has its columns numbered.
        unnamed = self._positional or table.names == tuple(map(str, range(self._width)))
        if (
            unnamed
            and len(others) == self._width
            and not any(match_names(self.layout.used, table.names))
        ):
            return [others[at] for at in self.layout.positions]
        position = {name: at for at, name in enumerate(table.names)}
        return [position[name] for name in self.layout.find(table.names, table.origin or "header")]

    def _read_rest(self, grid: Grid, columns: Ints, values: Floats) -> None:
        """Read the cells that are not plain numbers one by one, if all can be read."""
        rows, at = np.isinf(values).nonzero()
        texts = grid.cells[grid.firsts[rows] + columns[at]].tolist()
        with suppress(CellError):
            values[rows, at] = [
                self._reads[j](text) for j, text in zip(at.tolist(), texts, strict=True)
            ]

    def _other(self, rows: Any, first_row: int) -> Encoded:
        table = rows if isinstance(rows, Table) else frame_table(rows, first_row)
        if table is not None:
            return self.read(table)
        if isinstance(rows, np.ndarray):
            return self.encode(rows.tolist(), first_row)
        raise InputError(
            "Rows must be an array, a list of lists, a list of records or a data frame, "
            f"not {type(rows).__name__}"
        )

    def _quick_array(self, rows: Any) -> Encoded | None:
        if not self._numeric or rows.shape[1:] != (self._width,) or rows.dtype.kind not in "fiu":
            return None
        if not self._direct:
            rows = rows.take(self.layout.position_array, axis=1)
        if rows.dtype != _FLOAT or not rows.flags.carray:
            rows = np.array(rows, np.float64, order="C")
        return self._finish(rows)

    def _finish(self, values: Floats) -> Encoded | None:
        """The answer, unless some cell needs an error or a warning."""
        missing, unseen, large = self._survey(values)
        if unseen or large or ((missing or self._allowed) and self._refused(values)):
            return None
        return Encoded(self._expand(values) if self._expands else values, missing, _NONE)

    def _survey(self, values: Floats) -> Any:
        if self._sentinels:
            blank(values, self._sentinel_columns, self._sentinel_values)
        return survey(values, *self._unseen_codes)

    def _expand(self, values: Floats) -> Floats:
        if not self._expands:
            return values
        matrix = np.empty((len(values), len(self._steps)))
        expand(values, self._sources, self._steps, matrix)
        return matrix

    def _refused(self, values: Floats) -> tuple[int, int] | None:
        """The row and column of a value that an imported model's original would refuse."""
        wrong = np.isnan(values) & self._required
        for at, allowed in self._allowed:
            wrong[:, at] |= ~np.isin(values[:, at], allowed) & ~np.isnan(values[:, at])
        return divmod(int(wrong.argmax()), len(self.used)) if wrong.any() else None

    def _inspect(self, values: Floats, table: Table, positions: Sequence[int]) -> dict[str, Unseen]:
        """Raise for a value that is refused, and tally the unseen categories."""

        def cell(row: int, at: int) -> str:
            return show(cell_at(table.columns[positions[at]], row))

        if place := self._refused(values):
            fault = (
                "the value is missing, and this model takes no missing values here"
                if np.isnan(values[place])
                else f"{cell(*place)} is not one of {show_all(self.used[place[1]].allowed)}"
            )
            raise InputError(self._message(table, *place, fault))
        strangers = {}
        unseen = values == self._unseen
        for at in np.flatnonzero(unseen.any(axis=0)).tolist():
            column, row = self.used[at], int(unseen[:, at].argmax())
            if column.closed or (column.required and column.kind == "boolean"):
                valid = show_all(column.categories or (False, True))
                fault = f"{cell(row, at)} is not one of {valid}"
                raise InputError(self._message(table, row, at, fault))
            first = f"{cell(row, at)} in {table.place(row)}"
            strangers[column.name] = Unseen(int(unseen[:, at].sum()), first)
        return strangers

    def _message(self, table: Table, row: int, at: int, fault: str) -> str:
        return f"{table.place(row)}, feature {self.used[at].name!r}: {fault}"
