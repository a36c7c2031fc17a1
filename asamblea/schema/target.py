"""The column to predict: its labels as the user gave them, and their codes."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..tables import Table, as_cells, objects
from .cells import CellError
from .column import Conventions, Label
from .evidence import decimal_evidence
from .readers import CategoryReader, NumberReader, Reader

Task = Literal["classification", "regression"]


class Target(Conventions):
    task: Task
    classes: tuple[Label, ...] = ()  # sorted; empty for regression

    def encode(self, values: Any) -> Floats:
        """Class indices or values: NaN where missing, and -1 for a label that was never seen.

        `values` is one column, or a `Table` that has the target's.
        """
        if isinstance(values, Table):
            table, cells = values, values.column(self.name)
        else:
            cells = as_cells(values)
            table = Table((self.name,), [cells], len(cells))
        mark = self.decimal
        if self.task == "regression":
            mark = table.options.decimal or decimal_evidence(cells).verdict or mark
        target = self if mark == self.decimal else self.model_copy(update={"decimal": mark})
        try:
            codes = target._reader.read_all(cells)
        except CellError as error:
            raise InputError(f"{table.place(error.row)}, target {self.name!r}: {error}") from None
        if self.sentinels and self.task == "regression":
            codes[np.isin(codes, self.sentinels)] = np.nan
        return codes

    def decode(self, codes: Array) -> Array:
        """Labels in the shape of the codes. Their `tolist` has the original JSON types."""
        if self.task == "regression":
            return codes
        labels: Array = self._labels[codes if codes.dtype.kind == "i" else codes.astype(np.intp)]
        return labels

    @cached_property
    def _reader(self) -> Reader:
        if self.task == "regression":
            return NumberReader(self)
        return CategoryReader(self, self.classes, -1.0)

    @cached_property
    def _labels(self) -> Array:
        kinds = set(map(type, self.classes))
        if len(kinds) == 1 and str not in kinds:
            labels = np.array(self.classes)
            if list(map(repr, labels.tolist())) == list(map(repr, self.classes)):
                return labels
        return objects(self.classes)
