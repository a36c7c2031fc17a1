"""From a call to its reply: small work on the event loop, and anything long in a thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ..ensemble import PREDICT, Question
from ..errors import TooLargeError
from ..model import Model
from .bodies import Ticket, inflate, is_compressed
from .decoding import count_rows, encode_rows
from .endpoint import Call, Endpoint, Job, Result
from .metrics import Metrics
from .replies import Reply
from .settings import MIB, Settings
from .store import Store
from .visit import Visit

_T = TypeVar("_T")

# Each is a few milliseconds of work at worst. A trip to a thread costs about a tenth of one.
_INLINE_BYTES = 1 << 19
_INLINE_NANOSECONDS = 4e6
_CELL_NANOSECONDS = 30  # to encode one cell, or to write one value of the answer

# More would only compete for the interpreter's lock, and multiply the memory that decoding takes.
_THREADS = 2
# What waiting for a thread counts as at least, so that the budget also bounds the queue.
_QUEUE_BYTES = MIB // 2


class Pipeline:
    def __init__(self, settings: Settings, store: Store, metrics: Metrics) -> None:
        self._settings = settings
        self._store = store
        self._metrics = metrics
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self._planned: WeakKeyDictionary[Model, set[tuple[Any, ...]]] = WeakKeyDictionary()

    async def answer(self, endpoint: Endpoint, call: Call, ticket: Ticket, visit: Visit) -> Reply:
        encoding = call.headers.get(b"content-encoding")
        if encoding is not None and is_compressed(encoding):
            limit = self._settings.max_body_bytes
            call.body = await self._offload(ticket, len(call.body), inflate, call.body, limit)
        size = len(call.body)
        if size <= _INLINE_BYTES:
            job = endpoint.read(call)
        else:
            job = await self._offload(ticket, size, endpoint.read, call)
        call.body = b""

        model = self._store.find(job.model) or await self._store.get(job.model)
        rows = count_rows(job.rows)
        visit.model, visit.version, visit.rows = model.name, model.version, rows
        values = self._answer_values(model, job.question, rows)
        ensemble = model.ensemble
        work = rows * ensemble.cost + (rows * ensemble.width + values) * _CELL_NANOSECONDS
        plain = job.question is PREDICT
        if (
            work <= _INLINE_NANOSECONDS
            and not endpoint.heavy
            and (plain or _shape(job.question) in self._planned.get(model, ()))
        ):
            result, reply = _finish(job, model)
        else:
            size += 8 * (rows * ensemble.width + values)
            result, reply = await self._offload(ticket, size, _finish, job, model)
            if result.computed is not None:
                self._planned.setdefault(model, set()).add(_shape(job.question))
        self._metrics.count_rows(result)
        return reply

    def _answer_values(self, model: Model, question: Question, rows: int) -> int:
        """How many numbers the answer takes, if that and the rows are within their limits."""
        if rows > self._settings.max_rows:
            raise TooLargeError(
                f"the request has {rows:,} rows, and the limit is {self._settings.max_rows:,}; "
                "send them in several requests"
            )
        classes, members = model.ensemble.classes or 1, len(model.ensemble.members)
        each = classes + members * (question.votes + question.scores * classes)
        limit = self._settings.max_answer_values
        if rows * each > limit:
            raise TooLargeError(
                f"the answer would take {rows * each:,} values ({rows:,} rows × {each:,}), and the "
                f"limit is {limit:,}; send at most {limit // each:,} rows a request"
            )
        return rows * each

    async def _offload(self, ticket: Ticket, size: int, work: Callable[..., _T], *args: Any) -> _T:
        ticket.claim(max(size, _QUEUE_BYTES))
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)


def _finish(job: Job, model: Model) -> tuple[Result, Reply]:
    result = Result(model, encode_rows(model.schema, job.rows), job.question)
    return result, job.write(result)


def _shape(question: Question) -> tuple[Any, ...]:
    """Questions of one shape share a program, which a model takes a while to plan at first."""
    numbers = question.coverage is None, question.threshold is None
    return question.rule, question.probabilities, question.votes, question.scores, numbers
