"""Dates and times of day, read as seconds since 1970 on their own clock, and their zone.

The forms are our own. dateutil cannot read quarters, ISO weeks or Chinese dates, and it makes dates
of `1,2` and `10 m`, so it could not tell a column of dates from any other.
"""

import calendar
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Literal

from ..io.table import DateOrder
from .parsing import CellError, show

DatePart = Literal["days", "day_of_year", "day_of_month", "weekday", "hour"]

# The seconds as the clock shows them, and the clock's offset from UTC. The offset is None without
# a zone, and NaN for a zone's name, because CST and IST each name several.
Moment = tuple[float, float | None]

DAY = 86_400
POSIX_FIRST_YEAR = 1969  # the first of the hundred years that two digits can mean
FIRST_FIELDS = {"dmy": "day", "mdy": "month", "ymd": "year"}

_EPOCH = datetime(1970, 1, 1)
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:.*)?|[0-9]{8}T.+|[0-9]{4}-W.+")
_CLOCK = re.compile(
    r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?"
    r"|\.([0-9]{2})\.([0-9]{2}(?:\.[0-9]{3,})?))"
    r" ?(?:([ap])\.?m\.?)? ?(?:(z|utc|gmt)|([a-z]{1,4}t))? ?(?:([-+])([0-9]{1,2}):?([0-9]{2})?)?"
)
_FIELD = r"([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE = re.compile(
    rf"{_WEEKDAY}{_FIELD}(?:[-/ ]|\. ?){_FIELD}(?:[-/ ]|[.,] ?){_FIELD}(?:(?:,? |[t:])(.+))?"
)
# Other forms, each with its spelling in the usual three fields. A period is its first day.
_YEAR = "([12][0-9]{3})"
_FORMS: list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]] = [
    (re.compile(rf"{_YEAR}([0-9]{{2}})([0-9]{{2}})"), r"\1-\2-\3"),
    (re.compile(rf"{_YEAR}(?:[-/m]|,? )([0-9]{{2}}|[a-z]{{3,9}})"), r"\1-\2-1"),
    (re.compile(rf"([0-9]{{1,2}}(?=[-/])|[a-z]{{3,9}})[-/,]? ?{_YEAR}"), r"\2-\1-1"),
    (re.compile(r"([a-z]{3})-([0-9]{2})"), r"\1 1 \2"),
    (re.compile(r"([0-9]{1,2})([a-z]{3})([0-9]{2,4})(:.+| .+|)"), r"\2 \1 \3\4"),
    (re.compile(rf"{_WEEKDAY}([a-z]{{3}} [0-9]+) ([0-9]+:.+) {_YEAR}"), r"\1 \3 \2"),
    (re.compile(rf"{_YEAR}[年년] ?([0-9]+)[月월] ?([0-9]+)[日일] ?(.*)"), r"\1-\2-\3 \4"),
    (re.compile(rf"{_YEAR}[年년] ?([0-9]+)[月월]"), r"\1-\2-1"),
    (re.compile(rf"{_YEAR}[- ]?q([1-4])"), lambda found: f"{found[1]}-{3 * int(found[2]) - 2}-1"),
    (re.compile(rf"q([1-4])[-/ ]{_YEAR}"), lambda found: f"{found[2]}-{3 * int(found[1]) - 2}-1"),
]
_LONGEST_DATE = 64


def moment_of(value: date) -> Moment:
    if not isinstance(value, datetime):
        return float(calendar.timegm(value.timetuple())), None
    if (offset := value.utcoffset()) is None:
        return (value - _EPOCH).total_seconds(), None
    return (value.replace(tzinfo=None) - _EPOCH).total_seconds(), offset.total_seconds()


def seconds_of_day(moment: time) -> float:
    return moment.hour * 3600 + moment.minute * 60 + moment.second + moment.microsecond / 1e6


