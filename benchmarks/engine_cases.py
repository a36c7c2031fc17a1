"""The models of the engine benchmark, as the scikit-learn estimators that every side starts from.

Bagged trees are given as a random forest over all features, which is the peers' fastest form.
"""

from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC


def _digits(_: Path):
    return load_digits(return_X_y=True)


def _diabetes(_: Path):
    return load_diabetes(return_X_y=True)


def _friedman(_: Path):
    return make_friedman1(62_500, noise=1.0, random_state=0)


def _numbers(file: str, target: str):
    def read(folder: Path):
        table = pd.read_csv(folder / file).dropna()
        targets = table.pop(target).to_numpy()
        return table.select_dtypes("number").to_numpy(float), targets

    return read


def _churn(folder: Path):
    pd.set_option("future.infer_string", False)  # Arrow strings would not load without pyarrow
    table = pd.read_csv(folder / "telco_churn.csv", na_values=" ").drop(columns="customerID")
    targets = table.pop("Churn").to_numpy()
    return table.astype({"SeniorCitizen": str, "tenure": float}), targets


def _stack():
    members = [(f"knn{k}", KNeighborsRegressor(k)) for k in (7, 9)]
    return StackingRegressor(members, make_pipeline(StandardScaler(), SVR(kernel="poly", degree=2)))


def _pipeline():
    numbers = ["tenure", "MonthlyCharges", "TotalCharges"]
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(prepare, RandomForestClassifier(100, min_samples_leaf=5, random_state=0))


_ALL = {"max_features": None, "random_state": 0}
_housing = _numbers("california_housing.csv", "median_house_value")

# name: (title, reader of the table, estimator)
CASES = {
    "trees-11": (
        "11 shallow trees, Digits",
        _digits,
        RandomForestClassifier(11, criterion="entropy", min_samples_split=9, **_ALL),
    ),
    "trees-500": (
        "500 shallow trees, Diabetes",
        _diabetes,
        RandomForestRegressor(500, min_samples_split=9, **_ALL),
    ),
    "deep": ("100 deep trees, housing", _housing, RandomForestRegressor(100, **_ALL)),
    "classes-26": (
        "30 trees, 26 letters",
        _numbers("letter_recognition.csv", "letter"),
        RandomForestClassifier(30, **_ALL),
    ),
    "boosted": (
        "300 boosted trees, housing",
        _housing,
        HistGradientBoostingRegressor(max_iter=300, early_stopping=False, random_state=0),
    ),
    "linear-svms": (
        "11 linear SVMs, Digits",
        _digits,
        BaggingClassifier(LinearSVC(dual=False), 11, random_state=0),
    ),
    "kernel-svcs": ("11 RBF SVCs, Digits", _digits, BaggingClassifier(SVC(), 11, random_state=0)),
    "kernel-svrs": (
        "11 RBF SVRs, concrete",
        _numbers("concrete.csv", "strength"),
        make_pipeline(StandardScaler(), BaggingRegressor(SVR(C=100), 11, random_state=0)),
    ),
    "stack": ("KNN→SVR, Diabetes", _diabetes, _stack()),
    "stack-large": ("KNN→SVR, 50,000 rows", _friedman, _stack()),
    "pipeline": ("Mixed-type pipeline, churn", _churn, _pipeline()),
}
