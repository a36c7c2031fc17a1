"""Statistics of an ensemble's members: their scores, the score at each size, and their likeness.

All are kept as sums over rows. Sums add up across blocks and folds, so no member's prediction
outlives its block.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Floats, Ints
from ..jit import jit
from .ranking import rank_class
from .results import Diversity

_MOST_PAIRED = 50  # the table of pairs grows with the square of this


@dataclass(frozen=True)
class Tally:
    """Weighted sums for many predictors at once: every member, or every size of an ensemble.

    For labels, `sums` is predictor × (actual, predicted, hits) × class, with one more class for
    unseen labels. For values it is predictor × (weight, absolute, squared, relative error).
    """

    rows: Ints  # how many each predictor was scored on
    sums: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.sums + other.sums)


@dataclass(frozen=True)
class StagedScores:
    sizes: Tally  # of the first 1, 2, 3... members
    errors: Floats  # the weighted sums of the mean member's squared error, and the ensemble's

    def __add__(self, other: "StagedScores") -> "StagedScores":
        return StagedScores(self.sizes + other.sizes, self.errors + other.errors)


def tally(predictions: Floats, targets: Floats, classes: int, sample_weight: Floats) -> Tally:
    """`predictions` is predictor by row, with NaN where a predictor does not count."""
    predictions = np.ascontiguousarray(predictions, dtype=np.float64)
    rows, weights = np.zeros(len(predictions), np.int64), np.array(sample_weight, np.float64)
    if classes:
        sums = np.zeros((len(predictions), 3, classes + 1))
        _count_labels(predictions, label_indices(targets, classes), weights, rows, sums)
    else:
        sums = np.zeros((len(predictions), 4))
        _sum_errors(predictions, np.array(targets, np.float64), weights, rows, sums)
    return Tally(rows, sums)


def label_indices(targets: Floats, classes: int) -> Ints:
    """Class indices, with every unseen label as one more class that is never predicted."""
    return np.where(targets < 0, classes, targets).astype(np.int64)


def ratio(above: Array, below: Array) -> Floats:
    """A quotient that is NaN, without a warning, where the divisor is not positive."""
    quotient: Floats = above / np.where(below > 0, below, np.nan)
    return quotient


@jit
def _count_labels(
    predictions: Floats, labels: Ints, weights: Floats, rows: Ints, sums: Floats
) -> None:
    for predictor in range(len(predictions)):
        count = 0
        for row in range(len(labels)):
            prediction = predictions[predictor, row]
            if not np.isnan(prediction):
                label, weight = int(prediction), weights[row]
                count += 1
                sums[predictor, 0, labels[row]] += weight
                sums[predictor, 1, label] += weight
                sums[predictor, 2, label] += weight * (label == labels[row])
        rows[predictor] = count


@jit
def _sum_errors(
    predictions: Floats, targets: Floats, weights: Floats, rows: Ints, sums: Floats
) -> None:
    for predictor in range(len(predictions)):
        count = 0
        total = absolute = squared = relative = 0.0
        for row in range(len(targets)):
            error, weight = abs(predictions[predictor, row] - targets[row]), weights[row]
            if not np.isnan(error):
                count += 1
                total += weight
                absolute += weight * error
                squared += weight * error * error
                relative += weight * error / abs(targets[row]) if targets[row] != 0 else np.inf
        rows[predictor], sums[predictor] = count, (total, absolute, squared, relative)


def score_stages(
    addends: Floats | None,
    votes: Floats,
    shares: Floats,
    targets: Floats,
    classes: int,
    sample_weight: Floats,
) -> tuple[Floats, StagedScores]:
    """An additive rule's scores, built up one member at a time as the size curve needs.

    `shares` (row by member) has each member's weight, or 0 where it does not count. `addends` has
    the members' scores side by side. It is None for a rule that counts `votes`, which spares a
    row by member by class array.
    """
    rows, members = shares.shape
    wanted = (targets[:, None] == np.arange(classes)) * 1.0 if classes else targets[:, None].copy()
    totals, member_errors, predictions = (
        np.zeros_like(wanted),
        np.zeros(rows),
        np.empty((members, rows)),
    )
    if addends is None:
        _add_votes(votes, shares, wanted, totals, member_errors, predictions)
    else:
        each = addends.reshape(rows, members, wanted.shape[1])
        _add_scores(each, classes > 0, shares, wanted, totals, member_errors, predictions)
    weight = shares.sum(axis=1)
    scores = totals / weight[:, None]
    errors = (
        np.array([member_errors / weight, np.square(scores - wanted).sum(axis=1)]) @ sample_weight
    )
    return scores, StagedScores(tally(predictions, targets, classes, sample_weight), errors)


@jit
def _add_scores(
    addends: Floats,
    classify: bool,
    shares: Floats,
    wanted: Floats,
    totals: Floats,
    member_errors: Floats,
    predictions: Floats,
) -> None:
    """Fills each row's totals, its members' squared error, and the prediction at every size."""
    rows, members, width = addends.shape
    for row in range(rows):
        weight, prediction = 0.0, np.nan
        for member in range(members):
            share = shares[row, member]
            if share > 0:
                best, highest, error = 0, -np.inf, 0.0
                for column in range(width):
                    addend = addends[row, member, column]
                    error += (addend - wanted[row, column]) ** 2
                    totals[row, column] += share * addend
                    if totals[row, column] > highest:
                        best, highest = column, totals[row, column]
                weight += share
                member_errors[row] += share * error
                prediction = best if classify else totals[row, 0] / weight
            predictions[member, row] = prediction


@jit
def _add_votes(
    votes: Floats,
    shares: Floats,
    wanted: Floats,
    totals: Floats,
    member_errors: Floats,
    predictions: Floats,
) -> None:
    """As `_add_scores`, for scores that are 1 at the member's vote and 0 elsewhere."""
    for row in range(len(votes)):
        best, known = -1, wanted[row].sum()
        for member in range(votes.shape[1]):
            share, vote = shares[row, member], int(votes[row, member])
            if share > 0:
                totals[row, vote] += share
                member_errors[row] += share * (1 + known - 2 * wanted[row, vote])
                lead = totals[row, vote] - totals[row, best]
                if best < 0 or lead > 0 or (lead == 0 and vote < best):
                    best = vote
            predictions[member, row] = best if best >= 0 else np.nan


