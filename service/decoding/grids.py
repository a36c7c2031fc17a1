"""Rows of numbers, read straight from JSON into a matrix without making Python objects.

A program spells every row alike, so the text between two numbers (a comma, a key, the end of a
row) repeats. It is learned from the first row, and every later row must match it byte for byte.
Anything else (a ragged row, text, another key order) gives None, and is left to the general
parsers and the schema, which know how to say what is wrong.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic_core import from_json

from ...arrays import Array, Floats
from ...engine.jit import inline, jit
from .numerals import DECLINED, U, byte_at, read_number, word_at

_LONGEST_ROW = 1 << 18
_NULL = int.from_bytes(b"null", "little")

_PARTS = {
    b"space": rb"[ \t\r\n]*+",
    b"cell": rb"(?:[-0-9][-+.0-9eE]*+|null)",
    b"key": rb'"(?:[^"\\]++|\\.)*+"',
}
_PARTS[b"pair"] = rb"%(key)s%(space)s:%(space)s%(cell)s" % _PARTS
_PARTS[b"list"] = rb"\[%(space)s%(cell)s(?:%(space)s,%(space)s%(cell)s)*+%(space)s\]" % _PARTS
_PARTS[b"object"] = rb"\{%(space)s%(pair)s(?:%(space)s,%(space)s%(pair)s)*+%(space)s\}" % _PARTS
_FIRST_ROW = re.compile(
    rb"\[%(space)s(%(list)s|%(object)s|%(cell)s)(%(space)s,%(space)s)?" % _PARTS, re.DOTALL
)
_GAP = re.compile(rb'((?:[^-0-9n"]++|%(key)s)*+)%(cell)s?' % _PARTS, re.DOTALL)
_END = re.compile(rb"%(space)s\]" % _PARTS)


@dataclass(frozen=True, slots=True)
class Records:
    """Objects that all have the same keys, and only numbers."""

    names: tuple[str, ...]
    matrix: Floats

    def __len__(self) -> int:
        return len(self.matrix)


def read_json_grid(body: bytes, start: int, room: Floats) -> tuple[Floats | Records, int] | None:
    """The array of numbers, lists or objects at `start`, stored in `room`, and where it ends."""
    first = _FIRST_ROW.match(body, start, start + _LONGEST_ROW)
    if first is None:
        return None
    opening, *between, closing = _gaps_of(first[1])
    gaps = _pack((*between, closing + (first[2] or b",") + opening))
    count, stop = _scan(np.frombuffer(body, np.uint8), first.start(1) + len(opening), *gaps, room)
    end = _END.match(body, stop + len(closing), stop + _LONGEST_ROW)
    if not count or count % (len(between) + 1) or not end or not body.startswith(closing, stop):
        return None
    if not opening:
        return room[:count], end.end()
    matrix = room[:count].reshape(-1, len(between) + 1)
    if opening.startswith(b"["):
        return matrix, end.end()
    try:
        names = tuple(from_json(first[1]))
    except ValueError:
        return None
    return (Records(names, matrix), end.end()) if len(names) == matrix.shape[1] else None


def _gaps_of(row: bytes) -> list[bytes]:
    """The text before, between and after a row's cells."""
    gaps: list[bytes] = _GAP.findall(row)
    return gaps[:-1] if row[-1] in b"]}" else gaps


@lru_cache(maxsize=16)
def _pack(gaps: tuple[bytes, ...]) -> tuple[Array, Array]:
    """The gaps end to end, with room to read a whole word past the last, and their bounds."""
    text = np.frombuffer(b"".join(gaps) + bytes(8), np.uint8)
    return text, np.cumsum([0, *map(len, gaps)], dtype=U)


@jit
def _scan(text: Array, start: int, gaps: Array, bounds: Array, room: Floats) -> tuple[int, int]:
    """Reads cell, gap, cell... for as long as it can. Gives the count, and the last cell's end."""
    at = stop = U(start)
    count = column = U(0)
    width = U(bounds.size - 1)
    while count < U(room.size):
        value, end = read_number(text, at)
        if end == U(DECLINED):
            if not _holds_null(text, at):
                break
            value, end = np.nan, at + U(4)
        room[count] = value
        count += U(1)
        stop = end
        length = bounds[column + U(1)] - bounds[column]
        if not _matches(text, end, gaps, bounds[column], length):
            break
        at = end + length
        column += U(1)
        if column == width:
            column = U(0)
    return np.int64(count), np.int64(stop)  # type: ignore[return-value]


@inline
def _holds_null(text: Array, at: U) -> bool:
    letters = U(0)
    for place in range(4):
        letters |= byte_at(text, at + U(place)) << U(8 * place)
    return bool(letters == U(_NULL))


@inline
def _matches(text: Array, at: U, gaps: Array, gap: U, length: U) -> bool:
    if at + length + U(8) > U(text.size):  # too near the end to read whole words
        for place in range(length):
            if at + U(place) >= U(text.size) or text[at + U(place)] != gaps[gap + U(place)]:
                return False
        return True
    while length > U(8):
        if word_at(text, at) != word_at(gaps, gap):
            return False
        at, gap, length = at + U(8), gap + U(8), length - U(8)
    return bool((word_at(text, at) ^ word_at(gaps, gap)) << (U(64) - U(8) * length) == U(0))
