"""The routes that describe models: their inputs, their members and their held-out scores."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response

from ..evaluation import Evaluation, stored_evaluation
from ..model import Model
from . import schemas
from .docs import describe_get
from .examples import example_request
from .options import read_options
from .replies import Reply, json_reply

if TYPE_CHECKING:
    from .app import Service


def install(service: "Service") -> None:
    api, store = service.api, service.store

    @api.get("/models", **describe_get("List the live models", schemas.Catalogue))
    async def list_models() -> Response:
        def write() -> Reply:
            live = sorted(store.live.items())
            models = [_describe(model, name, store.versions(name)) for name, model in live]
            return json_reply({"default": store.default, "models": models})

        return await _in_thread(write)

    @api.get("/models/{name}", **describe_get("Describe a model", schemas.ModelDescription))
    async def describe_model(name: str) -> Response:
        model = await store.get(name)
        versions = store.versions(str(model.name))
        return await _in_thread(lambda: json_reply(_describe(model, name, versions)))

    @api.get(
        "/ensemble/members", **describe_get("List the members", schemas.Members, schemas.Options)
    )
    async def list_members(request: Request) -> Response:
        options = read_options(schemas.Options, request.scope["query_string"])
        model = await store.get(options.model)
        return await _in_thread(lambda: json_reply(_detail_members(model, options.rule)))

    @api.get(
        "/evaluate",
        **describe_get("Get the held-out scores", schemas.ModelEvaluation, schemas.ModelChoice),
    )
    async def held_out_scores(request: Request) -> Response:
        options = read_options(schemas.ModelChoice, request.scope["query_string"])
        model = await store.get(options.model)
        return await _in_thread(lambda: evaluation_reply(model, stored_evaluation(model)))


async def _in_thread(write: Callable[[], Reply]) -> Response:
    """With hundreds of members or thousands of categories, a description takes a while."""
    return (await asyncio.to_thread(write)).response()


def evaluation_reply(model: Model, evaluation: Evaluation) -> Reply:
    return json_reply({"model": model.name, "version": model.version, **evaluation.model_dump()})


def summarize_members(model: Model, rule: str) -> list[dict[str, Any]]:
    members, weights = model.ensemble.members, model.ensemble.rule(rule).weights
    shares = [None] * len(members) if weights is None else weights.tolist()
    return [
        {"id": member.id, "kind": member.kind, "output": member.output, "weight": share}
        for member, share in zip(members, shares, strict=True)
    ]


def _detail_members(model: Model, rule: str | None) -> dict[str, Any]:
    rule = model.ensemble.rule(rule).name
    scored = model.report.get("evaluation", {}).get("members", ())
    metrics = {member["id"]: member["metrics"] for member in scored}
    members = [
        {**summary, "parameters": dict(member.params), "metrics": metrics.get(member.id)}
        for member, summary in zip(
            model.ensemble.members, summarize_members(model, rule), strict=True
        )
    ]
    return {"model": model.name, "version": model.version, "rule": rule, "members": members}


def _describe(model: Model, reference: str, versions: list[int]) -> dict[str, Any]:
    schema, rules = model.schema, model.ensemble.rules
    features = [
        {
            "name": column.name,
            "kind": column.kind,
            "categories": column.categories if column.kind == "category" else None,
            "required": column.required,
        }
        for column in schema.columns
    ]
    return {
        "model": model.name,
        "version": model.version,
        "versions": versions,
        "task": schema.target.task,
        "target": schema.target.name,
        "features": features,
        "positional": schema.positional,
        "classes": model.classes,
        "rule": model.ensemble.default,
        "rules": list(rules),
        "probabilities": [name for name, rule in rules.items() if rule.probabilities is not None],
        "coverage": [name for name, rule in rules.items() if rule.conformal is not None],
        "members": len(model.ensemble.members),
        "example": example_request(model, reference),
    }
