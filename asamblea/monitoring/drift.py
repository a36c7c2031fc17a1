"""How far rows are from a model's training rows, judged from counts in the bins of its profile.

Counts hold no row and can be added, so one code serves Python, a server's workers and a long log.
"""

import math
from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import accumulate

import numpy as np
from pydantic import BaseModel, Field

from ..arrays import Floats, Ints
from ..ensemble import Ensemble, Prediction, PredictOptions
from ..errors import InputError
from ..evaluation.results import Report
from ..schema.column_types import CategoryType, ColumnType
from ..schema.parsing import show
from ..schema.profile import Distribution
from ..schema.schema import Schema

# Shifting a flat distribution by half a deviation moves 14% of its rows, and a bell curve 20%.
_LARGE = 0.1
_LARGE_MOVE = 0.2  # of the output, in its mean absolute deviations
_FALSE_ALARMS = 0.01  # the chance that rows like training's have any change beyond chance
FEWEST_ROWS = 30
_MOST_CATEGORIES = 32  # more share bins, so that few rows can still fill them
_EXTREME_ROWS = 5  # at most so many training rows lie beyond each end of the usual range

# Counts begin with the number of rows, and the sums of their sample's weights and squared weights.
ROWS, _WEIGHT, _SQUARES, _HEAD = range(4)


class FeatureDrift(BaseModel):
    name: str
    drifted: bool = Field(description="The change is both large and beyond chance.")
    distance: float = Field(description="The share of rows that would have to change bins.")
    p_value: float = Field(description="Of this column alone, with no allowance for the others.")
    importance: float | None = Field(description="As in the model's report.")
    change: str = Field(description="The largest change, in words.")


class Drift(BaseModel):
    """How some rows differ from the training rows.

    Attributes:
        rows: How many rows were looked at.
        drifted: The names of the features that have drifted, the most important first.
        features: Each feature's distance from training. Those that drifted come first.
        output: The same for the predictions, or with two classes for the probability.
    """

    rows: int
    drifted: list[str]
    features: list[FeatureDrift]
    output: FeatureDrift

    @property
    def alarm(self) -> bool:
        return bool(self.drifted) or self.output.drifted


class Bins:
    """One column's bins, of which the last is for missing values.

    `shares` are training's. `slack` is how much more of a bin new rows may take with no change in
    the world, as they hold categories and extremes that the training rows happened to lack.
    """

    _absent = "missing"

    def __init__(self, name: str, shares: Sequence[float], rows: int) -> None:
        self.name, self.rows = name, rows
        self.shares, self.slack = np.array(shares), np.zeros(len(shares))

    def find(self, values: Floats) -> Ints:
        """This class tells only whether a value is there, which suits dates: they move on."""
        return np.isnan(values).astype(np.int64)

    def compare(self, counts: Floats, rows: float) -> tuple[float, float, str]:
        """The total variation distance, its p-value and the largest change, for `rows` rows."""
        if not rows:
            return 0.0, 1.0, ""
        seen = counts / counts.sum()
        allowed = np.clip(seen - self.shares, 0, self.slack)
        usual = self.shares * (1 - allowed.sum()) + allowed
        chance = _g_test(np.array([seen * rows, usual * self.rows]))
        candidates = [(self._absent, slice(-1, None)), *self._largest((seen - usual)[:-1])]
        what, part = max(candidates, key=lambda each: abs((seen - usual)[each[1]].sum()))
        change = f"{what}: {seen[part].sum():.0%} of rows, was {self.shares[part].sum():.0%}"
        return float(abs(seen - usual).sum() / 2), chance, change

    def is_large(self, distance: float, counts: Floats, rows: float) -> bool:
        """A column that is seldom filled is also judged by its filled cells alone."""
        seen, usual = counts[:-1] / counts.sum(), self.shares[:-1]
        if (
            seen.sum() < _LARGE * usual.sum()
            or distance - _noise(self.shares, rows, self.rows) >= _LARGE
        ):
            return True
        if not seen.any() or not usual.any():
            return False
        filled = abs(seen / seen.sum() - usual / usual.sum()).sum() / 2
        noise = _noise(usual / usual.sum(), rows * seen.sum(), self.rows * usual.sum())
        return bool(filled - noise >= 2 * _LARGE)

    def _largest(self, gains: Floats) -> list[tuple[str, slice]]:
        """The bins that best describe these changes in share, and their name."""
        return []


