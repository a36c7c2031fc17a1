"""A served model's drift, its prediction log, and the way from an alert to a better version."""

import asyncio
import json
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from browsers import chromium, visit, wait_for_charts
from click.testing import CliRunner
from other_programs import free_port, listening
from prometheus_client.parser import text_string_to_metric_families
from servers import Server, wait_until

import asamblea
from asamblea.cli import main
from asamblea.ensemble import PREDICT, PredictOptions
from asamblea.monitoring.history import Monitor
from asamblea.monitoring.sources import ID, read_log
from asamblea.service.monitoring.prediction_log import PredictionLog
from asamblea.service.routing import Result, ScoringTask
from asamblea.training import train

FRESH = {"connection": "close"}  # so that any worker may take the next request


def loans(count, seed, unit=1):
    random = np.random.default_rng(seed)
    income, age = random.lognormal(10.5, 0.5, count), random.integers(20, 70, count)
    return pl.DataFrame(
        {
            "ref": [f"-K{seed}_{row}" for row in range(count)],
            "income": (income / unit).round(2),
            "city": random.choice(["Lima", "Quito"], count),
            "age": age,
            "late": np.where(np.log(income) + random.normal(0, 0.2, count) < 10.2, "yes", "no"),
        }
    )


def store(artifacts, table):
    options = {"recipe": "bagged-trees", "members": 20, "seed": 0, "drop": "ref"}
    train(table, "late", **options).save(artifacts, "loans")


def send(client, table, path="/predict", **fields):
    body = {"instances": table.drop("late").to_dicts(), **fields}
    return client.post(path, json=body, headers=FRESH).raise_for_status().json()


