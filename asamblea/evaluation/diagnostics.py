"""Where the errors are: by class, threshold, stated probability, predicted value and coverage."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from .ensemble_stats import ratio
from .metrics import Sample
from .results import (
    CalibrationBin,
    ClassResult,
    Coverage,
    Label,
    ResidualBand,
    Residuals,
    ThresholdPoint,
)

_MOST_CONFUSION_CLASSES = 256
_FEWEST_IN_BIN = 10  # so that no summary describes a single row
_BINS = 10
_CURVE_LEVELS = np.linspace(0, 1, 50)


def confusion(sample: Sample) -> list[list[int]] | None:
    classes, targets = sample.classes, sample.targets
    if not 0 < classes <= _MOST_CONFUSION_CLASSES:
        return None
    cells = (targets * classes + sample.answers.predictions)[targets >= 0].astype(np.int64)
    counts: list[list[int]] = np.bincount(cells, minlength=classes**2).reshape(classes, -1).tolist()
    return counts


def per_class(sample: Sample, labels: Sequence[Label]) -> list[ClassResult] | None:
    if not labels:
        return None
    rows, (actual, predicted, hits) = np.bincount(sample.labels, None, len(labels)), sample.sums[0]
    recall, precision = ratio(hits, actual), ratio(hits, predicted)
    return [
        ClassResult(label=label, rows=int(rows[at]), recall=recall[at], precision=precision[at])
        for at, label in enumerate(labels)
    ]


def calibration(sample: Sample) -> list[CalibrationBin] | None:
    probabilities, targets, weights = sample.answers.probabilities, sample.targets, sample.weights
    if probabilities is None:
        return None
    if sample.classes == 2:
        positive = sample.objective.positive
        stated, happened = probabilities[:, positive], targets == positive
    else:
        stated, happened = probabilities.max(axis=1), targets == probabilities.argmax(axis=1)
    place = np.minimum((stated * _BINS).astype(np.int64), _BINS - 1)
    sums = (np.bincount(place, of) for of in (None, weights, weights * stated, weights * happened))
    bins = [
        CalibrationBin(rows=rows, predicted=predicted / weight, observed=observed / weight)
        for rows, weight, predicted, observed in zip(*sums, strict=True)
        if rows >= _FEWEST_IN_BIN
    ]
    return bins or None


def curves(sample: Sample) -> list[ThresholdPoint] | None:
    """At up to 101 round thresholds: 0, and evenly spaced quantiles of each class's rows."""
    probabilities, wanted = sample.answers.probabilities, sample.objective.positive
    positive = sample.targets == wanted
    if sample.classes != 2 or probabilities is None or positive.all() or not positive.any():
        return None
    stated = probabilities[:, wanted]
    quantiles = [_quantiles(stated[rows], _CURVE_LEVELS) for rows in (positive, ~positive)]
    cuts = np.unique([0.0, *(float(f"{cut:.3g}") for cut in np.concatenate(quantiles))])
    cell = 2 * (len(cuts) - np.searchsorted(cuts, stated.clip(0), "right")) + positive
    # Threshold × (negative, positive): the rows that reach it, from the highest threshold down.
    counts, weights = (
        np.bincount(cell, of, 2 * len(cuts)).reshape(-1, 2).cumsum(axis=0)
        for of in (None, sample.weights)
    )
    below, rates = counts[-1] - counts, weights / weights[-1]
    precision = ratio(weights[:, 1], weights.sum(axis=1))
    return [
        ThresholdPoint(
            threshold=cut,
            true_positives=counts[at, 1],
            false_positives=counts[at, 0],
            false_negatives=below[at, 1],
            true_negatives=below[at, 0],
            recall=rates[at, 1],
            precision=precision[at],
            false_positive_rate=rates[at, 0],
        )
        for at, cut in enumerate(cuts[::-1])
    ]


def residuals(sample: Sample) -> Residuals | None:
    predictions, errors, weights = sample.answers.predictions, sample.errors, sample.weights
    if sample.classes or len(errors) < 2 * _FEWEST_IN_BIN or not np.isfinite(errors).all():
        return None
    edges = _round_edges(*_quantiles(errors, [0.01, 0.99]))
    counts, _ = np.histogram(errors.clip(edges[0], edges[-1]), edges)
    order = np.argsort(predictions, kind="stable")
    bands = []
    for rows in np.array_split(order, min(_BINS, len(order) // _FEWEST_IN_BIN)):
        low, high = _quantiles(errors[rows], [0.1, 0.9])
        centre, mean = [predictions[rows], errors[rows]] @ weights[rows] / weights[rows].sum()
        bands.append(ResidualBand(rows=len(rows), predicted=centre, mean=mean, low=low, high=high))
    bias = sample.mean(errors).value
    return Residuals(mean=bias, edges=edges.tolist(), counts=counts.tolist(), bands=bands)


def coverage(sample: Sample) -> list[Coverage] | None:
    """Rows that calibration gave no region are masked, and do not count."""
    found = []
    for level, masked in sorted(sample.answers.regions.items()):
        rows = ~np.ma.getmaskarray(masked)[:, 0]
        regions, targets = np.asarray(masked)[rows], sample.targets[rows]
        if sample.classes:
            inside = regions[np.arange(len(targets)), targets.astype(np.int64)] & (targets >= 0)
            sizes = regions.sum(axis=1)
        else:
            inside = (regions[:, 0] <= targets) & (targets <= regions[:, 1])
            sizes = regions[:, 1] - regions[:, 0]
        measured, size = ratio([inside, sizes] @ sample.weights[rows], sample.weights[rows].sum())
        found.append(Coverage(level=level, measured=measured, size=size))
    return found or None


def _quantiles(values: Floats, levels: ArrayLike) -> Floats:
    """As `np.quantile`, whose checks take longer than a small evaluation's arithmetic."""
    places = np.multiply(levels, len(values) - 1)
    return np.asarray(np.interp(places, np.arange(len(values)), np.sort(values)))


def _round_edges(low: float, high: float) -> Floats:
    """Up to 30 bins on round numbers, so that no edge gives away a row's residual."""
    rough = max(high - low, 1e-9 * max(abs(low), abs(high)), 1e-300) / 28
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough)
    return np.arange(math.floor(low / step), math.floor(high / step) + 2, dtype=np.float64) * step
