"""Answers a small prediction without uvicorn's ASGI cycle, which costs more than its model does.

A connection's next request is first read here. At anything unusual (a large body, a refusal, work
that needs a thread, a second request behind it) its bytes are handed over, untouched, for uvicorn
to read again. So only plain successes are written here, by the same handlers.
"""

import asyncio
import math
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..app import Service
from ..replies import Reply
from ..visit import Visit

_MOST_BYTES = 1 << 16
_UNUSUAL_HEADERS = frozenset({b"expect", b"transfer-encoding", b"content-encoding", b"upgrade"})
# From this many connections, all that are ready are read, then answered, then written to. Each
# stage keeps its code in the processor's cache, and the callers' process is woken once.
_CROWD = 4


class _Request:
    """One connection's parser, and what it has read of the current request."""

    def __init__(self) -> None:
        self.parser = HttpRequestParser(self)
        self.received = self.url = self.body = b""
        self.headers: dict[bytes, bytes] = {}
        self.usual, self.whole = True, False

    def on_message_begin(self) -> None:
        self.url, self.body, self.headers = b"", b"", {}
        self.usual = self.usual and not self.whole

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
            and int(self.headers.get(b"content-length", 0)) <= _MOST_BYTES
        )

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.whole = True


class ShortcutProtocol(HttpToolsProtocol):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._service = cast(Service, self.app)
        self._crowd = _crowd_of(self.loop)
        self._request: _Request | None = None
        self._reading = False  # whether uvicorn's parser is inside a request
        self._untimed = False  # whether the last answer was ours, and left no keep-alive timer

    def parse(self, data: bytes) -> None:
        """Uvicorn's way."""
        raise NotImplementedError

    def data_received(self, data: bytes) -> None:
        request = self._request
        if request is None or not request.received:
            if not self._may_begin(data):
                return self._pass_on(data)
            self._unset_keepalive_if_required()
            request = self._request = request or _Request()
        request.received += data
        try:
            request.parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            request.usual = False
        if not request.usual or len(request.received) > _MOST_BYTES:
            self.hand_over()
        elif request.whole and len(self.connections) >= _CROWD:
            self._crowd.add(self)
        elif request.whole and (answered := self.answer()):
            self.write(*answered)
        return None

    def _may_begin(self, data: bytes) -> bool:
        return (
            data.startswith(b"POST /")
            and len(data) <= _MOST_BYTES
            and not (self._reading or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
            and self.deadline == math.inf  # or the worker is draining
        )

    def answer(self) -> tuple[Reply, Visit] | None:
        """None if the request is now uvicorn's, or its caller has left."""
        request = self._request
        if request is None or not request.whole:
            return None
        answered = self._service.answer_at_once(request.url, request.headers, request.body)
        if answered is None:
            self.hand_over()
        request.received, request.body, request.whole = b"", b"", False
        return answered

    def write(self, reply: Reply, visit: Visit) -> None:
        headers = b""
        for header in (*self.server_state.default_headers, *reply.headers):
            headers += b"%s: %s\r\n" % header
        status, body = STATUS_LINE[reply.status], reply.body
        if not self.transport.is_closing():
            visit.status, self._untimed = reply.status, True
            self.transport.write(
                b"%s%scontent-type: %s\r\ncontent-length: %d\r\nx-request-id: %s\r\n\r\n%s"
                % (status, headers, reply.media_type, len(body), visit.id, body)
            )
        self._service.record(visit)

    def hand_over(self) -> None:
        """Leaves the connection as uvicorn would have it. Called each second, and at shutdown."""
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
            del self._request.parser  # they hold each other, and full collections are rare here
            self._request = None

    def _pass_on(self, data: bytes) -> None:
        self._untimed = False
        self._unset_keepalive_if_required()
        self.parse(data)

    def on_message_begin(self) -> None:
        self._reading = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._reading = False
        super().on_message_complete()

    def shutdown(self) -> None:
        self.hand_over()
        super().shutdown()

    def retire(self, within: float) -> None:
        self.hand_over()
        super().retire(within)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)


class _Crowd:
    """The connections whose requests became whole in this turn of the event loop."""

    def __init__(self, call_soon: Callable[[Callable[[], None]], object]) -> None:
        self._call_soon = call_soon
        self._waiting: list[ShortcutProtocol] = []

    def add(self, connection: ShortcutProtocol) -> None:
        if not self._waiting:
            self._call_soon(self._serve)
        self._waiting.append(connection)

    def _serve(self) -> None:
        waiting, self._waiting = self._waiting, []
        for connection, answered in [(each, each.answer()) for each in waiting]:
            if answered:
                connection.write(*answered)


@cache
def _crowd_of(loop: asyncio.AbstractEventLoop) -> _Crowd:
    return _Crowd(loop.call_soon)
