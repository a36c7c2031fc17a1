"""Explanations on one thread, beside the libraries' own, shap and shapiq.

    python benchmarks/explain.py --data FOLDER [exact] [sampled]

The telco model is kept in --work. The first run needs a minute more to train it.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from engine_boosters import generated, housing
from peers import environments
from peers.apps.explainers import seconds

import asamblea
from asamblea import training

ROWS, SAMPLED_ROWS, REFERENCE_SAMPLES = 1000, 8, 6000
CASES = (
    ("LightGBM, 300 × 31 leaves, housing", housing, "model.txt"),
    ("LightGBM, 300 × 31 leaves, 50 columns", generated, "model.txt"),
    ("XGBoost, 200 × depth 6, housing", housing, "model.json"),
    ("CatBoost, 300 × depth 6, housing", housing, "model.cbm"),
)


def fit(file: Path, rows, targets) -> None:
    if file.suffix == ".txt":
        model = lightgbm.LGBMRegressor(n_estimators=300, verbose=-1, n_jobs=1)
        model.fit(rows, targets).booster_.save_model(file)
    elif file.suffix == ".json":
        xgboost.XGBRegressor(n_estimators=200, n_jobs=1).fit(rows, targets).save_model(file)
    else:
        model = catboost.CatBoostRegressor(300, verbose=False, allow_writing_files=False)
        model.fit(rows, targets).save_model(str(file))


def ask_peers(job: str, folder: Path, rows, expected):
    np.save(folder / "rows.npy", rows)
    np.save(folder / "expected.npy", expected)
    script = environments.PEERS / "apps/explainers.py"
    command = [environments.python("explainers"), "-P", script, job, folder]
    variables = environments.variables(one_thread=True)
    variables["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
    return json.loads(subprocess.check_output(command, env=variables).splitlines()[-1])


def exact(data: Path, _: Path) -> None:
    print(
        "| Model | Rows | Asamblea, ms | Its library | shap | shapiq | Over its library |", end=""
    )
    print(" Over the fastest |\n|---|--:|--:|--:|--:|--:|--:|--:|")
    for title, read, name in CASES:
        rows, targets, _ = read(data)
        order = np.random.default_rng(0).permutation(len(rows))
        with tempfile.TemporaryDirectory() as folder:
            fit(Path(folder, name), rows[order[ROWS:]], targets[order[ROWS:]])
            model, rows = training.import_model(Path(folder, name)), rows[order[:ROWS]]
            peers = ask_peers("exact", Path(folder), rows, model.explain(rows).contributions)
        for at, size in enumerate((1, ROWS)):
            ours = seconds(model.explain, rows, size)
            times = [one[at] for one in peers.values()]
            cells = [f"{one * 1e3:,.3f}" for one in [ours, *times]]
            ratios = f"{times[0] / ours:.1f}× | {min(times) / ours:.1f}×"
            print(f"| {title} | {size:,} | {' | '.join(cells)} | {ratios} |", flush=True)


def reference(model, row):
    """Plain permutation sampling, at length, with a new background row for each order."""
    random, positive = np.random.default_rng(1), model.ensemble.objective.positive
    background = model.schema.draw(REFERENCE_SAMPLES, random)
    ranks = random.random(background.shape).argsort(axis=1)
    known = ranks < np.arange(len(row) + 1)[:, None, None]
    mixed = np.where(np.concatenate([known, ~known[1:]]), row, background).reshape(-1, len(row))
    values = model.ensemble.predict_proba(mixed)[:, positive].reshape(-1, len(background))
    come, leave = np.split(np.diff(values, axis=0), 2)
    return np.take_along_axis((come - leave).T / 2, ranks, axis=1).mean(axis=0)


def sampled(data: Path, work: Path) -> None:
    table, file = data / "telco_churn.csv", work / "artifacts/telco/1.joblib"
    if not file.exists():
        training.train(table, "Churn").save(work / "artifacts", "telco")
    model = asamblea.load(file)
    records = pd.read_csv(table, dtype=str).sample(100, random_state=0).to_dict("records")
    rows = model.schema.encode(records[:SAMPLED_ROWS]).matrix
    if not (kept := work / "reference.npy").exists():
        np.save(kept, [reference(model, row) for row in rows])
    expected, why = np.load(kept), model.explain(records[:SAMPLED_ROWS])
    error = np.sqrt(np.square(why.contributions - expected).mean())
    began = time.perf_counter()
    model.explain(records)
    ours = (time.perf_counter() - began) / len(records)
    print("\n| Telco, `auto` | ms a row | Error (RMS) | Time over ours |\n|---|--:|--:|--:|")
    stated = np.sqrt(np.square(why.standard_errors).mean())
    print(f"| Asamblea | {ours * 1e3:.1f} | {error:.5f} (stated: {stated:.5f}) | |")
    for size, orders, each, error in ask_peers("sampled", work, rows, expected):
        title = f"shap, {size} background rows × {orders} orders"
        print(f"| {title} | {each * 1e3:.1f} | {error:.5f} | {each / ours:.1f}× |")


if __name__ == "__main__":
    os.environ["ASAMBLEA_THREADS"] = "1"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["exact", "sampled"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "asamblea-explain")
    )
    options = parser.parse_args()
    for part in options.parts:
        {"exact": exact, "sampled": sampled}[part](options.data, options.work.resolve())
