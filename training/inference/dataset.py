"""A table made ready for training: its schema, its matrix, and notes on what was decided."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...errors import InputError
from ...schema import Column, Schema, fingerprint, group_codes
from ...schema.cells import show_all
from ...schema.readers import reader_for
from ...tables import EXAMPLE_TARGETS, Table, match_names, read_table
from .columns import read_column
from .conventions import date_orders, decimal_marks
from .drafts import Wishes, infer_schema
from .examples import without_a_row_for_example
from .kinds import look_of
from .spellings import count_categories


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target."""

    schema: Schema
    matrix: Floats
    targets: Floats
    groups: Ints | None  # codes of the group column
    times: Floats | None  # values of the time column
    dated: Floats | None  # without a time column, the days of a date column that every row has
    notes: list[str]
    fingerprint: str


def prepare(
    source: Any,
    target: str | None = None,
    *,
    task: str | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    types: Mapping[str, str] | None = None,
    missing: Collection[str] = (),
    group: str | None = None,
    time: str | None = None,
    like: Schema | None = None,
) -> Dataset:
    """Decide the schema of a path, frame or `Table`, and encode it.

    `like` is an earlier version's schema. It counts only if it has the same target.
    """
    table = read_table(source)
    target = target or EXAMPLE_TARGETS.get(table.origin) or (like.target.name if like else None)
    if target is None:
        raise InputError(f"Name the column to predict with --target: {show_all(table.names, 12)}")
    target = table.resolve(target)
    if like is not None and match_names([like.target.name], [target]) == [None]:
        like = None
    kept = set(map(table.resolve, keep))
    left_out = {table.resolve(name): "as --drop asks" for name in drop}
    if clash := kept & left_out.keys():
        raise InputError(f"Column {clash.pop()!r} is named by both --drop and --keep")
    if group is not None and table.resolve(group) not in kept:
        left_out[table.resolve(group)] = "it names the groups"
    if target in left_out or (time is not None and table.resolve(time) == target):
        raise InputError(f"The target {target!r} cannot be named by --drop, --group or --time")
    kinds = {table.resolve(name): kind for name, kind in (types or {}).items()}
    wishes = Wishes(target, task, left_out, kept, kinds, list(map(str, missing)))

    schema = infer_schema(table, wishes, like)
    if not schema.width:
        reasons = "; ".join(f"{c.name!r} ({c.reason})" for c in schema.columns[:8]) or "none exists"
        raise InputError(f"No column is left to learn from: {reasons}. --keep keeps a column")
    matrix, targets = schema.encode(table, adapt=False).matrix, schema.target.encode(table)
    rows = ~np.isnan(targets)
    if not rows.all():
        matrix, targets = matrix[rows], targets[rows]
    dataset = Dataset(
        without_a_row_for_example(schema, matrix),
        matrix,
        targets,
        groups=None if group is None else _groups(table, table.resolve(group), rows),
        times=None if time is None else _times(table, table.resolve(time), schema, rows),
        dated=None,
        notes=[*table.notes, *_lost_columns(like, table), *_notes(schema, targets, table.rows)],
        fingerprint=fingerprint(matrix, targets),
    )
    return dataset if time is not None else replace(dataset, dated=_dates(schema, matrix))


def _groups(table: Table, name: str, rows: Bools) -> Ints:
    cells = table.column(name)
    if len(named := count_categories(cells, ())) < 2:
        holds = f"names only {show_all(list(named))}" if named else "is empty"
        raise InputError(f"--group needs two groups or more, and column {name!r} {holds}")
    return np.unique(group_codes([cells])[rows], return_inverse=True)[1]


def _lost_columns(like: Schema | None, table: Table) -> list[str]:
    used = [column.name for column in like.columns if column.kind != "ignored"] if like else []
    found = match_names(used, table.names)
    lost = [name for name, match in zip(used, found, strict=True) if match is None]
    return [f"This table lacks what the earlier version read: {show_all(lost)}."] if lost else []


def _times(table: Table, name: str, schema: Schema, rows: Bools) -> Floats:
    # The schema's column knows an earlier version's conventions, and the user's missing markers.
    known = [c for c in schema.columns if c.kind == "number" or "days" in c.parts]
    if found := match_names([name], [c.name for c in known])[0]:
        column = next(c for c in known if c.name == found)
    elif look_of(table.column(name), ()) == "number":
        column = Column(name=name, kind="number", decimal=decimal_marks(table, {name: None})[name])
    else:
        order = date_orders(table, {name: None})[name]
        column = Column(name=name, kind="date", parts=("days",), date_order=order)
    times = read_column(table, name, reader_for(column), "give --time dates or numbers")
    if (absent := (np.isnan(times) | np.isin(times, column.sentinels)) & rows).any():
        place = table.place(int(absent.argmax()))
        raise InputError(f"{place}, column {name!r}: the time is missing, and --time needs one")
    return times[rows]


def _dates(schema: Schema, matrix: Floats) -> Floats | None:
    """The first date column with few gaps, preferring one by which the rows are sorted.

    A row without a date counts as early, so that it is fitted on and never scored.
    """
    dates = {column.name for column in schema.columns if "days" in column.parts}
    firsts = {slot.column: at for at, slot in reversed(list(enumerate(schema.slots)))}
    columns = [matrix[:, at] for at in sorted(firsts[name] for name in dates)]
    usable = [days for days in columns if np.isnan(days).mean() <= 0.1]
    filled = [np.nan_to_num(days, nan=np.nanmin(days)) for days in usable]
    return max(filled, key=lambda days: bool((np.diff(days) >= 0).all()), default=None)


def _notes(schema: Schema, targets: Floats, rows: int) -> list[str]:
    notes = []
    if dropped := rows - len(targets):
        notes.append(f"Dropped {dropped:,} {'row' if dropped == 1 else 'rows'} without a target.")
    if classes := schema.target.classes:
        counts = np.bincount(targets.astype(np.intp), minlength=len(classes))
        if lone := [classes[at] for at in np.flatnonzero(counts == 1)]:
            notes.append(
                f"A class with one row is learned, but cannot be scored: {show_all(lone)}."
            )
    return notes
