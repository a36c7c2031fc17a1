"""From scores and votes to answers. These are kernels, since a numpy call outlasts a row's trees.

Those that every prediction needs fill their caller's array, which is quicker than returning one.
"""

import math

import numpy as np

from .arrays import Floats, Ints
from .errors import ArtifactError, InputError
from .jit import jit
from .objective import Objective

_OVERFLOW = "its values are so far from the training data that scores overflow"


def finite(values: Floats) -> Floats:
    """The same values, or an error that names the first row that overflowed."""
    if (row := _first_not_finite(values)) >= 0:
        raise InputError(_OVERFLOW, row=row + 1)
    return values


@jit
def _first_not_finite(values: Floats) -> int:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            if not math.isfinite(values[row, column]):
                return row
    return -1


def best_classes(scores: Floats) -> Ints:
    """Each row's class of the highest score. Ties go to the lowest class."""
    best = np.empty(len(scores), np.int64)
    if (row := _argmax(scores, best)) >= 0:
        raise InputError(_OVERFLOW, row=row + 1)
    return best


@jit
def _argmax(scores: Floats, best: Ints) -> int:
    for row in range(len(scores)):
        top, place, total = -np.inf, 0, 0.0
        for column in range(scores.shape[1]):
            score = scores[row, column]
            place = column if score > top else place
            top, total = max(top, score), total + score
        if not math.isfinite(total):
            return row
        best[row] = place
    return -1


def apply_threshold(probabilities: Floats, objective: Objective) -> Ints:
    """The positive one of two classes wherever its probability reaches the threshold."""
    assert objective.threshold is not None
    chosen = np.empty(len(probabilities), np.int64)
    _reach(probabilities, objective.positive, float(objective.threshold), chosen)
    return chosen


@jit
def _reach(probabilities: Floats, positive: int, threshold: float, chosen: Ints) -> None:
    for row in range(len(chosen)):
        chosen[row] = positive if probabilities[row, positive] >= threshold else 1 - positive


def class_indices(votes: Floats, classes: int) -> Ints:
    indices = np.empty(votes.shape, np.int64)
    if not _convert(votes, classes, indices):
        finite(votes)
        raise ArtifactError("this model votes for a class that it does not have")
    return indices


@jit
def _convert(votes: Floats, classes: int, indices: Ints) -> bool:
    for row in range(len(votes)):
        for member in range(votes.shape[1]):
            if not 0 <= votes[row, member] < classes:
                return False
            indices[row, member] = int(votes[row, member])
    return True


@jit
def agreement(votes: Ints, predictions: Ints) -> Floats:
    """The share of each row's votes that match its prediction."""
    shares = np.empty(len(votes))
    for row in range(len(votes)):
        matches = 0
        for member in range(votes.shape[1]):
            matches += votes[row, member] == predictions[row]
        shares[row] = matches / votes.shape[1]
    return shares


@jit
def spread(votes: Floats) -> Floats:
    """The standard deviation of each row's votes."""
    deviations = np.empty(len(votes))
    for row in range(len(votes)):
        deviations[row] = votes[row].std()
        if not math.isfinite(deviations[row]):  # their squares overflowed
            deviations[row] = (votes[row] * 2.0**-600).std() * 2.0**600
    return deviations
