"""The kinds of member that a recipe can name. A new kind is one entry in `KINDS`."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from sklearn._loss.loss import HalfPoissonLoss
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import ThreadpoolController

from ...arrays import Array, Floats
from ...objective import Objective
from ..estimators.base import NodeEstimator
from ..estimators.blend import Blend
from ..estimators.cart import Cart
from ..estimators.discriminant import Discriminant
from ..estimators.gaussian_process import GaussianProcess
from ..estimators.mlp import Network
from ..estimators.splines import Splines

_Estimator = Any
View = Literal["tree", "dense"]


def _fit(estimator: _Estimator, matrix: Array, targets: Array, weights: Floats | None) -> None:
    estimator.fit(matrix, targets, **({} if weights is None else {"sample_weight": weights}))


def _fit_tree(tree: _Estimator, matrix: Array, targets: Array, weights: Floats | None) -> None:
    """Skips the input checks, which take longer than a small fit, unless they have work to do."""
    if isinstance(tree, Cart) or tree.criterion == "poisson" or np.isnan(matrix).any():
        _fit(tree, matrix, targets, weights)
    else:
        tree.fit(np.asfortranarray(matrix, dtype=np.float32), targets, weights, check_input=False)


def _fit_svm(svm: _Estimator, matrix: Array, targets: Array, weights: Floats | None) -> None:
    if weights is not None and svm.gamma == "scale":  # scikit-learn's own ignores the weights
        centre = np.average(matrix.mean(axis=1), weights=weights)
        variance = np.average(np.square(matrix - centre).mean(axis=1), weights=weights)
        svm.gamma = float(1 / (matrix.shape[1] * variance)) if variance else 1.0
    _fit(svm, matrix, targets, weights)


def _fit_neighbours(knn: _Estimator, matrix: Array, targets: Array, _: Floats | None) -> None:
    knn.set_params(n_neighbors=min(knn.n_neighbors, len(matrix))).fit(matrix, targets)


# liblinear has one random generator per process: two fits at once would draw each other's numbers.
_LIBLINEAR = threading.Lock()


def _fit_liblinear(svm: _Estimator, matrix: Array, targets: Array, weights: Floats | None) -> None:
    with _LIBLINEAR:
        _fit(svm, matrix, targets, weights)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _fit_boosting(model: _Estimator, matrix: Array, targets: Array, weights: Floats | None) -> None:
    """With early stopping, it keeps the steps that do best on the rows marked in `watched`."""
    watched, validation = getattr(model, "watched", None), {}
    model.early_stopping = watched is not None
    if watched is not None:
        validation = {"X_val": matrix[watched], "y_val": targets[watched]}
        matrix, targets = matrix[~watched], targets[~watched]
        if weights is not None:
            validation["sample_weight_val"], weights = weights[watched], weights[~watched]
    if (empty := np.isnan(matrix).all(axis=0)).any():  # scikit-learn cannot bin such a column
        matrix = np.where(empty, 0.0, matrix)
    with _openmp().limit(limits=1):  # OpenMP's limit holds only in the thread that set it
        model.fit(matrix, targets, weights, **validation)
    if validation:  # scikit-learn would also keep the steps after the best one
        del model._predictors[1 + int(model.validation_score_[1:].argmax()) :]


class _DampedPoissonLoss(HalfPoissonLoss):  # type: ignore[misc]
    """Poisson's loss, with steps of at most 2 in the logarithm, and the same optimum.

    Newton's step is target / prediction - 1, so one huge target sends its leaf to infinity.
    Taking the curvature as the mean of the two, rather than as the prediction, bounds it.
    """

    def gradient_hessian(self, *given: Any, **named: Any) -> tuple[Array, Array]:
        gradient, hessian = super().gradient_hessian(*given, **named)
        hessian -= gradient / 2
        return gradient, hessian


def _set_boosting_loss(model: _Estimator, objective: Objective) -> bool:
    if objective.is_poisson:
        model.set_params(loss=_DampedPoissonLoss())
    # Under a quantile loss scikit-learn refits each leaf, and that would break a constraint.
    elif model.monotonic_cst is None:
        model.set_params(loss="quantile", quantile=objective.level)
    return bool(model.loss != "squared_error")


def _set_own_loss(estimator: _Estimator, objective: Objective) -> bool:
    estimator.objective = objective
    return True


@dataclass(frozen=True)
class MemberKind:
    """How to make and fit one kind of member."""

    classifier: Callable[[], _Estimator]
    regressor: Callable[[], _Estimator]
    view: View
    """A "tree" takes numbers and gaps as they are; "dense" needs them filled, scaled, one-hot."""
    fit: Callable[[_Estimator, Array, Array, Floats | None], None] = _fit
    takes_weights: bool = True
    """Whether `fit` takes `sample_weight`. If not, rows are resampled by their weights."""
    gives_margins: bool = False
    softened: bool = False
    """Whether its margins go through a softmax, as they would in any pool with probabilities."""
    max_rows: int | None = None
    """The default cap on a member's sample, for kinds whose cost grows faster than their rows."""
    max_classes: int | None = None
    quick: type[Cart] | None = None
    """A faster estimator of our own, which takes over wherever the parameters suit it."""
    set_loss: Callable[[_Estimator, Objective], bool] | None = None
    """Gives a regressor a quantile or Poisson loss, and says whether it took it."""
    can_be_monotone: bool = False
    """Whether it keeps the constraints in its `monotonic_cst`."""
    averages: bool = False
    """Whether it only averages targets, and so never predicts past their range."""

    def check(self, classify: bool, params: Mapping[str, Any]) -> None:
        """Raises a ValueError for an unknown parameter, or for a value out of its range."""
        estimator = (self.classifier if classify else self.regressor)().set_params(**params)
        if isinstance(estimator, NodeEstimator):
            estimator.check_params()
            return
        # scikit-learn checks parameters only in `fit`, before it looks at the rows. Its error for
        # a bad one is also a TypeError, and its error for the missing rows is not.
        try:
            estimator.fit(np.empty((0, 1)), np.empty(0))
        except ValueError as error:
            if isinstance(error, TypeError):
                raise

    def build(self, classify: bool, params: Mapping[str, Any], seed: int) -> _Estimator:
        if self.quick and self.quick.suits(params):
            return self.quick(**params, random_state=seed)
        estimator = self.classifier() if classify else self.regressor()
        if hasattr(estimator, "random_state"):
            estimator.random_state = seed
        for name, value in params.items():  # they were checked once, by `check`
            setattr(estimator, name, value)
        return estimator


