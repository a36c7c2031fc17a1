"""Parquet files, and folders of their parts, through polars."""

import io
import json
import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import polars as pl

from ..errors import UnreadableError
from .dataframes import as_cells
from .table import Table, name_columns

_BYTES_A_CELL = 8
_UNNAMED_INDEX = "__index_level_"
_HIDDEN = (".", "_")  # such as Spark's `_SUCCESS` and checksums
_MOST_DIGITS = 38  # of a decimal in polars

# Otherwise polars refuses a time zone that is an offset, such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_parquet(source: Path | bytes, origin: str, block_bytes: int) -> Iterator[Table]:
    try:
        scan, first = _scan(source, origin)
        stored = scan.collect_schema()
        unnamed = [name for name in stored if name.startswith(_UNNAMED_INDEX)]
        scan = scan.drop(unnamed)
        notes = ["The index that pandas stored was not read as a column."] if unnamed else []
        categorical, index = _pandas_roles(first)
        categorical += [name for name, kind in stored.items() if kind in (pl.Categorical, pl.Enum)]
        total = scan.select(pl.len()).collect().item() if stored else 0
        size = max(1, block_bytes // (_BYTES_A_CELL * len(stored))) if block_bytes and total else 0
        frames = scan.collect_batches(chunk_size=size) if 0 < size < total else [scan.collect()]
        done = 0
        for frame in frames:
            yield Table(
                name_columns(tuple(frame.columns), origin),
                list(map(as_cells, frame)),
                len(frame),
                origin,
                first_row=done + 1,
                notes=[] if done else notes,
                categorical=categorical,
                index=index,
                share=(done + len(frame)) / max(total, 1),
            )
            done += len(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise UnreadableError(f"{origin} is not a whole Parquet file: {cause}") from None


def _scan(source: Path | bytes, origin: str) -> tuple[pl.LazyFrame, Path | bytes]:
    """The rows, and the first file. Folders named like `year=2021` give a column of text."""
    first, keys = source, {}
    if isinstance(source, Path) and source.is_dir():
        paths = (path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file())
        parts = [p for p in paths if not any(name.startswith(_HIDDEN) for name in p.parts)]
        if not parts or parts[0].suffix in (".csv", ".json", ".xlsx"):
            raise UnreadableError(f"{origin} is a folder, but not one of Parquet files")
        first = source / parts[0]
        keys = {name.partition("=")[0]: pl.String for name in parts[0].parent.parts if "=" in name}
    scan = pl.scan_parquet(
        source,
        glob=False,
        hive_partitioning=bool(keys),
        hive_schema=keys or None,
        hidden_file_prefix=None if first is source else _HIDDEN,
    )
    kinds = scan.collect_schema().items()
    wide = [name for name, kind in kinds if getattr(kind, "precision", 0) > _MOST_DIGITS]
    return _with_floats(source, origin, wide) if wide else scan, first


def _with_floats(source: Path | bytes, origin: str, names: list[str]) -> pl.LazyFrame:
    """The rows, with these columns of very wide decimals as floats."""
    try:
        parquet = import_module("pyarrow.parquet")
    except ImportError:
        raise UnreadableError(
            f"{origin}: column {names[0]!r} holds decimals of over {_MOST_DIGITS} digits; "
            "run `pip install pyarrow` to read them"
        ) from None
    table = parquet.read_table(io.BytesIO(source) if isinstance(source, bytes) else source)
    for name in names:
        floats = table[name].cast("string").cast("float64")  # by way of text, to round only once
        table = table.set_column(table.column_names.index(name), name, floats)
    return pl.DataFrame(table).lazy()


def _pandas_roles(source: Path | bytes) -> tuple[list[str], list[str]]:
    """The columns that were categories, and those that were the index, if pandas wrote the file."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        stored = pl.read_parquet_metadata(file)
    try:
        frame = json.loads(stored["pandas"])
        categorical = [c["name"] for c in frame["columns"] if c["pandas_type"] == "categorical"]
        return categorical, [name for name in frame["index_columns"] if isinstance(name, str)]
    except (LookupError, TypeError, ValueError):
        return [], []
