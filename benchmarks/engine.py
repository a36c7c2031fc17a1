"""`model.predict` on one thread, beside scikit-learn, ONNX Runtime and TL2cgen.

    python benchmarks/engine.py --data FOLDER [CASE ...]

The fitted estimators and the peers' builds of them are kept in --work. The first run needs about
half an hour more for them, and --prepare does only that.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import joblib
import numpy as np
from engine_cases import CASES
from peers import environments
from peers.stopwatch import SIZES, time_sizes
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from asamblea.parallel import thread_count
from asamblea.training import from_sklearn

PEERS = ("scikit-learn", "ONNX Runtime", "TL2cgen")


def split(table, targets):
    """The training rows, their targets, and 10,000 rows drawn from the others."""
    train, test, targets, _ = train_test_split(table, targets, test_size=0.2, random_state=0)
    drawn = np.random.default_rng(0).integers(len(test), size=max(SIZES))
    return train, targets, test.take(drawn, axis=0)


def fit(name: str, data: Path, work: Path) -> Path:
    """Store the fitted estimator, the rows to time, and its answers."""
    _, read, estimator = CASES[name]
    path = work / f"{name}-{joblib.hash(repr(estimator))[:8]}.joblib"
    if not path.exists():
        train, targets, rows = split(*read(data))
        fitted = clone(estimator)
        joblib.dump((fitted.fit(train, targets), rows, fitted.predict(rows)), path)
    return path


def time_ours(predict, rows, expected, threads: int, sizes=SIZES) -> list[float]:
    os.environ["ASAMBLEA_THREADS"] = str(threads)
    thread_count.cache_clear()
    return time_sizes(without_pandas, predict, rows, expected, sizes)


def without_pandas(rows):
    """Like ONNX Runtime, we are given a frame's cells: as lists if few, or else by column."""
    if isinstance(rows, np.ndarray):
        return rows
    return rows.to_numpy().tolist() if len(rows) <= 100 else {c: rows[c].to_numpy() for c in rows}


def time_peers(environment: str, app: str, case: Path, sizes) -> dict:
    """Seconds a call, by peer and size. With no sizes, the peers are only built."""
    command = [environments.python(environment), environments.PEERS / "apps" / app, case]
    output = subprocess.check_output(
        [*command, *map(str, sizes)], env=environments.variables(one_thread=True)
    )
    return json.loads(output.splitlines()[-1])


def measure(path: Path) -> dict:
    estimator, rows, expected = joblib.load(path)
    results = time_peers("engines", "engines.py", path, SIZES)
    with threadpool_limits(1):
        results["scikit-learn"] = time_sizes(lambda part: part, estimator.predict, rows, expected)
    model = from_sklearn(estimator)
    found = model.predict(rows)
    exact = (
        np.allclose(found, expected, 1e-9, 1e-9)
        if model.classes is None
        else all(found == expected)
    )
    if not exact:
        raise SystemExit(f"our answers differ from scikit-learn's on {path.stem}")
    results["ours"] = time_ours(model.predict, rows, expected, threads=1)
    results["two threads"] = time_ours(model.predict, rows, expected, 2, SIZES[-1:])[0]
    return results


def microseconds(seconds: float | None) -> str:
    if seconds is None:
        return "over 30 s"
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def compare(ours: float, peers: list, place: int) -> tuple[list[str], float]:
    """A row's cells of times and of the ratio over the fastest peer, and that ratio."""
    ratio = min(p[place] for p in peers if not isinstance(p, str) and p[place]) / ours
    theirs = [("" if place else p) if isinstance(p, str) else microseconds(p[place]) for p in peers]
    return [microseconds(ours), *theirs, f"**{ratio:.1f}×**"], ratio


def read_options(doc: str, cases: dict) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--data", type=Path, required=True, help="the folder of public tables")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "asamblea-engine"))
    parser.add_argument("--prepare", action="store_true", help="fit and compile, but time nothing")
    return parser.parse_args()


def main() -> None:
    options = read_options(__doc__, CASES)
    options.work.mkdir(parents=True, exist_ok=True)
    paths = {name: fit(name, options.data, options.work) for name in options.cases}
    if options.prepare:
        for path in paths.values():
            time_peers("engines", "engines.py", path, ())
        return

    print("Microseconds a call.\n")
    print(f"| Model | Rows | Asamblea | {' | '.join(PEERS)} | Ratio | On two threads |")
    print("|---" + "|--:" * 7 + "|")
    ratios = []
    for name, path in paths.items():
        results = measure(path)
        for place, size in enumerate(SIZES):
            ours = results["ours"][place]
            times, ratio = compare(ours, [results[peer] for peer in PEERS], place)
            ratios.append(ratio)
            cells = [
                "" if place else CASES[name][0],
                f"{size:,}",
                *times,
                f"{ours / results['two threads']:.2f}×" if size == SIZES[-1] else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean over the fastest peer: **{statistics.geometric_mean(ratios):.1f}×**")


if __name__ == "__main__":
    main()
