"""From a user's bytes to named columns of raw cells, and back. The schema gives cells meaning."""

from .columns import (
    Cells,
    Texts,
    cell_at,
    distinct,
    objects,
    plain_dates,
    plain_numbers,
    without_repeats,
)
from .delimited import parse_csv
from .examples import EXAMPLE_TARGETS
from .files import read_blocks, read_table
from .frames import as_cells, frame_table
from .table import FileOptions, Grid, Table, match_names, name_columns, suggest

__all__ = [
    "EXAMPLE_TARGETS",
    "Cells",
    "FileOptions",
    "Grid",
    "Table",
    "Texts",
    "as_cells",
    "cell_at",
    "distinct",
    "frame_table",
    "match_names",
    "name_columns",
    "objects",
    "parse_csv",
    "plain_dates",
    "plain_numbers",
    "read_blocks",
    "read_table",
    "suggest",
    "without_repeats",
]
