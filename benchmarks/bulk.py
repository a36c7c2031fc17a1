"""Scoring a CSV file: `asamblea predict` beside pandas and scikit-learn, and memory at ten times.

    python benchmarks/bulk.py [--rows 1000000]

Each side is a fresh process that loads the same bagged trees, reads the file and writes one
prediction a row, on all cores. Their outputs must agree before a time is reported. The rows are
generated, and repeated to reach the size. The trees are a random forest over all columns, which is
the form of a bag that scikit-learn runs fastest.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import joblib
import numpy as np
import pandas as pd
from peers import servers
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from asamblea.training import from_sklearn

MEMBERS = 100

# Threads spare the peer a copy of the rows for each process.
PEER = """
import sys, joblib, pandas
model, source, output, engine = sys.argv[1:]
with joblib.parallel_config(backend="threading"):
    predictions = joblib.load(model).predict(pandas.read_csv(source, engine=engine))
pandas.DataFrame({"prediction": predictions}).to_csv(output, index=False)
"""
# A child's peak memory starts from its parent's, so a small process launches the measured one.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    peak_mb: float


def tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    matrix, labels = make_classification(10_000, 20, n_informative=8, random_state=0)
    frame = pd.DataFrame(matrix.round(4)).add_prefix("x")
    yield "20 numbers, 2 classes", frame, pd.Series(labels)
    matrix, values = make_friedman1(10_000, 8, noise=1, random_state=0)
    frame = pd.DataFrame(matrix.round(4)).add_prefix("x")
    for name in ("x0", "x1", "x7"):
        frame[name] = [f"group {int(value * 12)}" for value in frame[name]]
    yield "5 numbers and 3 categories, regression", frame, pd.Series(values)


def fit(frame: pd.DataFrame, targets: pd.Series, folder: Path) -> None:
    texts = list(frame.select_dtypes(exclude="number"))
    encoder = make_column_transformer((OrdinalEncoder(), texts), remainder="passthrough")
    forest = RandomForestRegressor if targets.dtype.kind == "f" else RandomForestClassifier
    model = make_pipeline(encoder, forest(MEMBERS, max_features=1.0, n_jobs=-1, random_state=0))
    joblib.dump(model.fit(frame, targets), folder / "peer.joblib")
    from_sklearn(model).save(folder / "artifacts", servers.MODEL)


def write_rows(frame: pd.DataFrame, rows: int, folder: Path) -> None:
    header, *lines = frame.to_csv(index=False).encode().splitlines(keepends=True)
    with (folder / "rows.csv").open("wb") as file:
        file.write(header)
        for start in range(0, rows, len(lines)):
            file.write(b"".join(lines[: rows - start]))


def measure(*command: str | Path) -> Run:
    launch = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    seconds, peak = map(float, subprocess.check_output(launch).split())
    return Run(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))


def score(folder: Path) -> Run:
    command = Path(sys.executable).with_name("asamblea"), "predict", servers.MODEL
    files = folder / "rows.csv", "-o", folder / "ours.csv", "--artifacts", folder / "artifacts"
    return measure(*command, *files)


def compare(folder: Path, program: str, model: str) -> tuple[Run, Run]:
    """The better of two runs of ours, and of the peer's program with its faster CSV engine."""
    files = (folder / name for name in (model, "rows.csv", "theirs.csv"))
    peer = sys.executable, "-c", program, *files
    ours = min(score(folder) for _ in range(2))
    first, engine = min((measure(*peer, engine), engine) for engine in ("c", "pyarrow"))
    theirs = min(first, measure(*peer, engine))
    left, right = (pd.read_csv(folder / name)["prediction"] for name in ("ours.csv", "theirs.csv"))
    same = np.allclose(left, right, rtol=1e-9) if left.dtype.kind == "f" else left.equals(right)
    if not same:
        raise click.ClickException("the two sides' predictions differ")
    return ours, theirs


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
def main(rows: int) -> None:
    print(f"{rows:,} rows, {MEMBERS} bagged trees, {os.cpu_count()} cores.\n")
    print(
        "| Table | Asamblea | pandas + scikit-learn | Ratio | Our peak | Their peak "
        "| At ten times | Our peak there |\n|---" + "|---:" * 7 + "|"
    )
    for name, frame, targets in tables():
        with TemporaryDirectory() as scratch:
            fit(frame, targets, folder := Path(scratch))
            write_rows(frame, rows, folder)
            ours, theirs = compare(folder, PEER, "peer.joblib")
            write_rows(frame, 10 * rows, folder)
            grown = score(folder)
        cells = [
            *(f"{run.seconds:.2f} s" for run in (ours, theirs)),
            f"{theirs.seconds / ours.seconds:.1f}×",
            *(f"{run.peak_mb:,.0f} MB" for run in (ours, theirs)),
            f"{grown.seconds:.1f} s",
            f"{grown.peak_mb:,.0f} MB ({grown.peak_mb / ours.peak_mb - 1:+.0%})",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
