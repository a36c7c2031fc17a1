"""What the time limit still allows."""

import time
from collections.abc import Sequence

import numpy as np

from ..recipe import MemberSpec
from .costs import Costs, rows_used
from .trials import Folds, Tried

# The search plans to end a little early, and gives up chosen members only to avoid ending late.
_PLANNED, _LATEST, _LEAST_FOR_REFIT = 0.93, 1.08, 0.1
_FORWARD_ROWS = 0.8
_ENOUGH_ROWS, _FEWEST_ROWS, _SHRINK = 10_000, 300, 0.7
# Permutation importance answers this many rows for each column, up to so many columns.
_IMPORTANCE_ROWS, _IMPORTANCE_COLUMNS = 300, 200


def makespan(seconds: Sequence[float], workers: int) -> float:
    """How long the tasks take when each, in order, goes to the first free worker."""
    busy = np.zeros(workers)
    for task in seconds:
        busy[busy.argmin()] += task
    return float(busy.max())


class Budget:
    """Turns rough costs into this machine's seconds, by the pace of the fits made so far."""

    def __init__(
        self, folds: Folds, limit: float, started: float, workers: int, dated: bool
    ) -> None:
        self.limit, self.workers = limit, workers
        self._folds, self._started, self._dated = folds, started, dated
        self.starting = time.monotonic() - started
        self._rows, self._costs = len(folds.problem), Costs(folds.problem)
        self._paces: dict[str, list[tuple[float, float]]] = {}
        problem = folds.problem
        # Selection, calibration, the report and saving.
        cells = len(folds.rows) * max(problem.classes, 4)
        self._closing = 0.4 + 1e-5 * cells + 5e-8 * problem.matrix.size

    def free(self, kept: Sequence[MemberSpec]) -> float:
        """The seconds left for trials, once there is time to finish with these members."""
        return self._left(_PLANNED) - self.finishing(kept, stacked=False)

    def left_to_finish(self) -> float:
        return max(self._left(_LATEST), _LEAST_FOR_REFIT * self.limit)

    def record(self, tried: Tried) -> None:
        expected = float(np.mean(self._fold_costs(tried.spec)))
        self._paces.setdefault(tried.spec.kind, []).append((tried.seconds, expected))

    def trying(self, specs: Sequence[MemberSpec]) -> float:
        tasks = [self._pace(spec) * cost for spec in specs for cost in self._fold_costs(spec)]
        return makespan(tasks, self.workers)

    def finishing(self, specs: Sequence[MemberSpec], stacked: bool) -> float:
        """Refitting these members on every row, and all that the report asks of them."""
        fits = [self._pace(spec) * self._costs.fitting(spec, self._rows) for spec in specs]
        seconds = makespan(fits, self.workers)
        if self._dated:  # the forward-in-time score fits the whole recipe again
            seconds += _FORWARD_ROWS * (seconds + (self.trying(specs) if stacked else 0.0))
        columns = min(len(self._folds.problem.categories), _IMPORTANCE_COLUMNS)
        answers = len(self._folds.rows) * (2 if stacked else 1) + _IMPORTANCE_ROWS * columns
        each = sum(self._costs.answering(spec, self._rows) for spec in specs)
        return seconds + self._pace(None) * answers * each / min(self.workers, 2)

    def fit_within(self, spec: MemberSpec, share: float, seconds: float) -> MemberSpec | None:
        """The candidate on as many rows as its share of the limit, and these seconds, allow."""
        rows = rows_used(spec, self._rows)
        while rows >= min(_FEWEST_ROWS, self._rows):
            taken = self.trying([spec])
            fair = taken <= share * self.limit or rows <= _ENOUGH_ROWS
            if fair and taken + self.finishing([spec], stacked=False) <= seconds:
                return spec
            rows = int(float(f"{rows * _SHRINK:.2g}") if rows > _FEWEST_ROWS else 0)
            spec = spec.model_copy(update={"max_rows": rows})
        return None

    def _left(self, share: float) -> float:
        spent = time.monotonic() - self._started
        return share * self.limit - spent - self._pace(None) * self._closing

    def _fold_costs(self, spec: MemberSpec) -> list[float]:
        return [
            self._costs.fitting(spec, len(train))
            + len(held) * self._costs.answering(spec, len(train))
            for (train, _), held in zip(self._folds.splits, self._folds.held, strict=True)
        ]

    def _pace(self, spec: MemberSpec | None) -> float:
        """Measured over expected seconds: for the spec's kind if it was tried, or else for all."""
        own = self._paces.get(spec.kind) if spec else None
        pairs = own or [pair for pairs in self._paces.values() for pair in pairs]
        if not pairs:
            return 1.0
        measured, expected = np.sum(pairs, axis=0)
        return float(measured / expected)
