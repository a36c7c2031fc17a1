"""From a body's bytes to a model's matrix, never holding the interpreter's lock for long."""

from .documents import parse_json, warm
from .envelopes import Envelopes
from .grids import Records
from .rows import RowEncoder, count_rows, is_matrix

__all__ = ["Envelopes", "Records", "RowEncoder", "count_rows", "is_matrix", "parse_json", "warm"]
