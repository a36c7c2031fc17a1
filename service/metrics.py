"""Prometheus metrics that cost a request a few additions, and are right across workers.

A worker tallies in plain dicts, and hands what it has counted to the server's `Totals` each second
and before it answers a scrape.
"""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, product

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from ..arrays import Floats
from ..ensemble import PredictOptions
from ..errors import AsambleaError
from ..model import Model
from ..schema.parsing import spell
from .monitoring import drift, prediction_log
from .request import Request
from .routing import Result, ScoringTask
from .settings import Settings
from .store import Store
from .totals import Exchange, Sample

MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

_FLUSH_SECONDS = 1.0
_BOUNDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_BUCKETS = (*map(str, map(float, _BOUNDS)), "+Inf")
_SAMPLED_ROWS = 16
_MOST_DISAGREEMENT = 1e15  # a sum that took in more would no longer grow by usual values
_STATUSES = (200, 400, 401, 403, 404, 413, 415, 422, 499, 500, 503)

_FAMILIES = {
    "requests": ("counter", "Requests answered."),
    "errors": ("counter", "Requests refused or failed."),
    "request_seconds": ("histogram", "From a request's headers to its answer."),
    "rows": ("counter", "Rows answered."),
    "predictions": ("counter", "Rows by predicted class."),
    "missing_values": ("counter", "Cells that were missing."),
    "unseen_values": ("counter", "Cells with a category that training did not see."),
    "member_disagreement": (
        "summary",
        "On sampled rows: the share of votes against the prediction, or their standard deviation.",
    ),
    "artifacts_refused": ("counter", "Artifacts refused, once by each worker."),
    "live_version": ("gauge", "The version that answers for a model's name."),
    "prediction_log_rows": ("counter", "Rows that were `written` or `dropped`."),
    **drift.FAMILIES,
}


@dataclass(slots=True)
class _ModelTally:
    rows: int = 0
    classes: Counter[object] = field(default_factory=Counter)
    missing: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    sampled_rows: int = 0
    disagreement: float = 0.0


