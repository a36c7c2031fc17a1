import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor

from asamblea import Client, InputError, InputWarning, UnknownModelError
from asamblea.client import AccessError, ServerError, UnavailableError
from asamblea.training import from_sklearn, train

FORMS = {
    "pandas": lambda frame: frame,
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "array": lambda frame: frame.to_numpy(),
    "structured array": lambda frame: frame.to_records(index=False),
    "lists": lambda frame: frame.to_numpy(object).tolist(),
    "records": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: frame.to_dict("list"),
}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, key=server.key) as client:
        yield client


@contextmanager
def relay(server, *mishaps):
    """A balancer whose first requests meet these: a status, or None for a dropped connection."""
    left, requests = list(mishaps), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            requests.append((self.path, len(body)))
            if not left:
                answer = server.client.post(self.path, content=body, headers=dict(self.headers))
            elif status := left.pop(0):
                answer = httpx.Response(status, html="<h1>Away</h1>")
            else:
                return
            self.send_response_only(answer.status_code)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}", requests
        finally:
            listener.shutdown()


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["grades", "pets", "line", "weekends", "codes"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gets_the_models_own_answers(client, models, name, form):
    model, frame = getattr(models, name).model, getattr(models, name).frame
    rows = FORMS[form](frame)
    assert_same(client.predict(rows, model=name), model.predict(frame))
    assert_same(client.votes(rows, model=name), model.votes(frame))
    if model.classes:
        assert_same(client.predict_proba(rows, model=name), model.predict_proba(frame))


def test_gaps_in_any_kind_of_column_are_missing_values(client, models):
    for name in ("pets", "weekends", "codes"):
        model, frame = getattr(models, name).model, getattr(models, name).frame.convert_dtypes()
        frame.iloc[::3] = None
        for rows in (frame, pl.from_pandas(frame), frame.to_numpy(object)):
            assert_same(client.predict_proba(rows, name), model.predict_proba(frame))


def test_typed_cells_and_an_index_are_read_as_in_python(serve, tmp_path):
    at = np.arange(200)
    prices = [f"{number % 9},{number % 4 * 25:02}" for number in at]
    frame = pd.DataFrame({"price": prices, "wait": pd.to_timedelta(at % 11, "h"), "age": at % 13})
    frame["band"] = pd.cut(at % 7, [-1, 2, 4, 7])
    targets = at % 9 + at % 11 + at % 13 + at % 7 + 0.5
    model = train(frame.assign(y=targets), "y", recipe="bagged-trees", members=3, jobs=1)
    model.save(tmp_path, "typed")
    expected = model.predict(frame)
    frame["price"] = [Decimal(price.replace(",", ".") + "0") for price in prices]
    numbered = frame.set_axis(range(4), axis=1).rename_axis("key")
    with Client(serve(tmp_path).url) as client:
        for rows in (frame, frame.set_index("age"), frame.rename_axis("key"), numbered):
            assert_same(client.predict(rows), expected)
            assert_same(client.predict_interval(rows), model.predict_interval(frame))


def test_options_reach_the_model(client, models):
    model, frame = models.weekends.model, models.weekends.frame
    expected = model.predict(frame, threshold=0.1, positive=True)
    assert (expected != model.predict(frame)).any()
    for rows in (frame, frame.to_dict("records")):
        assert_same(client.predict(rows, "weekends", threshold=0.1, positive=np.True_), expected)


def test_intervals_sets_and_scores_are_the_models(client, models):
    line, pets = models.line, models.pets
    intervals = client.predict_interval(line.frame.to_numpy(), 0.8, "line")
    assert_same(intervals, line.model.predict_interval(line.frame, 0.8))
    assert client.predict_set(pets.frame, model="pets") == pets.model.predict_set(pets.frame)
    scores = client.evaluate(line.frame, line.targets, "line")["metrics"]
    assert scores == line.model.evaluate(line.frame, line.targets).metrics
    with pytest.raises(InputError, match="predict_set"):
        client.predict_interval(pets.frame, model="pets")


def test_without_a_name_the_default_model_answers(client):
    assert client.predict([[9, 0, 0]]) == client.predict(np.array([[9, 0, 0]])) == [30]
    assert "grades" in [described["model"] for described in client.models()]


@pytest.mark.parametrize("name", ["grades", "pets", "line", "weekends", "codes"])
def test_no_rows_give_the_models_own_empty_arrays(client, models, name):
    model, frame = getattr(models, name).model, getattr(models, name).frame
    for rows in ([], frame[:0], frame[:0].to_numpy()):
        for method in (
            "predict",
            "votes",
            "predict_proba" if model.classes else "predict_interval",
        ):
            assert_same(getattr(client, method)(rows, model=name), getattr(model, method)([]))


@pytest.mark.parametrize("form", ["array", "pandas", "lists"])
def test_rows_past_the_servers_limit_are_split_and_keep_their_numbers(client, models, form):
    frame = models.grades.frame.sample(12_000, replace=True, random_state=0, ignore_index=True)
    assert_same(client.predict(FORMS[form](frame)), models.grades.model.predict(frame))
    frame.loc[11_110, "b"] = np.inf
    with pytest.raises(InputError, match=r"^row 11111, feature 'b'") as raised:
        client.predict(FORMS[form](frame))
    assert (raised.value.row, raised.value.feature) == (11_111, "b")


def test_numbers_travel_as_binary_and_later_parts_pin_the_first_ones_version(server):
    rows = np.random.default_rng(0).uniform(0, 10, (8000, 1))
    with relay(server) as (url, requests), Client(url, key=server.key) as client:
        client.predict(rows, "line")
    paths, sizes = zip(*requests, strict=True)
    assert paths == ("/v2/models/line/infer",) * 2 + ("/v2/models/line:1/infer",)
    assert 8 * 4000 < sizes[-1] < 8 * 4000 + 500


@pytest.mark.parametrize("form", ["pandas", "records"])
def test_an_unseen_category_is_a_warning(client, models, form):
    frame = pd.concat([models.pets.frame] * 25, ignore_index=True)
    frame.loc[5999, "city"] = "Lima"
    with pytest.warns(InputWarning, match="'Lima' in row 6000"):
        client.predict(FORMS[form](frame), "pets")


def test_ids_name_the_logged_rows_of_every_part_and_drift_counts_them(serve, models, tmp_path):
    env = {"ASAMBLEA_MAX_ROWS": 30}
    server = serve(models.folder, "--model", "pets", "--prediction-log", tmp_path, env=env)
    model, frame = models.pets.model, models.pets.frame[:100]
    names = pd.Series([f"pet {at}" for at in range(100)])
    with Client(server.url) as client:
        assert_same(client.predict(frame, ids=names), model.predict(frame))
        assert_same(
            client.predict_proba(frame[:2], ids=np.arange(2)), model.predict_proba(frame[:2])
        )
        assert client.predict_set(frame[:1], ids=["set"]) == model.predict_set(frame[:1])
        client.predict_interval(models.line.frame[:1], model="line", ids=[7])
        with pytest.raises(InputError, match="100 rows but 99 ids"):
            client.predict(frame, ids=names[1:])
        assert (client.drift()["rows"], client.drift("line:1")["rows"]) == (103, 1)
        with pytest.raises(UnknownModelError):
            client.drift("absent")
    server.process.terminate()
    server.process.wait()
    logged = pl.read_ndjson(tmp_path / "pets/*.jsonl", infer_schema_length=None)
    assert logged["id"].to_list() == [*names, "0", "1", "set"]
    assert pl.read_ndjson(tmp_path / "line/*.jsonl")["id"].to_list() == ["7"]


def test_a_bad_target_is_raised_as_in_python(client, models):
    rows, targets = models.line.frame[:3], [1.0, "abc", 2.0]
    with pytest.raises(InputError) as local:
        models.line.model.evaluate(rows, targets)
    with pytest.raises(InputError) as remote:
        client.evaluate(rows, targets, "line")
    assert type(remote.value) is type(local.value)
    assert (remote.value.row, remote.value.cause) == (2, local.value.cause)


def test_a_503_and_a_lost_connection_are_retried(server):
    with relay(server, 503, None, 502) as (url, requests), Client(url, key=server.key) as client:
        assert client.predict([[9, 0, 0]]) == [30]
    assert len(requests) == 4


def test_another_programs_page_is_not_taken_for_an_answer(server):
    with relay(server, 200) as (url, _), Client(url) as client, pytest.raises(ServerError):
        client.predict([[9, 0, 0]])


def test_a_body_past_the_servers_limit_is_split(serve, models):
    small = serve(models.folder, env={"ASAMBLEA_MAX_BODY_BYTES": 100_000})
    rows = np.random.default_rng(0).normal(size=(60_000, 3))
    with Client(small.url, retries=0) as client:
        assert_same(client.predict(rows, "grades"), models.grades.model.predict(rows))


def test_retries_end_in_a_typed_error(server):
    with (
        relay(server, 503, 503, 503) as (url, requests),
        Client(url, key=server.key, retries=1) as client,
        pytest.raises(UnavailableError, match="answered 503"),
    ):
        client.predict([[9, 0, 0]])
    assert len(requests) == 2
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with Client(url, retries=1) as client, pytest.raises(UnavailableError, match=url):
            client.models()


@pytest.mark.parametrize("rows", [[[1, 2, 3]], np.ones((1, 3))])
def test_errors_are_typed_and_carry_the_servers_words(server, client, rows):
    for name in ("absent", "../grades", "..", "grades?x"):
        with pytest.raises(UnknownModelError):
            client.predict(rows, name)
    with pytest.raises(InputError, match="feature 'tame' has no value"):
        client.predict(rows, "pets")
    with (
        Client(server.url, key="old") as outsider,
        pytest.raises(AccessError, match="not valid"),
    ):
        outsider.predict(rows, "grades")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (np.ones(3), "two dimensions"),
        ("rows.csv", "must be an array"),
        ({"a": 1, "b": 2, "c": 3}, "put it in a list"),
        ({"a": [1], "b": [1, 2], "c": [1]}, "'b' has 2 values"),
        ([[1, 2, {3}]], "cannot be sent"),
        ([1, 2, 3], "is not a row"),
    ],
)
def test_what_is_not_rows_is_refused(client, rows, words):
    with pytest.raises(InputError, match=words):
        client.predict(rows)


