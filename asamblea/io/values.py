"""Missing markers, numbers and spellings, as far as they need no schema.

The readers use these to tell a row from a header or a total, and the schema builds on them.
"""

import math
import numbers
import re
import unicodedata
from datetime import timedelta
from decimal import Decimal
from typing import Literal

import numpy as np

DecimalMark = Literal[".", ","]

# A model stores no cell, word, bin or example that fewer rows share, for it could identify one.
ANONYMOUS_ROWS = 5

MISSING_MARKERS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a", "nan", "nat", "null", "none", "<na>"}
    | {"\\n", "#n/a", "#div/0!", "#null!", "#num!", "#ref!", "#value!", "#name?", "0000-00-00"}
    | {"#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#getting_data"}
)

_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_CURRENCY = "[$€£¥₹]"
_DECORATED = re.compile(
    rf"([-+]?){_CURRENCY}? ?([-+]?)([0-9.,][0-9.,' ]*(?:e[-+]?[0-9]+)?) ?(?:{_CURRENCY}|(%))?(-?)"
)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
PLAIN_SIGNS = _NARROW | str.maketrans("−’", "-'")
LONGEST_NUMBER = 400


def _digits_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{grouping}' ][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:[{grouping}][0-9]{{2}})+[{grouping}][0-9]{{3}}"
    return re.compile(
        rf"({thousands}|{lakhs}|[0-9]+|(?=[{mark}][0-9]))(?:[{mark}]([0-9]*))?(?:e([-+]?[0-9]+))?"
    )


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
_UNGROUP = str.maketrans("", "", ".,' ")


def plain(value: object) -> object:
    """A library's scalar as a built-in one: None for any null, and seconds for a duration."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64 | timedelta):
        value = value / (
            timedelta(seconds=1) if isinstance(value, timedelta) else np.timedelta64(1, "s")
        )
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | str):
        return value
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)  # a long code keeps all its digits
    if isinstance(value, numbers.Real | Decimal):
        return None if math.isnan(value) else float(value)
    kind = type(value).__name__  # pandas is not imported; an Interval is a bin of `pandas.cut`
    return None if kind in ("NAType", "NaTType") else str(value) if kind == "Interval" else value


def tidy(text: str) -> str:
    """The text without stray spaces, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(value: object) -> str:
    """The key under which spellings of one value meet: `Yes` and ` YES `; 6, `6` and `6.0`."""
    if isinstance(value, str):
        key = tidy(value if value.isascii() else value.translate(_NARROW)).casefold()
        if key.endswith(".") and key[-2:-1].isalpha():
            return key[:-1]
        whole = _WHOLE_WITH_ZEROS.fullmatch(key)
        return whole[1] if whole else key
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower()


def parse_number(text: str, mark: DecimalMark) -> float | None:
    """The number that the text spells with this decimal mark, or None.

    Thousands marks, a currency sign, a percent sign (a hundredth, as in a spreadsheet) and an
    accountant's negatives are understood.
    """
    text = " ".join(text.split()).translate(PLAIN_SIGNS).lower()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if text.lstrip("+-") in ("inf", "infinity"):
        return -math.inf if text.startswith("-") else math.inf
    parts = _DECORATED.fullmatch(text) if len(text) <= LONGEST_NUMBER else None
    if parts is None:
        return None
    sign = parts[1] + parts[2] + parts[5]
    digits = _DIGITS[mark].fullmatch(parts[3].rstrip())
    if digits is None or len(sign) > 1:
        return None
    exponent = int(digits[3] or 0) - (2 if parts[4] else 0)
    return float(f"{sign}0{digits[1].translate(_UNGROUP)}.{digits[2] or 0}e{exponent}")
