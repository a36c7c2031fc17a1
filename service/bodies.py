"""Request bodies: read and inflated within the limit, and counted against the worker's budget."""

import asyncio
import zlib
from collections.abc import Mapping

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from ..errors import TooLargeError, UnreadableError
from .replies import Refusal
from .settings import MIB, Settings

# So little is never turned away, which keeps small requests going while large ones are refused.
_ALWAYS_ADMITTED = 1 << 16
_INFLATE_STEP = 1 << 16
_MOST_GZIP_MEMBERS = 10_000
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


class Budget:
    """The bytes that a worker's requests hold, from a body's first to the answer's last."""

    def __init__(self, settings: Settings) -> None:
        self.limit = settings.max_bytes_in_flight
        self.held = 0


class Ticket:
    """One request's share of the budget. Only the event loop may use it."""

    __slots__ = ("_budget", "held")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.held = 0

    def expect(self, size: int) -> None:
        """Refuses unless there is room for so much in all. A lone request always has room."""
        others = self._budget.held - self.held
        if size > _ALWAYS_ADMITTED and others and others + size > self._budget.limit:
            detail = "the server is busy with other large requests; try again shortly"
            raise Refusal(503, detail)

    def claim(self, size: int) -> None:
        self.expect(size)
        self.hold(size)

    def hold(self, size: int) -> None:
        self._budget.held += size - self.held
        self.held = size


async def read_body(
    receive: Receive, headers: Mapping[bytes, bytes], ticket: Ticket, limit: int
) -> bytes:
    """Bytes count as they arrive, so that a slow sender holds no more than it has sent."""
    declared = int(headers.get(b"content-length", 0))
    if declared > limit:
        raise _too_large(limit)
    if declared > _ALWAYS_ADMITTED:
        ticket.expect(declared)
    chunks: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk: bytes = message.get("body", b"")
        size += len(chunk)
        if size > limit:
            raise _too_large(limit)
        more = message.get("more_body", False)
        if not more and not chunks:
            return chunk
        ticket.claim(size)
        chunks.append(chunk)
        if not more:
            # Joining gives up the interpreter's lock, and fresh memory takes 1 ms a megabyte.
            return await asyncio.to_thread(b"".join, chunks) if size > MIB else b"".join(chunks)


def is_compressed(encoding: bytes) -> bool:
    name = encoding.strip().lower()
    if name not in (b"", b"identity", b"gzip", b"x-gzip", b"deflate"):
        detail = "the body's Content-Encoding is not supported; use gzip, deflate or none"
        raise Refusal(415, detail, ((b"accept-encoding", b"gzip, deflate"),))
    return name not in (b"", b"identity")


def inflate(body: bytes, limit: int) -> bytes:
    """Every member of a gzip or zlib stream, stopping as soon as the limit is passed."""
    inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
    parts: list[bytes] = []
    room, members = limit, 1
    for start in range(0, len(body), _INFLATE_STEP):
        pending = body[start : start + _INFLATE_STEP]
        while pending:
            if inflater.eof:
                inflater, members = zlib.decompressobj(_ZLIB_OR_GZIP), members + 1
            try:
                parts.append(inflater.decompress(pending, room + 1))
            except zlib.error:
                raise UnreadableError("the body is not valid gzip or deflate data") from None
            room -= len(parts[-1])
            if room < 0:
                raise _too_large(limit, "inflated body")
            if members > _MOST_GZIP_MEMBERS:
                raise TooLargeError(f"the body has over {_MOST_GZIP_MEMBERS:,} gzip members")
            pending = inflater.unused_data
    if not inflater.eof:
        raise UnreadableError("the compressed body is cut short")
    return b"".join(parts)


def _too_large(limit: int, what: str = "body") -> TooLargeError:
    return TooLargeError(f"the {what} is over {limit:,} bytes; send the rows in several requests")
