"""One column's entry in the schema: the type that its cells look like, and a summary of them.

A column is left out if it is empty, constant, or names a row instead of describing it.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal, get_args

import numpy as np

from ...arrays import Floats, Ints
from ...errors import InputError
from ...io.table import Cells, DateOrder, Table, Texts, counted, distinct, plain_numbers
from ...io.values import MISSING_MARKERS, DecimalMark, fold, parse_number
from ...schema.column_types import column_type
from ...schema.columns import Column
from ...schema.dates import DAY, FIRST_FIELDS, DatePart, parse_clock, parse_date
from ...schema.parsing import TRUTH, CellError, show
from .categories import are_codes, count_categories, find_spellings, in_several_cases, told_apart
from .identifiers import numbering_reason, text_reason, unread_dates
from .missing_values import find_sentinels, negative_codes, with_sentinels
from .notation import FEW_VALUES, are_measurements, date_notation, number_notation
from .texts import describe_text, is_text

InferredType = Literal["number", "boolean", "date", "clock", "category", "nested", "empty"]

# If this share of the cells has one type, so has the column, and the other cells are errors.
_NEARLY_ALL = 0.95

_SAMPLE = 1000
_PADDED_CODE = re.compile(r"0[0-9]{2,}")
_HOUR_AND_MINUTE = re.compile(r"([01][0-9]|2[0-4])[0-5][0-9]")
_VERSION = re.compile(r"[0-9]+(\.[12]?[0-9])?")
_BOOLEAN_WORDS = ({"true", "false", "yes", "no"}, {"y", "n"}, {"t", "f"})


def infer_type(cells: Cells, markers: Collection[str], mark: DecimalMark | None) -> InferredType:
    """`mark` is the decimal mark, if the user has stated it."""
    typed = cells.dtype.kind if isinstance(cells, np.ndarray) else "O"
    if typed in "bM":
        return "boolean" if typed == "b" else "date"
    numbers = plain_numbers(cells, ".")
    if _are_compact_dates(numbers):
        return "date"
    filled = np.flatnonzero(~np.isnan(numbers))
    if typed != "O" or (
        filled.size and np.isfinite(numbers[filled]).all() and not _may_be_codes(cells[filled])
    ):
        return "number"
    counts = _sample(cells, filled, markers, _SAMPLE) or _sample(cells, filled, markers, len(cells))
    marks = [mark] if mark else get_args(DecimalMark)
    votes = Counter[InferredType]()
    for value, count in counts:
        votes[_cell_type(value, marks)] += count
    if not votes or "nested" in votes:
        return "nested" if votes else "empty"
    words = {fold(value) for value, _ in counts[:12]}
    if words <= _BOOLEAN_WORDS[0] or words in _BOOLEAN_WORDS:
        every = set(find_spellings(cells, markers))
        if len({TRUTH.get(word) for word in every - {"none"}}) == 2:
            every.discard("none")  # beside `yes` alone, `none` is the other answer
        return "boolean" if every <= _BOOLEAN_WORDS[0] or every == words else "category"
    if _are_versions([value for value, _ in counts]) or _are_padded_codes(cells, counts):
        return "category"
    if votes["clock"] and all(parse_clock(str(value)) for value, _ in counts):
        # Asked first, because `10.05.00` also reads as a date. One `24:30` makes them durations.
        every_cell = _sample(cells, filled, markers, len(cells))
        late = (
            re.fullmatch("[0-9]+:[0-5][0-9].*", str(x)) and not parse_clock(str(x))
            for x, _ in every_cell
        )
        return "number" if any(late) else "clock"
    winner, count = votes.most_common(1)[0]
    # Allow for sampling error: an error about a few cells beats silently reading numbers as text.
    needed = _NEARLY_ALL - (0.03 if len(filled) > _SAMPLE else 0)
    if winner not in ("category", "clock") and count >= needed * votes.total():
        return winner
    if are_measurements(counts, marks):
        return "number"
    return winner if count >= needed * votes.total() else "category"


def _may_be_codes(numbers: Cells) -> bool:
    """A quick look at filled cells that are all plain numbers, for the two kinds of code below."""
    if not isinstance(numbers, Texts):
        return False
    long = numbers.starts[numbers.ends - numbers.starts > 2]
    first, second = numbers.text[long], numbers.text[long + 1]
    if ((first <= ord("0")) & (first != ord("-")) & (second >= ord("0"))).any():
        return True  # a digit follows a leading zero or space
    points = numbers.text[np.maximum(numbers.ends - 3, numbers.starts)] == ord(".")
    return bool(points.any()) and all(map(_VERSION.fullmatch, numbers[:20].tolist()))


def _are_padded_codes(cells: Cells, counts: Sequence[tuple[object, int]]) -> bool:
    """Whether leading zeros mark repeated codes, as in `00420`, rather than pad numbers."""
    texts = [(value.strip(), count) for value, count in counts if isinstance(value, str)]
    padded = sum(count for text, count in texts if _PADDED_CODE.fullmatch(text))
    if not padded or len(counts) <= FEW_VALUES:
        return bool(padded)
    times = all(_HOUR_AND_MINUTE.fullmatch(text) for text, _ in texts)
    common = padded >= 0.02 * sum(count for _, count in counts)
    return common and not times and 3 * len(distinct(cells)[0]) <= len(cells)


def _are_versions(values: Collection[object]) -> bool:
    """Whether codes such as 1.1 and 1.10 both occur, which as numbers would become one."""
    texts = {value for value in values if isinstance(value, str)}
    clash = any(text[-2:] in (".1", ".2") and text + "0" in texts for text in texts)
    return clash and all(map(_VERSION.fullmatch, texts))


def _are_compact_dates(numbers: Floats) -> bool:
    """Whether every number is a valid date such as 20210425, which amounts would not all be."""
    known = numbers[np.isfinite(numbers)]
    if len(known) <= np.count_nonzero(np.isinf(numbers)) or not 19e6 < known[0] < 21e6:
        return False
    days = np.unique(known)
    return len(days) > 2 and all(
        19e6 < day < 21e6 and parse_date(f"{day:.17g}", "ymd") is not None for day in days
    )


def _sample(
    cells: Cells, rows: Ints, markers: Collection[str], size: int
) -> list[tuple[object, int]]:
    """Values that are not missing, with their counts."""
    if len(rows) > size:
        rows = np.random.default_rng(0).choice(rows, size, replace=False)
    absent = MISSING_MARKERS.union(markers)
    return [(x, n) for x, n in counted(cells[rows]) if x is not None and fold(x) not in absent]


def _cell_type(value: object, marks: Sequence[DecimalMark]) -> InferredType:
    if isinstance(value, str):
        if value.replace(".", "", 1).isdecimal():
            return "number"
        if any(parse_number(value, mark) is not None for mark in marks):
            return "number"
        if any(parse_date(value, order) is not None for order in get_args(DateOrder)):
            return "date"
        return "category" if parse_clock(value) is None else "clock"
    if isinstance(value, int | float):
        return "category" if isinstance(value, bool) else "number"
    return "date" if isinstance(value, date) else "clock" if isinstance(value, time) else "nested"


@dataclass(frozen=True)
class InferredColumn:
    """A column whose kind and conventions are settled, before its values have been looked at."""

    column: Column
    target: str
    keep: bool  # never leave it out
    literal: bool  # its type was stated, so look for no sentinels and no text
    apart: bool | None  # whether spellings stay apart; None leaves it to the other columns
    earlier: Column | None = None  # as an earlier version of the model had it


def describe_column(table: Table, inferred: InferredColumn) -> Column:
    name, reason = inferred.column.name, inferred.column.reason
    if inferred.column.kind != "ignored":
        column, filled, verdict = SUMMARIES[inferred.column.kind](table, inferred)
        if filled and (inferred.keep or not verdict):
            missing = f"{table.rows - filled:,} missing" if filled < table.rows else ""
            reasons = filter(None, [column.reason, missing, reason])
            return column.model_copy(update={"reason": "; ".join(reasons)})
        reason = verdict or "empty"
    return Column(name=name, kind="ignored", reason=reason)


def read_column(
    table: Table, column: Column, advice: str = "", kind: type[InputError] = InputError
) -> Floats:
    """One column's floats, with an error that lists the options of `train` that could help."""
    name = column.name
    try:
        return column_type(column).read_all(table.column(name))
    except CellError as error:
        advice = advice or f"give --type {show(name + '=category')} or --drop {show(name)}"
        cause = f"{error}. Correct the cell, name it as missing with --missing, or {advice}"
        raise table.error(error.row, name, cause, error.remedy, kind) from None


