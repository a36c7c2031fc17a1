"""Answers as bytes: JSON written in slices, and errors as problem documents."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

import numpy as np
import orjson
from starlette.responses import Response
from starlette.types import Send

from ..arrays import Array
from ..errors import (
    ArtifactError,
    AsambleaError,
    TooLargeError,
    UnknownModelError,
    UnreadableError,
)
from .visit import Visit

Headers = tuple[tuple[bytes, bytes], ...]

PROBLEM_TYPE = "application/problem+json"

# orjson holds the interpreter's lock throughout a call; this many values take it about 2 ms.
_SLICE_VALUES = 32_768
_SEND_BYTES = 1 << 20
_STATUSES = {UnreadableError: 400, UnknownModelError: 404, TooLargeError: 413, ArtifactError: 503}


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    media_type: bytes = b"application/json"
    headers: Headers = ()

    def response(self) -> Response:
        """The same reply, for a FastAPI route to return."""
        response = Response(self.body, self.status)
        response.raw_headers += [(b"content-type", self.media_type), *self.headers]
        return response


class Refusal(AsambleaError):
    """A request turned down for a reason that only HTTP has."""

    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers


def status_of(error: AsambleaError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def problem(status: int, detail: str) -> Reply:
    """An RFC 9457 problem document."""
    document = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Reply(orjson.dumps(document), status, PROBLEM_TYPE.encode())


async def send_reply(send: Send, reply: Reply, visit: Visit) -> None:
    body = reply.body
    headers = [
        (b"content-type", reply.media_type),
        (b"content-length", b"%d" % len(body)),
        (b"x-request-id", visit.id),
        *reply.headers,
    ]
    visit.status = reply.status
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    # In parts, so that the request lasts, and is counted, for as long as its reader takes.
    sent = 0
    while len(body) - sent > _SEND_BYTES:
        part = body[sent : sent + _SEND_BYTES]
        await send({"type": "http.response.body", "body": part, "more_body": True})
        await asyncio.sleep(0)
        sent += _SEND_BYTES
    await send({"type": "http.response.body", "body": body[sent:]})


def json_reply(document: object, status: int = 200) -> Reply:
    return Reply(dump_json(document), status)


def dump_json(document: object) -> bytes:
    """Writes dicts and lists that may hold numpy arrays, letting other threads run meanwhile."""
    return b"".join(_pieces(document)) if _holds_long_array(document) else _dump(document)


def _dump(value: object) -> bytes:
    # Arrays that orjson cannot read in place (text, objects, strided views) go through `default`.
    return orjson.dumps(value, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def _holds_long_array(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.size > _SLICE_VALUES
    if type(value) is dict:
        return any(map(_holds_long_array, value.values()))
    if type(value) is list and value and type(value[0]) is dict:
        return any(map(_holds_long_array, value))
    return False


def _pieces(value: object) -> Iterator[bytes]:
    if not _holds_long_array(value):
        yield _dump(value)
    elif isinstance(value, dict):
        for index, (key, item) in enumerate(value.items()):
            yield (b"," if index else b"{") + _dump(key) + b":"
            yield from _pieces(item)
        yield b"}"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from _pieces(item)
        yield b"]"
    elif isinstance(value, np.ndarray):
        yield from _array_pieces(value)


def _array_pieces(array: Array) -> Iterator[bytes]:
    step = max(1, _SLICE_VALUES * len(array) // array.size)
    for start in range(0, len(array), step):
        yield b"," if start else b"["
        yield _dump(array[start : start + step])[1:-1]
    yield b"]"
