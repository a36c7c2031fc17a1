"""The table of metrics. Scores, intervals, verdicts and reports know a metric only through it.

To add a metric, write a function from a `Sample` to an `Estimate`, and list it in the table below.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ..arrays import Array, Floats, Ints
from ..objective import Objective
from .ensemble_stats import Tally, label_indices, ratio, tally
from .intervals import Estimate, Sampling
from .ranking import rank_class
from .results import Interval, Metrics

_DOMINANT_SHARE = 0.8


@dataclass(frozen=True)
class RulePredictions:
    """One rule's answers. `regions` has intervals or label sets, by coverage level."""

    scores: Floats  # row by class, or by 1
    predictions: Floats  # class indices or values
    probabilities: Floats | None = None
    regions: dict[float, Array] = field(default_factory=dict)

    def part(self, rows: Ints | slice) -> "RulePredictions":
        """What a metric needs of these rows, which is all but the regions."""
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return RulePredictions(self.scores[rows], self.predictions[rows], probabilities)

    @classmethod
    def join(cls, parts: Sequence["RulePredictions"]) -> "RulePredictions":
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


@dataclass(frozen=True, eq=False)
class Sample:
    """One rule's answers on labelled rows, and their scores, which are measured on first use."""

    answers: RulePredictions
    targets: Floats  # values, or class indices with -1 for a label that the model never saw
    classes: int  # 0 for regression
    sample_weight: Floats | None = None  # above zero
    objective: Objective = field(default_factory=Objective)
    groups: Array | None = None  # rows of one group count as one in intervals

    @property
    def metric(self) -> "Metric":
        """The headline metric."""
        return headline_metric(self.objective, self.classes)

    @cached_property
    def headline(self) -> Estimate | None:
        return self.metric.measure(self)

    @cached_property
    def estimates(self) -> dict[str, Estimate | None]:
        """One for each metric that is reported, or None where it is undefined."""
        return {metric.name: metric.measure(self) for metric in _metrics_for(self)}

    @property
    def metrics(self) -> Metrics:
        return {name: found.value if found else None for name, found in self.estimates.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        estimates = self.estimates.items()
        return {name: self.sampling.interval(one, METRICS[name].range) for name, one in estimates}

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self.weights, self.groups)

    @cached_property
    def errors(self) -> Floats:
        return self.targets - self.answers.predictions

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self.targets)) if self.sample_weight is None else self.sample_weight

    @cached_property
    def labels(self) -> Ints:
        return label_indices(self.targets, self.classes)

    @cached_property
    def sums(self) -> Floats:
        """The sums of a `Tally` that has this rule as its only predictor."""
        return tally(self.answers.predictions[None], self.targets, self.classes, self.weights).sums

    @cached_property
    def variance(self) -> Estimate:
        """That of the targets. It is exactly 0 if they are all equal, despite any rounding."""
        deviations = self.targets - np.average(self.targets, weights=self.weights)
        return self.mean(deviations**2 * (np.ptp(self.targets) > 0))

    @cached_property
    def ranking(self) -> tuple[Estimate, Estimate] | tuple[None, None]:
        """ROC AUC and average precision, which share one sort."""
        return _rank_classes(self)

    def part(self, rows: Ints, answers: RulePredictions | None = None) -> "Sample":
        """These rows, with their own answers or with others."""
        answers = answers or self.answers.part(rows)
        targets, weights = self.targets[rows], self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Sample(answers, targets, self.classes, weights, self.objective, groups)

    def mean(self, values: Array) -> Estimate:
        total = self.weights.sum()
        value = float((values * self.weights).sum() / total)
        return Estimate(value, (values - value) * self.weights / total)


@dataclass(frozen=True)
class Metric:
    """`estimate` gives the weighted value and each row's influence, or None if it is undefined.

    `from_tally` gives the value for many predictors at once, from a `Tally`'s sums. A metric
    without it scores the members and the size curve only when it is the headline metric.
    """

    name: str
    title: str
    task: Literal["classification", "regression"]
    better: Literal["higher", "lower"]
    range: tuple[float, float]
    estimate: Callable[[Sample], Estimate | None]
    from_tally: Callable[[Floats, Sample], Floats] | None = None
    needs: Literal["predictions", "scores", "probabilities"] = "predictions"
    undefined: str = ""  # why `estimate` may give None
    always: bool = True  # if not, it is reported only for a model that was trained for it

    def measure(self, sample: Sample) -> Estimate | None:
        lacking = self.needs == "probabilities" and sample.answers.probabilities is None
        return None if lacking else self.estimate(sample)

    def gain(self, difference: float) -> float:
        """A difference in this metric, signed so that above zero is better."""
        return difference if self.better == "higher" else -difference

    def clearly(self, interval: Interval | None) -> str:
        """The word "better" or "worse" if a difference's interval excludes zero, or else ""."""
        gains = [self.gain(end or 0) for end in interval or (0, 0)]
        return "better" if min(gains) > 0 else "worse" if max(gains) < 0 else ""


