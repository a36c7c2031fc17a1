"""From the engine's outputs to what a caller is told. A row that overflowed is refused here.

These are kernels because numpy takes longer to start on one row than a forest takes to answer it.
"""

import math

import numpy as np

from .arrays import Floats, Ints
from .engine.jit import jit
from .errors import ArtifactError, RowError


def finite(values: Floats) -> Floats:
    if (row := _first_not_finite(values)) >= 0:
        raise _overflow(row)
    return values


def highest(scores: Floats) -> Ints:
    """Each row's best class. Ties go to the lowest."""
    best = np.empty(len(scores), np.int64)
    if (row := _highest(scores, best)) >= 0:
        raise _overflow(row)
    return best


def class_indices(votes: Floats, classes: int) -> Ints:
    indices = np.empty(votes.shape, np.int64)
    if not _convert(votes, classes, indices):
        finite(votes)
        raise ArtifactError("this model votes for a class that it does not have")
    return indices


def agreement(votes: Ints, predictions: Ints) -> Floats:
    """The share of each row's votes that match its prediction."""
    shares = np.empty(len(votes))
    _agree(votes, predictions, shares)
    return shares


def spread(votes: Floats) -> Floats:
    """The standard deviation of each row's votes."""
    deviations = np.empty(len(votes))
    _deviate(votes, deviations)
    return deviations


def _overflow(row: int) -> RowError:
    return RowError(row + 1, "its values are so far from the training data that scores overflow")


@jit
def _first_not_finite(values: Floats) -> int:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            if not math.isfinite(values[row, column]):
                return row
    return -1


@jit
def _highest(scores: Floats, best: Ints) -> int:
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


@jit
def _convert(votes: Floats, classes: int, indices: Ints) -> bool:
    for row in range(len(votes)):
        for member in range(votes.shape[1]):
            if not 0 <= votes[row, member] < classes:
                return False
            indices[row, member] = int(votes[row, member])
    return True


@jit
def _agree(votes: Ints, predictions: Ints, shares: Floats) -> None:
    for row in range(len(votes)):
        matches = 0
        for member in range(votes.shape[1]):
            matches += votes[row, member] == predictions[row]
        shares[row] = matches / votes.shape[1]


@jit
def _deviate(votes: Floats, deviations: Floats) -> None:
    for row in range(len(votes)):
        deviations[row] = votes[row].std()
