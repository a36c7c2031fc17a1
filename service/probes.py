"""The routes that a balancer and a monitor call."""

from typing import TYPE_CHECKING

from starlette.responses import PlainTextResponse, Response

from .docs import PROBLEM, describe_get
from .metrics import MEDIA_TYPE
from .replies import Reply, json_reply
from .schemas import Health

if TYPE_CHECKING:
    from .app import Service


def install(service: "Service") -> None:
    api = service.api
    service.allow_keyless("/health/live", "/health/ready")

    @api.get("/health/live", **describe_get("Is the process answering?", Health, keyless=True))
    async def live() -> Response:
        return json_reply({"status": "alive"}).response()

    @api.get("/health/ready", **describe_get("Should it get traffic?", Health, keyless=True))
    async def ready() -> Response:
        service.check_ready()
        return json_reply({"status": "ready"}).response()

    @api.get(
        "/metrics",
        summary="Get Prometheus metrics",
        response_class=PlainTextResponse,
        responses={"4XX": PROBLEM},
    )
    async def metrics() -> Response:
        return Reply(await service.metrics.scrape(), media_type=MEDIA_TYPE).response()
