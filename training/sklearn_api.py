"""`train` as scikit-learn estimators, for `cross_val_score`, pipelines and parameter searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Array, Floats
from ..errors import InputError
from ..io.dataframes import as_cells, frame_table
from ..io.table import Table, match_names
from ..schema.schema import Task
from .recipe import RuleName
from .trainer import train


@dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Each field is the option of `train` that has its name."""

    recipe: str | Path | dict[str, Any] = "auto"
    members: int | None = None
    rule: RuleName | None = None
    metric: str | None = None
    monotone: Mapping[str, str] | None = None
    drop: str | Sequence[str] | None = None
    keep: str | Sequence[str] | None = None
    types: Mapping[str, str] | None = None
    missing: str | Sequence[str | float] | None = None
    group: str | None = None
    time: str | None = None
    time_limit: float | None = None
    latency: float | None = None
    seed: int = 0
    jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, rows: Any, targets: Any, sample_weight: Any, task: Task) -> Array:
        """Sets `model_`, and gives the targets as an array."""
        if targets is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        table, name = self._table(rows, fitting=True), getattr(targets, "name", None)
        dtype = None if task == "classification" else np.float64
        values = column_or_1d(
            check_array(targets, ensure_2d=False, dtype=dtype, input_name="y"), warn=True
        )
        check_consistent_length(range(len(table)), values)
        if task == "classification":
            check_classification_targets(values)
            if len(np.unique(values)) < 2:
                raise InputError("y has only one class, so there is nothing to learn")

        options = self.get_params(deep=False)
        # Nothing is guessed about the target, or about an array's columns.
        numbers = () if hasattr(rows, "columns") else table.names
        table, target = _with_column(
            table, name if isinstance(name, str) and name else "target", values
        )
        stated = {target: "number"} if task == "regression" else {}
        options["types"] = dict.fromkeys(numbers, "number") | stated | dict(self.types or {})
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if weights.shape != values.shape or not weights.any():
                raise InputError("sample_weight needs one number for each row, and not all zero")
            table, options["weight"] = _with_column(table, "sample_weight", weights)
        self.model_ = train(table, target, task=task, **options)
        return np.asarray(values)

    def _table(self, rows: Any, fitting: bool = False) -> Table:
        """A frame keeps its names and types. An array holds numbers, in columns x0, x1, ..."""
        if not fitting:
            check_is_fitted(self)
        is_frame = hasattr(rows, "columns")
        if is_frame and (table := frame_table(rows)) is not None:
            validate_data(self, rows, reset=fitting, skip_check_array=True)
        else:
            least = 2 if fitting else 1
            matrix = validate_data(
                self, rows, reset=fitting, ensure_all_finite="allow-nan", ensure_min_samples=least
            )
            names = tuple(f"x{at}" for at in range(matrix.shape[1]))
            table = Table(names, [as_cells(column) for column in matrix.T], len(matrix))
        if fitting:
            self._names = table.names
        # As in scikit-learn, columns without names are matched by position.
        named = is_frame and hasattr(self, "feature_names_in_")
        return table if named else replace(table, names=self._names[: len(table.names)])


@dataclass(eq=False, repr=False, kw_only=True)
class AsambleaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn classifier whose parameters are options of `train`.

    It takes a frame, with its text, dates and gaps, or an array of numbers.

    Attributes:
        model_: The fitted `Model`, with its report, label sets and `save`.
        classes_: The labels, in the order of the columns of `predict_proba`.

    Example:
        >>> cross_val_score(AsambleaClassifier(recipe="bagged-trees"), X, y, scoring="roc_auc")
    """

    positive: Any = None
    threshold: float | None = None
    cost_ratio: float | None = None
    balanced: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_ = np.unique(self._fit(X, y, sample_weight, "classification"))
        self._codes = self.model_.schema.target.encode(self.classes_)
        if not np.array_equal(np.sort(self._codes), np.arange(len(self.classes_))):
            raise InputError(
                f"the labels {self.classes_.tolist()!r:.200} cannot all be told apart: "
                "respell those that mean missing, or that differ only in case or spaces"
            )
        return self

    def predict(self, X: Any) -> Array:
        table = self._table(X)
        codes = self.model_.schema.target.encode(self.model_.predict(table))
        return np.asarray(self.classes_[np.argsort(self._codes)][codes.astype(np.int64)])

    def predict_proba(self, X: Any) -> Floats:
        table = self._table(X)
        return self.model_.predict_proba(table)[:, self._codes.astype(np.int64)]


@dataclass(eq=False, repr=False, kw_only=True)
class AsambleaRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn regressor whose parameters are options of `train`.

    It takes a frame, with its text, dates and gaps, or an array of numbers.

    Attributes:
        model_: The fitted `Model`, with its report, intervals and `save`.

    Example:
        >>> AsambleaRegressor(recipe="bagged-trees", quantile=0.9).fit(X, y).predict(X)
    """

    quantile: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, sample_weight, "regression")
        return self

    def predict(self, X: Any) -> Array:
        table = self._table(X)
        return self.model_.predict(table)


def _with_column(table: Table, name: str, values: Array) -> tuple[Table, str]:
    """The table with one more column, and the name that it got, which no feature has."""
    while match_names([name], table.names)[0]:
        name += "2"
    columns = [*table.columns, as_cells(values)]
    return replace(table, names=(*table.names, name), columns=columns), name
