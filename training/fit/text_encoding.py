"""A text column as a few inputs of a member: a flag for each choice, or a linear model's scores."""

import threading
from collections.abc import Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from ...arrays import Floats, Ints
from ...engine import Node, chain, columns, run, word_sum
from ..data.splits import assign_folds
from ..data.training_set import TrainingSet

_MOST_FLAGS = 64
_MOST_SCORES = 16
_FOLDS = 5
_PENALTIES = np.array([0.3, 1.0, 3.0, 10.0])
_STEPS = 20

# The candidates of a search are fitted on the same few folds, so the latest results are kept.
_RECENT: WeakKeyDictionary[TrainingSet, dict[int, tuple[Node, Floats]]] = WeakKeyDictionary()
_MOST_KEPT = 32
_LOCK = threading.Lock()


def encode_text(
    data: TrainingSet, rows: Ints, weights: Floats | None, slots: list[int]
) -> tuple[Node, Floats]:
    """The node to serve, and the columns to fit on."""
    key = hash((slots[0], rows.tobytes(), None if weights is None else weights.tobytes()))
    if found := _RECENT.get(data, {}).get(key):
        return found
    codes, size = data.matrix[rows[:, None], slots], data.categories[slots[0]]
    if size <= _MOST_FLAGS:
        node = word_sum(np.eye(size), np.zeros(size))
        inputs = run(node, codes)
    else:
        counts = np.ones(len(rows)) if weights is None else weights
        node, inputs = _scores(data, rows, counts, codes, size)
    found = chain(columns(slots), node), inputs
    with _LOCK:
        recent = _RECENT.setdefault(data, {})
        recent[key] = found
        if len(recent) > _MOST_KEPT:
            del recent[next(iter(recent))]
    return found


def _scores(
    data: TrainingSet, rows: Ints, counts: Floats, codes: Floats, size: int
) -> tuple[Node, Floats]:
    """A ridge regression of the target on TF-IDF, cross-fitted as a target encoding is."""
    present = codes < size
    owners, words = present.nonzero()[0], codes[present].astype(np.int64)
    seen = np.bincount(words, minlength=size)
    idf = np.where(seen > 0, np.log((1 + len(rows)) / (1 + seen)) + 1, 0.0)
    norms = np.sqrt(np.bincount(owners, idf[words] ** 2, len(rows)))
    tfidf = csr_array((idf[words] / norms[owners], (owners, words)), shape=(len(rows), size))

    response = data.targets[rows, None]
    if data.classes:
        response = (response == np.arange(data.classes == 2, data.classes)) * 1.0
    response = response - np.average(response, axis=0, weights=counts)
    if response.shape[1] > _MOST_SCORES:  # keep the contrasts of classes that the words show best
        sums = tfidf.T @ response
        response = response @ np.linalg.eigh(sums.T @ sums)[1][:, -_MOST_SCORES:]
    response /= response.std() or 1.0

    folds = assign_folds(data, rows, _FOLDS, seed=0)
    trials = _ridges(tfidf, response, [(counts * (folds > 0), penalty) for penalty in _PENALTIES])
    errors = [(counts * (folds == 0)) @ np.square(tfidf @ fit - response) for fit in trials]
    penalty = _PENALTIES[np.sum(errors, axis=1).argmin()]
    held = [folds == fold for fold in np.unique(folds)]
    problems = [(counts, penalty), *((counts * ~part, penalty) for part in held)]
    whole, *fits = _ridges(tfidf, response, problems)
    scores = np.zeros_like(response)
    for part, fit in zip(held, fits, strict=True):
        scores[part] = (tfidf @ fit)[part]
    spread = max(scores.std(), 0.05)
    return word_sum(whole * idf[:, None] / spread, idf**2), scores / spread


def _ridges(
    matrix: csr_array, response: Floats, problems: list[tuple[Floats, float]]
) -> Iterator[Floats]:
    """A fit for each pair of row weights and penalty. A few share each pass over the words."""
    outputs = response.shape[1]
    together = _MOST_SCORES // outputs
    for start in range(0, len(problems), together):
        counts, penalties = zip(*problems[start : start + together], strict=True)
        fits = _solve(
            matrix,
            np.tile(response, len(counts)),
            np.column_stack(counts).repeat(outputs, axis=1),
            np.repeat(penalties, outputs),
        )
        yield from np.hsplit(fits, len(counts))


def _solve(matrix: csr_array, response: Floats, counts: Floats, penalties: Floats) -> Floats:
    """Conjugate gradients for all columns at once; scikit-learn's would take them one by one."""
    transposed, dots = matrix.T, partial(np.einsum, "ij,ij->j")
    direction = residual = transposed @ (counts * response)
    fit: Floats = np.zeros_like(residual)
    square = dots(residual, residual) + 1e-300
    for _ in range(_STEPS):
        image = transposed @ (counts * (matrix @ direction)) + penalties * direction
        step = square / (dots(direction, image) + 1e-200)
        fit += step * direction
        residual = residual - step * image
        before, square = square, dots(residual, residual) + 1e-300
        direction = residual + square / before * direction
    return fit
