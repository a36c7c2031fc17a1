"""Which requests the event loop answers itself."""

import asyncio
import json
import threading

import pytest

from asamblea.ensemble import PREDICT
from asamblea.service.decoding.json_document import parse_json
from asamblea.service.dispatch import Dispatcher
from asamblea.service.metrics import Metrics
from asamblea.service.request import Request
from asamblea.service.responses import json_response
from asamblea.service.routing import Endpoint, ScoringTask
from asamblea.service.settings import Settings
from asamblea.service.store import Store
from asamblea.service.totals import Totals


def write(result):
    on_loop = threading.current_thread() is threading.main_thread()
    return json_response({"predictions": result.prediction.predictions, "on_loop": on_loop})


def read(request):
    return ScoringTask("bands", parse_json(request.body, {"rows"})["rows"], PREDICT, write)


@pytest.mark.parametrize(
    ("row", "on_loop"),
    [
        ({"Width": 9, "Age": 1}, True),
        ({"Width": 9, "Age": 1, **dict.fromkeys(map(str, range(60_000)), 0)}, False),
        (["9".rjust(600_000), 1], False),
    ],
    ids=["small", "many keys", "a long text"],
)
def test_one_row_leaves_the_event_loop_if_its_body_is_large(registry, row, on_loop):
    settings = Settings(artifacts=registry)
    store = Store(settings)
    store.open()
    dispatcher = Dispatcher(settings, store, Metrics(settings, store, Totals().exchange))
    request, messages = Request(b"1", "POST", {}, b"", b"", {}, "/", 0.0), asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": json.dumps({"rows": [row]}).encode()})
    response = asyncio.run(dispatcher.answer(Endpoint("/", read), request, messages.get))
    assert json.loads(response.body) == {"predictions": [7], "on_loop": on_loop}
