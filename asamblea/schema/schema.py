"""What a model takes and gives. It is stored in the artifact, and applied the same everywhere.

The stored schema is final: a row is read the same whatever else is in its batch. The one exception
is a file with the other decimal mark throughout, which `Schema.adapted` recognises and reports.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import starmap
from typing import Any, Literal, Self, TypeVar, cast, get_args

import numpy as np
from pydantic import Field, model_validator

from ..arrays import Array, Floats
from ..errors import InputError, TargetError
from ..io.csv import parse_csv
from ..io.dataframes import as_cells
from ..io.table import Cells, FileOptions, Table, distinct, objects, plain_numbers
from ..io.text import codec_name
from ..io.values import DecimalMark
from ..parallel import checkpoint
from .column_types import ColumnType, column_type
from .columns import Column, ColumnKind, Conventions, Frozen, Label, Slot
from .conventions import across_columns, count_decimal_marks
from .encoder import Encoded, Encoder
from .layout import Layout
from .parsing import CellError, show, show_all
from .profile import Profile

Task = Literal["classification", "regression"]

_T = TypeVar("_T")

# A block of a long list takes about a millisecond, and other threads get their turn in between.
_LIST_BLOCK_CELLS = 1 << 15


class Target(Conventions):
    """The column to predict, with its labels as the user gave them."""

    task: Task
    classes: tuple[Label, ...] = ()  # sorted; empty for regression

    def encode(self, values: Any) -> Floats:
        """Class indices or values: NaN where missing, and -1 for a label that was never seen.

        `values` is one column, or a `Table` that has the target's.
        """
        table = self._as_table(values)
        try:
            codes = self._type.read_all(table.column(self.name))
        except CellError as error:
            raise table.error(error.row, self.name, str(error), error.remedy, TargetError) from None
        if self.task == "classification":
            codes[codes == len(self.classes)] = -1
        elif self.sentinels:
            codes[np.isin(codes, self.sentinels)] = np.nan
        return codes

    def encode_for_scoring(self, values: Any) -> Floats:
        """As `encode`, but if no label is one of the model's, any score would mislead."""
        codes = self.encode(table := self._as_table(values))
        if self.classes and (unseen := codes < 0).any() and not (codes >= 0).any():
            labels, places = distinct(table.column(self.name))
            found = show_all([labels[at] for at in np.unique(places[unseen])])
            raise TargetError(
                f"the rows have the labels {found}, and the model has only "
                f"{show_all(self.classes)}: replace each with the model's label for that class",
                feature=self.name,
                origin=table.origin,
            )
        return codes

    def decode(self, codes: Array) -> Array:
        """Labels in the shape of the codes. Their `tolist` has the original JSON types."""
        if self.task == "regression":
            return codes
        labels: Array = self._labels[codes if codes.dtype.kind == "i" else codes.astype(np.intp)]
        return labels

    def _as_table(self, values: Any) -> Table:
        if isinstance(values, Table):
            return values
        return Table((self.name,), [cells := as_cells(values)], len(cells))

    @cached_property
    def _type(self) -> ColumnType:
        conventions = self.model_dump(include=set(Conventions.model_fields))
        kind: ColumnKind = "number" if self.task == "regression" else "category"
        return column_type(Column(**conventions, kind=kind, categories=self.classes))

    @cached_property
    def _labels(self) -> Array:
        kinds = set(map(type, self.classes))
        if len(kinds) == 1 and str not in kinds:
            labels = np.array(self.classes)
            if list(map(repr, labels.tolist())) == list(map(repr, self.classes)):
                return labels
        return objects(self.classes)


