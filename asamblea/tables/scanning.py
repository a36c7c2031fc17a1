"""Kernels over the bytes of delimited text. They hold no lock, so blocks run side by side."""

from typing import Any

import numpy as np

from ..arrays import Array, Floats, Ints
from ..engine.jit import inline, jit

_QUOTE, _SPACE, _CR, _LF, _PLUS, _MINUS, _ZERO, _E = b'" \r\n+-0e'
_POWERS = 10.0 ** np.arange(23)  # the powers of ten that a float64 holds exactly


@inline
def _count_breaks(data: Array, separator: int) -> tuple[int, int]:
    separators = newlines = 0
    for byte in data:
        separators += byte == separator
        newlines += (byte == _LF) | (byte == _CR)
    return separators, newlines


@inline
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _LF) | (byte == _CR)


@inline
def _is_line_end(data: Array, at: int) -> bool:
    """True at the last byte of LF, CRLF or CR."""
    if data[at] == _CR:
        return bool(at + 1 == data.size or data[at + 1] != _LF)
    return bool(data[at] == _LF)


@inline
def _closing_quote(data: Array, at: int) -> tuple[int, int, bool]:
    """Where the quoted text that starts here ends, its line ends, and if it doubles a quote."""
    newlines, doubled = 0, False
    while at < data.size:
        if data[at] == _QUOTE:
            if at + 1 == data.size or data[at + 1] != _QUOTE:
                break
            doubled = True
            at += 1
        newlines += _is_line_end(data, at)
        at += 1
    return at, newlines, doubled


@inline
def _undouble(text: Array, start: int, end: int) -> int:
    out = at = start
    while at < end:
        text[out] = text[at]
        at += 2 if text[at] == _QUOTE else 1
        out += 1
    return out


@jit
def split_records(data: Array, separator: int, final: bool) -> tuple[Any, ...]:
    """Find every cell of every complete record.

    Gives the text with doubled quotes undone; each cell's start and end; for each record its
    first cell, its cell count, the count up to its last non-blank cell, and its line from 0; the
    bytes and lines consumed; and the line of a quote that is never closed, or -1.
    """
    size = data.size
    separators, newlines = _count_breaks(data, separator)
    spans = np.empty((2, separators + newlines + 1), np.int32)
    records = np.empty((4, newlines + 1), np.int32)
    text = np.empty(size, np.uint8)
    for at in range(size):
        text[at] = data[at]
    cell = record = at = line = consumed = lines = 0
    broken = -1
    while at < size and broken < 0:
        first, filled = cell, 0
        while True:
            start = at
            while at < size and data[np.uint64(at)] == _SPACE:
                at += 1
            lead, end = at, -1
            if at < size and data[np.uint64(at)] == _QUOTE:
                close, inside, doubled = _closing_quote(data, at + 1)
                after = close + 1
                while after < size and data[after] == _SPACE:
                    after += 1
                ends_cell = after >= size or _ends_cell(data[after], separator)
                if close < size and ends_cell:
                    start = lead = at + 1
                    end = _undouble(text, start, close) if doubled else close
                    at = after
                    line += inside
                elif close == size and not final:
                    at = size
                elif close == size or inside:
                    broken = line
            if end < 0:
                while at < size and not _ends_cell(data[np.uint64(at)], separator):
                    at += 1
                end = at
            spans[0, np.uint64(cell)], spans[1, np.uint64(cell)] = start, end
            cell += 1
            if end > lead:
                filled = cell - first
            if at == size or data[np.uint64(at)] != separator:
                break
            at += 1
        if at < size and not _is_line_end(data, at):
            at += 1
        if not final and (at == size or (at + 1 == size and data[at] == _CR)):
            break
        records[0, record], records[1, record] = first, cell - first
        records[2, record], records[3, record] = filled, lines
        record += 1
        at += 1
        line += 1
        consumed, lines = at, line
    return text, spans, records[:, :record], consumed, lines, broken


@inline
def _halves(value: float) -> tuple[float, float]:
    spread = value * 134217729.0
    high = spread - (spread - value)
    return high, value - high


