"""Vectors as single values inside a kernel, which LLVM maps to any CPU's vector registers.

Arithmetic works lane by lane, and a plain number beside a vector stands for every lane. Unless a
kernel defines others with `vectors_of`, a vector is sixteen float64s.

Dense kernels use these instead of BLAS because a row then meets the same operations in the same
order whatever its batch: no answer depends on the batch size or the thread count, even in its
last bit. Indices here are flat, and nothing checks them.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from ..arrays import Floats
from ..jit import Compiled, inline, primitive

LANES = 16


class Vector(types.Type):  # type: ignore[misc]
    """numba's type for so many lanes of one kind of number. Integers wrap around."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.llvm = ir.VectorType(element, lanes)
        super().__init__(str(self.llvm))


register_model(Vector)(lambda manager, type_: models.PrimitiveModel(manager, type_, type_.llvm))


def panels(vectors: Floats, padding: float | Floats = 0.0) -> Floats:
    """Regroup (vector, feature) as (panel, feature, lane), so one load reads 16 vectors' values."""
    count, features = vectors.shape
    padded = np.full((-(-count // LANES) * LANES, features), padding)
    padded[:count] = vectors
    return np.ascontiguousarray(
        padded.reshape(len(padded) // LANES, LANES, features).transpose(0, 2, 1)
    )


def vectors_of(element: Any, lanes: int) -> tuple[Compiled, Compiled]:
    """`load(array, index)` and `splat(number)` for a type of vector. All else serves every type."""
    vector = Vector(element, lanes)

    @primitive(vector)
    def load(builder: Any, data: Any, index: Any) -> Any:
        return builder.load(_address(builder, data, index, vector.llvm), align=1)

    @primitive(vector)
    def splat(builder: Any, value: Any) -> Any:
        return _repeated(builder, value, vector.llvm)

    return load, splat


load, splat = vectors_of(ir.DoubleType(), LANES)


def _address(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    if value.type != vector.element:
        value = builder.trunc(value, vector.element)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _widened(builder: Any, *values: Any) -> list[Any]:
    """The values, with each number made a vector like the others."""
    vector = next(value.type for value in values if isinstance(value.type, ir.VectorType))
    return [one if one.type == vector else _repeated(builder, one, vector) for one in values]


def _like_its_vector(arguments: Any) -> Any:
    """The signature of a primitive whose result has the type of the vector among its arguments."""
    return next(one for one in arguments if isinstance(one, Vector))(arguments)


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    shape = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{values[-1].type.count}f64"
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, values, **flags)


def _lane_by_lane(name: str) -> Compiled:
    """One of LLVM's own functions of floats."""

    def emit(builder: Any, *values: Any) -> Any:
        vectors = _widened(builder, *values)
        return _call(builder, name, vectors[0].type, *vectors)

    return primitive(_like_its_vector)(emit)


fma = _lane_by_lane("fmuladd")  # a × b + c
magnitude = _lane_by_lane("fabs")
sqrt = _lane_by_lane("sqrt")


@primitive(types.void)
def store(builder: Any, data: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, data, index, value.type), align=1)


@primitive(_like_its_vector)
def at_least(builder: Any, *values: Any) -> Any:
    """The larger of two, or NaN where the first is NaN. Integers count as unsigned."""
    value, floor = _widened(builder, *values)
    whole = isinstance(value.type.element, ir.IntType)
    compare = builder.icmp_unsigned if whole else builder.fcmp_ordered
    return builder.select(compare(">", floor, value), floor, value)


@primitive(_like_its_vector)
def where_above(builder: Any, *values: Any) -> Any:
    """Of four signed integers, the third where the first exceeds the second, or else the fourth."""
    value, limit, above, otherwise = _widened(builder, *values)
    return builder.select(builder.icmp_signed(">", value, limit), above, otherwise)


@primitive(types.float64)
def total(builder: Any, value: Any) -> Any:
    zero = ir.DoubleType()(0.0)
    return _call(builder, "vector.reduce.fadd", zero.type, zero, value, fastmath=("reassoc",))


@primitive(types.int64)
def at_most(builder: Any, *values: Any) -> Any:
    """A bit for each lane of the first that is at most the second."""
    mask = builder.fcmp_ordered("<=", *_widened(builder, *values))
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@primitive(types.int64)
def count_below(builder: Any, *values: Any) -> Any:
    """The number of lanes of the first that are below the second."""
    mask = builder.fcmp_ordered("<", *_widened(builder, *values))
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)))


@primitive(_like_its_vector)
def _low_bits_as_exponent(builder: Any, value: Any) -> Any:
    bits = builder.bitcast(value, ir.VectorType(ir.IntType(64), LANES))
    return builder.bitcast(builder.shl(bits, bits.type([52] * LANES)), value.type)


def _define_operator(operation: Compiled, instruction: str) -> None:
    @primitive(_like_its_vector)
    def apply(builder: Any, *values: Any) -> Any:
        left, right = _widened(builder, *values)
        prefix = "" if isinstance(left.type.element, ir.IntType) else "f"
        return getattr(builder, prefix + instruction)(left, right)

    def implement(left, right):  # type: ignore[no-untyped-def]  # numba needs both signatures equal
        ours = isinstance(left, Vector) or isinstance(right, Vector)
        return (lambda left, right: apply(left, right)) if ours else None

    overload(operation, jit_options={"forceinline": True})(implement)


for _name in ("add", "sub", "mul", "truediv", "xor"):
    _define_operator(getattr(operator, _name), _name.removeprefix("true"))

# Adding this rounds to a whole number n, and leaves n + 1023, an exponent, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_LN2_HIGH = float(np.float32(math.log(2)))  # short, so that its product with n is exact
_LN2_LOW = -1.904654299957768e-09  # ln 2 − _LN2_HIGH, from more digits than a float holds
_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@inline
def exp(value: Any) -> Any:
    """e to a power of at most zero, within two units in the last place."""
    value = at_least(value, -600.0)  # as good as 0, and products stay clear of slow subnormals
    rounded = fma(value, _LOG2_E, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = fma(twos, -_LN2_LOW, fma(twos, -_LN2_HIGH, value))
    series = splat(0.0)
    for coefficient in _TAYLOR:
        series = fma(series, rest, coefficient)
    return series * _low_bits_as_exponent(rounded)


@inline
def dots(vectors: Floats, start: int, row: Floats, result: Any) -> Any:
    """Add the row's product with each vector of the panel at `start`."""
    for feature in range(len(row)):
        result = fma(load(vectors, start + feature * LANES), row[feature], result)
    return result


@inline
def squared_distances(vectors: Floats, start: int, row: Floats) -> Any:
    """From the row to each vector of the panel, by differences, which lose no precision."""
    result = splat(0.0)
    for feature in range(len(row)):
        gap = load(vectors, start + feature * LANES) - row[feature]
        result = fma(gap, gap, result)
    return result


@inline
def gather(matrix: Floats, row: int, columns: Any, into: Floats) -> None:
    """Copy a node's inputs out of a row of the step's input."""
    for feature in range(len(columns)):
        into[feature] = matrix[row, np.uint64(columns[feature])]
