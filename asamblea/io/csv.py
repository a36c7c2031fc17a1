"""CSV and its relatives, in blocks. Every line is a row, is reported, or is an error."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..arrays import Array
from ..errors import InputError, TooLargeError, UnreadableError
from .csv_tokenizer import split_records
from .header_footer import (
    FEWEST_ROWS,
    HEAD_ROWS,
    blank_note,
    read_footnotes,
    read_header,
    starts_like_a_number,
    without_totals,
)
from .table import FileOptions, Grid, Table, Texts, name_columns, plain_numbers
from .text import as_utf8

LONGEST_RECORD = 64 << 20
MOST_COLUMNS = 100_000
MOST_BODY_LINES = 2_000_000

_SEPARATORS = b"\t;,|"
_SPACE = ord(" ")
_DEFAULT = FileOptions()
_HEAD_BYTES = 1 << 20
_LONGEST_KEPT_HEADER = 1 << 15
_FIRST, _COUNT, _FILLED, _LINE = range(4)


@dataclass(frozen=True)
class _Block:
    cells: Texts
    records: Array  # rows _FIRST, _COUNT, _FILLED and _LINE, one column a record
    consumed: int
    lines: int
    broken: int

    def record(self, index: int) -> list[str]:
        first, count = self.records[:2, index].tolist()
        return self.cells[first : first + count].tolist()


def parse_csv(body: bytes, keep_blank: bool = True, charset: str | None = None) -> Table:
    """A request's CSV, read as a file is. `charset` is its encoding, unless it is valid UTF-8.

    With `keep_blank`, a line of empty cells is a row of missing values, so that a program gets an
    answer for each row that it sent.
    """
    notes: list[str] = []
    if not body.isascii() or b"\0" in body[:4]:
        body = b"".join(as_utf8([body], "", FileOptions(usual_encoding=charset), notes))
    if len(body) > MOST_BODY_LINES and _count_lines(body) > MOST_BODY_LINES:
        raise TooLargeError(f"A CSV body may have {MOST_BODY_LINES:,} lines at most")
    # A shortcut for the usual body: a header that was seen before, and as many cells on each line.
    header = _plain_header(bytes(body[: body.find(b"\n", 0, _LONGEST_KEPT_HEADER) + 1]))
    if header is not None and keep_blank:
        separator, names = header
        block = _split(bytes(body), ord(separator), True)
        firsts, counts, filled, lines = block.records
        rows = len(firsts) - 1
        if block.broken < 0 and not np.count_nonzero(counts != len(names)):
            grid = Grid(block.cells, firsts[1:], len(names))
            table = Table(names, grid, rows, lines=lines[1:] + 1, notes=notes, separator=separator)
            if rows < 2 and filled[-1]:
                return table
            # The last line may be a remark, the first a second header, and any one blank.
            if (
                filled[-1] > 1
                and np.count_nonzero(filled) > rows
                and (rows <= FEWEST_ROWS or any(map(starts_like_a_number, block.record(1))))
            ):
                return table if rows < 3 else next(without_totals([table]))
    table = next(without_totals(read_delimited([bytes(body)], "", keep_blank=keep_blank)))
    return replace(table, notes=[*notes, *table.notes])


def _count_lines(body: bytes) -> int:
    """`bytes.count` would hold the interpreter's lock, and stall the other requests."""
    return max(int(np.count_nonzero(np.frombuffer(body, np.uint8) == end)) for end in b"\r\n")


@lru_cache(maxsize=64)
def _plain_header(line: bytes) -> tuple[str, tuple[str, ...]] | None:
    """The separator and names of a line that names every column. Callers repeat their headers."""
    separator = _find_separator(line)
    block = _split(line, separator, True)
    if block.broken >= 0 or block.records.shape[1] != 1:
        return None
    header = tuple(map(str.strip, block.record(0)))
    is_plain = separator != _SPACE and all(header) and 1 < len(header) == len(set(header))
    return (chr(separator), header) if is_plain else None


def read_delimited(
    chunks: Iterable[bytes], origin: str, options: FileOptions = _DEFAULT, keep_blank: bool = False
) -> Iterator[Table]:
    """One table per chunk of UTF-8, and at least one."""
    reader = _Reader(origin, options, keep_blank)
    pending, size = b"", 0
    for chunk in chunks:
        # A short last chunk joins the one before, so that the lines below the table stay together.
        is_short, size = 2 * len(chunk) < size, len(chunk)
        if pending and not is_short and (table := reader.read(pending, final=False)) is not None:
            yield table
            pending = pending[reader.consumed :]
        if len(pending) > LONGEST_RECORD:
            raise TooLargeError(
                f"{reader.place(0)}: the row is over {LONGEST_RECORD >> 20} MB; is a quote open?"
            )
        pending += chunk
    table = reader.read(pending, final=True)
    if table is None:
        raise InputError(f"{origin or 'The body'} is empty; it needs a header and rows")
    yield table


