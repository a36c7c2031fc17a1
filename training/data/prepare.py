"""From a table to a schema and a `TrainingSet`, and the rows of `--test` that are new to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...errors import InputError
from ...evaluation.formatting import plural
from ...io.files import EXAMPLE_TARGETS, read_table
from ...io.table import Table, match_names
from ...schema.columns import Column
from ...schema.parsing import show_all
from ...schema.row_identity import fingerprint, group_codes, read_weights
from ...schema.schema import Schema
from ..options import TrainOptions
from .categories import count_categories, find_spellings
from .column_types import infer_type, read_column
from .duplicates import find_duplicates, join_groups
from .infer_schema import infer_schema, without_a_row_for_example
from .notation import date_notation, date_orders, decimal_marks
from .training_set import TrainingSet


@dataclass(frozen=True)
class PreparedTable:
    """A table's training set, which is the rows with a target and a weight, and its origin."""

    schema: Schema
    data: TrainingSet
    rows: Bools
    """Which of the table's rows those are."""
    group_codes: Ints | None
    """Each row's value of the group column, before groups that share a row are joined."""
    dates: Floats | None
    """Without a time column, the days of a date column that can order the rows."""
    notes: list[str]
    fingerprint: str


@dataclass(frozen=True)
class TestSet:
    """The rows of `--test`, which score the finished model and take no part in fitting it."""

    matrix: Floats
    targets: Floats
    weights: Floats | None
    groups: Ints
    notes: list[str]


def prepare(
    table: Table, target: str | None, options: TrainOptions, like: Schema | None = None
) -> PreparedTable:
    """Decide the schema of a table, and encode it.

    `like` is an earlier version's schema. It counts only if it has the same target.
    """
    target = target or EXAMPLE_TARGETS.get(table.origin) or (like.target.name if like else None)
    if target is None:
        raise InputError(f"Name the column to predict with --target: {show_all(table.names, 12)}")
    target = table.resolve(target)
    if like is not None and match_names([like.target.name], [target]) == [None]:
        like = None
    schema = infer_schema(table, target, options, like)
    if not schema.width:
        reasons = "; ".join(f"{c.name!r} ({c.reason})" for c in schema.columns[:8]) or "none exists"
        raise InputError(f"No column is left to learn from: {reasons}. --keep keeps a column")
    matrix, targets = schema.encode(table, adapt=False).matrix, schema.target.encode(table)
    rows, weights = ~np.isnan(targets), None
    notes = [*table.notes, *_lost_columns(like, table), *_notes(schema, targets[rows], table)]
    digest = fingerprint(matrix, targets)
    if weight := options.weight and table.resolve(options.weight):
        weights = read_weights(table, weight, targets, schema.target.decimal)
        if unweighted := int(np.count_nonzero(rows & (weights == 0))):
            notes.append(f"Dropped {plural(unweighted, 'row')} with a weight of 0.")
        rows = weights > 0
        if len(np.unique(targets[rows])) < 2:
            raise InputError(
                f"Column {weight!r} gives a weight above 0 to one class or value at most"
            )
    if not rows.all():
        matrix, targets = matrix[rows], targets[rows]
    codes = _groups(table, table.resolve(options.group), rows) if options.group else None
    data = TrainingSet(
        matrix,
        targets,
        classes=len(schema.target.classes),
        categories=tuple(slot.categories for slot in schema.slots),
        groups=join_groups(find_duplicates(matrix, targets), codes),
        times=_times(table, table.resolve(options.time), schema, rows) if options.time else None,
        names=tuple(slot.column for slot in schema.slots),
        date_names=tuple(column.name for column in schema.columns if "days" in column.parts),
    )
    schema = without_a_row_for_example(schema, matrix).remembering(table.options)
    data = data if weights is None else data.weighted(weights[rows])
    dates = None if options.time else _dates(data)
    return PreparedTable(schema, data, rows, codes, dates, notes, digest)