@inline
def _divide_exactly(digits: np.uint64, power: float) -> float:
    """The nearest float to digits / power for up to 19 digits, or infinity too near a tie."""
    high = np.float64(digits)
    low = np.float64(np.int64(digits - np.uint64(high)))
    quotient = high / power
    product = quotient * power
    a, b = _halves(quotient)
    c, d = _halves(power)
    rounding = ((a * c - product) + a * d + b * c) + b * d  # Dekker's exact product
    correction = (((high - product) - rounding) + low) / power
    result = quotient + correction * (1 + 1e-9)
    return float(result) if result == quotient + correction * (1 - 1e-9) else np.inf


@jit
def read_plain_numbers(
    text: Array, starts: Array, ends: Array, firsts: Array, columns: Ints, marks: Ints, out: Floats
) -> None:
    """Read cell firsts[row] + columns[j] into out[row, j], where its decimal mark is not 0.

    Only digits with a sign, one decimal mark and an exponent are read, exactly as `float` would.
    A blank gives NaN. Anything else gives infinity, which leaves it to the full rules for cells.
    """
    one, ten = np.uint64(1), np.uint64(10)
    for row in range(firsts.size):
        for j in range(columns.size):
            if marks[j] == 0:
                continue
            cell = np.uint64(firsts[row] + columns[j])
            at, end = np.uint64(starts[cell]), np.uint64(ends[cell])
            while at < end and text[at] == _SPACE:
                at += one
            if at == end:
                out[row, j] = np.nan
                continue
            sign = -1.0 if text[at] == _MINUS else 1.0
            if text[at] == _MINUS or text[at] == _PLUS:
                at += one
            digits, count, significant, point = np.uint64(0), 0, 0, -1
            while at < end:
                digit = np.uint64(text[at]) - np.uint64(_ZERO)
                if digit < ten:
                    digits = digits * ten + digit
                    count += 1
                    significant += (significant > 0) | (digit > 0)
                elif text[at] == marks[j] and point < 0:
                    point = count
                else:
                    break
                at += one
            exponent = 0 if point < 0 else point - count
            if np.uint64(2) < end - at < np.uint64(6) and text[at] | 32 == _E:
                stop, power = at + np.uint64(2), 0
                while stop < end and _ZERO <= text[stop] < _ZERO + 10:
                    power = power * 10 + np.int64(text[stop]) - _ZERO
                    stop += one
                if text[at + one] == _MINUS or text[at + one] == _PLUS:
                    exponent += -power if text[at + one] == _MINUS else power
                    at = stop
            if at < end or not 0 < count < 40 or significant > 19 or abs(exponent) > 22:
                value = np.inf
            elif digits > np.uint64(2**53):
                value = _divide_exactly(digits, _POWERS[-exponent]) if exponent <= 0 else np.inf
            elif exponent < 0:
                value = float(digits) / _POWERS[-exponent]
            else:
                value = float(digits) * _POWERS[exponent]
            out[row, j] = sign * value


@jit
def code_texts(text: Array, starts: Array, ends: Array) -> tuple[Ints, Ints]:
    """The row in which each distinct text first appears, and each row's index among them."""
    size = 16
    while size < 2 * starts.size:
        size *= 2
    table = np.zeros(size, np.int32)
    firsts = np.empty(starts.size, np.int64)
    codes = np.empty(starts.size, np.int64)
    found = 0
    for row in range(starts.size):
        start, length = starts[row], ends[row] - starts[row]
        hashed = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for offset in range(length):
            hashed = (hashed ^ np.uint64(text[np.uint64(start + offset)])) * np.uint64(
                0x100000001B3
            )
        slot = np.int64((hashed ^ (hashed >> np.uint64(29))) & np.uint64(size - 1))
        while table[slot]:
            other = firsts[table[slot] - 1]
            if ends[other] - starts[other] == length:
                differs = 0
                for offset in range(length):
                    differs |= (
                        text[np.uint64(start + offset)] ^ text[np.uint64(starts[other] + offset)]
                    )
                if not differs:
                    break
            slot = (slot + 1) & (size - 1)
        if not table[slot]:
            firsts[found] = row
            found += 1
            table[slot] = found
        codes[row] = table[slot] - 1
    return firsts[:found], codes
