"""Generated scikit-learn estimators, and tables to fit them on."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from threadpoolctl import threadpool_limits

seeds = st.integers(0, 2**16)
KERNELS = ("rbf", "linear", "poly", "sigmoid")


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # shrinking would refit for minutes
        suppress_health_check=list(HealthCheck),
    )


def made(kind, **choices):
    """The estimator with each parameter drawn from a strategy or a list, or else as given."""

    def strategy(choice):
        if isinstance(choice, st.SearchStrategy):
            return choice
        return st.sampled_from(choice) if isinstance(choice, list) else st.just(choice)

    if "random_state" in kind._get_param_names():
        choices["random_state"] = seeds
    return st.builds(kind, **{name: strategy(choice) for name, choice in choices.items()})


def fit(estimator, rows, targets):
    with warnings.catch_warnings(action="ignore"):  # few iterations, on purpose
        return estimator.fit(rows, targets)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On tables this small, OpenMP's threads only wait for each other."""
    with threadpool_limits(1):
        yield


_TREE = {"max_depth": [None, 1, 3], "min_samples_leaf": [1, 4]}
_FOREST = {"n_estimators": [1, 4], **_TREE}
_KERNEL = {"kernel": list(KERNELS), "degree": [2, 3], "coef0": [0.0, 0.5]}
_KNN = {"n_neighbors": [1, 4], "weights": ["uniform", "distance"], "p": [1, 2]}
_NETWORK = {
    "hidden_layer_sizes": [(5,), (4, 3)],
    "activation": ["relu", "tanh", "logistic", "identity"],
    "max_iter": 5,
}
_HISTOGRAM = {"max_iter": 4, "min_samples_leaf": 4}

CLASSIFIERS = {
    "tree": made(tree.DecisionTreeClassifier, class_weight=[None, "balanced"], **_TREE),
    "extra-tree": made(tree.ExtraTreeClassifier, **_TREE),
    "forest": made(ensemble.RandomForestClassifier, **_FOREST),
    "extra-trees": made(ensemble.ExtraTreesClassifier, **_FOREST),
    "boosting": made(ensemble.GradientBoostingClassifier, n_estimators=3, init=[None, "zero"]),
    "histogram": made(ensemble.HistGradientBoostingClassifier, **_HISTOGRAM),
    "logistic": made(linear_model.LogisticRegression, fit_intercept=[True, False]),
    "ridge": made(linear_model.RidgeClassifier, fit_intercept=[True, False]),
    "sgd": made(
        linear_model.SGDClassifier, loss=["hinge", "log_loss", "modified_huber"], alpha=0.1
    ),
    "linear-svm": made(svm.LinearSVC, fit_intercept=[True, False]),
    "svc": made(svm.SVC, break_ties=[False, True], max_iter=5000, **_KERNEL),
    "platt-svc": made(svm.SVC, probability=True, max_iter=5000, **_KERNEL),
    "nu-svc": made(svm.NuSVC, nu=0.2, decision_function_shape=["ovr", "ovo"], max_iter=5000),
    "knn": made(neighbors.KNeighborsClassifier, **_KNN),
    "network": made(neural_network.MLPClassifier, **_NETWORK),
    "calibrated": made(
        CalibratedClassifierCV,
        estimator=made(svm.SVC) | made(ensemble.RandomForestClassifier, n_estimators=3),
        method=["sigmoid", "isotonic"],
        ensemble=[True, False],
        cv=2,
    ),
}
REGRESSORS = {
    "tree": made(tree.DecisionTreeRegressor, **_TREE),
    "extra-tree": made(tree.ExtraTreeRegressor, **_TREE),
    "forest": made(ensemble.RandomForestRegressor, **_FOREST),
    "extra-trees": made(ensemble.ExtraTreesRegressor, **_FOREST),
    "boosting": made(
        ensemble.GradientBoostingRegressor,
        n_estimators=3,
        loss=["squared_error", "absolute_error", "huber", "quantile"],
    ),
    "histogram": made(
        ensemble.HistGradientBoostingRegressor,
        loss=["squared_error", "absolute_error", "poisson", "gamma"],
        **_HISTOGRAM,
    ),
    "linear": made(linear_model.LinearRegression, fit_intercept=[True, False])
    | made(linear_model.Ridge)
    | made(linear_model.Lasso, alpha=0.01)
    | made(linear_model.BayesianRidge),
    "generalised": made(linear_model.TweedieRegressor, power=[0, 1.5]),
    "linear-svm": made(svm.LinearSVR),
    "svr": made(svm.SVR, epsilon=[0.1, 100.0], max_iter=5000, **_KERNEL),
    "nu-svr": made(svm.NuSVR, max_iter=5000, **_KERNEL),
    "knn": made(neighbors.KNeighborsRegressor, **_KNN),
    "network": made(neural_network.MLPRegressor, loss=["squared_error", "poisson"], **_NETWORK),
    "scaled-target": made(
        TransformedTargetRegressor,
        regressor=made(svm.SVR),
        transformer=made(StandardScaler) | made(MinMaxScaler),
    ),
    "log-target": made(TransformedTargetRegressor, func=np.log1p, inverse_func=np.expm1),
}
CONSTANTS = {
    True: made(DummyClassifier, strategy=["prior", "most_frequent"]),
    False: made(DummyRegressor, strategy=["mean", "median"]),
}


def numbers(seed, classes, rows=90):
    """Five columns; class indices, or positive values when `classes` is 0."""
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(rows, 5))
    signal = matrix[:, 0] - matrix[:, 1] * matrix[:, 2] + generator.normal(size=rows) / 2
    return matrix, _targets(signal, classes)


def customers(seed, classes, rows=120):
    """A frame with text, numbers, coded categories and gaps, and its targets as text or values."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"c{number}" for number in range(rows)],
            "age": generator.normal(40, 12, rows),
            "plan": generator.choice(["Yes", "yes", " YES ", "NA"], rows),
            "income": generator.lognormal(10, 1, rows),
            "city": generator.choice(["né", "a,b", "01", "1", "x"], rows, p=[.4, .3, .2, .06, .04]),
            "floor": generator.choice([1, 2, 30], rows),
            "member": generator.random(rows) < 0.5,
        }
    )  # fmt: skip
    signal = frame.age / 12 + (frame.plan == "yes") - (frame.city == "01") + frame.member
    for name in ("age", "city"):
        frame.loc[generator.random(rows) < 0.1, name] = np.nan
    targets = _targets(signal.to_numpy() + generator.normal(size=rows) / 2, classes)
    return frame, np.array(["ant", "bee", "cat", "né"])[targets] if classes else targets


def _targets(signal, classes):
    if not classes:
        return signal - signal.min() + 1
    return signal.argsort().argsort() * classes // len(signal)


def assert_close(ours, theirs, estimator):
    """Within 1e-9 of the larger of 1 and the score, or 1e-6 for distance-weighted neighbours."""
    tolerance = 1e-6 if "'distance'" in repr(estimator.get_params()) else 1e-9
    assert ours.shape == theirs.shape
    assert (np.abs(ours - theirs) <= tolerance * np.maximum(1, np.abs(theirs))).all()