# Unscaled features can keep libsvm's solver going for hours; scaled ones need far fewer steps.
_SVM_STEPS = 2_000_000

KINDS: dict[str, MemberKind] = {
    "tree": MemberKind(
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        "tree",
        fit=_fit_tree,
        quick=Cart,
        can_be_monotone=True,
        averages=True,
    ),
    "svm": MemberKind(
        partial(SVC, max_iter=_SVM_STEPS),
        partial(SVR, max_iter=_SVM_STEPS),
        "dense",
        fit=_fit_svm,
        gives_margins=True,
        max_rows=10_000,
        max_classes=200,  # one machine for each pair of classes
    ),
    "linear-svm": MemberKind(LinearSVC, LinearSVR, "dense", fit=_fit_liblinear, gives_margins=True),
    "linear": MemberKind(partial(LogisticRegression, max_iter=300), Ridge, "dense"),
    "knn": MemberKind(
        # The engine does the searching, so scikit-learn need not build an index.
        partial(KNeighborsClassifier, algorithm="brute"),
        partial(KNeighborsRegressor, algorithm="brute"),
        "dense",
        fit=_fit_neighbours,
        takes_weights=False,
        max_rows=50_000,
        averages=True,
    ),
    "forest": MemberKind(
        partial(RandomForestClassifier, n_jobs=1),
        partial(RandomForestRegressor, n_jobs=1),
        "tree",
        can_be_monotone=True,
        averages=True,
    ),
    "extra-trees": MemberKind(
        partial(ExtraTreesClassifier, n_jobs=1),
        partial(ExtraTreesRegressor, n_jobs=1),
        "tree",
        can_be_monotone=True,
        averages=True,
    ),
    "boosting": MemberKind(
        partial(HistGradientBoostingClassifier, early_stopping=False),
        partial(HistGradientBoostingRegressor, early_stopping=False),
        "tree",
        fit=_fit_boosting,
        set_loss=_set_boosting_loss,
        can_be_monotone=True,
    ),
    "splines": MemberKind(
        Splines, Splines, "dense", max_rows=200_000, set_loss=_set_own_loss, can_be_monotone=True
    ),
    "network": MemberKind(Network, Network, "dense", max_rows=200_000, set_loss=_set_own_loss),
    "gaussian-process": MemberKind(
        GaussianProcess, GaussianProcess, "dense", takes_weights=False, max_rows=30_000
    ),
    "discriminant": MemberKind(Discriminant, Discriminant, "dense", max_rows=200_000),
    "blend": MemberKind(Blend, Blend, "tree", can_be_monotone=True),
}
KINDS["soft-svm"] = replace(KINDS["svm"], gives_margins=False, softened=True)
