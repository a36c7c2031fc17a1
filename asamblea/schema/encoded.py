"""What encoding gives: the matrix, and a tally of what was missing or unseen."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Floats


class Unseen(NamedTuple):
    """The cells of one column that hold a category which training never saw."""

    cells: int
    first: str  # the first such value, and its place


class Encoded(NamedTuple):
    matrix: Floats
    missing: int  # cells
    strangers: Mapping[str, Unseen]  # by column

    @property
    def warnings(self) -> list[str]:
        return describe_unseen(self.strangers) if self.strangers else []

    @classmethod
    def join(cls, blocks: Sequence["Encoded"]) -> "Encoded":
        """Consecutive blocks of rows as one."""
        matrix = np.concatenate([block.matrix for block in blocks])
        missing = sum(block.missing for block in blocks)
        return cls(matrix, missing, add_unseen(block.strangers for block in blocks))


def add_unseen(tallies: Iterable[Mapping[str, Unseen]]) -> dict[str, Unseen]:
    total: dict[str, Unseen] = {}
    for tally in tallies:
        for name, found in tally.items():
            before = total.get(name, Unseen(0, found.first))
            total[name] = Unseen(before.cells + found.cells, before.first)
    return total


def describe_unseen(tally: Mapping[str, Unseen]) -> list[str]:
    return [
        f"Feature {name!r} has an unseen category in {found.cells:,} "
        f"{'row' if found.cells == 1 else 'rows'}, counted as unknown; the first is {found.first}."
        for name, found in tally.items()
    ]
