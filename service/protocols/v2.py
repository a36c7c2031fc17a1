"""The routes of the Open Inference Protocol (V2) over REST."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response

from ...model import Model
from ..endpoint import Call, Endpoint, Job
from ..replies import json_reply
from ..schemas import EvaluateOptions
from .shared import read_question, write_error
from .v2_inputs import read_request
from .v2_outputs import describe_outputs, wanted_outputs, write_outputs

if TYPE_CHECKING:
    from ..app import Service

_MODEL_ROUTES = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
_INPUT_DATATYPES = {"number": "FP64", "boolean": "BOOL"}


def install(service: "Service") -> None:
    store = service.store
    server = {
        "name": "asamblea",
        "version": version("asamblea"),
        "extensions": ["binary_tensor_data"],
    }

    async def describe_server() -> Response:
        return json_reply(server).response()

    async def live() -> Response:
        return json_reply({"live": True}).response()

    async def ready() -> Response:
        service.check_ready()
        return json_reply({"ready": True}).response()

    async def describe_model(request: Request) -> Response:
        model = await store.get(_reference(request.path_params))
        return json_reply(_describe(model, store.versions(str(model.name)))).response()

    async def model_ready(request: Request) -> Response:
        model = await store.get(_reference(request.path_params))
        service.check_ready()
        return json_reply({"name": model.name, "ready": True}).response()

    get = partial(service.api.add_api_route, include_in_schema=False)
    get("/v2", describe_server)
    get("/v2/health/live", live)
    get("/v2/health/ready", ready)
    for route in _MODEL_ROUTES:
        get(route, describe_model)
        get(f"{route}/ready", model_ready)
        service.add_endpoint(Endpoint(f"{route}/infer", _read))
    service.allow_keyless("/v2/health/live", "/v2/health/ready")
    service.shape_errors("/v2", write_error)


def _read(call: Call) -> Job:
    request, rows = read_request(call)
    outputs = wanted_outputs(request)
    model, question = read_question(
        call.query, request.parameters or {}, _reference(call.path), EvaluateOptions
    )
    probabilities, votes = "predict_proba" in outputs, "votes" in outputs
    if probabilities or votes:
        question = replace(question, probabilities=probabilities, votes=votes)
    return Job(model, rows, question, partial(write_outputs, request.id, outputs))


def _reference(path: Mapping[str, str]) -> str:
    return f"{path['name']}:{path['version']}" if "version" in path else path["name"]


def _describe(model: Model, versions: list[int]) -> dict[str, Any]:
    inputs = [
        {"name": column.name, "datatype": _INPUT_DATATYPES.get(column.kind, "BYTES"), "shape": [-1]}
        for column in model.schema.columns
    ]
    return {
        "name": model.name,
        "versions": list(map(str, versions)),
        "platform": "asamblea",
        "inputs": inputs,
        "outputs": describe_outputs(model),
    }