class _Reader:
    def __init__(self, origin: str, options: FileOptions, keep_blank: bool) -> None:
        self.consumed = 0
        self._origin = origin
        self._keep_blank = keep_blank
        self._options = options
        self._separator = 0
        self._omits_cells = False
        self._names: tuple[str, ...] = ()
        self._padding = 0
        self._line = self._row = 1
        self._blank = 0

    def place(self, line: int) -> str:
        return f"{self._origin}{', ' if self._origin else ''}line {self._line + line}"

    def read(self, data: bytes, final: bool) -> Table | None:
        """The complete rows of the data, or None if the header has not come yet."""
        if not self._names:
            stated = self._options.separator
            self._separator = _stated_separator(stated) if stated else _find_separator(data)
        block = _split(data, self._separator, final)
        if block.broken >= 0:
            raise UnreadableError(f"{self.place(block.broken)}: a quote opens and is never closed")
        notes: list[str] = []
        records = block.records
        if not self._names:
            start = self._read_header(block, notes, final)
            if start is None:
                return None
            records = records[:, start:]
        if final:
            records = self._without_footnotes(block, records, notes)
        records, cells = self._rows_of(records, block.cells, final, notes)
        if final and self._blank:
            notes.append(blank_note(self._blank))
        firsts, lines = np.ascontiguousarray(records[_FIRST]), records[_LINE] + np.int64(self._line)
        grid, separator = Grid(cells, firsts, len(self._names)), chr(self._separator)
        place = self._origin, lines, self._row
        table = Table(self._names, grid, len(firsts), *place, self._padding, notes, separator)
        self.consumed = block.consumed
        self._line += block.lines
        self._row += len(firsts)
        return table

    def _read_header(self, block: _Block, notes: list[str], final: bool) -> int | None:
        """Take the names, and give the index of the record after them."""
        counts, filled, lines = block.records[_COUNT:]
        head = filled.nonzero()[0][:HEAD_ROWS].tolist()
        if not head or (len(head) < HEAD_ROWS and not final):
            return None
        if counts.max() > MOST_COLUMNS:
            place = self.place(lines[counts.argmax()])
            raise TooLargeError(f"{place}: a table may have {MOST_COLUMNS:,} columns at most")
        rows = [block.record(index) for index in head[:2]]
        # Most files start with a full header and a row that has a number, which settles it.
        is_plain = len(rows[0]) == counts[head].max() and all(rows[0])
        if not (is_plain and any(map(starts_like_a_number, rows[-1]))):
            rows = [block.record(index) for index in head]
        found = read_header(rows, (lines[head] + 1).tolist(), self._options.no_header)
        notes += found.notes
        header, start = tuple(found.names), head[found.end - 1] + 1 if found.end else head[0]
        named = max((at + 1 for at, name in enumerate(header) if name.strip()), default=0)
        width = min(max(named * bool(found.end), int(filled[start:].max(initial=0))), len(header))
        self._names = name_columns(header[:width], self._origin)
        self._padding = len(header) - width
        return int(start)

    def _without_footnotes(self, block: _Block, records: Array, notes: list[str]) -> Array:
        last = np.flatnonzero(records[_FILLED])[-HEAD_ROWS:]
        if not last.size or records[_FILLED, last[-1]] > 1:
            return records
        skipped = block.records.shape[1] - records.shape[1]
        rows = [block.record(index) for index in last + skipped]
        lines = (records[_LINE, last] + self._line).tolist()
        remarks = read_footnotes(rows, lines, last.tolist(), len(self._names))
        notes += remarks
        return records[:, : last[-len(remarks)]] if remarks else records

    def _rows_of(
        self, records: Array, cells: Texts, final: bool, notes: list[str]
    ) -> tuple[Array, Texts]:
        """The records that are rows, each checked against the header, and their cells."""
        width = len(self._names)
        if ((records[_COUNT] == width) & (records[_FILLED] > 0)).all():
            return records, cells
        keep = records[_FILLED] > 0
        if width == 1:
            # An empty line is how one column writes a missing value, except at the very end.
            end = records.shape[1]
            if final:
                quoted = cells.text[cells.starts[records[_FIRST]] - 1] == ord('"')
                end = int(np.flatnonzero(keep | quoted).max(initial=-1)) + 1
            keep[:end] = True
        elif self._keep_blank and not self._padding:
            empty = ~keep & (records[_COUNT] == width)
            if empty.any():
                notes.append(
                    "Lines of empty cells were read as rows of missing values; "
                    f"the first is {self.place(records[_LINE, empty.argmax()])}."
                )
            keep |= empty
        self._blank += len(keep) - int(keep.sum())
        records = records[:, keep]
        counts = records[_COUNT]
        wrong, short = records[_FILLED] > width, counts < width
        if short.any() and not self._omits_cells and _omits_empty_cells(records, cells, width):
            self._omits_cells = True
            notes.append("Some lines end early, and their last cells were read as empty.")
        wrong |= 2 * counts <= width if self._omits_cells else short
        if wrong.any():
            at = wrong.argmax()
            raise UnreadableError(
                f"{self.place(records[_LINE, at])}: the header has {width} "
                f"{'column' if width == 1 else 'columns'}, but this line has {counts[at]}"
            )
        if not short.any():
            return records, cells
        offsets = np.arange(width, dtype=np.int32)
        kept = np.minimum(offsets, counts[:, None] - 1)
        padded = cells[(records[_FIRST, :, None] + kept).ravel()]
        omitted = (offsets >= counts[:, None]).ravel()
        padded.ends[omitted] = padded.starts[omitted]
        records[_FIRST] = np.arange(len(counts)) * width
        return records, padded


