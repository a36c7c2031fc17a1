"""Drift and scores by period, from one pass over a log or a table.

Only counts are kept of each period, and the answers to those rows that have a label.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from ..arrays import Array, Floats, Ints
from ..ensemble import Prediction
from ..errors import InputError
from ..evaluation.metrics import Metric, RulePredictions, Sample, default_metric, headline_metric
from ..evaluation.results import Interval, Number
from ..io.table import Table, match_names
from ..model import TRAINED_ON, Model
from ..parallel import free_threads, parallel_map
from ..schema.column_types import column_type
from ..schema.columns import Column
from ..schema.encoder import Encoded
from ..schema.parsing import CellError, show_all
from ..schema.profile import are_days
from ..schema.row_identity import fingerprint
from .drift import ROWS, Drift, DriftReference
from .sources import ID, PREDICTION, TIME, LabelCounts, LateLabels

PeriodLength = Literal["hour", "day", "week", "month"]

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M"}
_BLOCK_ROWS = 1 << 16
# Beyond so many rows of a table's period, a share is known to within 0.005, and a sample will do.
_EXACT_ROWS, _SAMPLED = 50_000, 1 / 16
_AS_JSON = {"decimal": ".", "unit": "", "sentinels": ()}  # how a log spells its predictions


class Score(BaseModel):
    value: Number
    interval: Interval | None


class Period(BaseModel):
    """The scores are in the history's `metric`, and null where they do not apply."""

    start: str  # or "all" for the whole, which alone has the rows without a time
    drift: Drift
    expected: Number  # from the model's own probabilities
    labelled: int
    real: Score | None = None
    headline: Score | None = None  # in the model's headline metric
    changed: Number  # the share of logged labels that differ, or the mean difference in value
    logged: Score | None = None  # of the answers in the log
    gain: Score | None = None  # `real` minus `logged`


class History(BaseModel):
    model: str | None
    version: int | None
    metric: str
    headline: str
    held_out: Number  # the metric at training
    whole: Period
    periods: list[Period]
    labels: LabelCounts | None
    warnings: list[str]


@dataclass
class _Tally:
    counts: Any = 0  # for drift
    confusion: Any = 0  # as the probabilities expect it: predicted by actual, flattened
    changed: float = 0.0
    # Row by target, prediction, logged prediction and then the probabilities.
    labelled: list[Floats] = field(default_factory=list)

    def add(self, other: "_Tally") -> None:
        self.counts, self.confusion = self.counts + other.counts, self.confusion + other.confusion
        self.changed += other.changed
        self.labelled += other.labelled


# Some rows' targets, those rows encoded, and their tally for each period.
_Block = tuple[Floats, Encoded, dict[str, _Tally]]