class Schema(Frozen):
    columns: tuple[Column, ...]  # all of the training file's but the target, in its order
    target: Target
    padding: int = Field(0, ge=0)  # blank, unnamed columns after the last; a list may keep them
    positional: bool = False  # the names are made up, so any others are taken in order
    encoding: str | None = None  # of the training file, for later files that are not UTF-8
    profile: Profile | None = None  # absent in older artifacts, and in imports without rows

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError("two columns have the same name")
        for column in self.columns:
            if bool(column.parts) != (column.kind == "date"):
                raise ValueError(f"column {column.name!r}: dates, and only dates, have parts")
        if self.profile and any(
            column.kind != "ignored" and column.name not in self.profile.columns
            for column in self.columns
        ):
            raise ValueError("the profile lacks a column")
        return self

    @cached_property
    def types(self) -> tuple[ColumnType, ...]:
        """The type of each column that the model uses."""
        return tuple(column_type(column) for column in self.columns if column.kind != "ignored")

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """The columns of the encoded matrix."""
        return tuple(slot for kind in self.types for slot in kind.slots())

    @cached_property
    def width(self) -> int:
        return len(self.slots)

    @cached_property
    def _layout(self) -> Layout:
        names, used = [c.name for c in self.columns], [kind.column.name for kind in self.types]
        return Layout(names, used, self.padding, self.target.name, self.positional)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.types, self._layout, self.profile)

    def encode(self, rows: Any, *, adapt: bool = True) -> Encoded:
        """Encode an array, lists, records, a frame, a `Table` or a mapping of columns.

        The matrix is C-contiguous float64, and may be the caller's own array. NaN is a missing
        value, a category is its index, and an unseen one is the number of categories. Without
        `adapt`, even a file is read by this schema's own conventions.
        """
        kind = type(rows)
        if kind is list and len(rows) > 1:
            size = max(1, _LIST_BLOCK_CELLS // len(self.columns))
            if len(rows) > size:
                return Encoded.join(list(self.map_blocks([rows], size, lambda block, _: block)))
        if kind is not Table or not adapt:
            return self._encoder.encode(rows)
        # Counting cells takes time, so it waits until the stored conventions have failed. Only an
        # option, or the target's cells, can call for other conventions without such a failure.
        stated = rows.options.decimal or rows.options.date_order
        if not stated and not any(starmap(_has_unusual_cells, self._numeric_target_in(rows))):
            try:
                return self._encoder.encode(rows)
            except InputError:
                if not rows.is_file:
                    raise
        schema, table = self.adapted(rows)
        return schema._encoder.encode(table)

    def cells(self, rows: Any) -> Sequence[Sequence[Any]]:
        """Rows that `encode` has taken, each as its raw cells in the order of `columns`."""
        return self._layout.cells(rows)

    def encode_labelled(self, table: Table, target: str | None = None) -> tuple[Encoded, Floats]:
        """A table's features and its targets, both read by the same conventions."""
        schema = self
        if (name := table.resolve(target or self.target.name)) != self.target.name:
            named = self.target.model_copy(update={"name": name})
            schema = self.model_copy(update={"target": named})
        schema, table = schema.adapted(table)
        return schema.encode(table, adapt=False), schema.target.encode_for_scoring(table)

    def map_blocks(
        self,
        parts: Iterable[Any],
        size: int,
        work: Callable[[Encoded, Any], _T],
        run: Callable[[Callable[[Any], _T], Iterable[Any]], Iterable[_T]] = map,
    ) -> Iterable[_T]:
        """The results of `work(encoded, rows)` for each block of at most `size` rows.

        `parts` are one list or array, or the consecutive tables of one file, of which the first
        settles the decimal mark. The mark changes only for cells that the stored one cannot read,
        so where the whole file would settle it otherwise, one of the two readings is an error.
        `run` maps a function over the blocks in order, perhaps on threads. An error's row is
        counted from the start of the first part.
        """
        # Encoding Python objects holds the interpreter's lock. Taking turns lets one thread
        # encode while the others run kernels, instead of all contending for that lock.
        turn = threading.Lock()

        def blocks() -> Iterator[tuple[Schema, Any, int]]:
            schema = self
            for number, rows in enumerate(parts):
                is_table = isinstance(rows, Table)
                if is_table and not number:
                    schema, rows = self.adapted(rows)
                for start in range(0, max(len(rows), 1), size):
                    stop = start + size
                    yield schema, rows.part(start, stop) if is_table else rows[start:stop], start

        def do_block(block: tuple[Schema, Any, int]) -> _T:
            checkpoint()
            schema, rows, start = block
            is_table = isinstance(rows, Table)
            with nullcontext() if is_table and rows.is_file else turn:
                encoded = schema._encoder.encode(rows, start + 1)
            try:
                return work(encoded, rows)
            except InputError as error:
                if error.row is None:
                    raise
                if is_table:
                    raise rows.error(error.row - 1, error.feature, error.cause) from None
                raise error.renumbered(start + error.row) from None

        return run(do_block, blocks())

    def adapted(self, table: Table) -> tuple["Schema", Table]:
        """This schema with the conventions of a file, and the table with a note on any change.

        An option states a convention. Without one, only the decimal mark can change, and only if
        the features show it throughout: the target is not read at prediction, so it has no say.
        """
        stated, order = table.options.decimal, table.options.date_order
        mark = target_mark = stated
        if table.is_file and not stated:
            features = self._numbers_in(table)
            target_mark = mark = _other_mark(features)
            if not mark and (target_mark := _other_mark(self._numeric_target_in(table))):
                _refuse_ambiguous(table, features, target_mark)
            if target_mark:
                note = f"Numbers were read with the file's own decimal mark, '{target_mark}'."
                table = replace(table, notes=[*table.notes, note])
        if not (target_mark or order):
            return self, table

        def adapt(column: Column) -> Column:
            if column.kind == "date" and order:
                return column.model_copy(update={"date_order": order})
            if column.kind == "number" and mark:
                return column.model_copy(update={"decimal": mark})
            return column

        update: dict[str, Any] = {"columns": tuple(map(adapt, self.columns))}
        if target_mark and self.target.task == "regression":
            update["target"] = self.target.model_copy(update={"decimal": target_mark})
        return self.model_copy(update=update), table

    def remembering(self, options: FileOptions) -> Self:
        """This schema with the encoding that was stated for its table. Unicode needs no help."""
        name = codec_name(options.encoding or options.usual_encoding or "utf-8")
        return self if name.startswith("utf") else self.model_copy(update={"encoding": name})

    def profiled(self, matrix: Floats, predictions: Floats, probabilities: Floats | None) -> Self:
        """This schema with the profile of encoded rows, and of held-out answers to such rows."""
        classes = len(self.target.classes)
        profile = Profile.of(self.types, matrix, classes, predictions, probabilities)
        return self.model_copy(update={"profile": profile})

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """A matrix of made-up rows, in which each column is drawn by itself from the profile."""
        if self.profile is None:
            raise InputError("this model has no profile; train it again, or import it with rows")
        return self._encoder.draw(self.profile, count, random)

    def used_cells(self, rows: Any) -> list[Cells]:
        """The cells of each column that the model uses, as the caller gave them."""
        table = self._layout.table(rows, 1)
        return [table.columns[at] for at in self.positions(table)]

    def positions(self, table: Table) -> list[int]:
        """Where each column that the model uses is in a table, however the header spells it."""
        return list(map(int, self._layout.positions(table)))

    def example(self) -> dict[str, Label]:
        """A valid record, made from summaries of the columns that the model uses."""
        return {kind.column.name: kind.example() for kind in self.types}

    def differences(self, newer: "Schema") -> list[str]:
        """What would break this schema's callers if the newer one answered them."""
        old, new = ({column.name: column for column in s.columns} for s in (self, newer))
        found = [f"column {name!r} is new" for name in new if name not in old]
        found += [f"column {name!r} is gone" for name in old if name not in new]
        if not found and list(old) != list(new):
            found.append("the columns are in another order")
        for name in filter(new.__contains__, old):
            found += _column_differences(old[name], new[name])
        if self.target.task != newer.target.task:
            found.append(f"the task was {self.target.task} and is {newer.target.task}")
        elif (was := _label_type(self.target)) != (now := _label_type(newer.target)):
            found.append(f"the labels were {was} and are {now}")
        return found

    def warm(self) -> None:
        """Load every kernel that a request could need."""
        self.encode([self.example()])
        _SAMPLE.encode(parse_csv(b"number,boolean\n" + b"1%,yes\n" * 100))

    def _numbers_in(self, table: Table) -> list[tuple[Conventions, Cells]]:
        """The used number columns, each with its cells."""
        found = zip(self.types, self._layout.positions(table), strict=True)
        return [(kind.column, table.columns[at]) for kind, at in found if kind.mark]

    def _numeric_target_in(self, table: Table) -> list[tuple[Conventions, Cells]]:
        """A regression's target with its cells, if the table has them."""
        target = self.target
        if target.task != "regression" or target.name not in table.names:
            return []
        return [(target, table.columns[table.names.index(target.name)])]


_SAMPLE = Schema(
    columns=(
        Column(name="number", kind="number", sentinels=(-1.0,)),
        Column(name="boolean", kind="boolean"),
    ),
    target=Target(name="target", task="regression"),
)


def _has_unusual_cells(column: Conventions, cells: Cells) -> bool:
    """Whether some cell is neither blank nor a plain number with the stored decimal mark."""
    return bool(np.isinf(plain_numbers(cells, column.decimal)).any())


def _other_mark(numbers: list[tuple[Conventions, Cells]]) -> DecimalMark | None:
    """The decimal mark that holds throughout those columns that were trained with another."""
    for mark in get_args(DecimalMark):
        others = [(column, cells) for column, cells in numbers if column.decimal != mark]
        if any(starmap(_has_unusual_cells, others)):
            counts = across_columns(count_decimal_marks(cells) for _, cells in others)
            if counts.throughout() == mark:
                return cast(DecimalMark, mark)
    return None


def _refuse_ambiguous(table: Table, numbers: list[tuple[Conventions, Cells]], mark: str) -> None:
    """Raise for a cell that the target's decimal mark would read differently."""
    for column, cells in numbers:
        if column.decimal != mark and (cell := count_decimal_marks(cells).ambiguous_cell):
            cause = f"{show(cell)} is ambiguous, because the target has the decimal mark '{mark}'"
            remedy = "give the file's mark with --decimal"
            raise table.error(cells.tolist().index(cell), column.name, cause, remedy)


def _column_differences(old: Column, new: Column) -> list[str]:
    name = f"column {old.name!r}"
    if new.kind == "ignored":
        return []
    if old.kind == "ignored":
        return [f"{name} was left out and is now needed"]
    if old.kind != new.kind:
        return [f"{name} was a {old.kind} and is a {new.kind}"]
    found = []
    if old.decimal != new.decimal:
        found.append(f"{name} had the decimal mark '{old.decimal}' and has '{new.decimal}'")
    if old.unit and old.unit != new.unit:
        found.append(f"{name} had the unit {old.unit!r} and has {new.unit!r}")
    if old.date_order and old.date_order != new.date_order:
        found.append(f"{name} no longer takes dates in the order {old.date_order}")
    if new.required and not old.required:
        found.append(f"{name} no longer takes missing values")
    return found


def _label_type(target: Target) -> str:
    names = {bool: "booleans", int: "integers", float: "decimals", str: "text"}
    return " and ".join(sorted({names[type(label)] for label in target.classes}))
