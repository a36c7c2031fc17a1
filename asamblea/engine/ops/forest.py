"""The ops of trees. Each batch is walked or swept, whichever costs less, with the same result."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import is_
from threading import Lock

import numpy as np

from ...arrays import Array, Floats, release_freed_memory
from ..node import NodeUse, Op, Step
from . import binned_trees, tree_sweep, trees
from .tree_sweep import ROWS
from .tree_traversal import walking

# The walk states its cost in steps, with a margin. This is the time of one, on the sweep's scale.
_STEP_NANOSECONDS = 0.38
_MANY_ENTRIES, _MANY_BYTES = 1 << 17, 1 << 20


def _fuse(uses: Sequence[NodeUse], width: int) -> Step:
    if _is_one_large_forest_twice(uses):
        return _fuse_halves(uses, width)
    walk, costs = walking(uses, width), tree_sweep.costs(uses)
    fewest = costs and _fewest_rows(walk.cost, *costs)
    if not costs or not fewest:
        return walk
    building = Lock()  # or every thread of the first batch would build a layout of its own

    @cache
    def layout() -> tuple[Array, ...]:
        """Single rows never need it. Building it takes several times the memory that it keeps."""
        arrays = tree_sweep.lay_out(uses, width)
        if sum(array.nbytes for array in arrays) > _MANY_BYTES:
            release_freed_memory()
        return arrays

    def dividing(divisor: float) -> Callable[[Floats], Floats]:
        assert walk.dividing
        run_walk = walk.dividing(divisor)

        def run(matrix: Floats) -> Floats:
            rows = len(matrix)
            if rows < fewest:
                if not rows:  # A server warms a model with an empty batch.
                    _load_sweep()
                return run_walk(matrix)
            with building:
                arrays = layout()
            out = np.empty((rows, width))
            tree_sweep.sweep(matrix, arrays, divisor, out)
            return out

        return run

    block, row = costs
    return Step(dividing(1.0), (block / ROWS + row) / _STEP_NANOSECONDS, dividing, 4 * ROWS)


def _is_one_large_forest_twice(uses: Sequence[NodeUse]) -> bool:
    """As when members' votes and scores are asked for together. The terms of a sum stay as one."""
    splits, half = [use.node.arrays["threshold"] for use in uses], len(uses) // 2
    return (
        sum(map(len, splits)) > _MANY_ENTRIES
        and len({use.offset for use in uses}) == len(uses) == 2 * half
        and all(map(is_, splits[:half], splits[half:]))
    )


def _fuse_halves(uses: Sequence[NodeUse], width: int) -> Step:
    """Each half then shares the layout that the model's other programs have, and takes no more."""
    half = len(uses) // 2
    cut = uses[half].offset
    first = _fuse(uses[:half], cut)
    second = _fuse([use._replace(offset=use.offset - cut) for use in uses[half:]], width - cut)
    return Step(
        lambda matrix: np.hstack([first.run(matrix), second.run(matrix)]),
        first.cost + second.cost,
        rows=max(first.rows, second.rows),
    )


def _fewest_rows(steps: float, block: float, row: float) -> int | None:
    """The smallest batch for which the sweep is quicker than the walk, if there is one."""
    saved = steps * _STEP_NANOSECONDS - row
    return max(2, int(block / saved) + 1) if saved * ROWS > block else None


@cache
def _load_sweep() -> None:
    leaf = trees.trees([trees.Tree([-1], [-1], [0], [0.0], [0], [0.0])], float32=False)
    layout = tree_sweep.lay_out([NodeUse(leaf, np.arange(1), 0, 1.0)], 1)
    tree_sweep.sweep(np.zeros((1, 1)), layout, 1.0, np.empty((1, 1)))


def _fuse_binned(uses: Sequence[NodeUse], width: int) -> Step:
    return _fuse([use._replace(node=binned_trees.as_ranges(use.node)) for use in uses], width)


TREES = Op(trees.validate, _fuse, additive=True)
BINNED = Op(binned_trees.validate, _fuse_binned)
