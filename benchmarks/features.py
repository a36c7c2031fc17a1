"""How long users wait for each feature, through each interface, on a small and a large input.

    python benchmarks/features.py [--rows 500 50000] [FEATURE ...]

The tables are generated, and have numbers with gaps, categories, a flag, a date and free text.
Python and the client are given a pandas frame, a command is a fresh process that reads a CSV file,
and HTTP is JSON records that are already encoded, sent to one worker on an open connection.

Rows are answered by two models of 5,000 other rows: bagged trees for classes, and auto for values.
FEATURE keeps the lines whose title starts with it, such as `train`, `explain` or `start`.
"""

import json
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import httpx
import joblib
import numpy as np
import pandas as pd
from peers import servers
from peers.stopwatch import fastest_call
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import asamblea
from asamblea.training import import_model, train

INTERFACES = ("Python", "Command", "HTTP", "Client")
ASAMBLEA = str(Path(sys.executable).with_name("asamblea"))
RECIPES = ("bagged-trees", "bagged-svm", "knn-svr-stack")
MODEL_ROWS, AUTO_SECONDS = 5000, 5
EXPLAINED_SHARE = 100  # One row in so many is explained, since each costs about a thousand answers.


class Answer(NamedTuple):
    """One kind of answer, as each interface asks for it."""

    model: str
    method: str
    command: str
    route: str


ANSWERS = {
    "predict": Answer("classes", "predict", "predict", "/predict?"),
    "predict, auto": Answer("values", "predict", "predict", "/predict?"),
    "probabilities": Answer(
        "classes", "predict_proba", "predict --probabilities", "/predict?probabilities=true"
    ),
    "sets": Answer("classes", "predict_set", "predict --coverage 0.9", "/predict?coverage=0.9"),
    "intervals, auto": Answer(
        "values", "predict_interval", "predict --coverage 0.9", "/predict?coverage=0.9"
    ),
    "votes": Answer("classes", "votes", "predict --votes", "/ensemble/members?"),
    "explain": Answer("classes", "explain", "explain", "/explain?"),
    "explain, auto": Answer("values", "explain", "explain", "/explain?"),
}


class Job(NamedTuple):
    """A feature on one input, with a call for each interface that offers it."""

    title: str
    rows: int
    calls: dict[str, Callable[[], object]]


def generate(rows: int, seed: int) -> pd.DataFrame:
    """Rows whose target `y` is a noisy value. Every seed draws from the same population."""
    random, population = np.random.default_rng(seed), np.random.default_rng(0)
    matrix, values = make_friedman1(rows, noise=1.0, random_state=seed)
    table = pd.DataFrame(matrix.round(4)).add_prefix("x").mask(random.random(matrix.shape) < 0.02)
    for name, count in (("region", 5), ("shop", 300)):
        codes = random.integers(count, size=rows)
        table[name] = [f"{name}-{code}" for code in codes]
        values += population.normal(size=count)[codes]
    table["member"] = random.random(rows) < 0.3
    table["day"] = (np.datetime64("2024-01-01") + random.integers(730, size=rows)).astype(str)
    letters = population.choice(list("abcdefghijklmnopqrstuvwxyz"), (3000, 6))
    vocabulary = np.array(["".join(word) for word in letters])
    words = (len(vocabulary) ** random.random((rows, 12))).astype(
        int
    )  # As in prose, most are rare.
    table["note"] = [" ".join(note) for note in vocabulary[words].tolist()]
    values += population.normal(0, 0.5, len(vocabulary))[words].sum(axis=1) + table["member"]
    return table.assign(y=values.round(3))


