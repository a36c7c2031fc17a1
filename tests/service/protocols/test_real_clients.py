"""Other servers' own clients, each run from its own environment against a running server."""

import json
import os
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from servers import PATIENCE

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[2] / "benchmarks" / "peers" / "environments.py"


@pytest.fixture
def call(server, models):
    environments = SimpleNamespace(**runpy.run_path(str(ENVIRONMENTS)))
    task = {
        "url": server.url,
        "headers": {"Authorization": f"Bearer {server.key}"},
        "grades": json.loads(models.grades.frame.to_json(orient="values")),
        "pets": models.pets.frame.to_dict("list"),
    }

    def call(environment, script):
        if not environments.is_ready(environment):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("the real clients are not installed; run scripts/setup-clients")
        done = subprocess.run(
            [environments.python(environment), HERE / "callers" / script],
            input=json.dumps(task),
            env=environments.variables(),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return call


def labels(known):
    return known.model.predict(known.frame).tolist()


def outputs(known):
    return {
        "predict": [[label] for label in labels(known)],
        "predict_proba": known.model.predict_proba(known.frame).tolist(),
        "votes": known.model.votes(known.frame).tolist(),
    }


def test_tritonclient_works_unchanged(call, models):
    seen = call("clients", "triton_caller.py")
    assert seen["health"] == [True, True, True, False]
    assert seen["extensions"] == ["binary_tensor_data"]
    assert seen["inputs"] == list(models.pets.frame)
    assert seen["default"] == outputs(models.grades)["predict"]
    assert seen["grades"] == dict.fromkeys(["binary", "gzip", "deflate"], outputs(models.grades))
    assert seen["pets"] == dict.fromkeys(["binary", "json"], outputs(models.pets))
    assert seen["error"].startswith("row 1: feature 'c' has no value")


def test_kserves_client_works_unchanged_over_v1_and_v2(call, models):
    seen = call("clients", "kserve_caller.py")
    v1, v2 = seen["v1"], seen["v2"]
    assert (v1["health"], v2["health"]) == ([True, True], [True, True, True, False])
    for name in ("grades", "pets"):
        expected = labels(getattr(models, name))
        assert v1[name] == {"predictions": expected}
        assert v2[name] == {"json": expected, "binary": expected}
    for protocol in (v1, v2):
        assert protocol["error"].startswith("row 1: feature 'c' has no value")


def test_mlservers_codecs_work_unchanged(call, models):
    seen = call("mlserver", "mlserver_caller.py")
    assert seen["default"] == outputs(models.grades)["predict"]
    assert seen["grades"] == dict.fromkeys(["matrix", "frame"], outputs(models.grades))
    assert seen["pets"] == dict.fromkeys(["bytes", "text", "objects"], outputs(models.pets))
    assert seen["strings"] == labels(models.pets)
    assert seen["inputs"] == list(models.pets.frame)
