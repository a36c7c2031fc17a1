"""How alike the members are: how often two vote the same, or how their errors move together."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints
from ..engine.jit import jit
from .results import Diversity
from .tallies import ratio

MOST_PAIRED = 50  # the table of pairs grows with the square of this


def paired(members: int) -> Ints:
    """The members whose pairs are tabulated: all, or evenly spaced ones."""
    return np.linspace(0, members - 1, min(members, MOST_PAIRED)).round().astype(np.int64)


def pair_sums(votes: Floats, targets: Floats, classes: int) -> Floats:
    """Sums over the rows that both of a pair count on, which add up across blocks of rows.

    `votes` is member by row, with NaN where a member does not count.
    """
    votes = votes[paired(len(votes))]
    counts = (~np.isnan(votes)).astype(np.float64)
    shared = counts @ counts.T
    if classes:
        return np.stack([shared, _count_agreements(votes)])
    errors = np.where(counts, votes - targets, 0.0)
    return np.stack([shared, errors @ errors.T, errors @ counts.T, errors**2 @ counts.T])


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
        members=[ids[index] for index in paired(len(ids))],
        pairwise=table.round(4).tolist(),
    )


@jit
def _count_agreements(votes: Floats) -> Floats:
    agreements = np.empty((len(votes), len(votes)))
    for first in range(len(votes)):
        for second in range(first + 1):
            same = 0
            for row in range(votes.shape[1]):
                same += votes[first, row] == votes[second, row]  # NaN equals nothing
            agreements[first, second] = agreements[second, first] = same
    return agreements
