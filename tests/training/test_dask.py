"""A real cluster on loopback: a scheduler here, and two workers in processes of their own."""

import os
import signal
import socket

import distributed
import pytest
from distributed.diagnostics.plugin import SchedulerPlugin
from quick_auto import quick_auto
from small_runs import MIXED_STACK, noise, table_of, training_set_of

from asamblea.errors import InputError
from asamblea.training import train
from asamblea.training.fit import dask as ours
from asamblea.training.fit.parallel import run_tasks

MATRIX, NEW = noise(200), noise(100, seed=1)
TABLE = table_of(MATRIX, MATRIX[:, 0] * MATRIX[:, 1] + MATRIX[:, 2])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


def same_model(one, other):
    ours, theirs = ([m.scores.digest for m in model.ensemble.members] for model in (one, other))
    return ours == theirs and (one.predict(NEW) == other.predict(NEW)).all()


class Killer(SchedulerPlugin):
    """Kills the worker that is handed a task, once some have finished."""

    name = "killer"

    def __init__(self, cluster):
        self.cluster, self.finished, self.killed = cluster, 0, None

    def transition(self, key, start, finish, *args, **kwargs):
        self.finished += finish == "memory"
        if finish == "processing" and self.finished >= 5 and not self.killed:
            address = self.cluster.scheduler.tasks[key].processing_on.address
            [nanny] = [n for n in self.cluster.workers.values() if n.worker_address == address]
            self.killed = nanny.pid
            os.kill(nanny.pid, signal.SIGKILL)


def test_a_fixed_recipe_gives_the_same_model_with_one_job_two_jobs_and_dask(cluster):
    one, two = (train(TABLE, "y", recipe=MIXED_STACK, jobs=jobs) for jobs in (1, 2))
    assert same_model(one, two)
    assert same_model(one, train(TABLE, "y", recipe=MIXED_STACK, dask=cluster.scheduler_address))


def test_auto_and_its_recorded_recipe_give_the_same_model_on_dask(cluster):
    local = quick_auto(TABLE)
    assert same_model(local, quick_auto(TABLE, dask=cluster.scheduler_address))
    assert same_model(local, train(TABLE, like=local, dask=cluster.scheduler_address))


def test_each_worker_keeps_one_copy_of_the_table_until_the_run_ends(cluster):
    def mark(data, _):
        data.__dict__["tasks"] = data.__dict__.get("tasks", 0) + 1
        return os.getpid(), data.tasks

    data = training_set_of(MATRIX, MATRIX[:, 0])
    with ours.connected(cluster.scheduler_address, data):
        marks = run_tasks(mark, data, range(12), "Marking")
    assert len(set(marks)) == 12  # a fresh copy would start counting again
    assert os.getpid() not in dict(marks)
    assert not any("asamblea" in name for name in cluster.scheduler.worker_plugins)


def test_a_worker_killed_midway_changes_nothing(cluster):
    recipe = {"members": [{"kind": "extra-trees", "count": 40, "params": {"n_estimators": 10}}]}
    killer = Killer(cluster)
    cluster.scheduler.add_plugin(killer)
    remote = train(TABLE, "y", recipe=recipe, dask=cluster.scheduler_address)
    cluster.scheduler.remove_plugin(killer.name)
    assert killer.killed and killer.finished > 5
    assert same_model(remote, train(TABLE, "y", recipe=recipe))


def test_a_cluster_of_one_thread_gives_the_same_model():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as alone:
        remote = train(TABLE, "y", recipe=MIXED_STACK, dask=alone.scheduler_address)
    assert same_model(remote, train(TABLE, "y", recipe=MIXED_STACK))


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(ours, "_WAIT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at '{address}'"):
            train(TABLE, "y", recipe=MIXED_STACK, dask=address)
