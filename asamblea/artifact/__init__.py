"""Models on disk: the file, its checks, and the folder of versions."""

from .names import check_name, name_from, parse_reference
from .shelf import Shelf, load

__all__ = ["Shelf", "check_name", "load", "name_from", "parse_reference"]
