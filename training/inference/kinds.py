"""What kind of value a column's cells look like, judged on a sample spread through it."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date, time
from typing import Literal, get_args

import numpy as np

from ...arrays import Floats, Ints
from ...schema.cells import MISSING_MARKERS, fold, parse_number, plain
from ...schema.dates import parse_clock, parse_date
from ...tables import Cells, distinct, plain_numbers
from ...tables.table import DateOrder

Look = Literal["number", "boolean", "date", "clock", "text", "nested", "empty"]

# From this share up, the other cells are mistakes to report, and no reason to change the kind.
NEARLY_ALL = 0.95

_SAMPLE = 1000
_PADDED_CODE = re.compile(r"0[0-9]{2,}")
_BOOLEAN_WORDS = ({"true", "false", "yes", "no"}, {"y", "n"}, {"t", "f"})


def look_of(cells: Cells, markers: Collection[str]) -> Look:
    typed = cells.dtype.kind if isinstance(cells, np.ndarray) else "O"
    if typed in "bM":
        return "boolean" if typed == "b" else "date"
    numbers = plain_numbers(cells, ".")
    if _are_compact_dates(numbers):
        return "date"
    if typed != "O":
        return "number"
    filled = np.flatnonzero(~np.isnan(numbers))
    counts = _sample(cells, filled, markers, _SAMPLE) or _sample(cells, filled, markers, len(cells))
    looks = Counter[Look]()
    for value, count in counts:
        looks[_look(value)] += count
    if not looks or "nested" in looks:
        return "nested" if looks else "empty"
    words = {fold(value) for value, _ in counts[:12]}
    if words <= _BOOLEAN_WORDS[0] or words in _BOOLEAN_WORDS:
        every = {fold(value) for value, _ in _sample(cells, filled, markers, len(cells))}
        return "boolean" if every <= _BOOLEAN_WORDS[0] or every == words else "text"
    if any(isinstance(value, str) and _PADDED_CODE.fullmatch(value.strip()) for value, _ in counts):
        return "text"
    if looks["clock"] and all(parse_clock(str(value)) is not None for value, _ in counts):
        return "clock"  # 10.05.00 alone could be a date
    look, count = looks.most_common(1)[0]
    # A sample's share is uncertain, and an error is better than a column silently made text.
    needed = NEARLY_ALL - (0.03 if len(filled) > _SAMPLE else 0)
    return look if count >= needed * looks.total() else "text"


def _are_compact_dates(numbers: Floats) -> bool:
    """Such as 20210425. Few other numbers of that size are dates, and never all of a column."""
    plain = numbers[np.isfinite(numbers)]
    if len(plain) <= np.count_nonzero(np.isinf(numbers)) or not 19e6 < plain[0] < 21e6:
        return False
    days = np.unique(plain)
    return len(days) > 2 and all(
        19e6 < day < 21e6 and parse_date(f"{day:.17g}", "ymd") is not None for day in days
    )


def _sample(
    cells: Cells, rows: Ints, markers: Collection[str], size: int
) -> list[tuple[object, int]]:
    """Values that are not missing, with their counts."""
    if len(rows) > size:
        rows = np.random.default_rng(0).choice(rows, size, replace=False)
    values, codes = distinct(cells[rows])
    absent = MISSING_MARKERS.union(markers)
    counted = zip(map(plain, values), np.bincount(codes).tolist(), strict=True)
    return [(value, n) for value, n in counted if value is not None and fold(value) not in absent]


def _look(value: object) -> Look:
    if isinstance(value, str):
        if value.replace(".", "", 1).isdecimal():
            return "number"
        if parse_number(value, ".") is not None or parse_number(value, ",") is not None:
            return "number"
        if any(parse_date(value, order) is not None for order in get_args(DateOrder)):
            return "date"
        return "text" if parse_clock(value) is None else "clock"
    if isinstance(value, int | float):
        return "text" if isinstance(value, bool) else "number"
    return "date" if isinstance(value, date) else "clock" if isinstance(value, time) else "nested"
