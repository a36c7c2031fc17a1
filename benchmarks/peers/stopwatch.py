"""The one way in which every engine is checked and timed, in whichever environment it lives."""

import time

import numpy as np

SIZES = (1, 100, 10_000)
_ROUNDS, _ROUND_SECONDS = 5, 0.1
_LONG_ROUND_SECONDS = 1.0  # Two rounds of a call that takes so long are enough.
_TOO_SLOW = 30.0


def time_sizes(prepare, predict, rows, expected, sizes=SIZES):
    """Seconds a call at each size, or why the engine was not timed.

    A size that would take over half a minute a call is None. Successive calls get different
    rows, so that no engine lives off one cached path.
    """
    times = []
    for size, before in zip(sizes, (None, *sizes), strict=False):
        if before and before > 1 and times[-1] * size / before > _TOO_SLOW:
            return [*times, None]
        starts = range(0, len(rows) - size + 1, size)[:100]
        batches = [prepare(rows[start : start + size]) for start in starts]
        checked = batches[: max(1, 100 // size)]
        found = np.concatenate([np.ravel(predict(batch)) for batch in checked])
        if not _agrees(found, expected[: size * len(checked)]):
            return "wrong answers"
        times.append(_seconds(predict, batches))
    return times


def best(settings, rows, expected, sizes=SIZES):
    """At each size, the time of the fastest of a peer's `(prepare, predict)` settings."""
    timed = [time_sizes(*setting, rows, expected, sizes) for setting in settings]
    right = [times for times in timed if not isinstance(times, str)]
    return list(map(min, *right)) if len(right) > 1 else (right or timed)[0]


def _agrees(found, expected):
    """Loose enough for an engine that computes in float32, or gives one of two probabilities."""
    expected = expected[:, 1] if expected.shape == (len(found), 2) else expected.ravel()
    if found.shape != expected.shape:
        return False
    if expected.dtype.kind == "f":
        return np.mean(np.abs(found - expected) <= 0.01 * expected.std()) >= 0.95
    return np.mean(found == expected) >= 0.95


def _seconds(predict, batches):
    """The fastest of a few rounds: on a shared host, slow spells last longer than a round."""
    rounds, calls = [], 0
    while len(rounds) < (2 if rounds and min(rounds) > _LONG_ROUND_SECONDS else _ROUNDS):
        start, first = time.perf_counter(), calls
        while (elapsed := time.perf_counter() - start) < _ROUND_SECONDS:
            predict(batches[calls % len(batches)])
            calls += 1
        rounds.append(elapsed / (calls - first))
    return min(rounds)


def fastest_call(call, calls: int, budget: float) -> float:
    """The seconds of the fastest of up to so many calls. None begins after `budget` seconds."""
    times: list[float] = []
    while len(times) < calls and sum(times) < budget:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)
