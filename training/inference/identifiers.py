"""Columns that name a row instead of describing it. A model could only memorise them."""

import re
from collections.abc import Sequence

import numpy as np

from ...arrays import Floats

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_WORDS = {"id", "uuid", "guid", "rowid", "unnamed"}
_ID_ENDINGS = {"key", "no", "nr", "number", "serial"}
_ID_NAMES = {"index", "idx", "row", "rownames", "rownum", "record", "obs"}
# customerid, but not a word such as paid or acid.
_JOINED_ID = re.compile(
    r"[a-z]{3,}(?<!pa|ac|lu|qu|gr|br|ov)(?<!hum|lip|rap|sol|val|rig|ero|yro|dro)id"
)
_FEW_ROWS_A_VALUE = 3


def numbering_reason(name: str, values: Floats) -> str | None:
    """Why a number column is a row ID, if it is one. `values` has no NaN."""
    rows = len(values)
    if rows < 5 or (values[:100] % 1).any():
        return None
    named = _is_id_name(name)
    steps = np.diff(values)
    running = rows >= 20 and max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.9
    dense = rows >= 50 and rows - 1 <= np.ptp(values) < 2 * rows
    if not (named or running or dense) or (values % 1).any():
        return None
    count = len(np.unique(values))
    if rows >= _FEW_ROWS_A_VALUE * count or (values.min() >= 1800 and "year" in name.lower()):
        return None
    if (
        np.isin(values % 100, range(1, 13)).all()
        and 190_000 < values.min() < values.max() < 210_000
    ):
        return None  # months, such as 202104
    if running or (dense and count == rows):
        return "a row ID: it numbers the rows"
    return _named_id(count, rows) if named else None


def text_reason(name: str, values: Sequence[str], filled: int, rows: int) -> str | None:
    """Why a text column is an ID or free text, if it is. `values` are its distinct ones."""
    count, sample = len(values), values[:: len(values) // 200 + 1]
    words = np.array([len(value.split()) for value in sample])
    sentences = np.mean((words >= 4) & [value.endswith((".", "!", "?")) for value in sample])
    sparse = 2 * filled < rows or filled < 10 * count
    if count > 2 and sparse and (sentences > 0.5 or words.mean() >= 8):
        return f"free text: {count:,} different sentences"
    if _is_id_name(name) and 5 <= filled < _FEW_ROWS_A_VALUE * count:
        return _named_id(count, filled)
    if (count > 20 and 2 * count > filled) or count == filled >= 10:
        what = "free text or a name" if words.mean() > 1.5 else "an ID"
        return f"{what}: {count:,} different values in {filled:,} rows"
    return None


def _named_id(count: int, rows: int) -> str:
    return f"an ID: named like one, with {count:,} different values in {rows:,} rows"


def _is_id_name(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)] or ["id" if name == "#" else ""]
    ending = words[-1] in _ID_ENDINGS and not name[-1].isdigit()  # NO2 is a gas
    named = _ID_WORDS & set(words) or _JOINED_ID.fullmatch(words[-1])
    return bool(named) or ending or "".join(words) in _ID_NAMES
