"""The threads that large batches are spread over."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from ..errors import InputError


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


def spread(work: Callable[[int], None], items: Sequence[int]) -> None:
    """Do every item. The caller works too, so a busy pool slows it but never blocks it."""
    pending = iter(items)

    def drain() -> None:
        for item in pending:
            work(item)

    others = [_pool().submit(drain) for _ in range(min(thread_count(), len(items)) - 1)]
    try:
        drain()
    finally:
        for _ in pending:  # after Ctrl-C, leave the other threads nothing more to start
            pass
    for other in others:
        if not other.cancel():
            other.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count() - 1, thread_name_prefix="engine")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
