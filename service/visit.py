"""What is remembered of one request, for its log line and the metrics."""

import itertools
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass

# Only route templates become labels: paths are the caller's text, and without number.
UNROUTED = "other"
CLIENT_LEFT = 499  # as nginx logs it

is_request_id = re.compile(rb"[\w.:=/+-]{1,128}").fullmatch


@dataclass(slots=True)
class Visit:
    id: bytes
    method: str
    started: float  # by `perf_counter`
    route: str = UNROUTED
    status: int = CLIENT_LEFT
    seconds: float = 0.0
    model: str | None = None
    version: int | None = None
    rows: int | None = None


def request_ids() -> Iterator[bytes]:
    """Identifiers that no other worker gives."""
    pattern = secrets.token_hex(6).encode() + b"-%x"
    return map(pattern.__mod__, itertools.count(1))