def with_classes(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(y=np.where(table["y"] > table["y"].median(), "high", "low"))


def command(folder: Path, line: str, **variables: str) -> Callable[[], object]:
    def run() -> None:
        options = {"cwd": folder, "env": os.environ | variables, "capture_output": True}
        if (done := subprocess.run([ASAMBLEA, *line.split()], **options)).returncode:
            raise RuntimeError(f"asamblea {line} failed:\n{done.stderr.decode()}")

    return run


def starting(folder: Path) -> Iterator[Job]:
    yield Job("start, `--help`", 0, {"Command": command(folder, "--help")})
    examples = command(folder, "examples", NUMBA_CACHE_DIR=str(folder / "kernels"))
    yield Job("start, the first `demo` compiles and trains", 0, {"Command": examples})


def making(folder: Path, rows: int) -> Iterator[Job]:
    """Training and importing, and what else depends on the size of the training table."""
    table = generate(rows, seed=1)
    table.to_csv(folder / "table.csv", index=False)
    for recipe in (*RECIPES, "auto"):
        title, options = f"train, {recipe}", {"recipe": recipe}
        if recipe == "auto":
            title, options = (
                f"{title} with a limit of {AUTO_SECONDS} s",
                {"time_limit": AUTO_SECONDS},
            )
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
        line = f"train table.csv --target y --name {recipe} {flags}"
        calls = {"Python": partial(train, table, "y", **options)}
        if recipe in ("bagged-trees", "auto"):  # The command adds the same to every recipe.
            calls["Command"] = command(folder, line)
        yield Job(title, rows, calls)

    known = table.drop(columns=["day", "note", "y"])  # A text's transformers cannot be imported.
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["region", "shop"]), remainder="passthrough"
    )
    forest = RandomForestRegressor(20, max_features=3, n_jobs=-1, random_state=0)
    joblib.dump(make_pipeline(encoder, forest).fit(known, table["y"]), folder / "forest.joblib")
    calls = {"Python": partial(import_model, folder / "forest.joblib", trust=True)}
    calls["Command"] = command(folder, "import forest.joblib --name forest --trust")
    yield Job("import, a pipeline with 20 full trees", rows, calls)

    if not (folder / "artifacts/bagged-trees").exists():
        command(folder, "train table.csv --target y --name bagged-trees --recipe bagged-trees")()
    row = table.drop(columns="y").head(1)
    row.to_csv(folder / "row.csv", index=False)
    path = folder / "artifacts/bagged-trees/1.joblib"
    shutil.copytree(path.parent, folder / "served/artifacts/bagged-trees")

    with ExitStack() as servers_started:  # Stopping a server is not timed.
        calls = {
            "Python": lambda: asamblea.load(path).predict(row),
            "Command": command(folder, "predict bagged-trees row.csv"),
            "HTTP": lambda: servers_started.enter_context(
                serving(folder / "served", "bagged-trees", row)
            ),
        }
        yield Job("load bagged trees, or start a server, and answer a row", rows, calls)
    yield Job("report", rows, {"Command": command(folder, "report bagged-trees")})


@contextmanager
def serving(folder: Path, default: str, row: pd.DataFrame) -> Iterator[servers.Server]:
    server = servers.asamblea(folder)
    server = replace(server, command=[*server.command, "--model", default])
    with servers.running(server, folder, np.array(json.loads(row.to_json(orient="records")))):
        yield server


