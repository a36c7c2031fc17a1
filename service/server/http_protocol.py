"""Uvicorn's HTTP connection, with guards against stalling clients, and the shortcut.

Both classes override private parts of uvicorn, which `test_uvicorn_hooks.py` checks still exist.
"""

import asyncio
import math
import sys
import time
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from ..app import Service
from ..request import Request
from ..responses import Response

_MOST_HEADER_BYTES = 64 * 1024

# A body makes progress only in steps of this size, so a trickle cannot hold a connection open.
_STEP_BYTES = 16 * 1024

# Requests are parsed this much at a time, which bounds those that wait behind the one being served.
_PARSE_BYTES = 4096
_PROBE_SECONDS = 0.2

_SHORTCUT_BYTES = 1 << 16
_UNUSUAL_HEADERS = frozenset(
    {b"expect", b"origin", b"transfer-encoding", b"content-encoding", b"upgrade"}
)
# From this many connections, all that are ready are read, then answered, then written to. Each
# stage keeps its code in the processor's cache, and the callers' process is woken once.
_BATCH_CONNECTIONS = 4
_batch: list["ShortcutProtocol"] = []  # those that completed a request in this turn of the loop


class _Flow(FlowControl):
    """Uvicorn resumes reading for each request that it serves, however many wait behind it."""

    unparsed = b""

    def resume_reading(self) -> None:
        if not self.unparsed:
            super().resume_reading()


