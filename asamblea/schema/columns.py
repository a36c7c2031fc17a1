"""What the schema stores about a column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from ..io.table import DateOrder
from ..io.values import DecimalMark
from .dates import POSIX_FIRST_YEAR, DatePart

Label = StrictBool | StrictInt | StrictFloat | StrictStr
ColumnKind = Literal["number", "category", "boolean", "hashed", "date", "text", "ignored"]

MOST_WORDS_A_TEXT = 256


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
    unit: str = ""  # what may stand around a number, as `parse_quantity` spells it
    bounds: bool = False  # a number may be a bound, such as `<0.5`
    percent: bool = True  # a percent sign is taken, as a hundredth
    reason: str = ""  # why training decided as it did
    remarks: tuple[str, ...] = ()  # the guesses that the user should check


class Column(Conventions):
    kind: ColumnKind
    categories: tuple[Label, ...] = ()
    date_order: DateOrder | None = None  # None: no training date depended on the order
    parts: tuple[DatePart, ...] = ()  # ("hour",) alone is a time of day
    first_year: int = POSIX_FIRST_YEAR  # of the hundred that a two-digit year can mean
    offsets: tuple[float, ...] | None = None  # training's time zones; None: convert all to UTC
    always: bool | None = None  # a boolean's only value in training; the other is unseen
    example: Label | None = None  # a median or the commonest value
    exact: bool = False  # categories match by value, not by folded spelling
    required: bool = False  # a missing value is refused
    closed: bool = False  # an unseen category is refused
    allowed: tuple[float, ...] = ()  # if any, other numbers are refused
    words: tuple[str, ...] = ()  # a text's common words and stems; a boolean's for false and true
    length: int = Field(2, ge=2, le=MOST_WORDS_A_TEXT)  # how many different words are read
    separator: str = ""  # if the text is a list of choices, which are then its words


@dataclass(frozen=True)
class Slot:
    """One column of the encoded matrix."""

    name: str
    column: str  # the input column that it comes from
    categories: int  # 0 where it is numeric
