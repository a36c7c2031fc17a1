"""How each column and the model's output were distributed, without any one row.

Range warnings, the background of explanations and the bins of drift all come from here. Numbers are
those of a column's first slot: its value, its category's index, a date's days since 1970, or the
code of a text's first word.
"""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Self

import numpy as np
from pydantic import model_validator

from ..arrays import Floats, Ints
from ..io.values import ANONYMOUS_ROWS
from .column_types import CategoryType, ColumnType
from .columns import Frozen

_BINS = 20
_ROWS_FOR_LIMITS = 30  # fewer say too little about a range
_LEAST_DAYS_PAST = 31


class Distribution(Frozen):
    """A histogram. Bin i holds what is above `edges[i - 1]` and at most `edges[i]`.

    Categories have no edges: there is a bin for each, in the order of their indices.
    """

    missing: float  # the share of rows; with `shares` it adds up to 1
    shares: tuple[float, ...]
    edges: tuple[float, ...] = ()
    points: tuple[float, ...] = ()  # a typical number of each bin
    usual: tuple[float, float] | None = None  # the range, rounded and without its few extremes
    limits: tuple[float, float] | None = None  # a number beyond these is far outside that range
    least_amount: float = 0.0  # and so is one between 0 and this

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.points or self.edges) and not (
            len(self.shares) == len(self.points) == len(self.edges) + 1
        ):
            raise ValueError("a distribution needs a share and a point for each bin")
        if self.limits and not self.usual:
            raise ValueError("a distribution with limits needs a usual range")
        return self

    @classmethod
    def of_categories(cls, codes: Floats, count: int) -> Self:
        """An unseen category, whose code is `count`, is counted as missing."""
        known = codes[codes < count].astype(np.int64)
        shares = np.bincount(known, minlength=count) / len(codes)
        return cls(missing=_share(1 - len(known) / len(codes)), shares=tuple(map(_share, shares)))

    @classmethod
    def of_numbers(cls, values: Floats, are_days: bool = False) -> Self:
        known = np.sort(values[~np.isnan(values)])
        if len(known) < ANONYMOUS_ROWS:
            return cls(missing=1.0, shares=())
        filled = len(known) / len(values)
        ends = _bin_ends(known)
        starts = np.concatenate([[0], ends[:-1]])
        spread = known[-1] - known[0]
        edges = [_between(known[end - 1], known[end]) for end in ends[:-1]]
        points = [_typical(known[start:end]) for start, end in zip(starts, ends, strict=True)]
        usual, limits, least = None, None, 0.0
        if len(known) >= _ROWS_FOR_LIMITS and spread:
            low, high = known[_extremes(known)], known[-1 - _extremes(known)]
            if are_days:
                usual = math.floor(low), math.ceil(high)
                margin = max(spread / 4, _LEAST_DAYS_PAST)
                limits = _outwards(known[0] - margin, known[-1] + margin, margin)
            else:
                usual, limits = _outwards(low, high, high - low or spread), _limits(known)
                least = _least_amount(known)
        return cls(
            missing=_share(1 - filled),
            shares=tuple(map(_share, (ends - starts) / len(values))),
            edges=tuple(edges),
            points=tuple(points),
            usual=usual,
            limits=limits,
            least_amount=least,
        )

    def bins(self, values: Floats) -> Ints:
        """Each value's bin. Missing values and unseen categories get one more, the last."""
        last = len(self.shares)
        found = np.searchsorted(self.edges, values) if self.points else np.fmin(values, last)
        return np.where(np.isnan(values) | (not last), last, found).astype(np.int64)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Typical values in random order, each about as often as its share says."""
        totals = np.cumsum([*self.shares, self.missing])
        levels = (random.permutation(count) + random.random()) / count * totals[-1]
        points = np.array([*(self.points or range(len(self.shares))), np.nan], np.float64)
        drawn: Floats = points[np.searchsorted(totals[:-1], levels, "right")]
        return drawn


class Profile(Frozen):
    """The training rows, or the rows that were given with an import, in summary."""

    rows: int
    columns: dict[str, Distribution]  # those that the model uses, by name
    output: Distribution  # held-out predictions: class indices or values
    probability: Distribution | None = None  # held-out, of the second of two classes

    @classmethod
    def of(
        cls,
        types: Sequence[ColumnType],
        matrix: Floats,
        classes: int,
        predictions: Floats,
        probabilities: Floats | None,
    ) -> Self:
        columns, slot = {}, 0
        for kind in types:
            values = matrix[:, slot]
            if isinstance(kind, CategoryType):
                found = Distribution.of_categories(values, len(kind.labels()))
            else:
                found = Distribution.of_numbers(values, are_days(kind))
            if kind.column.kind not in ("number", "date"):  # codes have no range
                found = found.model_copy(update={"usual": None, "limits": None})
            columns[kind.column.name] = found
            slot += len(kind.slots())
        if classes:
            output = Distribution.of_categories(predictions, classes)
        else:
            output = Distribution.of_numbers(predictions)
        second = None
        if classes == 2 and probabilities is not None:
            second = Distribution.of_numbers(probabilities[:, 1])
        return cls(rows=len(matrix), columns=columns, output=output, probability=second)


def are_days(kind: ColumnType) -> bool:
    return kind.steps[0] == "days"


def show_number(kind: ColumnType, number: float) -> str:
    """A number of a column's profile, as a message words it."""
    if are_days(kind):
        return str(date(1970, 1, 1) + timedelta(days=min(max(number, -719_162), 2_932_896)))
    return f"{number:,.10g}"


