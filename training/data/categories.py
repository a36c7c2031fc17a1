"""Which spellings are one category, and which look like missing values but are real ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from scipy.special import chdtrc

from ...arrays import Ints
from ...io.table import Cells, counted, distinct, plain_numbers
from ...io.values import MISSING_MARKERS, fold, plain, tidy
from ...schema.parsing import TRUTH, parse_quantity, show

# The values of --type that settle whether spellings which differ in case stay apart.
CASES = {"exact-category": True, "merged-category": False}

_SHORT_CODE = re.compile(r"[a-z]{2}|[A-Z]{2,5}")
_ANSWERS = {"no", "yes", "si", "ok", "ko", "on", "off"}
_CHANCE = 1e-4  # that spellings of one value seem to differ
_MOST_BINS = 12
_MERGES_SHOWN = 12

# Each folded value's spellings, with their numbers of rows.
Spellings = dict[str, Counter[Any]]


def find_spellings(cells: Cells, markers: Collection[str]) -> Spellings:
    """The spellings of every value that is not missing."""
    groups: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for value, count in counted(cells):
        if value is not None:
            groups[fold(value)][_spelling(value)] += count
    real = [key for key in groups if key not in MISSING_MARKERS]
    kept = set(real)
    if not all(key.lstrip("-").replace(".", "", 1).isdecimal() for key in real):
        kept.add("none")  # an answer among others
    if "none" in kept and not set(real) <= _ANSWERS:
        # `NA` is North America among other codes. No program writes a missing value as `Na`, `Nan`
        # or `Nat`, so those are sodium or names.
        codes_alike = sum(bool(_SHORT_CODE.fullmatch(str(_commonest(groups[k])))) for k in real)
        kept.update({"na"} if 2 * codes_alike > len(real) else ())
        for key in groups.keys() & {"na", "nan", "nat"}:
            if key not in kept and (count := groups[key][key.title()]):
                groups[key] = Counter({key.title(): count})
                kept.add(key)
    kept.update({"-"} if "+" in kept else ())
    return {key: found for key, found in groups.items() if key in kept and key not in markers}


def count_categories(spellings: Spellings, apart: bool = False) -> tuple[dict[Any, int], list[str]]:
    """Each category's rows, and any remark on spellings that were merged or kept apart.

    A category is a value's commonest spelling, or with `apart`, each that differs in case.
    """
    rows: dict[Any, int] = {}
    lists = []
    for key, found in spellings.items():
        varies = _differs_in_case(key, found)
        rows.update(found if apart and varies else {_commonest(found): found.total()})
        if varies:
            lists.append(
                (" and " if apart else " = ").join(show(x) for x, _ in found.most_common())
            )
    if len(lists) > _MERGES_SHOWN:
        lists[_MERGES_SHOWN:] = [f"{len(lists) - _MERGES_SHOWN:,} more"]
    what, other = ("kept apart", "merged") if apart else ("merged", "exact")
    remark = f"spellings {what}: {', '.join(lists)} (--type COL={other}-category undoes that)"
    return rows, [remark] if lists else []


def in_several_cases(spellings: Spellings) -> Spellings:
    return {key: found for key, found in spellings.items() if _differs_in_case(key, found)}


def are_codes(spellings: Spellings, shortest_word: int) -> bool:
    """Whether the case of some value may be its meaning, as in `hId`, or `Aa` for a short one."""
    return any(
        (len(key) < shortest_word and key not in TRUTH and key not in _ANSWERS)
        or any(re.match("[a-z]+[A-Z]", str(text)) for text in found)
        for key, found in spellings.items()
    )


def told_apart(cells: Cells, spellings: Spellings, others: Iterable[Cells]) -> bool:
    """Whether another column differs between the spellings of a value, by a chi-squared test."""
    values, codes = distinct(cells)
    index = {text: at for at, text in enumerate(x for found in spellings.values() for x in found)}
    spelt = np.array([index.get(_spelling(plain(value)), -1) for value in values])[codes]
    rows = spelt >= 0
    starts = np.cumsum([len(found) for found in spellings.values()])[:-1]
    chances = []
    for other in others:
        counts = np.zeros((len(index), _MOST_BINS))
        np.add.at(counts, (spelt[rows], _bins(other[rows])), 1)
        for part in np.split(counts, starts):
            part = part[part.sum(axis=1) >= 5]
            part = part[:, part.sum(axis=0) >= 5]
            if min(part.shape) > 1 and part.sum(axis=1).all():
                expected = np.outer(part.sum(axis=1), part.sum(axis=0)) / part.sum()
                freedom = (part.shape[0] - 1) * (part.shape[1] - 1)
                chances.append(chdtrc(freedom, ((part - expected) ** 2 / expected).sum()))
    return bool(chances) and min(chances) * len(chances) < _CHANCE


def _bins(cells: Cells) -> Ints:
    """Each cell's quartile, or its rank among the commonest values."""
    values, codes = distinct(cells)
    numbers = plain_numbers(cells, ".")
    if np.isfinite(numbers).mean() < 0.5:  # perhaps numbers as text, or with decimal commas
        found = [parse_quantity(str(value).replace(",", "."), ".") for value in values]
        numbers = np.array([one.number if one else np.nan for one in found])[codes]
    if len(values) > _MOST_BINS and (known := np.isfinite(numbers)).mean() >= 0.5:
        return np.searchsorted(np.quantile(numbers[known], [0.25, 0.5, 0.75]), numbers)
    ranks: Ints = np.argsort(np.argsort(-np.bincount(codes)))[codes]
    return np.minimum(ranks, _MOST_BINS - 1)


def _spelling(value: object) -> Any:
    return value if isinstance(value, int | float) else tidy(str(value))


def _commonest(found: Counter[Any]) -> Any:
    return min(found, key=lambda value: (-found[value], str(value)))


def _differs_in_case(key: str, found: Counter[Any]) -> bool:
    """Spellings of one number, such as `6` and `6.0`, do not count."""
    return len(found) > 1 and key != key.upper() and all(isinstance(x, str) for x in found)
