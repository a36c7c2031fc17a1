"""Runs in MLServer's environment: a task on standard input, and what it saw on the output."""

import json
import sys
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from mlserver.codecs import NumpyCodec, NumpyRequestCodec, PandasCodec, StringCodec
from mlserver.types import InferenceResponse, MetadataModelResponse, RequestOutput

task = json.load(sys.stdin)


def fetch(route, body=None):
    headers = task["headers"] | {"Content-Type": "application/json"}
    with urlopen(Request(f"{task['url']}/v2/models/{route}", body, headers)) as response:
        return response.read()


def infer(model, request, *outputs):
    request.outputs = [RequestOutput(name=name) for name in outputs] or None
    body = request.model_dump_json().encode()
    return InferenceResponse.model_validate_json(fetch(f"{model}/infer", body))


def ask(model, request):
    outputs = infer(model, request, "predict", "predict_proba", "votes").outputs
    return {output.name: NumpyCodec.decode_output(output).tolist() for output in outputs}


matrix = NumpyRequestCodec.encode_request(np.array(task["grades"], float))
numbers = pd.DataFrame(task["grades"], columns=["a", "b", "c"])
pets = pd.DataFrame(task["pets"]).astype({"city": object})  # the codec cannot take pandas' `str`
seen = {
    "default": NumpyRequestCodec.decode_response(infer("grades", matrix)).tolist(),
    "grades": {
        "matrix": ask("grades", matrix),
        "frame": ask("grades", PandasCodec.encode_request(numbers[["c", "a", "b"]])),
    },
    "pets": {
        "bytes": ask("pets", PandasCodec.encode_request(pets)),
        "text": ask("pets", PandasCodec.encode_request(pets, use_bytes=False)),
        "objects": ask("pets", PandasCodec.encode_request(pets.astype(object))),
    },
    "strings": StringCodec.decode_output(
        infer("pets", PandasCodec.encode_request(pets)).outputs[0]
    ),
    "inputs": [one.name for one in MetadataModelResponse.model_validate_json(fetch("pets")).inputs],
}
json.dump(seen, sys.stdout)
