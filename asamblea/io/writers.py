"""Blocks of results written as CSV or Parquet. A file appears whole, or not at all."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ..errors import InputError
from .table import FORMULA

# Signed numbers need no guard.
_SIGNED_NUMBER = r"^'*[-+][0-9.,]+([eE][-+]?[0-9]+)?%?$"
_PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".gz", ".zip", ".feather")


class Renderer:
    """Turns a block, and whether it is the first, into bytes. Any thread may call it."""

    def __init__(self, path: Path | None) -> None:
        self._suffix = path.suffix.lower() if path else ""
        if self._suffix in _OTHER_FORMATS:
            raise InputError(
                f"The output cannot be {self._suffix}; end it in .csv, .tsv or .parquet"
            )
        self._guarded: list[int] = []  # cells, by block; threads can append without a lock

    def __call__(self, frame: pl.DataFrame, first: bool) -> bytes:
        buffer = io.BytesIO()
        if self._suffix in _PARQUET:
            frame.write_parquet(buffer, compression="lz4", statistics=False)
            return buffer.getvalue()
        separator = "\t" if self._suffix == ".tsv" else ","
        for part in [pl.DataFrame([frame.columns], orient="row"), frame] if first else [frame]:
            guarded = pl.DataFrame([self._guard(series) for series in part])
            guarded.write_csv(buffer, include_header=False, separator=separator)
        return buffer.getvalue()

    def notes(self) -> list[str]:
        """What the user should know of all that was rendered."""
        if not (cells := sum(self._guarded)):
            return []
        return [
            f"{cells:,} {'cell' if cells == 1 else 'cells'} of the output got a leading "
            "apostrophe, so that no spreadsheet runs the text as a formula. "
            "For the text unchanged, write a .parquet file."
        ]

    def _guard(self, series: pl.Series) -> pl.Series:
        if series.dtype != pl.String or not (risky := _needs_guard(series)).any():
            return series
        self._guarded.append(int(risky.sum()))
        return ("'" + series).zip_with(risky, series).alias(series.name)


def unguard(series: pl.Series) -> pl.Series:
    """A text column of CSV output as it was before the guard, ready to join on."""
    return series.str.strip_prefix("'").zip_with(_needs_guard(series), series)


def _needs_guard(series: pl.Series) -> pl.Series:
    if (risky := series.str.contains(FORMULA)).any():
        risky &= ~series.str.contains(_SIGNED_NUMBER)
    return risky.fill_null(False)


@contextmanager
def destination(path: Path | None) -> Iterator[Callable[[bytes], object]]:
    """Where rendered blocks go, in order. None is standard output."""
    if path is None:
        yield sys.stdout.buffer.write
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            yield stream.write
        return
    final = path.resolve()
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}")
    with TemporaryDirectory(prefix=".asamblea-", dir=final.parent) as folder:
        draft = Path(folder, "output")
        with draft.open("wb") as file:
            if path.suffix.lower() in _PARQUET:  # each block is a file, until all are joined
                parts: list[Path] = []

                def write(block: bytes) -> None:
                    parts.append(Path(folder, str(len(parts))))
                    parts[-1].write_bytes(block)

                yield write
                scans = [pl.scan_parquet(p, glob=False, hive_partitioning=False) for p in parts]
                pl.concat(scans, how="vertical_relaxed").sink_parquet(file)
            else:
                yield file.write
            file.flush()
            os.fsync(file.fileno())
        if final.exists():
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
