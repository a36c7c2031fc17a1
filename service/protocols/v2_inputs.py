"""From a V2 request's tensors, as JSON or binary, to rows. Every size is checked before its use."""

from itertools import chain
from math import prod
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...arrays import Array
from ...errors import InputError, UnreadableError
from ...tables import objects
from ...tensors import DTYPES, JSON_CELLS, LENGTH_HEADER, unpack
from ..decoding import parse_json
from ..endpoint import Call
from .shared import check_width, named_columns

_TABLES = frozenset({"data"})
_LENGTH_HEADER = LENGTH_HEADER.encode()
_NUMBER_TYPES = {int, float, type(None)}
# MLServer's names for how a tensor's elements are meant. The first four need no decoding.
_CONTENT_TYPES = ("np", "pd", "str", "datetime", JSON_CELLS)

_Size = Annotated[int, Field(ge=0, lt=1 << 31)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class _InputParameters(_Strict):
    binary_data_size: _Size | None = None
    content_type: str | None = None


class _Input(_Strict):
    name: str
    shape: list[_Size] = Field(min_length=1, max_length=2)
    datatype: str
    parameters: _InputParameters | None = None
    data: Any = None


class _OutputParameters(_Strict):
    binary_data: bool | None = None


class _Output(_Strict):
    name: str
    parameters: _OutputParameters | None = None


class InferenceRequest(_Strict):
    id: str | None = None
    model_name: str | None = None  # only KServe's client sends it
    parameters: dict[str, Any] | None = None
    inputs: list[_Input] = Field(min_length=1, fail_fast=True)
    outputs: list[_Output] | None = Field(None, max_length=16)


_NO_PARAMETERS = _InputParameters()


def read_request(call: Call) -> tuple[InferenceRequest, Any]:
    """The request, and its rows: one matrix under any name, or a column in each tensor."""
    length = _json_length(call)
    request = _validate(parse_json(call.body[:length], _TABLES))
    binary = memoryview(call.body)[length:]
    arrays = []
    for tensor in request.inputs:
        try:
            array, binary = _read_tensor(tensor, binary)
        except InputError as error:
            raise type(error)(f"input {tensor.name!r:.80}: {error}") from None
        arrays.append(array)
    if binary:
        raise UnreadableError(f"the body's last {len(binary):,} bytes belong to no input")

    is_frame = (request.parameters or {}).get("content_type") == "pd"
    first = arrays[0]
    if len(arrays) == 1 and first.ndim == 2 and (first.shape[1] != 1 or not is_frame):
        return request, first
    for tensor in request.inputs:
        if tensor.shape[1:] not in ([], [1]):
            raise InputError(
                f"input {tensor.name!r:.80}: the shape is {tensor.shape}, but among several "
                "inputs each is one column, of shape [N] or [N, 1]"
            )
    if len(arrays) == 1 and not is_frame:
        return request, first.reshape(-1, 1)
    names = [tensor.name for tensor in request.inputs]
    return request, named_columns(names, [array.reshape(-1) for array in arrays])


def _json_length(call: Call) -> int:
    given = call.headers.get(_LENGTH_HEADER)
    if given is None:
        return len(call.body)
    if not given.isdigit() or len(given) > 12 or not 0 < int(given) <= len(call.body):
        raise UnreadableError(
            "Inference-Header-Content-Length must be the length of the body's leading JSON, "
            f"from 1 to {len(call.body)}"
        )
    return int(given)


def _validate(document: Any) -> InferenceRequest:
    if type(document) is dict and type(document.get("inputs")) is list:
        check_width(len(document["inputs"]))
    try:
        return InferenceRequest.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = "".join(f"[{key}]" if type(key) is int else f".{key}" for key in first["loc"])
        fault = "it must be an object" if first["type"] == "model_type" else first["msg"].lower()
        raise InputError(f"{place[1:80] or 'the body'}: {fault}") from None


def _read_tensor(tensor: _Input, binary: memoryview) -> tuple[Array, memoryview]:
    """The tensor's values, and the binary data that is left for the next ones."""
    if tensor.datatype not in DTYPES:
        raise InputError(f"datatype {tensor.datatype!r:.40} is not one of {', '.join(DTYPES)}")
    parameters = tensor.parameters or _NO_PARAMETERS
    size, content_type = parameters.binary_data_size, parameters.content_type
    if content_type and content_type not in _CONTENT_TYPES:
        known = ", ".join(_CONTENT_TYPES)
        raise InputError(f"content_type {content_type!r:.40} is not one of {known}")
    if (size is None) == (tensor.data is None):
        raise InputError("give either `data` or the parameter binary_data_size")
    if size is None:
        values = _read_data(tensor)
    elif size > len(binary):
        raise UnreadableError(
            f"binary_data_size is {size:,}, but only {len(binary):,} bytes of the body are left"
        )
    else:
        values, binary = unpack(binary[:size], tensor.datatype, prod(tensor.shape)), binary[size:]
    if content_type == JSON_CELLS:
        values = objects([_json_cell(*cell) for cell in enumerate(values.reshape(-1), 1)])
    return values.reshape(tensor.shape), binary


def _read_data(tensor: _Input) -> Array:
    data, shape = tensor.data, tensor.shape
    if type(data) is list:
        if len(shape) == 2 and data and type(data[0]) is list:
            data = _flatten(data, shape[1])
        data = _as_array(data, tensor.datatype)
    elif type(data) is not np.ndarray:
        raise InputError("`data` must be a list of values")
    if data.size != prod(shape) or (data.ndim == 2 and list(data.shape) != shape):
        found = " × ".join(f"{size:,}" for size in data.shape)
        raise InputError(f"the shape is {shape}, but `data` has {found} values")
    if data.dtype == np.float64 and tensor.datatype in ("FP16", "FP32"):
        with np.errstate(over="ignore"):  # the schema refuses an infinity, by row and feature
            data = data.astype(DTYPES[tensor.datatype])  # as the binary form would round them
    return np.asarray(data)


def _flatten(rows: list[Any], width: int) -> list[Any]:
    for number, row in enumerate(rows, 1):
        if type(row) is not list or len(row) != width:
            raise InputError(f"row {number} must be a list of {width} values, as the shape says")
    return list(chain.from_iterable(rows))


def _as_array(cells: list[Any], datatype: str) -> Array:
    """Numbers where that loses nothing. Other cells stay as they are, for the schema to judge."""
    kinds = set(map(type, cells))
    try:
        if datatype.startswith("FP") and kinds <= _NUMBER_TYPES:
            return np.array(cells, np.float64)
        if kinds == {int}:
            return np.array(cells, np.int64)
    except OverflowError:
        pass
    return objects(cells)


def _json_cell(number: int, cell: Any) -> Any:
    try:
        return parse_json(cell.encode()) if type(cell) is str else cell
    except UnreadableError:
        raise UnreadableError(f"element {number} is not JSON, which {JSON_CELLS} needs") from None
