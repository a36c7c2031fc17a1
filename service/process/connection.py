"""Uvicorn's HTTP connection, made safe against clients that stall or never end their headers."""

import time
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from .shortcut import ShortcutProtocol

MOST_HEADER_BYTES = 64 * 1024

# What a body must bring to count as moving: a byte now and then does not keep a connection.
_STEP_BYTES = 16 * 1024


class Connection(ShortcutProtocol):
    """Counts bytes, and leaves the clock to `drop_if_stalled`: no request pays for a timer."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._received = 0
        self._unfinished: tuple[object, int] = (None, 0)  # a request, and where its headers began
        self._progress: object = None
        self._progressed_at = time.monotonic()

    def parse(self, data: bytes) -> None:
        self._received += len(data)
        while data:
            try:
                self.parser.feed_data(data)
            except HttpParserError:
                return self.send_400_response("The request is not valid HTTP.")
            except HttpParserUpgrade as upgrade:
                data = self._decline_upgrade(data[upgrade.args[0] :])
            else:
                return self._limit_headers() if self._lacks_headers() else None
        return None

    def drop_if_stalled(self, now: float, patience: float) -> None:
        """Called about once a second."""
        self.hand_over()
        unsent = self.transport.get_write_buffer_size()
        answering = self.cycle is not None and not self.cycle.response_complete
        # Only a body may take long. Headers, or the rest of a refused body, have one deadline.
        progress = (self.cycle, self._received // _STEP_BYTES if answering else None, unsent)
        if progress != self._progress or not (unsent or self._is_owed_bytes(answering)):
            self._progress, self._progressed_at = progress, now
        elif now - self._progressed_at > patience:
            self.transport.abort()  # closing would wait for the client to read what is unsent

    def _lacks_headers(self) -> bool:
        return self.scope is not (self.cycle and self.cycle.scope)

    def _is_owed_bytes(self, answering: bool) -> bool:
        if answering:
            return self.cycle.more_body and not self.flow.read_paused
        # Between two requests, uvicorn's keep-alive timer is in charge.
        return self._lacks_headers() or self.timeout_keep_alive_task is None

    def _limit_headers(self) -> None:
        request, start = self._unfinished
        if request is not self.scope:
            self._unfinished = (self.scope, self._received)
        elif self._received - start > MOST_HEADER_BYTES:
            self.send_400_response(f"The request's headers exceed {MOST_HEADER_BYTES} bytes.")

    def _should_upgrade(self) -> bool:
        return True  # so uvicorn starts no request that offers one, and `_decline_upgrade` can

    def _decline_upgrade(self, rest: bytes) -> bytes:
        """The request to read again, without its offer, after which the parser skips the body.

        Java's standard client and `curl --http2` offer HTTP/2 on every plain connection.
        """
        method = self.parser.get_method()
        if method == b"CONNECT":
            self.send_400_response("This server is not a proxy.")
            return b""
        lines = [b"%s %s HTTP/1.1" % (method, self.url)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        return b"\r\n".join([*lines, b"", rest])
