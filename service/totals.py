"""A server's counters. The supervisor keeps them, so they outlive workers and need no file.

Each worker sends what it has counted since its last message, and may ask for the totals.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

Labels = tuple[tuple[str, str], ...]
# The family, the name's suffix, labels and a value: a number, or an array of them.
Sample = tuple[str, str, Labels, Any]
Exchange = Callable[[list[Sample], bool], list[Sample]]  # as `Totals.exchange`

_Series = dict[tuple[str, str, Labels], Any]

EXPIRES = "expires"  # a last label of this name has the time at which its series is forgotten

# Only so many versions of a model keep their series: those that were live or in use most recently.
_MOST_VERSIONS = 8


class Totals:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._series: dict[str | None, dict[str | None, _Series]] = defaultdict(dict)

    def exchange(self, counted: list[Sample], wants_totals: bool) -> list[Sample]:
        """Add these samples, and give the totals if they are wanted."""
        with self._lock:
            for family, suffix, labels, value in counted:
                series, key = self._series_of(dict(labels)), (family, suffix, labels)
                if labels[-1][0] == EXPIRES and key not in series:
                    _forget_expired(series)
                series[key] = series.get(key, 0) + value
            return [
                (*key, total)
                for versions in (self._series.values() if wants_totals else ())
                for series in versions.values()
                for key, total in _forget_expired(series).items()
            ]

    def _series_of(self, labels: dict[str, str]) -> _Series:
        version = labels.get("version")
        versions = self._series[labels["model"] if version else None]
        series = versions[version] = versions.pop(version, {})  # the last used comes last
        if len(versions) > _MOST_VERSIONS:
            del versions[next(iter(versions))]
        return series


def _forget_expired(series: _Series) -> _Series:
    now = time.time()
    for key in [key for key in series if key[2][-1][0] == EXPIRES and float(key[2][-1][1]) < now]:
        del series[key]
    return series
