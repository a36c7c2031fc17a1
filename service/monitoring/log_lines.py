"""Answered requests as the prediction log's lines of JSON.

A dictionary for each row would cost half as much as its request. So orjson writes whole columns,
and a kernel deals their values out to the lines.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby, islice, repeat
from operator import itemgetter
from typing import Any

import numpy as np
import orjson

from ...arrays import Array, Floats, Ints
from ...jit import jit
from ...model import Model
from ...monitoring.log_files import as_text
from ...schema.schema import Schema

_BLOCK_CELLS = 16384  # formatted at once, while requests wait for the interpreter's lock
_QUOTE, _BACKSLASH, _COMMA, _OPENING, _CLOSING = b'"\\,[]'
_TEXT = {str, type(None)}

# The number of rows, the time, the request's ID, its rows' IDs, its rows as sent, the bytes of
# their matrix and of the answer's codes, and the answer's probabilities.
Entry = tuple[int, float, bytes, list[Any] | None, Any, bytes | memoryview, bytes, Floats | None]


def format_lines(model: Model, entries: Sequence[Entry]) -> Iterator[tuple[int, bytes]]:
    """Blocks of lines, each after its number of rows.

    Numbers are as the model read them, and other cells are their own text.
    """
    schema = model.schema
    sizes, moments, requests, given, sources, matrices, codes, probabilities = zip(
        *entries, strict=True
    )
    matrix = np.frombuffer(b"".join(matrices)).reshape(-1, schema.width)
    code_type = np.int64 if schema.target.classes else np.float64
    predictions = schema.target.decode(np.frombuffer(b"".join(codes), code_type))
    times = (np.repeat(moments, sizes) * 1000).astype("M8[ms]")
    ids: Iterator[str] = chain.from_iterable(map(_row_ids, requests, given, sizes))
    if set(sizes) == {1} and not any(given):
        ids = map(bytes.decode, requests)
    chances: Iterator[list[float] | None] = repeat(None)
    if np.ndarray in map(type, probabilities):
        chances = chain.from_iterable(
            repeat(None, size) if each is None else each.tolist()
            for each, size in zip(probabilities, sizes, strict=True)
        )

    # The arrays are the numbers of all columns row by row, the log's own four, and then each text.
    slots = {slot.column: at for at, slot in enumerate(schema.slots)}
    numbers, texts, arrays = [], [], [1, 2, 3, 4]
    for at, column in enumerate(schema.columns):
        if column.kind == "number":
            numbers.append(slots[column.name])
        else:
            texts.append(at)
        arrays.append(0 if column.kind == "number" else 4 + len(texts))
    raw = _raw_columns(schema, sources, texts)
    first, *others = (orjson.dumps(column.name) for column in schema.columns)
    template = [
        b'{"time":',
        b',"id":',
        b',"version":%b,"prediction":' % orjson.dumps(model.version),
        b',"probabilities":',
        b',"inputs":{%b:' % first,
        *(b",%b:" % name for name in others),
        b"}}\n",
    ]
    step = max(1, _BLOCK_CELLS // len(template))
    for start in range(0, len(matrix), step):
        block = slice(start, start + step)
        distinct, places = np.unique(times[block], return_inverse=True)
        rows = len(places)
        values = [
            matrix[block].take(numbers, axis=1).ravel(),
            np.datetime_as_string(distinct, timezone="UTC").astype(object)[places].tolist(),
            list(islice(ids, rows)),
            predictions[block].tolist(),
            list(islice(chances, rows)),
            *(_as_texts(list(islice(cells, rows))) for cells in raw),
        ]
        yield rows, _fill_template(template, arrays, values, rows)


def warm() -> None:
    """Load the kernel, so that no request waits for that."""
    _fill_template([b"", b""], [0], [[0]], 1)


def _raw_columns(schema: Schema, sources: Sequence[Any], places: list[int]) -> list[Iterator[Any]]:
    """The cells that were sent for some columns. Consecutive requests of one form are joined."""
    parts: list[Any] = []
    for form, group in groupby(sources if places else (), _form):
        alike = list(group)
        if form is list:
            parts.append(schema.cells(list(chain.from_iterable(alike))))
        else:
            parts += [np.concatenate(alike)] if type(form) is tuple else map(schema.cells, alike)

    def cells(at: int) -> Iterator[Iterable[Any]]:
        for part in parts:
            yield part[:, at].tolist() if type(part) is np.ndarray else map(itemgetter(at), part)

    return [chain.from_iterable(cells(at)) for at in places]


def _form(rows: Any) -> object:
    return (rows.dtype, rows.shape[1]) if type(rows) is np.ndarray else type(rows)


def _as_texts(cells: list[Any]) -> list[str | None]:
    kinds = set(map(type, cells))
    if kinds <= _TEXT:
        return cells
    # Equal cells are spelled once, except that True must not share the spelling of 1.
    return list(map(cache(as_text) if kinds <= _TEXT | {int, float} else as_text, cells))


def _row_ids(request_id: bytes, given: list[Any] | None, rows: int) -> Iterator[str]:
    if given is not None:
        return map(str, given)
    name = request_id.decode()
    return iter((name,)) if rows == 1 else (f"{name}/{row}" for row in range(1, rows + 1))


def _fill_template(template: list[bytes], arrays: list[int], values: list[Any], rows: int) -> bytes:
    """The template `rows` times, with the next of `values[arrays[i]]` as JSON after piece i."""
    if any(len(values[at]) != rows * uses for at, uses in Counter(arrays).items()):
        raise ValueError("a column has the wrong number of values")  # the kernel checks no bounds
    parts = [*template, *map(_dump, values)]
    starts = np.cumsum([0, *map(len, parts)])
    text = np.frombuffer(b"".join(parts), np.uint8)
    out = np.empty(rows * starts[len(template)] + len(text), np.uint8)
    size = _fill(text, starts, np.array(arrays, np.int64), rows, out)
    return out[:size].tobytes()


def _dump(values: Any) -> bytes:
    try:
        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:  # Half of a surrogate pair must not cost other callers' rows.
        return orjson.dumps([text and text.encode(errors="replace").decode() for text in values])


@jit
def _fill(text: Array, starts: Ints, arrays: Ints, rows: int, out: Array) -> int:
    """Positions are unsigned, which spares each byte numba's check for a negative index."""
    one, size, pieces = np.uint64(1), np.uint64(0), len(arrays) + 1
    bounds = starts.astype(np.uint64)
    cursors = bounds[pieces:].copy()  # each at the bracket or comma before its array's next value
    for _ in range(rows):
        for piece in range(pieces):
            at, end = bounds[piece], bounds[piece + 1]
            while at < end:
                out[size] = text[at]
                size, at = size + one, at + one
            if piece == len(arrays):
                break
            at = cursors[arrays[piece]] + one
            # A value is a string, a list of numbers or a word, and no other byte can end it.
            closing = _QUOTE if text[at] == _QUOTE else _CLOSING if text[at] == _OPENING else 0
            if closing:
                out[size] = text[at]
                size, at = size + one, at + one
                escaped = False
                while True:
                    byte = out[size] = text[at]
                    size, at = size + one, at + one
                    if byte == closing and not escaped:
                        break
                    escaped = byte == _BACKSLASH and not escaped
            else:
                while text[at] != _COMMA and text[at] != _CLOSING:
                    out[size] = text[at]
                    size, at = size + one, at + one
            cursors[arrays[piece]] = at
    return int(size)
