import json
import os
import signal

import pytest
from servers import PATIENCE, Server, begin_request, read_answer, refuses, running, wait_until
from traffic import body

FOREVER = 10 * PATIENCE


def start_draining(server):
    server.process.terminate()

    def unready():
        # A connection each, so that they reach every worker.
        headers = {"Connection": "close"}
        probes = [server.client.get("/health/ready", headers=headers) for _ in range(20)]
        return all(probe.status_code == 503 for probe in probes)

    wait_until(unready, "readiness to fail")


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_while_predictions_go_on(two_versions, workers):
    with Server(two_versions, workers=workers, env={"ASAMBLEA_DRAIN_SECONDS": FOREVER}) as server:
        assert server.client.get("/health/ready").status_code == 200

        start_draining(server)

        assert server.client.get("/health/live").status_code == 200
        for row in range(20):
            assert server.client.post("/predict", content=body(row)).status_code == 200
        wait_until(
            lambda: server.client.get("/models").headers.get("connection") == "close",
            "answers that tell the client to reconnect",
        )


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_refuses_new_connections_and_finishes_requests_in_flight(two_versions, workers):
    env = {f"ASAMBLEA_{name}_SECONDS": FOREVER for name in ("GRACE", "STALL")}
    with Server(two_versions, workers=workers, env=env | {"ASAMBLEA_DRAIN_SECONDS": 1}) as server:
        expected = server.client.post("/predict", content=body(0)).json()
        processes = server.workers()
        with begin_request(server.port, len(body(0))) as connection:
            server.process.terminate()
            wait_until(lambda: refuses(server.port), "the port to close")
            connection.sendall(body(0))
            status, content = read_answer(connection)

        assert (status, json.loads(content)) == (200, expected)
        assert server.process.wait(PATIENCE) == 0
        assert not any(map(running, processes))
        assert not list(server.temporary.glob("asamblea-*"))


def test_a_request_that_never_ends_cannot_outlast_the_grace_period(two_versions):
    seconds = {"DRAIN": 0, "GRACE": 1, "STALL": FOREVER}
    env = {f"ASAMBLEA_{name}_SECONDS": value for name, value in seconds.items()}
    with Server(two_versions, env=env) as server, begin_request(server.port, 100):
        server.process.terminate()

        assert server.process.wait(PATIENCE) == 0
        assert "traceback" not in server.log().lower()


def test_a_frozen_worker_cannot_outlast_the_grace_period(two_versions):
    env = {"ASAMBLEA_DRAIN_SECONDS": 0, "ASAMBLEA_GRACE_SECONDS": 0}
    with Server(two_versions, env=env) as server:
        [worker] = server.workers()
        worker.suspend()
        server.process.terminate()

        server.process.wait(PATIENCE)
        assert not running(worker)


@pytest.mark.parametrize("draining", [False, True])
def test_ctrl_c_waits_for_neither_the_balancer_nor_a_stalled_client(two_versions, draining):
    env = {f"ASAMBLEA_{name}_SECONDS": FOREVER for name in ("DRAIN", "GRACE", "STALL")}
    with Server(two_versions, workers=2, env=env) as server, begin_request(server.port, 100):
        if draining:
            start_draining(server)
        os.killpg(server.process.pid, signal.SIGINT)  # as a terminal does

        assert server.process.wait(PATIENCE) == 0
        assert "traceback" not in server.log().lower()
