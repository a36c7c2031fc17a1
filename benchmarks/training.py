"""Training time: `bagged-trees` beside scikit-learn's bagging, and inferring a wide table.

    python benchmarks/training.py [--data FOLDER] [--jobs 1]

FOLDER holds tables and a manifest.json that lists each one's `file` and `target`. Our time covers
reading the file, deciding the schema, fitting, calibration and the whole report. scikit-learn's
covers `fit` with `oob_score=True` alone, on the matrix that we encoded, with the same settings
and jobs, under the faster of its process and thread backends.
"""

import json
import os
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
from joblib import parallel_config
from peers.stopwatch import fastest_call
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from asamblea.io.csv import parse_csv
from asamblea.io.files import read_table
from asamblea.training import train
from asamblea.training.data.prepare import prepare
from asamblea.training.options import TrainOptions
from asamblea.training.recipe import load_recipe

seconds = partial(fastest_call, calls=3, budget=3)


def compare(source: str, target: str | None, jobs: int) -> tuple[int, float, float]:
    ours = partial(train, source, target, recipe="bagged-trees", jobs=jobs)
    schema, table = ours().schema, read_table(source)
    targets = schema.target.encode(table)
    matrix, targets = (part[~np.isnan(targets)] for part in (schema.encode(table).matrix, targets))

    [spec], classify = load_recipe("bagged-trees").members, bool(schema.target.classes)
    tree = (DecisionTreeClassifier if classify else DecisionTreeRegressor)(
        **spec.settings(classify)
    )
    bagging = BaggingClassifier if classify else BaggingRegressor
    peer = bagging(tree, n_estimators=spec.count, oob_score=True, n_jobs=jobs, random_state=0)
    theirs = []
    for backend in ("loky", "threading")[: min(jobs, 2)]:
        with parallel_config(backend=backend):
            theirs.append(seconds(partial(peer.fit, matrix, targets)))
    return len(targets), seconds(ours), min(theirs)


def print_comparison(data: Path | None, jobs: int) -> None:
    tables: list[tuple[str, str | None]] = [("example:digits", None), ("example:diabetes", None)]
    if data:
        listed = json.loads((data / "manifest.json").read_text())
        tables += [(str(data / entry["file"]), entry["target"]) for entry in listed]
    print(f"| Table ({jobs} jobs) | Rows | Asamblea, s | scikit-learn, s | Speed-up |")
    print("|---|--:|--:|--:|--:|")
    ratios = []
    for source, target in tables:
        rows, ours, theirs = compare(source, target, jobs)
        ratios.append(theirs / ours)
        cells = f"{rows:,} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f}×"
        print(f"| {Path(source).stem} | {cells} |", flush=True)
    print(f"| geometric mean | | | | {geometric_mean(ratios):.2f}× |")


def print_wide() -> None:
    rng, rows, width = np.random.default_rng(0), 500, 5000
    tables = {
        "three decimals": rng.normal(size=(rows, width)).round(3),
        "whole numbers": rng.integers(0, 256, (rows, width)),
        "categories": rng.choice(["AA", "AG", "GG"], (rows, width)),
    }
    print(f"\n| {width:,} columns of {rows} rows, as CSV | Inferring and encoding, s |\n|---|--:|")
    for name, cells in tables.items():
        lines = [[f"x{at}" for at in range(width)], *cells.tolist()]
        table = parse_csv("\n".join(",".join(map(str, line)) for line in lines).encode())
        print(
            f"| {name} | {seconds(partial(prepare, table, 'x0', TrainOptions())):.1f} |", flush=True
        )


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True)
def main(data: Path | None, jobs: int) -> None:
    os.environ["ASAMBLEA_THREADS"] = str(jobs)  # the engine gets no more cores than the peer
    print_comparison(data, jobs)
    print_wide()


if __name__ == "__main__":
    main()
