"""The threads that do a worker's long work, for as long as its caller waits."""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar, cast

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from ..parallel import run_until
from .responses import HTTPError

_T = TypeVar("_T")

# Each length of work has its own queue, so work waits only behind other work of about its length.
_QUEUE_NANOSECONDS = (3e7, 3e8, 3e9)
# More threads for a queue would only compete for the GIL, and multiply the memory in use.
_THREADS = 2
# Watching the connection takes a task of its own, which short work is spared.
_UNWATCHED_SECONDS = 0.02


class Threads:
    """Only the event loop may use it. Each `nanoseconds` is an estimate of the work's length."""

    def __init__(self, max_nanoseconds: float) -> None:
        queues = range(len(_QUEUE_NANOSECONDS) + 1)
        self._pools = [ThreadPoolExecutor(_THREADS, "request") for _ in queues]
        self._backlogs = [0 for _ in queues]  # nanoseconds of work, waiting or running
        self._max_backlog = _THREADS * max_nanoseconds

    async def run(self, nanoseconds: float, work: Callable[[], _T], receive: Receive) -> _T:
        """The work's result. If the caller leaves, stop the work and raise `ClientDisconnect`."""
        queue, stop = bisect_left(_QUEUE_NANOSECONDS, nanoseconds), Event()
        if self._backlogs[queue] > self._max_backlog:
            raise HTTPError(503, "the server is busy with other long requests; try again shortly")
        submitted = self._pools[queue].submit(run_until, stop, work)
        watching: list[asyncio.Task[None]] = []

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            stop.set()
            submitted.cancel()  # unless it is running: its memory counts until it has stopped

        timer = asyncio.get_running_loop().call_later(
            _UNWATCHED_SECONDS, lambda: watching.append(asyncio.create_task(watch()))
        )
        self._backlogs[queue] += int(nanoseconds)
        try:
            return cast(_T, await asyncio.wrap_future(submitted))
        finally:
            self._backlogs[queue] -= int(nanoseconds)
            timer.cancel()
            for task in watching:
                task.cancel()
            if stop.is_set():
                raise ClientDisconnect

    def start(self, nanoseconds: float, work: Callable[[], object]) -> None:
        """Start work that nobody waits for."""
        self._pools[bisect_left(_QUEUE_NANOSECONDS, nanoseconds)].submit(work)
