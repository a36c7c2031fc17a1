"""The textbook's experiments, rerun through the product's recipes and engine, and its figures."""

import json
import statistics
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split

from ...evaluation.collect import collect_predictions
from ...evaluation.ensemble_stats import independent_voters
from ...evaluation.evaluate import evaluate
from ...evaluation.results import Evaluation
from ...schema.schema import Target
from ..data.training_set import TrainingSet
from ..fit.combiners import fit_ensemble
from ..fit.parallel import working
from ..recipe import adjust, load_recipe

_VOTER_ACCURACY = 0.51
_PRINTED_VOTERS = {501: 0.673, 9999: 0.977}
_CURVE_TREES = 500
_METRICS = {"digits": "macro_recall", "diabetes": "mape"}

# The table, a title, the printed figure, a recipe in this folder, and its rule or member to score.
_EXPERIMENTS = (
    ("digits", "one SVM", 0.9425, "one-svm", "vote"),
    ("digits", "SVMs, vote", 0.9446, "bagged-svms", "vote"),
    ("digits", "SVMs, sum", 0.9505, "bagged-svms", "sum"),
    ("digits", "one tree", 0.8296, "one-tree", "vote"),
    ("digits", "trees, vote", 0.9321, "bagged-trees", "vote"),
    ("digits", "trees, sum", 0.9313, "bagged-trees", "sum"),
    ("diabetes", "one SVM", 0.4131, "one-svm", "mean"),
    ("diabetes", "SVMs, mean", 0.4136, "bagged-svms", "mean"),
    ("diabetes", "one tree", 0.5661, "one-tree", "mean"),
    ("diabetes", "trees, mean", 0.3845, "bagged-trees", "mean"),
    ("diabetes", "KNN 7", 0.3762, "stack-svr", "knn-7"),
    ("diabetes", "KNN 9", 0.3587, "stack-svr", "knn-9"),
    ("diabetes", "stack with SVR", 0.3579, "stack-svr", "stack"),
    ("diabetes", "stack with trees", 0.4118, "stack-trees", "stack"),
)


def reproduce(output: Path, seeds: int, say: Callable[[str], None]) -> None:
    """Says each result as it comes, then writes all of them and the two curves to `output`."""
    output.mkdir(parents=True, exist_ok=True)
    say(f"{'':<44}printed  ours (mean ± sd over {seeds} seeds)")
    odd = range(1, max(_PRINTED_VOTERS) + 1, 2)  # an even number of voters can tie
    majority = {size: independent_voters(size, _VOTER_ACCURACY) for size in odd}
    for size, printed in _PRINTED_VOTERS.items():
        say(f"{f'{size:,} independent voters':<44}{printed:<9}{majority[size]:.3f}")

    results = []
    with working(jobs=None, progress=True):
        for example, title, printed, recipe, scored in _EXPERIMENTS:
            name, metric = f"{example.capitalize()}, {title}", _METRICS[example]
            scores = [_score(_run(example, recipe, seed), scored, metric) for seed in range(seeds)]
            mean, sd = statistics.mean(scores), statistics.stdev(scores)
            say(f"{name:<30}{metric:<14}{printed:<9}{mean:.4f} ± {sd:.4f}")
            figures = {"printed": printed, "mean": mean, "sd": sd, "scores": scores}
            results.append({"name": name, "metric": metric, **figures})
        points = _run("diabetes", "bagged-trees", 0, _CURVE_TREES).size_curve or []
    sizes = {point.size: point.metrics["mape"] or 0 for point in points if point.size > 1}

    voters = {size: majority[size] for size in _PRINTED_VOTERS}
    document = {"voters": voters, "experiments": results, "size_curve": sizes}
    (output / "results.json").write_text(json.dumps(document, indent=1) + "\n")
    title = f"Independent voters, each right with probability {_VOTER_ACCURACY}"
    labels = {"title": title, "xlabel": "Voters", "ylabel": "Chance that the majority is right"}
    _draw(output / "voters.png", majority, list(voters), labels)
    title = f"The first M of {_CURVE_TREES} bagged trees on Diabetes"
    labels = {"title": title, "xlabel": "Trees (M)", "ylabel": "MAPE on the test rows"}
    _draw(output / "size-curve.png", sizes, [11, 200, _CURVE_TREES], labels)
    say(f"\nWrote results.json, voters.png and size-curve.png to {output}")


def _score(evaluation: Evaluation, rule_or_member: str, metric: str) -> float:
    members = {member.id: member.metrics for member in evaluation.members}
    score = (evaluation.rules | members)[rule_or_member][metric]
    assert score is not None
    return score


@cache
def _run(example: str, name: str, seed: int, members: int | None = None) -> Evaluation:
    if example == "digits":
        table = load_digits(return_X_y=True)
        target = Target(name="digit", task="classification", classes=tuple(range(10)))
    else:
        table = load_diabetes(return_X_y=True)
        target = Target(name="progression", task="regression", classes=())
    matrix, test, targets, answers = (
        np.ascontiguousarray(part, np.float64)
        for part in train_test_split(*table, test_size=0.2, random_state=0)
    )
    rows = np.arange(len(matrix))
    data = TrainingSet.of_numbers(matrix, targets, len(target.classes))
    recipe = adjust(load_recipe(Path(__file__).with_name(f"{name}.toml")), members=members)
    ensemble = fit_ensemble(recipe, data, rows, seed)
    return evaluate(
        collect_predictions(ensemble, test, answers), ensemble, target, method="test rows"
    )


def _draw(
    path: Path, points: Mapping[int, float], marked: list[int], labels: dict[str, str]
) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(**labels)
    axes.plot(list(points), list(points.values()))
    axes.plot(marked, [points[size] for size in marked], "o", color="C1")
    for size in marked:
        text = f"{points[size]:.3f} at {size:,}"
        side = "right" if size == max(points) else "left"
        place = (size, points[size])
        axes.annotate(text, place, (4, -16), textcoords="offset points", ha=side)
    axes.margins(y=0.12)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=150)