def parse_clock(text: str) -> Moment | None:
    """The time since midnight for `18:05`, `6:05:00 PM` or `18.05.00`, or None."""
    found = _CLOCK.fullmatch(" ".join(text.lower().split()))
    if found is None:
        return None
    hour, minute = int(found[1]), int(found[2] or found[4])
    second = float((found[3] or found[5] or "0").replace(",", "."))
    if hour > (12 if found[6] else 23) or minute > 59 or second >= 61:
        return None
    if found[6]:
        hour = hour % 12 + (12 if found[6] == "p" else 0)
    offset = 0.0 if found[7] else math.nan if found[8] else None
    if found[9]:
        offset = float(f"{found[9]}1") * (int(found[10]) * 3600 + int(found[11] or 0) * 60)
    return hour * 3600 + minute * 60 + second, offset


def parse_date(text: str, order: DateOrder, first_year: int = POSIX_FIRST_YEAR) -> Moment | None:
    """The date, or None. `order` and `first_year` settle only what the spelling leaves open."""
    if len(text) > _LONGEST_DATE:
        return None
    try:
        if _ISO.fullmatch(text):
            return moment_of(datetime.fromisoformat(text))
    except ValueError:
        pass  # `2021-04-03 06:05 PM` is not ISO, but is a date
    text = " ".join(text.lower().split())
    if (found := _DATE.fullmatch(text)) and (moment := _from_fields(found, order, first_year)):
        return moment
    for form, usual in _FORMS:
        if form.fullmatch(text) and (found := _DATE.fullmatch(form.sub(usual, text).strip())):
            return _from_fields(found, "mdy", first_year)
    return None


def read_date(text: str, order: DateOrder | None, first_year: int) -> Moment | None:
    """As `parse_date`, but a date that contradicts the order, or needs one, is an error."""
    moment = parse_date(text, order or "dmy", first_year)
    if moment is not None and (order or text[:4].isdigit()):
        return moment
    other = parse_date(text, "dmy" if order == "mdy" else "mdy", first_year)
    if order and other is not None:
        fault = f"is not a date with the {FIRST_FIELDS[order]} first"
    elif moment is not None and other is not None and moment[0] != other[0]:
        fault = "could have the day or the month first"
    else:
        return other if moment is None else moment
    raise CellError(
        f"{show(text)} {fault}; write it year first, as in 2021-04-25",
        "or give the file's order with --date-order",
    )


def on_our_clock(
    known: tuple[float, ...] | None, has_hours: bool, moment: Moment, cell: object
) -> float:
    """A cell's seconds in a column whose training rows had the `known` offsets."""
    seconds, offset = moment
    if offset is None or (known and offset in known):
        return seconds
    if known is None or len(known) == 1:
        ours = known[0] if known else 0.0
        if ours and offset and abs(offset - ours) == 3600:
            return seconds  # summer time
        if not math.isnan(offset):
            return seconds - offset + ours
        raise CellError(
            f"{show(cell)} names its time zone; give an offset, such as {describe_offset(ours)}"
        )
    if offset or not has_hours:
        return seconds
    raise CellError(f"{show(cell)} is in UTC, but the model knows local times; give the local time")


def describe_offset(seconds: float) -> str:
    minutes = abs(int(seconds)) // 60
    return f"{'-' if seconds < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}"


def _from_fields(found: re.Match[str], order: DateOrder, first_year: int) -> Moment | None:
    first, second, third, rest = found.groups()
    year_first = order == "ymd" and (second.isdigit() or len(third) <= 2)
    if first.isdigit() and (len(first) == 4 or year_first):
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and second.isdigit()):
        year, month, day = third, first, second
    else:
        year, month, day = third, second, first
    clock = parse_clock(rest) if rest else (0.0, None)
    if clock is None or len(year) not in (2, 4):
        return None
    try:
        number = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
        midnight = moment_of(date(number, _MONTHS.get(month) or int(month), int(day)))[0]
    except ValueError:
        return None
    return midnight + clock[0], clock[1]
