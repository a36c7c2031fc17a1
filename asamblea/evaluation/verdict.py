"""Says in plain words whether a model beats a constant, its best member or another model.

Both sides are scored on the same rows, which cancels the luck that they share.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Ints
from ..errors import InputError
from ..objective import Objective
from .collect import HeldOutPredictions
from .formatting import figure, plural
from .intervals import FEWEST_GROUPS
from .members import MemberScores
from .metrics import Sample
from .results import Difference, Evaluation, Verdict


def judge(sample: Sample, constant: Sample, members: MemberScores) -> Verdict:
    metric, beats_baseline, best, beats_best = sample.metric, None, None, None
    sentences = [f"There is no verdict, because {metric.title} is undefined on these rows."]
    if contest := _contest(sample, constant):
        subject = "The ensemble" if len(members.ids) > 1 else "The model"
        beats_baseline, verb, figures = contest
        sentences = [f"{subject} {verb} a constant answer: {metric.title} {figures}."]
        if beats_baseline is False and metric.needs == "predictions" and sample.classes:
            sentences += _ranking_hint(sample)
        # A vote follows no threshold, so it is no rival for a prediction that does.
        comparable = sample.objective.threshold is None or metric.needs != "predictions"
        if comparable and (found := _against_best(sample, members)):
            best, beats_best, sentence = found
            sentences.append(sentence)
    return Verdict(
        beats_baseline=beats_baseline,
        best_member=best,
        beats_best_member=beats_best,
        sentences=sentences,
    )


def _contest(sample: Sample, rival: Sample) -> tuple[bool | None, str, str] | None:
    """Whether the sample's answers are better, beyond chance; a verb for that; and the figures."""
    if not len(sample.targets) or not (ours := sample.headline) or not (theirs := rival.headline):
        return None
    interval = sample.sampling.difference_interval(ours - theirs)
    figures = f"{figure(ours.value)} against {figure(theirs.value)}"
    rounding = 1e-9 * abs(theirs.value)
    if interval is None:
        return None, "has too little data to be told from", figures
    if min(map(sample.metric.gain, interval)) > rounding:
        return True, "beats", figures
    if sample.metric.gain(ours.value - theirs.value) > rounding:
        return False, "does not clearly beat", f"{figures}, a gap within chance"
    return False, "does not beat", figures


def _against_best(sample: Sample, members: MemberScores) -> tuple[str, bool | None, str] | None:
    """A third of the rows choose the best member, and the others compare it with the ensemble.

    On the rows that chose it, the best of many members owes much of its score to luck.
    """
    sampling = sample.sampling
    if len(members.ids) < 2 or sampling.count < 2 * FEWEST_GROUPS:
        return None
    groups = members.kept if sampling.codes is None else sampling.codes[members.kept]
    choosing = np.random.default_rng(0).permutation(sampling.count)[groups] % 3 == 0
    if choosing.all() or not choosing.any():
        return None
    values = enumerate(members.headlines(np.flatnonzero(choosing)))
    gains = {at: sample.metric.gain(v) for at, v in values if v is not None and math.isfinite(v)}
    if not gains:
        return None
    best = max(gains, key=gains.__getitem__)
    ours, theirs = members.paired(best, np.flatnonzero(~choosing))
    if not (contest := _contest(ours, theirs)):
        return None
    beats, verb, figures = contest
    name, shared = members.ids[best], plural(len(ours.targets), "row")
    return name, beats, f"It {verb} its best member, {name}, on the same {shared}: {figures}."


def _ranking_hint(sample: Sample) -> list[str]:
    """A metric of predicted labels can hide a model that is useful."""
    if (interval := sample.intervals["roc_auc"]) is None or interval[0] <= 0.5:
        return []
    return [
        f"It does rank rows better than chance (ROC AUC {figure(sample.metrics['roc_auc'])}): "
        "a threshold on its probabilities can find a rare class."
    ]


@dataclass(frozen=True)
class ScoredRows:
    """An evaluation on supplied rows, with the predictions that a paired comparison needs."""

    evaluation: Evaluation
    predictions: HeldOutPredictions
    trained_on: bool  # whether these are the rows that the model was fitted on

    def sample(self, rows: Ints, reference: Evaluation, groups: Array | None) -> Sample:
        """The answers for these rows, to be judged by the reference's metric and positive class."""
        collected, evaluation = self.predictions, self.evaluation
        at, labels = np.searchsorted(collected.rows, rows), evaluation.classes or []
        wanted = reference.positive if reference.positive in labels else evaluation.positive
        positive = 1 if wanted is None else labels.index(wanted)
        objective = Objective(reference.metric, reference.quantile, positive)
        answers, weights = collected.rules[evaluation.rule].part(at), collected.sample_weight[at]
        groups = None if groups is None else groups[rows]
        return Sample(answers, collected.targets[at], len(labels), weights, objective, groups)


def compare(
    model: ScoredRows, reference: ScoredRows, names: tuple[str, str], groups: Array | None = None
) -> Difference:
    """`model` minus `reference`, of the same task, on the rows that both could score."""
    name, reference_name = names
    rows = np.intersect1d(model.predictions.rows, reference.predictions.rows, assume_unique=True)
    if not len(rows):
        raise InputError(f"no row has a target for both {name} and {reference_name}")
    sample, rival = (run.sample(rows, reference.evaluation, groups) for run in (model, reference))
    gaps = {
        key: ours - theirs if ours and (theirs := rival.estimates[key]) else None
        for key, ours in sample.estimates.items()
    }
    intervals = {key: sample.sampling.difference_interval(gap) for key, gap in gaps.items()}
    metric = sample.metric
    if flattered := [n for n, run in zip(names, (model, reference), strict=True) if run.trained_on]:
        verdict = (
            f"There is no verdict, because these rows trained {' and '.join(flattered)}. "
            "Compare the two on rows that neither has seen."
        )
    elif intervals[metric.name] is None:
        verdict = "There is too little data to tell the two apart."
    elif word := metric.clearly(intervals[metric.name]):
        verdict = f"{name} is {word} than {reference_name} in {metric.title}."
    else:
        verdict = f"These rows show no clear difference in {metric.title}."
    return Difference(
        model=name,
        reference=reference_name,
        rows=len(rows),
        metric=metric.name,
        metrics={key: gap.value if gap else None for key, gap in gaps.items()},
        intervals=intervals,
        verdict=verdict,
    )
