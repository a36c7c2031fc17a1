"""The ASGI application: access, a shortcut for prediction routes, and FastAPI for the rest."""

import asyncio
import gc
import logging
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from time import perf_counter
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import compile_path
from starlette.types import Message, Receive, Scope, Send

from .. import evaluation
from ..errors import AsambleaError
from . import catalogue, decoding, docs, predictions, probes, protocols, ui
from .access import Access
from .bodies import Budget, Ticket, read_body
from .endpoint import Call, Endpoint
from .logs import AccessLog
from .metrics import Metrics
from .options import explain
from .pipeline import Pipeline
from .replies import Refusal, Reply, problem, send_reply, status_of
from .settings import Settings
from .store import Store
from .visit import Visit, is_request_id, request_ids

_log = logging.getLogger(__name__)

_Headers = Mapping[bytes, bytes]
_NO_PARAMETERS: Mapping[str, str] = {}


def create_app(settings: Settings) -> "Service":
    """The application, with its models loaded and warm."""
    service = Service(settings)
    for part in (predictions, catalogue, probes, docs, protocols):
        part.install(service)
    ui.install(service.api)
    service.allow_keyless("/ui", "/ui/*")
    service.store.open()
    decoding.warm()
    evaluation.warm()
    return service


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.metrics = Metrics(self.store, settings.metrics_dir)
        self.access = Access(settings)
        self.allow_keyless = self.access.allow_keyless
        self.draining = False
        self.api = FastAPI(
            title="Asamblea",
            version=version("asamblea"),
            lifespan=self._lifespan,
            openapi_url=None,
            redirect_slashes=False,
        )
        for kind in (AsambleaError, HTTPException, RequestValidationError, Exception):
            self.api.add_exception_handler(kind, self._handle_error)
        # FastAPI's router and middleware take longer than a one-row prediction does.
        self.shortcuts: dict[str, Endpoint] = {}
        self.pattern_shortcuts: list[tuple[re.Pattern[str], Endpoint]] = []
        self._pipeline = Pipeline(settings, self.store, self.metrics)
        self._budget = Budget(settings)
        self._log = AccessLog()
        self._logs_requests, self._max_body_bytes = settings.access_log, settings.max_body_bytes
        self._ids = request_ids()
        self._error_shapes: dict[str, Callable[[int, str], Reply]] = {}

    def check_ready(self) -> None:
        if self.draining or not self.store.live:
            raise Refusal(503, "shutting down" if self.draining else "no model is loaded")

    def drain(self) -> None:
        """Fails readiness from now on. Everything else is answered as before."""
        self.draining = True

    def add_endpoint(self, endpoint: Endpoint, **documentation: Any) -> None:
        """Serves POST at the endpoint's route. `documentation` is what FastAPI's routes take."""

        async def route(request: Request) -> Response:
            return _Deferred(self, endpoint, request.path_params)

        self.api.add_api_route(
            endpoint.route,
            route,
            methods=["POST"],
            include_in_schema=bool(documentation),
            **documentation,
        )
        pattern, _, parameters = compile_path(endpoint.route)
        if parameters:
            self.pattern_shortcuts.append((pattern, endpoint))
        else:
            self.shortcuts[endpoint.route] = endpoint

    def shape_errors(self, prefix: str, shape: Callable[[int, str], Reply]) -> None:
        """Errors under this path are written by `shape`, from their status and detail."""
        self._error_shapes[prefix] = shape

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.api(scope, receive, send)
        headers = dict(scope["headers"])
        visit = self._begin(scope["method"], headers)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        endpoint, parameters = None, _NO_PARAMETERS
        if visit.method == "POST":
            endpoint, parameters = self._match_shortcut(path)
        keyless = endpoint is None and self.access.is_keyless(path)
        try:
            if not keyless and (objection := self.access.objection(headers)):
                visit.route = endpoint.route if endpoint else visit.route
                await send_reply(send, self._refuse(path, objection, visit), visit)
            elif endpoint is not None:
                await self.serve(endpoint, parameters, headers, visit, scope, receive, send)
            else:
                await self._route(visit, scope, receive, send)
        finally:
            self.record(visit, quiet=keyless and visit.status < 400)
        return None

    def answer_at_once(
        self, url: bytes, headers: _Headers, body: bytes
    ) -> tuple[Reply, Visit] | None:
        """A whole POST's reply, to send and `record`. None if it must wait, or is refused."""
        target, _, query = url.partition(b"?")
        endpoint, parameters = self._match_shortcut(target.decode("latin-1"))
        if endpoint is None or len(body) > self._max_body_bytes or self.access.objection(headers):
            return None
        visit = self._begin("POST", headers)
        visit.route = endpoint.route
        try:
            call = Call(body, headers, query, parameters)
            reply = self._pipeline.answer_at_once(endpoint, call, visit)
        except Exception:  # `serve` will meet it again, and word it
            return None
        return None if reply is None else (reply, visit)

    def record(self, visit: Visit, quiet: bool = False) -> None:
        visit.seconds = perf_counter() - visit.started
        self.metrics.count_request(visit)
        if self._logs_requests and not quiet:
            self._log.add(visit)

    def _begin(self, method: str, headers: _Headers) -> Visit:
        given = headers.get(b"x-request-id")
        request_id = given if given and is_request_id(given) else next(self._ids)
        return Visit(request_id, method, perf_counter())

    def _match_shortcut(self, path: str) -> tuple[Endpoint | None, Mapping[str, str]]:
        if (endpoint := self.shortcuts.get(path)) is not None:
            return endpoint, _NO_PARAMETERS
        for pattern, endpoint in self.pattern_shortcuts:
            if found := pattern.match(path):
                return endpoint, found.groupdict()
        return None, _NO_PARAMETERS

    async def serve(
        self,
        endpoint: Endpoint,
        parameters: Mapping[str, str],
        headers: _Headers,
        visit: Visit,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        """Answers an endpoint's request, whether the shortcut or the router found it."""
        visit.route = endpoint.route
        ticket = Ticket(self._budget)
        try:
            try:
                call = Call(
                    await read_body(receive, headers, ticket, self._max_body_bytes),
                    headers,
                    scope["query_string"],
                    parameters,
                )
                reply = await self._pipeline.answer(endpoint, call, ticket, visit)
            except ClientDisconnect:
                return
            except Exception as error:
                reply = self._refuse(endpoint.route, error, visit)
                # Its frames hold the rows, and in a cycle they would outstay the request.
                error.__traceback__ = error.__context__ = None
            if ticket.held:
                ticket.hold(len(reply.body))
            await send_reply(send, reply, visit)
        finally:
            if ticket.held:
                ticket.hold(0)

    async def _route(self, visit: Visit, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
                headers = [pair for pair in message["headers"] if pair[0] != b"x-request-id"]
                message["headers"] = [*headers, (b"x-request-id", visit.id)]
            await send(message)

        scope["visit"] = visit
        try:
            await self.api(scope, receive, send_with_id)
        finally:
            visit.route = getattr(scope.get("route"), "path", visit.route)

    async def _handle_error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            error = Refusal(422, explain(error.errors()))
        elif isinstance(error, HTTPException):
            error = _routing_refusal(request, error)
        return self._refuse(request.scope["path"], error, request.scope["visit"]).response()

    def _refuse(self, path: str, error: Exception, visit: Visit) -> Reply:
        if isinstance(error, AsambleaError):
            status, detail = status_of(error), str(error)
        else:
            status, detail = 500, f"the server failed; its log has request {visit.id.decode()}"
            _log.error(
                "request failed",
                exc_info=error,
                extra={"fields": {"request_id": visit.id.decode()}},
            )
        shapes = (shape for prefix, shape in self._error_shapes.items() if path.startswith(prefix))
        reply = next(shapes, problem)(status, detail)
        if isinstance(error, Refusal):
            reply.headers += error.headers
        if status == 503:
            reply.headers += ((b"retry-after", b"1"),)
        return reply

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        # The loop gives up the interpreter's lock several times a request, and beside a busy
        # thread waits this long to get it back each time.
        sys.setswitchinterval(0.0005)
        # A full collection stalls every request while it walks the libraries' objects, and the
        # rows of any large body. So the first are set aside, and such collections made rare.
        gc.collect()
        gc.freeze()
        gc.set_threshold(2000, 10, 1000)
        with self._log:
            chores = asyncio.gather(self.store.watch(), self.metrics.keep_flushing())
            yield
            chores.cancel()
            await asyncio.gather(chores, return_exceptions=True)


class _Deferred(Response):
    """Hands a request that came through the router to the same code as the shortcut's."""

    def __init__(self, service: Service, endpoint: Endpoint, parameters: Mapping[str, str]) -> None:
        super().__init__()
        self._service, self._endpoint, self._parameters = service, endpoint, parameters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, visit = dict(scope["headers"]), scope["visit"]
        await self._service.serve(
            self._endpoint, self._parameters, headers, visit, scope, receive, send
        )


def _routing_refusal(request: Request, error: HTTPException) -> Refusal:
    headers = tuple(
        (key.lower().encode(), value.encode()) for key, value in (error.headers or {}).items()
    )
    detail = error.detail
    if detail in ("Not Found", "Method Not Allowed"):
        detail = f"there is no route {request.method} {request.scope['path']!r:.80}; see /docs"
    return Refusal(error.status_code, detail, headers)
