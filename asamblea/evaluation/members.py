"""How each member scores alone, how the first few score together, and what averaging gains."""

import numpy as np

from ..arrays import Array, Floats, Ints
from ..ensemble import Ensemble, Rule
from .collect import HeldOutPredictions, answers_from, keeps_votes
from .ensemble_stats import Tally, independent_voters, ratio, tally
from .metrics import RulePredictions, Sample, score_tally
from .results import Decomposition, MemberResult, SizePoint


class MemberScores:
    """Most metrics come from tallies. Any other headline metric is measured on the kept scores.

    `sample` has the answers of `rule`, and `kept` those of its rows whose members' answers remain.
    """

    def __init__(
        self, collected: HeldOutPredictions, sample: Sample, ensemble: Ensemble, rule: Rule
    ) -> None:
        self._collected, self._sample = collected, sample
        self._ensemble, self._rule = ensemble, rule
        self.ids = [member.id for member in ensemble.members]
        self.kept = np.flatnonzero(collected.kept)
        self._outputs, self._are_votes = collected.member_scores, keeps_votes(ensemble)
        # Kept scores are those of the first rule that adds scores, so its calibration suits them.
        self._adding = next((one for one in ensemble.rules.values() if one.all_addends), rule)

    def results(self) -> list[MemberResult]:
        tallied, weights = self._collected.members, self._rule.weights
        found = score_tally(tallied, self._sample)
        if not self._are_votes:
            values = self._measure(self._outputs, self.kept, self._adding)
            for metrics, value in zip(found, values, strict=True):
                metrics[self._sample.metric.name] = value
        return [
            MemberResult(
                id=member.id,
                kind=member.kind,
                weight=None if weights is None else weights[at],
                rows=int(tallied.rows[at]),
                metrics=found[at],
            )
            for at, member in enumerate(self._ensemble.members)
        ]

    def headlines(self, among: Ints) -> list[float | None]:
        """Each member's headline metric on those rows `among` the kept ones."""
        if not self._are_votes:
            return self._measure(self._outputs[among], self.kept[among], self._adding)
        part = self._sample.part(self.kept[among])
        tallied = tally(self._outputs[among, :, 0].T, part.targets, part.classes, part.weights)
        return [metrics.get(part.metric.name) for metrics in score_tally(tallied, part)]

    def paired(self, member: int, among: Ints) -> tuple[Sample, Sample]:
        """The rule's answers and a member's, on the rows `among` the kept that it did not see."""
        counted = among[~np.isnan(self._outputs[among, member, 0])]
        rows, own = self.kept[counted], self._outputs[counted, member]
        votes = RulePredictions(own, own[:, 0])
        answers = votes if self._are_votes else answers_from(own, self._adding)
        return self._sample.part(rows), self._sample.part(rows, answers)

    def size_curve(self) -> list[SizePoint] | None:
        sample, rule = self._sample, self._rule
        if (staged := self._collected.staged_scores.get(rule.name)) is None:
            return None
        rows, found = staged.sizes.rows, score_tally(staged.sizes, sample)
        if not self._are_votes:
            values = self._measure(_running_scores(self._outputs, rule), self.kept, rule)
            for metrics, value in zip(found, values, strict=True):
                metrics[sample.metric.name] = value
        bounds = np.full(len(rows), np.nan)
        if sample.classes == 2 and rule.weights is not None and np.ptp(rule.weights) == 0:
            bounds = _independent_accuracy(self._collected.members, rows)
        return [
            SizePoint(size=at + 1, rows=int(rows[at]), metrics=found[at], bound=bounds[at])
            for at in np.flatnonzero(rows).tolist()
        ]

    def decomposition(self) -> Decomposition | None:
        """Under the rule itself if it averages values or shares, or else the first that does."""
        staged = self._collected.staged_scores
        for name in (self._rule.name, *staged):
            if name in staged and self._ensemble.rules[name].output != "margin":
                member, whole = staged[name].errors / self._sample.weights.sum()
                spread = member - whole if member - whole > 1e-12 * member else 0.0  # not rounding
                return Decomposition(
                    rule=name, member_error=member, ensemble_error=whole, spread=spread
                )
        return None

    def _measure(self, scores: Floats, rows: Ints, rule: Rule) -> list[float | None]:
        """Each predictor's headline metric, from its scores (row × predictor × column)."""
        counted = ~np.isnan(scores[:, :, 0].T)
        answers = answers_from(scores.swapaxes(0, 1)[counted], rule)  # calibrated in one run
        values, end = [], 0
        for own in (rows[mask] for mask in counted):
            start, end = end, end + len(own)
            part = self._sample.part(own, answers.part(slice(start, end)))
            values.append(part.headline.value if len(own) and part.headline else None)
        return values


def _running_scores(member_scores: Floats, rule: Rule) -> Floats:
    """The rule's scores from the first 1, 2, 3... members, in the shape of `member_scores`."""
    shares = ~np.isnan(member_scores[:, :, :1]) * np.asarray(rule.weights)[:, None]
    terms = np.nan_to_num(member_scores)
    if rule.output == "share":
        terms = (terms.argmax(axis=2, keepdims=True) == np.arange(terms.shape[2])) * 1.0
    return ratio((shares * terms).cumsum(axis=1), shares.cumsum(axis=1))


def _independent_accuracy(members: Tally, rows: Array) -> Floats:
    """What independent voters with the members' accuracy would reach, at each size."""
    accuracy = members.sums[:, 2].sum() / members.sums[:, 0].sum()
    if accuracy <= 0.5:
        return np.full(len(rows), np.nan)
    # Out of bag, only some of the members vote on a row. An even number of voters that toss a
    # coin on a tie do exactly as well as one voter fewer.
    voters = np.round(members.rows.cumsum() / np.maximum(rows, 1)).astype(np.int64)
    odd, places = np.unique(np.maximum(voters - 1, 0) | 1, return_inverse=True)
    return np.array([independent_voters(count, accuracy) for count in odd.tolist()])[places]
