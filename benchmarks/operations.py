"""What an operator sizes by: the warm start, idle memory, and the heaviest and slowest requests.

Runs one worker on the example models, on Linux. Prints Markdown tables.
"""

import argparse
import json
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
from peers import digits, servers

import asamblea
from asamblea.service.settings import MIB, Settings
from asamblea.training import train

MODEL = "digits-trees"
LIMITS = Settings.model_construct()
STARTS = 3
PACE_SECONDS = 0.005  # between one-row requests
ASKERS = 20  # connections that take turns to send them
SENDERS = 8  # twice what admission lets in
SLOW_MODEL, SLOW_SHAPE = "slow", (50_000, 20)
SHORT_ROWS = {1: 1000, 5000: 200}  # rows: requests


def start_and_memory(server: servers.Server, folder: Path, row: np.ndarray) -> np.ndarray:
    """Seconds to the first answer, the largest process's MB, and all processes' MB.

    Each is a median. The first start only fills caches.
    """
    runs = []
    for _ in range(1 + STARTS):
        began = time.perf_counter()
        with servers.running(server, folder, row) as process:
            seconds = time.perf_counter() - began
            memory = [one.memory_full_info() for one in family(process)]
        runs.append([seconds, max(m.rss for m in memory) / 1e6, sum(m.pss for m in memory) / 1e6])
    return np.median(runs[1:], axis=0)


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

    def is_refused(self, body: bytes) -> bool:
        """Send a prediction, and wait for only as long as its refusal would take."""
        self._connection.request("POST", "/predict", body, self._headers)
        if refused := self.has_answer(1.5):
            response = self._connection.getresponse()
            if b"seconds of work" not in (content := response.read()):
                raise RuntimeError(f"a slow request got {response.status}: {content[:200]!r}")
        return refused

    def has_answer(self, seconds: float) -> bool:
        return bool(select.select([self._connection.sock], [], [], seconds)[0])

    def close(self) -> None:
        self._connection.close()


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


def slowest_request(server: servers.Server) -> tuple[int, bytes]:
    """The most rows that the slow model is not refused, within a tenth, and their body."""
    rows = np.random.default_rng(1).normal(size=(1000, SLOW_SHAPE[1])).round(2).tolist()
    count = LIMITS.max_rows
    while True:
        document = {"model": SLOW_MODEL, "instances": (rows * (count // 1000 + 1))[:count]}
        body = server.post("/predict", document).body
        client = Client(server)
        if not client.is_refused(body):
            client.close()
            return count, body
        count = int(count * 0.9)


def beside_slow_requests(server: servers.Server, folder: Path, rows: np.ndarray) -> None:
    """Short requests to one model, while two callers keep another as busy as the limits allow."""
    points = np.random.default_rng(0).normal(size=SLOW_SHAPE)
    columns = {f"x{at}": column for at, column in enumerate(points.T)}
    table = pd.DataFrame(columns | {"y": np.sin(points).sum(axis=1)})
    train(table, "y", recipe="knn-svr-stack").save(folder / "both", SLOW_MODEL)
    shutil.copytree(folder / "artifacts" / MODEL, folder / "both" / MODEL)
    server = replace(server, command=[*server.command, "--artifacts", str(folder / "both")])

    print(
        "\n| Beside two requests of | Short request | Median | p99 | Work ends after they leave |"
    )
    print("|---|---|---|---|---|")
    with servers.running(server, folder, rows[:1]) as process:
        worker, (count, body) = family(process)[1], slowest_request(server)
        for size, repeats in SHORT_ROWS.items():
            seconds_until_idle(worker)
            slow = []
            while len(slow) < 2:  # near the limit, the same request may be refused now and then
                if not (client := Client(server)).is_refused(body):
                    slow.append(client)
            asker, short = Client(server), server.predict(np.resize(rows, (size, rows.shape[1])))
            latencies = []
            for _ in range(repeats):
                began = time.perf_counter()
                if (status := asker.post("/predict", "application/json", short.body)) != 200:
                    raise RuntimeError(f"a short request got {status}")
                latencies.append((time.perf_counter() - began) * 1000)
                time.sleep(PACE_SECONDS)
            for client in slow:
                if client.has_answer(0):
                    raise RuntimeError("a slow request ended before the short ones did")
                client.close()
            median, p99 = np.percentile(latencies, [50, 99])
            cells = f"{median:.1f} ms | {p99:.1f} ms | {seconds_until_idle(worker):.2f} s"
            print(f"| {count:,} rows | {size:,} × {rows.shape[1]} | {cells} |", flush=True)


def seconds_until_idle(worker: psutil.Process) -> float:
    """Until the start of the first 0.3 seconds in which it hardly uses the processor."""
    began, used = time.perf_counter(), deque[tuple[float, float]](maxlen=7)
    while len(used) < 7 or used[-1][1] - used[0][1] > 0.02:
        used.append((time.perf_counter(), sum(worker.cpu_times()[:2])))
        time.sleep(0.05)
    return used[0][0] - began


def main(folder: Path) -> None:
    _, rows = digits.fit(folder)
    row = rows[:1]
    ours = servers.asamblea(folder)
    ours = replace(ours, command=[*ours.command, "--model", MODEL])
    examples = [ours.command[0], "examples", "--artifacts", str(folder / "artifacts")]
    subprocess.run(examples, check=True, stdout=subprocess.DEVNULL)

    print("| Server | Warm start | Idle worker, resident | All processes, shared pages once |")
    print("|---|---|---|---|")
    started = {"Asamblea, five models": ours, "MLServer, one model": servers.mlserver(folder)}
    for name, server in started.items():
        seconds, worker, total = start_and_memory(server, folder, row)
        print(f"| {name} | {seconds:.2f} s | {worker:.0f} MB | {total:.0f} MB |", flush=True)

    print(f"\n| {LIMITS.max_body_bytes // MIB} MiB of | Senders | Each takes ", end="")
    print("| One-row p99 | Slowest | Peak memory |\n|---|---|---|---|---|---|")
    for name, heavy in heavy_requests(folder, rows).items():
        with servers.running(ours, folder, row) as process:
            for senders in (1, SENDERS):
                latencies, seconds = one_row_ms(ours, row, heavy, senders)
                cells = f"{seconds:.2f} s | {np.percentile(latencies, 99):.1f} ms"
                cells += f" | {latencies.max():.1f} ms | {peak_mb(process):.0f} MB"
                print(f"| {name} | {senders} | {cells} |", flush=True)
    beside_slow_requests(ours, folder, rows)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
