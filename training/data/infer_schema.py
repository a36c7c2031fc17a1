"""Each column's kind and conventions, from the user's options, an earlier version, or its cells."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...io.table import Table, match_names
from ...io.values import ANONYMOUS_ROWS, fold, parse_number
from ...schema.columns import Column, Conventions, Label
from ...schema.schema import Schema
from ..options import TrainOptions
from .categories import CASES
from .column_types import SUMMARIES, InferredColumn, InferredType, describe_column, infer_type
from .notation import date_orders, decimal_marks
from .target import describe_target

_INHERITED = "as in the earlier version"
_LEFT_OUT_BEFORE, _WAY_BACK = f"{_INHERITED} (there: ", "); --keep brings it in"


def infer_schema(table: Table, target: str, options: TrainOptions, like: Schema | None) -> Schema:
    """`target` is in the table's own spelling, and `like` is an earlier version's schema."""
    keep = set(map(table.resolve, options.keep))
    left_out = _left_out(table, target, keep, options)
    types = {table.resolve(name): kind for name, kind in options.types.items()}
    for name, kind in types.items():
        if kind not in (kinds := (*SUMMARIES, *CASES, "ignored")):
            raise InputError(f"--type {name}={kind}: the kind must be one of {', '.join(kinds)}")
    old_columns = like.columns if like else ()
    # As in scikit-learn, a frame's index is not a feature, unless it is asked for by name.
    unused = {target, *set(table.index).difference(keep, types, (c.name for c in old_columns))}
    names = [name for name in table.names if name not in unused]
    matches = match_names([column.name for column in old_columns], names)
    earlier = {name: old for name, old in zip(matches, old_columns, strict=True) if name}
    before: dict[str, Conventions] = {**earlier, target: like.target} if like else {}
    markers = tuple(map(fold, options.missing))
    missing = {n: _missing_fields(markers, before.get(n), n in types) for n in (*names, target)}
    found = {n: _infer(table, n, missing[n]["missing"]) for n in missing if n not in left_out}
    decided = {name: ("ignored", reason) for name, reason in left_out.items()} | {
        name: _kind(found[name], types.get(name), name in keep, earlier.get(name))
        for name in names
        if name not in left_out
    }

    numeric = [name for name in names if decided[name][0] == "number"]
    if options.task == "regression" or (found[target] == "number" and not options.task):
        numeric.append(target)
    dated = [name for name in names if decided[name][0] == "date" and found[name] != "clock"]
    marks = decimal_marks(table, {n: getattr(before.get(n), "decimal", None) for n in numeric})
    orders = date_orders(table, {n: getattr(before.get(n), "date_order", None) for n in dated})

    def settle(name: str, kind: Any, reason: str, labels: Collection[Label]) -> InferredColumn:
        """`labels` are an earlier version's, which show whether it kept spellings apart."""
        column = Column(
            name=name,
            kind=kind,
            reason=reason,
            decimal=marks.get(name, "."),
            missing=missing[name]["missing"],
            sentinels=missing[name]["sentinels"] if kind == "number" or name == target else (),
            parts=() if kind != "date" else ("days",) if name in orders else ("hour",),
            date_order=orders.get(name),
        )
        kept_apart = len(set(map(fold, labels))) < len(labels)
        # Labels are never judged afresh, because callers know them.
        is_settled = kept_apart or (name == target and old_target is not None)
        apart = CASES.get(types.get(name, ""), kept_apart if is_settled else None)
        is_kept = name in keep or name in types or reason == _INHERITED
        return InferredColumn(column, target, is_kept, name in types, apart, earlier.get(name))

    old_target = like.target if like and options.task in (None, like.target.task) else None
    columns = {}
    for name in names:
        categories = earlier[name].categories if name in earlier else ()
        kind, reason = decided[name]
        columns[name] = describe_column(table, settle(name, kind, reason, categories))
    if found[target] == "nested":
        raise InputError(f"The target {target!r} holds lists or objects, not single values")
    kind = "number" if types.get(target, found[target]) == "number" else "category"
    inferred = settle(target, kind, "", old_target.classes if old_target else ())
    used = [column for column in columns.values() if column.kind != "ignored"]
    described = describe_target(table, inferred, options.task, used, old_target)
    if like is not None and len(earlier) == len(like.columns) == len(names):
        # Positional callers and named ones both keep working.
        kept = [columns[n].model_copy(update={"name": old.name}) for n, old in earlier.items()]
        return Schema(columns=tuple(kept), target=described, padding=like.padding or table.padding)
    return Schema(columns=tuple(columns.values()), target=described, padding=table.padding)


