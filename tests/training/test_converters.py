"""A source library needs only a `Converter` and a line in the table."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge

from asamblea import InputError, engine
from asamblea.training import from_sklearn
from asamblea.training.convert import importer
from asamblea.training.convert.column_tracking import read_numbers
from asamblea.training.convert.converter import Converter, ModelInterface, Predictor

ROWS = np.arange(12.0).reshape(6, 2)


class RowSum(RegressorMixin, BaseEstimator):
    """Another library's model, which rounds to float32."""

    def fit(self, rows, targets):
        self.n_features_in_ = rows.shape[1]
        return self

    def predict(self, rows):
        return rows.sum(axis=1).astype(np.float32).astype(np.float64)


def compile_row_sum(model, context):
    read_numbers(context.columns, nan=False)
    return Predictor("row-sum", engine.affine(np.ones((model.n_features_in_, 1)), 0.0))


ROW_SUM = Converter(
    library="numpy",
    owns=lambda model: isinstance(model, RowSum),
    describe=lambda model: ModelInterface(None, model.n_features_in_, None, False),
    compile=compile_row_sum,
    ask=lambda model, rows: (None, model.predict(rows)[:, None]),
    tolerance=lambda node: 1e-6,
)


@pytest.mark.parametrize(
    ("estimator", "libraries"),
    [
        (RowSum(), {"numpy"}),
        (VotingRegressor([("sum", RowSum()), ("ridge", Ridge())]), {"numpy", "scikit-learn"}),
    ],
    ids=["alone", "as a member"],
)
def test_a_listed_library_is_imported_within_its_own_tolerance(estimator, libraries, monkeypatch):
    estimator.fit(ROWS, ROWS[:, 0])
    table = importer.CONVERTERS
    with pytest.raises(InputError, match="RowSum is not supported"):
        from_sklearn(estimator)

    monkeypatch.setattr(importer, "CONVERTERS", (ROW_SUM, *table))
    model = from_sklearn(estimator)
    np.testing.assert_allclose(model.predict(ROWS), estimator.predict(ROWS))
    assert set(model.provenance["libraries"]) == libraries

    strict = replace(ROW_SUM, tolerance=lambda node: 1e-12)
    monkeypatch.setattr(importer, "CONVERTERS", (strict, *table))
    with pytest.raises(InputError, match="differs from the original"):
        from_sklearn(estimator)
