"""How a model reads one column, and the columns of the encoded matrix that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, StrictStr

from ..tables.table import DateOrder
from .cells import DecimalMark
from .dates import DatePart

Label = StrictBool | StrictInt | StrictFloat | StrictStr
Kind = Literal["number", "category", "boolean", "date", "ignored"]


class Frozen(BaseModel):
    """Plain data that may cache what it derives from its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # pydantic's own copy would keep caches that the update has made stale.
        return type(self)(**{**self._fields(), **(update or {})})

    def __getstate__(self) -> dict[Any, Any]:
        return {**super().__getstate__(), "__dict__": self._fields()}


class Conventions(Frozen):
    """How the training file spelled numbers and missing values in one column."""

    name: str
    decimal: DecimalMark = "."
    missing: tuple[str, ...] = ()  # folded markers, beside the usual ones
    sentinels: tuple[float, ...] = ()  # numbers that stand for a missing value
    reason: str = ""  # why training decided as it did


class Column(Conventions):
    kind: Kind
    categories: tuple[Label, ...] = ()
    date_order: DateOrder | None = None  # None: no training date depended on the order
    parts: tuple[DatePart, ...] = ()  # ("hour",) alone is a time of day
    example: Label | None = None  # a median or the commonest value
    exact: bool = False  # categories match by value, not by folded spelling
    required: bool = False  # a missing value is refused
    closed: bool = False  # an unseen category is refused
    allowed: tuple[float, ...] = ()  # if any, other numbers are refused


@dataclass(frozen=True)
class Slot:
    """One column of the encoded matrix. `categories` is 0 where it is numeric."""

    name: str
    column: str
    categories: int


def slots_of(column: Column) -> list[Slot]:
    if column.kind == "date":
        return [Slot(f"{column.name} ({part})", column.name, 0) for part in column.parts]
    if column.kind == "ignored":
        return []
    return [Slot(column.name, column.name, len(column.categories))]
