"""Starts the workers, replaces those that die, and stops them in good order."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from threading import Thread

from ...errors import AsambleaError
from ..settings import Settings
from ..totals import Totals
from .worker import HURRIED_SECONDS, work

_log = logging.getLogger(__name__)

# Forked workers share the supervisor's imports: they start sooner and take less memory.
# Only Linux's system libraries survive a fork.
if sys.platform == "linux":
    _PROCESSES = multiprocessing.get_context("fork")
else:
    _PROCESSES = multiprocessing.get_context("spawn")

_TICK_SECONDS = 0.1
_RETRY_SECONDS = 2  # between attempts, when a replacement fails to start
_EXIT_SECONDS = 2  # for a worker to end after its last request, before it is killed


class _Worker:
    """A worker's process, and a thread that answers it, so that a frozen one delays no other."""

    def __init__(
        self, settings: Settings, listener: socket.socket, totals: Totals, others: list["_Worker"]
    ) -> None:
        self.ready = False
        self.failure: AsambleaError | None = None  # why it could not start
        self.pipe, theirs = multiprocessing.Pipe()
        inherited = [worker.pipe for worker in (self, *others)]
        self.process = _PROCESSES.Process(target=work, args=(settings, listener, theirs, inherited))
        self.process.start()
        theirs.close()
        self.listening = Thread(target=self._listen, args=[totals], name="worker", daemon=True)
        self.listening.start()

    def _listen(self, totals: Totals) -> None:
        with suppress(EOFError, OSError):
            while not self.failure:
                match self.pipe.recv():
                    case counted, True:
                        self.pipe.send(totals.exchange(counted, True))
                    case counted, False:
                        totals.exchange(counted, False)
                    case failure:
                        self.ready, self.failure = failure is None, failure

    def end(self, deadline: float) -> None:
        self.process.join(max(0.0, deadline - time.monotonic()))
        self.process.kill()
        self.process.join()
        self.listening.join(_EXIT_SECONDS)
        self.pipe.close()


class Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket, count: int) -> None:
        self._settings, self._listener, self._count = settings, listener, count
        self._workers: list[_Worker] = []
        self._totals = Totals()
        self._serving = False
        self._next_start = 0.0
        self._signals: list[int] = []

    def run(self, on_ready: Callable[[], None]) -> None:
        """Return after SIGTERM or SIGINT. Raise if the first workers cannot start."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: self._signals.append(number))
        gc.freeze()  # or each worker's collector would write to, and so copy, the shared pages
        try:
            while not self._signals:
                self._watch()
                if not self._serving and sum(w.ready for w in self._workers) == self._count:
                    self._serving = True
                    on_ready()
        finally:
            self._stop()

    def _watch(self) -> None:
        """Start the workers that are missing, wait a moment, and remove those that have ended."""
        workers = self._workers
        while len(workers) < self._count and time.monotonic() >= self._next_start:
            workers.append(_Worker(self._settings, self._listener, self._totals, workers))
        wait([worker.process.sentinel for worker in workers], _TICK_SECONDS)
        for worker in list(workers):
            if worker.failure or not worker.process.is_alive():
                self._remove(worker)

    def _remove(self, worker: _Worker) -> None:
        worker.end(time.monotonic() + _EXIT_SECONDS)
        self._workers.remove(worker)
        if self._signals:
            return
        ended = f"worker {worker.process.pid} ended with code {worker.process.exitcode}"
        cause = str(worker.failure or ended)
        if not worker.ready:
            if not self._serving:
                raise AsambleaError(cause)
            self._next_start = time.monotonic() + _RETRY_SECONDS
        _log.error("%s; starting another worker", cause)

    def _stop(self) -> None:
        self._listener.close()  # or it would take connections after the workers stop accepting
        patience = self._settings.drain_seconds + self._settings.grace_seconds
        deadline = time.monotonic() + patience + _EXIT_SECONDS
        self._signals = self._signals or [signal.SIGINT]
        while living := [worker for worker in self._workers if worker.process.is_alive()]:
            while self._signals:
                number = self._signals.pop(0)
                if number == signal.SIGINT:
                    deadline = min(deadline, time.monotonic() + HURRIED_SECONDS + _EXIT_SECONDS)
                for worker in living:
                    assert worker.process.pid is not None
                    os.kill(worker.process.pid, number)
            if time.monotonic() > deadline:
                break
            wait([worker.process.sentinel for worker in living], _TICK_SECONDS)
        for worker in self._workers:
            worker.end(deadline)
