"""Rows given as lists, records or an array: their quick readings, and their table."""

import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, starmap
from operator import call, itemgetter
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..tables import Cells, Table, as_cells, match_names, objects, suggest
from .cells import show, show_all

_NUMBERS = {int, float}


class Layout:
    """Where in a row the cells that a model uses are."""

    def __init__(
        self, names: Sequence[str], used: Sequence[str], padding: int, target: str
    ) -> None:
        self.names, self.used = tuple(names), tuple(used)
        self.reserved = (*names, target)
        self._widths = {len(names), len(names) + padding}
        position = {name: at for at, name in enumerate(names)}
        self.positions = [position[name] for name in used]
        self.position_array = np.array(self.positions, np.int64)
        self._by_name, self._by_position = _getter(self.used), _getter(self.positions)
        self._whole = self.names == self.used and not padding
        self._pack = struct.Struct(f"{len(used)}d").pack

    def pick(self, rows: Sequence[Any]) -> Sequence[Sequence[Any]] | None:
        """Each row's used cells, if the rows are all alike and spelled as in training."""
        kinds = set(map(type, rows))
        if kinds == {dict}:
            try:
                return list(map(self._by_name, rows))
            except KeyError:
                return None
        if kinds <= {list, tuple} and self._widths.issuperset(map(len, rows)):
            return rows if self._whole else list(map(self._by_position, rows))
        return None

    def numbers(self, picked: Sequence[Sequence[Any]]) -> Floats | None:
        """The matrix of rows that hold nothing but numbers and nulls."""
        kinds = set(map(type, chain.from_iterable(picked)))
        try:
            if kinds <= _NUMBERS:
                packed = bytearray().join(starmap(self._pack, picked))
                return np.ndarray((len(picked), len(self.used)), np.float64, packed)
            if kinds <= {*_NUMBERS, type(None)}:
                return np.array(picked, np.float64)
        except (struct.error, OverflowError):
            pass
        return None

    def read_each(
        self, picked: Sequence[Sequence[Any]], readers: Sequence[Callable[[object], float]]
    ) -> Floats | None:
        """The matrix of a few rows, cell by cell, unless a cell cannot be read."""
        try:
            packed = bytearray().join([self._pack(*map(call, readers, row)) for row in picked])
        except (ValueError, TypeError):
            return None
        return np.ndarray((len(picked), len(self.used)), np.float64, packed)

    def array_table(self, rows: Array, first_row: int) -> Table:
        if rows.ndim != 2:
            raise InputError(
                f"Rows must have two dimensions, (rows, {len(self.names)}), not {rows.shape}"
            )
        self._check_width(rows.shape[1], first_row)
        columns = [as_cells(rows[:, position]) for position in self.positions]
        return Table(self.used, columns, len(rows), first_row=first_row)

    def list_table(
        self, rows: Sequence[Any], picked: Sequence[Sequence[Any]] | None, first_row: int
    ) -> Table:
        if picked is None:
            getters: dict[tuple[Any, ...], Callable[[Any], Any]] = {}
            picked = [self._pick_one(row, at, getters) for at, row in enumerate(rows, first_row)]
        cells = list(chain.from_iterable(picked))
        width = len(self.used)
        columns: list[Cells] = [objects(cells[at::width]) for at in range(width)]
        return Table(self.used, columns, len(rows), first_row=first_row)

    def find(self, present: Sequence[str], place: str) -> list[str]:
        """The used columns as a header or a record spells them."""
        found = match_names(self.used, present, self.reserved)
        absent = [name for name, match in zip(self.used, found, strict=True) if match is None]
        if absent:
            subject = f"feature {absent[0]!r} is" if len(absent) == 1 else "features "
            if len(absent) > 1:
                subject += f"{show_all(absent)} are"
            raise InputError(f"{place}: {subject} absent{suggest(absent[0], present, set(found))}")
        return [name for name in found if name is not None]

    def _pick_one(
        self, row: Any, number: int, getters: dict[tuple[Any, ...], Callable[[Any], Any]]
    ) -> Any:
        if isinstance(row, Mapping):
            keys = tuple(row)
            if keys not in getters:
                getters[keys] = _getter(self.find(keys, f"row {number}"))
            return getters[keys](row)
        if not isinstance(row, list | tuple) and not (isinstance(row, np.ndarray) and row.ndim):
            raise InputError(
                f"row {number}: {show(row)} is not a row; each row is a list of "
                f"{len(self.names)} values, or an object keyed by feature name"
            )
        self._check_width(len(row), number)
        return self._by_position(row)

    def _check_width(self, width: int, number: int) -> None:
        if width in self._widths:
            return
        count = len(self.names)
        fault = (
            f"feature {self.names[width]!r} has no value"
            if width < count
            else f"there are values after the last feature, {self.names[-1]!r}"
        )
        raise InputError(
            f"row {number}: {fault}; the row has {width}, and the model takes {count}: "
            f"{show_all(self.names)}"
        )


def _getter(keys: Sequence[Any]) -> Callable[[Any], Any]:
    """Like `itemgetter`, but always giving a tuple."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: tuple(row[key] for key in keys)
