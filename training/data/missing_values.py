"""Numbers that stand for a missing value, such as -999."""

import re

import numpy as np

from ...arrays import Bools, Floats
from ...schema.columns import Column

_NINES = re.compile(r"(-|9)9{2,}(\.9+|\.0)|99\.9+")
_ROUND = re.compile(r"-[1-9]0{2,}\.0")
_FEWEST_OTHERS = 5
_FEWEST_ROWS = 5


def find_sentinels(values: Floats) -> list[float]:
    """Repeated values such as -200 or 999 that lie far from all the others.

    A positive round number, such as a limit of 50,000, is never one.
    """
    found: list[float] = []
    while values.size:
        ends = (float(values.min()), float(values.max()))
        sentinel = next((end for end in ends if _is_sentinel(end, values)), None)
        if sentinel is None:
            break
        found.append(sentinel)
        values = values[values != sentinel]
    return found


def with_sentinels(column: Column, sentinels: list[float]) -> Column:
    if not sentinels:
        return column
    shown = ", ".join(f"{value:g}" for value in sentinels)
    remark = f"{shown} lies far from the rest, and is read as missing (--type COL=number keeps it)"
    found = {"sentinels": (*column.sentinels, *sentinels), "remarks": (*column.remarks, remark)}
    return column.model_copy(update=found)


def negative_codes(sentinels: list[float], values: Floats) -> list[float]:
    """The negative sentinels, if no other value is negative. Only those cannot be real."""
    negative = [value for value in sentinels if value < 0]
    return negative if negative and np.isin(values[values < 0], negative).all() else []


def follows_from_a_column(rows: Bools, features: Floats) -> bool:
    """Whether some feature predicts these rows, as a subscription plan predicts its price."""
    count = np.count_nonzero(rows)
    shuffled = np.random.default_rng(0).permutation(len(rows))
    for column in features.T:
        # Skip missing cells: a sensor that fails blanks the features along with the target.
        known = shuffled[~np.isnan(column[shuffled])]
        ordered = rows[known[np.argsort(column[known], kind="stable")]]
        inside, changes = np.count_nonzero(ordered), np.count_nonzero(np.diff(ordered))
        rarer = min(inside, len(ordered) - inside)
        if inside >= 0.9 * count and rarer >= _FEWEST_ROWS and changes <= max(2, 0.2 * rarer):
            return True
    return False


def _is_sentinel(value: float, values: Floats) -> bool:
    nines = _NINES.fullmatch(repr(value)) is not None
    if not (nines or _ROUND.fullmatch(repr(value))) or np.count_nonzero(values == value) < 2:
        return False
    others = np.unique(values[values != value])
    if len(others) < (2 if nines and not 0 < value < 100 else _FEWEST_OTHERS):
        return False
    # 999 is ordinary among prices such as 199 and 499, and so is -200 among other round numbers.
    if len(others) >= _FEWEST_OTHERS and np.mean(others % 10 == (9 if nines else 0)) > 0.6:
        return False
    gap, span = np.abs(others - value).min(), others[-1] - others[0]
    if value < 0 <= others[0]:
        return nines or bool(gap > 10 * np.median(np.diff(others)))
    return bool(gap > (2 if nines else 3) * span)
