"""The decision tree of scikit-learn's usual settings, grown several times faster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays import Array, Floats
from .splitting import Limits, grow

_SETTINGS = {"max_depth", "min_samples_split", "min_samples_leaf", "max_features"}
# Every column is kept sorted, drawn or not. Where few are drawn, sorting just those is quicker.
_LEAST_SHARE = 0.25


@dataclass
class Cart:
    """Splits by Gini impurity or squared error. The parameters mean what scikit-learn's do."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_features: float = 1.0
    random_state: int = 0
    class_count: int = 0
    """Set by the trainer: a leaf scores every class, even one that these rows lack."""

    @staticmethod
    def suits(params: Mapping[str, Any]) -> bool:
        share = params.get("max_features", 1.0)
        return params.keys() <= _SETTINGS and isinstance(share, float) and share >= _LEAST_SHARE

    def fit(self, matrix: Floats, targets: Array, sample_weight: Floats | None = None) -> Self:
        rows, self.n_features_in_ = matrix.shape

        def of_rows(limit: float) -> int:
            return min(limit if isinstance(limit, int) else math.ceil(limit * rows), rows + 1)

        limits = Limits(
            min(self.max_depth or rows, rows),
            of_rows(self.min_samples_split),
            of_rows(self.min_samples_leaf),
            int(self.max_features * self.n_features_in_),
        )
        weights = np.ones(rows) if sample_weight is None else sample_weight
        matrix, values = np.ascontiguousarray(matrix), targets.astype(np.float64)
        self.tree_ = grow(matrix, values, weights, self.class_count, limits, self.random_state)
        return self
