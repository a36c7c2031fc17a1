"""What a wire format supplies, to be served under the same keys, limits and metrics as the rest.

An endpoint is two plain functions. `read` turns a call into a job, and the job's `write` turns the
result into a reply. Both may run in a thread, where they should leave long documents to
`parse_json` and `json_reply`, which work in slices. Either may raise an `AsambleaError`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..ensemble import Answer, Question
from ..model import Model
from ..schema import Encoded
from ..tables import Table, parse_csv
from .replies import Refusal, Reply

# The last two are what curl and browsers put on a JSON body that was given no type.
_JSON_TYPES = {b"application/json", b"", b"application/x-www-form-urlencoded", b"text/plain"}
_CSV_TYPES = {b"text/csv", b"application/csv", b"text/tab-separated-values"}


@dataclass(slots=True)
class Call:
    """A request whose body is whole, inflated and within the limit."""

    body: bytes
    headers: Mapping[bytes, bytes]  # by lower-case name
    query: bytes
    path: Mapping[str, str]  # the route's parameters

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def csv_rows(self) -> Table | None:
        """The table if the body is CSV, and None if it is JSON."""
        if self.headers.get(b"content-type") in _JSON_TYPES:
            return None
        media_type = self.media_type
        if media_type in _CSV_TYPES:
            return parse_csv(self.body)
        if media_type in _JSON_TYPES or media_type.endswith(b"+json"):
            return None
        raise Refusal(415, "send the rows as application/json or as text/csv")


@dataclass(slots=True)
class Result:
    """A job's rows, decoded for the model that answers them."""

    model: Model
    encoded: Encoded
    question: Question
    computed: Answer | None = field(default=None, init=False)

    @property
    def answer(self) -> Answer:
        if self.computed is None:
            self.computed = self.model.answer(self.encoded.matrix, self.question)
        return self.computed


@dataclass(slots=True)
class Job:
    model: str | None  # NAME, NAME:VERSION, or None for the default
    rows: Any  # whatever `Schema.encode` takes, or what `parse_json` made
    question: Question
    write: Callable[[Result], Reply]


@dataclass(frozen=True, slots=True)
class Endpoint:
    route: str  # with `{parameters}`; also its label in metrics and logs
    read: Callable[[Call], Job]
    heavy: bool = False  # never answered on the event loop, however small the request
