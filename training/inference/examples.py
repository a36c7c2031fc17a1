"""A model's example request is public, so it must not be somebody's row."""

from collections.abc import Callable

import numpy as np

from ...arrays import Floats
from ...schema import Column, Schema
from ...schema.column import Label

# An example that this many rows share is no one's in particular.
_COMMON_ROWS = 5


def without_a_row_for_example(schema: Schema, matrix: Floats) -> Schema:
    """Where the columns' middles spell out a row, means take their place, or else stand-ins."""
    if not _spells_a_row(schema, matrix):
        return schema
    slots = {slot.column: at for at, slot in enumerate(schema.slots)}

    def mean(column: Column) -> Label | None:
        values = matrix[:, slots[column.name]] if column.kind == "number" else np.empty(0)
        values = values[~np.isnan(values)]
        return float(f"{values.mean():.4g}") if len(values) else column.example

    def with_examples(example: Callable[[Column], Label | None]) -> Schema:
        columns = tuple(c.model_copy(update={"example": example(c)}) for c in schema.columns)
        return schema.model_copy(update={"columns": columns})

    means = with_examples(mean)
    return with_examples(lambda _: None) if _spells_a_row(means, matrix) else means


def _spells_a_row(schema: Schema, matrix: Floats) -> bool:
    rows = np.arange(len(matrix))
    for slot, value in enumerate(schema.encode([schema.example()]).matrix[0]):
        rows = rows[matrix[rows, slot] == value]
    return 0 < len(rows) < _COMMON_ROWS