def _bin_ends(ordered: Floats) -> Ints:
    """Where each bin ends. Equal numbers share a bin, and a few distinct ones get one each."""
    changes = np.append(np.flatnonzero(np.diff(ordered)) + 1, len(ordered))
    if len(changes) > _BINS:
        # Cutting on both sides of a quantile's number gives a very common one a bin to itself.
        quantiles = ordered[np.arange(1, _BINS) * len(ordered) // _BINS]
        left, right = (np.searchsorted(ordered, quantiles, side) for side in ("left", "right"))
        changes = np.union1d(right, left[right - left >= len(ordered) / _BINS])
    ends = [0]
    for end in changes.tolist():
        if ends[-1] + ANONYMOUS_ROWS <= end <= len(ordered) - ANONYMOUS_ROWS:
            ends.append(end)
    return np.array([*ends[1:], len(ordered)])


def _between(below: float, above: float) -> float:
    """A short number that parts two neighbours."""
    middle = round(float(below + above) / 2, _digits(above - below))
    return middle if below <= middle < above else float(below)


def _typical(ordered: Floats) -> float:
    """A bin's median, rounded to a tenth of the bin's width or so. Whole numbers stay whole."""
    median = float(ordered[len(ordered) // 2])
    inner = ordered[-1 - len(ordered) // 4] - ordered[len(ordered) // 4]
    return round(median, _digits(inner)) if inner else median


def _limits(ordered: Floats) -> tuple[float, float]:
    """The range, widened by itself, and up to ten times as much on the side of a long tail."""
    low, high, tenth = ordered[0], ordered[-1], len(ordered) // 10
    spread = high - low
    tails = np.array([ordered[tenth] - low, high - ordered[-1 - tenth]]) / spread
    below, above = spread * (1 + 9 * tails**2) * (1 + _ROWS_FOR_LIMITS / len(ordered))
    return _outwards(low - below, high + above, spread)


def _least_amount(ordered: Floats) -> float:
    """Amounts that keep well away from zero can be too small by a ratio, as in another unit.

    The more thinly they trail off towards zero, the smaller this limit is.
    """
    positive = ordered[ordered > 0]
    if ordered[0] < 0 or len(positive) < _ROWS_FOR_LIMITS:
        return 0.0
    low, tenth = positive[_extremes(positive)], positive[len(positive) // 10]
    least = min(positive[0], low * (low / tenth) ** 2) / (4 + 2000 / len(positive))
    return float(f"{least:.1g}")


def _extremes(ordered: Floats) -> int:
    """How many numbers at each end are not counted as usual."""
    return min(ANONYMOUS_ROWS - 1, len(ordered) // 50)


def _outwards(low: float, high: float, spread: float) -> tuple[float, float]:
    """Both ends rounded outwards, to two digits of their own size or else of the spread."""

    def up(number: float) -> float:
        digits = min(_digits(min(abs(number), spread) or spread), 200)
        return round(math.ceil(round(number * 10.0**digits, 6)) / 10.0**digits, digits) + 0.0

    return -up(-float(low)) + 0.0, up(float(high))


def _digits(size: float) -> int:
    """The decimals that give a number of this size two digits."""
    return 1 - math.floor(math.log10(size))


def _share(share: float) -> float:
    return float(f"{share:.5g}")