class _NumberBins(Bins):
    """The profile's bins, between one for each side beyond the usual range."""

    def __init__(self, name: str, found: Distribution, rows: int) -> None:
        super().__init__(name, [0, *found.shares, 0, found.missing], rows)
        low, high = found.usual or (-math.inf, math.inf)
        low, high = min(low, found.points[0]), max(high, found.points[-1])
        self._edges = np.array([np.nextafter(low, -math.inf), *found.edges, high, math.inf])
        self._names = [f"{edge:z,.10g}" for edge in (low, *found.edges, high)]
        self.slack[[0, -2]] = _EXTREME_ROWS / rows
        # In a column of small counts, a fraction is as new as a number below the range.
        halves = {edge % 1 for edge in found.edges} == {0.5}
        self._is_count = halves and not any(point % 1 for point in found.points)

    def find(self, values: Floats) -> Ints:
        found: Ints = np.searchsorted(self._edges, values)  # NaN sorts after infinity
        if self._is_count:
            found[values > np.floor(values)] = 0
        return found

    def _largest(self, gains: Floats) -> list[tuple[str, slice]]:
        below, above = gains.cumsum()[:-1], gains[::-1].cumsum()[::-1][1:]
        low, high = int(below.argmax()), int(above.argmax())
        bound = "at most" if low else "below"
        if self._is_count and gains[0] > 0:
            bound = f"a fraction, or {bound}"
        return [
            (f"{bound} {self._names[low]}", slice(low + 1)),
            (f"above {self._names[high]}", slice(high + 1, -1)),
        ]


class _HashBins(_NumberBins):
    """Categories that are known only by their hashes, which mean nothing to a reader."""

    def _largest(self, gains: Floats) -> list[tuple[str, slice]]:
        at = int(abs(gains).argmax())
        return [("one group of categories", slice(at, at + 1))]


class _OutputBins(_NumberBins):
    """Training's answers were held out, so they came from fewer members or rows than the model's
    own. Many differ from those by a little, and change bins. So what counts is how far they move.
    """

    def __init__(self, name: str, found: Distribution, rows: int) -> None:
        super().__init__(name, found, rows)
        self._points = np.array([found.points[0], *found.points, found.points[-1]])
        shares = self.shares[:-1]
        self._spread = shares @ abs(self._points - shares @ self._points)

    def is_large(self, distance: float, counts: Floats, rows: float) -> bool:
        """Whether the earth mover's distance is large, less what chance could add to it."""
        seen, usual = (np.cumsum(each / each.sum())[:-2] for each in (counts, self.shares))
        moved = (abs(seen - usual) - 2 * _errors(usual, rows, self.rows)) @ np.diff(self._points)
        return bool(moved > _LARGE_MOVE * self._spread if self._spread else distance >= _LARGE)


class _CategoryBins(Bins):
    _absent = "missing or unseen"

    def __init__(self, name: str, found: Distribution, rows: int, labels: Sequence[object]) -> None:
        count = min(len(labels), _MOST_CATEGORIES)
        # Sharing bins by index, and not by frequency, keeps training's luck out of the choice.
        self._bins = np.append(np.arange(len(labels)) % max(count, 1), count)
        self._found, self._labels = found, labels
        shares = np.bincount(self._bins, [*found.shares, found.missing])
        super().__init__(name, shares.tolist(), rows)
        # Unseen categories are about as common as those that training saw once (Good-Turing).
        self.slack[-1] = sum(share for share in found.shares if share * rows < 1.5)

    def find(self, values: Floats) -> Ints:
        return self._bins.take(self._found.bins(values))

    def _largest(self, gains: Floats) -> list[tuple[str, slice]]:
        at = int(abs(gains).argmax())
        others = " and others" if at + len(gains) < len(self._labels) else ""
        return [(show(self._labels[at]) + others, slice(at, at + 1))]