class GuardedProtocol(HttpToolsProtocol):
    """Drops clients that stall or never end their headers, holds back those that send requests
    faster than they are answered, answers those that half-close, and declines protocol upgrades.

    It only counts bytes, and `drop_if_stalled` reads the clock, so no request pays for a timer.
    """

    flow: _Flow
    most_connections = math.inf  # in a worker

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._received = 0
        self._unfinished: tuple[object, int] = (None, 0)  # a request, and where its headers began
        self._progress: object = None
        self._progressed_at = time.monotonic()
        self._serving: RequestResponseCycle | None = None  # `cycle` is the last one parsed
        self._parsing = b""
        self._ended = False  # whether the client has sent its last byte

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        if len(self.connections) > GuardedProtocol.most_connections:
            self._make_room()

    def _make_room(self) -> None:
        """Close an idle connection. With no file left, new ones would be reset, probes too."""
        others = cast(set[GuardedProtocol], self.connections - {self})
        idle = [
            other
            for other in others
            if (other.cycle is None or other.cycle.response_complete)
            and not other.transport.is_closing()
        ]
        if idle:
            min(idle, key=lambda other: other._progressed_at).shutdown()

    def data_received(self, data: bytes) -> None:
        flow = self.flow
        flow.unparsed += data
        while flow.unparsed and not self.pipeline and not self.transport.is_closing():
            size = max(_PARSE_BYTES, self._body_length())
            self._parsing, flow.unparsed = flow.unparsed[:size], flow.unparsed[size:]
            self._received += len(self._parsing)
            super().data_received(self._parsing)
            if self._lacks_headers() and not self.transport.is_closing():
                self._limit_headers()
        self._parsing = b""
        if flow.unparsed and not self.transport.is_closing():
            flow.pause_reading()

    def _body_length(self) -> int:
        """The declared length of a body that is arriving, or 0."""
        if self.cycle is None or not self.cycle.more_body or self._lacks_headers():
            return 0
        return int(dict(self.headers).get(b"content-length", 0))

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._serving = cycle
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._ended and not self._owes_answer():
            self.transport.close()
        elif self.flow.unparsed and not self.pipeline and not self.transport.is_closing():
            GuardedProtocol.data_received(self, b"")
            self.flow.resume_reading()

    def _owes_answer(self) -> bool:
        cycle = self._serving
        return cycle is not None and not (cycle.more_body or cycle.response_complete)

    def eof_received(self) -> bool:  # type: ignore[override]
        """True keeps the connection open for writing."""
        if not self._ended and self._owes_answer():
            self.loop.call_later(_PROBE_SECONDS, self._probe)
        self._ended = True
        return self._owes_answer()

    def _probe(self) -> None:
        """Find out whether the client has left, or has only stopped sending and awaits its answer.

        Only a write can tell them apart, and an interim response is one that clients skip.
        """
        if self._serving is None or self.transport.is_closing():
            return
        self.loop.call_later(_PROBE_SECONDS, self._probe)
        if self._serving.response_started:
            return
        if self._serving.scope["http_version"] == "1.0":  # which has no interim responses
            self.transport.close()
        else:
            self.transport.write(STATUS_LINE[100] + b"\r\n")

    def connection_lost(self, exc: Exception | None) -> None:
        self.cycle = self._serving or self.cycle  # the one that uvicorn tells of the loss
        self.pipeline.clear()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def drop_if_stalled(self, now: float, patience: float) -> None:
        """Called about once a second."""
        unsent = self.transport.get_write_buffer_size()
        answering = self.cycle is not None and not self.cycle.response_complete
        # Only a body may take long. Headers, or the rest of a refused body, have one deadline.
        progress = (self.cycle, self._received // _STEP_BYTES if answering else None, unsent)
        if progress != self._progress or not (unsent or self._awaits_client(answering)):
            self._progress, self._progressed_at = progress, now
        elif now - self._progressed_at > patience:
            self.transport.abort()  # closing would wait for the client to read what is unsent

    def _lacks_headers(self) -> bool:
        return self.scope is not (self.cycle and self.cycle.scope)

    def _awaits_client(self, answering: bool) -> bool:
        if answering:
            return self.cycle.more_body and not self.flow.read_paused
        # Between two requests, uvicorn's keep-alive timer is in charge.
        return self._lacks_headers() or self.timeout_keep_alive_task is None

    def _limit_headers(self) -> None:
        request, start = self._unfinished
        if request is not self.scope:
            self._unfinished = (self.scope, self._received)
        elif self._received - start > _MOST_HEADER_BYTES:
            self.send_400_response(f"The request's headers exceed {_MOST_HEADER_BYTES} bytes.")

    def _should_upgrade(self) -> bool:
        return True  # uvicorn then leaves any offer of an upgrade to `handle_websocket_upgrade`

    def handle_websocket_upgrade(self) -> None:
        """Decline it, and parse the request again without the offer: the parser skipped its body.

        Java's standard client and `curl --http2` offer HTTP/2 on every plain connection.
        """
        method = self.parser.get_method()
        if method == b"CONNECT":
            self.send_400_response("This server is not a proxy.")
            return
        [parsed] = cast(HttpParserUpgrade, sys.exception()).args  # which uvicorn is handling
        lines = [b"%s %s HTTP/1.1" % (method, self.url)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        self.flow.unparsed = b"\r\n".join(
            [*lines, b"", self._parsing[parsed:] + self.flow.unparsed]
        )


class _RequestParser:
    """One connection's parser, and what it has read of the current request."""

    def __init__(self) -> None:
        self.parser = HttpRequestParser(self)
        self.received = self.url = self.body = b""
        self.headers: dict[bytes, bytes] = {}
        self.usual, self.complete = True, False

    def on_message_begin(self) -> None:
        self.url, self.body, self.headers = b"", b"", {}
        self.usual = self.usual and not self.complete

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")

    def on_headers_complete(self) -> None:
        self.usual = (
            self.usual
            and self.parser.should_keep_alive()
            and self.parser.get_http_version() == "1.1"
            and b"#" not in self.url
            and _UNUSUAL_HEADERS.isdisjoint(self.headers)
            and int(self.headers.get(b"content-length", 0)) <= _SHORTCUT_BYTES
        )

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.complete = True


class ShortcutProtocol(GuardedProtocol):
    """Answers a small prediction without uvicorn's ASGI cycle, which costs more than a model does.

    A connection's next request is first read here. At anything unusual (a large body, an error,
    work that needs a thread, a second request behind it) its bytes are handed over, untouched, for
    uvicorn to read again. So only plain successes are written here, by the same endpoints.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._service = cast(Service, self.app)
        self._request: _RequestParser | None = None
        self._reading = False  # whether uvicorn's parser is inside a request
        self._untimed = False  # whether the last answer was ours, and left no keep-alive timer

    def data_received(self, data: bytes) -> None:
        request = self._request
        if request is None or not request.received:
            if not self._may_begin(data):
                return self._pass_on(data)
            self._unset_keepalive_if_required()
            request = self._request = request or _RequestParser()
        request.received += data
        try:
            request.parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            request.usual = False
        if not request.usual or len(request.received) > _SHORTCUT_BYTES:
            self._hand_over()
        elif request.complete and len(self.connections) >= _BATCH_CONNECTIONS:
            if not _batch:
                self.loop.call_soon(_serve_batch)
            _batch.append(self)
        elif request.complete and (answered := self.answer()):
            self.write(*answered)
        return None

    def _may_begin(self, data: bytes) -> bool:
        return (
            data.startswith(b"POST /")
            and len(data) <= _SHORTCUT_BYTES
            and not (self._reading or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
            and self.deadline == math.inf  # or the worker is draining
        )

    def answer(self) -> tuple[Response, Request] | None:
        """None if the request is now uvicorn's, or its caller has left."""
        request = self._request
        if request is None or not request.complete:
            return None
        answered = self._service.answer_at_once(request.url, request.headers, request.body)
        if answered is None:
            self._hand_over()
        request.received, request.body, request.complete = b"", b"", False
        return answered

    def write(self, response: Response, request: Request) -> None:
        headers = b""
        for header in (*self.server_state.default_headers, *response.headers):
            headers += b"%s: %s\r\n" % header
        status, body = STATUS_LINE[response.status], response.body
        if not self.transport.is_closing():
            request.status, self._untimed = response.status, True
            self.transport.write(
                b"%s%scontent-type: %s\r\ncontent-length: %d\r\nx-request-id: %s\r\n\r\n%s"
                % (status, headers, response.media_type, len(body), request.id, body)
            )
        self._service.record(request)

    def _hand_over(self) -> None:
        """Give uvicorn any half-read request, or start the keep-alive timer that we skipped."""
        if self.transport.is_closing():
            return
        if self._request is not None and (received := self._request.received):
            self._forget()
            self._pass_on(received)
        elif self._untimed:
            self._untimed = False
            self.on_response_complete()

    def _forget(self) -> None:
        if self._request is not None:
            del self._request.parser  # break their cycle, since full collections are rare here
            self._request = None

    def _pass_on(self, data: bytes) -> None:
        self._untimed = False
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._reading = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._reading = False
        super().on_message_complete()

    def drop_if_stalled(self, now: float, patience: float) -> None:
        self._hand_over()
        super().drop_if_stalled(now, patience)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._hand_over()
        return super().eof_received()

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def retire(self, within: float) -> None:
        self._hand_over()
        super().retire(within)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)


def _serve_batch() -> None:
    waiting = _batch.copy()
    _batch.clear()
    for connection, answered in [(each, each.answer()) for each in waiting]:
        if answered:
            connection.write(*answered)
