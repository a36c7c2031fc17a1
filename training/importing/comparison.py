"""Whether a compiled model answers as its original does."""

import warnings
from typing import Any

import numpy as np
from joblib import parallel_config

from ... import engine
from ...arrays import Array, Floats
from ...ensemble import Rule
from ...errors import InputError
from ..compile.predictor import ARGMAX
from .ties import TOLERANCE, close, tied, walk

# scikit-learn's distances lose half their digits near zero, where inverse weights are largest.
WEIGHTED_TOLERANCE = 1e-6


def compare(original: Any, rows: Any, rule: Rule, matrix: Floats, place: str) -> int:
    """Refuse any difference that no tie explains, and count the rows where one does.

    `rows` and `matrix` hold the same rows, for the original and for the engine.
    """
    labels, scores = _ask(original, rows, place)
    weighted = any(node.params.get("weighted") for node, _ in walk(rule.scores))
    nodes = [rule.scores, rule.choice or engine.chain(rule.scores, ARGMAX)]
    our_scores, our_choices = engine.Program(nodes, matrix.shape[1])(matrix)

    checks = []
    if scores is not None:
        same = close(our_scores, scores, WEIGHTED_TOLERANCE if weighted else TOLERANCE)
        checks.append((nodes[0], our_scores, scores, same.all(axis=1)))
    if labels is not None:
        ours = original.classes_[our_choices[:, 0].astype(np.int64)]
        checks.append((nodes[1], ours, labels, ours == labels))

    excused = np.zeros(len(matrix), bool)
    for node, ours, theirs, same in checks:
        differing = np.flatnonzero(~same)
        wrong = differing[~tied(node, matrix[differing])]
        if len(wrong):
            ours, theirs = (np.squeeze(answers[wrong[0]]).tolist() for answers in (ours, theirs))
            raise InputError(
                f"not imported: the compiled model differs from the original on {len(wrong):,} "
                f"of {place} (row {wrong[0] + 1}: {ours!r} against {theirs!r})"
            )
        excused[differing] = True
    return int(excused.sum())


def _ask(original: Any, rows: Any, place: str) -> tuple[Array | None, Floats | None]:
    """The original's labels, and its probabilities or values, as far as it has them."""
    try:
        # In one thread a forest adds its trees in order, so that its ties fall the same each time.
        with warnings.catch_warnings(action="ignore"), parallel_config("sequential"):
            predictions = np.ravel(original.predict(rows))
            if not hasattr(original, "classes_"):
                return None, predictions[:, None]
            scores = original.predict_proba(rows) if hasattr(original, "predict_proba") else None
    except Exception as error:  # the original's own code, on rows that it has never met
        raise InputError(f"not imported: the original fails on {place}: {error}") from error
    return predictions, scores
