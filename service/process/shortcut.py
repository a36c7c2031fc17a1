"""Spares a small prediction the parts of uvicorn's cycle that cost more than its model does.

The application is the same, and so is every answer. A request starts at once, and gets a task only
if it has to wait. A short reply goes out in one write.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from ..app import Service
from ..replies import WRITE_WHOLE, Reply

# From this many connections, all that are ready are read, then answered, then written to. Each
# stage keeps its code in the processor's cache, and the callers' process is woken once.
_CROWD = 4


class ShortcutProtocol(HttpToolsProtocol):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._paths = cast(Service, self.app).shortcuts  # unlike FastAPI, they need no current task
        self._parsing = False
        self._held: RequestResponseCycle | None = None
        self._current: RequestResponseCycle

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        scope: Any = cycle.scope
        if self._parsing and scope["method"] == "POST" and scope["path"] in self._paths:
            self._current = self._held = cycle
            scope[WRITE_WHOLE] = self._write_whole
        else:
            super()._start_asgi_task(cycle, app)

    def feed(self, data: bytes) -> None:
        """Parse these bytes, and then start the request that they began."""
        self._parsing = True
        try:
            self.parser.feed_data(data)
        finally:
            cycle, self._held, self._parsing = self._held, None, False
            if cycle is not None and len(self.connections) < _CROWD:
                self._advance(cycle.run_asgi(self.app))
            elif cycle is not None:
                self.loop.call_soon(self._advance, cycle.run_asgi(self.app))

    def _advance(self, running: Coroutine[Any, Any, None]) -> None:
        try:
            awaited = running.send(None)
        except StopIteration:
            return
        if awaited is None:  # it only gave others a turn
            self.loop.call_soon(self._advance, running)
            return
        task = self.loop.create_task(_finish(running, awaited))
        task.add_done_callback(self.tasks.discard)
        self.tasks.add(task)

    async def _write_whole(self, reply: Reply, request_id: bytes) -> bool:
        """False leaves the reply to ASGI, which handles every less usual state."""
        if len(self.connections) >= _CROWD:
            await asyncio.sleep(0)
        cycle = self._current
        if not cycle.keep_alive or self.flow.write_paused or self.transport.is_closing():
            return False
        lines = [STATUS_LINE[reply.status]]
        lines += [b"%s: %s\r\n" % header for header in (*cycle.default_headers, *reply.headers)]
        lines.append(
            b"content-type: %s\r\ncontent-length: %d\r\nx-request-id: %s\r\n\r\n%s"
            % (reply.media_type, len(reply.body), request_id, reply.body)
        )
        self.transport.write(b"".join(lines))
        cycle.response_started = cycle.response_complete = True
        cycle.on_response()
        return True


async def _finish(running: Coroutine[Any, Any, None], awaited: Any) -> None:
    await _resume(running, awaited)


@types.coroutine
def _resume(running: Coroutine[Any, Any, None], awaited: Any) -> Generator[Any, None, None]:
    """Hand a task a coroutine that has begun, as Python 3.12's eager tasks do."""
    try:
        while True:
            try:
                yield awaited
            except BaseException as error:
                awaited = running.throw(error)
            else:
                awaited = running.send(None)
    except StopIteration:
        return