def default_metric(classes: int, shares: Array | None = None) -> Metric:
    """The metric that a model is judged by, unless its user names one.

    `shares` are the classes' row counts or weights. Where one class has most of the rows, even a
    useful model may predict it for all of them, so accuracy would not tell it from a constant.
    """
    lopsided = shares is not None and _DOMINANT_SHARE * shares.sum() <= shares.max() < shares.sum()
    return METRICS["roc_auc" if lopsided else "accuracy" if classes else "rmse"]


def headline_metric(objective: Objective, classes: int) -> Metric:
    return METRICS[objective.metric] if objective.metric else default_metric(classes)


def row_losses(predictions: Floats, targets: Floats, objective: Objective) -> Floats:
    """For regression, the losses whose mean ranks predictions as the objective's metric does."""
    if objective.is_poisson:
        ratios = np.where(targets > 0, targets, predictions) / predictions
        return 2 * (targets * np.log(ratios) - targets + predictions)
    errors = targets - predictions
    if objective.level is None:
        return np.square(errors)
    pinball: Floats = errors * (objective.level - (errors < 0))
    return pinball * row_emphasis(targets, objective)


def row_emphasis(targets: Floats, objective: Objective) -> Floats:
    """How much the metric makes of an error on each row: MAPE makes more of a small target's."""
    return 1 / abs(targets) if objective.metric == "mape" else np.ones(len(targets))


def best_shift(errors: Floats, weights: Floats, level: float) -> float:
    """The constant that minimises the quantile loss of these errors: their weighted quantile."""
    return float(np.quantile(errors, level, weights=weights, method="inverted_cdf"))


