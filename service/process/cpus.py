"""Shares the CPUs that this process may use between workers and their threads."""

import os

# Each worker holds its own copy of the models, and a few already saturate most networks.
MOST_WORKERS = 8

_NATIVE_POOLS = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def share_cpus(workers: int | None) -> int:
    """Size every thread pool through the environment, and return the number of workers.

    Call it before numpy is imported: a BLAS starts a thread for each of the host's cores as it
    loads, whatever the container's quota. It gets one, because the engine's pool runs above it.
    """
    for variable in _NATIVE_POOLS:
        os.environ.setdefault(variable, "1")

    from joblib import cpu_count  # reads the cgroup quota and the affinity mask; imports numpy

    cpus: int = cpu_count()
    workers = workers or min(cpus, MOST_WORKERS)
    os.environ.setdefault("ASAMBLEA_THREADS", str(max(1, cpus // workers)))
    return workers
