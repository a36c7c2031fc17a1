"""Drift's false alarms, its misses and its cost, beside Evidently.

    python benchmarks/monitoring.py DATA [--work FOLDER] [--only alarms|serving|monitor]

DATA has a `manifest.json` that lists each table's `file`, `target` and `rows`. Half of it trains a
model, and samples are drawn from the other half. Evidently's verdicts are kept in the work folder.
"""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir

import bulk
import httpx
import numpy as np
import polars as pl
from peers import environments, servers, wrk

from asamblea import Model
from asamblea.io.files import read_table
from asamblea.training import train

SAMPLES, SIZES, CHANGED_ROWS, CHANGED_COLUMNS = 200, (50, 100, 200, 500, 1000, 2000, 5000), 1000, 3
ROUNDS = 5
ASAMBLEA = str(Path(sys.executable).with_name("asamblea"))
EVIDENTLY = f"Evidently {environments.pinned('evidently', 'evidently')}"


@dataclass(frozen=True)
class Split:
    folder: Path
    model: Model
    fresh: pl.DataFrame

    def columns(self, *kinds: str) -> list[str]:
        return [column.name for column in self.model.schema.columns if column.kind in kinds]

    def job(self, rows: pl.DataFrame) -> dict:
        """What Evidently needs to compare these rows with the training rows."""
        reference = self.folder / "training.parquet"
        digest = hashlib.sha256(rows.write_csv().encode() + reference.read_bytes()).hexdigest()
        rows.write_parquet(current := self.folder / f"{digest[:16]}.parquet")
        columns = {"numbers": self.columns("number")}
        columns["categories"] = self.columns("category", "boolean")
        return {"reference": str(reference), "current": str(current), **columns}


def split(data: Path, entry: dict, work: Path) -> Split:
    """Both tools get the same clean table: numbers as floats, and missing values as nulls."""
    folder = work / Path(entry["file"]).stem
    shutil.rmtree(folder / "artifacts", ignore_errors=True)
    table = read_table(data / entry["file"])
    texts = {name: table.column(name).tolist() for name in table.names}
    frame = pl.DataFrame(texts).select(pl.all().replace(["", "NA"], None))
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    half = len(frame) // 2
    folder.mkdir(parents=True, exist_ok=True)
    frame[:half].write_csv(folder / "training.csv")
    model = train(folder / "training.csv", entry["target"], recipe="bagged-trees", seed=0)
    model.save(folder / "artifacts", servers.MODEL)
    frame[half:].write_csv(folder / "fresh.csv")
    halves = []
    for name, part in (("training", frame[:half]), ("fresh", frame[half:])):
        matrix = model.schema.encode(read_table(folder / f"{name}.csv")).matrix
        numbers = {column.name for column in model.schema.columns if column.kind == "number"}
        slots = [(s.column, at) for at, s in enumerate(model.schema.slots) if s.column in numbers]
        read = [pl.Series(column, matrix[:, at], nan_to_null=True) for column, at in slots]
        halves.append(part.with_columns(read).select(c.name for c in model.schema.columns))
    halves[0].write_parquet(folder / "training.parquet")
    return Split(folder, model, halves[1])


def ask_evidently(jobs: list[dict]) -> Iterator[dict]:
    script = Path(__file__).with_name("peers") / "evidently_drift.py"
    command = [environments.python("evidently"), "-P", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environments.variables(), **pipes) as process:
        with process.stdin:
            json.dump(jobs, process.stdin)
        yield from map(json.loads, process.stdout)
    if process.returncode:
        raise RuntimeError("Evidently failed")


def kept_verdicts(jobs: list[dict]) -> list[dict]:
    def path(job: dict) -> Path:
        return Path(job["current"]).with_suffix(f".{EVIDENTLY.split()[1]}.json")

    if new := [job for job in jobs if not path(job).exists()]:
        for job, verdict in zip(new, ask_evidently(new), strict=True):
            path(job).write_text(json.dumps(verdict))
    return [json.loads(path(job).read_text()) for job in jobs]


