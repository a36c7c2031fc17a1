"""The cells of the HTTP benchmark that only Asamblea has: its other formats and routes."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import httpx
import numpy as np
from peers import wrk
from peers.servers import MODEL, Server

POSITIONAL = "`/predict`, positional rows"
BINARY = "V2, binary tensors"
LOADS = {1: 32, 1000: 4}  # rows: connections

Labels = Callable[[httpx.Response], Any]
Results = dict[str, dict[int, wrk.Result]]  # by format and rows


def measure_formats(server: Server, rows: np.ndarray, labels: np.ndarray, seconds: int) -> Results:
    results: Results = {}
    for count, connections in LOADS.items():
        for title, request, read in _formats(server, rows[:count]):
            np.testing.assert_array_equal(read(request.send()), labels[:count], title)
            results.setdefault(title, {})[count] = wrk.measure(request, connections, seconds)
    return results


def format_rows(results: Results) -> Iterator[list[str]]:
    """The table's header, then a row for each format."""
    header = ["Format or route"]
    for count, connections in LOADS.items():
        header += [f"{count:,} × 64, {connections} connections", "Cost over positional"]
    yield header
    for title, own in results.items():
        cells = [title]
        for count, result in own.items():
            cells += [str(result), f"{results[POSITIONAL][count].rate / result.rate:.2f}×"]
        yield cells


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
