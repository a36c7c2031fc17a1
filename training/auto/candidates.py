"""The members that are tried, in rounds: a strong one, then cheap ones, then costly ones."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..data.training_set import TrainingSet
from ..fit.member_kinds import KINDS, MemberKind
from ..recipe import MemberSpec

# A boosting step grows one tree a class, so with many classes it takes fewer, longer steps.
_MOST_BOOSTED_TREES, _MOST_BOOSTED_CLASSES = 4, 30
# A forest's leaf holds a number for each class.
_FOREST_ROWS, _FOREST_CELLS = 30_000, 400_000
# With more classes, the trees that fit in memory have too few rows or steps to be of use.
_MOST_TREE_CLASSES = 100
_LARGE_TABLE = 10_000
# On more rows than this, the fewest steps would give a worse model than a part of the table does.
_HUGE_TABLE = 2_000_000
_SHRINK, _HIGHEST_RATE = 0.7, 0.2
_FEWEST_STEPS, _FEWEST_EPOCHS, _FEWEST_ROWS = 100, 6, 300


@dataclass(frozen=True)
class Candidate:
    spec: MemberSpec
    after: str | None = None
    """It is tried only if this earlier, cheaper candidate contributes to the selection."""
    share: float = 1.0
    """On a large table, it is made lighter until it takes no more of the time limit than this."""

    def suits(self, data: TrainingSet) -> bool:
        """Whether it keeps the constraints and, for a quantile far from the mean, can aim at it."""
        kind = KINDS[self.spec.kind]
        averaged = not data.classes and data.objective.is_least_squares
        if self.spec.log_link and not (averaged and data.targets.min() >= 0):
            return False  # it would be no different from a plain member
        if data.monotone:
            return kind.can_be_monotone
        return kind.set_loss is not None or data.objective.quantile in (None, 0.5)


def rounds(rows: int, classes: int) -> list[list[Candidate]]:
    """The very first candidate is a sound model on any table, and is fitted whatever the limit."""
    outputs = classes if classes > 2 else 1
    large = rows >= _LARGE_TABLE

    def member(name: str, kind: str, after: str | None = None, **params: Any) -> Candidate:
        return Candidate(MemberSpec(name=name, kind=kind, params=params), after)

    def forest(name: str, **params: Any) -> Candidate:
        cap = min(_FOREST_ROWS, _FOREST_CELLS // outputs)
        spec = member(name, name, n_estimators=100 if classes else 64, **params).spec
        return Candidate(spec.model_copy(update={"max_rows": cap}) if cap < rows else spec)

    def boosting(
        name: str,
        after: str | None,
        steps: int,
        rate: float,
        leaves: int,
        leaf: int,
        stops: bool = large,  # a small table misses the rows that early stopping keeps back
    ) -> Candidate:
        taken = min(steps, max(1, steps * _MOST_BOOSTED_TREES // outputs))
        stopping = {"early_stopping": True, "n_iter_no_change": 30, "tol": 0.0}
        return member(
            name,
            "boosting",
            after,
            max_iter=taken,
            learning_rate=round(rate * min(2.5, steps / taken), 4),
            max_leaf_nodes=leaves,
            min_samples_leaf=min(leaf, max(2, rows // 50)),
            max_features=0.35,
            l2_regularization=2.0,
            **(stopping if stops else {}),
        )

    def multiplying(candidate: Candidate) -> Candidate:
        return Candidate(candidate.spec.model_copy(update={"log_link": True}))

    def most_classes(kind: MemberKind) -> int:
        return _MOST_TREE_CLASSES if kind.view == "tree" else kind.max_classes or classes

    def within(share: float, *candidates: Candidate) -> list[Candidate]:
        return [
            replace(candidate, share=share)
            for candidate in candidates
            if classes <= most_classes(KINDS[candidate.spec.kind])
        ]

    vectors = 3500 if rows <= 3500 else 2000
    leaves = min(127, max(6, math.isqrt(rows // outputs) // 6))
    opening = boosting("boosting-first", None, 400, 0.075, leaves, 20, stops=True)
    if classes > _MOST_BOOSTED_CLASSES:
        opening = member("discriminant", "discriminant")
    wide = [boosting("boosting-wide", None, 1200, 0.04, min(255, 3 * leaves), 20)] if large else []
    first = within(0.3, opening) + within(
        0.04,
        member("splines", "splines", ramps=8, penalty=20.0),
        boosting("boosting-small", None, 90, 0.06, 6, 10),
        forest("extra-trees", max_features=0.4 if classes else 0.7),
        member("linear", "splines", ramps=0, penalty=0.3),
        member("network-small", "network", width=64, ramps=0, epochs=15, weight_decay=1.0),
        forest("forest", max_features=0.3, min_samples_leaf=5 if classes else 3),
    )
    second = within(0.2, *wide) + within(
        0.12,
        member("network", "network"),
        boosting("boosting", None, 300, 0.08, 24, 8),
        member("gaussian-process", "gaussian-process", vectors=vectors),
        member("knn", "knn", n_neighbors=10, weights="distance"),
        multiplying(member("splines-log", "splines", ramps=6)),
        multiplying(boosting("boosting-log", None, 200, 0.05, 6, 10)),
    )
    third = within(
        0.2,
        member("network-plain", "network", "network", ramps=0, weight_decay=0.05),
        member("network-fine", "network", "network", ramps=24, epochs=70),
        boosting("boosting-long", "boosting", 900, 0.07, 8, 5),
        boosting("boosting-slow", "boosting-small", 250, 0.025, 4, 30),
        member("svm", "soft-svm" if classes else "svm", "gaussian-process", C=3.0),
        member("network-deep", "network", "network", depth=3, ramps=6, learning_rate=0.006),
        boosting("boosting-deep", "boosting", 400, 0.04, 63, 15),
    )
    return [first, second, third]


def lighter(spec: MemberSpec, rows: int, classes: int) -> MemberSpec | None:
    """The member for somewhat less time, or None if it would no longer be worth fitting.

    Fewer passes over many rows beat many passes over a few, so rows are the last thing to go.
    """
    settings = vars(KINDS[spec.kind].build(classes > 0, spec.params, 0))
    if spec.kind == "discriminant":  # it makes one pass, and each of its many classes needs rows
        return None
    if spec.kind == "boosting":
        steps, rate = settings["max_iter"], settings["learning_rate"]
        fewest = max(_FEWEST_STEPS // 4, _FEWEST_STEPS * 2 // max(classes, 2))
        if rows > _HUGE_TABLE:
            fewest *= 2
        if steps <= fewest:
            return None
        fewer = max(fewest, int(steps * _SHRINK))
        rate = round(min(rate * steps / fewer, _HIGHEST_RATE), 4)
        return with_params(spec, max_iter=fewer, learning_rate=rate)
    if settings.get("epochs", 0) > _FEWEST_EPOCHS:
        return with_params(spec, epochs=max(_FEWEST_EPOCHS, int(settings["epochs"] * _SHRINK)))
    fewer = int(float(f"{rows_used(spec, rows) * _SHRINK:.2g}"))
    return spec.model_copy(update={"max_rows": fewer}) if fewer >= _FEWEST_ROWS else None


def rows_used(spec: MemberSpec, rows: int) -> int:
    return min(rows, spec.row_limit or rows)


def with_params(spec: MemberSpec, **params: Any) -> MemberSpec:
    return spec.model_copy(update={"params": spec.params | params})
