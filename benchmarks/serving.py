"""Measures Asamblea over HTTP beside its peers, and prints Markdown tables.

    python benchmarks/serving.py                             everything, in under three minutes
    python benchmarks/serving.py asamblea onnx --no-formats     some servers, the three loads only

Each server has one worker on one core, and wrk has another core. It needs Linux and wrk. The first
run installs the peers, each in an environment of its own.
"""

import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from peers import digits, environments, servers, wrk
from serving_formats import BINARY, format_rows, measure_formats


@dataclass(frozen=True)
class Load:
    title: str
    rows: int
    connections: int


BULK = Load("1,000 rows of JSON, 4 connections", 1000, 4)
LOADS = (Load("1 row, 1 connection", 1, 1), Load("1 row, 32 connections", 1, 32), BULK)
_MLSERVER = f"MLServer {environments.pinned('mlserver', 'mlserver')}"
_BENTOML = f"BentoML {environments.pinned('bentoml', 'bentoml')}"
TITLES = {
    "asamblea": "**Asamblea**, with validation, metrics, logs and keys",
    "mlserver": _MLSERVER,
    "mlserver-batching": f"{_MLSERVER}, batching",
    "bentoml": _BENTOML,
    "bentoml-batching": f"{_BENTOML}, batching",
    "onnx": f"FastAPI route on ONNX Runtime {environments.pinned('onnx', 'onnxruntime')}",
}
RIVALS = {
    "MLServer at its best": ("mlserver",),
    "The best of MLServer and BentoML": ("mlserver", "bentoml"),
    "FastAPI route on ONNX Runtime": ("onnx",),
}

# By server; None for one that answered wrongly.
Results = dict[str, dict[Load, wrk.Result] | None]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(servers.SERVERS)))
@click.option("--seconds", default=3, show_default=True, help="The length of one measurement.")
@click.option(
    "--formats/--no-formats", default=True, help="Also load our other formats and routes."
)
def main(names: Sequence[str], seconds: int, formats: bool) -> None:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise click.ClickException("This needs two cores: one for the server and one for wrk.")
    os.sched_setaffinity(0, {cores[-1]})
    results: Results = {}
    ours = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        forest, rows = digits.fit(folder)
        labels = forest.predict(rows)
        for name in names or servers.SERVERS:
            print(f"Measuring {name}", file=sys.stderr)
            if name == "asamblea":
                from asamblea.training import from_sklearn

                from_sklearn(forest).save(folder / "artifacts", name=servers.MODEL)
            server = servers.SERVERS[name](folder)
            with servers.running(server, folder, rows[:1], cores[0]):
                results[name] = _measure(server, rows, labels, seconds)
                if name == "asamblea" and formats:
                    ours = measure_formats(server, rows, labels, max(1, seconds // 2))

    print("Requests a second (and p99) on 11 bagged Digits trees.\n")
    _table(["Server", *(load.title for load in LOADS)], _rates(results))
    _table(["Asamblea's rate over that of", *(load.title for load in LOADS)], _ratios(results))
    if ours:
        header, *lines = format_rows(ours)
        _table(header, lines)
    if ours and (theirs := _best(results, ("mlserver",), BULK)):
        ratio = ours[BINARY][BULK.rows].rate / theirs
        print(f"On 1,000 rows, our binary tensors have {ratio:.1f}× the rate of MLServer's JSON.")


def _measure(
    server: servers.Server, rows: np.ndarray, labels: np.ndarray, seconds: int
) -> dict[Load, wrk.Result] | None:
    requests = {load: server.predict(rows[: load.rows]) for load in LOADS}
    for load, request in requests.items():
        if server.labels(request.send().json()) != labels[: load.rows].tolist():
            return None
    return {load: wrk.measure(requests[load], load.connections, seconds) for load in LOADS}


def _rates(results: Results) -> Iterable[list[str]]:
    for name, cells in results.items():
        yield [TITLES[name], *(str(cells[load]) if cells else "wrong answers" for load in LOADS)]


def _ratios(results: Results) -> Iterable[list[str]]:
    ours = results.get("asamblea")
    for title, families in RIVALS.items():
        if ours and all(_best(results, (family,), BULK) for family in families):
            ratios = (ours[load].rate / _best(results, families, load) for load in LOADS)
            yield [title, *(f"{ratio:.1f}×" for ratio in ratios)]


def _best(results: Results, families: tuple[str, ...], load: Load) -> float:
    """The highest rate among the servers of these families, or 0 if none was timed."""
    timed = (cells for name, cells in results.items() if cells and name.startswith(families))
    return max((cells[load].rate for cells in timed), default=0)


def _table(header: list[str], lines: Iterable[list[str]]) -> None:
    if body := list(lines):
        for cells in (header, ["---"] * len(header), *body):
            print("|", " | ".join(cells), "|")
        print()


if __name__ == "__main__":
    main()
