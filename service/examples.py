"""Requests that work, made from a model's schema."""

import csv
import io
from typing import Any

from ..model import Model


def example_request(model: Model, reference: str) -> dict[str, Any]:
    return {"model": reference, "instances": [model.schema.example()]}


def add_examples(operation: dict[str, Any], models: dict[str, Model], has_default: bool) -> None:
    """Give an operation of the OpenAPI document an example for each model."""
    if "requestBody" not in operation:
        for parameter in operation.get("parameters", ()):
            if parameter["name"] in ("model", "name"):
                parameter["examples"] = {name: {"value": name} for name in models}
        return
    content = operation["requestBody"]["content"]
    labelled = "targets" in content["application/json"]["schema"]["properties"]
    examples = {}
    for name, model in models.items():
        request = example_request(model, name)
        if labelled:
            request["targets"] = model.predict(request["instances"]).tolist()
        examples[name] = {"value": request}
    content["application/json"]["examples"] = examples
    if has_default:  # a CSV body cannot name its model
        name, model = next(iter(models.items()))
        content["text/csv"]["example"] = _as_csv(model, examples[name]["value"])


def _as_csv(model: Model, request: dict[str, Any]) -> str:
    commas = {column.name for column in model.schema.columns if column.decimal == ","}
    row = dict(request["instances"][0])
    if "targets" in request:
        row[model.schema.target.name] = request["targets"][0]
        commas |= {model.schema.target.name} if model.schema.target.decimal == "," else set()
    for name in commas.intersection(row):
        if isinstance(row[name], float):
            row[name] = str(row[name]).replace(".", ",")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([row.keys(), row.values()])
    return text.getvalue()
