"""Responses as bytes: JSON written in slices, and errors as problem documents."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

import numpy as np
import orjson
import starlette.responses
from starlette.types import Send

from ..arrays import Array
from ..errors import (
    ArtifactError,
    AsambleaError,
    InputError,
    TooLargeError,
    UnknownModelError,
    UnreadableError,
)
from ..parallel import checkpoint
from .schemas import Problem

Headers = tuple[tuple[bytes, bytes], ...]

PROBLEM_TYPE = "application/problem+json"

# orjson holds the interpreter's lock throughout a call; this many values take it about 2 ms.
_SLICE_VALUES = 32_768
_FEW_VALUES = 64
_HOLE = b"\0"  # marks where a long array goes; JSON itself never holds this byte
_SEND_BYTES = 1 << 20
_STATUSES = {UnreadableError: 400, UnknownModelError: 404, TooLargeError: 413, ArtifactError: 503}


@dataclass(slots=True)
class Response:
    body: bytes
    status: int = 200
    media_type: bytes = b"application/json"
    headers: Headers = ()


ErrorWriter = Callable[[Problem], Response]


class HTTPError(AsambleaError):
    """A request turned down for a reason that only HTTP has."""

    def __init__(self, status: int, detail: str, headers: Headers = ()) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers


def describe_error(error: AsambleaError) -> Problem:
    if isinstance(error, HTTPError):
        status = error.status
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=str(error))
    if isinstance(error, InputError) and error.row is not None:
        problem["row"] = error.row
    if isinstance(error, InputError) and error.feature is not None:
        problem["feature"] = error.feature
    return problem


def problem_response(problem: Problem) -> Response:
    return Response(orjson.dumps(problem), problem["status"], PROBLEM_TYPE.encode())


def to_starlette(response: Response) -> starlette.responses.Response:
    converted = starlette.responses.Response(response.body, response.status)
    converted.raw_headers += [(b"content-type", response.media_type), *response.headers]
    return converted


async def send_response(send: Send, response: Response, request_id: bytes) -> None:
    body = response.body
    headers = [
        (b"content-type", response.media_type),
        (b"content-length", b"%d" % len(body)),
        (b"x-request-id", request_id),
        *response.headers,
    ]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    # Sent in parts, so that the memory budget counts the body until the client has read it.
    sent = 0
    while len(body) - sent > _SEND_BYTES:
        part = body[sent : sent + _SEND_BYTES]
        await send({"type": "http.response.body", "body": part, "more_body": True})
        await asyncio.sleep(0)
        sent += _SEND_BYTES
    await send({"type": "http.response.body", "body": body[sent:]})


def json_response(document: object, status: int = 200) -> Response:
    return Response(dump_json(document), status)


def dump_json(document: object) -> bytes:
    """Writes a document that may hold numpy arrays: long ones in slices, so others can run."""
    try:
        return _write(document)
    except orjson.JSONEncodeError:  # orjson cannot write integers past 64 bits, and labels may be
        return _write(_integers_as_fragments(document))


def _integers_as_fragments(value: object) -> object:
    if isinstance(value, dict):
        return {key: _integers_as_fragments(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_integers_as_fragments, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.frompyfunc(_integers_as_fragments, 1, 1)(value)
    return orjson.Fragment(str(value)) if type(value) is int else value


def _write(document: object) -> bytes:
    arrays: list[Array] = []

    def set_aside(array: Array) -> object:
        if array.size <= _FEW_VALUES:
            return array.tolist()
        arrays.append(array)
        return orjson.Fragment(_HOLE)

    text = orjson.dumps(document, set_aside)
    if not arrays:
        return text
    first, *rest = text.split(_HOLE)
    pieces = [first]
    for array, following in zip(arrays, rest, strict=True):
        pieces += (*_slices(array), following)
    return b"".join(pieces)


def _slices(array: Array) -> Iterator[bytes]:
    step = max(1, _SLICE_VALUES * len(array) // array.size)
    for start in range(0, len(array), step):
        checkpoint()
        yield b"," if start else b"["
        # Arrays that orjson cannot read in place (text, objects, strided views) become lists.
        rows = array[start : start + step]
        yield orjson.dumps(rows, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    yield b"]"
