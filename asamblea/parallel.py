"""The thread pool that large batches run on, and the way to stop long work from outside."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event
from typing import TypeVar

from .errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_in_parallel_map = ContextVar("in_parallel_map", default=False)
_stop: ContextVar[Event | None] = ContextVar("stop", default=None)


def run_until(stop: Event, work: Callable[[], _Result]) -> _Result | None:
    """The work's result, or None if it reached a `checkpoint` after `stop` was set."""
    token = _stop.set(stop)
    try:
        return work()
    except CancelledError:
        return None
    finally:
        _stop.reset(token)


def checkpoint() -> None:
    """Leave work that is no longer wanted. A long loop calls this several times a second.

    `parallel_map` and the engine's programs call it themselves.
    """
    if (stop := _stop.get()) is not None and stop.is_set():
        raise CancelledError


@cache
def thread_count() -> int:
    """ASAMBLEA_THREADS, or else the cores that this process may use, its CPU quota considered."""
    setting = os.environ.get("ASAMBLEA_THREADS")
    if not setting:
        from joblib import cpu_count

        return int(cpu_count())
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"ASAMBLEA_THREADS must be a whole number from 1, not {setting!r}")
    return int(setting)


def free_threads() -> int:
    """How many threads the caller may use: only its own, if it runs inside `parallel_map`."""
    return 1 if _in_parallel_map.get() else thread_count()


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Each item's result, or the error of the earliest item that fails, as with `map`.

    The caller works too, so a busy pool slows it but never blocks it.
    """
    pending = enumerate(listed := list(items))
    results: dict[int, _Result] = {}
    errors: dict[int, Exception] = {}

    def drain() -> None:
        token = _in_parallel_map.set(True)
        try:
            for at, item in pending:
                checkpoint()
                results[at] = work(item)
        except Exception as error:
            errors[at] = error  # It is raised below, once all threads have stopped.
        finally:
            _in_parallel_map.reset(token)
            for _ in pending:  # After Ctrl-C or an error, the other threads start no more items.
                pass

    helpers = min(free_threads(), len(listed)) - 1
    others = [_pool().submit(copy_context().run, drain) for _ in range(helpers)]
    drain()
    for other in others:
        if not other.cancel():
            other.result()
    try:
        checkpoint()
        if errors:
            raise errors[min(errors)]
    finally:
        errors.clear()  # or their tracebacks would hold the results in a cycle
    return [results[at] for at in range(len(listed))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="engine")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
