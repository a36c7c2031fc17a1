"""Whether a compiled model answers as its original does."""

import warnings
from typing import Any

import numpy as np
from joblib import parallel_config

from ... import engine
from ...arrays import Array, Floats
from ...engine import Node
from ...ensemble import Rule
from ...errors import InputError
from ..compile.predictor import ARGMAX
from .ties import TOLERANCE, close, tied, walk

# scikit-learn's distances lose half their digits near zero, where inverse weights are largest.
WEIGHTED_TOLERANCE = 1e-6
_ROUNDING = 1e-4


def compare(original: Any, rows: Any, rule: Rule, matrix: Floats, place: str) -> int:
    """Refuse any difference that no tie explains, and count the rows where one does.

    `rows` and `matrix` hold the same rows, for the original and for the engine.
    """
    labels, scores = _ask(original, rows, place)
    weighted = any(node.params.get("weighted") for node, _ in walk(rule.scores))
    nodes = [rule.scores, rule.choice or engine.chain(rule.scores, ARGMAX)]
    our_scores, our_choices = engine.Program(nodes, matrix.shape[1])(matrix)

    checks: list[tuple[Node, Array, Array, Array]] = []
    if scores is not None:
        same = close(our_scores, scores, WEIGHTED_TOLERANCE if weighted else TOLERANCE)
        checks.append((nodes[0], our_scores, scores, np.asarray(same.all(axis=1))))
    if labels is not None:
        ours = original.classes_[our_choices[:, 0].astype(np.int64)]
        checks.append((nodes[1], ours, labels, ours == labels))

    excused = np.zeros(len(matrix), bool)
    for node, ours, theirs, equal in checks:
        differing = np.flatnonzero(~equal)
        wrong = differing[~tied(node, matrix[differing])]
        if len(wrong):
            raise InputError(_describe(ours, theirs, wrong, place))
        excused[differing] = True
    return int(excused.sum())


def _describe(ours: Array, theirs: Array, wrong: Array, place: str) -> str:
    first = [np.squeeze(answers[wrong[0]]).tolist() for answers in (ours, theirs)]
    message = (
        f"not imported: the compiled model differs from the original on {len(wrong):,} of {place} "
        f"(row {wrong[0] + 1}: {first[0]!r} against {first[1]!r})"
    )
    if ours.ndim == 2 and close(ours[wrong], theirs[wrong], _ROUNDING).all():
        message += (
            ". So small a difference is the original's rounding, which grows when it computes in "
            "float32 or on unscaled features. Fit it on scaled float64 data"
        )
    return message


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
