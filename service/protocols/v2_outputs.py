"""From an answer to a V2 response's tensors, as JSON or binary."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from uuid import uuid4

import numpy as np

from ...arrays import Array
from ...ensemble import Answer
from ...errors import InputError
from ...model import Model
from ...tensors import JSON_CELLS, LENGTH_HEADER, datatype_of, pack
from ..endpoint import Result
from ..replies import Reply, dump_json
from .v2_inputs import InferenceRequest

# `predict` is MLServer's name and shape for the predictions, and `output-0` is KServe's.
_OUTPUTS = ("predict", "predict_proba", "votes", "output-0")
_LENGTH_HEADER = LENGTH_HEADER.encode()


def wanted_outputs(request: InferenceRequest) -> dict[str, bool]:
    """The outputs to give, and whether each is binary."""
    binary = (request.parameters or {}).get("binary_data_output") is True
    if not request.outputs:
        names = ("predict",) if request.model_name is None else ("predict", "output-0")
        return dict.fromkeys(names, binary)
    wanted = {}
    for output in request.outputs:
        if output.name not in _OUTPUTS:
            raise InputError(
                f"there is no output {output.name!r:.80}; ask for {', '.join(_OUTPUTS)}"
            )
        own = output.parameters.binary_data if output.parameters else None
        wanted[output.name] = binary if own is None else own
    return wanted


def describe_outputs(model: Model) -> list[dict[str, Any]]:
    ensemble = model.ensemble
    labels = datatype_of(model.schema.target.decode(np.zeros(0)))
    outputs = [("predict", labels, 1), ("votes", labels, len(ensemble.members))]
    if ensemble.rule().probabilities is not None:
        outputs.insert(1, ("predict_proba", "FP64", ensemble.classes))
    return [{"name": name, "datatype": kind, "shape": [-1, size]} for name, kind, size in outputs]


def write_outputs(request_id: str | None, wanted: Mapping[str, bool], result: Result) -> Reply:
    model, outputs, tensors = result.model, [], []
    for name, binary in wanted.items():
        array = _output(name, result.answer)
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
        return Reply(head)
    headers = ((_LENGTH_HEADER, b"%d" % len(head)),)
    return Reply(b"".join([head, *tensors]), 200, b"application/octet-stream", headers)


def _output(name: str, answer: Answer) -> Array:
    if name == "predict":
        return answer.predictions.reshape(-1, 1)
    arrays = {"predict_proba": answer.probabilities, "votes": answer.votes}
    return np.asarray(arrays.get(name, answer.predictions))
