"""Running fits in threads or worker processes through joblib, with a progress bar."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ... import engine
from ...evaluation import ensemble_stats
from ..estimators import mlp

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LONG_SECONDS = 600
_SETTLING_SECONDS = 20
_shows_progress = ContextVar("shows_progress", default=False)
bind_remotely: ContextVar[Callable[..., Any] | None] = ContextVar("bind_remotely", default=None)
"""On a cluster, this replaces `partial` in binding a task's function to its shared argument."""

_IDLE_SECONDS = 20
# Under this time limit, starting processes would cost more than they save.
_FEWEST_SECONDS = 15


@contextmanager
def working(jobs: int | None, progress: bool) -> Iterator[None]:
    """Within this, `jobs` fits run at a time (by default, one a core), each in one thread.

    One BLAS thread also keeps sums in one order, so results do not depend on `jobs`.
    """
    token = _shows_progress.set(progress)
    try:
        with parallel_config(n_jobs=jobs or -1), threadpool_limits(1), warnings.catch_warnings():
            ignore_solver_warnings()
            yield
    finally:
        _shows_progress.reset(token)


def ignore_solver_warnings() -> None:
    """Neither concerns the user: held-out scores judge a member, converged or not."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "The number of unique classes")


def run_tasks(
    function: Callable[[_Shared, _Item], _Result],
    shared: _Shared,
    items: Sequence[_Item],
    label: str,
    most: int | None = None,
) -> list[_Result]:
    """`function(shared, item)` for each item, in order, and at `most` so many at once here.

    Threads are the default, since scikit-learn's solvers release the GIL; a joblib backend
    that the caller has chosen takes their place.
    """
    remote = bind_remotely.get()
    task = delayed((remote or partial)(function, shared))
    # Pass the number explicitly: when `prefer` picks the backend, joblib ignores its config.
    jobs = effective_n_jobs(None)
    jobs = None if remote else min(jobs, most or jobs)
    pending = Parallel(jobs, prefer="threads", return_as="generator")(map(task, items))
    hidden = not (_shows_progress.get() and sys.stderr.isatty())
    results: list[_Result] = []
    started, warned = time.monotonic(), False
    for result in tqdm(pending, label, len(items), leave=False, disable=hidden, delay=0.3):
        results.append(result)
        if len(results) == 1:  # the first task may also have compiled kernels
            started = time.monotonic()
            continue
        elapsed = time.monotonic() - started
        remaining = elapsed / (len(results) - 1) * (len(items) - len(results))
        if remaining > _LONG_SECONDS and elapsed > _SETTLING_SECONDS and not warned:
            warned = True
            tqdm.write(
                f"{label}: about {remaining / 60:.0f} more minutes. Fewer --members, or max_rows "
                "in a recipe file, would shorten it.",
                file=sys.stderr,
            )
    return results


def warm() -> None:
    """Starts the workers and loads every kernel, so that no timed fit waits for either."""
    ensemble_stats.warm()
    _warm_fitting()
    Parallel(prefer="threads")(delayed(_warm_fitting)() for _ in range(effective_n_jobs(None)))


def _warm_fitting() -> None:
    engine.warm()
    mlp.warm()


def local_processes(time_limit: float | None) -> AbstractContextManager[object]:
    """Worker processes on this machine, for members whose fitting holds the GIL."""
    if time_limit and time_limit < _FEWEST_SECONDS:
        return nullcontext()
    context: AbstractContextManager[object] = parallel_config(
        "loky",
        inner_max_num_threads=1,
        initializer=_start,
        initargs=(os.getpid(),),
        idle_worker_timeout=_IDLE_SECONDS,
    )
    return context


def _start(trainer: int) -> None:
    threading.Thread(target=_end_with, args=[trainer], daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer hears Ctrl-C, and ends its workers
    os.environ["ASAMBLEA_THREADS"] = "1"
    ignore_solver_warnings()
    _warm_fitting()


def _end_with(trainer: int) -> None:
    """A trainer that is killed cannot end its workers. They then get another parent."""
    while os.name != "posix" or os.getppid() == trainer:
        time.sleep(0.2)
    os._exit(1)
