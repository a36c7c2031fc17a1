"""`--dask`: the same member fits on a Dask cluster, through joblib's backend."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from ...errors import InputError
from ..data.training_set import TrainingSet
from .parallel import bind_remotely, ignore_solver_warnings

try:
    import distributed
except ModuleNotFoundError as error:
    raise InputError("--dask needs the dask extra: pip install 'asamblea[dask]'") from error

_WAIT_SECONDS = 10
# Each run's table, by name. The trainer has its own too, since joblib runs tasks there whenever
# the cluster is down to one thread.
_TABLES: dict[str, TrainingSet] = {}


class _TrainingSetPlugin(distributed.WorkerPlugin):
    """The scheduler gives a plugin to each worker once, and to any that joins or restarts.

    Scattered data would not do: Dask drops its spare copies, and loses it with the last holder.
    """

    def __init__(self, name: str, data: TrainingSet) -> None:
        self.name, self.data = name, data

    def setup(self, worker: distributed.Worker) -> None:
        _TABLES[self.name] = self.data
        self._limits = threadpool_limits(1)  # as in the trainer, so that sums round alike
        ignore_solver_warnings()

    def teardown(self, worker: distributed.Worker) -> None:
        _TABLES.pop(self.name, None)
        self._limits.restore_original_limits()


def _run_task(function: Callable[..., Any], shared: Any, table: str | None, item: Any) -> Any:
    """With the name of a `table`, this process's own copy of it is the shared argument."""
    with parallel_config("sequential"):  # or a forest would send its trees back to the cluster
        return function(_TABLES[table] if table else shared, item)


@contextmanager
def connected(address: str, data: TrainingSet) -> Iterator[None]:
    """Within this, `run_tasks` runs on the cluster whose scheduler has that address."""
    name = f"asamblea-{uuid.uuid4().hex}"

    def bind(function: Callable[..., Any], shared: Any) -> Callable[..., Any]:
        sent = (None, name) if shared is data else (shared, None)
        return partial(_run_task, function, *sent)

    try:
        client: Any = distributed.Client(address, timeout=_WAIT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from error
    with client, ExitStack() as cleanup:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
            cleanup.callback(client.unregister_worker_plugin, name)
            client.register_plugin(_TrainingSetPlugin(name, data))
        except TimeoutError as error:
            raise InputError(f"the Dask cluster at {address} has no worker") from error
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"the Dask cluster at {address} needs this release of asamblea: {error}"
            ) from error
        _TABLES[name] = data
        cleanup.callback(_TABLES.pop, name, None)
        cleanup.callback(bind_remotely.reset, bind_remotely.set(bind))
        with parallel_config("dask", client=client):
            yield