def test_the_client_does_not_import_numba(server):
    program = (
        "import sys, numpy, asamblea\n"
        f"client = asamblea.Client({server.url!r}, key={server.key!r})\n"
        "print(client.predict(numpy.array([[9, 0, 0]])), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[30] False\n"


@pytest.mark.parametrize("name", ["grades", "pets"])
def test_a_frame_with_numbered_columns_is_read_by_position_in_every_call(client, models, name):
    known = getattr(models, name)
    frame, targets = known.frame[:20], list(known.targets[:20])
    numbered = frame.set_axis(range(frame.shape[1]), axis=1)
    assert_same(client.predict(numbered, model=name), known.model.predict(frame))
    assert client.predict_set(numbered, model=name) == known.model.predict_set(frame)
    assert client.evaluate(numbered, targets, name) == client.evaluate(frame, targets, name)


def test_a_model_fitted_without_names_reads_any_frame_as_it_does_in_python(serve, models, tmp_path):
    frame = models.grades.frame.fillna(0)
    targets = (frame.a + 2 * frame.b).tolist()
    tree = DecisionTreeRegressor(random_state=0).fit(frame[:120].to_numpy(), targets[:120])
    model = from_sklearn(tree, test=frame.assign(y=targets)[120:], target="y")
    model.save(tmp_path, "bare")
    own_names = frame.set_axis(["X0", "x1", "x2"], axis=1).iloc[:, ::-1]
    with Client(serve(tmp_path).url) as client:
        for rows in (frame, frame.assign(y=targets).iloc[:, [3, 0, 1, 2]], own_names):
            assert_same(client.predict(rows), model.predict(frame))
            assert_same(client.predict_interval(rows), model.predict_interval(frame))
            scores = client.evaluate(rows, targets)["metrics"]
            assert scores == model.evaluate(frame, targets).metrics
