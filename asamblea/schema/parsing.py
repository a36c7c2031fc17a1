"""What one cell means. Training, the command line and HTTP all read cells by these rules."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..io.values import LONGEST_NUMBER, PLAIN_SIGNS, DecimalMark, fold, parse_number, plain

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
TRUTH |= {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0}

_QUANTITY = re.compile(
    r"([<>≤≥]?)=? ?(-?)([^0-9<>+-]{0,5}?) ?([-+]?\.?[0-9](?:[0-9.,' ]*[0-9])?)(\+?)"
    r" ?([^0-9.,:+-][^0-9]{0,15}[23]?)?"
)
_DURATION = re.compile(r"(?:([0-9]{1,6}):)?([0-9]{1,6}):([0-5][0-9](?:[.,][0-9]+)?)")
BARE, DURATION = "#", "#:#"  # the units of a number alone, and of `31:08`

# A word that is too rare to be stored is read as this many of its first letters, if those are.
STEM = 5

# Chinese and Japanese have no spaces, so each of their characters is a word. Python's `\w` lacks
# combining accents and the vowel signs of Indic scripts.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
_LONGEST_TEXT = 20_000  # characters; the rest is not read


class CellError(ValueError):
    """Why a cell cannot be read. Whoever knows its row and column reports it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.remedy = remedy  # as in `AsambleaError`
        self.row = 0  # counted from 0, among the cells that were being read


def spell(value: object) -> str:
    """A label or a cell as text, with booleans as JSON has them."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Quantity(NamedTuple):
    number: float
    unit: str  # with `#` for the number, as in `# kg`
    is_bound: bool = False


def parse_quantity(text: str, mark: DecimalMark) -> Quantity | None:
    """A number with a unit or a bound, such as `74 bhp`, `R$ 74.20`, `31:08` or `<0.5`, or None.

    A bound is read as a thousandth beyond its limit, so that it stays apart from the limit itself.
    """
    if len(text) > LONGEST_NUMBER:
        return None
    text = " ".join(text.split()).translate(PLAIN_SIGNS)
    if time := _DURATION.fullmatch(text):
        minutes = int(time[1] or 0) * 60 + int(time[2])
        return Quantity(minutes * 60 + float(time[3].replace(",", ".")), DURATION)
    found = _QUANTITY.fullmatch(text)
    if found is None or (number := parse_number(found[2] + found[4], mark)) is None:
        number = parse_number(text, mark)
        return None if number is None else Quantity(number, BARE)
    after = found[6] or ""
    if after == "%":
        number, after = number / 100, ""
    if len(after) > 2 or not after.startswith("M"):  # MW is not mW
        after = after.casefold().removesuffix("s" if len(after) > 3 else "")
    if side := found[1] or found[5]:
        number += (abs(number) or 1) / (-1000 if side in "<≤" else 1000)
    return Quantity(number, f"{found[3].upper()} # {after}".strip(), bool(side))


def split_words(text: str, separator: str) -> list[str]:
    """Each different word once, in order and in lower case. A separator gives choices instead."""
    text = text[:_LONGEST_TEXT]
    if separator:
        found = [choice for choice in map(fold, text.split(separator)) if choice]
    elif text.isascii():
        found = _ASCII_WORD.findall(text.lower())
    else:
        found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return list(dict.fromkeys(found))


def show(value: object) -> str:
    """A user's value as a message quotes it: short, and on one line."""
    value = plain(value)
    if isinstance(value, list | tuple | np.ndarray):
        return "a list"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, int) and abs(value) > 10**40:
        return "an integer of over 40 digits"
    if value is None or isinstance(value, bool):
        return "null" if value is None else fold(value)
    # JSON's 7 may have come by way of a float.
    text = repr(value) if isinstance(value, str) else str(value).removesuffix(".0")
    return text if len(text) <= 60 else text[:57] + "..."


def show_all(values: Sequence[object], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + more
