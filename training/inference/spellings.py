"""A column's categories: its spellings gathered, each group under its commonest one."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from ...schema.cells import MISSING_MARKERS, fold, plain, tidy
from ...tables import Cells, distinct

_TWO_LETTERS = re.compile(r"[A-Za-z]{2}")
_ANSWERS = {"no", "yes", "si", "ok", "ko", "on", "off"}


def count_categories(cells: Cells, markers: Collection[str]) -> dict[Any, int]:
    """Each category with its number of rows. Missing values are left out."""
    values, codes = distinct(cells)
    groups: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for value, count in zip(map(plain, values), np.bincount(codes).tolist(), strict=True):
        if value is not None:
            spelling = value if isinstance(value, int | float) else tidy(str(value))
            groups[fold(value)][spelling] += count
    real = [key for key in groups if key not in MISSING_MARKERS]
    kept = set(real)
    # `NA` is Namibia or North America among other codes, and `None` an answer among others.
    codes_alike = sum(bool(_TWO_LETTERS.fullmatch(key)) for key in real)
    if 2 * codes_alike >= len(real) > 0 and not kept <= _ANSWERS:
        kept.add("na")
    if not all(key.lstrip("-").replace(".", "", 1).isdecimal() for key in real):
        kept.add("none")
    kept.update({"-"} if "+" in kept else ())
    return {
        min(spellings, key=lambda value: (-spellings[value], str(value))): spellings.total()
        for key, spellings in groups.items()
        if key in kept and key not in markers
    }
