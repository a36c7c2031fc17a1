"""An imported LightGBM model: over HTTP beside MLServer, and on a file beside pandas and LightGBM.

    python benchmarks/imported.py [--rows 1000000] [--no-http]

The models are fitted on generated numbers. Servers are run as in serving.py, and files are scored
as in bulk.py. Both sides' answers must agree before a time is reported.
"""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import bulk
import click
import lightgbm
import numpy as np
import pandas as pd
from peers import environments, servers, wrk
from sklearn.datasets import make_friedman1

from asamblea.training import import_model

MODELS = {"100 trees × 31 leaves (the default)": (100, 31), "500 trees × 63 leaves": (500, 63)}
SERVERS = (
    servers.asamblea,
    partial(servers.mlserver, runtime="lightgbm"),
    partial(servers.mlserver, runtime="lightgbm", batching=True),
)
LOADS = {"1 row, 1 connection": (1, 1), "1 row, 32 connections": (1, 32), "1,000 rows": (1000, 4)}
PEER = """
import sys, lightgbm, pandas
model, source, output, engine = sys.argv[1:]
predictions = lightgbm.Booster(model_file=model).predict(pandas.read_csv(source, engine=engine))
pandas.DataFrame({"prediction": predictions}).to_csv(output, index=False)
"""


def serve(rows: np.ndarray, expected: np.ndarray, seconds: int, folder: Path) -> np.ndarray:
    """Requests a second, by server and load."""
    cores, rates = sorted(os.sched_getaffinity(0)), []
    os.sched_setaffinity(0, {cores[-1]})
    for make in SERVERS:
        server = make(folder)
        with servers.running(server, folder, rows[:1], cores[0]):
            answers = server.labels(server.predict(rows).send().json())
            if not np.allclose(answers, expected, rtol=1e-9):
                raise click.ClickException(f"{server.command[0]} answers wrongly")
            loads = ((server.predict(rows[:size]), clients) for size, clients in LOADS.values())
            rates.append([wrk.measure(*load, seconds).rate for load in loads])
    os.sched_setaffinity(0, cores)
    return np.array(rates)


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--seconds", default=2, show_default=True, help="The length of one HTTP measurement.")
@click.option("--http/--no-http", default=True)
def main(rows: int, seconds: int, http: bool) -> None:
    matrix, values = make_friedman1(20_000, 20, noise=1, random_state=0)
    frame = pd.DataFrame(matrix.round(4)).add_prefix("x")
    # MLServer is sent float32 tensors, so the rows are ones that float32 holds exactly.
    sent = np.round(matrix[:1000] * 1024) / 1024
    mlserver = f"MLServer {environments.pinned('mlserver', 'mlserver')} at its best"
    print("| Model | Job | Asamblea | Peer | Its figure | Ratio |\n|---|---|--:|---|--:|--:|")
    for title, (trees, leaves) in MODELS.items():
        settings = {"num_leaves": leaves, "verbose": -1, "seed": 0}
        booster = lightgbm.train(settings, lightgbm.Dataset(frame, values), trees)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            booster.save_model(folder / "model.txt")
            import_model(booster).save(folder / "artifacts", name=servers.MODEL)
            bulk.write_rows(frame, rows, folder)
            ours, theirs = (run.seconds for run in bulk.compare(folder, PEER, "model.txt"))
            cells = f"{ours:.2f} s | pandas and LightGBM | {theirs:.2f} s | {theirs / ours:.1f}×"
            print(f"| {title} | {rows:,} rows of CSV | {cells} |", flush=True)
            if http:
                rates = serve(sent, booster.predict(sent), seconds, folder)
                for load, ours, theirs in zip(LOADS, rates[0], rates[1:].max(axis=0), strict=True):
                    cells = f"{ours:,.0f}/s | {mlserver} | {theirs:,.0f}/s | {ours / theirs:.1f}×"
                    print(f"| {title} | HTTP, {load} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
