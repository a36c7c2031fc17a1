"""What `asamblea monitor` reads: a prediction log or a table in blocks, and late labels."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel

from ..arrays import Floats, Ints
from ..errors import InputError, UnreadableError
from ..io.dataframes import as_cells
from ..io.table import Cells, Table, Texts, distinct
from ..io.writers import unguard
from ..schema.schema import Target
from .log_files import FINISHED, as_text, log_files, whole_lines

# The log's own fields, beside its inputs. No input is named so, as names have no outer spaces.
TIME, ID, PREDICTION = " time", " id", " prediction"


def find_log(data: str, name: str | None) -> list[Path]:
    """A model's log files, given their folder or the one that the server got. Else none."""
    folder = Path(data)
    if not folder.is_dir():
        return []
    if files := log_files(folder) or log_files(folder / (name or "")):
        return files
    if others := [path.name for path in sorted(folder.iterdir()) if log_files(path)]:
        raise InputError(f"{data} has no log of {name} yet, only of {', '.join(others)}")
    if not any(folder.iterdir()):
        raise InputError(f"{data} is empty: no prediction has been logged there yet")
    return []


def read_log(files: list[Path]) -> Iterator[Table]:
    """A table for each file, including those that a server is still writing."""
    for listed in files:
        content = b""
        for path in (listed, listed.with_suffix(FINISHED)):
            with suppress(FileNotFoundError):  # the server has finished or deleted it meanwhile
                content = content or whole_lines(path)
        if not content:
            continue
        try:
            inputs = _input_types(content)
            answer = _type(orjson.loads(BytesIO(content).readline())["prediction"])
            kinds = {"time": pl.String(), "id": pl.String(), "prediction": answer}
            frame = pl.read_ndjson(content, schema={**kinds, "inputs": pl.Struct(inputs)})
            columns = [
                frame["time"].str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ"),
                frame["id"],
                frame["prediction"],
                *frame["inputs"].struct.unnest(),
            ]
        except (ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
            cause = str(error).partition("\n")[0]
            raise UnreadableError(f"{listed} is damaged: {cause}") from None
        names, lines = (TIME, ID, PREDICTION, *inputs), np.arange(1, len(frame) + 1)
        yield Table(names, list(map(as_cells, columns)), len(frame), listed.name, lines)


def _input_types(content: bytes) -> dict[str, pl.DataType]:
    """An input has one type throughout a file: that of its first cell that is not null.

    Numbers must not become text, which a model would read with its own decimal mark.
    """
    lines = (orjson.loads(line)["inputs"] for line in BytesIO(content))
    cells = next(lines)
    unknown = {name for name, cell in cells.items() if cell is None}
    # An input that is never sent is not worth parsing every line for.
    rows = content.count(b"\n") if unknown else 0
    unknown = {name for name in unknown if content.count(orjson.dumps(name) + b":null") != rows}
    while unknown and (line := next(lines, None)):
        cells |= {name: line[name] for name in unknown}
        unknown = {name for name in unknown if cells[name] is None}
    return {name: _type(cell) for name, cell in cells.items()}


def _type(cell: object) -> pl.DataType:
    return pl.Float64() if type(cell) is float else pl.String()


class LabelCounts(BaseModel):
    matched: int = 0
    unmatched: int  # IDs that no row has
    blank: int  # lines without an ID or a target
    repeated: int  # lines with an earlier line's ID
    conflicting: int  # IDs with different targets, which are left out
    repeated_rows: int = 0  # rows with the ID of an earlier labelled row, which are not scored


class LateLabels:
    """The targets by ID. Each is matched with the first row that has its ID."""

    def __init__(self, table: Table, column: str, target: Target) -> None:
        frame = pl.DataFrame({"id": _ids(table.column(column)), "target": target.encode(table)})
        frame = frame.filter(pl.col("id").is_not_null(), pl.col("target").is_not_nan())
        found = frame.group_by("id").agg(pl.col("target").first(), kinds=pl.n_unique("target"))
        agreed = found.filter(kinds=1).sort("id")
        self.counts = LabelCounts(
            unmatched=len(agreed),
            blank=len(table) - len(frame),
            repeated=len(frame) - len(found),
            conflicting=len(found) - len(agreed),
        )
        self._ids, self._targets = agreed["id"], agreed["target"].to_numpy()
        self._matched = np.zeros(len(agreed), bool)

    def match(self, columns: list[Cells]) -> tuple[Ints, Floats]:
        """Which of these rows have a label that no earlier row took, and those labels.

        A row's ID is in the first of the columns that is filled.
        """
        ids = pl.select(pl.coalesce(*map(_ids, columns))).to_series()
        if not len(self._ids):
            return np.empty(0, np.int64), self._targets
        places = self._ids.search_sorted(ids).clip(0, len(self._ids) - 1)
        rows = np.flatnonzero(self._ids.gather(places).eq_missing(ids).to_numpy())
        labels, firsts = np.unique(places.to_numpy()[rows], return_index=True)
        new = ~self._matched[labels]
        self._matched[labels], count = True, int(new.sum())
        self.counts.matched += count
        self.counts.unmatched -= count
        self.counts.repeated_rows += len(rows) - count
        return rows[firsts[new]], self._targets[labels[new]]


def _ids(cells: Cells) -> pl.Series:
    """IDs as text, without outer spaces or the apostrophe that guards our own CSV output."""
    values, rows = distinct(cells)
    texts = pl.Series(values if isinstance(cells, Texts) else map(as_text, values), dtype=pl.String)
    return unguard(texts).str.strip_chars().replace("", None).gather(rows)
