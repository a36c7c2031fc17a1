"""Text columns: our held-out error beside that of TF-IDF with a linear model.

    python benchmarks/text.py DATA [--reviews FILE TEXT_COLUMN TARGET]...

DATA holds `special/tate.csv`. A file of reviews is a CSV file, of which two columns are read.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from asamblea.training import train


def baseline(rows: pd.DataFrame, target: str, texts: list[str], classify: bool):
    """TF-IDF of each text, other columns one-hot, and a penalty that is chosen on the rows."""
    others = [name for name in rows if name not in (target, *texts)]
    features = make_column_transformer(
        *((TfidfVectorizer(), name) for name in texts),
        (OneHotEncoder(handle_unknown="ignore"), others),
    )
    linear = (
        LogisticRegressionCV(
            Cs=[1, 10, 100], l1_ratios=[0], scoring="accuracy", use_legacy_attributes=False
        )
        if classify
        else RidgeCV([0.3, 1, 3, 10], cv=3)
    )
    return make_pipeline(features, linear).fit(rows, rows[target])


def compare(name: str, table: pd.DataFrame, target: str, texts: list[str], seconds: float) -> None:
    table = table.dropna(subset=target).fillna("")
    classify = table[target].nunique() <= 10
    answers = np.empty((2, len(table)), object)
    for fitted, held in KFold(3, shuffle=True, random_state=0).split(table):
        rows, new = table.iloc[fitted], table.iloc[held]
        model = train(rows, target, time_limit=seconds)
        answers[0, held] = model.answer(model.schema.encode(new).matrix).predictions
        answers[1, held] = baseline(rows, target, texts, classify).predict(new)
    truth = table[target].to_numpy()
    if classify:
        metric, (ours, theirs) = "error rate", (answers != truth).mean(axis=1)
    else:
        metric, (ours, theirs) = "RMSE", np.square(answers - truth).mean(axis=1) ** 0.5
    figures = f"{ours:.3f} | {theirs:.3f} | {ours / theirs:.2f}"
    print(f"| {name} | {len(table):,} | {metric} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--reviews", nargs=3, action="append", default=[])
    parser.add_argument("--time-limit", type=float, default=8)
    given = parser.parse_args()
    print("| Table | Rows | Error | Asamblea | TF-IDF, linear | Ratio |\n|---|--:|---|--:|--:|--:|")
    tate = pd.read_csv(given.data / "special" / "tate.csv")
    compare("tate", tate, "year", ["title", "medium"], given.time_limit)
    for file, text, target in given.reviews:
        table = pd.read_csv(file, usecols=[text, target])
        compare(Path(file).stem, table, target, [text], given.time_limit)


if __name__ == "__main__":
    main()
