"""Scores an ensemble and its members on labelled rows, as a whole and by segment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, Ints
from ..ensemble import Ensemble
from ..objective import Objective
from ..schema.row_identity import Segments
from ..schema.schema import Target
from . import diagnostics
from .collect import HeldOutPredictions
from .ensemble_stats import diversity
from .formatting import plural
from .intervals import FEWEST_GROUPS
from .members import MemberScores
from .metrics import METRICS, Sample, best_constant
from .results import Coverage, Evaluation, RowCounts, Segment
from .verdict import judge

_NOMINAL_COVERAGE, _TOLERATED_SHORTFALL = 0.9, 0.03


def evaluate(
    collected: HeldOutPredictions,
    ensemble: Ensemble,
    target: Target,
    *,
    method: str,
    rule: str | None = None,
    groups: Array | None = None,
    objective: Objective | None = None,
    segments: Segments | None = None,
) -> Evaluation:
    """Score `rule` in full, and the other rules and the members beside it.

    `groups` and `segments` cover the whole table that `collected.rows` points into. `objective`
    replaces the ensemble's own.
    """
    chosen, classes, labels = ensemble.rule(rule), ensemble.classes, list(target.classes)
    objective = objective or ensemble.objective
    collected, targets = collected.decided(objective), collected.targets
    groups = None if groups is None else groups[collected.rows]
    samples = {
        name: Sample(answers, targets, classes, collected.sample_weight, objective, groups)
        for name, answers in collected.rules.items()
    }
    sample = samples[chosen.name]
    constant = replace(sample, answers=best_constant(sample))
    members = MemberScores(collected, sample, ensemble, chosen)
    counts = RowCounts(
        scored=len(targets),
        skipped=collected.skipped,
        excluded=collected.excluded,
        unseen=np.count_nonzero(targets < 0) if classes else 0,
        groups=None if groups is None else sample.sampling.count,
    )
    coverage = diagnostics.coverage(sample)
    return Evaluation(
        task=target.task,
        target=target.name,
        classes=labels or None,
        method=method,
        rule=chosen.name,
        threshold=objective.threshold,
        positive=labels[objective.positive] if classes == 2 else None,
        rows=counts,
        metric=sample.metric.name,
        quantile=objective.quantile,
        metrics=sample.metrics,
        intervals=sample.intervals,
        baseline=constant.metrics,
        verdict=judge(sample, constant, members),
        rules={name: own.metrics for name, own in samples.items()},
        members=members.results(),
        size_curve=members.size_curve(),
        diversity=diversity(collected.pairs, members.ids, classes),
        decomposition=members.decomposition(),
        confusion=diagnostics.confusion(sample),
        per_class=diagnostics.per_class(sample, labels),
        calibration=diagnostics.calibration(sample),
        curves=diagnostics.curves(sample),
        by=segments and segments.column,
        segments=segments and _segments(sample, segments.codes[collected.rows], segments.values),
        residuals=diagnostics.residuals(sample),
        coverage=coverage,
        warnings=list(_warnings(sample, counts, coverage or ())),
    )


def _segments(sample: Sample, codes: Ints, values: Sequence[str | None]) -> list[Segment]:
    parts = ((values[at], sample.part(np.flatnonzero(codes == at))) for at in np.unique(codes))
    found = [
        Segment(value=value, rows=len(part.targets), metrics=part.metrics, intervals=part.intervals)
        for value, part in parts
    ]
    return sorted(found, key=lambda segment: (-segment.rows, segment.value or ""))


def _warnings(sample: Sample, counts: RowCounts, coverage: Sequence[Coverage]) -> Iterator[str]:
    weighted = (sample.weights != 1).any()
    left_out = [
        (counts.skipped, "Skipped {} without a target" + (" or a weight." if weighted else ".")),
        (counts.excluded, "Excluded {} from the scores, as every member was fitted on them."),
        (counts.unseen, "Counted as errors: {} with a label that the model was not trained on."),
    ]
    yield from (text.format(plural(count, "row")) for count, text in left_out if count)
    if sample.sampling.count < FEWEST_GROUPS:
        kind = "groups" if counts.groups else "rows"
        yield f"Confidence intervals need at least {FEWEST_GROUPS} {kind}."

    undefined = {name: METRICS[name].undefined for name, one in sample.estimates.items() if not one}
    for reason in dict.fromkeys(undefined.values()):
        names = [name for name in undefined if undefined[name] == reason]
        yield f"{' and '.join(names)} {'are' if names[1:] else 'is'} undefined: {reason}."

    # A shortfall counts only if it is too large both to ignore and to be chance.
    level = _NOMINAL_COVERAGE
    margin = max(_TOLERATED_SHORTFALL, 2.5 * math.sqrt(level * (1 - level) / sample.sampling.size))
    for found in coverage:
        if found.level == level and found.measured is not None and found.measured < level - margin:
            yield (
                f"{'Label sets' if sample.classes else 'Intervals'} fall short: asked for "
                f"{level:.0%}, they held the truth on {found.measured:.0%} of these rows. "
                "Ask for a higher coverage than you need."
            )
