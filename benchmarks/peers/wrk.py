"""Loads a server on this machine with wrk."""

import json
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import httpx

_SCRIPT = Path(__file__).with_name("post.lua")


@dataclass(frozen=True)
class Request:
    url: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)

    def send(self) -> httpx.Response:
        response = httpx.post(self.url, content=self.body, headers=self.headers, timeout=60)
        return response.raise_for_status()


@dataclass(frozen=True)
class Result:
    rate: float  # requests a second
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} ({self.p99_ms:,.2f} ms)"


def measure(request: Request, connections: int, seconds: int) -> Result:
    """Warm the server for a second, then measure it. A failed request voids the measurement."""
    run(request, connections, 1)
    return run(request, connections, seconds)


def run(request: Request, connections: int, seconds: int) -> Result:
    with tempfile.NamedTemporaryFile() as body:
        body.write(request.body)
        body.flush()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
        command += [f"--header={name}: {value}" for name, value in request.headers.items()]
        command += [f"--script={_SCRIPT}", request.url, "--", body.name]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    result = json.loads(output.splitlines()[-1])
    if result["errors"]:
        raise RuntimeError(f"{result['errors']} requests to {request.url} failed:\n{output}")
    request.send()  # Queued behind what wrk left in flight, so the next run finds the server idle.
    return Result(result["requests"] / result["seconds"], result["p99_ms"])
