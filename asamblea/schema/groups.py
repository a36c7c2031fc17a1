"""Which rows belong to one entity."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Ints
from ..tables import Cells, distinct
from .cells import fold, plain


def group_codes(columns: Sequence[Cells]) -> Ints:
    """Codes for these columns end to end. A row without a group is a group of its own."""
    known: dict[str, int] = {}
    parts = []
    for cells in columns:
        values, codes = distinct(cells)
        keys = ["" if value is None else fold(value) for value in map(plain, values)]
        lookup = [known.setdefault(key, len(known)) if key else -1 for key in keys]
        parts.append(np.array(lookup, np.int64)[codes])
    joined = np.concatenate(parts)
    joined[joined < 0] = len(known) + np.arange(np.count_nonzero(joined < 0))
    return joined
