import json
import shutil
import socket
import subprocess

import pytest
from servers import ASAMBLEA, PATIENCE, Server, environment, wait_until
from traffic import body


def refusal(artifacts, *options, env=None):
    """The one line with which `serve` declines to start."""
    result = subprocess.run(
        [ASAMBLEA, "serve", "--artifacts", artifacts, "--port", "0", *options],
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    [message] = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def test_a_busy_port_is_named(two_versions):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        other.listen()
        port = other.getsockname()[1]
        message = refusal(two_versions, "--port", str(port))
    assert f"port {port} on 127.0.0.1 is in use" in message
    assert "--port" in message


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_a_public_address_needs_a_key_or_consent(two_versions, host):
    message = refusal(two_versions, "--host", host, env={"ASAMBLEA_API_KEYS": " , "})
    assert "ASAMBLEA_API_KEYS" in message
    assert "--no-auth" in message


@pytest.mark.parametrize(
    ("options", "env"), [(["--no-auth"], {}), ([], {"ASAMBLEA_API_KEYS": "secret"})]
)
def test_a_public_address_is_served_with_a_key_or_consent(two_versions, options, env):
    with Server(two_versions, "--host", "0.0.0.0", *options, env=env) as server:
        headers = {"Authorization": "Bearer secret"}
        assert server.client.post("/predict", content=body(0), headers=headers).status_code == 200


def test_a_bad_setting_is_named(two_versions):
    assert "ASAMBLEA_WORKERS" in refusal(two_versions, env={"ASAMBLEA_WORKERS": "many"})


def test_an_unknown_default_model_is_reported_once_by_two_workers(two_versions):
    assert "prize" in refusal(two_versions, "--model", "prize", "--workers", "2")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_demo_trains_the_examples_and_prints_a_curl_that_works(tmp_path):
    env = {"ASAMBLEA_API_KEYS": "first-secret,second-secret"}
    with Server(tmp_path, command="demo", env=env) as server:
        wait_until(lambda: "\ncurl " in server.log(), "the directions")
        [command] = [line for line in server.log().splitlines() if line.startswith("curl ")]
        answer = subprocess.check_output(["sh", "-c", command], env=environment(env))

        assert len(json.loads(answer)["predictions"]) == 1
        assert "first-secret" not in server.log()
        assert f"{server.url}/ui" in server.log()
        assert server.client.get("/ui").status_code == 200
