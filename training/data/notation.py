"""How numbers and dates are written: decimal marks, date orders, units, markers and zones.

What the cells leave open is asked, never guessed.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from ...errors import InputError
from ...io.table import Cells, Table, Texts, counted, distinct, plain_dates, plain_numbers
from ...io.values import MISSING_MARKERS, DecimalMark, fold, parse_number, plain
from ...schema.columns import Column
from ...schema.conventions import (
    LENIENT,
    STRICT,
    across_columns,
    count_date_orders,
    count_decimal_marks,
    number_in,
)
from ...schema.dates import POSIX_FIRST_YEAR, describe_offset, moment_of, parse_clock, parse_date
from ...schema.parsing import BARE, DURATION, Quantity, parse_quantity, show

# A column with no more values than this loses nothing as categories.
FEW_VALUES = 20

_FEW_KINDS = 6  # of units, or of markers
_LETTERED = re.compile(r"[0-9]+([a-zA-Z]|st|nd|rd|th|[A-Z]{3,})")  # such as seats and ranks
_USUAL_YEAR = 1995  # two-digit years are put in the century that centres them nearest to it
_PRICE = re.compile(r" *[$£] ?[0-9]+,")
_SHORT_DATE = re.compile(r" *([0-9]{2})[-/.][0-9]{1,2}[-/.]([0-9]{1,2})(?![0-9])")


def decimal_marks(table: Table, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """The mark of each named column. `inherited` gives an earlier model's, or None."""
    if table.options.decimal:
        return dict.fromkeys(inherited, table.options.decimal)
    counts = {name: count_decimal_marks(table.column(name)) for name in inherited}
    shared = across_columns(counts.values()).throughout()
    hints_at_commas = table.separator == ";" or any(c.verdict() == "," for c in counts.values())
    # Without any sign of decimal commas, points or prices such as `$10,300` show thousands commas.
    has_points = any(c.verdict() == "." or _PRICE.match(c.ambiguous_cell) for c in counts.values())
    usual = "." if has_points and not hints_at_commas else None
    marks = {}
    for name, found in counts.items():
        cell = found.ambiguous_cell
        # `1,125` beside `1,12` needs less support than `1.125` does: it has the same mark.
        own = found.verdict(LENIENT if any(mark in cell for mark in found.decisive) else STRICT)
        # Another column's `1,2` may be a list, so it makes a decimal of `45,300` only in a file
        # that is separated by semicolons.
        doubtful = shared == "," and "," in cell and table.separator != ";"
        mark = own or (None if doubtful else shared) or inherited[name] or usual
        if len(found.decisive) > 1:  # the cells with the rarer mark will be errors
            mark = found.decisive.most_common(1)[0][0]
        # A lone point is a decimal point, unless semicolons or another column hint at commas.
        if not mark and cell and ("," in cell or hints_at_commas):
            low, high = sorted((number_in(cell, m) or 0.0 for m in (".", ",")), key=abs)
            doubt = f"it could be {low:g} or {high:g}. Give the decimal mark with"
            raise _ambiguous(table, name, cell, f"{doubt} --decimal . or --decimal ,")
        marks[name] = mark or "."
    return marks


def date_orders(table: Table, inherited: Mapping[str, Any]) -> dict[str, Any]:
    """The order of each named column, or None where no cell depends on it."""
    if table.options.date_order:
        return dict.fromkeys(inherited, table.options.date_order)
    counts = {name: count_date_orders(table.column(name)) for name in inherited}
    shared = across_columns(counts.values()).verdict(LENIENT)
    orders = {}
    for name, found in counts.items():
        if inherited[name] == "ymd":
            orders[name] = "ymd"
            continue
        if not inherited[name] and (cell := _may_have_the_year_first(table.column(name))):
            doubt = "these dates may have the year first. Give the order with"
            raise _ambiguous(table, name, cell, f"{doubt} --date-order ymd, dmy or mdy")
        cell = found.ambiguous_cell
        orders[name] = found.verdict(LENIENT) or (shared if cell else None) or inherited[name]
        if len(found.decisive) > 1:  # the cells in the rarer order will be errors
            orders[name] = found.decisive.most_common(1)[0][0]
        if cell and not orders[name]:
            doubt = (
                f"{'nearly ' if found.decisive else ''}every date fits both the day first and the "
                "month first. Give the order with --date-order dmy or --date-order mdy"
            )
            raise _ambiguous(table, name, cell, doubt)
    return orders


def _may_have_the_year_first(cells: Cells) -> str | None:
    """A cell such as 21-04-25, where the last field varies more than the first, as days do."""
    if plain_dates(cells) is not None:
        return None
    texts = (text for text in distinct(cells)[0] if isinstance(text, str))
    found = [match for match in map(_SHORT_DATE.match, texts) if match]
    if not found or any(parse_date(match.string, "ymd") is None for match in found):
        return None
    firsts, lasts = ({match[field] for match in found} for field in (1, 2))
    return found[0].string if len(lasts) > len(firsts) or max(firsts) > "31" else None


def _ambiguous(table: Table, name: str, text: str, doubt: str) -> InputError:
    row = table.column(name).tolist().index(text)
    return table.error(row, name, f"{show(text)} is ambiguous: {doubt}")


