"""The lines around a table that are not rows: titles, the header, blanks, totals and footnotes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile, zip_longest
from typing import get_args

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .table import Cells, Table, distinct, plain_numbers
from .values import MISSING_MARKERS, DecimalMark, fold, parse_number, plain

HEAD_ROWS = 40
FEWEST_ROWS = 5  # fewer cannot show that a line is unlike the rows

_SAMPLE = 64
_NUMERIC = re.compile(r"[-+]?[0-9][-+0-9.,:/eE ]*")
_SUMMARY = re.compile(
    r"(?:(?:grand|overall) )?(?:(total(?:s|es?)?|sum|summe|gesamt)|average|avg|mean|mittelwert)"
    r"(?: general)?:?"
)
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_NUMBER_START = re.compile(r"(?!1/[^0-9])[^\w\[]{0,4}[0-9]")
_REMARK = re.compile(r"[*†©]+ ?\w+ |[^\W\d][\w .()]{1,24}: \S")

_Reread = Callable[[], Iterable[Table]]


@dataclass(frozen=True)
class Header:
    names: Sequence[str]  # blank for a column without one
    end: int  # how many of the lines that were looked at come before the first row
    notes: list[str]


def read_header(rows: Sequence[Sequence[str]], lines: Sequence[int], absent: bool | None) -> Header:
    """The header among a table's first lines that are not blank. Without one, names are numbers."""
    if absent:
        return Header([str(at) for at in range(max(map(len, rows)))], 0, [])
    at = _first_full_line(rows)
    if at and _heads_groups(rows[at - 1], rows[at]):
        at, is_double = at - 1, True
    else:
        is_double = _is_second_header(rows[at], rows[at + 1 :])
    notes = [
        f"Line {line} is above the header, and was read as a title: {_quote(row)}."
        for line, row in zip(lines[:at], rows, strict=False)
    ]
    if not is_double:
        return Header(rows[at], at + 1, notes)
    notes.append(f"Line {lines[at + 1]} was read as part of the header: {_quote(rows[at + 1])}.")
    return Header(_joined(rows[at], rows[at + 1]), at + 2, notes)


def _heads_groups(upper: Sequence[str], lower: Sequence[str]) -> bool:
    """Whether a mostly blank line holds what the names below lack, so that it is no title."""
    pairs = [(a.strip(), b.strip()) for a, b in zip(upper, lower, strict=False)]
    names = [name for _, name in pairs if name]
    lacking = len(set(names)) < len(names) or any(top and not name for top, name in pairs)
    return lacking and len(upper) == len(lower) and sum(bool(top) for top, _ in pairs) > 1


