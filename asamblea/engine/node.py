"""The node, which is all that an artifact stores, and the op, which computes a node."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arrays import Array, Floats, Ints
from ..errors import ArtifactError

_LARGE_BYTES = 1 << 20
_SHARED: WeakValueDictionary[bytes, Array] = WeakValueDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A map from a float64 matrix to another, as plain data.

    `kind` is the stored name of its op, or `chain`, `concat`, `columns` or `sum`, which only
    connect other nodes and cost nothing once the planner has resolved them.
    """

    kind: str
    params: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)
    children: tuple["Node", ...] = ()

    def __repr__(self) -> str:
        return f"<{self.kind} node, {len(self.children)} children>"

    @cached_property
    def digest(self) -> bytes:
        """Equal for nodes of equal content, so that they are stored once and run once."""
        whole = hashlib.sha256(repr((self.kind, dict(self.params), list(self.arrays))).encode())
        for array in self.arrays.values():
            whole.update(digest(array))
        for child in self.children:
            whole.update(child.digest)
        return whole.digest()

    def require(self, condition: object, what: str) -> None:
        """Refuse the node unless the condition holds. Kernels check nothing themselves."""
        if not condition:
            raise ArtifactError(f"a node of kind {self.kind!r} is invalid: {what}")

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
        """The named array, checked against a dtype and a shape in which None is any length."""
        self.require(name in self.arrays, f"it has no array {name!r}")
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        self.require(fits and array.dtype == dtype, f"{name!r} has the wrong type or shape")
        return array

    def count(self, name: str, low: int = 0, high: int = 1 << 24) -> int:
        """The named parameter, checked to be a whole number within bounds."""
        value = self.params.get(name)
        self.require(type(value) is int and low <= value <= high, f"{name!r} is out of range")
        return int(self.params[name])


class NodeUse(NamedTuple):
    """One use of a node within a fused step."""

    node: Node
    inputs: Ints  # the columns of the step's input that the node reads
    offset: int  # the first column of the step's output that it writes
    weight: float  # 1, unless the op is additive


@dataclass(frozen=True)
class Step:
    """One kernel call, which computes all the uses of one op that read the same inputs."""

    run: Callable[[Floats], Floats]
    cost: float  # roughly nanoseconds a row; it decides when threads are worth their start
    # Given a divisor, a `run` that also divides its output. Only some kernels can do that.
    dividing: Callable[[float], Callable[[Floats], Floats]] | None = None
    rows: int = 0  # the fewest rows in a block at which the kernel reaches its full speed


def calling(
    kernel: Callable[..., None], *arguments: Any, width: int, zeros: bool = False
) -> Callable[[Floats], Floats]:
    """A `run` that has `kernel(matrix, *arguments, out)` fill a new `out`, or add to its zeros."""
    allocate = np.zeros if zeros else np.empty

    def run(matrix: Floats) -> Floats:
        out = allocate((len(matrix), width))
        kernel(matrix, *arguments, out)
        return out

    return run


class Op(NamedTuple):
    """An operation: how the nodes that name it are checked and computed."""

    # Checks a node against its number of inputs, and gives its number of outputs.
    validate: Callable[[Node, int], int]
    # Builds the one call that runs all the uses, given the width of their joint output.
    fuse: Callable[[Sequence[NodeUse], int], Step]
    # Whether each use adds weight × output in turn, so that a sum's terms can share their columns.
    additive: bool = False


def chain(*nodes: Node) -> Node:
    """Each node reads the output of the one before it."""
    return nodes[0] if len(nodes) == 1 else Node("chain", children=nodes)


def concat(*nodes: Node) -> Node:
    """The nodes read the same input, and their outputs stand side by side."""
    return nodes[0] if len(nodes) == 1 else Node("concat", children=nodes)


def columns(indices: ArrayLike) -> Node:
    """The input's columns at these positions."""
    return Node("columns", arrays={"indices": ints(indices)})


def digest(array: Array) -> bytes:
    hashed = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    hashed.update(np.ascontiguousarray(array).reshape(-1).data)
    return hashed.digest()


def shared(array: Array) -> Array:
    """The one copy of a large fused array, which several of a model's programs may build alike."""
    return array if array.nbytes < _LARGE_BYTES else _SHARED.setdefault(digest(array), array)


def floats(values: ArrayLike) -> Floats:
    """A copy of the values, with at least one dimension, in the layout that kernels take."""
    return np.array(values, dtype=np.float64, order="C", ndmin=1)


def ints(values: ArrayLike) -> Ints:
    return np.array(values, dtype=np.int64, order="C", ndmin=1)


def within(indices: Array, low: int, stop: int) -> bool:
    return indices.size == 0 or bool(low <= indices.min() and indices.max() < stop)


class Packer:
    """Lays arrays end to end, so that one kernel call can reach those of every member."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._bytes = bytearray()  # one block, as the allocator would keep the room of many parts

    def __len__(self) -> int:
        return len(self._bytes) // self._dtype.itemsize

    def add(self, array: Array) -> int:
        """Append the array, and give the index at which it starts."""
        self._bytes += np.ascontiguousarray(array, self._dtype).reshape(-1).data
        return len(self) - array.size

    def packed(self) -> Array:
        """All the arrays, starting on a cache line so that no vector load straddles two."""
        room = np.empty(len(self) + 64, self._dtype)
        start = -room.ctypes.data % 64 // self._dtype.itemsize
        packed = room[start : start + len(self)]
        packed[:] = np.frombuffer(self._bytes, self._dtype)
        return shared(packed)
