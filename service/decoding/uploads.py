"""An uploaded file as a table, read as `asamblea predict` reads it but within the server's limits.

What a packed file declares does not bound what it takes: one stray cell in a sheet's far corner
asks for gigabytes. So all but short text is read by a child process with limited memory and time,
whose code is here too.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from ...errors import InputError, TooLargeError
from ...io.files import GZIP, PARQUET, WORKBOOKS, read_table
from ...io.table import Table
from ...io.values import plain
from ...parallel import checkpoint
from ...schema.parsing import spell
from ..request import inflate

_SHORT_BYTES = 1 << 16
# The child gets this much memory for its libraries, and this much for each byte of a full body.
_BASE_MEMORY, _MEMORY_A_BYTE = 512 << 20, 16
_STARTING_SECONDS = 5
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "ASAMBLEA_THREADS": "1"}


@dataclass(frozen=True)
class UploadLimits:
    characters: int  # in all the cells
    cells: int
    seconds: float


def read_upload(
    data: bytes, name: str, options: dict[str, Any], limits: UploadLimits
) -> tuple[Table, bytes]:
    """The table, and its cells as a JSON list of texts for each column.

    `name` has no folder, and `options` are the fields of `FileOptions`.
    """
    if data.startswith(GZIP):  # unchecked, a megabyte of it would fill the child's whole memory
        inflate(data, limits.characters)
    with TemporaryDirectory(prefix="asamblea-upload-") as folder:
        path = Path(folder, name)
        path.write_bytes(data)
        if len(data) <= _SHORT_BYTES and not data.startswith((GZIP, PARQUET, *WORKBOOKS)):
            return _read(path, options, limits)
        return _read_in_child(path, options, limits)


def _read(path: Path, options: dict[str, Any], limits: UploadLimits) -> tuple[Table, bytes]:
    try:
        table = read_table(path, **options)
    except ImportError as error:
        raise InputError(
            f"This server cannot read {path.name}, because {error.name} is not installed on it; "
            "save the table as CSV, and choose that file"
        ) from None
    if table.rows * len(table.names) > limits.cells:
        raise _too_large(path, f"has over {limits.cells:,} cells")
    columns, room = [], limits.characters
    for cells in table.columns:
        texts = ["" if cell is None else spell(cell) for cell in map(plain, cells)]
        if (room := room - sum(map(len, texts))) < 0:
            raise _too_large(path, f"unpacks to over {limits.characters:,} characters")
        columns.append(orjson.Fragment(orjson.dumps(texts)))
    return table, orjson.dumps(columns)


def _read_in_child(
    path: Path, options: dict[str, Any], limits: UploadLimits
) -> tuple[Table, bytes]:
    job: bytes | None = pickle.dumps((path, options, limits))
    with subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as uploads; uploads.answer_parent()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # it could quote cells, which the server's log never does
        env=os.environ | _ONE_THREAD,
    ) as child:
        try:
            while child.returncode is None:
                checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    output, _ = child.communicate(job, timeout=0.2)
                job = None
        finally:
            child.kill()
    if child.returncode == -signal.SIGXCPU:
        raise _too_large(path, f"takes over {limits.seconds:g} seconds to read")
    if child.returncode:
        raise _too_large(path, "is damaged, or unpacks to more than this server has memory for")
    outcome: InputError | tuple[Table, bytes] = pickle.loads(output)
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def answer_parent() -> None:
    """The child's whole life: a job on standard input, and its outcome on standard output."""
    path, options, limits = pickle.load(sys.stdin.buffer)
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, ceil(limits.seconds) + _STARTING_SECONDS),
        (resource.RLIMIT_DATA, _BASE_MEMORY + _MEMORY_A_BYTE * limits.characters),
    ):
        with suppress(ValueError):  # the system's own limit is lower already
            resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    try:
        sys.stdout.buffer.write(pickle.dumps(_read(path, options, limits)))
    except InputError as error:
        sys.stdout.buffer.write(pickle.dumps(error))


def _too_large(path: Path, fault: str) -> TooLargeError:
    return TooLargeError(f"{path.name} {fault}; save fewer rows or columns, and choose that file")