def _is_second_header(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the line under the names holds units or a survey's subheadings.

    Its words must occur nowhere below, and one odd cell is not enough, for that may be a mistake.
    """
    if len(rows) < 2 or any(map(starts_like_a_number, rows[0])):
        return False
    if len(rows) > FEWEST_ROWS and sum(map(_is_dashes, rows[0])) > 1:  # for "no unit", or a rule
        is_blank = all(_is_dashes(cell) or not cell.strip() for cell in rows[0])
        if is_blank and not any(_is_dashes(cell) for row in rows[1:] for cell in row):
            return True
    words, over_numbers, over_choices, completes = [], 0, [], False
    for name, word, *below in zip(names, *rows, strict=False):
        below = [cell.strip() for cell in below if fold(cell) not in MISSING_MARKERS]
        if fold(word) in MISSING_MARKERS:
            continue
        if word.strip() in below:
            return False
        words.append(word)
        if below and all(map(starts_like_a_number, below)):
            over_numbers += 1
            completes |= not name.strip()
        elif 3 * len(set(below)) < len(below):
            over_choices.append(word)
    if len(rows) <= FEWEST_ROWS:
        return completes and over_numbers > 1
    repeated = len(set(over_choices)) < len(over_choices)
    return over_numbers > 1 or repeated or (over_numbers == 1 and len(words) == 1 < len(names))


def _is_dashes(cell: str) -> bool:
    return "-" in cell and not cell.strip(" -")


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """The upper names. One that spans several columns is joined to each name below it."""
    tops, group = [], ""
    for top, below in zip_longest(upper, lower, fillvalue=""):
        group = top.strip() or (group if below.strip() else "")
        tops.append(group)
    counts = Counter(tops)
    return [
        top if top and counts[top] == 1 else f"{top} {below.strip()}".strip()
        for top, below in zip_longest(tops, lower, fillvalue="")
    ]


def starts_like_a_number(cell: str) -> bool:
    """True of `-3`, `$4`, `<0.5` and `74 bhp`, and not of the units `m2` and `1/min`."""
    return _NUMBER_START.match(cell) is not None


def check_has_header(table: Table) -> None:
    """Refuse a file whose names look like one more row, unless an option says what they are."""
    if table.options.no_header is not None or table.lines is None or table.rows < FEWEST_ROWS:
        return
    head = table.part(0, 5 * HEAD_ROWS)
    numbers, named_numbers, recurring, texts = [], 0, 0, 0
    for name, cells in zip(head.names, head.columns, strict=True):
        if name.startswith("Unnamed: ") or fold(name) in MISSING_MARKERS:
            continue
        below = [str(cell).strip() for cell in cells.tolist() if _is_filled(cell)]
        if 2 * sum(map(starts_like_a_number, below)) <= len(below):
            texts += 1
            recurring += below.count(name) > 1
        elif _NUMERIC.fullmatch(name):
            numbers.append(name)
        else:
            named_numbers += 1
    if not named_numbers and (2 * recurring > texts or (numbers and not _is_series(numbers))):
        raise InputError(
            f"The first line of {table.origin} looks like a row, not names: {_quote(table.names)}",
            remedy="give --no-header, which numbers the columns from 0, or else --header",
        )


def _is_series(names: Sequence[str]) -> bool:
    """Whether numbers can be the names of columns, as years, positions and wavelengths are."""
    if all(map(_YEAR.fullmatch, names)) or names == ["0"]:
        return True
    steps = np.diff([parse_number(name, ".") or 0.0 for name in names])
    return bool(len(steps) and ((steps == 1).all() or (len(steps) > 6 and (steps > 0).all())))


def read_footnotes(
    rows: Sequence[Sequence[str]], lines: Sequence[int], places: Sequence[int], width: int
) -> list[str]:
    """A note for each of a table's last rows that is a remark. Gaps in `places` are blank lines.

    A remark is text in the first cell alone. So may a row be, and therefore no row above may look
    like that, and the first remark must follow a blank line or start as `Source: …` does.
    """
    alone = [width > 1 and not any(map(str.strip, row[1:])) for row in rows]
    start = alone.count(False)
    if not start or not all(alone[start:]):
        return []
    is_prose = any(_REMARK.match(row[0]) or row[0].count(" ") > 6 for row in rows[:start])
    is_tight = places[start - 1] - places[0] < 1.5 * start - 1

    def starts_the_remarks(at: int) -> bool:
        text = rows[at][0].strip()
        if is_tight and places[at] > places[at - 1] + 1:
            return " " in text and not starts_like_a_number(text)
        return bool(_REMARK.match(text)) and (len(rows[at]) < width or not is_prose)

    first = next(filter(starts_the_remarks, range(start, len(rows))), len(rows))
    return [
        f"Line {line} is below the table, and was read as a remark: {_quote(row)}."
        for line, row in zip(lines[first:], rows[first:], strict=True)
    ]


def _first_full_line(rows: Sequence[Sequence[str]]) -> int:
    """The index of the line that follows the titles.

    A title fills one cell, or at most half the width, and a row of names follows it. In doubt
    the first row is the header, so that a damaged file is reported and no row is skipped.
    """
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    most = max(1, max(map(len, filled)) // 2)
    index = next((at for at, cells in enumerate(filled) if len(cells) > most), 0)
    if index == 0:
        return 0
    below = rows[index + 1 :]
    if 2 * sum(len(row) >= len(filled[index]) for row in below) <= len(below):
        return 0
    if not any(_NUMERIC.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in filled[index]):
        return index
    # That row holds numbers, so it is data. The header may be a mostly blank row just above it,
    # such as `,price` over an unnamed index and one column.
    above = rows[index - 1]
    return index - 1 if len(above) == len(rows[index]) and above[-1].strip() else 0


def without_totals(tables: Iterable[Table], reread: _Reread | None = None) -> Iterator[Table]:
    """The blocks of one file, without a first or last row that is labelled `Total` and adds up.

    An `Average` row beside a last one goes with it. Few files have totals, so the columns are
    summed only then, if `reread` can give the blocks again. A pipe's are summed as they pass.
    """
    blocks = _without_last_total(tables, reread)
    first = next(blocks)
    if first.rows < 3 or _label(first, 0) != "total":
        yield first
        yield from blocks
        return
    held = None if reread else list(blocks)  # a pipe's rows must wait for the verdict
    sums = _Sums()
    sums.add(first.part(1, first.rows))
    for table in islice(reread(), 1, None) if reread else held or ():
        sums.add(table)
    is_total, note = sums.verdict(first, 0)
    rest = first.part(is_total, first.rows)
    yield replace(rest, first_row=1, notes=[*first.notes, note])
    for table in held or blocks:
        yield replace(table, first_row=table.first_row - is_total)


def _without_last_total(tables: Iterable[Table], reread: _Reread | None) -> Iterator[Table]:
    sums = _Sums()
    table, labels = None, list[str]()
    for following in tables:
        if table is not None:
            if labels:
                yield table
            if reread is None:
                sums.add(table)
        # A block that ends like totals is held until it is known to be the last.
        table, labels = following, _last_labels(following)
        if not labels:
            yield table
    if table is None or not labels:
        return
    if reread is not None and (first_row := table.first_row) > 1:
        for earlier in takewhile(lambda block: block.first_row < first_row, reread()):
            sums.add(earlier)
    end = table.rows - len(labels)
    total = end + labels.index("total")
    sums.add(table.part(0, end))
    is_total, note = sums.verdict(table, total)
    if not is_total and end < total:  # `Average` may be an ordinary row, such as a rating's
        sums.add(table.part(end, total))
        end, (is_total, note) = total, sums.verdict(table, total)
    notes = [*table.notes, note]
    if is_total and table.rows - end > 1:
        place = table.place(end + labels.index("mean"), named=False)
        notes.append(f"Skipped {place}: it holds averages.")
    yield replace(table.part(0, end) if is_total else table, notes=notes)


def _last_labels(table: Table) -> list[str]:
    """The labels of the last row, or of the last two, if they are `Total` and perhaps `Average`."""
    last = table.rows - 1
    if last < 0 or table.first_row + last < 3 or not (label := _label(table, last)):
        return []
    above = _label(table, last - 1) if last and table.first_row + last > 3 else ""
    return [above, label] if above and above != label else [label] if label == "total" else []


def _label(table: Table, row: int) -> str:
    """Either "total" or "mean", for a row of numbers after such a word that no other row has."""
    cells = enumerate(table.cells(row))
    filled = ((at, str(cell).strip()) for at, cell in cells if _is_filled(cell))
    column, word = next(filled, (0, ""))
    if not (found := _SUMMARY.fullmatch(word.lower())):
        return ""
    rest = [any(map(str.isdigit, text)) for _, text in filled]
    if not rest or not all(rest) or table.columns[column].tolist().count(word) > 1:
        return ""
    return "total" if found[1] else "mean"


def _is_filled(cell: object) -> bool:
    return cell not in (None, "") and cell == cell


class _Sums:
    """The sum and the count of each column's numbers, under each decimal mark."""

    def __init__(self) -> None:
        self._sums: defaultdict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(2))

    def add(self, table: Table) -> None:
        for name, cells in zip(table.names, table.columns, strict=True):
            for mark, numbers in _numbers(cells).items():
                known = numbers[np.isfinite(numbers)]
                self._sums[name, mark] += (known.sum(), known.size)

    def verdict(self, table: Table, at: int) -> tuple[bool, str]:
        """Whether most numbers of a row are their column's sum, and a note that says so.

        Means and zeros do not count.
        """
        row, place, votes = table.part(at, at + 1), table.place(at, named=False), []
        for name, cells in zip(row.names, row.columns, strict=True):
            roles = {_role(n[0], *self._sums[name, mark]) for mark, n in _numbers(cells).items()}
            if "sum" in roles or ("other" in roles and "mean" not in roles):
                votes.append("sum" in roles)
        if 2 * sum(votes) > len(votes):
            return True, f"Skipped {place}: it holds totals."
        return False, f"Kept {place}: it is labelled as totals, but its numbers do not add up."


