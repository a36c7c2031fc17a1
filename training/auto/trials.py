"""Fitting candidates fold by fold, and keeping their answers on the rows that they did not see."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...engine import Program
from ...ensemble import Member
from ..fitting import rule_splits
from ..members import Job, fit_member, plan_members
from ..problem import Problem
from ..recipe import MemberSpec
from ..resampling import derive_seed, subsample
from ..tasks import run_tasks

# Small tables can afford more folds, and lose more by the rows that a fold keeps back.
_SMALL_TABLE = 2000
_HELD_ROWS, _HELD_CELLS = 20_000, 600_000


@dataclass(frozen=True, eq=False)
class Tried:
    """One candidate, fitted once a fold."""

    spec: MemberSpec
    members: list[Member]
    scores: Floats  # held-out row × class, or × 1
    votes: Floats
    seconds: float  # one fold's, to fit and to answer


class Folds:
    """The folds are those on which a recipe fits its rule, so that a stack retrains exactly."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self.count = 6 if len(problem) < _SMALL_TABLE else 4
        self.splits = rule_splits(problem, np.arange(len(problem)), self.count, seed)
        most = min(_HELD_ROWS, max(_SMALL_TABLE, _HELD_CELLS // max(problem.classes, 1)))
        self.held = [
            subsample(test, most // len(self.splits), derive_seed(seed, "held"))
            for _, test in self.splits
        ]
        self.rows: Ints = np.concatenate(self.held)

    def run(self, specs: Sequence[MemberSpec]) -> list[Tried]:
        plans = [plan_members(specs, self.problem, train, self.seed) for train, _ in self.splits]
        tasks = [
            task for jobs in zip(*plans, strict=True) for task in zip(jobs, self.held, strict=True)
        ]
        label = f"Trying {', '.join(str(spec.name) for spec in specs)}"
        results = iter(run_tasks(_fit_and_answer, self.problem, tasks, label))
        tried = []
        for spec in specs:
            members, scores, votes, seconds = zip(*(next(results) for _ in plans), strict=True)
            answers = np.vstack(scores), np.concatenate(votes)
            tried.append(Tried(spec, list(members), *answers, float(np.mean(seconds))))
        return tried


def _fit_and_answer(
    problem: Problem, task: tuple[Job, Ints]
) -> tuple[Member, Floats, Floats, float]:
    job, rows = task
    started = time.perf_counter()
    member = fit_member(problem, job)
    program = Program([member.scores, member.vote], len(problem.categories))
    scores, votes = program(problem.matrix[rows])
    return member, scores, votes[:, 0], time.perf_counter() - started