def _paired(members: int) -> Ints:
    """The members whose pairs are tabulated: all, or evenly spaced ones."""
    return np.linspace(0, members - 1, min(members, _MOST_PAIRED)).round().astype(np.int64)


def pair_sums(votes: Floats, targets: Floats, classes: int) -> Floats:
    """For each pair of members, unweighted sums over the rows that both count on.

    `votes` is member by row, with NaN where a member does not count.
    """
    votes = votes[_paired(len(votes))]
    if classes:
        return _count_agreements(votes)  # type: ignore[no-any-return]
    counts = (~np.isnan(votes)).astype(np.float64)
    errors = np.where(counts, votes - targets, 0.0)
    return np.stack([counts @ counts.T, errors @ errors.T, errors @ counts.T, errors**2 @ counts.T])


def diversity(sums: Floats, ids: Sequence[str], classes: int) -> Diversity | None:
    if len(ids) < 2:
        return None
    means = ratio(sums[1:], sums[0])
    if classes:
        table = means[0]
    else:
        product, mean, square = means
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        table = ratio(product - mean * mean.T, deviation * deviation.T).clip(-1, 1)
    pairs = table[np.triu_indices(len(table), 1)]
    pairs = pairs[np.isfinite(pairs)]
    return Diversity(
        measure="agreement" if classes else "error_correlation",
        mean=pairs.mean() if len(pairs) else None,
        members=[ids[index] for index in _paired(len(ids))],
        pairwise=np.where(np.isfinite(table), table.round(4), np.array(None)).tolist(),
    )


@jit
def _count_agreements(votes: Floats) -> Floats:
    sums = np.empty((2, len(votes), len(votes)))
    for first in range(len(votes)):
        for second in range(first + 1):
            shared = same = 0
            for row in range(votes.shape[1]):
                gap = votes[first, row] - votes[second, row]
                shared, same = shared + (gap == gap), same + (gap == 0)  # NaN equals nothing
            sums[0, first, second] = sums[0, second, first] = shared
            sums[1, first, second] = sums[1, second, first] = same
    return sums


def independent_voters(members: int, accuracy: float) -> float:
    """The chance that more than half of `members` are right, if each is with chance `accuracy`."""
    if not 0.0 < accuracy < 1.0:
        return accuracy
    right = np.arange(1, members + 1)
    # Binomial terms in logarithms: the coefficients overflow past about a thousand members.
    ways = np.cumsum(np.log((members - right + 1) / right))
    terms = ways + right * math.log(accuracy) + (members - right) * math.log1p(-accuracy)
    return min(1.0, float(np.exp(terms[members // 2 :]).sum()))


def warm() -> None:
    """Load every kernel of the evaluation, so that no request waits for that."""
    one = np.zeros((1, 1))
    for addends, classes in ((one, 0), (None, 2)):
        score_stages(addends, one, one + 1, one[0], classes, np.ones(1))
        pair_sums(one, one[0], classes)
    rank_class(np.zeros(2), np.array([True, False]), np.ones(2))
