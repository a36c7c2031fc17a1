"""Linear maps: the `affine` op, for linear members and network layers, and weighted sums."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Floats, Ints
from ...jit import inline, jit
from ..node import Node, NodeUse, Op, Packer, Step, calling, chain, columns, floats, ints
from ..simd import LANES, dots, gather, load, panels, store
from .elementwise import scale


def affine(weights: ArrayLike, bias: ArrayLike) -> Node:
    """x @ weights + bias, with weights as (input, output)."""
    weights = floats(weights)
    bias = floats(np.broadcast_to(floats(bias), weights.shape[1]))
    return Node("affine", arrays={"weights": weights, "bias": bias})


def constant(values: ArrayLike) -> Node:
    """The same row, whatever the input."""
    return chain(columns([]), affine(np.empty((0, len(floats(values)))), values))


def weighted_sum(
    nodes: Sequence[Node], weights: ArrayLike | None = None, divisor: float = 1.0
) -> Node:
    """Σ weight × output, in order, and then divided: an average rounds as scikit-learn's does."""
    weights = np.ones(len(nodes)) if weights is None else floats(weights)
    summed = Node("sum", arrays={"weights": weights}, children=tuple(nodes))
    return summed if divisor == 1 else chain(summed, scale(0.0, divisor))


def _validate(node: Node, inputs: int) -> int:
    outputs = len(node.array("bias", np.float64, None))
    node.array("weights", np.float64, inputs, outputs)
    return outputs


def _fuse(uses: Sequence[NodeUse], width: int) -> Step:
    """Nodes that read the same columns become one matrix, whose first row is their bias."""
    groups: dict[bytes, list[NodeUse]] = {}
    for use in uses:
        groups.setdefault(use.inputs.tobytes(), []).append(use)
    numbers, wires, blocks = Packer(np.float64), Packer(np.int64), []
    for group in groups.values():
        parts = [np.vstack([use.node.arrays["bias"], use.node.arrays["weights"]]) for use in group]
        targets = np.concatenate(
            [use.offset + np.arange(part.shape[1]) for use, part in zip(group, parts, strict=True)]
        )
        reads, start = group[0].inputs, numbers.add(panels(np.hstack(parts).T))
        blocks.append((start, wires.add(reads), len(reads), wires.add(targets), len(targets)))
    run = calling(_multiply, ints(blocks), numbers.packed(), wires.packed(), width=width)
    return Step(run, 0.08 * len(numbers) + 0.5 * len(wires))


@jit
def _multiply(matrix: Floats, plan: Ints, weights: Floats, wiring: Ints, out: Floats) -> None:
    for start, reads, inputs, writes, outputs in plan:
        sources, targets = wiring[reads : reads + inputs], wiring[writes : writes + outputs]
        values, sums = np.empty(inputs), np.empty(outputs + LANES)
        _multiply_block(matrix, sources, weights[start:], targets, values, sums, out)


@inline
def _multiply_block(
    matrix: Floats,
    sources: Ints,
    weights: Floats,
    targets: Ints,
    values: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    for row in range(len(matrix)):
        gather(matrix, row, sources, values)
        for first in range(0, len(targets), LANES):
            panel = first * (len(sources) + 1)
            store(sums, first, dots(weights, panel + LANES, values, load(weights, panel)))
        for place in range(len(targets)):
            out[row, np.uint64(targets[place])] = sums[place]


AFFINE = Op(_validate, _fuse)
