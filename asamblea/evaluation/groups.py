"""The groups of supplied rows, by the column that the model was trained to hold out by."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from ..model import Model
from ..schema import group_codes
from ..tables import Table, as_cells, frame_table, match_names, objects


def trained_groups(model: Model, rows: Any) -> Array | None:
    """A code for each row, which the schema has accepted. None if the rows lack that column."""
    name = model.provenance.get("options", {}).get("group")
    if not name:
        return None
    table = rows if isinstance(rows, Table) else frame_table(rows)
    if table is not None:
        [found] = match_names([name], table.names)
        return group_codes([table.column(found)]) if found else None
    names = [column.name for column in model.schema.columns]
    [found] = match_names([name], names)
    if found is None:
        return None
    place = names.index(found)
    if isinstance(rows, np.ndarray):
        return group_codes([as_cells(rows[:, place])])
    keys = set().union(*(row for row in rows if isinstance(row, Mapping)))
    [key] = match_names([found], keys, names)
    cells = [row.get(key) if isinstance(row, Mapping) else row[place] for row in rows]
    return group_codes([objects(cells)]) if any(cell is not None for cell in cells) else None
