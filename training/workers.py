"""Worker processes on this machine, for members whose fitting holds the GIL."""

import os
import signal
from contextlib import AbstractContextManager, nullcontext

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from .. import engine, evaluation
from .learners import network
from .tasks import ignore_solver_warnings

_IDLE_SECONDS = 20
# Under this time limit, starting processes would cost more than they save.
_FEWEST_SECONDS = 15


def warm() -> None:
    """Starts the workers and loads every kernel, so that no timed fit waits for either."""
    evaluation.warm()
    _warm_fitting()
    Parallel(prefer="threads")(delayed(_warm_fitting)() for _ in range(effective_n_jobs(None)))


def _warm_fitting() -> None:
    engine.warm()
    network.warm()


def local_processes(time_limit: float | None) -> AbstractContextManager[object]:
    if time_limit and time_limit < _FEWEST_SECONDS:
        return nullcontext()
    context: AbstractContextManager[object] = parallel_config(
        "loky", inner_max_num_threads=1, initializer=_start, idle_worker_timeout=_IDLE_SECONDS
    )
    return context


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer hears Ctrl-C, and ends its workers
    os.environ["ASAMBLEA_THREADS"] = "1"
    ignore_solver_warnings()
    _warm_fitting()
