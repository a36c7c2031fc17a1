"""Kernels that finish the encoded matrix, once every cell is one float."""

import numpy as np

from ..arrays import Floats, Ints
from ..engine.jit import inline, jit
from .dates import DAY
from .readers import LARGEST

# What a slot takes from its column.
STEPS = ("copy", "boolean", "days", "day_of_year", "day_of_month", "weekday", "hour")
_COPY, _BOOLEAN, _DAYS, _DAY_OF_YEAR, _DAY_OF_MONTH, _WEEKDAY, _HOUR = range(len(STEPS))


@jit
def blank(values: Floats, columns: Ints, sentinels: Floats) -> None:
    """Make NaN of each sentinel, in its column."""
    for row in range(values.shape[0]):
        for index in range(columns.size):
            if values[row, columns[index]] == sentinels[index]:
                values[row, columns[index]] = np.nan


@jit
def survey(values: Floats, columns: Ints, unseen: Floats) -> tuple[int, int, int]:
    """Count the cells that are missing, that hold their column's `unseen` code, and too large."""
    cells = values.reshape(values.size)
    usual = missing = strange = 0
    for at in range(cells.size):
        usual += abs(cells[at]) <= LARGEST
    for at in range(cells.size if usual < cells.size else 0):
        missing += np.isnan(cells[at])
    for row in range(values.shape[0] if columns.size else 0):
        for index in range(columns.size):
            strange += values[row, np.uint64(columns[index])] == unseen[index]
    return missing, strange, cells.size - usual - missing


@inline
def _calendar(days: int) -> tuple[int, int]:
    """The day of the year and of the month. Years are counted from March, so leap days end them."""
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    from_march = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * from_march + 2) // 153
    leap = year % 4 == 0 and (year % 100 != 0 or year == 0)
    of_year = from_march - 305 if from_march >= 306 else from_march + 60 + leap
    return of_year, from_march - (153 * month + 2) // 5 + 1


@jit
def expand(values: Floats, sources: Ints, steps: Ints, out: Floats) -> None:
    """Fill each slot from its source column: dates give their parts, unseen booleans NaN."""
    for row in range(values.shape[0]):
        for slot in range(sources.size):
            value, step = values[row, sources[slot]], steps[slot]
            if step == _BOOLEAN:
                value = np.nan if value > 1 else value
            elif step != _COPY and value == value:
                days = np.int64(np.floor(value / DAY))
                if step == _DAYS:
                    value /= DAY
                elif step == _HOUR:
                    value = (value - days * DAY) / 3600
                elif step == _WEEKDAY:
                    value = float((days + 3) % 7)  # Monday is 0
                else:
                    of_year, of_month = _calendar(int(days))
                    value = float(of_year if step == _DAY_OF_YEAR else of_month)
            out[row, slot] = value
