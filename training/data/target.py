"""The task, and the labels with the values and types that the user gave them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ...arrays import Bools
from ...errors import InputError, TargetError
from ...io.table import Table
from ...io.values import fold
from ...schema.columns import Column, Conventions
from ...schema.parsing import TRUTH, show, show_all
from ...schema.schema import Schema, Target, Task
from .categories import are_codes, count_categories, find_spellings, in_several_cases, told_apart
from .column_types import InferredColumn, known_values, read_column
from .missing_values import find_sentinels, follows_from_a_column, negative_codes, with_sentinels
from .notation import number_notation

_FEW_CLASSES, _MOST_WHOLE_CLASSES = 3, 10
_MOST_CLASSES = 1000


def describe_target(
    table: Table,
    inferred: InferredColumn,
    task: Task | None,
    features: Sequence[Column],
    like: Target | None,
) -> Target:
    """`task` is the one that was asked for, and `like` an earlier version's target."""
    column, name = inferred.column, inferred.target
    reason = "as --task asks" if task else "as in the earlier version" if like else ""
    task = task or (like.task if like else None)
    if task == "regression" or (column.kind == "number" and task is None):
        column, count, task = _read_numbers(table, inferred, task, features)
        reason = reason or f"numbers with {count:,} different values"
        if task == "regression":
            return _target(column, task=task, reason=reason)
    missing = (*column.missing, *map(fold, column.sentinels))
    labels, remarks = _find_labels(table, inferred, features, missing)
    _check_variety(name, labels)
    if len(labels) > _MOST_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(labels):,} labels ({show_all(labels, 3)}), and "
            f"classification takes {_MOST_CLASSES:,} at most; for amounts, use --task regression"
        )
    if task is None and len(labels) > max(2 * _MOST_WHOLE_CLASSES, table.rows / 2):
        raise InputError(
            f"The target {name!r} is text with {len(labels):,} values in {table.rows:,} "
            f"rows ({show_all(labels, 3)}). Write amounts as numbers, or give --task classification"
        )
    if table.separator:
        labels = _typed(labels)
    labels = _inherited(labels, like.classes) if like and like.classes else labels
    if len(set(map(type, labels))) > 1:
        numbers = all(type(label) in (int, float) for label in labels)
        labels = [float(x) if numbers else x if isinstance(x, str) else fold(x) for x in labels]
    return _target(
        column,
        task="classification",
        reason=reason or f"{len(labels):,} labels",
        missing=missing,
        remarks=(*column.remarks, *remarks),
        classes=sorted(labels),
    )


def _target(column: Column, **fields: Any) -> Target:
    return Target(**column.model_dump(include=set(Conventions.model_fields)) | fields)


def _read_numbers(
    table: Table, inferred: InferredColumn, task: Task | None, features: Sequence[Column]
) -> tuple[Column, int, Task]:
    """A target that looks like numbers, how many different ones it has, and its task."""
    name, bare = inferred.target, inferred.column.model_copy(update={"kind": "number"})
    column = number_notation(table.column(name), bare, may_mark=False)
    advice = "take the values as labels with --task classification"
    numbers = read_column(table, column, advice, TargetError)
    values = known_values(numbers, column)
    suspects = [] if inferred.literal else find_sentinels(values)
    certain = negative_codes(suspects, values)
    verdicts = {x: x in certain or _is_code(x, numbers == x, table, features) for x in suspects}
    sentinels = [odd for odd in suspects if verdicts[odd]]
    unique = np.unique(values[~np.isin(values, sentinels)])
    if not task and len(unique) <= (2 if (unique % 1).any() else _MOST_WHOLE_CLASSES):
        remark = "these numbers are read as classes (--task regression reads them as amounts)"
        column = bare.model_copy(update={"remarks": [remark] * (len(unique) > _FEW_CLASSES)})
        return with_sentinels(column, sentinels), len(unique), "classification"
    _check_variety(name, unique.tolist())
    for odd in suspects:
        if verdicts[odd] is None:
            cause = (
                f"{show(odd)} is in {np.sum(numbers == odd):,} rows, far from the rest. "
                f"If it means missing, give --missing={show(odd)}; if it is real, give "
                f"--type {show(name + '=number')}"
            )
            raise table.error(int((numbers == odd).argmax()), name, cause, "", TargetError)
    return with_sentinels(column, sentinels), len(unique), "regression"


def _is_code(value: float, rows: Bools, table: Table, features: Sequence[Column]) -> bool | None:
    """Whether the features show that a value means missing, or that it is real, or neither."""
    # A sensor that fails writes its code into several columns of the same rows.
    marked = (c for c in features if value < 0 and value in c.sentinels)
    if any(np.mean(read_column(table, c)[rows] == value) >= 0.9 for c in marked):
        return True
    # Ignore date columns: such codes cluster in time, so a date would predict them.
    if not (used := tuple(column for column in features if column.kind != "date")):
        return None
    schema = Schema(columns=used, target=Target(name="", task="regression"))
    return False if follows_from_a_column(rows, schema.encode(table, adapt=False).matrix) else None


def _find_labels(
    table: Table, inferred: InferredColumn, features: Sequence[Column], markers: Collection[str]
) -> tuple[list[Any], list[str]]:
    """The labels, and any remark on their spellings.

    Unless it is settled, spellings merge if they are words that no feature tells apart, and stay
    apart if they are codes that one does. Anything else is asked about.
    """
    name, apart, cells = inferred.target, inferred.apart, table.column(inferred.target)
    spellings = find_spellings(cells, markers)
    if apart is None and (varied := in_several_cases(spellings)):
        truths = spellings.keys() <= TRUTH.keys()
        apart = not truths and told_apart(cells, varied, (table.column(c.name) for c in features))
        if apart != are_codes(varied, 3):
            raise InputError(
                f"The target {name!r} has labels that differ only in spelling, such as "
                f"{show_all(list(next(iter(varied.values()))))}. If they are one class, give "
                f"--type {show(name + '=merged-category')}; if not, give "
                f"--type {show(name + '=exact-category')}"
            )
    rows, remarks = count_categories(spellings, bool(apart))
    return list(rows), remarks


def _check_variety(name: str, values: list[Any]) -> None:
    if len(values) < 2:
        holds = f"is always {show(values[0])}" if values else "has no values"
        raise InputError(f"The target {name!r} {holds}, so there is nothing to learn")


def _typed(labels: list[str]) -> list[Any]:
    """Booleans if all are true or false, numbers if all would be written back the same."""
    if sorted(label.lower() for label in labels) == ["false", "true"]:
        return [label.lower() == "true" for label in labels]
    numbers = [_round_trip(label) for label in labels]
    return labels if None in numbers else numbers


def _round_trip(text: str) -> int | float | None:
    try:
        number = float(text) if "." in text else int(text)
    except ValueError:
        return None
    return number if str(number) == text and -(2**63) <= number < 2**64 else None


def _inherited(labels: list[Any], earlier: Collection[Any]) -> list[Any]:
    """The labels in the spelling and type that the earlier version's callers know."""
    known = {fold(label): label for label in earlier}
    if len(known) < len(earlier) or len(set(map(fold, labels))) < len(labels):
        return labels  # their case tells them apart
    whole = all(type(label) is int for label in earlier)
    return [
        known.get(fold(x), int(x) if whole and type(x) is float and x.is_integer() else x)
        for x in labels
    ]