def read_test_set(
    source: Any, table: Table, prepared: PreparedTable, options: TrainOptions
) -> TestSet:
    """Reads the test rows, without those that have a duplicate or their group in training."""
    # What describes the training file applies to this one only if it cannot be read otherwise.
    common = options.model_dump(include={"date_order", "decimal", "no_header"})
    try:
        test = read_table(source, **common, usual_encoding=prepared.schema.encoding)
        test.resolve(prepared.schema.target.name)
    except InputError:
        test = read_table(source, **options.reading)
    encoded, targets = prepared.schema.encode_labelled(test)
    if np.isnan(targets).all():
        raise InputError("no row of --test has a target, so there is nothing to score")

    data, count, groups = prepared.data, len(prepared.data), None
    if options.group:
        codes = group_codes([table.column(options.group), test.column(options.group)])
        groups = codes[np.concatenate([prepared.rows, np.ones(len(test), bool)])]
    both = np.vstack([data.matrix, encoded.matrix]), np.concatenate([data.targets, targets])
    groups = join_groups(find_duplicates(*both), groups)
    new = ~np.isin(groups[count:], groups[:count])
    shared = "also a training row" + (
        f", or in a {options.group} that has one" if options.group else ""
    )
    if np.isnan(targets[new]).all():
        raise InputError(f"every row of --test is {shared}; give test rows that are new")

    notes, weights = [f"--test: {warning}" for warning in encoded.warnings], None
    if not new.all():
        notes.append(f"Not scored: {plural(int((~new).sum()), 'row')} of --test, each {shared}.")
    if options.weight and match_names([options.weight], test.names)[0]:
        weights = read_weights(test, options.weight, targets, prepared.schema.target.decimal)[new]
    elif options.weight:
        notes.append(f"--test has no column {options.weight!r}, so each of its rows counts once.")
    return TestSet(encoded.matrix[new], targets[new], weights, groups[count:][new], notes)


def _groups(table: Table, name: str, rows: Bools) -> Ints:
    cells = table.column(name)
    if len(named := count_categories(find_spellings(cells, ()))[0]) < 2:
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
    elif infer_type(table.column(name), (), None) == "number":
        column = Column(name=name, kind="number", decimal=decimal_marks(table, {name: None})[name])
    else:
        order = date_orders(table, {name: None})[name]
        column = Column(name=name, kind="date", parts=("days",), date_order=order)
        column = date_notation(table.column(name), column, None)
    if column.offsets:  # in UTC, rows from several zones fall into their true order
        column = column.model_copy(update={"offsets": None})
    times = read_column(table, column, "give --time dates or numbers")
    if (absent := (np.isnan(times) | np.isin(times, column.sentinels)) & rows).any():
        raise table.error(int(absent.argmax()), name, "the time is missing, and --time needs one")
    return times[rows]


def _dates(data: TrainingSet) -> Floats | None:
    """The first date column with few gaps, preferring one by which the rows are sorted.

    A row without a date counts as early, so that it is fitted on and never scored.
    """
    columns = [data.matrix[:, data.names.index(name)] for name in data.date_names]
    usable = [days for days in columns if np.isnan(days).mean() <= 0.1]
    filled = [np.nan_to_num(days, nan=np.nanmin(days)) for days in usable]
    return max(filled, key=lambda days: bool((np.diff(days) >= 0).all()), default=None)


def _notes(schema: Schema, targets: Floats, table: Table) -> list[str]:
    used = {schema.target.name, *(column.name for column in schema.columns)}
    notes = [
        f"The index {name!r} is not a feature; --keep makes it one."
        for name in table.index
        if name not in used
    ]
    if dropped := table.rows - len(targets):
        notes.append(f"Dropped {plural(dropped, 'row')} without a target.")
    if classes := schema.target.classes:
        counts = np.bincount(targets.astype(np.intp), minlength=len(classes))
        if lone := [classes[at] for at in np.flatnonzero(counts == 1)]:
            notes.append(
                f"A class with one row is learned, but cannot be scored: {show_all(lone)}."
            )
    return notes