class Metrics:
    """Only the event loop may count."""

    def __init__(self, settings: Settings, store: Store, exchange: Exchange) -> None:
        self.drift = drift.DriftSampler(settings.drift_seconds)
        folder, most_bytes = settings.prediction_log, settings.prediction_log_bytes
        self.prediction_log = prediction_log.PredictionLog(folder, most_bytes) if folder else None
        self._store = store
        self._exchange = exchange
        # A count for each bucket, and last the sum of the seconds.
        self._requests: dict[tuple[str, int], list[float]] = defaultdict(
            lambda: [0.0] * (len(_BUCKETS) + 1)
        )
        self._models: dict[tuple[str | None, int | None], _ModelTally] = defaultdict(_ModelTally)
        self._sampled: dict[Model, Floats] = {}
        self._sender = ThreadPoolExecutor(1, "metrics")  # one thread, so messages keep their order

    def start_at_zero(self, routes: Iterable[str]) -> None:
        """Prometheus sees no increase in a series that first appears at 1."""
        for key in product(routes, _STATUSES):
            _ = self._requests[key]

    def count_request(self, request: Request) -> None:
        tally = self._requests[request.route, request.status]
        tally[bisect_left(_BOUNDS, request.seconds)] += 1
        tally[-1] += request.seconds

    def count_rows(self, task: ScoringTask, result: Result, request_id: bytes, size: int) -> None:
        """Count an answered task, whose request's body had `size` bytes."""
        model, encoded = result.model, result.encoded
        if task.cost is None:
            self.drift.offer(model, encoded.matrix)
            if self.prediction_log:
                self.prediction_log.add(task, result, request_id, size)
        tally = self._models[model.name, model.version]
        tally.rows += len(encoded.matrix)
        tally.missing += encoded.missing
        if encoded.unseen_categories:
            for name, found in encoded.unseen_categories.items():
                tally.unseen[name] += found.cells
        codes = result.computed.codes if result.computed else None
        if codes is not None and (labels := model.schema.target.classes):
            if len(codes) == 1:
                tally.classes[labels[codes[0]]] += 1
            else:
                counts = np.bincount(codes)
                tally.classes.update({labels[at]: int(counts[at]) for at in counts.nonzero()[0]})
        if model not in self._sampled:
            self._sampled[model] = encoded.matrix[:_SAMPLED_ROWS].copy()

    async def keep_flushing(self) -> None:
        try:
            while True:
                await asyncio.sleep(_FLUSH_SECONDS)
                await self._flush(wants_totals=False)
        finally:
            self._sender.submit(self._exchange, list(self._take()), False).result()

    async def totals(self) -> list[Sample]:
        """All workers' counters, in which each series of a live model is present."""
        for name, model in self._store.live.items():
            tally, columns = self._models[name, model.version], model.schema.columns
            tally.classes.update(dict.fromkeys(model.schema.target.classes, 0))
            tally.unseen.update({c.name: 0 for c in columns if c.kind in ("category", "boolean")})
        return await self._flush(wants_totals=True)

    async def scrape(self) -> bytes:
        totals, live = await self.totals(), self._store.live
        samples = [sample for sample in totals if sample[0] in _FAMILIES]
        for name, model in live.items():
            if self.drift.seconds and model.schema.profile:
                samples += await asyncio.to_thread(list, drift.drift_series(model, totals))
            samples.append(("live_version", "", (("model", name),), model.version or 0))
        return await asyncio.to_thread(generate_latest, _Collector(samples))

    async def _flush(self, wants_totals: bool) -> list[Sample]:
        await self._sample_disagreement()
        counted = await self.drift.count()
        sending = self._sender.submit(self._exchange, [*counted, *self._take()], wants_totals)
        return await asyncio.shield(asyncio.wrap_future(sending))  # or the counts could be lost

    async def _sample_disagreement(self) -> None:
        """`/predict` takes no votes, so they are taken here, on a few rows a second."""
        sampled, self._sampled = self._sampled, {}
        for model, matrix in sampled.items():
            with suppress(AsambleaError):
                shares = await asyncio.to_thread(_disagreement, model, matrix)
                shares = shares[shares < _MOST_DISAGREEMENT]
                tally = self._models[model.name, model.version]
                tally.sampled_rows += len(shares)
                tally.disagreement += float(shares.sum())

    def _take(self) -> Iterator[Sample]:
        """What has been counted since the last call."""
        for name, model in self._store.live.items():  # which also keeps an idle version's series
            _ = self._models[name, model.version]
            yield "artifacts_refused", "_total", (("model", name),), 0
        while self._store.refusals:
            yield "artifacts_refused", "_total", (("model", self._store.refusals.popleft()),), 1
        for outcome, rows in self.prediction_log.counted().items() if self.prediction_log else ():
            yield "prediction_log_rows", "_total", (("outcome", outcome),), rows
        for (route, status), (*counts, seconds) in self._requests.items():
            by_route = (("route", route),)
            by_status = (*by_route, ("status", str(status)))
            yield "requests", "_total", by_status, sum(counts)
            if status >= 400:
                yield "errors", "_total", by_status, sum(counts)
            for bound, count in zip(_BUCKETS, accumulate(counts), strict=True):
                yield "request_seconds", "_bucket", (*by_route, ("le", bound)), count
            yield "request_seconds", "_count", by_route, sum(counts)
            yield "request_seconds", "_sum", by_route, seconds
        for (counted, version), tally in self._models.items():
            by_model = (("model", str(counted)), ("version", str(version)))
            yield "rows", "_total", by_model, tally.rows
            yield "member_disagreement", "_count", by_model, tally.sampled_rows
            yield "member_disagreement", "_sum", by_model, tally.disagreement
            for label, rows in tally.classes.items():
                yield "predictions", "_total", (*by_model, ("class", spell(label))), rows
            yield "missing_values", "_total", by_model, tally.missing
            for feature, cells in tally.unseen.items():
                yield "unseen_values", "_total", (*by_model, ("feature", feature)), cells
        self._requests.clear()
        self._models.clear()


class _Collector(Collector):
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterable[Metric]:
        metrics = {
            family: Metric(f"asamblea_{family}", meaning, kind)
            for family, (kind, meaning) in _FAMILIES.items()
        }
        for family, suffix, labels, value in self._samples:
            metrics[family].add_sample(metrics[family].name + suffix, dict(labels), value)
        return metrics.values()


def _disagreement(model: Model, matrix: Floats) -> Floats:
    prediction = model.ensemble.answer(matrix, PredictOptions(votes=True))
    if prediction.agreement is not None:
        return 1 - prediction.agreement
    assert prediction.spread is not None
    return prediction.spread
