"""Starts Asamblea or a peer on the same model: one worker, on loopback, optionally on one core."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from . import environments
from .wrk import Request

HOST = "127.0.0.1"
MODEL = "digits"
_APPS = Path(__file__).resolve().parent / "apps"
_START_SECONDS = 180
_RUNTIMES = {
    "scikit-learn": ("mlserver_sklearn.SKLearnModel", "model.joblib"),
    "lightgbm": ("mlserver_lightgbm.LightGBMModel", "model.txt"),
}


def _instances(rows: np.ndarray) -> object:
    return {"instances": rows.tolist()}


def _tensor(rows: np.ndarray) -> object:
    data = rows.ravel().tolist()
    return {"inputs": [{"name": "rows", "shape": rows.shape, "datatype": "FP32", "data": data}]}


@dataclass(frozen=True)
class Server:
    """How to start a server and ask it for labels."""

    url: str
    command: list[str]
    route: str = "/predict"
    variables: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: Callable[[np.ndarray], object] = _instances
    labels: Callable[[Any], list[int]] = lambda answer: answer["predictions"]

    def post(self, route: str, body: object) -> Request:
        content = json.dumps(body, separators=(",", ":")).encode()
        headers = {**self.headers, "Content-Type": "application/json"}
        return Request(self.url + route, content, headers)

    def predict(self, rows: np.ndarray) -> Request:
        return self.post(self.route, self.body(rows))


def asamblea(folder: Path) -> Server:
    """As shipped, with a key. It serves the model in `folder/artifacts`."""
    (port,) = _free_ports(1)
    key = secrets.token_hex(16)
    command = [str(Path(sys.executable).with_name("asamblea")), "serve", "--workers", "1"]
    command += ["--artifacts", str(folder / "artifacts"), "--host", HOST, "--port", str(port)]
    return Server(
        f"http://{HOST}:{port}",
        command,
        variables={"ASAMBLEA_API_KEYS": key},
        headers={"Authorization": f"Bearer {key}"},
    )


def mlserver(folder: Path, *, batching: bool = False, runtime: str = "scikit-learn") -> Server:
    """Inference in the server's own process, with no access log, metrics or compression."""
    http, grpc = _free_ports(2)
    settings = {"host": HOST, "http_port": http, "grpc_port": grpc, "parallel_workers": 0}
    settings |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    implementation, file = _RUNTIMES[runtime]
    model: dict[str, object] = {"name": MODEL, "implementation": implementation}
    model |= {"parameters": {"uri": file}}
    if batching:
        model |= {"max_batch_size": 32, "max_batch_time": 0.002}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return Server(
        f"http://{HOST}:{http}",
        [str(environments.python("mlserver").with_name("mlserver")), "start", "."],
        route=f"/v2/models/{MODEL}/infer",
        body=_tensor,
        labels=lambda answer: answer["outputs"][0]["data"],
    )


def bentoml(folder: Path, *, batching: bool = False) -> Server:
    """An asynchronous endpoint, which saves a thread's hop, with no access log or metrics."""
    (port,) = _free_ports(1)
    command = [str(environments.python("bentoml").with_name("bentoml")), "serve"]
    command += ["bento:Batching" if batching else "bento:Plain", f"--host={HOST}", f"--port={port}"]
    return Server(
        f"http://{HOST}:{port}",
        command,
        variables={"BENTOML_HOME": str(folder / "bentoml"), "PYTHONPATH": str(_APPS)},
        labels=lambda answer: answer,
    )


def onnx(folder: Path) -> Server:
    (port,) = _free_ports(1)
    command = [str(environments.python("onnx")), "-m", "uvicorn", "onnx_route:app"]
    command += [f"--app-dir={_APPS}", f"--host={HOST}", f"--port={port}", "--loop=uvloop"]
    command += ["--http=httptools", "--lifespan=off", "--no-access-log", "--no-proxy-headers"]
    return Server(f"http://{HOST}:{port}", command)


SERVERS: dict[str, Callable[[Path], Server]] = {
    "asamblea": asamblea,
    "mlserver": mlserver,
    "mlserver-batching": partial(mlserver, batching=True),
    "bentoml": bentoml,
    "bentoml-batching": partial(bentoml, batching=True),
    "onnx": onnx,
}


@contextmanager
def running(
    server: Server, folder: Path, rows: np.ndarray, core: int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `server` in `folder`, which holds `model.joblib`; enter once it has answered `rows`."""
    pin = [] if core is None else ["taskset", "--cpu-list", str(core)]
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            pin + server.command,
            cwd=folder,
            env=environments.variables(one_thread=True) | server.variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(server.predict(rows)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{server.command[0]} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(request: Request) -> bool:
    try:
        request.send()
    except httpx.HTTPError:
        return False
    return True


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]
