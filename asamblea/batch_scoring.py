"""Predicting or explaining a whole file, in blocks.

The calling thread reads and writes, while a pool of threads encodes, predicts and renders.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson
import polars as pl
from tqdm import tqdm

from .arrays import Array, Bools
from .ensemble import Prediction, PredictOptions
from .errors import InputError
from .explain.explanation import ExplainOptions, Explanation
from .io.files import read_blocks
from .io.table import Cells, FileOptions, Table
from .io.writers import Renderer, destination
from .model import Model
from .parallel import thread_count
from .schema.encoder import Encoded
from .schema.parsing import spell

_T = TypeVar("_T")

# A block is short enough for progress and Ctrl-C, and its answer small enough to hold.
_BLOCK_NANOSECONDS = 500e6
_BLOCK_CELLS = 1 << 20
_PROGRESS = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"


def score_file(
    model: Model,
    source: str,
    output: Path | None,
    options: PredictOptions | ExplainOptions,
    ids: Sequence[str] = (),
    reading: FileOptions | None = None,
) -> tuple[int, list[str]]:
    """Write one row of results for each row of the source. Gives their number, and any notes.

    No `output` means standard output. A terminal is shown the progress.
    """
    if output and output.exists() and Path(source).exists() and output.samefile(source):
        raise InputError(f"The output would overwrite the input, {source}; name another file")
    render, results = Renderer(output), _Results(model)
    if isinstance(options, PredictOptions):
        options = model.resolve(options)
    rows_read, shares_read = [0], [0.0]

    def tables() -> Iterator[Table]:
        needed = [*(kind.column.name for kind in model.schema.types), *ids]
        stated = replace(reading or FileOptions(), usual_encoding=model.schema.encoding)
        for table in read_blocks(source, stated, needed):
            rows_read.append(rows_read[-1] + table.rows)
            shares_read.append(table.share)
            yield table

    def score(encoded: Encoded, table: Table) -> tuple[bytes, int, Encoded]:
        if isinstance(options, PredictOptions):
            columns = results.predicted(model.ensemble.answer(encoded.matrix, options))
        else:
            why = model.explain_encoded(encoded.matrix, table, options)
            columns = results.explained(why, options.top or 0)
        copied = {name: _id_column(table.column(name)) for name in map(table.resolve, ids)}
        if clash := copied.keys() & columns.keys():
            raise InputError(f"--id {clash.pop()}: the output has a column of that name already")
        frame = pl.DataFrame(copied | columns)
        return render(frame, table.first_row == 1), table.rows, encoded.without_matrix()

    done, seen = 0, list[Encoded]()
    blocks: Any = model.schema.map_blocks(tables(), _block_rows(model, options), score, _in_order)
    bar = tqdm(total=1.0, bar_format=_PROGRESS, delay=0.5, disable=None, leave=False)
    with bar, destination(output) as write, closing(blocks):
        for rendered, rows, encoded in blocks:
            write(rendered)
            done, seen = done + rows, [Encoded.join([*seen, encoded])]
            bar.set_description_str(f"{done:,} rows", refresh=False)
            bar.update(np.interp(done, rows_read, shares_read) - bar.n)
    return done, seen[0].warnings + render.notes()


def _block_rows(model: Model, options: PredictOptions | ExplainOptions) -> int:
    ensemble = model.ensemble
    if isinstance(options, ExplainOptions):
        cost = model.explainer(options.rule).cost(ensemble.cost)
        return 1 + min(_BLOCK_CELLS // 8 // ensemble.width, int(_BLOCK_NANOSECONDS / cost))
    cells = max(ensemble.width, ensemble.classes, len(ensemble.members) * options.votes)
    return max(64, min(_BLOCK_CELLS // cells, int(_BLOCK_NANOSECONDS / max(ensemble.cost, 1))))


def _in_order(work: Callable[[Any], _T], blocks: Iterable[Any]) -> Iterator[_T]:
    """Like `map`, on threads, and reading only a few blocks ahead so that memory stays flat."""
    threads = thread_count()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="bulk")
    running: deque[Future[_T]] = deque()
    try:
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _Results:
    """Builds the output's columns from predictions whose labels are still class indices."""

    def __init__(self, model: Model) -> None:
        self._target, self._classes = model.schema.target, model.schema.target.classes
        self._labels = pl.Series(self._classes, strict=False)
        self._members = [member.id for member in model.ensemble.members]

    def predicted(self, answer: Prediction) -> dict[str, pl.Series]:
        columns = {"prediction": self._decoded(answer.predictions)}
        if answer.probabilities is not None:
            for label, values in zip(self._classes, answer.probabilities.T, strict=True):
                columns[f"probability_{spell(label)}"] = pl.Series(values)
        if answer.intervals is not None:
            columns["lower"], columns["upper"] = map(pl.Series, answer.intervals.T)
        if answer.sets is not None:
            columns["set"] = self._sets(answer.sets)
        if answer.votes is not None:
            summary = "agreement" if self._classes else "spread"
            columns[summary] = pl.Series(getattr(answer, summary))
            for member, votes in zip(self._members, answer.votes.T, strict=True):
                columns[f"vote_{member}"] = self._decoded(votes)
        return columns

    def explained(self, why: Explanation, top: int) -> dict[str, pl.Series]:
        columns = {"prediction": pl.Series(why.predictions)}
        if why.labels is not None:
            for name, labels in ("prediction", why.predictions), ("label", why.labels):
                columns[name] = self._decoded(self._target.encode(labels).astype(np.int64))
        columns["scale"] = pl.Series([why.scale] * len(why.output), dtype=pl.String)
        columns["output"], columns["baseline"] = pl.Series(why.output), pl.Series(why.baseline)
        if why.probability is not None:
            columns["probability"] = pl.Series(why.probability)
        if why.reasons is None:
            for kind, table in ("contribution", why.contributions), ("error", why.standard_errors):
                for at, name in enumerate(why.features):
                    columns |= {} if table is None else {f"{kind}_{name}": pl.Series(table[:, at])}
        for rank in range(1, min(top, len(why.features)) + 1):
            reasons = [row[rank - 1] for row in why.reasons or ()]
            names = [one["feature"] for one in reasons]
            sizes = [one["contribution"] for one in reasons]
            values = [None if one["value"] is None else spell(one["value"]) for one in reasons]
            columns[f"feature_{rank}"] = pl.Series(names, dtype=pl.String)
            columns[f"value_{rank}"] = pl.Series(values, dtype=pl.String)
            columns[f"contribution_{rank}"] = pl.Series(sizes, dtype=pl.Float64)
        return columns

    def _decoded(self, codes: Array) -> pl.Series:
        return self._labels.gather(pl.Series(codes)) if self._classes else pl.Series(codes)

    def _sets(self, sets: Bools) -> pl.Series:
        """Each set as a JSON list, which no label can make ambiguous."""
        packed = np.packbits(np.ascontiguousarray(sets), axis=1)
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        lists = [[self._classes[at] for at in np.flatnonzero(sets[row])] for row in firsts]
        texts = [orjson.dumps(labels).decode() for labels in lists]
        return pl.Series(texts, dtype=pl.String).gather(codes)


def _id_column(cells: Cells) -> pl.Series:
    """An ID column unchanged: its cells are not read as numbers or categories."""
    if not isinstance(cells, np.ndarray):
        return pl.Series(cells.tolist(), dtype=pl.String)
    if cells.dtype != object:
        return pl.Series(cells, nan_to_null=True)
    values = cells.tolist()
    if all(value is None or (type(value) is int and abs(value) < 2**63) for value in values):
        return pl.Series(values, dtype=pl.Int64)
    return pl.Series([None if value is None else spell(value) for value in values], dtype=pl.String)