def _role(number: float, total: float, count: float) -> str | None:
    """Whether a number is a column's "sum", its "mean", "other", or unknown."""
    if not number or not np.isfinite(number) or not count:
        return None
    # Each cell may have been rounded to as many decimals as the number shows.
    decimals = len(f"{number:.9f}".rstrip("0").partition(".")[2])
    rounding = 0.5 * 10.0**-decimals * np.sqrt(count)
    slack = min(rounding, 0.01 * abs(number)) + 1e-9 * abs(number)
    if abs(number - total) <= slack:
        return "sum"
    return "mean" if abs(number - total / count) <= slack else "other"


def _numbers(cells: Cells) -> dict[DecimalMark, Floats]:
    """The cells under each decimal mark. Any that is not a number is NaN or infinite."""
    found = {mark: plain_numbers(cells, mark) for mark in get_args(DecimalMark)}
    for mark, numbers in found.items():
        # Parsing is slow, so a sample must show that many of the other cells are numbers.
        unread = np.flatnonzero(np.isinf(numbers))
        sample = set(map(str, cells[unread[:: len(unread) // _SAMPLE + 1]].tolist()))
        parsed = sum(parse_number(text, mark) is not None for text in sample)
        if len(unread) < _SAMPLE or 2 * parsed >= len(sample):
            values, codes = distinct(cells[unread])
            numbers[unread] = np.array([_number(value, mark) for value in values])[codes]
    return found


def _number(cell: object, mark: DecimalMark) -> float:
    value = parse_number(cell, mark) if isinstance(cell, str) else plain(cell)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else np.nan


def _quote(cells: Sequence[str]) -> str:
    return repr(" ".join(" ".join(cells).split())[:60])


def blank_note(count: int) -> str:
    return f"Skipped {count:,} blank {'row' if count == 1 else 'rows'}."
