"""Columns that are read by their words: free text, and lists of choices."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ...io.table import Cells, counted
from ...io.values import ANONYMOUS_ROWS, MISSING_MARKERS, fold
from ...schema.columns import MOST_WORDS_A_TEXT, Column
from ...schema.parsing import STEM, UNSPACED, spell, split_words
from .identifiers import unread_dates

_MOST_WORDS = 10_000
_MOST_COUNTED = 100_000  # different texts
_FEW_VALUES, _MOST_CHOICES = 16, 200
_SPACED_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_NAMES = re.compile(r"(name|address|(?<![a-z])id)s?$", re.IGNORECASE)


def is_text(name: str, distinct: Sequence[object], rows: int) -> bool:
    """Whether a column of many different strings holds prose or choices, and not names or keys."""
    values = [value for value in distinct if isinstance(value, str) and value]
    if len(values) <= _FEW_VALUES:
        return False
    if _list_separator(values):
        return True
    texts = [_SPACED_WORD.findall(value[:1000]) for value in values[:: len(values) // 300 + 1]]
    lengths = np.array(list(map(len, texts)))
    # People, places and firms have short names, whose words all start with a capital.
    worded = np.mean([any(w[0].isalpha() and not w[0].isupper() for w in text) for text in texts])
    is_prose = worded >= 0.1 and np.mean(lengths >= 4) >= 0.1 and not _NAMES.search(name)
    return bool(is_prose or lengths.mean() >= 8) and rows < 20 * len(values)


def _list_separator(values: Sequence[str]) -> str:
    """The separator under which the values are many combinations of a few choices, if any."""
    sample = values[:: len(values) // 2000 + 1]
    for separator in ";|,":
        if 2 * sum(separator in value for value in sample) >= len(sample):
            lists = [split_words(value, separator) for value in sample]
            choices = len(set().union(*lists))
            if choices <= min(_MOST_CHOICES, 2 * len(sample) / 3):
                return separator
    return ""


def describe_text(cells: Cells, column: Column) -> tuple[Column, int, str | None]:
    """The column with its words, its filled rows, and any reason to leave it out."""
    absent = MISSING_MARKERS.union(column.missing)
    spelt = ((spell(value), count) for value, count in counted(cells) if value is not None)
    texts = [(text, count) for text, count in spelt if fold(text[:99]) not in absent]
    if not texts:
        return column, 0, None
    separator = _list_separator([text for text, _ in texts])
    sample = texts[:: len(texts) // _MOST_COUNTED + 1]
    rows, length = _count_words(sample, lambda text: split_words(text, separator))
    if separator:
        reason, length = f"lists of {len(rows):,} choices", len(rows)
    else:
        whole = {word for word, count in rows.items() if count >= ANONYMOUS_ROWS}
        rows, length = _count_words(
            sample, lambda text: {w if w in whole else w[:STEM] for w in split_words(text, "")}
        )
        reason = "text, read by its words"
    # Not even a rarer word's hash is stored: the rare words of one row get equal weights, which
    # would confirm a guessed name and show its target.
    common = [word for word, count in rows.items() if count >= ANONYMOUS_ROWS]
    words = sorted(common, key=lambda word: (-rows[word], word))[:_MOST_WORDS]
    if not words:
        return column, 0, f"free text, with no word in {ANONYMOUS_ROWS} rows"
    fields = {
        "kind": "text",
        "reason": reason,
        "remarks": tuple(filter(None, [unread_dates([text for text, _ in texts[:100]])])),
        "words": tuple(words),
        "separator": separator,
        "length": max(2, min(length, len(words), MOST_WORDS_A_TEXT)),
        "example": (separator or " ").join(words[:3]),
    }
    return column.model_copy(update=fields), sum(count for _, count in texts), None


def _count_words(
    texts: Sequence[tuple[str, int]], split: Callable[[str], Collection[str]]
) -> tuple[Counter[str], int]:
    """How many rows have each word, and a number of words that nearly every text stays below."""
    rows, lengths = Counter[str](), []
    for text, count in texts:
        found = split(text)
        rows.update(found if count == 1 else dict.fromkeys(found, count))
        lengths.append(len(found))
    return rows, int(1.5 * np.quantile(lengths, 0.99)) + 4
