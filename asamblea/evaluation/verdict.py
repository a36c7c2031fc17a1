"""Says in plain words whether the ensemble earns its keep."""

from collections.abc import Sequence

from .estimates import Units
from .metrics import LOWER_IS_BETTER, Scores
from .results import MemberResult, Verdict
from .wording import NAMES, figure


def gain(metric: str, difference: float) -> float:
    """A difference in a metric, signed so that above zero is better."""
    return -difference if metric in LOWER_IS_BETTER else difference


def judge(
    metric: str, scores: Scores, baseline: Scores, members: Sequence[MemberResult], units: Units
) -> Verdict:
    """`metric` must be one that members have too, and that is always defined."""
    ours, constant = scores.estimates[metric], baseline.estimates[metric]
    assert ours is not None and constant is not None
    name, value = NAMES[metric], figure(ours.value)

    interval = units.difference_interval(ours - constant)
    beats_baseline = None if interval is None else all(gain(metric, end) > 0 for end in interval)
    against = f"a constant answer: {name} {value} against {figure(constant.value)}"
    if beats_baseline:
        sentences = [f"The ensemble beats {against}."]
    elif interval is None:
        sentences = [f"There is too little data to tell the ensemble from {against}."]
    elif gain(metric, ours.value - constant.value) > 0:
        sentences = [f"The ensemble does not clearly beat {against}, a gap within chance."]
    else:
        sentences = [f"The ensemble does not beat {against}."]
    if beats_baseline is False and metric == "accuracy":
        sentences += _ranking_hint(scores, units)

    rivals = [(found, m.id) for m in members if (found := m.metrics[metric]) is not None]
    best, beats_best = None, None
    if len(members) > 1 and rivals:
        rival, best = max(rivals, key=lambda pair: gain(metric, pair[0]))
        beats_best = gain(metric, ours.value - rival) > 1e-9 * abs(rival)
        verb = "beats" if beats_best else "does not beat"
        sentences.append(f"It {verb} its best member, {best}: {value} against {figure(rival)}.")
    return Verdict(
        beats_baseline=beats_baseline,
        best_member=best,
        beats_best_member=beats_best,
        sentences=sentences,
    )


def _ranking_hint(scores: Scores, units: Units) -> list[str]:
    """With a rare class, accuracy can hide a model that is useful."""
    area = scores.estimates["roc_auc"]
    interval = units.interval("roc_auc", area)
    if area is None or interval is None or (interval[0] or 0) <= 0.5:
        return []
    return [
        f"It does rank rows better than chance (ROC AUC {figure(area.value)}): "
        "if a class is rare, train with --balanced to have it predicted."
    ]
