"""Whether the reported score, and intervals and label sets at 90%, hold on fresh rows.

    python benchmarks/calibration.py --data FOLDER... [--recipe NAME]... [--rows 3000]

Each FOLDER is as for accuracy.py. A model is trained on 75% of a sample of each table, and the
rest are its fresh rows. Their score has a sampling error of its own, so even an exact 95% interval
holds it in only about 67% of such runs. The gap is therefore also given in standard errors of the
difference: about 95% of the gaps should lie within 2, and their mean near 0. Above 0, the model
did better than it reported. Fresh rows that repeat a training row are left out, as they are from
the reported score. Each run's figures go to standard error.
"""

import json
import math
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import fmean

import click
import numpy as np
from accuracy_splits import Split, make_split

from asamblea import InputWarning
from asamblea.ensemble import PredictOptions
from asamblea.evaluation.metrics import METRICS
from asamblea.io.files import read_table
from asamblea.training import train
from asamblea.training.data.duplicates import find_duplicates

RECIPES = ("bagged-trees", "bagged-svm", "knn-svr-stack", "auto")
COVERAGE, CLASS_ROWS = 0.9, 50


def measure(split: Split, recipe: str, limit: float, jobs: int) -> dict:
    target, task = split.entry["target"], split.entry["task"]
    options = {"time_limit": limit} if recipe == "auto" else {}
    with tempfile.TemporaryDirectory() as name:
        split.write_raw(folder := Path(name))
        model = train(folder / "train.csv", target, task=task, recipe=recipe, jobs=jobs, **options)
        (old, old_truth), (new, truth) = (
            model.schema.encode_labelled(read_table(folder / f"{part}.csv"))
            for part in ("train", "test")
        )
    codes = find_duplicates(np.vstack([old.matrix, new.matrix]), np.append(old_truth, truth))
    fresh = ~np.isin(codes[len(old_truth) :], codes[: len(old_truth)]) & ~np.isnan(truth)
    matrix, truth = new.matrix[fresh], truth[fresh]

    reported, found = model.findings.held_out(), model.evaluate_encoded(matrix, truth).evaluation
    key = reported.metric
    (low, high), score = reported.intervals[key], found.metrics[key]
    error = math.hypot(high - low, np.ptp(found.intervals[key])) / (2 * 1.96)
    result = {
        "scores": f"{key} {reported.metrics[key]:.4g} | {score:.4g}",
        "held": low <= score <= high,
        "gap": METRICS[key].gain(score - reported.metrics[key]) / error,
        "classes": [],
    }
    answer = model.answer(matrix, PredictOptions(coverage=COVERAGE))
    if not model.classes:
        below, above = (
            np.mean(truth < answer.intervals[:, 0]),
            np.mean(truth > answer.intervals[:, 1]),
        )
        return result | {
            "coverage": 1 - below - above,
            "detail": f"{below:.1%} below, {above:.1%} above",
        }
    inside = answer.sets[np.arange(len(truth)), truth.astype(int)] & (truth >= 0)
    large = [at for at, one in enumerate(reported.per_class) if one.rows >= CLASS_ROWS]
    by_class = [inside[truth == at] for at in large if at in truth]
    worst = min(by_class, key=np.mean, default=inside)
    detail = f"worst class {worst.sum()} of {len(worst)}"
    return result | {
        "coverage": inside.mean(),
        "classes": list(map(np.mean, by_class)),
        "detail": detail,
    }


def print_summary(results: dict[str, list[dict]]) -> None:
    print(
        "| Recipe | Runs | Interval held | Gap within 2 | Mean gap | Coverage | Lowest ",
        end="",
    )
    print("| Highest | Mean over classes |\n|---" + "|--:" * 8 + "|")
    for name, runs in [*results.items(), ("**all**", [r for own in results.values() for r in own])]:
        coverages = [run["coverage"] for run in runs]
        classes = [fmean(run["classes"]) for run in runs if run["classes"]]
        cells = [
            str(len(runs)),
            f"{fmean(run['held'] for run in runs):.0%}",
            f"{fmean(abs(run['gap']) <= 2 for run in runs):.0%}",
            f"{fmean(run['gap'] for run in runs):+.2f}",
            *(f"{summary(coverages):.1%}" for summary in (fmean, min, max)),
            f"{fmean(classes):.1%}" if classes else "",
        ]
        print(f"| {name} | {' | '.join(cells)} |")


@click.command(help=__doc__)
@click.option(
    "--data", "folders", multiple=True, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--table", "tables", multiple=True, help="[default: all]")
@click.option("--recipe", "recipes", multiple=True, default=RECIPES, show_default=True)
@click.option("--split", "seeds", multiple=True, type=int, default=(0,), show_default=True)
@click.option("--rows", default=3000, show_default=True, help="The most rows of a table.")
@click.option("--time-limit", default=4.0, show_default=True, help="For auto.")
@click.option("--jobs", default=2, show_default=True)
def main(
    folders: tuple[Path, ...],
    tables: tuple[str, ...],
    recipes: tuple[str, ...],
    seeds: tuple[int, ...],
    rows: int,
    time_limit: float,
    jobs: int,
) -> None:
    warnings.simplefilter("ignore", InputWarning)
    log = partial(click.echo, err=True)
    log("| Table | Recipe | Reported | Fresh | Gap | Coverage | Misses |")
    results = {recipe: [] for recipe in recipes}
    entries = [
        (folder, e)
        for folder in folders
        for e in json.loads((folder / "manifest.json").read_text())
    ]
    for folder, entry in entries:
        for seed in seeds if not tables or entry["name"] in tables else ():
            split = make_split(folder, entry, seed, rows)
            for recipe in recipes:
                results[recipe].append(run := measure(split, recipe, time_limit, jobs))
                figures = f"{run['scores']} | {run['gap']:+.1f} | {run['coverage']:.1%}"
                log(f"| {entry['name']} | {recipe} | {figures} | {run['detail']} |")
    print_summary(results)


if __name__ == "__main__":
    main()
