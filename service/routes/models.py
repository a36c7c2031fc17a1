"""The routes that describe models: their inputs, their members and their held-out scores."""

import asyncio

from ...evaluation.results import Evaluation
from ...model import Model
from .. import schemas
from ..request import Request, read_options
from ..responses import Response, json_response
from ..routing import Router
from ..store import Store
from .openapi import describe_get, example_request


def install(router: Router, store: Store) -> None:
    # With hundreds of members or thousands of categories, a description takes a while. So each
    # is written in a thread.

    @router.get("/models", **describe_get("List the live models", schemas.ModelList))
    async def list_models(_: Request) -> Response:
        def write() -> Response:
            live = sorted(store.live.items())
            models = [_describe(model, name, store.versions(name)) for name, model in live]
            return json_response(schemas.ModelList(default=store.default, models=models))

        return await asyncio.to_thread(write)

    @router.get(
        "/models/{name}", **describe_get("Describe a model", schemas.ModelDescription, path="name")
    )
    async def describe_model(request: Request) -> Response:
        name = request.path["name"]
        model = await store.get(name)
        versions = store.versions(str(model.name))
        return await asyncio.to_thread(lambda: json_response(_describe(model, name, versions)))

    @router.get(
        "/ensemble/members", **describe_get("List the members", schemas.Members, schemas.Parameters)
    )
    async def list_members(request: Request) -> Response:
        options = read_options(schemas.Parameters, request.query)
        model = await store.get(options.model)
        return await asyncio.to_thread(lambda: json_response(_detail_members(model, options.rule)))

    @router.get(
        "/evaluate",
        **describe_get("Get the held-out scores", schemas.ModelEvaluation, schemas.ModelChoice),
    )
    async def held_out_scores(request: Request) -> Response:
        model = await store.get(read_options(schemas.ModelChoice, request.query).model)
        return await asyncio.to_thread(
            lambda: evaluation_response(model, model.findings.held_out())
        )


def evaluation_response(model: Model, evaluation: Evaluation) -> Response:
    return json_response({"model": model.name, "version": model.version, **evaluation.model_dump()})


def summarize_members(model: Model, rule: str) -> list[schemas.MemberSummary]:
    members, weights = model.ensemble.members, model.ensemble.rule(rule).weights
    shares = [None] * len(members) if weights is None else weights.tolist()
    return [
        {"id": member.id, "kind": member.kind, "output": member.output, "weight": share}
        for member, share in zip(members, shares, strict=True)
    ]


def _detail_members(model: Model, rule: str | None) -> schemas.Members:
    rule = model.ensemble.rule(rule).name
    held_out = model.findings.evaluation
    metrics = {member.id: member.metrics for member in held_out.members} if held_out else {}
    members: list[schemas.MemberDetail] = [
        {**summary, "parameters": dict(member.params), "metrics": metrics.get(member.id)}
        for member, summary in zip(
            model.ensemble.members, summarize_members(model, rule), strict=True
        )
    ]
    return {"model": model.name, "version": model.version, "rule": rule, "members": members}


def _describe(model: Model, reference: str, versions: list[int]) -> schemas.ModelDescription:
    schema, rules, objective = model.schema, model.ensemble.rules, model.ensemble.objective
    features: list[schemas.Feature] = [
        {
            "name": column.name,
            "kind": column.kind,
            "categories": column.categories if column.kind == "category" else None,
            "required": column.required,
            "decimal": column.decimal if column.kind == "number" else None,
            "spellings": (column.words or None) if column.kind == "boolean" else None,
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
        "positive": labels[objective.positive]
        if len(labels := schema.target.classes) == 2
        else None,
        "threshold": objective.threshold,
        "rule": model.ensemble.default,
        "rules": list(rules),
        "probabilities": [name for name, rule in rules.items() if rule.probabilities is not None],
        "coverage": [name for name, rule in rules.items() if rule.conformal is not None],
        "members": len(model.ensemble.members),
        "example": example_request(model, reference),
    }
