"""Intervals and label sets at a requested coverage, from the residuals of held-out rows."""

import math
from dataclasses import dataclass

import numpy as np

from .arrays import Bools, Floats
from .engine import Node
from .errors import InputError

# Keeps a product such as 0.9 × 10 from being rounded up to the next rank.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Conformal:
    """How wrong a rule was on held-out rows.

    `residuals` is sorted. For classes, each is one minus the probability of the true class. For
    values, each is the absolute error divided by the row's `difficulty`, a node that gives one
    positive column; without it every row is as hard as any other.
    """

    residuals: Floats
    difficulty: Node | None = None

    def reaches(self, coverage: float) -> bool:
        """Whether there are enough residuals for this coverage."""
        return len(self.residuals) >= rows_needed(coverage)

    def bound(self, coverage: float) -> float:
        """The residual that a new row stays within, with probability `coverage`."""
        count = len(self.residuals)
        if not self.reaches(coverage):
            raise InputError(
                f"coverage {coverage} needs at least {rows_needed(coverage):,} held-out rows, and "
                f"this model has {count:,}: ask for {math.floor(1e4 * count / (count + 1)) / 1e4} "
                "or less, or train on more rows"
            )
        rank = math.ceil((count + 1) * coverage - _ROUNDING)
        return float(self.residuals[min(max(rank, 1), count) - 1])

    def intervals(self, values: Floats, difficulty: Floats | None, coverage: float) -> Floats:
        """The low and high ends (row × 2) around each predicted value."""
        reach = self.bound(coverage) * (1.0 if difficulty is None else difficulty)
        return np.column_stack((values - reach, values + reach))

    def sets(self, probabilities: Floats, coverage: float) -> Bools:
        """Which classes (row × class) are likely enough to be in each row's set.

        A class that reaches the coverage on its own is always in. On an easy table the bound alone
        would hit its level by leaving out answers that are all but certain.
        """
        return 1.0 - probabilities <= max(self.bound(coverage), 1.0 - coverage)


def rows_needed(coverage: float) -> int:
    """The fewest residuals among which the rank for this coverage exists."""
    if not 0 < coverage < 1:
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage}")
    return max(1, math.ceil(coverage / (1 - coverage) - _ROUNDING))
