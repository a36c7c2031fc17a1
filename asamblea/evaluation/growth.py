"""An additive rule, one member at a time: the source of size curves and out-of-bag scores."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from ..engine.jit import jit
from .tallies import tally


@dataclass(frozen=True)
class Growth:
    """Sums over rows, which add up across blocks and folds."""

    sizes: Floats  # the tally of the first 1, 2, 3... members
    errors: Floats  # the mean member's squared error, and the ensemble's

    def __add__(self, other: "Growth") -> "Growth":
        return Growth(self.sizes + other.sizes, self.errors + other.errors)


def grow(
    addends: Floats | None,
    votes: Floats,
    weights: Floats,
    counted: Bools,
    targets: Floats,
    classes: int,
) -> tuple[Floats, Growth]:
    """The rule's scores when each member adds only where `counted` (row by member).

    `addends` has the members' scores side by side. It is None for a rule that counts `votes`,
    which spares a row by member by class array.
    """
    rows, members = counted.shape
    wanted = (targets[:, None] == np.arange(classes)) * 1.0 if classes else targets[:, None].copy()
    shares = counted * weights
    totals, own, predictions = np.zeros_like(wanted), np.zeros(rows), np.empty((members, rows))
    if addends is None:
        _add_votes(votes, shares, wanted, totals, own, predictions)
    else:
        each = addends.reshape(rows, members, wanted.shape[1])
        _add_scores(each, classes > 0, shares, wanted, totals, own, predictions)
    mass = shares.sum(axis=1)
    scores = totals / mass[:, None]
    errors = np.array([(own / mass).sum(), np.square(scores - wanted).sum()])
    return scores, Growth(tally(predictions, targets, classes), errors)


@jit
def _add_scores(
    addends: Floats,
    classify: bool,
    shares: Floats,
    wanted: Floats,
    totals: Floats,
    own: Floats,
    predictions: Floats,
) -> None:
    """Fills each row's totals, its members' squared error, and the prediction at every size."""
    rows, members, width = addends.shape
    for row in range(rows):
        mass, prediction = 0.0, np.nan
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
                mass += share
                own[row] += share * error
                prediction = best if classify else totals[row, 0] / mass
            predictions[member, row] = prediction


@jit
def _add_votes(
    votes: Floats, shares: Floats, wanted: Floats, totals: Floats, own: Floats, predictions: Floats
) -> None:
    """As `_add_scores`, for scores that are 1 at the member's vote and 0 elsewhere."""
    for row in range(len(votes)):
        best, known = -1, wanted[row].sum()
        for member in range(votes.shape[1]):
            share, vote = shares[row, member], int(votes[row, member])
            if share > 0:
                totals[row, vote] += share
                own[row] += share * (1 + known - 2 * wanted[row, vote])
                lead = totals[row, vote] - totals[row, best]
                if best < 0 or lead > 0 or (lead == 0 and vote < best):
                    best = vote
            predictions[member, row] = best if best >= 0 else np.nan
