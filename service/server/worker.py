"""One worker: the application under uvicorn, from loading the models to the last response."""

import asyncio
import os
import resource
import signal
import socket
import threading
import time
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import Connection as Pipe
from types import FrameType

import uvicorn

from ...arrays import keep_freed_buffers
from ...errors import AsambleaError
from .. import logs
from ..app import create_app
from ..settings import Settings
from ..totals import Sample
from .http_protocol import GuardedProtocol, ShortcutProtocol

_SPARE_FILES = 128

# How long requests in flight may delay Ctrl-C, or the end of a worker whose supervisor died.
HURRIED_SECONDS = 1


def work(settings: Settings, listener: socket.socket, pipe: Pipe, inherited: list[Pipe]) -> None:
    """Serve until told to stop.

    The supervisor is sent None when the worker is ready, or the error that prevented it, and the
    arguments of each `Totals.exchange`.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # until uvicorn takes them, they end the worker
    for end in inherited:
        end.close()  # or this pipe would stay open after the supervisor's death
    keep_freed_buffers()
    _allow_connections()
    with logs.writing():
        try:
            _Server(settings, pipe).run([listener])
        except AsambleaError as error:
            pipe.send(error)


def _allow_connections() -> None:
    """Raise the limit on open files as far as we may, and keep some of them for other uses."""
    with suppress(ValueError, OSError):  # macOS refuses its own hard limit
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
        GuardedProtocol.most_connections = max(files - _SPARE_FILES, files // 2)


class _Server(uvicorn.Server):
    def __init__(self, settings: Settings, pipe: Pipe) -> None:
        self._settings = settings
        self._pipe, self._using_pipe = pipe, threading.Lock()
        self._grace_seconds = settings.grace_seconds
        self._app = create_app(settings, self._exchange)
        config = uvicorn.Config(
            self._app,
            http=ShortcutProtocol if settings.shortcut else GuardedProtocol,
            ws="none",
            interface="asgi3",
            lifespan="on",
            workers=1,
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_lame_duck=settings.drain_seconds,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            await super().startup(sockets)
        except OSError as error:  # another server bound the port too, and listened first
            raise self._settings.address_error(error) from error
        with self._using_pipe:
            self._pipe.send(None)

    def _exchange(self, counted: list[Sample], wants_totals: bool) -> list[Sample]:
        with self._using_pipe:
            with suppress(OSError):  # the supervisor has died, and this worker is about to end
                self._pipe.send((counted, wants_totals))
            return self._pipe.recv() if wants_totals else []

    async def on_tick(self, counter: int) -> bool:
        if (supervisor := parent_process()) and supervisor.pid != os.getppid():  # it has died
            self._hurry()
        return await super().on_tick(counter)

    async def _update_once_per_second(self, counter: int) -> None:
        await super()._update_once_per_second(counter)
        if counter % 10 == 0:  # uvicorn calls ten times a second, while it drains too
            now = time.monotonic()
            for connection in list(self.server_state.connections):
                assert isinstance(connection, GuardedProtocol)
                connection.drop_if_stalled(now, self._settings.stall_seconds)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._app.store.draining = True
        self.should_exit = True
        if sig != signal.SIGTERM:
            self._hurry()

    def _hurry(self) -> None:
        self.should_exit = self.force_exit = True  # `force_exit` ends the drain
        self._grace_seconds = min(self._grace_seconds, HURRIED_SECONDS)

    async def _wait_tasks_to_complete(self) -> None:
        """Cut off what outlasts the grace period. Uvicorn would answer it with a 500, which a
        balancer passes on, where it repeats a request that was cut off.
        """
        began = time.monotonic()
        while self.server_state.connections and time.monotonic() - began < self._grace_seconds:
            await asyncio.sleep(0.05)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        self.force_exit = False  # or the application would not hand over its last counts
        await super()._wait_tasks_to_complete()
