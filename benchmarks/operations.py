"""What an operator sizes by: the warm start, idle memory, and the heaviest requests allowed.

Runs one worker on the example models, on Linux. Prints Markdown tables.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from peers import digits, servers

import asamblea
from asamblea.service.settings import MIB, Settings

MODEL = "digits-trees"
LIMITS = Settings.model_construct()
STARTS = 5
PACE_SECONDS = 0.005  # between one-row requests
ASKERS = 20  # connections that take turns to send them
SENDERS = 8  # twice what admission lets in


def start_seconds(server: servers.Server, folder: Path, row: np.ndarray) -> float:
    """From the command to the first answered prediction. The first start only fills caches."""
    seconds = []
    for _ in range(1 + STARTS):
        began = time.perf_counter()
        with servers.running(server, folder, row):
            seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:])


def family(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """The supervisor, then its worker, then any process that the worker started."""
    supervisor = psutil.Process(process.pid)
    return [supervisor, *supervisor.children(recursive=True)]


def peak_mb(process: subprocess.Popen[bytes]) -> float:
    """An upper bound: each process's own peak, with shared pages counted in all of them."""
    statuses = "".join(Path(f"/proc/{p.pid}/status").read_text() for p in family(process))
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses))) * 1024 / 1e6


def fill(head: str, lines: list[str], separator: str, tail: str, most_rows: int) -> bytes:
    """As many rows as the limits allow, padded to exactly the limit on bytes."""
    sizes = np.resize([len(line) + len(separator) for line in lines], most_rows).cumsum()
    count = np.searchsorted(sizes, LIMITS.max_body_bytes - len(head) - len(tail))
    text = head + separator.join(lines[row % len(lines)] for row in range(count)) + tail
    return text.encode().ljust(LIMITS.max_body_bytes if tail else 0)


def heavy_requests(folder: Path, rows: np.ndarray) -> dict[str, tuple[str, str, bytes]]:
    """The path, content type and body of each."""
    model = asamblea.load(MODEL, artifacts=folder / "artifacts")
    names = [column.name for column in model.schema.columns]
    lists = [json.dumps(row) for row in rows.tolist()]
    records = [json.dumps(dict(zip(names, row, strict=True))) for row in rows.tolist()]
    dense = [",".join(map(str, row)) for row in rows.astype(int).tolist()]
    voters = LIMITS.max_answer_values // (len(model.ensemble.members) + len(model.classes))

    def document(lines: list[str], most_rows: int = LIMITS.max_rows) -> tuple[str, bytes]:
        return "application/json", fill('{"instances":[', lines, ",", "]}", most_rows)

    table = fill(",".join(names) + "\n", dense, "\n", "", LIMITS.max_rows)
    return {
        "JSON lists": ("/predict", *document(lists)),
        "JSON records": ("/predict", *document(records)),
        "Dense JSON, probabilities": (
            "/predict?probabilities=true",
            *document([f"[{line}]" for line in dense]),
        ),
        "CSV": ("/predict", "text/csv", table),
        "Votes": ("/ensemble/members", *document(lists, min(voters, LIMITS.max_rows))),
    }


class Client:
    def __init__(self, server: servers.Server) -> None:
        self._connection = HTTPConnection(urlsplit(server.url).netloc, timeout=120)
        self._headers = server.headers

    def post(self, path: str, content_type: str, body: bytes) -> int:
        self._connection.request("POST", path, body, self._headers | {"Content-Type": content_type})
        response = self._connection.getresponse()
        while response.read(MIB):
            pass
        return response.status


def one_row_ms(
    server: servers.Server, row: np.ndarray, heavy: tuple[str, str, bytes], senders: int
) -> tuple[np.ndarray, float]:
    """One-row latencies while `senders` each send `heavy` three times, and the seconds for one.

    A latency counts from when its request was due, so a stall shows in all that it delays.
    """

    def send() -> list[int]:
        return [Client(server).post(*heavy) for _ in range(3)]

    def ask(turn: int) -> list[float]:
        client, latencies = Client(server), []
        while not all(one.done() for one in sent):
            due = began + (turn + len(latencies) * ASKERS) * PACE_SECONDS
            time.sleep(max(0.0, due - time.perf_counter()))
            if (status := client.post("/predict", "application/json", small)) != 200:
                raise RuntimeError(f"a one-row request got {status}")
            latencies.append(time.perf_counter() - due)
        return latencies

    small = server.predict(row).body
    with ThreadPoolExecutor(senders + ASKERS) as pool:
        began = time.perf_counter()
        sent = [pool.submit(send) for _ in range(senders)]
        latencies = np.concatenate(list(pool.map(ask, range(ASKERS))))
    statuses = [status for one in sent for status in one.result()]
    if set(statuses) - ({200, 503} if senders > 1 else {200}):
        raise RuntimeError(f"{heavy[0]} answered {statuses}")
    return latencies * 1000, (time.perf_counter() - began) / statuses.count(200)


def main(folder: Path, with_peer: bool) -> None:
    _, rows, _ = digits.fit(folder)
    row = rows[:1]
    ours = servers.asamblea(folder)
    ours = replace(ours, command=[*ours.command, "--model", MODEL])
    examples = [ours.command[0], "examples", "--artifacts", str(folder / "artifacts")]
    subprocess.run(examples, check=True, stdout=subprocess.DEVNULL)

    print("| Server | Warm start | Idle worker, resident | All processes, shared pages once |")
    print("|---|---|---|---|")
    started = {"Asamblea, five models": ours}
    started |= {"MLServer, one model": servers.mlserver(folder)} if with_peer else {}
    for name, server in started.items():
        seconds = start_seconds(server, folder, row)
        with servers.running(server, folder, row) as process:
            memory = [one.memory_full_info() for one in family(process)]
        worker, total = max(m.rss for m in memory) / 1e6, sum(m.pss for m in memory) / 1e6
        print(f"| {name} | {seconds:.2f} s | {worker:.0f} MB | {total:.0f} MB |", flush=True)

    print(f"\n| {LIMITS.max_body_bytes // MIB} MiB of | Senders | Each takes ", end="")
    print("| One-row p99 | Slowest | Peak memory |\n|---|---|---|---|---|---|")
    for name, heavy in heavy_requests(folder, rows).items():
        for senders in (1, SENDERS):
            with servers.running(ours, folder, row) as process:
                latencies, seconds = one_row_ms(ours, row, heavy, senders)
                cells = f"{seconds:.2f} s | {np.percentile(latencies, 99):.1f} ms"
                cells += f" | {latencies.max():.1f} ms | {peak_mb(process):.0f} MB"
            print(f"| {name} | {senders} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the trained examples between runs")
    parser.add_argument("--no-peer", action="store_true", help="leave MLServer out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.folder or Path(temporary)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        main(work, not options.no_peer)
