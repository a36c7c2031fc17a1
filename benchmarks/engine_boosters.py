"""Imported XGBoost, LightGBM and CatBoost models on one thread, beside the fastest engines.

    python benchmarks/engine_boosters.py --data FOLDER [CASE ...]

The fitted models and compiled peers are kept in --work. The first run needs about ten more minutes
for them, and --prepare does only that.
"""

import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from engine import compare, read_options, split, time_ours, time_peers
from sklearn.datasets import load_digits, make_classification

from asamblea import training

SIZES = (1, 1000, 10_000)
PEERS = ("Its library", "ONNX Runtime", "TL2cgen", "YDF", "lleaves")
FILES = {"LightGBM": "model.txt", "XGBoost": "model.json", "CatBoost": "model.cbm"}


def housing(folder: Path):
    """Eight columns, of which one has missing values."""
    table = pd.read_csv(folder / "california_housing.csv").select_dtypes("number")
    targets = table.pop("median_house_value")
    return table.to_numpy(float), targets.to_numpy(float), []


def bank(folder: Path):
    """Twenty columns, of which ten are categories."""
    table = pd.read_csv(folder / "bank_marketing.csv", sep=";")
    targets = (table.pop("y") == "yes").to_numpy(int)
    texts = table.select_dtypes(exclude="number").columns
    table[texts] = table[texts].apply(lambda column: pd.factorize(column)[0])
    return table.to_numpy(float), targets, table.columns.get_indexer(texts).tolist()


def generated(_: Path):
    return *make_classification(12_500, 50, n_informative=30, random_state=0), []


def digits(_: Path):
    return *load_digits(return_X_y=True), []


class Case(NamedTuple):
    library: str
    read: Callable
    title: str
    trees: int  # for each class, where a class has trees of its own
    leaves: int | None = None
    depth: int | None = None


CASES = {
    "lightgbm": Case("LightGBM", housing, "100 × 31 leaves, housing", 100, leaves=31),
    "lightgbm-wide": Case("LightGBM", generated, "300 × 31 leaves, 50 columns", 300, leaves=31),
    "lightgbm-large": Case("LightGBM", housing, "50 × 255 leaves, housing", 50, leaves=255),
    "lightgbm-categories": Case("LightGBM", bank, "200 × 31 leaves, categories", 200, leaves=31),
    "xgboost": Case("XGBoost", housing, "200 × depth 6, housing", 200, depth=6),
    "xgboost-classes": Case("XGBoost", digits, "10 classes × 50 × depth 4, Digits", 50, depth=4),
    "xgboost-deep": Case("XGBoost", housing, "30 × depth 10, housing", 30, depth=10),
    "catboost": Case("CatBoost", housing, "1,000 × depth 6, housing", 1000, depth=6),
    "catboost-wide": Case("CatBoost", generated, "300 × depth 6, 50 columns", 300, depth=6),
}


def write_case(name: str, data: Path, work: Path) -> Path:
    """The folder from which the peers read the table and the model's settings."""
    case = CASES[name]
    folder = work / f"{name}-{joblib.hash(case[2:])[:8]}"
    if not (folder / "case.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        table, targets, categories = case.read(data)
        # Some peers read float32, so every engine gets values that it holds exactly.
        train, targets, rows = split(table.astype(np.float32).astype(float), targets)
        np.savez(folder / "table.npz", train=train, targets=targets, rows=rows)
        classes = len(set(targets)) if targets.dtype.kind == "i" else 0
        spec = case._replace(read=None)._asdict() | {"file": FILES[case.library]}
        spec |= {"classes": classes, "categories": categories}
        (folder / "case.json").write_text(json.dumps(spec))
    return folder


def time_all_peers(library: str, folder: Path, sizes) -> dict:
    results = time_peers("boosters", "boosted_engines.py", folder, sizes)
    if library != "LightGBM":
        return results | {"lleaves": "cannot read it"}
    return results | time_peers("lleaves", "lleaves_engine.py", folder, sizes)


def time_imported(library: str, folder: Path) -> list[float]:
    rows, expected = np.load(folder / "table.npz")["rows"], np.load(folder / "expected.npy")
    model = training.import_model(folder / FILES[library])
    predict = model.predict_proba if model.classes else model.predict
    tolerance = 1e-5 if library == "XGBoost" else 1e-9  # XGBoost adds in float32.
    if not np.allclose(predict(rows), expected, tolerance, tolerance):
        raise SystemExit(f"our answers differ from {library}'s on {folder.name}")
    return time_ours(predict, rows, expected, threads=1, sizes=SIZES)


def main() -> None:
    options = read_options(__doc__, CASES)
    folders = {name: write_case(name, options.data, options.work) for name in options.cases}
    if options.prepare:
        for name, folder in folders.items():
            time_all_peers(CASES[name].library, folder, ())
        return

    print("Microseconds a call.\n")
    print(f"| Model | Rows | Asamblea | {' | '.join(PEERS)} | Ratio |")
    print("|---" + "|--:" * (len(PEERS) + 3) + "|")
    ratios = []
    for name, folder in folders.items():
        case = CASES[name]
        results = time_all_peers(case.library, folder, SIZES)
        ours = time_imported(case.library, folder)
        for place, size in enumerate(SIZES):
            cells, ratio = compare(ours[place], [results[peer] for peer in PEERS], place)
            title = "" if place else f"{case.library}, {case.title}"
            print(f"| {title} | {size:,} | {' | '.join(cells)} |", flush=True)
            ratios.append(ratio)
    print(f"\nGeometric mean over the fastest peer: **{statistics.geometric_mean(ratios):.1f}×**")


if __name__ == "__main__":
    main()
