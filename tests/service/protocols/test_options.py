"""Every protocol honours our options, in the query string or in its own place, or refuses them."""

import numpy as np
import pytest

V1, V2, MLFLOW = "/v1/models/weekends:predict", "/v2/models/weekends/infer", "/invocations"

pytestmark = pytest.mark.parametrize("route", [V1, V2, MLFLOW])


@pytest.fixture
def ask(server, models, route):
    """Gives the flat answer to the rows of `weekends`, or the text of their refusal."""
    days = [[str(day)] for day in models.weekends.frame.day]
    tensor = {"name": "day", "shape": [len(days), 1], "datatype": "BYTES", "data": days}

    def ask(query, own, probabilities=False):
        outputs = [{"name": "predict_proba" if probabilities else "predict"}]
        body = {
            V1: {"instances": days, **own},
            V2: {"inputs": [tensor], "outputs": outputs, "parameters": own},
            MLFLOW: {"inputs": days, "params": own},
        }
        query = {"model": "weekends", **query} if route == MLFLOW else query
        query = {"probabilities": True, **query} if probabilities and route != V2 else query
        response = server.client.post(route, params=query, json=body[route])
        if response.is_client_error:
            return response.text
        if route == V2:
            return response.json()["outputs"][0]["data"]
        return np.ravel(response.json()["predictions"]).tolist()

    return ask


def test_a_rule_is_honoured(ask, models):
    model, frame = models.weekends.model, models.weekends.frame
    by_vote, by_sum = (model.predict_proba(frame, rule=r).ravel().tolist() for r in ("vote", "sum"))
    assert by_vote != by_sum
    for options, expected in [({"rule": "vote"}, by_vote), ({"rule": "sum"}, by_sum)]:
        assert ask(options, {}, probabilities=True) == expected
        assert ask({}, options | {"priority": 1}, probabilities=True) == expected


def test_a_threshold_is_honoured(ask, models):
    model, frame = models.weekends.model, models.weekends.frame
    options = {"threshold": 0.1, "positive": True}
    expected = model.predict(frame, **options).tolist()
    assert ask(options, {}) == ask({}, options) == expected != ask({}, {})


def test_an_option_that_cannot_be_honoured_is_refused(ask, route):
    assert "no rule 'coin'" in ask({"rule": "coin"}, {})
    assert "no option 'coverage'" in ask({"coverage": 0.9}, {})
    assert "'rule' is given twice" in ask({"rule": "vote"}, {"rule": "sum"})
    if route != MLFLOW:
        assert "'model' is given twice" in ask({"model": "grades"}, {})