def are_measurements(counts: Sequence[tuple[object, int]], marks: Sequence[DecimalMark]) -> bool:
    """Whether these values are many numbers, but for a few units or markers."""
    rows = sum(count for _, count in counts)
    if len(counts) <= min(FEW_VALUES, max(8, rows // 2)):
        return False
    found = [(str(x), count, one) for x, count in counts if (one := _quantity(str(x), marks))]
    units = {one.unit for _, _, one in found}
    coded = len(units) > 1 and all(x.isdecimal() or _LETTERED.fullmatch(x) for x, _, _ in found)
    if len(units) > _FEW_KINDS or coded:
        return False
    if len(counts) - len(found) <= _FEW_KINDS:
        return len(found) > 0.75 * len(counts)
    return 2 * len(found) > rows and any(one.number % 1 for _, _, one in found)


def number_notation(cells: Cells, column: Column, may_mark: bool) -> Column:
    """The column with the one unit or marker that explains it. Any other cell will be an error.

    `may_mark` allows a marker to be read as a missing value.
    """
    numbers = plain_numbers(cells, column.decimal)
    odd, absent = np.isinf(numbers), MISSING_MARKERS.union(column.missing)
    sizes = np.abs(numbers[np.isfinite(numbers)])
    largest, has_gaps = float(sizes.max(initial=0)), len(sizes) + odd.sum() < len(numbers)
    units, markers, bounds, has_percent = Counter[str](), Counter[str](), [], False
    for value, count in counted(cells[odd]) if odd.any() else ():
        if value is None or fold(value) in absent:
            has_gaps = True
        elif (found := parse_quantity(str(value), column.decimal)) is None:
            markers[fold(value)] += count
        elif "%" in str(value):
            has_percent = True
            bounds += [value] * found.is_bound
        else:
            # A currency sign alone needs no unit, and a zero fits any.
            unit = BARE if parse_number(str(value), column.decimal) is not None else found.unit
            units[unit] += count * bool(found.number)
            bounds += [value] * found.is_bound
            largest = max(largest, abs(found.number))
    units[BARE] += int(np.count_nonzero(sizes))

    # Beside 80, `95%` could be 95 or 0.95.
    fields: dict[str, Any] = {"percent": largest <= 1 or (has_percent and largest < 2)}
    remarks = []
    unit, count = units.most_common(1)[0]
    if unit != BARE and count and not units[BARE]:
        fields["unit"] = unit
        timed = "a duration such as '31:08' is read as 31 × 60 + 8"
        remarks.append(timed if unit == DURATION else f"read as numbers in the form {unit!r}")
    if bounds:
        fields["bounds"] = True
        remarks.append(f"a bound such as {show(bounds[0])} is read as just beyond its limit")
    if may_mark and len(markers) == 1:
        # A word such as `ND` may mean something other than a blank. It is read as missing only in
        # a column without blanks, so that the two are never merged.
        [(marker, count)] = markers.items()
        is_word = any(map(str.isalpha, marker))
        if not any(map(str.isdigit, marker)) and (not is_word or (count > 1 and not has_gaps)):
            fields["missing"] = (*column.missing, marker)
            remarks.append(f"{show(marker)} is read as missing")
    return column.model_copy(update=fields | {"remarks": remarks})


def date_notation(cells: Cells, column: Column, earlier: Column | None) -> Column:
    """The column with its time zones, and the century of its two-digit years."""
    if plain_dates(cells) is not None:
        in_utc = isinstance(cells, Texts) and (cells.text[cells.ends - 1] == ord("Z")).any()
        return column.model_copy(update={"offsets": (0.0,) if in_utc else ()})
    offsets, short, full = set[float](), list[int](), list[int]()
    for value in map(plain, distinct(cells)[0]):
        moment = moment_of(value) if isinstance(value, date) else None
        if isinstance(value, str) and fold(value) not in column.missing:
            if column.parts == ("hour",):
                moment = parse_clock(value)
            # With this first year, any two-digit year comes out before the year 1000.
            elif moment := parse_date(value, column.date_order or "dmy", 400):
                year = int(1970 + moment[0] / 86_400 / 365.2425 + 0.002)
                (short if year < 1000 else full).append(year)
        if moment and moment[1] is not None:
            offsets.add(moment[1])
    known = () if any(map(math.isnan, offsets)) else tuple(sorted(offsets))
    fields: dict[str, Any] = {"offsets": known}
    remarks = []
    if any(known):
        zones = ", ".join(map(describe_offset, known[:4])) + ", …" * (len(known) > 4)
        remarks.append(f"times are read as on their own clocks ({zones})")
    if short:
        stored = earlier.first_year if earlier else POSIX_FIRST_YEAR
        first = fields["first_year"] = _first_year({year % 100 for year in short}, full, stored)
        years = [first + (year - first) % 100 for year in set(short)]
        remarks.append(f"two-digit years are read as {min(years)} to {max(years)}")
    return column.model_copy(update=fields | {"remarks": remarks})


def _first_year(years: Collection[int], full: Sequence[int], stored: int) -> int:
    """The start of the hundred years in which the two-digit ones lie closest together."""
    ordered = sorted(years)
    gaps = np.diff([*ordered, ordered[0] + 100])
    if gaps.max() <= 3:  # the years fill a century, as births can, so let it end today
        return date.today().year - 99
    middle = ordered[gaps.argmax()] - (100 - int(gaps.max())) // 2
    usual = _USUAL_YEAR if stored == POSIX_FIRST_YEAR else stored + 50
    near = int(np.median(full)) if full else usual
    return near - 100 + (middle - near + 50) % 100


def _quantity(text: str, marks: Sequence[DecimalMark]) -> Quantity | None:
    """The cell as a quantity, unless it is a code such as `K17` or `Room 4`."""
    found = next(filter(None, (parse_quantity(text, mark) for mark in marks)), None)
    prefix = found.unit.partition("#")[0] if found else ""
    is_money = any(unicodedata.category(sign) == "Sc" for sign in prefix)
    has_decimals = re.search(r"[ .][0-9.,]*[0-9][.,][0-9]", text)
    return found if not prefix or is_money or has_decimals else None
