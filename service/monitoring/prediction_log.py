"""The prediction log: a line of JSON for each row, in a folder for each model.

A request only joins a queue, which a thread of its own writes out. JSON Lines needs no library
that the serving image lacks, and a cut file loses only its last line.
"""

import asyncio
import logging
import os
import secrets
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from ...errors import InputError
from ...model import Model
from ...monitoring.log_files import FINISHED, OPEN, log_files, whole_lines
from ..routing import Result, ScoringTask
from ..settings import MIB
from .log_lines import Entry, format_lines

_log = logging.getLogger(__name__)

_QUEUE_BYTES = 64 * MIB
_REQUEST_BYTES = 1000  # what a waiting request holds beside its rows
_COPIED_BYTES = 4096
_WRITE_SECONDS, _CLOSING_SECONDS = 0.05, 5
_FILE_SECONDS, _FILE_BYTES, _FEWEST_FILES = 600, 16 * MIB, 64


class PredictionLog:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot keep a prediction log in {folder}: {error.strerror}"
            ) from None
        self._folder, self._most_bytes = folder, most_bytes
        self._files: dict[tuple[str, int], _File] = {}
        self._failing = False
        self._lock = threading.Lock()  # for all of the following
        self._queue: dict[Model, list[Entry]] = defaultdict(list)
        self._queued_bytes = 0  # with those that are being written
        self._rows = Counter(written=0, dropped=0)

    def add(self, task: ScoringTask, result: Result, request_id: bytes, size: int) -> None:
        """Queue an answered request whose body had `size` bytes, or drop it if too many wait."""
        matrix, answer = result.encoded.matrix, result.prediction
        assert answer.codes is not None
        count, chances, codes = len(matrix), answer.probabilities, answer.codes.tobytes()
        size += _REQUEST_BYTES + matrix.nbytes + (0 if chances is None else chances.nbytes)
        # Bytes are several times quicker to keep and to join than small arrays are.
        cells = matrix.tobytes() if size < _COPIED_BYTES else matrix.data
        rows = task.rows[:] if type(task.rows) is list else task.rows  # a long list gets emptied
        entry = count, time.time(), request_id, task.ids, rows, cells, codes, chances
        with self._lock:
            if self._queued_bytes > _QUEUE_BYTES:
                self._rows["dropped"] += count
            else:
                self._queued_bytes += size
                self._queue[result.model].append(entry)

    def counted(self) -> Counter[str]:
        """The rows that were written and dropped since the last call."""
        with self._lock:
            rows, self._rows = self._rows, Counter(written=0, dropped=0)
        return rows

    async def keep_writing(self) -> None:
        stop = threading.Event()
        # A daemon, so that a disk that never answers cannot keep the worker from ending.
        thread = threading.Thread(target=self._run, args=[stop], name="predictions", daemon=True)
        thread.start()
        try:
            await asyncio.Event().wait()
        finally:
            stop.set()
            thread.join(_CLOSING_SECONDS)

    def _run(self, stop: threading.Event) -> None:
        stopping = False
        while not stopping:
            stopping = stop.wait(_WRITE_SECONDS)
            self._empty_queue()
            for key, file in list(self._files.items()):
                if stopping or time.monotonic() > file.deadline:
                    self._files.pop(key).finish()

    def _empty_queue(self) -> None:
        with self._lock:
            queue, self._queue, taken = self._queue, defaultdict(list), self._queued_bytes
        for model, entries in queue.items():
            rows, written = sum(map(itemgetter(0), entries)), self._write(model, entries)
            with self._lock:
                self._rows.update(written=written, dropped=rows - written)
        with self._lock:
            self._queued_bytes -= taken

    def _write(self, model: Model, entries: list[Entry]) -> int:
        """Give the number of rows that were written."""
        key, written = (str(model.name), model.version or 0), 0
        file_bytes = min(_FILE_BYTES, self._most_bytes // _FEWEST_FILES)
        try:
            for rows, text in format_lines(model, entries):
                if key in self._files and self._files[key].size + len(text) > file_bytes:
                    self._files.pop(key).finish()
                if key not in self._files:
                    folder = self._folder / key[0]
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                    _make_room(folder, self._most_bytes - max(file_bytes, len(text)), file_bytes)
                    self._files[key] = _File(folder, key[1])
                self._files[key].append(text)
                written += rows
            self._failing = False
        except Exception as error:  # whatever went wrong, later rows get their own try
            if key in self._files:
                self._files.pop(key).finish()
            if not self._failing:
                _log.error("prediction log drops rows", extra={"fields": {"cause": repr(error)}})
            self._failing = True
        return written


class _File:
    """A file that is being written. It gets its final name once it is whole."""

    def __init__(self, folder: Path, version: int) -> None:
        began = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        self._path = folder / f"{began}-v{version}-{secrets.token_hex(4)}{OPEN}"
        self._file = os.fdopen(
            os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", 0
        )
        self.size, self.deadline = 0, time.monotonic() + _FILE_SECONDS

    def append(self, lines: bytes) -> None:
        if self._file.write(lines) < len(lines):
            raise OSError("the disk is full")
        self.size += len(lines)

    def finish(self) -> None:
        with suppress(OSError), self._file:
            _finish(self._path, self.size)


def _finish(path: Path, size: int) -> None:
    if size:
        os.truncate(path, size)
        path.rename(path.with_suffix(FINISHED))
    else:
        path.unlink()


def _make_room(folder: Path, most_bytes: int, file_bytes: int) -> None:
    """Delete the oldest files beyond the cap, and finish those that a killed worker left open."""
    total = 0
    for path in reversed(log_files(folder)):
        with suppress(FileNotFoundError):  # other workers do the same
            found = path.stat()
            is_open = path.suffix == OPEN
            in_use = is_open and time.time() - found.st_mtime < 2 * _FILE_SECONDS
            total += max(found.st_size, file_bytes * in_use)
            if total > most_bytes and not in_use:
                path.unlink()
            elif is_open and not in_use:
                _finish(path, len(whole_lines(path)))