def answering(folder: Path, sizes: tuple[int, int]) -> Iterator[Job]:
    known, new = generate(MODEL_ROWS, seed=2), with_classes(generate(max(sizes), seed=3))
    models = {
        "classes": train(with_classes(known), "y", recipe="bagged-trees"),
        "values": train(known, "y", time_limit=2 * AUTO_SECONDS),
    }
    for name, model in models.items():
        model.save(folder / "artifacts", name)
    with (
        serving(folder, "classes", new.drop(columns="y").head(1)) as server,
        httpx.Client(base_url=server.url, headers=server.headers, timeout=60) as http,
        asamblea.Client(server.url, key=server.variables["ASAMBLEA_API_KEYS"]) as client,
    ):

        def inputs(count: int) -> tuple[pd.DataFrame, list[str], str]:
            """The frame, its targets and its JSON records. It is also written to `rows.csv`."""
            new.head(count).to_csv(folder / "rows.csv", index=False)
            rows = new.head(count).drop(columns="y")
            return rows, new["y"].head(count).tolist(), rows.to_json(orient="records")

        def post(route: str, body: str) -> Callable[[], httpx.Response]:
            content = body.encode()
            return lambda: http.post(route, content=content).raise_for_status()

        for title, (name, method, line, route) in ANSWERS.items():
            for count in (1, max(sizes) // (EXPLAINED_SHARE if method == "explain" else 1)):
                rows, _, records = inputs(count)
                calls = {
                    "Python": partial(getattr(models[name], method), rows),
                    "Command": command(folder, f"{line} {name} rows.csv --output out.csv"),
                    "HTTP": post(f"{route}&model={name}", f'{{"instances":{records}}}'),
                    "Client": partial(getattr(client, method), rows, model=name),
                }
                if count == 1:  # The first answer of a kind also prepares the model for it.
                    calls["Python"](), calls["HTTP"]()
                elif title == "predict":
                    check_agreement(calls, folder / "out.csv")
                how = (
                    f" ({models[name].explain(rows.head(1)).method})" if method == "explain" else ""
                )
                yield Job(title + how, count, calls)

        for count in sizes:
            rows, targets, records = inputs(count)
            body = f'{{"instances":{records},"targets":{json.dumps(targets)}}}'
            calls = {
                "Python": partial(models["classes"].evaluate, rows, targets),
                "Command": command(folder, "evaluate classes rows.csv"),
                "HTTP": post("/evaluate", body),
                "Client": partial(client.evaluate, rows, targets),
            }
            yield Job("evaluate", count, calls)
            calls = {
                "Python": partial(models["classes"].drift, rows),
                "Command": command(folder, "monitor classes rows.csv"),
                "HTTP": lambda: http.get("/drift").raise_for_status(),
            }
            yield Job("drift; `monitor`; over HTTP, of all rows so far", count, calls)


def check_agreement(calls: dict[str, Callable], output: Path) -> None:
    expected = calls["Python"]().tolist()
    calls["Command"]()
    found = pd.read_csv(output)["prediction"], calls["HTTP"]().json()["predictions"]
    if any(list(labels) != expected for labels in (*found, calls["Client"]())):
        raise click.ClickException("the interfaces' predictions differ")


def jobs(root: Path, sizes: tuple[int, int], wanted: tuple[str, ...]) -> Iterator[Job]:
    """The jobs of each group that has a wanted feature. Each is ready only until the next."""
    groups = [("start", starting)]
    groups += [("train import load report", partial(making, rows=rows)) for rows in sizes]
    groups += [(f"evaluate drift {' '.join(ANSWERS)}", partial(answering, sizes=sizes))]
    for at, (features, group) in enumerate(groups):
        if any(feature in features for feature in wanted):
            (folder := root / str(at)).mkdir()
            yield from (job for job in group(folder) if job.title.startswith(wanted))


seconds = partial(fastest_call, calls=20, budget=0.5)


def duration(taken: float) -> str:
    return f"{taken:.2f} s" if taken >= 1 else f"{taken * 1e3:.{0 if taken >= 0.01 else 2}f} ms"


@click.command(help=__doc__)
@click.argument("features", nargs=-1)
@click.option("--rows", "sizes", nargs=2, type=int, default=(500, 50_000), show_default=True)
def main(features: tuple[str, ...], sizes: tuple[int, int]) -> None:
    warnings.simplefilter("ignore", asamblea.InputWarning)
    for recipe in RECIPES:  # Python's cells leave out importing libraries and loading kernels.
        train(generate(100, seed=0), "y", recipe=recipe)
    lines: dict[str, list[str]] = {}
    with TemporaryDirectory() as scratch:
        for title, rows, calls in jobs(Path(scratch), sizes, features or ("",)):
            cells = [duration(seconds(calls[one])) if one in calls else "" for one in INTERFACES]
            lines.setdefault(title, []).append(" | ".join([f"{rows:,}" if rows else "", *cells]))
    print(f"| Feature | Rows | {' | '.join(INTERFACES)} |\n|---{'|--:' * (1 + len(INTERFACES))}|")
    for title, own in lines.items():
        for at, line in enumerate(own):
            print(f"| {'' if at else title} | {line} |")


if __name__ == "__main__":
    main()
