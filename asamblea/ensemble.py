"""An ensemble: members, and the rules that combine them. It answers on encoded matrices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .answers import agreement, apply_threshold, best_classes, class_indices, finite, spread
from .arrays import Array, Bools, Floats
from .conformal import Conformal
from .engine import Node, Program, chain, concat, link, run
from .errors import InputError
from .objective import Objective

Output = Literal["probability", "margin", "share", "value"]
_Run = Callable[[Floats], list[Floats]]

_ROUNDING = 1e-6  # far more than rounding can move a probability


@dataclass(frozen=True, eq=False)
class Member:
    """`scores` gives a column for every class, or one value. `vote` gives a class index or value.

    Margins are clipped to [−1, 1]. The vote is the member's own prediction, before any clipping.
    """

    id: str
    kind: str
    output: Output
    scores: Node
    vote: Node
    params: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Rule:
    """One way to combine the members. All nodes but `calibration` read the encoded features.

    An additive rule has weights that sum to 1 and an addend for each member, and its scores are
    the weighted mean of those: so it can also be applied to only some of the members.
    """

    name: str
    output: Output
    scores: Node
    weights: Floats | None = None
    addends: tuple[Node, ...] | None = None
    choice: Node | None = None  # the class index, where that is not the highest score's
    calibration: Node | None = None  # from the scores, and any choice, to probabilities
    conformal: Conformal | None = None

    @cached_property
    def probabilities(self) -> Node | None:
        """None for values, and for margins that nothing calibrated."""
        if self.calibration is not None:
            inputs = concat(self.scores, self.choice) if self.choice else self.scores
            return chain(inputs, self.calibration)
        return self.scores if self.output in ("probability", "share") else None

    @cached_property
    def all_addends(self) -> Node | None:
        """The addends side by side. None for shares, which follow from the votes."""
        return concat(*self.addends) if self.addends and self.output != "share" else None


@dataclass(frozen=True, slots=True)
class PredictOptions:
    """What a caller wants to know of each row, beyond its prediction."""

    rule: str | None = None
    probabilities: bool = False
    coverage: float | None = None
    threshold: float | None = None
    positive: Any = None  # a label for a Model, a class index for an Ensemble
    votes: bool = False
    scores: bool = False


@dataclass(slots=True)
class Prediction:
    """From an Ensemble, predictions and votes are class indices; from a Model, they are labels."""

    rule: str
    predictions: Array
    codes: Array | None = None  # from a Model: the predictions as its Ensemble gave them
    probabilities: Floats | None = None  # row × class
    intervals: Floats | None = None  # row × 2
    sets: Bools | None = None  # row × class
    votes: Array | None = None  # row × member
    scores: Floats | None = None  # row × member × class, or × 1
    agreement: Floats | None = None  # with votes: the share of them that match the prediction
    spread: Floats | None = None  # with votes, for values: their standard deviation


PREDICT = PredictOptions()


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Classes are indices here; `Model` turns them into labels."""

    width: int
    classes: int  # 0 for regression
    members: Sequence[Member]
    rules: Mapping[str, Rule]
    default: str
    objective: Objective = field(default_factory=Objective)
    _programs: dict[tuple[bytes, ...], Program] = field(default_factory=dict, init=False)
    # The programs of `predict` and `predict_proba` by rule name, which is a quicker lookup.
    _plain: dict[str | None, tuple[Rule, _Run]] = field(default_factory=dict, init=False)
    _probable: dict[str | None, _Run] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy builds its own programs."""
        return Ensemble, tuple(getattr(self, name) for name in self.__match_args__)

    @cached_property
    def votes(self) -> Node:
        return concat(*(member.vote for member in self.members))

    @cached_property
    def scores(self) -> Node:
        return concat(*(member.scores for member in self.members))

    @cached_property
    def cost(self) -> float:
        """Roughly the nanoseconds that one row's prediction takes."""
        return self.program(self._nodes(self.rule(), PREDICT)).cost

    @cached_property
    def _doubtful(self) -> dict[str, tuple[float, float]]:
        """By rule, the positive class's scores between which its probability passes the threshold.

        It is for rules whose two scores add up to 1. Their calibration only rises.
        """
        bands, positive, grid = {}, self.objective.positive, np.linspace(0, 1, 1025)
        scores = np.column_stack([1 - grid, grid] if positive else [grid, 1 - grid])
        for rule in self.rules.values():
            if rule.calibration and rule.choice is None and rule.output != "margin":
                gaps = run(rule.calibration, scores)[:, positive] - (self.objective.threshold or 0)
                low, high = grid[gaps < -_ROUNDING], grid[gaps > _ROUNDING]
                bands[rule.name] = float(low.max(initial=0)), float(high.min(initial=1))
        return bands

    def rule(self, name: str | None = None) -> Rule:
        rule = self.rules.get(self.default if name is None else name)
        if rule is None:
            raise InputError(f"this model has no rule {name!r:.80}; it has {', '.join(self.rules)}")
        return rule

    def program(self, nodes: Sequence[Node]) -> Program:
        key = tuple([node.digest for node in nodes])
        if key not in self._programs:
            self._programs[key] = Program(nodes, self.width)
        return self._programs[key]

    def run(self, nodes: Sequence[Node], matrix: Floats) -> list[Floats]:
        return self.program(nodes)(matrix)

    def as_member(self, id: str, kind: str) -> Member:
        """This ensemble under its default rule, as one member of another."""
        rule = self.rule()
        vote = rule.choice or (chain(rule.scores, link("argmax")) if self.classes else rule.scores)
        output = "probability" if rule.output == "share" else rule.output
        params = {"members": len(self.members), "rule": rule.name}
        return Member(id, kind, output, rule.scores, vote, params)

    def objective_for(self, options: PredictOptions) -> Objective:
        """The stored objective, with any positive class and threshold that a caller gives."""
        stored, positive, threshold = self.objective, options.positive, options.threshold
        if positive is None and threshold is None:
            return stored
        if self.classes != 2:
            raise InputError("threshold and positive apply only to a model of two classes")
        if threshold is None:
            if stored.threshold is not None and positive != stored.positive:
                raise InputError("the model's threshold is for the other label; give a threshold")
            return replace(stored, positive=positive)
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold must lie between 0 and 1, not {threshold}")
        if positive is None and stored.metric is None:  # it was stored without any objective
            raise InputError(
                "this model has no positive class: give threshold and positive together"
            )
        positive = stored.positive if positive is None else positive
        return Objective(stored.metric, stored.quantile, positive, threshold)

    def predict(self, matrix: Floats, rule_name: str | None = None) -> Array:
        try:
            rule, program = self._plain[rule_name]
        except KeyError:
            rule = self.rule(rule_name)
            nodes = [node for node in (rule.scores, rule.choice) if node is not None]
            program = self.program(nodes).__call__  # quicker when bound
            self._plain[rule_name] = rule, program
        if self.objective.threshold is None:
            return self._decide(rule, program(matrix))
        # Calibration doubles the time of one row, so it runs only for a score near the threshold.
        if len(matrix) == 1 and (band := self._doubtful.get(rule.name)):
            positive = self.objective.positive
            score = program(matrix)[0].item(positive)
            if 0 <= score < band[0] or band[1] < score <= 1:
                return np.array([positive if score > band[1] else 1 - positive], np.int64)
        return apply_threshold(self.predict_proba(matrix, rule_name), self.objective)

    def predict_proba(self, matrix: Floats, rule_name: str | None = None) -> Floats:
        try:
            program = self._probable[rule_name]
        except KeyError:
            rule = self.rule(rule_name)
            self._check(rule, PredictOptions(probabilities=True))
            nodes = dict.fromkeys([rule.scores, rule.probabilities])  # They are often one node.
            program = self._probable[rule_name] = self.program([*filter(None, nodes)]).__call__
        for output in program(matrix):
            finite(output)
        return output

    def answer(self, matrix: Floats, options: PredictOptions = PREDICT) -> Prediction:
        rule, objective = self.rule(options.rule), self.objective_for(options)
        if objective.threshold is None and options.positive is not None:
            raise InputError("positive names the label that threshold is for: give them together")
        self._check(rule, options)
        outputs = self.run(self._nodes(rule, options), matrix)
        answer = Prediction(rule.name, self._decide(rule, outputs))
        if options.scores:  # the reverse of the order in `_nodes`
            shape = len(matrix), len(self.members), max(self.classes, 1)
            answer.scores = finite(outputs.pop()).reshape(shape)
        votes = outputs.pop() if options.votes else None
        if self._needs_probabilities(options):
            probabilities = finite(outputs.pop())
            answer.probabilities = probabilities if options.probabilities else None
            if objective.threshold is not None:
                answer.predictions = apply_threshold(probabilities, objective)
            if options.coverage is not None and rule.conformal:
                answer.sets = rule.conformal.sets(probabilities, options.coverage)
        elif options.coverage is not None and rule.conformal:
            hard = finite(outputs.pop())[:, 0] if rule.conformal.difficulty else None
            answer.intervals = rule.conformal.intervals(answer.predictions, hard, options.coverage)
        if votes is not None and self.classes:
            answer.votes = class_indices(votes, self.classes)
            answer.agreement = agreement(answer.votes, answer.predictions)
        elif votes is not None:
            answer.votes, answer.spread = finite(votes), spread(votes)
        return answer

    def _nodes(self, rule: Rule, options: PredictOptions) -> list[Node]:
        nodes = [rule.scores, rule.choice]
        if self._needs_probabilities(options):
            nodes.append(rule.probabilities)
        elif options.coverage is not None and rule.conformal:
            nodes.append(rule.conformal.difficulty)
        nodes += [self.votes if options.votes else None, self.scores if options.scores else None]
        return [node for node in nodes if node is not None]

    def _decide(self, rule: Rule, outputs: list[Floats]) -> Array:
        if not self.classes:
            return finite(outputs[0])[:, 0]
        if rule.choice is not None:
            finite(outputs[0])
            return class_indices(outputs[1], self.classes)[:, 0]
        return best_classes(outputs[0])

    def _needs_probabilities(self, options: PredictOptions) -> bool:
        thresholded = options.threshold is not None or self.objective.threshold is not None
        asked = options.probabilities or options.coverage is not None
        return self.classes > 0 and (asked or thresholded)

    def _check(self, rule: Rule, options: PredictOptions) -> None:
        if options.probabilities and not self.classes:
            raise InputError("a regression model has no probabilities; ask for coverage instead")
        if options.coverage is not None and rule.conformal is None:
            cause = f"coverage needs held-out rows, and rule {rule.name!r} was calibrated on none"
        elif self._needs_probabilities(options) and rule.probabilities is None:
            cause = f"rule {rule.name!r} gives margins, not probabilities: it was not calibrated"
        else:
            return
        remedy = "or import the model with --test FILE --target COL"
        raise InputError(f"{cause}. Use another rule, or train on more rows", remedy=remedy)
