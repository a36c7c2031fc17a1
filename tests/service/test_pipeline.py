"""Which requests the event loop answers itself."""

import asyncio
import json
import threading

import pytest

from asamblea.ensemble import PREDICT
from asamblea.service.bodies import Budget, Ticket
from asamblea.service.decoding import parse_json
from asamblea.service.endpoint import Call, Endpoint, Job
from asamblea.service.metrics import Metrics
from asamblea.service.pipeline import Pipeline
from asamblea.service.replies import json_reply
from asamblea.service.settings import Settings
from asamblea.service.store import Store
from asamblea.service.visit import Visit


def write(result):
    on_loop = threading.current_thread() is threading.main_thread()
    return json_reply({"predictions": result.answer.predictions, "on_loop": on_loop})


def read(call):
    return Job("bands", parse_json(call.body, {"rows"})["rows"], PREDICT, write)


@pytest.mark.parametrize(
    ("row", "on_loop"),
    [
        ({"Width": 9, "Age": 1}, True),
        ({"Width": 9, "Age": 1, **dict.fromkeys(map(str, range(60_000)), 0)}, False),
        (["9".rjust(600_000), 1], False),
    ],
    ids=["small", "many keys", "a long text"],
)
def test_one_row_leaves_the_event_loop_if_its_body_is_large(shelf, row, on_loop):
    settings = Settings(artifacts=shelf)
    store = Store(settings)
    store.open()
    pipeline = Pipeline(settings, store, Metrics(store, None))
    call = Call(json.dumps({"rows": [row]}).encode(), {}, b"", {})
    ticket, visit = Ticket(Budget(settings)), Visit(b"1", "POST", 0.0)
    reply = asyncio.run(pipeline.answer(Endpoint("/", read), call, ticket, visit))
    assert json.loads(reply.body) == {"predictions": [7], "on_loop": on_loop}
