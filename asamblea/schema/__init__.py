"""What a model's columns mean, and the one encoder that applies it in training and in serving."""

from .column import Column, Kind, Label, Slot
from .encoded import Encoded
from .fingerprint import fingerprint
from .groups import group_codes
from .schema import Schema
from .target import Target, Task

__all__ = [
    "Column",
    "Encoded",
    "Kind",
    "Label",
    "Schema",
    "Slot",
    "Target",
    "Task",
    "fingerprint",
    "group_codes",
]
