"""ROC AUC and average precision, with their gradients in the rows' weights."""

import numpy as np

from ..arrays import Bools, Floats
from ..jit import jit


def rank_class(scores: Floats, positive: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """The two values, and their gradients (2 × row), for one class against the rest."""
    scores, weights = np.array(scores, np.float64), np.array(weights, np.float64)
    levels, gradients = np.unique(scores[positive]), np.empty((2, len(scores)))
    return np.array(_rank(scores, positive, weights, levels, gradients)), gradients


@jit
def _rank(
    scores: Floats, positive: Bools, weights: Floats, levels: Floats, gradients: Floats
) -> tuple[float, float]:
    # Only the positive rows' scores are sorted. Every row falls on one of those levels (an odd
    # step) or between two (an even step), and the rest is arithmetic on each step's weight.
    count, steps = 2 * len(levels) + 1, np.empty(len(scores), np.int64)
    negatives, positives = np.zeros(count), np.zeros(count)
    for row in range(len(scores)):
        below = np.searchsorted(levels, scores[row])
        steps[row] = 2 * below + (below < len(levels) and levels[below] == scores[row])
        (positives if positive[row] else negatives)[steps[row]] += weights[row]

    # From the top: the positive weight that beats a step, and the precision of a threshold there.
    beating, reached, precision = np.empty(count), np.empty(count), np.empty(count)
    total = rows = average = 0.0
    for step in range(count - 1, -1, -1):
        beating[step] = total + positives[step] / 2
        total, rows = total + positives[step], rows + positives[step] + negatives[step]
        reached[step] = rows or 1.0
        precision[step] = total / reached[step]
        average += positives[step] * precision[step]

    # From the bottom: the negative weight that a step beats, and how a negative or a positive row
    # there moves the precision of the steps up to it.
    beaten, lowered, raised = np.empty(count), np.empty(count), np.empty(count)
    others = area = loss = gain = 0.0
    for step in range(count):
        beaten[step] = others + negatives[step] / 2
        others, area = others + negatives[step], area + positives[step] * beaten[step]
        loss += positives[step] * precision[step] / reached[step]
        gain += positives[step] / reached[step]
        lowered[step], raised[step] = -loss, gain - loss + precision[step]

    area, average = area / others / total, average / total
    for row in range(len(scores)):
        step = steps[row]
        if positive[row]:
            gradients[0, row] = (beaten[step] / others - area) / total
            gradients[1, row] = (raised[step] - average) / total
        else:
            gradients[0, row] = (beating[step] / total - area) / others
            gradients[1, row] = lowered[step] / total
    return min(area, 1.0), average