class DriftReference:
    """The bins of a model's features and output. It counts rows, and judges the counts."""

    def __init__(self, schema: Schema, ensemble: Ensemble, report: Report) -> None:
        if (profile := schema.profile) is None:
            raise InputError(
                "this model has no profile to measure drift from; "
                "train it again, or import it with rows"
            )
        self.features = [
            _feature_bins(kind, profile.columns[kind.column.name], profile.rows)
            for kind in schema.types
        ]
        self.importance = {each.column: each.mean for each in report.importance}
        rows = min(profile.rows, report.evaluation.rows.scored if report.evaluation else math.inf)
        target, self._ensemble = schema.target, ensemble
        self.options = PredictOptions(probabilities=ensemble.rule().probabilities is not None)
        self._output: Callable[[Prediction], Floats] = lambda answer: answer.predictions
        if profile.probability and self.options.probabilities:
            name = f"probability of {show(target.classes[1])}"
            self.output = _number_bins(name, profile.probability, int(rows), _OutputBins)
            self._output = lambda answer: np.asarray(answer.probabilities)[:, 1]
        elif target.classes:
            self.output = _CategoryBins("prediction", profile.output, int(rows), target.classes)
        else:
            self.output = _number_bins("prediction", profile.output, int(rows), _OutputBins)
        self._slots = [0, *accumulate(len(kind.slots()) for kind in schema.types)][:-1]
        sizes = [len(bins.shares) for bins in (*self.features, self.output)]
        self._starts = list(accumulate(sizes, initial=_HEAD))
        self.size = self._starts[-1]
        # Counts can be added only if they were made under the same key.
        self.key = sha256(profile.model_dump_json().encode()).hexdigest()[:16]

    def answer(self, matrix: Floats) -> Prediction:
        """The answer that `count` needs."""
        return self._ensemble.answer(matrix, self.options)

    def count(
        self,
        matrix: Floats,
        answer: Prediction,
        weights: Floats | None = None,
        periods: Ints | None = None,
    ) -> Floats:
        """A row of counts for each period. A weight is how many rows a sampled one stands for."""
        periods = np.zeros(len(matrix), np.int64) if periods is None else periods
        length = int(periods.max(initial=0)) + 1
        total = np.bincount(periods, weights, length)
        squares = total if weights is None else np.bincount(periods, weights**2, length)
        parts = [np.column_stack([total, total, squares])]
        columns = [*(matrix[:, slot] for slot in self._slots), self._output(answer)]
        for bins, values in zip((*self.features, self.output), columns, strict=True):
            size = len(bins.shares)
            cells = bins.find(values) + periods * size if length > 1 else bins.find(values)
            parts.append(np.bincount(cells, weights, length * size).reshape(length, size))
        return np.hstack(parts, dtype=np.float64)

    def split(self, counts: Floats) -> list[tuple[Bins, Floats]]:
        """Each feature's bins with their counts, and last the output's."""
        parts = np.split(counts, self._starts[:-1])[1:]
        return list(zip((*self.features, self.output), parts, strict=True))

    def judge(self, counts: Floats) -> Drift:
        # An unevenly weighted sample says as much as this many plain rows (Kish).
        rows = counts[_WEIGHT] ** 2 / counts[_SQUARES] if counts[_SQUARES] else 0.0
        level = _FALSE_ALARMS / (len(self.features) + 1) if rows >= FEWEST_ROWS else 0.0
        found = []
        for bins, part in self.split(counts):
            distance, chance, change = bins.compare(part, rows)
            found.append(
                FeatureDrift(
                    name=bins.name,
                    drifted=chance < level and bins.is_large(distance, part, rows),
                    distance=distance,
                    p_value=chance,
                    importance=None if bins is self.output else self.importance.get(bins.name),
                    # Of a few rows, the words would give away their cells.
                    change=change if counts[ROWS] >= FEWEST_ROWS else "",
                )
            )
        *features, output = found
        features.sort(key=lambda each: (not each.drifted, -(each.importance or 0), -each.distance))
        drifted = [each.name for each in features if each.drifted]
        return Drift(rows=round(counts[ROWS]), drifted=drifted, features=features, output=output)


def _feature_bins(kind: ColumnType, found: Distribution, rows: int) -> Bins:
    name = kind.column.name
    if isinstance(kind, CategoryType) and found.shares:
        return _CategoryBins(name, found, rows, kind.column.words or kind.labels())
    if (is_hashed := kind.column.kind == "hashed") or kind.column.kind == "number":
        return _number_bins(name, found, rows, _HashBins if is_hashed else _NumberBins)
    return Bins(name, [1 - found.missing, found.missing], rows)


def _number_bins(
    name: str, found: Distribution, rows: int, kind: type[_NumberBins] = _NumberBins
) -> Bins:
    if found.points:
        return kind(name, found, rows)
    bins = Bins(name, [0, 1], rows)  # the profile hides a column's few values
    bins.slack[0] = min(_EXTREME_ROWS / rows, 1)
    return bins


def _errors(shares: Floats, rows: float, other_rows: float) -> Floats:
    """The standard errors of the differences between two samples' shares."""
    return np.sqrt(abs(shares * (1 - shares)) * (1 / rows + 1 / other_rows))


def _noise(shares: Floats, rows: float, other_rows: float) -> float:
    """The mean distance between two samples of one distribution."""
    return float(_errors(shares, rows, other_rows).sum() / math.sqrt(math.tau))


def _g_test(table: Floats) -> float:
    """The p-value of two rows of counts having one distribution.

    Unlike Pearson's statistic, the likelihood ratio stays sound when a row falls in a rare bin.
    """
    table = table[:, table.sum(axis=0) > 0]
    degrees = table.shape[1] - 1
    if not degrees:
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    filled = table > 0
    statistic = 2 * (table[filled] * np.log(table[filled] / expected[filled])).sum()
    statistic /= 1 + (degrees + 2) * (1 / table.sum(axis=1)).sum() / 6  # Williams, for few rows
    # A chi-squared variable's cube root is nearly normal (Wilson and Hilferty).
    variance = 2 / (9 * degrees)
    return math.erfc((math.cbrt(statistic / degrees) - 1 + variance) / math.sqrt(2 * variance)) / 2
