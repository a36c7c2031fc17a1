"""The routes that a balancer and a monitor call: health checks, `/metrics` and `/drift`."""

import asyncio

from starlette.responses import PlainTextResponse

from ..metrics import MEDIA_TYPE, Metrics
from ..monitoring.drift import counts_of, reference_of
from ..request import Request, read_options
from ..responses import HTTPError, Response, json_response
from ..routing import Router
from ..schemas import Health, ModelChoice, ModelDrift
from ..store import Store
from .openapi import PROBLEM, describe_get


def install(router: Router, store: Store, tallies: Metrics) -> None:
    summary = "Compare recent requests with the training rows"

    @router.get("/drift", **describe_get(summary, ModelDrift, ModelChoice))
    async def drift(request: Request) -> Response:
        model = await store.get(read_options(ModelChoice, request.query).model)
        if not (seconds := tallies.drift.seconds):
            raise HTTPError(404, "drift is turned off, because ASAMBLEA_DRIFT_SECONDS is 0")
        totals = await tallies.totals()
        found = await asyncio.to_thread(
            lambda: reference_of(model).judge(counts_of(model, totals)).model_dump()
        )
        named = {"model": model.name, "version": model.version, "seconds": seconds}
        return json_response(named | found)

    live = describe_get("Is the process answering?", Health, keyless=True)
    router.probe("/health/live", b'{"status":"alive"}', name="live", **live)
    ready = describe_get("Should it get traffic?", Health, keyless=True)
    router.probe("/health/ready", b'{"status":"ready"}', store.check_ready, name="ready", **ready)

    @router.get(
        "/metrics",
        summary="Get Prometheus metrics",
        response_class=PlainTextResponse,
        responses={"4XX": PROBLEM},
    )
    async def metrics(_: Request) -> Response:
        return Response(await tallies.scrape(), media_type=MEDIA_TYPE)