def _left_out(table: Table, target: str, keep: set[str], options: TrainOptions) -> dict[str, str]:
    """The columns that the options leave out, each with its reason."""
    left_out = {table.resolve(name): "as --drop asks" for name in options.drop}
    if clash := keep & left_out.keys():
        raise InputError(f"Column {clash.pop()!r} is named by both --drop and --keep")
    if options.group and (group := table.resolve(options.group)) not in keep:
        left_out[group] = "it names the groups"
    if options.weight:
        if (weight := table.resolve(options.weight)) in keep:
            raise InputError(f"Column {weight!r} holds the weights, so it cannot be a feature too")
        left_out[weight] = "it holds the weights"
    if target in left_out or (options.time and table.resolve(options.time) == target):
        raise InputError(
            f"The target {target!r} cannot be named by --drop, --group, --time or --weight"
        )
    return left_out


def _infer(table: Table, name: str, markers: Collection[str]) -> InferredType:
    found = infer_type(table.column(name), markers, table.options.decimal)
    return "category" if found == "number" and name in table.categorical else found


def _missing_fields(
    markers: tuple[str, ...], earlier: Conventions | None, retyped: bool
) -> dict[str, Any]:
    readings = [parse_number(marker, ".") or parse_number(marker, ",") for marker in markers]
    sentinels = tuple(number for number in readings if number is not None)
    if earlier is not None and not retyped:
        # A positive code is inherited only if the user named it; a guess is made afresh.
        kept = tuple(x for x in earlier.sentinels if x < 0 or fold(x) in earlier.missing)
        markers, sentinels = earlier.missing + markers, kept + sentinels
    return {"missing": tuple(dict.fromkeys(markers)), "sentinels": tuple(dict.fromkeys(sentinels))}


def _kind(
    found: InferredType, asked: str | None, keep: bool, earlier: Column | None
) -> tuple[str, str]:
    """A column's kind, and the reason for it."""
    if found == "nested":
        return "ignored", "it holds lists or objects, not single values"
    if asked:
        return "category" if asked in CASES else asked, "as --type asks"
    if earlier is not None and earlier.kind != "ignored":
        # A new answer beside yes and no must not be lost as a missing value.
        widened = earlier.kind == "boolean" and found == "category"
        return "category" if widened else earlier.kind, _INHERITED
    if earlier is not None and not keep:
        # Its callers need not send it, even if it has values by now.
        first_reason = earlier.reason.removeprefix(_LEFT_OUT_BEFORE).removesuffix(_WAY_BACK)
        return "ignored", _LEFT_OUT_BEFORE + first_reason + _WAY_BACK
    if found == "empty":
        return "ignored", "empty"
    kind = "date" if found == "clock" else found
    return kind, "kept, as --keep asks" if keep else ""


def without_a_row_for_example(schema: Schema, matrix: Floats) -> Schema:
    """The schema with an example that is nobody's row, because a model's example is public.

    If the medians happen to form a training row, means replace them, or else fixed values.
    """
    if not _example_identifies_a_row(schema, matrix):
        return schema
    slots = {slot.column: at for at, slot in enumerate(schema.slots)}

    def mean(column: Column) -> Label | None:
        values = matrix[:, slots[column.name]] if column.kind == "number" else np.empty(0)
        values = values[~np.isnan(values)]
        return float(f"{values.mean():.4g}") if len(values) else column.example

    def with_examples(example: Callable[[Column], Label | None]) -> Schema:
        columns = tuple(c.model_copy(update={"example": example(c)}) for c in schema.columns)
        return schema.model_copy(update={"columns": columns})

    means = with_examples(mean)
    return with_examples(lambda _: None) if _example_identifies_a_row(means, matrix) else means


def _example_identifies_a_row(schema: Schema, matrix: Floats) -> bool:
    rows = np.arange(len(matrix))
    for slot, value in enumerate(schema.encode([schema.example()]).matrix[0]):
        rows = rows[matrix[rows, slot] == value]
    return 0 < len(rows) < ANONYMOUS_ROWS
