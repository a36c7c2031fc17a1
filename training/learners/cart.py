"""The decision tree of scikit-learn's usual settings, grown several times faster."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier

from ...arrays import Array, Floats
from .splitting import Limits, grow


class Cart(BaseEstimator):  # type: ignore[misc]
    """Splits by Gini impurity or squared error. The parameters mean what scikit-learn's do."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        name: DecisionTreeClassifier._parameter_constraints[name]
        for name in ("max_depth", "min_samples_split", "min_samples_leaf", "max_features")
    }
    class_count = 0
    """Set by the trainer: a leaf scores every class, even one that these rows lack."""

    def __init__(
        self,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        random_state: int = 0,
    ) -> None:
        self.max_depth, self.max_features = max_depth, max_features
        self.min_samples_split, self.min_samples_leaf = min_samples_split, min_samples_leaf
        self.random_state = random_state

    def fit(self, matrix: Floats, targets: Array, sample_weight: Floats | None = None) -> Self:
        rows, self.n_features_in_ = matrix.shape
        self.tree_ = grow(
            np.ascontiguousarray(matrix),
            targets.astype(np.float64),
            np.ones(rows) if sample_weight is None else sample_weight,
            self.class_count,
            self._limits(*matrix.shape),
            self.random_state,
        )
        return self

    def _limits(self, rows: int, width: int) -> Limits:
        def of_rows(limit: float) -> int:
            return min(limit if isinstance(limit, int) else math.ceil(limit * rows), rows + 1)

        columns = self.max_features or width
        if isinstance(columns, str):
            columns = int({"sqrt": math.sqrt, "log2": math.log2}[columns](width))
        elif not isinstance(columns, int):
            columns = int(columns * width)
        return Limits(
            min(self.max_depth or rows, rows),
            of_rows(self.min_samples_split),
            of_rows(self.min_samples_leaf),
            min(columns, width),
        )