class Monitor:
    """Without `labels`, a table that has the target's column is scored by that."""

    def __init__(
        self,
        model: Model,
        period: PeriodLength | None = None,
        time: str | None = None,
        labels: LateLabels | None = None,
        id_column: str = "id",
    ) -> None:
        self._model, self._classes = model, len(model.classes or ())
        self._reference = DriftReference(model.schema, model.ensemble, model.findings)
        self._period, self._time, self._labels, self._id = period, time, labels, id_column
        self._headline = headline_metric(model.ensemble.objective, self._classes)
        # The expected score and the logged one are known only from predicted labels.
        plain = self._headline.needs == "predictions"
        self._metric = self._headline if plain else default_metric(self._classes)
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)

    def run(self, tables: Iterable[Table]) -> History:
        model, whole, notes = self._model, _Tally(), list[Encoded]()
        # The rows with a target are kept for as long as they could be the training table, of
        # which training may have set some rows aside.
        kept, room = [], 2 * model.provenance.get("rows", 0)
        for known, encoded, found in self._blocks(tables):
            notes = [Encoded.join([*notes, encoded.without_matrix()])]
            labelled = ~np.isnan(known)
            if (room := room - labelled.sum()) >= 0 and not self._is_log:
                kept.append((encoded.matrix[labelled], known[labelled]))
            for start, tally in found.items():
                whole.add(tally)
                self._tallies[start].add(tally)
        if not notes:
            raise InputError("there are no rows to monitor")
        warnings = [*self._unseen_labels(whole), *notes[0].warnings]
        if kept and room >= 0:
            matrix, targets = map(np.concatenate, zip(*kept, strict=True))
            if fingerprint(matrix, targets) == model.provenance.get("fingerprint"):
                warnings.insert(0, TRAINED_ON)
        held_out, starts = model.findings.evaluation, sorted(self._tallies.keys() - {"NaT"})
        return History(
            model=model.name,
            version=model.version,
            metric=self._metric.name,
            headline=self._headline.name,
            held_out=held_out.metrics.get(self._metric.name) if held_out else None,
            whole=self._summarize("all", whole),
            periods=[self._summarize(start, self._tallies[start]) for start in starts],
            labels=self._labels and self._labels.counts,
            warnings=warnings,
        )

    def _blocks(self, tables: Iterable[Table]) -> Iterator[_Block]:
        for number, table in enumerate(tables):
            if not number:  # as in any file, the first block settles the decimal mark
                self._schema, table = self._model.schema.adapted(table)
                self._is_log = TIME in table.names
            size = min(_BLOCK_ROWS, max(_BLOCK_ROWS // 8, -(-len(table) // free_threads())))
            work = partial(self._tally, table, self._targets(table), size)
            yield from parallel_map(work, range(0, len(table), size))

    def _unseen_labels(self, whole: _Tally) -> Iterator[str]:
        """A warning, or a refusal. Only the end tells which, as any one block may be unusual."""
        target = self._schema.target
        if target.classes and (unseen := sum((rows[:, 0] < 0).sum() for rows in whole.labelled)):
            cause = f"are none of the model's labels, {show_all(target.classes)}"
            if unseen == sum(map(len, whole.labelled)):
                raise InputError(f"the targets in {target.name!r} {cause}")
            yield f"Of the targets, {unseen:,} {cause}. They count as errors."

    def _targets(self, table: Table) -> Floats:
        """Each row's target, or NaN."""
        target, known = self._schema.target, np.full(len(table), np.nan)
        if self._labels:
            # A logged row's ID is its input of that name, if it has one, or else the log's own.
            names = [self._id]
            if self._is_log:
                names = [*filter(None, match_names(names, table.names, [ID])), ID]
            rows, found = self._labels.match(list(map(table.column, names)))
            known[rows] = found
        elif not self._is_log and match_names([target.name], table.names)[0]:
            known = target.encode(table)
        return known

    def _tally(self, table: Table, targets: Floats, size: int, first: int) -> _Block:
        table, targets = table.part(first, first + size), targets[first : first + size]
        encoded = self._schema.encode(table, adapt=False)
        starts, firsts, periods = np.unique(self._starts(table), True, True)
        sizes, chances = np.bincount(periods), np.array(list(map(self._chance, starts)))[periods]
        chances[firsts] = chances[~np.isnan(targets)] = 1
        kept = np.flatnonzero(np.random.default_rng(table.first_row).random(len(table)) < chances)
        matrix, known, periods = encoded.matrix[kept], targets[kept], periods[kept]
        try:
            answer, weights = self._reference.answer(matrix), 1 / chances[kept]
        except InputError as error:
            if error.row is None:
                raise
            raise table.error(int(kept[error.row - 1]), error.feature, error.cause) from None
        counts = self._reference.count(matrix, answer, weights, periods)
        counts[:, ROWS] = sizes
        now = before = answer.predictions
        if self._is_log:
            target = self._schema.target.model_copy(update=_AS_JSON)
            before = target.encode(table.column(PREDICTION))
        changed = np.bincount(periods, before != now if self._classes else abs(before - now))
        confusion = self._expected_confusion(answer, weights, periods, len(starts))
        more = [] if answer.probabilities is None else [answer.probabilities]
        rows = np.flatnonzero(~np.isnan(known))
        rows = rows[periods[rows].argsort(kind="stable")]
        scored = np.column_stack([column[rows] for column in (known, now, before, *more)])
        parts = np.split(scored, np.searchsorted(periods[rows], np.arange(1, len(starts))))
        labelled = ([part] if len(part) else [] for part in parts)
        tallies = map(_Tally, counts, confusion, changed, labelled)
        return targets, encoded, dict(zip(map(str, starts), tallies, strict=True))

    def _chance(self, start: np.datetime64) -> float:
        """That of a row being predicted. A replay must find each answer that changes."""
        tally = self._tallies.get(str(start))
        return _SAMPLED if tally and tally.counts[ROWS] >= _EXACT_ROWS and not self._is_log else 1.0

    def _expected_confusion(
        self, answer: Prediction, weights: Floats, periods: Ints, count: int
    ) -> Floats:
        if answer.probabilities is None:
            return np.zeros((count, 0))
        cells = periods * self._classes + answer.predictions.astype(np.int64)
        sums = [
            np.bincount(cells, one * weights, count * self._classes)
            for one in answer.probabilities.T
        ]
        return np.stack(sums, axis=1, dtype=np.float64).reshape(count, -1)

    def _starts(self, table: Table) -> Array:
        """The start of each row's period."""
        dated = {kind.column.name: kind for kind in self._schema.types if are_days(kind)}
        name = self._time or (TIME if self._is_log else next(iter(dated), None))
        if name is None and self._period:
            raise InputError("--period needs dates, and the model has none; name them with --time")
        if name is None:
            return np.full(len(table), "NaT", "M8[D]")
        order = table.options.date_order
        plain = Column(name=name, kind="date", parts=("days",), date_order=order)
        try:
            seconds = (dated.get(name) or column_type(plain)).read_all(table.column(name))
        except CellError as error:
            raise table.error(error.row, name, str(error), error.remedy) from None
        starts = np.floor(seconds).astype("M8[s]").astype(f"M8[{_UNITS[self._period or 'day']}]")
        if self._period == "week":
            return np.busday_offset(starts, 0, roll="backward", weekmask="Mon")
        return starts

    def _summarize(self, start: str, tally: _Tally) -> Period:
        drift, metric, expected = self._reference.judge(tally.counts), self._metric, None
        if (cells := np.flatnonzero(tally.confusion)).size:
            predicted, actual = np.divmod(cells * 1.0, self._classes)
            expected = metric.measure(self._sample(actual, predicted, tally.confusion[cells]))
        period = Period(
            start=start,
            drift=drift,
            expected=expected and expected.value,
            labelled=sum(map(len, tally.labelled)),
            changed=tally.changed / drift.rows if self._is_log else None,
        )
        if period.labelled:
            rows = np.concatenate(tally.labelled)
            known, now, before = np.ascontiguousarray(rows[:, :3].T)
            chances = rows[:, 3:] if rows.shape[1] > 3 else None
            ours, theirs = self._sample(known, now, None, chances), self._sample(known, before)
            period.real = _score(metric, ours)
            if chances is not None or self._headline is metric:
                period.headline = _score(self._headline, ours)
            if self._is_log and (new := metric.measure(ours)) and (old := metric.measure(theirs)):
                interval = ours.sampling.difference_interval(new - old)
                period.logged = _score(metric, theirs)
                period.gain = Score(value=new.value - old.value, interval=interval)
        return period

    def _sample(
        self,
        targets: Floats,
        predictions: Floats,
        weights: Floats | None = None,
        probabilities: Floats | None = None,
    ) -> Sample:
        answers = RulePredictions(predictions[:, None], predictions, probabilities)
        return Sample(answers, targets, self._classes, weights, self._model.ensemble.objective)


def _score(metric: Metric, sample: Sample) -> Score | None:
    found = metric.measure(sample)
    interval = sample.sampling.interval(found, metric.range)
    return Score(value=found.value, interval=interval) if found else None
