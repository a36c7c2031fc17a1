"""The cells of the HTTP benchmark that only Asamblea has: formats, routes and the client."""

import json
import statistics
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import httpx
import numpy as np
from peers import wrk
from peers.servers import MODEL, Server

import asamblea

POSITIONAL = "`/predict`, positional rows"
BINARY = "V2, binary tensors"
LOADS = {1: 32, 1000: 4}  # rows: connections
EVALUATED_ROWS = (300, 3_000, 30_000)
CLIENT_ROWS = (1, 1_000, 10_000, 100_000)

Table = tuple[list[str], list[list[str]]]
Labels = Callable[[httpx.Response], Any]


@dataclass(frozen=True)
class Paths:
    formats: dict[str, dict[int, wrk.Result]]
    evaluate_seconds: dict[int, float]
    client_seconds: dict[int, float]

    @classmethod
    def measure(
        cls, server: Server, rows: np.ndarray, targets: np.ndarray, labels: np.ndarray, seconds: int
    ) -> Self:
        formats: dict[str, dict[int, wrk.Result]] = {}
        for count, connections in LOADS.items():
            for title, request, read in _formats(server, rows[:count]):
                np.testing.assert_array_equal(read(request.send()), labels[:count], title)
                formats.setdefault(title, {})[count] = wrk.measure(request, connections, seconds)
        return cls(
            formats,
            {count: _evaluate(server, rows, targets, labels, count) for count in EVALUATED_ROWS},
            {count: _client(server, rows, labels, count) for count in CLIENT_ROWS},
        )

    def tables(self, mlserver_rate: float) -> Iterator[Table]:
        """`mlserver_rate` is MLServer's best on 1,000 rows of JSON, or 0 if it was not timed."""
        header = ["Format or route"]
        for count, connections in LOADS.items():
            header += [f"{count:,} × 64, {connections} connections", "Cost over positional"]
        yield header, [[title, *self._cells(title)] for title in self.formats]
        if mlserver_rate:
            rate = self.formats[BINARY][1000].rate
            cells = [f"{rate:,.0f}", f"{mlserver_rate:,.0f}", f"{rate / mlserver_rate:.1f}×"]
            yield ["1,000 rows: Asamblea, binary", "MLServer, JSON", "Ratio"], [cells]
        yield _growth("`POST /evaluate`", self.evaluate_seconds)
        yield _growth("`Client.predict` on an array", self.client_seconds)

    def _cells(self, title: str) -> Iterator[str]:
        for count, result in self.formats[title].items():
            yield str(result)
            yield f"{self.formats[POSITIONAL][count].rate / result.rate:.2f}×"


def _formats(server: Server, rows: np.ndarray) -> Iterator[tuple[str, wrk.Request, Labels]]:
    described = httpx.get(f"{server.url}/v2/models/{MODEL}", headers=server.headers).json()
    names = [column["name"] for column in described["inputs"]]
    records = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    text = "\n".join(",".join(map(str, row)) for row in [names, *rows.tolist()])
    csv = server.headers | {"Content-Type": "text/csv"}
    members = server.post("/ensemble/members", {"instances": rows.tolist()})

    yield POSITIONAL, server.predict(rows), _predictions
    yield "`/predict`, named records", server.post("/predict", {"instances": records}), _predictions
    yield "`/predict`, CSV", wrk.Request(f"{server.url}/predict", text.encode(), csv), _predictions
    yield "`/ensemble/members`", members, _predictions
    yield BINARY, _binary(server, rows), _binary_labels


def _predictions(response: httpx.Response) -> Any:
    return response.json()["predictions"]


def _binary(server: Server, rows: np.ndarray) -> wrk.Request:
    """The request that tritonclient makes by default for a float32 matrix."""
    data = rows.astype("<f4").tobytes()
    tensor = {"name": "rows", "shape": rows.shape, "datatype": "FP32"}
    inputs = [tensor | {"parameters": {"binary_data_size": len(data)}}]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    headers = server.headers | {"Inference-Header-Content-Length": str(len(head))}
    return wrk.Request(f"{server.url}/v2/models/{MODEL}/infer", head + data, headers)


def _binary_labels(response: httpx.Response) -> np.ndarray:
    start = int(response.headers["Inference-Header-Content-Length"])
    return np.frombuffer(response.content, "<i8", offset=start)


def _evaluate(
    server: Server, rows: np.ndarray, targets: np.ndarray, labels: np.ndarray, count: int
) -> float:
    picks = np.arange(count) % len(rows)
    body = {"instances": rows[picks].tolist(), "targets": targets[picks].tolist()}
    request = server.post("/evaluate", body)
    with httpx.Client(headers=request.headers, timeout=60) as client:
        send = partial(client.post, request.url, content=request.body)
        accuracy = send().raise_for_status().json()["metrics"]["accuracy"]
        np.testing.assert_allclose(accuracy, np.mean(labels[picks] == targets[picks]))
        return _median_seconds(send)


def _client(server: Server, rows: np.ndarray, labels: np.ndarray, count: int) -> float:
    picks = np.arange(count) % len(rows)
    with asamblea.Client(server.url, key=server.variables["ASAMBLEA_API_KEYS"]) as client:
        predict = partial(client.predict, rows[picks], model=MODEL)
        np.testing.assert_array_equal(predict(), labels[picks])
        return _median_seconds(predict)


def _median_seconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=7))


def _growth(title: str, seconds: dict[int, float]) -> Table:
    lines = [
        [f"{count:,}", f"{taken * 1e3:,.2f}", f"{taken / count * 1e6:,.1f}"]
        for count, taken in seconds.items()
    ]
    return [f"{title}: rows", "Milliseconds", "Microseconds a row"], lines