def score_tally(tallied: Tally, sample: Sample) -> list[Metrics]:
    """Each predictor's metrics, from a tally of the sample's rows. Not finite where undefined."""
    columns = {
        metric.name: metric.from_tally(tallied.sums, sample).tolist()
        for metric in _metrics_for(sample)
        if metric.from_tally
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def best_constant(sample: Sample) -> RulePredictions:
    """The best constant for these very rows: their mean or quantile, or their class shares."""
    rows, classes, objective = len(sample.targets), sample.classes, sample.objective
    if not classes:
        value = float(np.average(sample.targets, weights=sample.weights))
        if objective.level is not None and sample.headline:
            weights = sample.weights * row_emphasis(sample.targets, objective)
            value = best_shift(sample.targets, weights, objective.level)
        return RulePredictions(np.full((rows, 1), value), np.full(rows, value))
    actual = sample.sums[0, 0]
    shares = np.broadcast_to(actual[:classes] / actual.sum(), (rows, classes))
    return RulePredictions(shares, np.full(rows, float(shares[0].argmax())), shares)


def _metrics_for(sample: Sample) -> list[Metric]:
    task = "classification" if sample.classes else "regression"
    wanted = [m for m in METRICS.values() if m.always or m.name == sample.objective.metric]
    return [metric for metric in wanted if metric.task == task]


def _tallied_accuracy(sums: Floats, _: Sample) -> Floats:
    return ratio(sums[:, 2].sum(axis=1), sums[:, 0].sum(axis=1))


def _accuracy(sample: Sample) -> Estimate:
    return sample.mean(sample.answers.predictions == sample.labels)


def _tallied_recall(sums: Floats, _: Sample) -> Floats:
    return _mean_over_classes(sums[:, 2], sums[:, 0])


def _macro_recall(sample: Sample) -> Estimate:
    (actual, _, hits), labels = sample.sums[0], sample.labels
    right = sample.answers.predictions == labels
    gradient = (right - hits[labels] / actual[labels]) / actual[labels] / np.count_nonzero(actual)
    return Estimate(_tallied_recall(sample.sums, sample).item(), gradient * sample.weights)


def _tallied_f1(sums: Floats, _: Sample) -> Floats:
    return _mean_over_classes(2 * sums[:, 2], sums[:, 0] + sums[:, 1])


def _macro_f1(sample: Sample) -> Estimate:
    # A class's F1 is 2 × hits / (actual + predicted). A row adds to the divisors of both its
    # actual and its predicted class, and to the hits only if those are the same.
    (actual, predicted, hits), labels = sample.sums[0], sample.labels
    answers, both = sample.answers.predictions.astype(np.int64), actual + predicted
    dilution = ratio(2 * hits, both**2)
    gradient = 2 * (answers == labels) / both[labels] - dilution[labels] - dilution[answers]
    influence = gradient * sample.weights / np.count_nonzero(both)
    return Estimate(_tallied_f1(sample.sums, sample).item(), influence)


def _mean_over_classes(above: Floats, below: Floats) -> Floats:
    """Each predictor's mean quotient, over the classes whose divisor is not zero."""
    return ratio(np.nansum(ratio(above, below), axis=1), np.count_nonzero(below, axis=1))


def _log_loss(sample: Sample) -> Estimate:
    probabilities, targets = np.asarray(sample.answers.probabilities), sample.targets
    given = probabilities[np.arange(len(targets)), targets.astype(np.int64)]
    tiny = np.finfo(np.float64).eps  # scikit-learn's floor: a sure mistake costs 36, not infinity
    return sample.mean(-np.log(np.clip(np.where(targets < 0, 0.0, given), tiny, 1 - tiny)))


def _rank_classes(sample: Sample) -> tuple[Estimate, Estimate] | tuple[None, None]:
    """Of the positive class of two, or else the mean of each class against the rest."""
    answers, actual = sample.answers, sample.sums[0, 0]
    scores = answers.scores if answers.probabilities is None else answers.probabilities
    wanted = [sample.objective.positive] if sample.classes == 2 else range(sample.classes)
    present = [label for label in wanted if actual[label]]
    if not present or np.count_nonzero(actual) < 2:
        return None, None
    values, gradients = np.zeros(2), np.zeros((2, len(scores)))
    for label in present:
        value, gradient = rank_class(scores[:, label], sample.labels == label, sample.weights)
        values += value
        gradients += gradient
    (area, precision), influences = values / len(present), gradients * sample.weights / len(present)
    return Estimate(float(area), influences[0]), Estimate(float(precision), influences[1])


def _mape(sample: Sample) -> Estimate | None:
    return sample.mean(abs(sample.errors / sample.targets)) if sample.targets.all() else None


def _rmse(sample: Sample) -> Estimate:
    squared = sample.mean(sample.errors**2)
    root = math.sqrt(squared.value)
    return Estimate(root, squared.influence / (2 * root or 1))


def _tallied_r2(sums: Floats, sample: Sample) -> Floats:
    unexplained = ratio(ratio(sums[:, 2], sums[:, 0]), np.asarray(sample.variance.value))
    return 1 - unexplained.round(12)  # rounded, so that predicting the mean scores exactly 0


def _r2(sample: Sample) -> Estimate | None:
    value, variance = _tallied_r2(sample.sums, sample).item(), sample.variance
    if not math.isfinite(value):
        return None
    squared = sample.mean(sample.errors**2)
    return Estimate(value, ((1 - value) * variance.influence - squared.influence) / variance.value)


def _quantile_loss(sample: Sample) -> Estimate:
    return sample.mean(row_losses(sample.answers.predictions, sample.targets, sample.objective))


def _poisson_deviance(sample: Sample) -> Estimate | None:
    predictions, targets = sample.answers.predictions, sample.targets
    defined = targets.min() >= 0 and predictions.min() > 0
    return sample.mean(row_losses(predictions, targets, sample.objective)) if defined else None


_SHARE, _LOSS = (0.0, 1.0), (0.0, math.inf)
_TWO_CLASSES = "ranking needs rows of two classes"

_TABLE = (
    Metric("accuracy", "accuracy", "classification", "higher", _SHARE,
           _accuracy, _tallied_accuracy),
    Metric("macro_recall", "macro recall", "classification", "higher", _SHARE,
           _macro_recall, _tallied_recall),
    Metric("macro_f1", "macro F1", "classification", "higher", _SHARE,
           _macro_f1, _tallied_f1),
    Metric("log_loss", "log loss", "classification", "lower", _LOSS,
           _log_loss, needs="probabilities", undefined="this rule gives no probabilities"),
    Metric("roc_auc", "ROC AUC", "classification", "higher", _SHARE,
           lambda sample: sample.ranking[0], needs="scores", undefined=_TWO_CLASSES),
    Metric("average_precision", "average precision", "classification", "higher", _SHARE,
           lambda sample: sample.ranking[1], needs="scores", undefined=_TWO_CLASSES),
    Metric("mape", "MAPE", "regression", "lower", _LOSS,
           _mape, lambda sums, _: ratio(sums[:, 3], sums[:, 0]),
           undefined="it divides by the target, and a target is 0"),
    Metric("mae", "MAE", "regression", "lower", _LOSS,
           lambda sample: sample.mean(abs(sample.errors)),
           lambda sums, _: ratio(sums[:, 1], sums[:, 0])),
    Metric("rmse", "RMSE", "regression", "lower", _LOSS,
           _rmse, lambda sums, _: np.sqrt(ratio(sums[:, 2], sums[:, 0]))),
    Metric("r2", "R²", "regression", "higher", (-math.inf, 1.0),
           _r2, _tallied_r2, undefined="it needs at least two different targets"),
    Metric("poisson_deviance", "Poisson deviance", "regression", "lower", _LOSS,
           _poisson_deviance, always=False,
           undefined="it needs targets of 0 or more, and predictions above 0"),
    Metric("quantile_loss", "quantile loss", "regression", "lower", _LOSS,
           _quantile_loss, always=False),
)  # fmt: skip
METRICS = {metric.name: metric for metric in _TABLE}
