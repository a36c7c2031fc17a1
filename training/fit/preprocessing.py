"""Imputing, scaling and encoding a member's inputs, all fitted on that member's own rows."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import coo_array

from ...arrays import Bools, Floats, Ints
from ...engine import Node, chain, columns, concat, encode, impute, link, run, scale
from ..data.splits import assign_folds
from ..data.training_set import TrainingSet
from .member_kinds import View
from .text_encoding import encode_text

# A column with more categories than this is target-encoded. A dense member also gets
# this many one-hot columns, for the commonest.
FEW_CATEGORIES = 32

_WORD = -1  # in place of a slot's number of categories, where it holds a word of a text
_FOLDS = 5
# A category's mean is drawn towards the overall mean as if by this many more rows.
_PRIOR_ROWS = 5.0


@dataclass(frozen=True, eq=False)
class _Inputs:
    node: Node | None
    """Maps the encoded table to the member's inputs; None when they are the same."""
    matrix: Floats
    """The inputs to fit on. The table's numbers come first, in the order of their slots."""


# What trees read does not depend on their sample, so it is worked out once for each table.
_TREE_INPUTS: WeakKeyDictionary[TrainingSet, dict[bool, _Inputs]] = WeakKeyDictionary()


def preprocess(
    data: TrainingSet, rows: Ints, weights: Floats | None, view: View, scaled: bool
) -> _Inputs:
    """The inputs of a member that is fitted on these rows, which have these weights."""
    texts = data.texts
    words = {slot for slots in texts for slot in slots}
    categories = tuple(_WORD if at in words else count for at, count in enumerate(data.categories))
    if max(categories) == _WORD:
        node, matrix = None, np.empty((len(rows), 0))
    elif view == "tree":
        known = _TREE_INPUTS.setdefault(data, {})
        if scaled not in known:
            known[scaled] = _tree_inputs(data.matrix, categories, scaled)
        node, matrix = known[scaled].node, known[scaled].matrix.take(rows, axis=0)
    else:
        matrix = data.matrix.take(rows, axis=0)
        node = _dense_columns(matrix, weights, categories, scaled)
        matrix = run(node, matrix)
    if max(categories) <= FEW_CATEGORIES and not texts:
        return _Inputs(node, matrix)
    parts, blocks = [node] if node else [], [matrix]
    for slot, count in enumerate(categories):
        if count > FEW_CATEGORIES:
            lookup, cross_fitted = _target_encoding(data, rows, weights, slot)
            parts.append(chain(columns([slot]), lookup))
            blocks.append(cross_fitted)
    for slots in texts:
        lookup, inputs = encode_text(data, rows, weights, slots)
        parts.append(lookup)
        blocks.append(inputs)
    return _Inputs(concat(*parts), np.hstack(blocks))


def tree_slots(data: TrainingSet) -> Ints:
    """The slot behind each input of a tree, in a table without text."""
    counts = np.array(data.categories)
    return np.lexsort((counts > 0, counts > FEW_CATEGORIES))


