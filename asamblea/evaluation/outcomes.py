"""What an ensemble answered on labelled rows, in a form that folds can be joined in."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array, Floats, Ints
from .growth import Growth

COVERAGE_LEVELS = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class RuleOutcome:
    """One rule's answers. `regions` has intervals or label sets, by coverage level."""

    scores: Floats  # row by class, or by 1
    predictions: Floats  # class indices or values
    probabilities: Floats | None = None
    regions: dict[float, Array] = field(default_factory=dict)

    @classmethod
    def join(cls, parts: Sequence["RuleOutcome"]) -> "RuleOutcome":
        scores = np.concatenate([part.scores for part in parts])
        probabilities: Floats | None = None
        if all(part.probabilities is part.scores for part in parts):
            probabilities = scores
        elif parts[0].probabilities is not None:
            probabilities = np.concatenate([np.asarray(part.probabilities) for part in parts])
        regions = {
            level: np.concatenate([part.regions[level] for part in parts])
            for level in parts[0].regions
            if all(level in part.regions for part in parts)
        }
        return cls(scores, np.concatenate([p.predictions for p in parts]), probabilities, regions)


@dataclass(frozen=True)
class Outcomes:
    """Each rule's answer for each scored row. Members are only tallied, which bounds the memory."""

    rows: Ints  # the scored rows' positions in their table
    targets: Floats
    rules: dict[str, RuleOutcome]
    members: Floats  # their tally
    pairs: Floats  # see `diversity.pair_sums`
    growth: dict[str, Growth]  # for the additive rules
    skipped: int = 0  # rows without a target
    excluded: int = 0  # rows that no member left out

    @classmethod
    def join(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        """The outcomes of all the parts' rows. Each part must have the same members and rules."""
        rest = iter(parts)
        whole = next(rest)
        rows, targets, answers = [whole.rows], [whole.targets], [whole.rules]
        for part in rest:  # tallies are added as they come, so that only one is ever kept
            rows.append(part.rows)
            targets.append(part.targets)
            answers.append(part.rules)
            whole = replace(
                whole,
                members=whole.members + part.members,
                pairs=whole.pairs + part.pairs,
                growth={name: sums + part.growth[name] for name, sums in whole.growth.items()},
                skipped=whole.skipped + part.skipped,
                excluded=whole.excluded + part.excluded,
            )
        rules = {name: RuleOutcome.join([found[name] for found in answers]) for name in whole.rules}
        return replace(
            whole, rows=np.concatenate(rows), targets=np.concatenate(targets), rules=rules
        )
