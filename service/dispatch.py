"""Runs an endpoint's request: short work on the event loop, and anything long in a thread."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from starlette.types import Receive

from ..ensemble import PREDICT, PredictOptions
from ..errors import InputError, TooLargeError
from ..io.table import Records
from ..model import Model
from ..parallel import parallel_map
from .metrics import Metrics
from .request import MemoryBudget, Request, inflate, is_compressed, receive_body
from .responses import Response
from .routing import Endpoint, Result, ScoringTask
from .settings import MIB, Settings
from .store import Store
from .threads import Threads

_T = TypeVar("_T")

# The most work for the event loop: a few milliseconds. Using a thread costs about 0.1 ms.
_INLINE_BYTES = 1 << 19
_INLINE_NANOSECONDS = 4e6
_CELL_NANOSECONDS = 30  # to encode one cell, or to write one value of the answer
_BYTE_NANOSECONDS = 10  # to decode one byte of a body

# The engine's estimate can be several times off, since a search's time depends on the rows. So work
# estimated at this share of the limit is first timed, on a sample of about this length.
_TIMED_SHARE = 0.01
_SAMPLE_NANOSECONDS = 2e6
_FEWEST_SAMPLED, _MOST_SAMPLED = 8, 4096  # rows

_FREED_AT_ONCE = 1000  # rows
# A request that waits for a thread reserves at least this, so the budget also bounds the queue.
_QUEUE_BYTES = MIB // 2


class Dispatcher:
    def __init__(self, settings: Settings, store: Store, metrics: Metrics) -> None:
        self.budget = MemoryBudget(settings.max_bytes_in_flight)
        self._max_bytes, self._max_rows = settings.max_body_bytes, settings.max_rows
        self._max_values = settings.max_answer_values
        self._max_nanoseconds = settings.max_work_seconds * 1e9
        self._store, self._count_rows = store, metrics.count_rows
        self._threads = Threads(self._max_nanoseconds)
        self._planned: WeakKeyDictionary[Model, set[tuple[Any, ...]]] = WeakKeyDictionary()

    async def answer(self, endpoint: Endpoint, request: Request, receive: Receive) -> Response:
        """Receive the request's body, and answer it. The caller frees its share of the budget."""

        def offload(size: int, nanoseconds: float, work: Callable[[], _T]) -> Awaitable[_T]:
            self.budget.claim(request, max(size, _QUEUE_BYTES))
            return self._threads.run(nanoseconds, work, receive)

        def decode(work: Callable[[], _T]) -> Awaitable[_T]:
            size = self._max_bytes if endpoint.unpacks else len(request.body)
            return offload(size, size * _BYTE_NANOSECONDS, work)

        request.body = await receive_body(request, receive, self.budget, self._max_bytes)
        encoding = request.headers.get(b"content-encoding")
        if encoding is not None and is_compressed(encoding):
            request.body = await decode(partial(inflate, request.body, self._max_bytes))
        size = self._max_bytes if endpoint.unpacks else len(request.body)
        small = size <= _INLINE_BYTES and not endpoint.unpacks
        task = endpoint.read(request) if small else await decode(partial(endpoint.read, request))
        request.body = b""
        encoding_time = size * _BYTE_NANOSECONDS
        try:
            model = self._store.find(task.model) or await self._store.get(task.model)
            cells, short = self._admit(task, model, request)
            # Few rows can hide much work, in a long text or a million keys. A matrix cannot.
            if short and (small or _is_matrix(task.rows)):
                result = _encode(task, model)
                response = task.write(result)
            else:
                held = size + 8 * cells
                result, nanoseconds = await offload(
                    held, encoding_time, partial(self._prepare, task, model, cells)
                )
                response = await offload(held, nanoseconds, partial(task.write, result))
                if result.computed is not None:
                    self._planned.setdefault(model, set()).add(_plan_key(result.options))
            self._count_rows(task, result, request.id, size)
            return response
        finally:
            if not small and type(task.rows) is list:
                self._threads.start(encoding_time, partial(_free, task.rows))

    def answer_at_once(self, endpoint: Endpoint, request: Request) -> Response | None:
        """As `answer`, for a small, plain body. None if it would have to wait for a thread."""
        if endpoint.unpacks:
            return None
        task = endpoint.read(request)
        model = self._store.find(task.model)
        if model is None or not self._admit(task, model, request)[1]:
            return None
        result = _encode(task, model)
        response = task.write(result)
        self._count_rows(task, result, request.id, len(request.body))
        return response

    def _admit(self, task: ScoringTask, model: Model, request: Request) -> tuple[int, bool]:
        """Check the limits on size, and give the cells that the task reads and writes, and whether
        it may run on the event loop.
        """
        ensemble, options, rows = model.ensemble, task.options, task.rows
        rows = max(map(len, rows.values()), default=0) if type(rows) is dict else len(rows)
        request.model, request.version, request.rows = model.name, model.version, rows
        if rows > self._max_rows:
            raise TooLargeError(
                f"the request has {rows:,} rows, and the limit is {self._max_rows:,}; "
                "send them in several requests"
            )
        each = ensemble.classes or 1
        if options is not PREDICT:
            each += len(ensemble.members) * (options.votes + options.scores * each)
        if task.values is not None:
            each += task.values(model)
        if rows * each > (most := self._max_values):
            raise TooLargeError(
                f"the answer would take {rows * each:,} values ({rows:,} rows × {each:,}), and the "
                f"limit is {most:,}; send at most {most // each:,} rows at once"
            )
        cells = rows * (ensemble.width + each)
        return cells, (
            task.cost is None
            and rows * ensemble.cost + cells * _CELL_NANOSECONDS <= _INLINE_NANOSECONDS
            and (options is PREDICT or _plan_key(options) in self._planned.get(model, ()))
        )

    def _prepare(self, task: ScoringTask, model: Model, cells: int) -> tuple[Result, float]:
        """Encode the rows, and estimate the nanoseconds that their answer takes, or refuse it."""
        result = _encode(task, model)
        rows = len(result.encoded.matrix)

        def estimate(prediction: float) -> float:
            each = prediction if task.cost is None else task.cost(model, prediction)
            return rows * each + (cells - result.encoded.matrix.size) * _CELL_NANOSECONDS

        nanoseconds = estimate(model.ensemble.cost)
        if nanoseconds > _TIMED_SHARE * self._max_nanoseconds:
            nanoseconds = estimate(_time_prediction(result))
        if nanoseconds > self._max_nanoseconds:
            # The advice leaves a margin, because the next measurement will differ a little.
            fitting = max(1, int(0.7 * rows * self._max_nanoseconds / nanoseconds))
            raise TooLargeError(
                f"the answer would take about {nanoseconds / 1e9:,.1f} seconds of work, and the "
                f"limit is {self._max_nanoseconds / 1e9:g}; send at most {fitting:,} rows at once"
            )
        return result, nanoseconds


