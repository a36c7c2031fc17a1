"""One column's entry in the schema: what it is, or why it is left out."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...schema import Column
from ...schema.cells import CellError, fold, show
from ...schema.dates import DAY, DatePart
from ...schema.readers import Reader, reader_for
from ...tables import Table, distinct
from .identifiers import numbering_reason, text_reason
from .sentinels import find_sentinels
from .spellings import count_categories

_ORDERS = {None: "", "dmy": ", day first", "mdy": ", month first", "ymd": ", year first"}


@dataclass(frozen=True)
class Draft:
    """A column whose kind and conventions are settled, before its values have been looked at."""

    column: Column
    keep: bool = False  # never leave it out
    literal: bool = False  # look for no sentinels


def describe(table: Table, draft: Draft) -> Column:
    column = draft.column
    if column.kind == "ignored":
        return column
    if column.kind == "category":
        filled, verdict, found = _categories(table, column, draft.keep)
    else:
        values = read_column(table, column.name, reader_for(column))
        if column.kind == "boolean":
            values[values > 1] = np.nan
        known = values[~np.isnan(values) & ~np.isin(values, column.sentinels)]
        if not known.size:
            return ignored(column.name, "empty")
        summary = {"number": _numbers, "boolean": _booleans, "date": _dates}[column.kind]
        filled, verdict, found = summary(known, draft)
        if known.size == table.rows and known.min() == known.max():
            verdict = "constant"
    if not filled or (verdict and not draft.keep):
        return ignored(column.name, verdict if filled and verdict else "empty")
    missing = f"{table.rows - filled:,} missing" if filled < table.rows else ""
    found["reason"] = "; ".join(filter(None, [found["reason"], missing, column.reason]))
    return column.model_copy(update=found)


def ignored(name: str, reason: str) -> Column:
    return Column(name=name, kind="ignored", reason=reason)


def read_column(table: Table, name: str, reader: Reader, advice: str = "") -> Floats:
    try:
        return reader.read_all(table.column(name))
    except CellError as error:
        advice = advice or f"read the column as text with --type {show(name + '=category')}"
        raise InputError(
            f"{table.place(error.row)}, column {name!r}: {error}. Correct the cell, "
            f"name it as missing with --missing, or {advice}"
        ) from None


def describe_sentinels(sentinels: list[float]) -> str:
    values = ", ".join(f"{value:g}" for value in sentinels)
    return f"{values} is read as missing, being round and far from the rest (--type keeps it)"


# Each summary gives the filled rows, a reason to leave the column out, and its fields.
_Summary = tuple[int, str | None, dict[str, Any]]


def _numbers(values: Floats, draft: Draft) -> _Summary:
    column = draft.column
    sentinels = [] if draft.literal else find_sentinels(values)
    values = values[~np.isin(values, sentinels)]
    median = float(np.median(values[:: len(values) // 10_000 + 1]).round(12))
    whole = not (values[:1000] % 1).any()
    reasons = ["numbers, with a decimal comma" if column.decimal == "," else "numbers"]
    if sentinels:
        reasons.append(describe_sentinels(sentinels))
    found = {
        "reason": "; ".join(reasons),
        "sentinels": (*column.sentinels, *sentinels),
        "example": round(median) if whole and abs(median) < 2**53 else float(f"{median:.4g}"),
    }
    return len(values), numbering_reason(column.name, values), found


def _booleans(values: Floats, draft: Draft) -> _Summary:
    return len(values), None, {"reason": "true or false", "example": bool(values.mean() > 0.5)}


def _dates(seconds: Floats, draft: Draft) -> _Summary:
    column = draft.column
    days = seconds // DAY
    span = float(np.ptp(days))
    middle = datetime(1970, 1, 1) + timedelta(seconds=float(np.median(seconds)) // 60 * 60)
    if column.parts == ("hour",) or (span == 0 and np.ptp(seconds) > 0 and days[0] <= 0):
        found = {"reason": "times of day", "parts": ("hour",), "example": f"{middle:%H:%M}"}
        return len(seconds), None, found
    timed = bool(np.ptp(seconds % DAY))
    wanted: dict[DatePart, bool] = {
        "days": True,
        "day_of_year": span > 366,
        "day_of_month": span > 62,
        "weekday": span > 7 and bool(np.ptp(days % 7)),
        "hour": timed,
    }
    parts = tuple(part for part, useful in wanted.items() if useful)
    reason = f"dates{_ORDERS[column.date_order]}, expanded to {', '.join(parts).replace('_', ' ')}"
    example = (middle if timed else middle.date()).isoformat()
    return len(seconds), None, {"reason": reason, "parts": parts, "example": example}


def _categories(table: Table, column: Column, keep: bool) -> _Summary:
    if not keep and table.rows > 1000:
        # With this many values, gathering their spellings would take long and change nothing.
        values = distinct(table.column(column.name))[0]
        if len(values) > 0.9 * table.rows:
            return (
                table.rows,
                text_reason(column.name, list(map(str, values)), table.rows, table.rows),
                {},
            )
    counted = count_categories(table.column(column.name), column.missing)
    counts = {(key if isinstance(key, str) else fold(key)): n for key, n in counted.items()}
    filled, categories = sum(counts.values()), tuple(sorted(counts, key=fold))
    if not counts:
        return 0, None, {}
    verdict = text_reason(column.name, categories, filled, table.rows)
    if len(counts) == 1 and filled == table.rows:
        verdict = "constant"
    noun = "category" if len(counts) == 1 else "categories"
    found = {
        "reason": f"{len(counts):,} {noun}",
        "categories": categories,
        "example": max(categories, key=counts.__getitem__),
    }
    return filled, verdict, found
