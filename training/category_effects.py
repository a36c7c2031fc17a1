"""A column with many categories as one number: each category's effect on the target."""

import numpy as np
from scipy.sparse import coo_array

from ..arrays import Floats, Ints
from ..engine import Node, encode
from .problem import Problem
from .resampling import assign_folds

_FOLDS = 5
# A category's mean is drawn towards the overall mean as if by this many more rows.
_PRIOR_ROWS = 5.0


def category_effects(problem: Problem, rows: Ints, slot: int) -> tuple[Node, Floats]:
    """The lookup to serve with, and the column to fit on, in deviations of the target.

    The column is cross-fitted: were a row's own target in its category's mean, a member would
    trust an ID-like column above all others.
    """
    count = problem.categories[slot]
    codes = np.nan_to_num(problem.matrix[rows, slot], nan=count).astype(np.int64)
    response = problem.targets[rows]
    if problem.classes:
        response = _place_classes(codes, response.astype(np.int64))
    response = (response - response.mean()) / (response.std() or 1.0)

    folds = assign_folds(problem, rows, _FOLDS, seed=slot)
    cells = folds * (count + 1) + codes
    sums = np.bincount(cells, response, _FOLDS * (count + 1)).reshape(_FOLDS, -1)
    sizes = np.bincount(cells, minlength=sums.size).reshape(_FOLDS, -1)
    effects = sums.sum(axis=0) / (sizes.sum(axis=0) + _PRIOR_ROWS)
    without_fold = (sums.sum(axis=0) - sums) / (sizes.sum(axis=0) - sizes + _PRIOR_ROWS)

    seen = np.flatnonzero(sizes.sum(axis=0)[:count])
    values = np.concatenate([effects[seen], [0.0, effects[count]]])
    lookup = encode(seen.astype(np.float64), np.zeros(len(values), np.int64), values, 1)
    return lookup, without_fold[folds, codes][:, None]


def _place_classes(codes: Ints, labels: Ints) -> Floats:
    """Each row's class as a place on the line along which the categories differ most."""
    table = coo_array((np.ones(len(codes)), (codes, labels))).tocsr()
    class_sizes = table.sum(axis=0)
    between = (table.T @ (table / np.maximum(table.sum(axis=1), 1)[:, None])).toarray()
    between -= np.outer(class_sizes, class_sizes) / len(codes)
    places: Floats = np.linalg.eigh(between)[1][:, -1]
    return places[labels]
