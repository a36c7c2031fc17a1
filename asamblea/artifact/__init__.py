"""Models on disk: the file, its checks, and the folder of versions."""

from .shelf import Shelf, check_name, load, name_from, parse_reference

__all__ = ["Shelf", "check_name", "load", "name_from", "parse_reference"]
