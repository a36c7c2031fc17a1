"""Real `asamblea serve` processes on free loopback ports."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from http.client import HTTPResponse
from pathlib import Path

import httpx
import psutil

ASAMBLEA = str(Path(sys.executable).with_name("asamblea"))

# Far beyond any real wait: a first start compiles the kernels, perhaps on a busy machine.
PATIENCE = 300


def wait_until(condition, what, seconds=PATIENCE):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return value


def environment(variables=None):
    """This process's environment, without the settings of whoever runs the tests."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ASAMBLEA_")}
    return inherited | {name: str(value) for name, value in (variables or {}).items()}


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def begin_request(port, length):
    """A connection on which the application now waits for the body of a prediction."""
    connection = connect(port)
    connection.sendall(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        b"Content-Length: %d\r\n\r\n" % length
    )
    assert connection.recv(1024) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


def read_answer(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


class Server:
    """A server that is ready inside its `with` block. None leaves an option's default."""

    def __init__(
        self, artifacts, *options, workers=1, port=0, env=None, command="serve", program=(ASAMBLEA,)
    ):
        self._arguments = [*program, command, "--port", port, *options]
        self._arguments += ["--artifacts", artifacts] if artifacts else []
        self._arguments += ["--workers", workers] if workers else []
        self._env = env or {}

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="asamblea-test-")
        self.temporary = Path(self._folder.name)
        self._log = self.temporary / "log"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [str(argument) for argument in self._arguments],
                env=environment({"TMPDIR": self.temporary} | self._env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.client = httpx.Client(timeout=PATIENCE, trust_env=False)
        try:
            self.url, port = wait_until(self._announced, "the server to start").groups()
        except BaseException:
            self.__exit__()
            raise
        self.port = int(port)
        self.client.base_url = self.url
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()
        self._folder.cleanup()

    def _announced(self):
        assert self.process.poll() is None, f"the server ended:\n{self.log()}"
        return re.search(r"serving at (http://\S+:(\d+)) ", self.log())

    def log(self):
        """Standard output and standard error so far."""
        return self._log.read_text()

    def workers(self):
        return [child for child in psutil.Process(self.process.pid).children() if running(child)]

    def kill(self):
        """`kill -9` for the supervisor and every worker at once."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
