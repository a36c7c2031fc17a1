"""What a choice of members must stay within: the time left, `--latency` and `--members`."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Ints
from ..options import Options
from ..problem import Problem
from ..pruning import milliseconds, together
from .budget import Budget
from .trials import Tried

# A member refitted on every row is somewhat larger than the one that is timed.
_GROWTH = 1.3


class Limits:
    """Each method gives the share of a limit that some members take; they fit at 1 or less."""

    def __init__(
        self, tried: Sequence[Tried], problem: Problem, budget: Budget, options: Options
    ) -> None:
        self._specs = [one.spec for one in tried]
        self._budget, self._seconds = budget, budget.left_to_finish()
        self._most = options.members or len(tried)
        self._latencies = np.zeros(len(tried))
        self._finishing: dict[tuple[bytes, bool], float] = {}
        if options.latency:
            alone = [
                milliseconds(together(one.members[-1:], problem), problem.matrix) for one in tried
            ]
            self._latencies = _GROWTH * np.array(alone) / options.latency

    def all(self, members: Ints, stacked: bool) -> float:
        return max(self.but_latency(members, stacked), float(self._latencies[members].sum()))

    def but_latency(self, members: Ints, stacked: bool) -> float:
        return max(self._time(members, stacked), len(members) / self._most)

    def but_time(self, members: Ints, stacked: bool) -> float:
        return max(float(self._latencies[members].sum()), len(members) / self._most)

    def _time(self, members: Ints, stacked: bool) -> float:
        key = members.tobytes(), stacked
        if key not in self._finishing:
            self._finishing[key] = self._budget.finishing(
                [self._specs[m] for m in members], stacked
            )
        share = self._finishing[key] / self._seconds
        # A member was tried only if it could also be refitted, and one alone may be all the gain.
        return min(share, 1.0) if len(members) == 1 and not stacked else share
