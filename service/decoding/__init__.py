"""From a body's bytes to a model's matrix, never holding the interpreter's lock for long."""

from .documents import parse_json, warm
from .grids import Records
from .rows import count_rows, encode_rows

__all__ = ["Records", "count_rows", "encode_rows", "parse_json", "warm"]
