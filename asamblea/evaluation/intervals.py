"""A metric with its sampling error.

Each row's influence on a metric (the delta method) gives an interval in one pass, where a
bootstrap would take hundreds. Influences add up within a group, and subtract between two models.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..arrays import Array, Floats, Ints
from .ensemble_stats import ratio

FEWEST_GROUPS = 5  # rows, or groups: below it no interval is given
_NORMAL = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A row's `influence` is its weight times the value's derivative in that weight.

    The influences sum to zero, and their sum of squares is the value's variance.
    """

    value: float
    influence: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)


@dataclass(frozen=True)
class Sampling:
    """What was sampled independently: the rows, or their groups (`codes` count from 0)."""

    count: int
    size: float  # the number of equally weighted ones that would be as informative (Kish)
    codes: Ints | None = None

    @classmethod
    def of(cls, weights: Floats, groups: Array | None = None) -> "Sampling":
        codes = None
        if groups is not None:
            codes = np.unique(groups, return_inverse=True)[1]
            weights = ratio(np.bincount(codes, weights), np.bincount(codes))
        return cls(len(weights), float(weights.sum() ** 2 / (weights @ weights)), codes)

    def interval(
        self, estimate: Estimate | None, bounds: tuple[float, float]
    ) -> tuple[float, float] | None:
        """A 95% interval that stays within `bounds`, the metric's range."""
        if estimate is None or self.count < FEWEST_GROUPS:
            return None
        value, error, (least, most) = estimate.value, self.standard_error(estimate), bounds
        if math.isfinite(least) and math.isfinite(most):
            width = most - least
            low, high = self._for_share((value - least) / width, error / width)
            return least + low * width, least + high * width
        if math.isfinite(least):
            low, high = self._for_error(value - least, error)
            return least + low, least + high
        if math.isfinite(most):
            low, high = self._for_error(most - value, error)
            return most - high, most - low
        return self.difference_interval(estimate)

    def difference_interval(self, difference: Estimate | None) -> tuple[float, float] | None:
        if difference is None or self.count < FEWEST_GROUPS:
            return None
        margin = self._student() * self.standard_error(difference)
        return difference.value - margin, difference.value + margin

    def standard_error(self, estimate: Estimate) -> float:
        influence = estimate.influence
        if self.codes is not None:
            influence = np.bincount(self.codes, influence).astype(np.float64)
        return math.sqrt(float(influence @ influence) * self.count / max(self.count - 1, 1))

    def _student(self) -> float:
        """Student's 97.5% quantile by Fisher's expansion, within 0.2% from 4 degrees up."""
        z, degrees = _NORMAL, self.count - 1
        return (
            z
            + (z**3 + z) / (4 * degrees)
            + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
            + (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * degrees**3)
        )

    def _for_error(self, value: float, error: float) -> tuple[float, float]:
        """Symmetric on the log scale, since errors are positive and skewed."""
        factor = math.exp(self._student() * error / value) if value > 0 else 1.0
        return value / factor, value * factor

    def _for_share(self, value: float, error: float) -> tuple[float, float]:
        """Wilson's interval, at the number of independent rows that would give this error."""
        size = value * (1 - value) / error**2 if error > 1e-12 and 0 < value < 1 else self.size
        pull = self._student() ** 2 / size
        centre = (value + pull / 2) / (1 + pull)
        margin = math.sqrt(pull * max(0.0, value * (1 - value)) + pull**2 / 4) / (1 + pull)
        return max(0.0, min(value, centre - margin)), min(1.0, max(value, centre + margin))
