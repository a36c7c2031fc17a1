"""Parsed rows to a model's matrix, by its schema, in blocks that each take about a millisecond."""

from typing import Any

from ...errors import InputError
from ...schema import Encoded, Schema
from ...tables import Table
from .grids import Records

_BLOCK_CELLS = 1 << 15


def count_rows(rows: Any) -> int:
    if type(rows) is dict:  # columns by name
        return max(map(len, rows.values()), default=0)
    return len(rows)


def encode_rows(schema: Schema, rows: Any) -> Encoded:
    """What `schema.encode` gives. A long list is emptied, since freeing it at once would stall."""
    if type(rows) is Records:
        return _encode_records(schema, rows)
    if type(rows) is not list or len(rows) * len(schema.columns) <= _BLOCK_CELLS:
        return schema.encode(rows)
    step = max(1, _BLOCK_CELLS // len(schema.columns))
    try:
        return _encode_blocks(schema, rows, step)
    finally:
        while rows:
            del rows[-step:]


def _encode_records(schema: Schema, records: Records) -> Encoded:
    names = tuple(column.name for column in schema.columns)
    if records.names == names:
        return schema.encode(records.matrix)
    position = {name: at for at, name in enumerate(records.names)}
    if all(name in position for name in names):
        return schema.encode(records.matrix.take([position[name] for name in names], axis=1))
    return schema.encode(Table(records.names, list(records.matrix.T), len(records)))


def _encode_blocks(schema: Schema, rows: list[Any], step: int) -> Encoded:
    blocks = []
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        try:
            blocks.append(schema.encode(block, start + 1, adapt=False))
        except InputError:
            schema.encode(block, start + 1)
            # Other conventions (a decimal comma) read the block: they must hold for all the rows.
            return schema.encode(rows)
    return Encoded.join(blocks)
