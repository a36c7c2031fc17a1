"""The model that every server gets: 11 bagged trees on Digits."""

from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split


def fit(folder: Path) -> tuple[RandomForestClassifier, np.ndarray]:
    """Write `folder/model.joblib`; return the model, and 1,000 rows to send.

    A forest that tries every feature at each split is plain bagging, in the form that the peers
    run fastest. Rows whose two best classes tie are left out, as float32 may break a tie otherwise.
    """
    rows, targets = load_digits(return_X_y=True)
    train, _, labels, _ = train_test_split(rows, targets, test_size=0.2, random_state=0)
    forest = RandomForestClassifier(
        11, criterion="entropy", min_samples_split=9, max_features=None, random_state=0
    ).fit(train, labels)
    joblib.dump(forest, folder / "model.joblib")
    ranked = np.sort(forest.predict_proba(rows))
    clear = np.flatnonzero(ranked[:, -1] - ranked[:, -2] > 1e-3)[:1000]
    return forest, rows[clear]