def centre_and_spread(values: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Means and deviations along the rows. A column that is constant but for rounding gets 1."""
    centre = np.average(values, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(values - centre), axis=0, weights=weights))
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)


def too_fine_for_trees(values: Floats) -> Bools:
    """Whether each column varies so little that scikit-learn's trees would lose the differences.

    They round features to float32, and treat a difference under 1e-7, or a tiny variance, as zero.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    fine: Bools = (high > low) & (high - low < np.maximum(1e-3, 1e-4 * np.abs(high)))
    return fine


def _tree_inputs(matrix: Floats, categories: tuple[int, ...], scaled: bool) -> _Inputs:
    """Numbers as they are and categories by index, with an unseen category as missing."""
    numbers = [slot for slot, count in enumerate(categories) if count == 0]
    values = matrix[:, numbers] if any(categories) else matrix
    fine = too_fine_for_trees(values) & scaled
    parts = []
    if fine.any():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        widened = scale(np.where(fine, low, 0), np.where(fine, high - low, 1))
        parts.append(chain(columns(numbers), widened))
    elif not any(categories):
        return _Inputs(None, matrix)
    elif numbers:
        parts.append(columns(numbers))
    for slot, count in enumerate(categories):
        if 0 < count <= FEW_CATEGORIES:
            codes = np.arange(count, dtype=np.float64)
            lookup = encode(codes, np.zeros(count + 2, np.int64), [*codes, np.nan, np.nan], 1)
            parts.append(chain(columns([slot]), lookup))
    if not parts:
        return _Inputs(None, matrix[:, :0])
    node = concat(*parts)
    return _Inputs(node, run(node, matrix))


def _dense_columns(
    matrix: Floats, weights: Floats | None, categories: tuple[int, ...], scaled: bool
) -> Node:
    """Filled and scaled numbers, a flag for each that has gaps, and one-hot categories."""
    numbers = [slot for slot, count in enumerate(categories) if count == 0]
    parts = []
    if numbers:
        values = matrix[:, numbers]
        gaps = np.isnan(values)
        known = ~gaps if weights is None else ~gaps * weights[:, None]
        totals = known.sum(axis=0)
        means = np.nansum(values * known, axis=0) / np.where(totals > 0, totals, 1)
        steps = [impute(means)]
        if len(numbers) < len(categories):
            steps.insert(0, columns(numbers))
        if scaled:
            steps.append(scale(*centre_and_spread(np.where(gaps, means, values), weights)))
        parts.append(chain(*steps))
        if gaps.any():
            parts.append(chain(columns(np.array(numbers)[gaps.any(axis=0)]), link("isnan")))
    for slot, count in enumerate(categories):
        if count > 0:
            parts.append(
                chain(columns([slot]), _one_hot_commonest(matrix[:, slot], weights, count))
            )
    return parts[0] if len(parts) == 1 else concat(*parts)


def _one_hot_commonest(codes: Floats, weights: Floats | None, count: int) -> Node:
    """A column for each common category, and for gaps if any. Other values are all zeros."""
    gaps = np.isnan(codes)
    sizes = np.bincount(
        codes[~gaps].astype(np.int64), None if weights is None else weights[~gaps], count
    )
    kept = np.sort(np.argsort(-sizes, kind="stable")[:FEW_CATEGORIES])
    positions = [*range(len(kept)), -1, len(kept) if gaps.any() else -1]
    width = len(kept) + int(gaps.any())
    return encode(kept.astype(np.float64), positions, np.ones(len(positions)), width)


def _target_encoding(
    data: TrainingSet, rows: Ints, weights: Floats | None, slot: int
) -> tuple[Node, Floats]:
    """Each category's mean standardised target: the lookup to serve, and the column to fit on.

    The column is cross-fitted. If a row's own target counted in its category's mean, a member
    would trust an ID-like column above all others.
    """
    count = data.categories[slot]
    codes = np.nan_to_num(data.matrix[rows, slot], nan=count).astype(np.int64)
    response = data.targets[rows]
    if data.classes:
        response = _place_classes(codes, response.astype(np.int64))
    centre, spread = centre_and_spread(response, weights)
    response = (response - centre) / spread * (1.0 if weights is None else weights)

    folds = assign_folds(data, rows, _FOLDS, seed=slot)
    cells = folds * (count + 1) + codes
    sums = np.bincount(cells, response, _FOLDS * (count + 1)).reshape(_FOLDS, -1)
    sizes = np.bincount(cells, weights, sums.size).reshape(_FOLDS, -1)
    effects = sums.sum(axis=0) / (sizes.sum(axis=0) + _PRIOR_ROWS)
    without_fold = (sums.sum(axis=0) - sums) / (sizes.sum(axis=0) - sizes + _PRIOR_ROWS)

    seen = np.flatnonzero(sizes.sum(axis=0)[:count])
    values = np.concatenate([effects[seen], [0.0, effects[count]]])
    lookup = encode(seen.astype(np.float64), np.zeros(len(values), np.int64), values, 1)
    return lookup, without_fold[folds, codes][:, None]


def _place_classes(codes: Ints, labels: Ints) -> Floats:
    """Each row's class as a number: its place on the axis along which categories differ most."""
    table = coo_array((np.ones(len(codes)), (codes, labels))).tocsr()
    class_sizes = table.sum(axis=0)
    between = (table.T @ (table / np.maximum(table.sum(axis=1), 1)[:, None])).toarray()
    between -= np.outer(class_sizes, class_sizes) / len(codes)
    places: Floats = np.linalg.eigh(between)[1][:, -1]
    return places[labels]
