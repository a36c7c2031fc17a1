"""What a route module supplies, and the router that it adds its routes to.

A route that scores rows is an `Endpoint`, made of two plain functions: `read` turns a request into
a `ScoringTask`, and the task's `write` turns the `Result` into a response. Both may run in a
thread, where they should leave long documents to `parse_json` and `json_response`, which work in
slices. Any other route is a coroutine from a request to a response. All may raise `AsambleaError`.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import fastapi
from starlette.routing import compile_path

from ..ensemble import Prediction, PredictOptions
from ..model import Model
from ..schema.encoder import Encoded
from ..schema.schema import Schema
from .request import Request
from .responses import ErrorWriter, Response, problem_response, to_starlette

_Handler = Callable[[Request], Awaitable[Response]]
_NO_PARAMETERS: Mapping[str, str] = {}


@dataclass(slots=True)
class Result:
    """A task's rows, encoded for the model that scores them. It predicts on first use."""

    model: Model
    encoded: Encoded
    options: PredictOptions
    computed: Prediction | None = field(default=None, init=False)

    @property
    def prediction(self) -> Prediction:
        if self.computed is None:
            self.computed = self.model.answer(self.encoded.matrix, self.options)
        return self.computed


@dataclass(slots=True)
class ScoringTask:
    model: str | None  # NAME, NAME:VERSION, or None for the default
    rows: Any  # whatever `Schema.encode` takes, or what `parse_json` made
    options: PredictOptions
    write: Callable[[Result], Response]
    # For a task that does more than predict: the nanoseconds that it takes for one row, given those
    # of the row's prediction. Such a task never runs on the event loop, and its rows count
    # neither for drift nor for the prediction log.
    cost: Callable[[Model, float], float] | None = None
    encode: Callable[[Schema, Any], Encoded] = Schema.encode
    values: Callable[[Model], int] | None = None  # what else the answer holds for each row
    ids: list[str | int] | None = None  # the caller's own name for each row


@dataclass(frozen=True, slots=True)
class Endpoint:
    route: str  # with `{parameters}`; also its label in metrics and logs
    read: Callable[[Request], ScoringTask]
    unpacks: bool = False  # a short body may hold much, so each counts as the longest allowed


class Router:
    """The table of routes. `documentation` is what FastAPI's `add_api_route` takes.

    FastAPI serves the GET routes. Endpoints are matched here, because its router and middleware
    take longer than a one-row prediction does.
    """

    def __init__(self, api: fastapi.FastAPI) -> None:
        self.api = api
        self._endpoints: dict[str, Endpoint] = {}
        self._patterns: list[tuple[re.Pattern[str], Endpoint]] = []
        self._keyless: list[str] = []
        self._error_writers: dict[str, ErrorWriter] = {}

    def post(self, endpoint: Endpoint, **documentation: Any) -> None:
        pattern, _, parameters = compile_path(endpoint.route)
        if parameters:
            self._patterns.append((pattern, endpoint))
        else:
            self._endpoints[endpoint.route] = endpoint

        # FastAPI lists the route in the OpenAPI document, and answers 405 to other methods.
        async def route() -> None:
            raise fastapi.HTTPException(404)  # its pattern also matches with a final line break

        self.api.post(endpoint.route, include_in_schema=bool(documentation), **documentation)(route)

    def get(self, path: str, **documentation: Any) -> Callable[[_Handler], _Handler]:
        """A decorator that serves GET at this path."""

        def add(handler: _Handler) -> _Handler:
            async def route(routed: fastapi.Request) -> fastapi.Response:
                request: Request = routed.scope["request"]
                request.path = routed.path_params
                return to_starlette(await handler(request))

            options = {"name": handler.__name__, **documentation}
            self.api.add_api_route(path, route, include_in_schema=bool(documentation), **options)
            return handler

        return add

    def probe(
        self, path: str, body: bytes, check: Callable[[], None] = lambda: None, **documentation: Any
    ) -> None:
        """Serve a health check, which needs no key. It answers `body` unless `check` raises."""
        self.allow_keyless(path)

        @self.get(path, **documentation)
        async def answer(_: Request) -> Response:
            check()
            return Response(body)

    def match(self, path: str) -> tuple[Endpoint | None, Mapping[str, str]]:
        """The endpoint that takes a POST to this path, and the path's parameters."""
        if (endpoint := self._endpoints.get(path)) is not None:
            return endpoint, _NO_PARAMETERS
        for pattern, endpoint in self._patterns:
            if found := pattern.match(path):
                return endpoint, found.groupdict()
        return None, _NO_PARAMETERS

    def endpoint_routes(self) -> list[str]:
        return [*self._endpoints, *(endpoint.route for _, endpoint in self._patterns)]

    def could_be_route(self, path: str) -> bool:
        """Whether some route begins with the same segment as this path."""
        firsts = {getattr(route, "path", "/").split("/")[1] for route in self.api.routes}
        return path.split("/")[1] in firsts

    def allow_keyless(self, *paths: str) -> None:
        """Open health checks and static pages to all. A final `*` opens whatever lies below."""
        self._keyless += paths

    def is_keyless(self, path: str) -> bool:
        return any(fnmatchcase(path, pattern) for pattern in self._keyless)

    def write_errors(self, prefix: str, writer: ErrorWriter) -> None:
        """Give the errors under this path another protocol's format."""
        self._error_writers[prefix] = writer

    def error_writer(self, path: str) -> ErrorWriter:
        writers = self._error_writers.items()
        return next((each for prefix, each in writers if path.startswith(prefix)), problem_response)
