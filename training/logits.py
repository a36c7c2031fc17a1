"""Class probabilities as the softmax of a weighted sum of evidence, with no weight below zero."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from ..arrays import Floats, Ints

_STEPS = 30
_HALVINGS = 20
# In nats over all the rows: far less than any weight's standard error is worth.
_ENOUGH = 0.01


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logs


def fit_logits(
    evidence: Floats,
    labels: Ints,
    row_weights: Floats | None,
    prior: Floats,
    start: Floats | None = None,
) -> Floats:
    """The weights of the evidence (source × row × class) with the least log loss.

    They are drawn towards `prior` as by one row. Labels are smoothed, as Platt does, so that n rows
    without a mistake never claim an error rate far below 1/n. Newton's method finds the optimum.
    """
    sources, rows, classes = evidence.shape
    mass = (np.ones(rows) if row_weights is None else row_weights)[:, None]
    doubt = 0.5 / (rows + 1)
    wanted = mass * np.where(
        labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1)
    )
    flat = evidence.reshape(sources, -1)

    def measure(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax((weights @ flat).reshape(rows, classes))
        return 0.5 * np.square(weights - prior).sum() - np.vdot(wanted, logs), logs

    weights = prior if start is None else start
    loss, logs = measure(weights)
    for _ in range(_STEPS):
        shares = np.exp(logs)
        gradient = flat @ (mass * shares - wanted).ravel() + weights - prior
        centred = evidence - np.einsum("src,rc->sr", evidence, shares)[:, :, None]
        centred *= np.sqrt(mass * shares)
        spread = centred.reshape(sources, -1)
        root = np.linalg.cholesky(spread @ spread.T + np.eye(sources))
        goal = root.T @ weights - solve_triangular(root, gradient, lower=True)
        step = nnls(root.T, goal, maxiter=50 * sources)[0] - weights
        if -gradient @ step < _ENOUGH:
            break
        for _ in range(_HALVINGS):
            tried, logs = measure(weights + step)
            if tried < loss:
                break
            step /= 2
        weights, loss = weights + step, tried
    return weights
