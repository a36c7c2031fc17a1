"""How often a majority of independent voters is right."""

import math

import numpy as np


def independent_voters(members: int, accuracy: float) -> float:
    """The chance that more than half of `members` are right, if each is with chance `accuracy`."""
    if not 0.0 < accuracy < 1.0:
        return accuracy
    right = np.arange(1, members + 1)
    # Binomial terms in logarithms: the coefficients overflow past about a thousand members.
    ways = np.cumsum(np.log((members - right + 1) / right))
    terms = ways + right * math.log(accuracy) + (members - right) * math.log1p(-accuracy)
    return min(1.0, float(np.exp(terms[members // 2 :]).sum()))
