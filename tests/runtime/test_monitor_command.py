"""`asamblea monitor` on tables: periods, scores and the join with late labels."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from handmade import classifier

import asamblea
from asamblea import engine
from asamblea.cli import main
from asamblea.ensemble import Member
from asamblea.monitoring.sources import read_log
from asamblea.training import train


def visits(count, seed):
    random = np.random.default_rng(seed)
    dose = random.normal(0, 1, count)
    return pl.DataFrame(
        {
            "ref": [f"-K{row}" for row in range(count)],
            "day": np.repeat(["2024-01-03", "2024-01-07", "2024-01-08"], count // 3),
            "dose": dose,
            "result": np.where(dose + random.normal(0, 0.7, count) > 0, "+ve", "-ve"),
            "level": 3 * dose + random.normal(0, 1, count),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitor")
    for target, other in (("result", "level"), ("level", "result")):
        options = {"recipe": "bagged-trees", "members": 30, "seed": 0, "drop": ["ref", "day"]}
        train(visits(3000, 0).drop(other), target, **options).save(folder, target)
    return folder


def monitor(folder, name, table, *options, code=0):
    table.write_csv(folder / "rows.csv")
    arguments = ["monitor", name, folder / "rows.csv", "--artifacts", folder, *options]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in options else result.output


@pytest.mark.parametrize("name", ["result", "level"])
def test_each_period_has_the_drift_and_score_that_python_gives(folder, name):
    table = visits(1800, 1)
    table = table.with_columns(pl.col("dose") + (pl.col("day") == "2024-01-08"))
    model = asamblea.load(folder / name / "1.joblib")
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    history = monitor(folder, name, shuffled, "--time", "day", "--period", "week", "--json")
    assert [period["start"] for period in history["periods"]] == ["2024-01-01", "2024-01-08"]
    assert [period["drift"]["drifted"] for period in history["periods"]] == [[], ["dose"]]
    for period, rows in zip(history["periods"], (table[:1200], table[1200:]), strict=True):
        assert period["drift"] == model.drift(rows).model_dump()
        real = model.evaluate(rows, rows[name]).metrics[history["metric"]]
        assert period["real"]["value"] == pytest.approx(real)
    assert "1 of 2 periods" in monitor(folder, name, table, "--time", "day", "--period", "week")


def test_a_period_too_short_to_judge_is_not_said_to_be_without_drift(folder):
    table = visits(90, 1).with_columns(pl.col("dose") + 5)[:70]
    output = monitor(folder, "result", table, "--time", "day")
    [short] = [line for line in output.splitlines() if line.startswith("  2024-01-08")]
    assert "too few rows" in short
    assert "Drift is not judged in 1 of 3 periods" in output
    assert "Drift shows in 2 of 2 periods" in output


def test_the_expected_score_follows_the_real_one_to_harder_rows(folder):
    table = visits(9000, 1)
    usual, hard = (
        monitor(folder, "result", rows, "--json")["whole"]
        for rows in (table, table.filter(pl.col("dose").abs() < 0.4))
    )
    assert hard["expected"] < usual["expected"] - 0.1
    assert hard["real"]["value"] < usual["real"]["value"] - 0.1
    assert usual["expected"] == pytest.approx(usual["real"]["value"], abs=0.03)
    chances = asamblea.load(folder / "result/1.joblib").predict_proba(table)
    assert usual["expected"] == pytest.approx(chances.max(axis=1).mean(), abs=0.002)


def test_labels_join_through_the_spreadsheet_guard_and_odd_ones_are_counted(folder):
    table = visits(6, 1).with_columns(dose=5.0).drop("result")
    lines = ["'-K0,'+ve", "-K1,+ve", "-K1,+ve", "-K2,+ve", "-K2,-ve", "-K3,-ve", "-K4,", "x,+ve"]
    (folder / "late.csv").write_text("\n".join(["ref,result", *lines]))
    options = "--labels", folder / "late.csv", "--id", "ref", "--json"
    history = monitor(folder, "result", pl.concat([table, table[:1]]), *options)
    assert history["labels"] == {
        "matched": 3,
        "unmatched": 1,
        "blank": 1,
        "repeated": 2,
        "conflicting": 1,
        "repeated_rows": 1,
    }
    assert history["whole"]["real"]["value"] == pytest.approx(2 / 3)


def test_a_bad_time_or_an_absent_column_is_named(folder):
    table = visits(6, 1)
    assert "line 2" in monitor(folder, "result", table, "--time", "ref", code=1)
    assert "no column 'id'" in monitor(
        folder, "result", table, "--labels", folder / "rows.csv", code=1
    )


def test_the_sampled_end_of_a_long_table_weighs_as_much_as_its_start(folder, monkeypatch):
    monkeypatch.setattr("asamblea.io.files.BLOCK_BYTES", 1 << 18)
    doses = np.random.default_rng(0).normal(np.repeat([0, 2], 100_000))
    table = pl.DataFrame({"dose": doses.round(3)})
    found = monitor(folder, "result", table, "--json")["whole"]["drift"]
    exact = asamblea.load(folder / "result/1.joblib").drift(table)
    assert (found["rows"], found["drifted"]) == (200_000, ["dose"])
    assert found["features"][0]["distance"] == pytest.approx(exact.features[0].distance, abs=0.02)


def test_what_would_mislead_is_refused_or_explained(folder):
    table = visits(3000, 0)
    assert "trained on this table" in monitor(folder, "result", table)
    assert "trained on this table" not in monitor(folder, "result", visits(3000, 1))
    renamed = table.with_columns(result=pl.lit("other"))
    assert "none of the model's labels" in monitor(folder, "result", renamed, code=1)
    assert "2 are none of" in monitor(folder, "result", pl.concat([table, renamed[:2]]))
    assert "--time" in monitor(folder, "result", table, "--period", "month", code=1)
    seasonal = table.with_columns(dose=table["dose"].sort())
    assert "season" in monitor(folder, "result", seasonal, "--time", "day")


def test_a_row_whose_scores_overflow_is_named_by_its_line(tmp_path):
    margin = engine.chain(engine.columns([0]), engine.link("exp"))
    scores = engine.chain(margin, engine.pairwise("smallest", 2))
    model = classifier(
        [Member("m", "svm", "margin", scores, engine.chain(scores, engine.link("argmax")))]
    )
    model.schema = model.schema.profiled(np.zeros((50, 2)), np.zeros(50), None)
    model.save(tmp_path, "steep")
    table = pl.DataFrame({"width": [0.0] * 70_000 + [1e9], "age": 0.0})
    assert "line 70002" in monitor(tmp_path, "steep", table, code=1)


def test_a_logged_number_stays_one_when_the_first_line_lacks_it(tmp_path):
    line = {"time": "2024-01-03T00:00:00.000Z", "id": "a", "prediction": "no"}
    rows = [{"dose": None, "city": None}, {"dose": 1.234, "city": None}]
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(line | {"inputs": row}) + "\n" for row in rows))
    [table] = read_log([path])
    assert table.column("dose").tolist()[1] == 1.234


def test_a_few_rows_get_no_verdict_and_are_not_spelled_out(folder):
    assert "it takes 30 rows to judge drift, not 6" in monitor(folder, "result", visits(6, 1))
    drift = monitor(folder, "result", visits(6, 1), "--json")["whole"]["drift"]
    assert [each["change"] for each in drift["features"]] == [""]
