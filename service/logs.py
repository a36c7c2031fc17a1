"""Logs: one JSON object a line on standard error, never with a feature's value or a key.

A thread writes the lines, so nothing else waits when nobody reads them.
"""

import itertools
import json
import logging
import os
import re
import secrets
import select
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from time import time

import orjson

from .request import Request

is_request_id = re.compile(rb"[\w.:=/+-]{1,128}").fullmatch

_WRITE_SECONDS = 0.1
_MOST_WAITING = 100_000
# A pipe takes this much in one piece, so that workers never split each other's lines.
_ATOMIC_BYTES = getattr(select, "PIPE_BUF", 512)

_waiting: deque[bytes] = deque(maxlen=_MOST_WAITING)
_urgent = threading.Event()


def request_ids() -> Iterator[bytes]:
    """Identifiers that no other worker gives."""
    pattern = secrets.token_hex(6).encode() + b"-%x"
    return map(pattern.__mod__, itertools.count(1))


@contextmanager
def writing() -> Iterator[None]:
    """Write this process's log, the logging module's too. `extra={"fields": {...}}` adds keys."""
    global _urgent
    _urgent, closing = threading.Event(), threading.Event()  # a fork may have copied a held lock
    _waiting.clear()
    logging.basicConfig(handlers=[_Handler()], force=True)
    logging.getLogger("asamblea").setLevel(logging.INFO)
    logging.captureWarnings(True)

    def keep_writing() -> None:
        while not closing.is_set():
            _urgent.wait(_WRITE_SECONDS)
            _urgent.clear()
            _write()
        _write()

    writer = threading.Thread(target=keep_writing, name="log", daemon=True)
    writer.start()
    try:
        yield
    finally:
        closing.set()
        _urgent.set()
        writer.join(timeout=1)


def _write() -> None:
    batch = b""
    with suppress(OSError):  # a closed pipe or a full disk
        while _waiting:
            line = _waiting.popleft()
            if len(batch) + len(line) > _ATOMIC_BYTES:
                os.write(sys.stderr.fileno(), batch)
                batch = b""
            batch += line
        if batch:
            os.write(sys.stderr.fileno(), batch)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="microseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # The exception's own message may quote a request, so only its type is kept.
            line["exception"] = record.exc_info[0].__name__
            line["traceback"] = traceback.format_tb(record.exc_info[2])
        # Not orjson, which refuses a file's name that is not valid text.
        _waiting.append(json.dumps(line, default=str, separators=(",", ":")).encode() + b"\n")
        _urgent.set()


def log_request(request: Request) -> None:
    """Format the line now: formatting a whole batch in the thread would stall a request."""
    second, microsecond = divmod(int((time() - request.seconds) * 1e6), 1_000_000)
    template = _request_line(
        second, request.method, request.route, request.status, request.model, request.version
    )
    whole, fraction = divmod(int(request.seconds * 1e6), 1000)
    rows = b"null" if request.rows is None else b"%d" % request.rows
    _waiting.append(template % (microsecond, request.id, whole, fraction, rows))


@lru_cache(maxsize=256)
def _request_line(second: int, *fields: str | int | None) -> bytes:
    """A line with blanks for what differs among like requests within one second."""
    start = datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%S").encode()
    return (
        b'{"time":"%b.%%06d+00:00","level":"info","message":"request","request_id":"%%b",'
        b'"method":%b,"route":%b,"status":%b,"ms":%%d.%%03d,"model":%b,"version":%b,"rows":%%b}\n'
    ) % (start, *(orjson.dumps(field).replace(b"%", b"%%") for field in fields))
