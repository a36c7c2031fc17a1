import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from evaluated_models import bag, table
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import asamblea
from asamblea.cli import main

LABELS = ("no", "yes")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A good and a poor version of `churn`, a regression, and 100 customers with 4 rows each."""
    folder = tmp_path_factory.mktemp("evaluate")
    matrix, targets = table(300, 2)
    for known in (targets, targets[::-1]):
        model = bag(
            DecisionTreeClassifier(max_depth=3, random_state=0), matrix, known, LABELS
        ).model
        model.provenance["options"] = {"group": "customer"}
        model.save(folder, "churn")
    bag(DecisionTreeRegressor(max_depth=2), matrix, targets, size=2).model.save(folder, "value")
    matrix, targets = table(100, 2, seed=1)
    frame = pd.DataFrame(matrix, columns=["x0", "x1", "x2"])
    frame = frame.assign(y=np.take(LABELS, targets.astype(int)), customer=range(100))
    frame = pd.concat([frame] * 4)
    frame.to_csv(folder / "grouped.csv", index=False)
    frame.drop(columns="customer").rename(columns={"y": "left"}).to_csv(folder / "plain.csv")
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)
    runner = CliRunner(catch_exceptions=False)
    return lambda line: runner.invoke(main, [*line.split(), "--artifacts", "."])


def test_json_holds_what_python_gives(run, folder):
    frame = pd.read_csv(folder / "plain.csv")
    expected = asamblea.load("churn", artifacts=folder).evaluate(frame, frame["left"])
    body = json.loads(run("evaluate churn plain.csv --target left --json").stdout)
    assert body == {"model": "churn", "version": 1, **expected.model_dump(mode="json")}


def test_the_groups_of_training_widen_the_interval(run):
    grouped = json.loads(run("evaluate churn grouped.csv --json").stdout)
    plain = json.loads(run("evaluate churn plain.csv --target left --json").stdout)
    assert grouped["rows"]["groups"] == 100
    widths = [np.ptp(body["intervals"]["accuracy"]) for body in (grouped, plain)]
    assert widths[0] == pytest.approx(2 * widths[1], rel=0.05)


def test_a_later_model_is_compared_with_the_first(run):
    assert "churn:2 is worse than churn:1" in run("evaluate churn:1 churn:2 grouped.csv").stdout
    body = json.loads(run("evaluate churn:2 churn:1 grouped.csv --json").stdout)
    poor, good = (model["metrics"]["accuracy"] for model in body["models"])
    [difference] = body["differences"]
    assert difference["metrics"]["accuracy"] == pytest.approx(good - poor)
    assert difference["intervals"]["accuracy"][0] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate churn plain.csv", "no column 'y'"),
        ("evaluate churn grouped.csv --group client", "no column 'client'"),
        ("evaluate churn absent.csv", "absent.csv"),
        ("evaluate churn value grouped.csv --target x0", "share no metric"),
        ("evaluate churn grouped.csv --threshold 0.2 --positive maybe", "positive must be one of"),
        ("report churn", "--test FILE"),
    ],
)
def test_a_mistake_gets_one_message(run, line, message):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.stderr
