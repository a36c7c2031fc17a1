"""An answer as the columns of the output file."""

from collections.abc import Sequence

import numpy as np
import orjson
import polars as pl

from ..arrays import Array, Bools
from ..ensemble import Answer
from ..errors import InputError
from ..model import Model
from ..schema.cells import spell
from ..tables import Cells, Table


class Results:
    """Builds frames from answers whose labels are still class indices."""

    def __init__(self, model: Model, ids: Sequence[str]) -> None:
        self._ids = list(dict.fromkeys(ids))
        self._classes = model.schema.target.classes
        self._labels = pl.Series(self._classes, strict=False)
        self._members = [member.id for member in model.ensemble.members]

    def frame(self, table: Table, answer: Answer) -> pl.DataFrame:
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
        carried = {name: _carried(table.column(name)) for name in map(table.resolve, self._ids)}
        if clash := carried.keys() & columns.keys():
            raise InputError(f"--id {clash.pop()}: the output has a column of that name already")
        return pl.DataFrame(carried | columns)

    def _decoded(self, codes: Array) -> pl.Series:
        return self._labels.gather(pl.Series(codes)) if self._classes else pl.Series(codes)

    def _sets(self, sets: Bools) -> pl.Series:
        """Each set as a JSON list, which no label can make ambiguous."""
        packed = np.packbits(np.ascontiguousarray(sets), axis=1)
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
        lists = [[self._classes[at] for at in np.flatnonzero(sets[row])] for row in firsts]
        return pl.Series(
            [orjson.dumps(labels).decode() for labels in lists], dtype=pl.String
        ).gather(codes)


def _carried(cells: Cells) -> pl.Series:
    """An ID column as it came: no rule for cells touches it."""
    if not isinstance(cells, np.ndarray):
        return pl.Series(cells.tolist(), dtype=pl.String)
    if cells.dtype != object:
        return pl.Series(cells, nan_to_null=True)
    values = cells.tolist()
    if all(value is None or (type(value) is int and abs(value) < 2**63) for value in values):
        return pl.Series(values, dtype=pl.Int64)
    return pl.Series([None if value is None else spell(value) for value in values], dtype=pl.String)
