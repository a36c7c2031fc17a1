"""How large an error to expect on a row: a small bag of trees, fitted on held-out errors."""

import numpy as np

from ..arrays import Floats
from ..engine import Node, Program, chain, columns, concat, run, scale, stretch, weighted_sum
from .members import draw_counts, fit_members, plan_members
from .preparation import centre_and_spread
from .problem import Problem
from .recipe import MemberSpec

_TREES = 24
_FEWEST_ROWS, _MOST_ROWS = 50, 4000
# How far the trees may be trusted over a constant. Never fully, so that no width is zero.
_TRUSTS = np.array([0.0, 0.3, 0.6, 0.8, 0.95])


def fit_difficulty(
    prediction: Node, held: Problem, values: Floats, seed: int
) -> tuple[Node | None, Floats]:
    """The node to serve with, and each row's difficulty according to trees that did not see it.

    `values` are the predictions for the held-out rows. There is no node when their errors follow
    neither the features nor the prediction.
    """
    (rows, width), errors = held.matrix.shape, abs(held.targets - values)
    if rows < _FEWEST_ROWS or not errors.any():
        return None, np.ones(rows)
    standard = scale(*centre_and_spread(values[:, None]))
    inputs = np.hstack([held.matrix, run(standard, values[:, None])])
    problem = Problem(inputs, errors / errors.mean(), 0, (0,) * (width + 1), held.units)
    leaf = int(np.clip(np.sqrt(rows) / 4, 5, 10))
    spec = MemberSpec(
        kind="tree",
        name="difficulty",
        count=_TREES,
        max_rows=min(_MOST_ROWS, int(0.7 * rows)),
        params={"splitter": "random", "min_samples_leaf": leaf, "max_features": min(width + 1, 24)},
    )
    jobs = plan_members([spec], problem, np.arange(rows), seed)
    trees = [member.scores for member in fit_members(problem, jobs, "Fitting interval widths")]

    unseen = np.column_stack([draw_counts(problem, job) == 0 for job in jobs])
    [guesses] = Program([concat(*trees)], width + 1)(inputs)
    counts = unseen.sum(axis=1)
    expected = np.where(counts > 0, guesses.sum(axis=1, where=unseen) / np.maximum(counts, 1), 1.0)
    tried = 1 + _TRUSTS[:, None] * (expected - 1)
    best = int((np.log(tried) + problem.targets / tried).mean(axis=1).argmin())  # Laplace's loss
    trust = _TRUSTS[best]
    if trust == 0:
        return None, np.ones(rows)
    reads = concat(columns(range(width)), chain(prediction, standard))
    return chain(reads, weighted_sum(trees), stretch(trust / _TREES, 1 - trust)), tried[best]