def _encode(task: ScoringTask, model: Model) -> Result:
    return Result(model, task.encode(model.schema, task.rows), task.options)


def _time_prediction(result: Result) -> float:
    """The processor's nanoseconds for one row, measured on rows from all over the request."""
    model, matrix = result.model, result.encoded.matrix
    count = int(_SAMPLE_NANOSECONDS / (model.ensemble.cost + 1))
    count = min(max(count, _FEWEST_SAMPLED), _MOST_SAMPLED)
    sample = matrix[np.arange(count) * len(matrix) // count]

    def measure(_: int) -> float:
        began = time.thread_time_ns()
        model.answer(sample, result.options)
        return (time.thread_time_ns() - began) / count

    try:
        # Inside `parallel_map` the engine keeps to this thread. The first run may also plan.
        return min(parallel_map(measure, [0])[0] for _ in range(2))
    except InputError:  # the real run meets it again, and names the right row
        return model.ensemble.cost


def _free(rows: list[Any]) -> None:
    """Freeing a long list in one go would hold the GIL, and so stall the event loop."""
    while rows:
        del rows[-_FREED_AT_ONCE:]


def _is_matrix(rows: Any) -> bool:
    """Whether these rows are numbers already, so that their shape says what encoding costs."""
    return type(rows) is Records or (type(rows) is np.ndarray and rows.dtype != object)


def _plan_key(options: PredictOptions) -> tuple[Any, ...]:
    """Options with the same key share one engine program, which is slow to plan the first time."""
    numbers = options.coverage is None, options.threshold is None
    return options.rule, options.probabilities, options.votes, options.scores, numbers