def cases(splits: list[Split]) -> Iterator[tuple[str, Split, pl.DataFrame, set[str]]]:
    """A kind of sample, its table and rows, and the columns that were changed."""
    for seed in range(SAMPLES):
        size = SIZES[seed % len(SIZES)]
        able = [one for one in splits if len(one.fresh) >= size]
        one = able[seed // len(SIZES) % len(able)]
        yield "no change", one, one.fresh.sample(size, seed=seed), set()
    for one in (one for one in splits if len(one.fresh) >= CHANGED_ROWS):
        names = np.random.default_rng(0).permutation(one.columns("number")).tolist()
        for seed, name in enumerate(names[:CHANGED_COLUMNS]):
            rows, column = one.fresh.sample(CHANGED_ROWS, seed=seed), pl.col(name)
            changes = {
                "a change of unit (÷ 1,000)": {name: column / 1000},
                "a column gone missing": {name: pl.lit(None, pl.Float64)},
                "a shift of half a deviation": {name: column + column.std() / 2},
            }
            if (other := names[seed - 1]) != name:
                changes["a swap of two columns"] = {name: pl.col(other), other: column}
            for kind, change in changes.items():
                yield kind, one, rows.with_columns(**change), set(change)


def alarms(splits: list[Split], with_peer: bool) -> None:
    listed, results = list(cases(splits)), defaultdict(list)
    jobs = [one.job(rows) for _, one, rows, _ in listed] if with_peer else []
    verdicts = kept_verdicts(jobs) or [{"drifted": [], "whole": False}] * len(listed)
    for (kind, one, rows, changed), theirs in zip(listed, verdicts, strict=True):
        ours = one.model.drift(rows)
        found = [ours.alarm, bool(theirs["drifted"])]
        if changed:
            found = [changed <= set(names) for names in (ours.drifted, theirs["drifted"])]
        if found[0] != bool(changed):
            wrong = changed - set(ours.drifted) or ours.drifted or "the output"
            print(f"{one.folder.name}, {len(rows)} rows, {kind}: {wrong}", file=sys.stderr)
        results[kind].append([*found, theirs["whole"], "error" in theirs])
    header = ["Samples", "Count", "Asamblea", EVIDENTLY, "Its whole-table alarm", "Its errors"]
    lines = [
        [kind, len(rows), *(f"{share:.1%}" for share in np.mean(rows, axis=0))]
        for kind, rows in results.items()
    ]
    width = len(header) if with_peer else 3
    print("With no change, any alarm counts. Otherwise every changed column must be named.\n")
    show(header[:width], [line[:width] for line in lines])


def serving(largest: Split, work: Path) -> None:
    digits = work / "digits"
    shutil.rmtree(digits, ignore_errors=True)
    model = train("example:digits", recipe="bagged-trees", seed=0)
    model.save(digits / "artifacts", servers.MODEL)
    pixels = np.array([list(read_table("example:digits").cells(0))[:-1]], object)
    modes = {
        "neither": {"ASAMBLEA_DRIFT_SECONDS": "0"},
        "drift": {},
        "drift and the log": {"ASAMBLEA_PREDICTION_LOG": "served-log"},
    }
    lines = []
    for folder, row in (
        (largest.folder, np.array(largest.fresh[:1].rows(), object)),
        (digits, pixels),
    ):
        with ExitStack() as stack:
            started = []
            for variables in modes.values():
                server = servers.asamblea(folder)
                started.append(replace(server, variables=server.variables | variables))
                stack.enter_context(servers.running(started[-1], folder, row, core=0))
            _warming, *rates = [
                [wrk.run(server.predict(row), 32, 1).rate for server in started]
                for _ in range(1 + ROUNDS)
            ]
            assert log_count(started[-1], "dropped") == 0, "dropping rows would flatter the log"
        shutil.rmtree(folder / "served-log")
        plain, drift, log = map(statistics.median, zip(*rates, strict=True))
        costs = f"{1 - drift / plain:.1%}", f"{1 - log / drift:.1%}"
        lines.append([folder.name, row.size, *(f"{x:,.0f}" for x in (plain, drift, log)), *costs])
    print(f"One-row requests a second on one core: the median of {ROUNDS} alternating rounds.\n")
    show(["Model", "Columns", *modes, "Drift costs", "The log costs"], lines)


def log_count(server: servers.Server, outcome: str) -> float:
    text = httpx.get(f"{server.url}/metrics", headers=server.headers, timeout=60).text
    return float(text.partition(f'log_rows_total{{outcome="{outcome}"}} ')[2].split()[0])


def monitor(one: Split) -> None:
    million = one.fresh.sample(1_000_000, with_replacement=True, seed=0)
    job, log = one.job(million), one.folder / "log" / servers.MODEL
    shutil.rmtree(log, ignore_errors=True)
    server = servers.asamblea(one.folder)
    server = replace(server, variables=server.variables | {"ASAMBLEA_PREDICTION_LOG": "log"})
    rows = np.array(million[:100_000].rows(), object)
    with servers.running(server, one.folder, rows[:1]):
        server.predict(rows[1:]).send()
        while log_count(server, "written") + log_count(server, "dropped") < len(rows):
            time.sleep(0.1)
    content = b"".join(path.read_bytes() for path in log.iterdir())
    assert content.count(b"\n") == len(rows)
    originals = list(log.iterdir())

    def run(data: Path | str) -> list[str]:
        stored = "--artifacts", one.folder / "artifacts"
        found = bulk.measure(ASAMBLEA, "monitor", servers.MODEL, data, *stored)
        return [f"{found.seconds:.2f}", f"{found.peak_mb:,.0f}"]

    # The first runs leave compiled kernels, and the bytecode that pip gave Evidently.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run(log), run(job["current"])
    lines = [["`asamblea monitor`, Parquet", "1,000,000", *run(job["current"])]]
    for copies in (10, 40):
        for path in originals:
            for copy in range(1, copies):
                if not (link := log / f"{copy:04}{path.name[4:]}").exists():
                    link.hardlink_to(path)
        lines.append(["`asamblea monitor`, a log", f"{copies * len(rows):,}", *run(log)])
    began = time.perf_counter()
    [verdict] = ask_evidently([job])
    lines.append([f"{EVIDENTLY}, Parquet", "1,000,000", f"{time.perf_counter() - began:.2f}", ""])
    lines.append([f"{EVIDENTLY}, without its start", "1,000,000", f"{verdict['seconds']:.2f}", ""])
    began = time.perf_counter()
    one.model.drift(pl.read_parquet(job["current"]))
    lines.append(["`model.drift`, Parquet", "1,000,000", f"{time.perf_counter() - began:.2f}", ""])
    print(f"On {one.folder.name}. Asamblea also predicts rows, which Evidently does not.\n")
    show(["", "Rows", "Seconds", "Peak MiB"], lines)


def show(header: list[str], lines: list[list]) -> None:
    for cells in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path(gettempdir(), "asamblea-monitoring"))
    parser.add_argument("--only", choices=["alarms", "serving", "monitor"], action="append")
    parser.add_argument(
        "--no-peer", action="store_true", help="judge the samples without Evidently"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts, work = arguments.only or ["alarms", "serving", "monitor"], arguments.work.resolve()
    entries = json.loads((arguments.data / "manifest.json").read_text())
    entries.sort(key=lambda entry: -entry["rows"])
    splits = [split(arguments.data, e, work) for e in entries[: None if "alarms" in parts else 1]]
    if "alarms" in parts:
        alarms(splits, not arguments.no_peer)
    if "serving" in parts:
        serving(splits[0], work)
    if "monitor" in parts:
        monitor(splits[0])


if __name__ == "__main__":
    main()