def series(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [s for family in families for s in family.samples if s.name == f"asamblea_{name}"]


def logged(client, outcome):
    found = series(client, "prediction_log_rows_total")
    return sum(sample.value for sample in found if sample.labels["outcome"] == outcome)


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    store(folder, loans(1500, 0))
    return folder


def test_drift_adds_up_across_workers_and_leaves_evaluations_out(artifacts):
    with Server(artifacts, workers=2) as server:
        client, shifted = server.client, loans(200, 2, unit=1000)
        assert client.get("/drift", headers=FRESH).json()["rows"] == 0
        send(client, shifted, "/evaluate", targets=shifted["late"].to_list())
        for seed, stopped in enumerate(server.workers(), 1):
            stopped.suspend()
            send(client, loans(200, seed))
            drift = client.get("/drift", headers=FRESH).json()
            stopped.resume()
        assert (drift["rows"], drift["drifted"], drift["output"]["drifted"]) == (400, [], False)

        # Only a sample of this batch is counted, but it must weigh as much as all its rows.
        send(client, loans(7600, 3, unit=1000))
        drift = wait_until(lambda: (d := client.get("/drift").json())["drifted"] and d, "drift")
        assert (drift["rows"], drift["drifted"]) == (8000, ["income"])
        assert drift["features"][0]["distance"] == pytest.approx(0.95, abs=0.02)
        bins = [s for s in series(client, "feature_bin_rows_total") if s.labels["feature"] == "age"]
        assert sum(sample.value for sample in bins) == pytest.approx(8000, rel=0.15)


def test_old_rows_leave_the_window_and_a_wide_table_has_few_series(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(300, 60))
    table = {f"x{at}": column for at, column in enumerate(matrix.T)} | {"y": matrix[:, 0]}
    train(table, "y", recipe="bagged-trees", members=5).save(tmp_path, "wide")
    with Server(tmp_path, env={"ASAMBLEA_DRIFT_SECONDS": 3}) as server:
        client = server.client
        client.post("/predict", json={"instances": (matrix + 9).tolist()}).raise_for_status()
        assert 20 <= len(series(client, "feature_drifted")) <= 40
        assert series(client, "drifted_features")[0].value == 60
        counted = series(client, "feature_bin_rows_total")
        assert len({sample.labels["feature"] for sample in counted}) == 20
        wait_until(lambda: client.get("/drift").json()["rows"] == 0, "the window to move on")
        assert series(client, "feature_bin_rows_total") == counted


def test_rows_in_every_form_are_logged_as_one_private_table(artifacts, tmp_path):
    record = {"ref": "a", "income": 100, "city": "Lima", "age": None}
    with Server(artifacts, "--prediction-log", tmp_path / "log") as server:
        post = server.client.post
        first = post("/predict", json={"instances": [record], "ids": [7], "probabilities": True})
        post(
            "/predict",
            json={"instances": [["a", "100", "Lima", None]]},
            headers={"x-request-id": "r"},
        )
        post("/predict", json={"instances": [{"INCOME": 100, "City": "Lima", "age": None}]})
        csv = {"content-type": "text/csv", "x-request-id": "c"}
        post("/predict", content="age,city,income,ref\n,Lima,100,a\n,Lima,100.0,a\n", headers=csv)
        post("/invocations", json={"dataframe_records": [record]})
        post("/v1/models/loans:predict", json={"instances": [record]})
        post("/evaluate", json={"instances": [record], "targets": ["no"]})
        for ids in ([1, 2], [1.5], "a", [None]):
            refused = post("/predict", json={"instances": [record], "ids": ids})
            assert (refused.status_code, "ids" in refused.json()["detail"]) == (422, True)
        server.process.terminate()
        server.process.wait()
    [file] = (tmp_path / "log/loans").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    log = pl.read_ndjson(tmp_path / "log/loans/*.jsonl")
    assert log["inputs"].to_list() == [record, record, record | {"ref": None}, *[record] * 4]
    assert log["id"].gather([0, 1, 3, 4]).to_list() == ["7", "r", "c/1", "c/2"]
    assert first.json()["ids"] == [7]
    assert log["probabilities"].to_list()[:2] == [first.json()["probabilities"][0], None]
    assert log["prediction"].to_list() == first.json()["predictions"] * 7
    assert log["time"].str.to_datetime(time_zone="UTC")[0].timestamp() == pytest.approx(
        time.time(), abs=600
    )


def test_probabilities_that_are_the_default_output_are_logged_and_counted(artifacts, tmp_path):
    with Server(artifacts, "--prediction-log", tmp_path, env={"PREDICT_PROBA": "true"}) as server:
        answered = send(server.client, loans(5, 0), "/v1/models/loans:predict")["predictions"]
        assert sum(sample.value for sample in series(server.client, "predictions_total")) == 5
        server.process.terminate()
        server.process.wait()
    assert pl.read_ndjson(tmp_path / "loans/*.jsonl")["probabilities"].to_list() == answered


def test_the_log_keeps_to_its_cap_drops_what_it_cannot_write_and_outlives_a_kill(
    artifacts, tmp_path
):
    folder, cap = tmp_path / "loans", 1 << 20
    folder.write_text("a file where the log's folder should be")
    env = {"ASAMBLEA_PREDICTION_LOG_BYTES": cap}
    with Server(artifacts, "--prediction-log", tmp_path, env=env) as server:
        client = server.client
        assert len(send(client, loans(10, 0))["predictions"]) == 10
        wait_until(lambda: logged(client, "dropped") == 10, "the rows to be dropped")
        folder.unlink()
        folder.mkdir()
        (folder / "0-notes.jsonl").write_text("{}\n")
        table = loans(20_000, 1)
        send(client, table, ids=table["ref"].to_list())
        wait_until(lambda: logged(client, "written") == 20_000, "the rows to be written")
    (folder / "0-notes.jsonl").unlink()  # which the cap must have left alone
    assert cap / 2 < sum(path.stat().st_size for path in folder.iterdir()) <= cap
    lines = [line for path in folder.iterdir() for line in path.read_text().splitlines()]
    assert {json.loads(line)["id"] for line in lines} == set(table["ref"].tail(len(lines)))


def queue(log, model, rows, ids, options=PREDICT, size=0):
    task = ScoringTask(None, rows, options, write=None, ids=ids)
    log.add(task, Result(model, model.schema.encode(rows), options), b"request", size)


def write_queue(log):
    """Run the writer until it has emptied the queue, and give the new counts by outcome."""

    async def start_and_stop():
        writer = asyncio.create_task(log.keep_writing())
        await asyncio.sleep(0)
        writer.cancel()

    asyncio.run(start_and_stop())
    return dict(log.counted())


def test_a_full_queue_drops_rows_and_counts_them_until_it_is_written(artifacts, tmp_path):
    log, model = PredictionLog(tmp_path, 1 << 30), asamblea.load("loans", artifacts)
    rows = [["a", 100, "Lima", 30]] * 2
    for name in "abcde":
        queue(log, model, rows, [name, name], size=40 << 20)
    assert write_queue(log) == {"written": 4, "dropped": 6}
    queue(log, model, rows[:1], ["f"], size=40 << 20)
    assert write_queue(log) == {"written": 1, "dropped": 0}
    assert pl.read_ndjson(tmp_path / "loans/*.jsonl")["id"].to_list() == list("aabbf")


def test_a_batch_of_unlike_requests_keeps_each_cell_in_its_place(artifacts, tmp_path):
    log, model = PredictionLog(tmp_path, 1 << 30), asamblea.load("loans", artifacts)
    texts = ['"', "\\", '\\"', "],[", "a,b\\\\", "\n}}", "é€😀", "", None]
    records = [
        {
            "ref": text,
            "income": 3e4 + at / 7,
            "city": "Lima",
            "age": 30 + at % 9 if at % 4 else None,
        }
        for at, text in enumerate(texts * 250)
    ]
    ids, chances = [f"{record['ref']}{at}" for at, record in enumerate(records)], []
    for at, record in enumerate(records[:9]):
        options = PredictOptions(probabilities=True) if at % 2 else PREDICT
        queue(log, model, [list(record.values()) if at % 3 else record], [ids[at]], options)
        chances.append(model.predict_proba([record])[0].tolist() if at % 2 else None)
    queue(log, model, records[9:], ids[9:])
    queue(log, model, [records[0] | {"ref": "half \ud83d"}], ["\ud83d"])
    assert write_queue(log) == {"written": len(records) + 1, "dropped": 0}
    *lines, last = pl.read_ndjson(tmp_path / "loans/*.jsonl").to_dicts()
    assert [line["inputs"] for line in lines] == records
    assert [line["id"] for line in lines] == ids
    assert [line["prediction"] for line in lines] == model.predict(records).tolist()
    assert [line["probabilities"] for line in lines[:9]] == chances
    assert (last["id"], last["inputs"]["ref"]) == ("?", "half ?")


def test_a_text_column_stays_text_whatever_is_sent(artifacts, tmp_path):
    log, model = PredictionLog(tmp_path, 1 << 30), asamblea.load("loans", artifacts)
    for cells in ([1, 1.0, 2.5, None, "1.0"], [1, True, 1.0]):
        queue(log, model, [[cell, 100, "Lima", 30] for cell in cells], None)
        write_queue(log)
    for cell in (3.0, np.nan, 2**60 + 1):
        queue(log, model, np.array([[cell, 100, 1, 30]]), None)
    write_queue(log)
    found = pl.read_ndjson(tmp_path / "loans/*.jsonl").unnest("inputs")["ref"].to_list()
    assert found == ["1", "1", "2.5", None, "1.0", "1", "True", "1", "3", None, str(2**60 + 1)]


def test_replaying_the_values_that_a_version_answered_changes_none(tmp_path):
    table = loans(300, 0).drop("ref", "late")
    train(table, "income", recipe="bagged-trees", members=5).save(tmp_path, "pay")
    log, model = PredictionLog(tmp_path / "log", 1 << 30), asamblea.load("pay", tmp_path)
    queue(log, model, table.drop("income").to_dicts(), None)
    write_queue(log)
    whole = Monitor(model).run(read_log(list(tmp_path.glob("log/pay/*")))).whole
    assert (whole.drift.rows, whole.changed) == (300, 0)


def test_a_killed_workers_file_is_read_and_later_finished(artifacts, tmp_path):
    with Server(artifacts, "--prediction-log", tmp_path) as server:
        send(server.client, loans(3, 0), ids=list("abc"))
        wait_until(lambda: logged(server.client, "written") == 3, "the rows to be written")
        server.kill()
    [left] = (tmp_path / "loans").glob("*.open")
    whole = left.read_bytes()
    left.write_bytes(whole + whole[:50])  # as if the kill had come in the middle of a line
    assert [table.column(ID).tolist() for table in read_log([left])] == [list("abc")]

    log, model = PredictionLog(tmp_path, 1 << 30), asamblea.load("loans", artifacts)
    for name, minutes in (("d", 19), ("e", 21)):
        assert left.read_bytes() == whole + whole[:50], "its worker might still be alive"
        os.utime(left, (time.time() - 60 * minutes,) * 2)
        queue(log, model, [["a", 100, "Lima", 30]], [name])
        write_queue(log)
    assert not left.exists() and left.with_suffix(".jsonl").read_bytes() == whole
    assert pl.read_ndjson(tmp_path / "loans/*.jsonl")["id"].to_list() == list("abcde")


@contextmanager
def prometheus(server, folder):
    """A real Prometheus with the shipped rules, of which only the waiting time is taken out."""
    if not (program := shutil.which("prometheus")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("prometheus is not on PATH (Debian: apt install prometheus)")
    rules = (Path(__file__).parents[2] / "deploy/monitoring/alerts.yaml").read_text()
    (folder / "alerts.yaml").write_text(rules.replace("for: 15m", "for: 0s"))
    job = {"job_name": "asamblea", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": pace, "rule_files": ["alerts.yaml"], "scrape_configs": [job]}
    (folder / "prometheus.yaml").write_text(json.dumps(settings))
    port = free_port()
    command = [program, "--config.file=prometheus.yaml", f"--storage.tsdb.path={folder / 'data'}"]

    def query(text):
        url = f"http://127.0.0.1:{port}/api/v1/query"
        response = httpx.get(url, params={"query": text}, trust_env=False, timeout=60)
        return response.json()["data"]["result"] if response.is_success else []

    with listening([*command, f"--web.listen-address=127.0.0.1:{port}"], port, folder):
        yield query


def test_from_an_alert_through_late_labels_and_a_replay_to_a_promotion(artifacts, tmp_path):
    models, log = shutil.copytree(artifacts, tmp_path / "models"), tmp_path / "log"
    before, after = loans(300, 1), loans(1500, 2, unit=1000)
    pl.concat([before, after]).select(loan="ref", late="late").write_csv(tmp_path / "late.csv")

    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--artifacts", str(models)])
        assert result.exit_code == 0, result.output
        return result.stdout

    with Server(models, "--prediction-log", log) as server, prometheus(server, tmp_path) as query:
        client = server.client
        send(client, before, ids=before["ref"].to_list())
        wait_until(lambda: query("asamblea_drift_rows == 300"), "a scrape")
        assert query("ALERTS") == []
        send(client, after, ids=after["ref"].to_list())
        firing = 'ALERTS{alertstate="firing"}'
        wait_until(lambda: len(query(firing)) == 2, "the alerts")
        assert {(a["metric"]["alertname"], a["metric"].get("feature")) for a in query(firing)} == {
            ("AsambleaFeatureDrift", "income"),
            ("AsambleaOutputDrift", None),
        }
        [moved] = wait_until(lambda: query("asamblea:feature_distance:1h > 0.5"), "the distance")
        assert moved["metric"]["feature"] == "income"

        wait_until(lambda: logged(client, "written") == 1800, "the log")
        labels = log, "--labels", tmp_path / "late.csv", "--id", "loan"
        served = json.loads(run("monitor", "loans", *labels, "--json"))
        assert (served["labels"]["matched"], served["whole"]["changed"]) == (1800, 0)
        assert served["whole"]["drift"]["drifted"] == ["income"]
        assert served["whole"]["real"]["value"] < 0.5 < served["held_out"]

        store(models, loans(1500, 3, unit=1000))
        replayed = json.loads(run("monitor", "loans:2", *labels, "--json"))["whole"]
        assert replayed["logged"] == served["whole"]["real"]
        assert replayed["gain"]["interval"][0] > 0.3
        page = tmp_path / "monitor.html"
        assert "better than" in run("monitor", "loans:2", *labels, "--output", page)

        assert send(client, after[:1])["version"] == 1
        run("promote", "loans", 2)
        wait_until(lambda: client.get("/drift").json()["version"] == 2, "the promotion")
        assert send(client, loans(500, 4, unit=1000))["version"] == 2
        wait_until(lambda: query("asamblea_drift_rows == 500") and not query("ALERTS"), "calm")

    with chromium() as browser, visit(browser, page.as_uri()) as shown:
        wait_for_charts(shown)
        assert shown.locator(".chart").count() == 2  # the score, and each column's distance
        assert "better than those answers" in shown.inner_text("main")
