"""The ASGI application. It checks access, serves endpoints, and leaves the rest to FastAPI."""

import asyncio
import gc
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from time import perf_counter

import fastapi
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import AsambleaError
from ..evaluation import ensemble_stats
from ..explain import exact
from .auth import Access
from .decoding import json_document
from .dispatch import Dispatcher
from .logs import is_request_id, log_request, request_ids
from .metrics import Metrics
from .monitoring import log_lines
from .request import Request
from .responses import HTTPError, Response, describe_error, send_response, to_starlette
from .routes import health, kserve_v1, kserve_v2, mlflow, models, openapi, predict, ui, ui_answers
from .routing import Endpoint, Router
from .settings import Settings
from .store import Store
from .totals import Exchange, Totals
from .tracing import start_tracing

_log = logging.getLogger(__name__)

_Loop = Callable[[], Awaitable[None]]

_RESTART_SECONDS = 1


def create_app(settings: Settings, exchange: Exchange | None = None) -> "Service":
    """The application, with its models loaded and warm. Without `exchange`, it counts alone."""
    service = Service(settings, exchange or Totals().exchange)
    router, store = service.router, service.store
    predict.install(router)
    models.install(router, store)
    health.install(router, store, service.metrics)
    openapi.install(router, store, service.access, settings.root_path)
    kserve_v1.install(router, store)
    kserve_v2.install(router, store)
    mlflow.install(router, store)
    ui.install(router)
    ui_answers.install(router, store, settings)
    service.metrics.start_at_zero(router.endpoint_routes())
    # A proxy may pass its prefix on or strip it. One such as /v2 could not be told from a route.
    if settings.root_path and not router.could_be_route(settings.root_path):
        service.prefix = settings.root_path + "/"
    store.open()
    json_document.warm()
    ensemble_stats.warm()
    exact.warm()
    log_lines.warm()
    return service