def known_values(values: Floats, column: Column) -> Floats:
    known = values[~np.isnan(values)]
    return known[~np.isin(known, column.sentinels)] if column.sentinels else known


def _constant(values: Floats, table: Table) -> str | None:
    return "constant" if values.size == table.rows and values.min() == values.max() else None


# A column with its summary, its filled rows, and any reason to leave it out.
_Summary = tuple[Column, int, str | None]


def _numbers(table: Table, inferred: InferredColumn) -> _Summary:
    column = number_notation(table.column(inferred.column.name), inferred.column, may_mark=True)
    values = known_values(read_column(table, column), column)
    if not values.size:
        return column, 0, None
    sentinels = [] if inferred.literal else find_sentinels(values)
    # Reading a code as missing loses nothing while no other cell is missing. Otherwise two kinds of
    # cell would merge, so only a code that cannot be real is taken.
    if values.size < table.rows or len(sentinels) > 1:
        sentinels = negative_codes(sentinels, values)
    if sentinels:
        column, values = with_sentinels(column, sentinels), values[~np.isin(values, sentinels)]
    median = float(np.median(values[:: len(values) // 10_000 + 1]).round(12))
    whole = not (values[:1000] % 1).any()
    found = {
        "reason": "numbers, with a decimal comma" if column.decimal == "," else "numbers",
        "example": round(median) if whole and abs(median) < 2**53 else float(f"{median:.4g}"),
    }
    verdict = _constant(values, table) or numbering_reason(column.name, values)
    return column.model_copy(update=found), len(values), verdict


def _booleans(table: Table, inferred: InferredColumn) -> _Summary:
    column = inferred.column
    values = read_column(table, column)
    if not (values := values[values <= 1]).size:
        return column, 0, None
    usual = bool(values.mean() > 0.5)
    rows, _ = count_categories(find_spellings(table.column(column.name), column.missing))
    words = {TRUTH.get(fold(x)): x for x in sorted(rows, key=rows.__getitem__) if type(x) is str}
    found = {
        "reason": "true or false",
        "example": usual,
        "always": None if np.ptp(values) else usual,
        "words": (words[0], words[1]) if words.keys() >= {0, 1} else (),
    }
    return column.model_copy(update=found), len(values), _constant(values, table)


def _dates(table: Table, inferred: InferredColumn) -> _Summary:
    column = date_notation(table.column(inferred.column.name), inferred.column, inferred.earlier)
    seconds = known_values(read_column(table, column), column)
    if not seconds.size:
        return column, 0, None
    days = seconds // DAY
    span, timed = float(np.ptp(days)), bool(np.ptp(seconds % DAY))
    middle = datetime(1970, 1, 1) + timedelta(seconds=float(np.median(seconds)) // 60 * 60)
    wanted: dict[DatePart, bool] = {
        "days": True,
        "day_of_year": span > 366,
        "day_of_month": span > 62,
        "weekday": span > 7 and bool(np.ptp(days % 7)),
        "hour": timed,
    }
    parts = tuple(part for part, useful in wanted.items() if useful)
    order = f", {FIRST_FIELDS[column.date_order]} first" if column.date_order else ""
    reason = f"dates{order}, expanded to {', '.join(parts).replace('_', ' ')}"
    example = (middle if timed else middle.date()).isoformat()
    if column.parts == ("hour",) or (span == 0 and timed and days[0] <= 0):
        reason, parts, example = "times of day", ("hour",), f"{middle:%H:%M}"
    found = {"reason": reason, "parts": parts, "example": example}
    return column.model_copy(update=found), len(seconds), _constant(seconds, table)


def _categories(table: Table, inferred: InferredColumn) -> _Summary:
    column, earlier, rows = inferred.column, inferred.earlier, table.rows
    cells = table.column(column.name)
    values = distinct(cells)[0]
    may_be_text = not inferred.literal and (earlier is None or earlier.kind == "ignored")
    if may_be_text and is_text(column.name, values, rows):
        return describe_text(cells, column)
    if not inferred.keep and rows > 1000 and len(values) > 0.9 * rows:
        # Nearly every value differs, so the column is left out; skip the slow merging of spellings.
        return column, rows, text_reason(column.name, list(map(str, values)), rows, rows)
    spellings, apart = find_spellings(cells, column.missing), inferred.apart
    if apart is None and (varied := in_several_cases(spellings)):
        apart = are_codes(varied, 3 if len(spellings) == 1 else 0) or told_apart(
            cells, varied, [table.column(inferred.target)]
        )
    merged, remarks = count_categories(spellings, bool(apart))
    counts = {(key if isinstance(key, str) else fold(key)): n for key, n in merged.items()}
    filled, categories = sum(counts.values()), tuple(sorted(counts, key=lambda x: (fold(x), x)))
    if not counts:
        return column, 0, None
    verdict = text_reason(column.name, categories, filled, rows)
    if len(counts) == 1 and filled == rows:
        verdict = "constant"
    noun = "category" if len(counts) == 1 else "categories"
    found = {
        "reason": f"{len(counts):,} {noun}",
        "remarks": tuple(filter(None, [*remarks, unread_dates(categories)])),
        "categories": categories,
        "example": max(categories, key=counts.__getitem__),
    }
    return column.model_copy(update=found), filled, verdict


SUMMARIES: dict[str, Callable[[Table, InferredColumn], _Summary]] = {
    "number": _numbers,
    "boolean": _booleans,
    "date": _dates,
    "category": _categories,
    "text": lambda table, of: describe_text(table.column(of.column.name), of.column),
}
