"""OpenTelemetry spans, when the standard variables ask for them.

A span is made from a finished `Request`, so the shortcut has spans too. Like the log,
it holds no cell, key or query string.
"""

import logging
import os
import threading
import time

from .request import Request

_log = logging.getLogger(__name__)

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


def start_tracing() -> "Tracer | None":
    """A platform may set the variables for all its programs, so none of them stops the server."""
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or exporter == "none" or not (exporter or _otlp_setting("ENDPOINT")):
        return None
    if exporter not in ("", "otlp") or _otlp_setting("PROTOCOL") not in ("", "http/protobuf"):
        _log.warning("no spans are sent: the only exporter is otlp, with protocol http/protobuf")
        return None
    try:
        return Tracer()
    except ImportError:
        _log.warning("no spans are sent: they need the otel extra, pip install 'asamblea[otel]'")
    except ValueError as error:
        _log.warning("no spans are sent: %s", error)
    return None


def _otlp_setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return (os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general).strip()


class Tracer:
    """The SDK reads the other variables, such as those for sampling and the collector's headers."""

    def __init__(self) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        named = Resource.create({"service.name": "asamblea"})
        resource = named.merge(OTELResourceDetector().detect())  # the operator's name wins
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer, self._extract = self._provider.get_tracer("asamblea"), propagate.extract
        self._server, self._error = trace.SpanKind.SERVER, trace.StatusCode.ERROR

    def add(self, request: Request) -> None:
        ended = time.time_ns()
        headers = {key.decode("latin-1"): v.decode("latin-1") for key, v in request.headers.items()}
        method = request.method if request.method in _METHODS else "_OTHER"
        attributes: dict[str, str | int | None] = {
            "http.request.method": method,
            "http.route": request.route,
            "http.response.status_code": request.status,
            "asamblea.request_id": request.id.decode(),
            "asamblea.model": request.model,
            "asamblea.version": request.version,
            "asamblea.rows": request.rows,
        }
        span = self._tracer.start_span(
            f"{method} {request.route}",
            self._extract(headers),
            self._server,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=ended - int(request.seconds * 1e9),
        )
        if request.status >= 500:
            span.set_status(self._error)
        span.end(ended)

    def close(self) -> None:
        """Send the last spans, without waiting long for a collector that is away."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(timeout=1)
