"""The Open Inference Protocol (V2) over REST, with tensors as JSON or binary.

Every size in a request is checked before it is used.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import chain
from math import prod
from typing import Annotated, Any
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...arrays import Array
from ...ensemble import Prediction
from ...errors import InputError, UnreadableError, describe_invalid
from ...io.table import objects
from ...io.tensors import DTYPES, JSON_CELLS, LENGTH_HEADER, datatype_of, pack, unpack
from ...model import Model
from ..decoding.json_document import parse_json
from ..request import Request
from ..responses import Response, dump_json, json_response
from ..routing import Endpoint, Result, Router, ScoringTask
from ..schemas import DecisionParameters
from ..store import Store
from .compat import (
    PREDICT_PROBA,
    add_model_probe,
    check_width,
    default_scores,
    model_in,
    named_columns,
    read_protocol_options,
    write_error,
)

_INPUT_DATATYPES = {"number": "FP64", "boolean": "BOOL"}

_TABLES = frozenset({"data"})
_LENGTH_HEADER = LENGTH_HEADER.encode()
_NUMBER_TYPES = {int, float, type(None)}
# MLServer's names for how a tensor's elements are meant. The first four need no decoding.
_CONTENT_TYPES = ("np", "pd", "str", "datetime", JSON_CELLS)

_Size = Annotated[int, Field(ge=0, lt=1 << 31)]
_Dimension = Annotated[int, Field(ge=-1, lt=1 << 31)]  # -1 stands for whatever the data fills

# The predictions are `predict` to MLServer, `output-0` to KServe and `output__0` to Triton.
_OUTPUTS = ("predict", "predict_proba", "votes", "output-0", "output__0")
_TRITON_INPUT = "input__0"


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class _Parameters(_Strict):
    binary_data_size: _Size | None = None  # of an input
    content_type: str | None = None
    binary_data: bool | None = None  # of an output


class _Tensor(_Strict):
    name: str
    parameters: _Parameters | None = None


class _Input(_Tensor):
    shape: list[_Dimension] = Field(min_length=1, max_length=2)
    datatype: str
    data: Any = None


class _InferenceRequest(_Strict):
    id: str | None = None
    model_name: str | None = None  # only KServe's client sends it
    parameters: dict[str, Any] | None = None
    inputs: list[_Input] = Field(min_length=1, fail_fast=True)
    outputs: list[_Tensor] | None = Field(None, max_length=16)


_NO_PARAMETERS = _Parameters()


def install(router: Router, store: Store) -> None:
    router.write_errors("/v2", write_error)
    router.probe("/v2/health/live", b'{"live":true}')
    router.probe("/v2/health/ready", b'{"ready":true}', store.check_ready)
    server = {"name": "asamblea", "version": version("asamblea")}

    @router.get("/v2")
    async def describe_server(_: Request) -> Response:
        return json_response({**server, "extensions": ["binary_tensor_data"]})

    async def describe_model(request: Request) -> Response:
        model = await store.get(model_in(request))
        return json_response(_describe(model, store.versions(str(model.name))))

    async def configuration(request: Request) -> Response:
        return json_response(_configuration(await store.get(model_in(request))))

    for route in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        router.get(route)(describe_model)
        add_model_probe(router, store, f"{route}/ready")
        router.get(f"{route}/config")(configuration)
        router.post(Endpoint(f"{route}/infer", _read))


def _read(request: Request) -> ScoringTask:
    inference, rows = _read_inputs(request)
    outputs = _wanted_outputs(inference)
    model, options = read_protocol_options(
        request.query, inference.parameters or {}, model_in(request), DecisionParameters
    )
    probabilities, votes = "predict_proba" in outputs, "votes" in outputs
    if probabilities or votes:
        options = replace(options, probabilities=probabilities, votes=votes)
    write = partial(_write_outputs, inference.id, outputs, bool(inference.outputs))
    return ScoringTask(model, rows, options, write)


def _read_inputs(request: Request) -> tuple[_InferenceRequest, Any]:
    """The request, and its rows: one matrix under any name, or a column in each tensor."""
    length = _json_length(request)
    inference = _validate(parse_json(request.body[:length], _TABLES))
    binary = memoryview(request.body)[length:]
    arrays = []
    for tensor in inference.inputs:
        try:
            array, binary = _read_tensor(tensor, binary)
        except InputError as error:
            raise type(error)(f"input {tensor.name!r:.80}: {error}") from None
        arrays.append(array)
    if binary:
        raise UnreadableError(f"the body's last {len(binary):,} bytes belong to no input")

    is_frame = (inference.parameters or {}).get("content_type") == "pd"
    first = arrays[0]
    if len(arrays) == 1 and first.ndim == 2 and (first.shape[1] != 1 or not is_frame):
        return inference, first
    for tensor, array in zip(inference.inputs, arrays, strict=True):
        if array.shape[1:] not in ((), (1,)):
            raise InputError(
                f"input {tensor.name!r:.80}: the shape is {tensor.shape}, but among several "
                "inputs each is one column, of shape [N] or [N, 1]"
            )
    if len(arrays) == 1 and not is_frame:
        return inference, first.reshape(-1, 1)
    names = [tensor.name for tensor in inference.inputs]
    return inference, named_columns(names, [array.reshape(-1) for array in arrays])


def _json_length(request: Request) -> int:
    given = request.headers.get(_LENGTH_HEADER)
    if given is None:
        return len(request.body)
    if not given.isdigit() or len(given) > 12 or not 0 < int(given) <= len(request.body):
        raise UnreadableError(
            "Inference-Header-Content-Length must be the length of the body's leading JSON, "
            f"from 1 to {len(request.body)}"
        )
    return int(given)


def _validate(document: Any) -> _InferenceRequest:
    if type(document) is dict and type(document.get("inputs")) is list:
        check_width(len(document["inputs"]))
    try:
        return _InferenceRequest.model_validate(document)
    except ValidationError as error:
        faults = error.errors(include_input=False)
        raise InputError(describe_invalid(faults, lambda path: path or "the body")) from None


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
    if tensor.shape.count(-1) > (size is None):
        raise InputError("only one size of the shape may be -1, and none with binary data")
    shape = tensor.shape
    if size is None:
        values, shape = _read_data(tensor)
    elif size > len(binary):
        raise UnreadableError(
            f"binary_data_size is {size:,}, but only {len(binary):,} bytes of the body are left"
        )
    else:
        values, binary = unpack(binary[:size], tensor.datatype, prod(shape)), binary[size:]
    if content_type == JSON_CELLS:
        values = objects([_json_cell(*cell) for cell in enumerate(values.reshape(-1), 1)])
    return values.reshape(shape), binary


def _read_data(tensor: _Input) -> tuple[Array, list[int]]:
    """The values, and the shape with any -1 worked out."""
    data, shape = tensor.data, tensor.shape
    if type(data) is list:
        if len(shape) == 2 and data and type(data[0]) is list:
            width = len(data[0]) if shape[1] == -1 else shape[1]
            data = _flatten(data, width)
        data = _as_array(data, tensor.datatype)
    elif type(data) is not np.ndarray:
        raise InputError("`data` must be a list of values")
    shape = [data.size // max(-prod(shape), 1) if size == -1 else size for size in shape]
    if data.size != prod(shape) or (data.ndim == 2 and list(data.shape) != shape):
        found = " × ".join(f"{size:,}" for size in data.shape)
        raise InputError(f"the shape is {tensor.shape}, but `data` has {found} values")
    if data.dtype == np.float64 and tensor.datatype in ("FP16", "FP32"):
        with np.errstate(over="ignore"):  # the schema refuses an infinity, by row and feature
            data = data.astype(DTYPES[tensor.datatype])  # as the binary form would round them
    return np.asarray(data), shape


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


def _wanted_outputs(request: _InferenceRequest) -> dict[str, bool]:
    """The outputs to give, and whether each is binary."""
    binary = (request.parameters or {}).get("binary_data_output") is True
    if not request.outputs:
        # Callers that name no output read the first, so it is the one that their server gave.
        first = ["output__0"] if request.inputs[0].name == _TRITON_INPUT else []
        first = ["output-0"] if request.model_name is not None else first
        return dict.fromkeys([*first, "predict"], binary)
    wanted = {}
    for output in request.outputs:
        if output.name not in _OUTPUTS:
            raise InputError(
                f"there is no output {output.name!r:.80}; ask for {', '.join(_OUTPUTS)}"
            )
        own = output.parameters.binary_data if output.parameters else None
        wanted[output.name] = binary if own is None else own
    return wanted


def _write_outputs(
    request_id: str | None, wanted: Mapping[str, bool], named: bool, result: Result
) -> Response:
    model, outputs, tensors = result.model, [], []
    scores = None if named else default_scores(result, PREDICT_PROBA)
    for name, binary in wanted.items():
        if scores is None:
            array = _output(name, result.prediction)
        else:
            array = scores[:, None] if scores.ndim == 1 and name != "output-0" else scores
            if name == "predict" and model.provenance.get("default_output") != "booster":
                name = "predict_proba"
        parameters: dict[str, Any] = {"content_type": "np"}
        if array.dtype == object and not all(type(label) is str for label in model.classes or ()):
            # No datatype holds such labels: integers past 64 bits, or a mix of types.
            array = np.vectorize(lru_cache(typed=True)(json.dumps), [object])(array)
            parameters["content_type"] = JSON_CELLS
        output: dict[str, Any] = {"name": name, "shape": array.shape}
        output["datatype"] = datatype_of(array)
        if binary:
            tensors.append(pack(array))
            parameters["binary_data_size"] = len(tensors[-1])
        else:
            output["data"] = array.reshape(-1)
        outputs.append(output | {"parameters": parameters})

    document: dict[str, Any] = {"model_name": model.name, "model_version": str(model.version)}
    document["id"] = request_id or str(uuid4())  # MLServer and KServe always give one
    if warnings := result.encoded.warnings:
        document["parameters"] = {"warnings": "\n".join(warnings)}  # parameters cannot be lists
    head = dump_json(document | {"outputs": outputs})
    if not tensors:
        return Response(head)
    headers = ((_LENGTH_HEADER, b"%d" % len(head)),)
    return Response(b"".join([head, *tensors]), 200, b"application/octet-stream", headers)


def _output(name: str, prediction: Prediction) -> Array:
    if name in ("predict", "output__0"):
        return prediction.predictions.reshape(-1, 1)
    arrays = {"predict_proba": prediction.probabilities, "votes": prediction.votes}
    return np.asarray(arrays.get(name, prediction.predictions))


def _tensors(model: Model) -> tuple[list[tuple[str, str]], list[tuple[str, str, int]]]:
    """Each column's name and datatype, and each output's name, datatype and width."""
    ensemble, columns = model.ensemble, model.schema.columns
    labels = datatype_of(model.schema.target.decode(np.zeros(0)))
    outputs = [("predict", labels, 1), ("votes", labels, len(ensemble.members))]
    if ensemble.rule().probabilities is not None:
        outputs.insert(1, ("predict_proba", "FP64", ensemble.classes))
    return [(c.name, _INPUT_DATATYPES.get(c.kind, "BYTES")) for c in columns], outputs


def _configuration(model: Model) -> dict[str, Any]:
    """Triton's description of a model, in the terms of its back end for forests."""

    def tensor(name: str, datatype: str, size: int = 1) -> dict[str, Any]:
        kind = "STRING" if datatype == "BYTES" else datatype
        return {"name": name, "data_type": f"TYPE_{kind}", "dims": [-1, size]}

    columns, outputs = _tensors(model)
    inputs = [tensor(*column) for column in columns]
    if all(datatype == "FP64" for _, datatype in columns):
        inputs = [tensor(_TRITON_INPUT, "FP64", len(columns))]
    return {
        "name": model.name,
        "platform": "asamblea",
        "backend": "asamblea",
        "max_batch_size": 0,  # which means that `dims` includes the rows
        "input": inputs,
        "output": [tensor("output__0", *outputs[0][1:]), *(tensor(*one) for one in outputs)],
    }


def _describe(model: Model, versions: list[int]) -> dict[str, Any]:
    columns, outputs = _tensors(model)
    return {
        "name": model.name,
        "versions": list(map(str, versions)),
        "platform": "asamblea",
        "inputs": [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in columns],
        "outputs": [
            {"name": name, "datatype": kind, "shape": [-1, size]} for name, kind, size in outputs
        ],
    }
