"""Permutation importance: how much worse held-out answers get when a column is shuffled."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats, Ints
from ...engine import Program, concat
from ...ensemble import Rule
from ...evaluation.collect import answers_from
from ...evaluation.intervals import Estimate, Sampling
from ...evaluation.metrics import METRICS, Metric, headline_metric
from ...evaluation.results import Importance
from ...rules import apply_additive
from ..data.splits import subsample
from ..data.training_set import TrainingSet
from ..fit.cross_validation import ImportanceSample
from ..fit.preprocessing import tree_slots
from .shuffled_trees import is_one_tree, shuffle_through_trees

# How many shuffled rows are answered for each column: as many as fit in this much engine time, so
# that the report stays a small part of a run. A row is shuffled again only when there is no other.
_ANSWERS = (300, 8000)
_MOST_REPEATS = 5
_NANOSECONDS = 3e8
_NANOSECONDS_A_NUMBER = 1.5  # to shuffle an input, or to weigh an output
_MOST_COLUMNS = 200
_MOST_SCORES = 1 << 21  # columns × rows × classes, which are held at once


def measure_importance(
    data: TrainingSet,
    samples: Sequence[ImportanceSample],
    rule: Rule,
    seed: int,
    asked: str | None = None,
) -> list[Importance]:
    """How much the metric worsens for each column, largest first.

    `rule` is the served one, which turns scores into probabilities. `asked` is the metric that
    the user named, if any.
    """
    names = list(dict.fromkeys(data.names))
    if not samples or len(names) > _MOST_COLUMNS:
        return []
    owners = np.array([names.index(name) for name in data.names])
    size = _affordable_answers(data, samples[0], len(names))
    repeats = int(np.clip(size // sum(len(sample.rows) for sample in samples), 1, _MOST_REPEATS))
    rng = np.random.default_rng(seed)
    parts, scored = [], []
    for sample in samples:
        picked = subsample(np.arange(len(sample.rows)), size // len(samples), seed)
        scored.append(sample.rows[picked])
        part = _predict_shuffled(data, sample, np.tile(picked, repeats), owners, rng)
        parts.append(part.reshape(len(part), repeats, len(picked), -1))
    rows, scores = np.concatenate(scored), np.concatenate(parts, axis=2)
    answers = answers_from(scores.reshape(-1, scores.shape[-1]), rule)

    metric, means = _metric(data, rule, asked), []
    for shuffles in np.arange(len(answers.scores)).reshape(scores.shape[:-1]):
        judged = [data.sample(answers.part(places), rows) for places in shuffles]
        if not (each := [*filter(None, map(metric.measure, judged))]):
            return []
        influence = np.mean([one.influence for one in each], axis=0)
        means.append(Estimate(float(np.mean([one.value for one in each])), influence))
    sampling = Sampling.of(judged[0].weights, data.groups[rows])
    falls = [means[0] - shuffled for shuffled in means[1:]]
    found = [
        Importance(
            column=name,
            mean=metric.gain(fall.value) + 0.0,
            sd=sampling.standard_error(fall),
            metric=metric.name,
        )
        for name, fall in zip(names, falls, strict=True)
    ]
    return sorted(found, key=lambda entry: -entry.mean)


def _metric(data: TrainingSet, rule: Rule, asked: str | None) -> Metric:
    """Unless it was asked for, a metric of predicted labels gives way to one of scores.

    Few labels change when a column is shuffled, so they would rank the columns by chance.
    """
    headline = headline_metric(data.objective, data.classes)
    if asked or not data.classes or headline.needs != "predictions":
        return headline
    return METRICS["log_loss" if data.classes > 2 and rule.probabilities else "roc_auc"]


def _affordable_answers(data: TrainingSet, sample: ImportanceSample, columns: int) -> int:
    most = min(_ANSWERS[1], _MOST_SCORES // (columns * max(data.classes, 1)) + _ANSWERS[0])
    if _is_bag_of_trees(data, sample):
        return most
    program = _program(sample)
    cost = program.cost + _NANOSECONDS_A_NUMBER * (program.width + program.widths[0])
    return int(np.clip(_NANOSECONDS / (cost * columns), _ANSWERS[0], most))


def _predict_shuffled(
    data: TrainingSet,
    sample: ImportanceSample,
    picked: Ints,
    owners: Ints,
    rng: np.random.Generator,
) -> Floats:
    """Scores, (1 + column) × row × class or 1. The first entry is for the rows as they are.

    `owners` has the column of each slot.
    """
    rule, matrix = sample.ensemble.rule(), data.matrix[sample.rows[picked]]
    # Values come from the whole table: a period or a few groups may hardly vary in a column.
    donors = data.matrix[rng.integers(len(data), size=len(picked))]
    weights = np.ones((len(picked), 1))
    if sample.unseen is not None:
        if rule.addends and _is_bag_of_trees(data, sample):
            inputs = owners[tree_slots(data)]
            return shuffle_through_trees(
                rule.addends, sample.unseen[picked], matrix, donors, inputs
            )
        weights = sample.unseen[picked] * np.asarray(rule.weights)
    program, scores = _program(sample), []
    for column in range(-1, owners.max() + 1):
        [outputs] = program(np.where(owners == column, donors, matrix))
        scores.append(apply_additive(outputs.reshape(*weights.shape, -1), weights))
    return np.array(scores)


def _is_bag_of_trees(data: TrainingSet, sample: ImportanceSample) -> bool:
    """Whether the rule is a plain mean of trees, each input of which comes from one slot."""
    rule = sample.ensemble.rule()
    plain = sample.unseen is not None and rule.name in ("sum", "mean") and not data.texts
    return plain and all(map(is_one_tree, rule.addends or ()))


def _program(sample: ImportanceSample) -> Program:
    """Gives the default rule's scores or, for a bag, its members' addends side by side."""
    rule = sample.ensemble.rule()
    node = rule.scores if sample.unseen is None else concat(*rule.addends or ())
    return Program([node], sample.ensemble.width)
