"""A user's file as tables, whatever its format, which is told by its first bytes."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import InputError, TooLargeError, UnreadableError
from .csv import read_delimited
from .dataframes import frame_table
from .header_footer import without_totals
from .json import looks_like_json, read_json
from .table import FileOptions, Table
from .text import as_utf8

EXAMPLE_TARGETS = {"example:digits": "digit", "example:diabetes": "progression"}

BLOCK_BYTES = 4 << 20
LARGEST_WHOLE = 2_000_000_000  # cells are found by 32-bit offsets

GZIP, PARQUET, WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STDIN = "standard input"
_JSON = (".json", ".jsonl", ".ndjson")
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_table(source: Any, **reading: Any) -> Table:
    """A whole file, `example:NAME`, frame or mapping of columns, with at least one row.

    The keywords are the fields of `FileOptions`.
    """
    options = FileOptions(**reading)
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        (table,) = without_totals(_read(os.fspath(source), options))
    elif (frame := frame_table(source)) is not None:
        table = _with_valid_text(frame)
    else:
        raise InputError(f"Data must be a path or a data frame, not {type(source).__name__}")
    if not table.rows:
        raise InputError(f"{table.origin or 'The table'} has a header but no rows")
    return table if options == FileOptions() else replace(table, options=options)


def _with_valid_text(table: Table) -> Table:
    """Python's strings can hold half of a surrogate pair, which no file or response can."""
    for name, cells in zip(table.names, table.columns, strict=True):
        values = cells.tolist() if getattr(cells, "dtype", None) == "O" else []
        if _SURROGATE.search(name):
            raise InputError(f"The name {name!r} is not valid Unicode")
        if _SURROGATE.search("".join([cell for cell in values if isinstance(cell, str)])):
            row = next(at for at, cell in enumerate(values) if _SURROGATE.search(str(cell)))
            raise table.error(row, name, f"{values[row][:60]!r} is not valid Unicode")
    return table


def read_blocks(source: str, options: FileOptions, needed: Sequence[str] = ()) -> Iterator[Table]:
    """A file in blocks of a few megabytes.

    Every block has those `needed` columns that the file has, even if they start late in it.
    """
    read = partial(_read, source, options, BLOCK_BYTES, needed)
    can_reread = Path(source).is_file() or Path(source).is_dir()
    for table in without_totals(read(), read if can_reread else None):
        yield replace(table, options=options)


def _read(
    source: str, options: FileOptions, block_bytes: int = 0, needed: Sequence[str] = ()
) -> Iterator[Table]:
    """Without `block_bytes`, the whole file is one block."""
    path = Path(source)
    if source.startswith("example:"):
        yield _read_example(source)
    elif source != "-" and path.is_dir():
        from .parquet import read_parquet

        yield from read_parquet(path.resolve(), path.name or source, block_bytes)
    else:
        origin = _STDIN if source == "-" else path.name
        try:
            opened = nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb")
        except OSError as error:
            cause = "a table must be a local file" if "://" in source else error.strerror
            raise InputError(f"Cannot read {source}: {cause}") from None
        try:
            with opened as file:
                yield from _read_file(file, origin, options, block_bytes, needed)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UnreadableError(f"{origin} is a damaged gzip file: {error}") from None


def _read_example(source: str) -> Table:
    if source not in EXAMPLE_TARGETS:
        raise InputError(f"There is no {source}; use {' or '.join(EXAMPLE_TARGETS)}")
    # The tables are scikit-learn's, which the runtime never imports, so training provides them.
    entries = distribution("asamblea").entry_points.select(group="asamblea.examples")
    features, targets = entries[source.removeprefix("example:")].load()()
    names = (*features, EXAMPLE_TARGETS[source])
    return Table(names, [*features.values(), targets], len(targets), source)


def _read_file(
    file: Any, origin: str, options: FileOptions, block_bytes: int, needed: Sequence[str]
) -> Iterator[Table]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
    size = 0 if origin == _STDIN else os.fstat(file.fileno()).st_size  # a pipe has none
    head = stream.peek(32)[:32]
    if head.startswith(WORKBOOKS):
        from .excel import read_workbook

        yield read_workbook(stream.read(), origin, options)
    elif options.sheet is not None:
        raise InputError(
            f"{origin} is not a workbook, so it has no sheets",
            remedy="--sheet is for Excel workbooks",
        )
    elif head.startswith(PARQUET) and _BINARY.search(head):  # or else PAR1 is a column's name
        from .parquet import read_parquet

        on_disk = size and stream is file and Path(file.name).is_file()
        source = Path(file.name).resolve() if on_disk else stream.read()
        yield from read_parquet(source, origin, block_bytes)
    else:
        notes: list[str] = []
        chunks = as_utf8(iter(partial(stream.read, BLOCK_BYTES), b""), origin, options, notes)
        first = next(chunks, b"") if block_bytes else _join(chunks, origin)
        if origin.lower().removesuffix(".gz").endswith(_JSON) or looks_like_json(first):
            tables = read_json(chain([first], chunks), origin, needed)
        else:
            tables = read_delimited(chain([first], chunks), origin, options)
        for table in tables:
            share = min(file.tell() / size, 1.0) if size else 0.0
            yield replace(table, notes=[*notes, *table.notes], share=share)
            notes.clear()


def _join(chunks: Iterator[bytes], origin: str) -> bytes:
    kept, size = [], 0
    for chunk in chunks:
        kept.append(chunk)
        size += len(chunk)
        if size > LARGEST_WHOLE:
            raise TooLargeError(
                f"{origin} holds over {LARGEST_WHOLE / 1e9:g} GB of text; "
                "use a sample of it, or Parquet"
            )
    return b"".join(kept)
