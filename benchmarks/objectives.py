"""`auto` with a metric or quantile, beside LightGBM with that objective and early stopping.

    python benchmarks/objectives.py --data FOLDER [--table NAME]... [--time-limit 10]

FOLDER and the splits are those of accuracy.py. Two classes are judged by ROC AUC. Numbers are
judged by MAE, by Poisson deviance if none is negative, and by the loss of the 0.9 quantile.
LightGBM has a learning rate of 0.05. It finds its number of trees by stopping early on a fifth of
the training rows, and is then refitted on all of them.
"""

import json
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import lightgbm
import numpy as np
import pandas as pd
from accuracy_splits import MOST_ROWS, Split, make_split
from sklearn import metrics
from sklearn.model_selection import train_test_split

from asamblea import InputWarning
from asamblea.io.files import read_table
from asamblea.training import train

# For each goal: our options, LightGBM's parameters, and the score.
GOALS = {
    "ROC AUC": (
        {"metric": "roc_auc"},
        {"objective": "binary", "metric": "auc"},
        metrics.roc_auc_score,
    ),
    "MAE": ({"metric": "mae"}, {"objective": "l1"}, metrics.mean_absolute_error),
    "Poisson deviance": (
        {"metric": "poisson_deviance"},
        {"objective": "poisson"},
        metrics.mean_poisson_deviance,
    ),
    "0.9 quantile loss": (
        {"quantile": 0.9},
        {"objective": "quantile", "alpha": 0.9},
        partial(metrics.mean_pinball_loss, alpha=0.9),
    ),
}


def run_lightgbm(split: Split, params: dict, jobs: int) -> np.ndarray:
    table = split.cleaned()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    rows = table.drop(columns=split.entry["target"])
    rows.columns = [f"x{at}" for at in range(rows.shape[1])]
    known, truth = split.parts["train"], targets(split)
    classes = truth[known] if params["objective"] == "binary" else None
    fit, stop = train_test_split(known, test_size=0.2, random_state=0, stratify=classes)
    fit, stop, whole = (lightgbm.Dataset(rows.loc[at], truth[at]) for at in (fit, stop, known))
    params = params | {"learning_rate": 0.05, "num_threads": jobs, "verbose": -1}
    stopping = lightgbm.early_stopping(100, verbose=False)
    trees = lightgbm.train(params, fit, 5000, [stop], callbacks=[stopping]).best_iteration
    return lightgbm.train(params, whole, trees).predict(rows.loc[split.parts["test"]])


def run_auto(split: Split, options: dict, jobs: int, limit: float) -> np.ndarray:
    target, task = split.entry["target"], split.entry["task"]
    with tempfile.TemporaryDirectory() as name:
        split.write_raw(folder := Path(name))
        model = train(
            folder / "train.csv", target, task=task, time_limit=limit, jobs=jobs, **options
        )
        rows = read_table(folder / "test.csv")
        return model.predict_proba(rows)[:, 1] if model.classes else model.predict(rows)


def targets(split: Split) -> pd.Series:
    """Numbers, or 1 for the higher of two labels."""
    column = split.cleaned()[split.entry["target"]]
    return column if split.entry["task"] == "regression" else (column == column.max()) * 1


def goals_for(split: Split) -> list[str]:
    if split.entry["task"] == "classification":
        return ["ROC AUC"] if split.cells[split.entry["target"]].nunique() == 2 else []
    return ["MAE", *["Poisson deviance"] * bool(targets(split).min() >= 0), "0.9 quantile loss"]


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--table", "tables", multiple=True, help="[default: all]")
@click.option("--split", "seeds", multiple=True, type=int, default=(0,), show_default=True)
@click.option("--time-limit", default=10.0, show_default=True)
@click.option("--rows", default=MOST_ROWS, show_default=True, help="The most rows of a table.")
@click.option("--jobs", default=2, show_default=True)
def main(
    data: Path,
    tables: tuple[str, ...],
    seeds: tuple[int, ...],
    time_limit: float,
    rows: int,
    jobs: int,
) -> None:
    warnings.simplefilter("ignore", InputWarning)
    print("| Table | Metric | auto | LightGBM | auto's gain |\n|---|---|--:|--:|--:|")
    for entry in json.loads((data / "manifest.json").read_text()):
        if tables and entry["name"] not in tables:
            continue
        splits = [make_split(data, entry, seed, rows) for seed in seeds]
        for goal in goals_for(splits[0]):
            options, params, score = GOALS[goal]
            runs = (
                partial(run_auto, options=options, limit=time_limit),
                partial(run_lightgbm, params=params),
            )
            ours, theirs = (
                fmean(score(targets(one)[one.parts["test"]], run(one, jobs=jobs)) for one in splits)
                for run in runs
            )
            gain = (ours / theirs - 1) * (1 if goal == "ROC AUC" else -1)
            print(
                f"| {entry['name']} | {goal} | {ours:.4g} | {theirs:.4g} | {gain:+.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
