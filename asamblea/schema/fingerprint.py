"""What recognises the rows that a model was trained on, in whatever form they are saved."""

import hashlib

import numpy as np

from ..arrays import Floats


def fingerprint(matrix: Floats, targets: Floats) -> str:
    """A digest of the encoded rows that have a target, in their order."""
    rows = ~np.isnan(targets)
    if not rows.all():
        matrix, targets = matrix[rows], targets[rows]
    digest = hashlib.sha256(matrix.data)
    digest.update(targets.data)
    return digest.hexdigest()
