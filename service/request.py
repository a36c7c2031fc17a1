"""Reading a request: its body, within the size limit and the memory budget, and its options."""

import asyncio
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from ..ensemble import PREDICT, PredictOptions
from ..errors import InputError, TooLargeError, UnreadableError, describe_invalid
from ..io.csv import parse_csv
from ..io.table import Table
from .responses import HTTPError
from .schemas import ModelChoice, Parameters
from .settings import MIB

# A body up to this size is always admitted, so small requests go on while large ones are refused.
_ALWAYS_ADMITTED = 1 << 16
_INFLATE_STEP = 1 << 16
_MOST_GZIP_MEMBERS = 10_000
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

_CACHED_BYTES = 1024

_O = TypeVar("_O", bound=ModelChoice)

# The last two are what curl and browsers put on a JSON body that was given no type.
_JSON_TYPES = {b"application/json", b"", b"application/x-www-form-urlencoded", b"text/plain"}
_CHARSET = re.compile(rb'charset="?([\w.:-]{1,40})', re.IGNORECASE)
_CSV_TYPES = {b"text/csv", b"application/csv", b"text/tab-separated-values"}


@dataclass(slots=True)
class Request:
    """What a caller sent, and what became of it: for its log line, its span and the metrics."""

    id: bytes
    method: str
    headers: Mapping[bytes, bytes]  # by lower-case name
    query: bytes
    body: bytes  # a route gets it whole, inflated and within the limit
    path: Mapping[str, str]  # the route's parameters
    route: str  # a template, and never the caller's own path, because it becomes a label
    started: float  # by `perf_counter`
    status: int = 499  # as nginx logs a client that left before its answer
    seconds: float = 0.0
    model: str | None = None
    version: int | None = None
    rows: int | None = None
    held: int = 0  # its share of the `MemoryBudget`

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def csv_rows(self, keep_blank: bool = True) -> Table | None:
        """The table if the body is CSV, and None if it is JSON."""
        if self.headers.get(b"content-type") in _JSON_TYPES:
            return None
        media_type = self.media_type
        if media_type in _CSV_TYPES:
            charset = _CHARSET.search(self.headers[b"content-type"])
            return parse_csv(self.body, keep_blank, charset[1].decode() if charset else None)
        if media_type in _JSON_TYPES or media_type.endswith(b"+json"):
            return None
        raise HTTPError(415, "send the rows as application/json or as text/csv")


class MemoryBudget:
    """The bytes that a worker's requests hold, from a body's first to the response's last.

    Only the event loop may use it.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._held = limit, 0

    def expect(self, request: Request, size: int) -> None:
        """Raise a 503 unless this request can hold `size` bytes. A lone request always can."""
        others = self._held - request.held
        if size > _ALWAYS_ADMITTED and others and others + size > self._limit:
            raise HTTPError(503, "the server is busy with other large requests; try again shortly")

    def claim(self, request: Request, size: int) -> None:
        self.expect(request, size)
        self.hold(request, size)

    def hold(self, request: Request, size: int) -> None:
        self._held += size - request.held
        request.held = size


async def receive_body(
    request: Request, receive: Receive, budget: MemoryBudget, limit: int
) -> bytes:
    """Bytes count as they arrive, so that a slow sender holds no more than it has sent."""
    declared = int(request.headers.get(b"content-length", 0))
    if declared > limit:
        raise _too_large(limit)
    budget.expect(request, declared)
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
        budget.claim(request, size)
        chunks.append(chunk)
        if not more:
            # Joining gives up the interpreter's lock, and fresh memory takes 1 ms a megabyte.
            return await asyncio.to_thread(b"".join, chunks) if size > MIB else b"".join(chunks)


def is_compressed(encoding: bytes) -> bool:
    name = encoding.strip().lower()
    if name not in (b"", b"identity", b"gzip", b"x-gzip", b"deflate"):
        detail = "the body's Content-Encoding is not supported; use gzip, deflate or none"
        raise HTTPError(415, detail, ((b"accept-encoding", b"gzip, deflate"),))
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


def read_predict_options(
    kind: type[Parameters], query: bytes, body: Mapping[str, Any]
) -> tuple[str | None, PredictOptions]:
    """The model that a request names, and what it asks of it.

    A caller sends the same options again and again, so the short ones are validated once.
    """
    read = _cached_predict_options if len(query) <= _CACHED_BYTES else _predict_options
    for value in body.values():
        if type(value) in (list, dict) or (type(value) is str and len(value) > _CACHED_BYTES):
            return _predict_options(kind, query, **body)
    return read(kind, query, **body)


def _predict_options(
    kind: type[Parameters], query: bytes, /, **body: Any
) -> tuple[str | None, PredictOptions]:
    given = dict(read_options(kind, query, body))
    model = given.pop("model")
    options = PredictOptions(**given, votes=kind.votes)
    return model, PREDICT if options == PREDICT else options


_cached_predict_options = lru_cache(maxsize=256, typed=True)(_predict_options)  # `1` is not `true`


def read_options(kind: type[_O], query: bytes, body: Mapping[str, Any] | None = None) -> _O:
    """Validate options. A body's must have their JSON types; a query string's are text."""
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True)
    for name in (*(body or ()), *(name for name, _ in pairs)):
        if name not in kind.model_fields:
            known = ", ".join(kind.model_fields)
            raise InputError(f"there is no option {name!r:.80} here; the options are {known}")
    given: dict[str, Any] = {}
    try:
        sources = [kind.model_validate({name: text}) for name, text in set(pairs)]
        for source in (*sources, kind.model_validate(body or {}, strict=True)):
            for name in source.model_fields_set:
                value = getattr(source, name)
                if value is not None and given.setdefault(name, value) != value:
                    raise InputError(f"option {name!r} is given twice, with different values")
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "positive":  # pydantic has an error for each type
            raise InputError(
                "option 'positive' should be a label: text, a number, true or false"
            ) from None
        raise InputError(describe_invalid(error.errors(), "option {!r}".format)) from None
    return kind.model_validate(given)
