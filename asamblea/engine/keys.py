"""Floats as unsigned keys of the same order, which a walk compares without a branch.

Eight rows make a tile, laid out as (NaN lowest or highest, column, row).
"""

from typing import Any

from llvmlite import ir
from numba import types
from numpy import uint64

from ..arrays import Array, Floats
from .jit import inline, primitive

WALKS = 8
_FLOATS, _WORDS = ir.VectorType(ir.DoubleType(), WALKS), ir.VectorType(ir.IntType(64), WALKS)
_SIGN = 1 << 63
_HIGH_NAN = 0xFFF << 52  # the key of infinity, which no threshold reaches


@inline
def fill_tile(rows: Floats, first: int, step: int, reads: Array, tile: Array) -> None:
    """The keys of some columns of eight rows, or with a step of 0 of one row, eight times.

    The rows are read by address, so they must be in C order.
    """
    width, half = rows.shape[1], WALKS * len(reads)
    for slot in range(len(reads)):
        start = uint64(first * width) + reads[slot]
        _store(rows, start, step * width, tile, slot * WALKS, slot * WALKS + half)


@inline
def key_of(values: Floats, index: int, spare: Array) -> Any:
    _store(values, index, 0, spare, 0, 0)
    return spare[0]


@primitive(types.void)
def _store(builder: Any, source: Any, start: Any, stride: Any, keys: Any, *places: Any) -> None:
    """numba would gather the values through memory, which takes twice as long."""
    values = _FLOATS(ir.Undefined)
    for lane in range(WALKS):
        values = builder.insert_element(
            values, builder.load(builder.gep(source, [start])), ir.IntType(32)(lane)
        )
        start = builder.add(start, stride)
    bits = builder.bitcast(builder.fadd(values, _FLOATS(None)), _WORDS)  # −0 becomes 0
    flips = builder.or_(builder.ashr(bits, _WORDS([63] * WALKS)), _WORDS([_SIGN] * WALKS))
    ordered, missing = builder.xor(bits, flips), builder.fcmp_unordered("uno", values, values)
    for place, nan in zip(places, (0, _HIGH_NAN), strict=True):
        address = builder.bitcast(builder.gep(keys, [place]), _WORDS.as_pointer())
        builder.store(builder.select(missing, _WORDS([nan] * WALKS), ordered), address, align=8)