class Service:
    def __init__(self, settings: Settings, exchange: Exchange) -> None:
        self.store = Store(settings)
        self.metrics = Metrics(settings, self.store, exchange)
        self.access = Access(settings)
        api = fastapi.FastAPI(
            title="Asamblea",
            version=version("asamblea"),
            lifespan=self._lifespan,
            openapi_url=None,
            redirect_slashes=False,
        )
        for kind in (AsambleaError, HTTPException, Exception):
            api.add_exception_handler(kind, self._handle_fastapi_error)
        self.router = Router(api)
        self._dispatcher = Dispatcher(settings, self.store, self.metrics)
        self._tracer = start_tracing()
        self._logs_requests, self._max_body_bytes = settings.access_log, settings.max_body_bytes
        self._ids = request_ids()
        self.prefix = ""  # the root path and a slash, if it is to be stripped
        # They run for as long as the worker does, and are started again if they fail.
        self.loops: list[_Loop] = [self.store.watch, self.metrics.keep_flushing]
        if self.metrics.prediction_log:
            self.loops.append(self.metrics.prediction_log.keep_writing)
        self._serve: ASGIApp = self._serve_http
        if settings.cors_origins:
            self._serve = CORSMiddleware(
                self._serve_http,
                settings.cors_origins,
                allow_methods=("GET", "POST"),
                allow_headers=("*",),
                allow_private_network=True,
                expose_headers=("X-Request-ID", "Retry-After", "Inference-Header-Content-Length"),
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._serve if scope["type"] == "http" else self.router.api)(scope, receive, send)

    async def _serve_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, query, headers = scope["method"], scope["query_string"], dict(scope["headers"])
        path, endpoint, request = self._begin(method, scope["path"], query, headers)
        keyless = endpoint is None and self.router.is_keyless(path)
        try:
            if not keyless and (denied := self.access.check(headers)):
                response = self._error_response(path, denied, request)
            elif endpoint is not None:
                response = await self._answer(endpoint, request, receive)
            else:
                return await self._serve_fastapi(request, {**scope, "path": path}, receive, send)
            request.status = response.status
            await send_response(send, response, request.id)
        except ClientDisconnect:
            pass
        finally:
            self._dispatcher.budget.hold(request, 0)
            self.record(request, quiet=keyless and request.status < 400)

    def answer_at_once(
        self, url: bytes, headers: Mapping[bytes, bytes], body: bytes
    ) -> tuple[Response, Request] | None:
        """For the shortcut: a POST's response, to send and `record`. None if it waits or fails."""
        target, _, query = url.partition(b"?")
        _, endpoint, request = self._begin("POST", target.decode("latin-1"), query, headers)
        if endpoint is None or len(body) > self._max_body_bytes or self.access.check(headers):
            return None
        request.body = body
        try:
            response = self._dispatcher.answer_at_once(endpoint, request)
        except Exception:  # the ASGI path meets the same error again, and reports it
            return None
        return None if response is None else (response, request)

    def record(self, request: Request, quiet: bool = False) -> None:
        request.seconds = perf_counter() - request.started
        self.metrics.count_request(request)
        if self._logs_requests and not quiet:
            log_request(request)
        if self._tracer and not quiet:
            self._tracer.add(request)

    def _begin(
        self, method: str, path: str, query: bytes, headers: Mapping[bytes, bytes]
    ) -> tuple[str, Endpoint | None, Request]:
        """The path without a proxy's prefix, any endpoint that takes it, and the new request."""
        if self.prefix and path.startswith(self.prefix):
            path = path[len(self.prefix) - 1 :]
        endpoint, parameters = self.router.match(path) if method == "POST" else (None, {})
        given = headers.get(b"x-request-id")
        name = given if given and is_request_id(given) else next(self._ids)
        route = endpoint.route if endpoint else "other"
        request = Request(name, method, headers, query, b"", parameters, route, perf_counter())
        return path, endpoint, request

    async def _answer(self, endpoint: Endpoint, request: Request, receive: Receive) -> Response:
        try:
            response = await self._dispatcher.answer(endpoint, request, receive)
        except ClientDisconnect:
            raise
        except Exception as error:
            response = self._error_response(endpoint.route, error, request)
            # The traceback's frames hold the rows, in a cycle that would outlive the request.
            error.__traceback__ = error.__context__ = None
            request.body = b""
        if request.held:
            self._dispatcher.budget.hold(request, len(response.body))
        return response

    async def _serve_fastapi(
        self, request: Request, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                request.status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request.id)]
            await send(message)

        scope["request"] = request
        try:
            await self.router.api(scope, receive, send_with_id)
        finally:
            request.route = getattr(scope.get("route"), "path", request.route)

    async def _handle_fastapi_error(
        self, routed: fastapi.Request, error: Exception
    ) -> fastapi.Response:
        path, request = routed.scope["path"], routed.scope["request"]
        if isinstance(error, HTTPException):
            detail, headers = error.detail, Headers(error.headers)
            if detail in ("Not Found", "Method Not Allowed"):
                detail = f"there is no route {request.method} {path!r:.80}; see /docs"
            error = HTTPError(error.status_code, detail, tuple(headers.raw))
        return to_starlette(self._error_response(path, error, request))

    def _error_response(self, path: str, error: Exception, request: Request) -> Response:
        if not isinstance(error, AsambleaError):
            name = request.id.decode()
            _log.error("request failed", exc_info=error, extra={"fields": {"request_id": name}})
            error = HTTPError(500, f"the server failed; its log has request {name}")
        response = self.router.error_writer(path)(describe_error(error))
        if isinstance(error, HTTPError):
            response.headers += error.headers
        if response.status == 503:
            response.headers += ((b"retry-after", b"1"),)
        return response

    @asynccontextmanager
    async def _lifespan(self, _: fastapi.FastAPI) -> AsyncIterator[None]:
        # The event loop releases the GIL several times a request. Beside a busy thread it waits
        # one switch interval to get it back each time, so the interval is made short.
        sys.setswitchinterval(0.0005)
        # A full garbage collection stalls every request while it walks all objects. So the
        # libraries' objects are frozen, and full collections are made rare.
        gc.collect()
        gc.freeze()
        gc.set_threshold(2000, 10, 1000)
        background = [asyncio.create_task(_keep_running(loop)) for loop in self.loops]
        yield
        for task in background:
            task.cancel()
        await asyncio.wait(background)
        if self._tracer:
            self._tracer.close()


async def _keep_running(loop: _Loop) -> None:
    while True:
        try:
            await loop()
        except Exception:
            _log.exception("a background loop failed, and goes on")
        await asyncio.sleep(_RESTART_SECONDS)