def _omits_empty_cells(records: Array, cells: Texts, width: int) -> bool:
    """Whether short lines are this file's habit, with no sign that their cells have moved."""
    firsts, counts = records[_FIRST], records[_COUNT]
    short = counts < width
    if short.all() or short.sum() < max(3, len(short) / 100):
        return False
    for column in range(counts[short].max()):
        texts = cells[firsts[counts > column] + column]
        odd = np.isinf(plain_numbers(texts, ".")) & np.isinf(plain_numbers(texts, ","))
        if odd.any() and short[counts > column][odd].all():  # text where whole lines have numbers
            return False
    return True


def _split(data: bytes, separator: int, final: bool) -> _Block:
    text, spans, *rest = split_records(np.frombuffer(data, np.uint8), separator, final)
    return _Block(Texts(text, spans[0], spans[1]), *rest)


def _stated_separator(text: str) -> int:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise InputError(f"The separator must be one ASCII character, tab or space, not {text!r}")
    return ord(text)


def _find_separator(data: bytes) -> int:
    """The one that explains most of the first lines; of those, the one that gives most columns."""
    head = data[:_HEAD_BYTES]
    present = [separator for separator in _SEPARATORS if separator in head]
    first = head[: head.find(b"\n") + 1]
    may_be_spaced = b" " in first and not any(separator in first for separator in present)
    if len(present) < 2 and present != [ord("|")] and not may_be_spaced:
        return present[0] if present else ord(",")
    head = b"\n".join(head.split(b"\n", 4 * HEAD_ROWS)[: 4 * HEAD_ROWS])
    if may_be_spaced and _is_spaced(_split(head, _SPACE, len(head) == len(data))):
        return _SPACE

    def fit(separator: int) -> tuple[float, int, int]:
        block = _split(head, separator, len(head) == len(data))
        # Lines are counted rather than records, because a quoted cell may hold many.
        lines = np.diff(block.records[_LINE], append=block.lines)[block.records[_FILLED] > 0]
        counts = block.records[_COUNT, block.records[_FILLED] > 0]
        widths = np.bincount(counts, lines, minlength=3)[2:]
        fitting = (counts == widths.argmax() + 2) | ((counts > 1) & (counts <= counts[:1]))
        return lines[fitting].sum() / max(lines.sum(), 1), int(widths.max()), int(widths.argmax())

    best = max(present, key=fit, default=ord(","))
    return best if fit(best)[0] else ord(",")


def _is_spaced(block: _Block) -> bool:
    """Whether spaces split every line alike, into columns of which one holds numbers."""
    firsts, _, filled, _ = block.records[:, block.records[_FILLED] > 0]
    if len(filled) < 2 or filled[0] < 2 or (filled != filled[0]).any():
        return False
    columns = (block.cells[firsts[1:] + column] for column in range(filled[0]))
    return any(np.isfinite(plain_numbers(c, mark)).all() for c in columns for mark in ".,")
