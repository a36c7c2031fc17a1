"""Going through the rounds of candidates for as long as the time limit allows."""

from dataclasses import dataclass, field

import numpy as np

from ..recipe import MemberSpec
from .budget import Budget
from .costs import rows_used
from .pool import Candidate, Round, rounds
from .scoring import scoring_parts
from .selection import Evidence, earners, eligible, weigh
from .trials import Folds, Tried

# Candidates go in waves, so that no core idles between them. A wave takes only this share of the
# free time, since its cost is a guess until it has run. The first knows nothing of the machine.
_FIRST_WAVE, _WAVE = 0.04, 0.25
_LAST_RESORT_ROWS = 2000


@dataclass
class Exploration:
    folds: Folds
    budget: Budget
    tried: list[Tried] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The candidates for which there was no time."""
    sampled: list[str] = field(default_factory=list)
    """Those for which there was time on a sample of the rows."""
    _relatives: dict[str | None, str] = field(default_factory=dict)

    def run(self) -> None:
        problem = self.folds.problem
        for round_ in rounds(len(problem), problem.classes):
            self._relatives |= {c.spec.name: c.after for c in round_.candidates if c.after}
            waiting = self._wanted(round_.candidates)
            while waiting:
                if wave := self._next_wave(round_, waiting):
                    for tried in self.folds.run(wave):
                        self.budget.record(tried)
                        self.tried.append(tried)

    def evidence(self) -> Evidence:
        names = [one.spec.name for one in self.tried]
        return Evidence(
            self.folds.problem.part(self.folds.rows),
            np.array([one.scores for one in self.tried]),
            {names.index(n): names.index(r) for n, r in self._relatives.items() if n in names},
        )

    def _wanted(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that the final choice may draw on, then those that only a nested choice may.

        Were the latter left out, a row would have a say in the candidates that score it.
        """
        if not any(candidate.after for candidate in candidates):
            return list(candidates)
        whole = self.evidence()
        parts = [whole.part(others) for others, _ in scoring_parts(whole, self.folds.seed)]
        wanted: dict[str | None, Candidate] = {}
        for evidence in (whole, *parts):
            earned = {None, *(self.tried[place].spec.name for place in earners(evidence))}
            wanted |= {c.spec.name: c for c in candidates if c.after in earned}
        return list(wanted.values())

    def _leaders(self) -> list[MemberSpec]:
        """The members that would be chosen now."""
        if not self.tried:
            return []
        evidence = self.evidence()
        return [self.tried[place].spec for place in weigh(evidence, eligible(evidence)).members]

    def _next_wave(self, round_: Round, waiting: list[Candidate]) -> list[MemberSpec]:
        """Takes candidates off the front of `waiting`."""
        kept = self._leaders()
        wave: list[MemberSpec] = []
        share = _WAVE if self.tried else _FIRST_WAVE
        while waiting:
            candidate = waiting[0]
            free = self.budget.free([*kept, *wave]) - self.budget.trying(wave)
            spec = self._afford(candidate, round_.share, free)
            if wave and (spec is None or self.budget.trying([*wave, spec]) > share * free):
                break
            waiting.pop(0)
            if spec is None and not self.tried:  # whatever the limit, there must be a model
                spec = candidate.spec
                if len(self.folds.problem) > _LAST_RESORT_ROWS:
                    spec = spec.model_copy(update={"max_rows": _LAST_RESORT_ROWS})
            if spec is None:
                self.skipped.append(str(candidate.spec.name))
                continue
            if spec is not candidate.spec:
                self.sampled.append(str(spec.name))
            wave.append(spec)
        return wave

    def _afford(self, candidate: Candidate, share: float, seconds: float) -> MemberSpec | None:
        spec = self.budget.fit_within(candidate.spec, share, seconds)
        if spec is None or spec is candidate.spec or candidate.after is None:
            return spec
        # A refinement on fewer rows than its relative had would refine nothing.
        relative = next(one.spec for one in self.tried if one.spec.name == candidate.after)
        rows = len(self.folds.problem)
        return spec if rows_used(spec, rows) >= rows_used(relative, rows) else None
