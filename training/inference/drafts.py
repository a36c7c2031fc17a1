"""Each column's kind and conventions, from the user's options, an earlier version, or its cells."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from ...arrays import Bools
from ...errors import InputError
from ...schema import Column, Kind, Schema, Target
from ...schema.cells import fold, parse_number
from ...schema.column import Conventions
from ...tables import Table, match_names
from .columns import Draft, describe, ignored
from .conventions import date_orders, decimal_marks
from .kinds import Look, look_of
from .sentinels import follows_from_a_column
from .targets import describe_target

_KINDS: dict[Look, Kind] = {
    "number": "number",
    "boolean": "boolean",
    "date": "date",
    "clock": "date",
    "text": "category",
}
_INHERITED = "as in the earlier version"
_LEFT_OUT_BEFORE, _WAY_BACK = f"{_INHERITED} (there: ", "); --keep brings it in"


@dataclass(frozen=True)
class Wishes:
    """What the user asked for, under the table's own spelling of each name."""

    target: str
    task: str | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)  # each with its reason
    keep: Collection[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    missing: Collection[str] = ()


def infer_schema(table: Table, wishes: Wishes, like: Schema | None) -> Schema:
    for name, kind in wishes.types.items():
        if kind not in get_args(Kind):
            kinds = ", ".join(get_args(Kind))
            raise InputError(f"--type {name}={kind}: the kind must be one of {kinds}")
    names = [name for name in table.names if name != wishes.target]
    earlier: dict[str, Column] = {}
    if like is not None:
        matches = match_names([column.name for column in like.columns], names)
        earlier = {name: old for name, old in zip(matches, like.columns, strict=True) if name}
    before: dict[str, Conventions] = earlier | ({wishes.target: like.target} if like else {})
    markers = tuple(dict.fromkeys(map(fold, wishes.missing)))
    fields = {
        name: _missing_fields(markers, before.get(name), name in wishes.types)
        for name in table.names
    }
    looks = {
        name: look_of(table.column(name), fields[name]["missing"])
        for name in table.names
        if name not in wishes.left_out
    }
    kinds_of = {name: _kind(name, looks.get(name), wishes, earlier.get(name)) for name in names}

    numeric = [name for name in names if kinds_of[name][0] == "number"]
    if looks[wishes.target] == "number" and wishes.task != "classification":
        numeric.append(wishes.target)
    dated = [name for name in names if kinds_of[name][0] == "date" and looks[name] != "clock"]
    marks = decimal_marks(table, {n: getattr(before.get(n), "decimal", None) for n in numeric})
    orders = date_orders(table, {n: getattr(before.get(n), "date_order", None) for n in dated})
    for name, mark in marks.items():
        fields[name]["decimal"] = mark

    def draft(name: str) -> Draft:
        kind, reason = kinds_of[name]
        if kind == "ignored":
            return Draft(ignored(name, reason))
        parts = () if kind != "date" else ("days",) if name in orders else ("hour",)
        spelled = fields[name] | {"parts": parts, "date_order": orders.get(name)}
        if kind != "number":
            spelled["sentinels"] = ()
        column = Column(name=name, kind=kind, reason=reason, **spelled)
        keep = name in wishes.keep or name in wishes.types or reason == _INHERITED
        return Draft(column, keep, literal=name in wishes.types)

    columns = {name: describe(table, draft(name)) for name in names}
    target = _target(table, wishes, looks[wishes.target], fields[wishes.target], like, columns)
    if like is not None and len(earlier) == len(like.columns) == len(names):
        # Positional callers and named ones both keep working.
        kept = [
            columns[name].model_copy(update={"name": old.name}) for name, old in earlier.items()
        ]
        return Schema(columns=tuple(kept), target=target, padding=like.padding or table.padding)
    return Schema(columns=tuple(columns.values()), target=target, padding=table.padding)


def _target(
    table: Table,
    wishes: Wishes,
    look: Look,
    fields: dict[str, Any],
    like: Schema | None,
    columns: Mapping[str, Column],
) -> Target:
    if look == "nested":
        raise InputError(f"The target {wishes.target!r} holds lists or objects, not single values")
    asked = wishes.types.get(wishes.target)
    numeric = look == "number" if asked is None else asked == "number"
    spelled = Conventions(name=wishes.target, **fields)
    earlier = like.target if like and wishes.task in (None, like.target.task) else None

    def is_real(value: float, rows: Bools) -> bool:
        """A sentinel in the target costs its rows, so a price of 999 must not pass for one."""
        if asked is not None:
            return True
        # An outage has its dates, so those prove nothing.
        used = tuple(c for c in columns.values() if c.kind not in ("ignored", "date"))
        if value < 0 or not used:
            return False
        schema = Schema(columns=used, target=Target(name=wishes.target, task="regression"))
        return follows_from_a_column(rows, schema.encode(table, adapt=False).matrix)

    return describe_target(table, spelled, numeric, wishes.task, is_real, earlier)


def _missing_fields(
    markers: tuple[str, ...], earlier: Conventions | None, retyped: bool
) -> dict[str, Any]:
    readings = [parse_number(marker, ".") or parse_number(marker, ",") for marker in markers]
    sentinels = tuple(number for number in readings if number is not None)
    if earlier is not None and not retyped:
        markers, sentinels = earlier.missing + markers, earlier.sentinels + sentinels
    return {"missing": tuple(dict.fromkeys(markers)), "sentinels": tuple(dict.fromkeys(sentinels))}


def _kind(name: str, look: Look | None, wishes: Wishes, earlier: Column | None) -> tuple[Any, str]:
    if look is None:
        return "ignored", wishes.left_out[name]
    if look == "nested":
        return "ignored", "it holds lists or objects, not single values"
    if name in wishes.types:
        return wishes.types[name], "as --type asks"
    if earlier is not None and earlier.kind != "ignored":
        # A new answer beside yes and no must not be lost as a missing value.
        widened = earlier.kind == "boolean" and look == "text"
        return "category" if widened else earlier.kind, _INHERITED
    if earlier is not None and name not in wishes.keep:
        # Its callers need not send it, even if it has values by now.
        first_reason = earlier.reason.removeprefix(_LEFT_OUT_BEFORE).removesuffix(_WAY_BACK)
        return "ignored", _LEFT_OUT_BEFORE + first_reason + _WAY_BACK
    if look == "empty":
        return "ignored", "empty"
    return _KINDS[look], "kept, as --keep asks" if name in wishes.keep else ""
