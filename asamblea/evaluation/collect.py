"""Runs an ensemble on labelled rows, a block at a time, and keeps what an evaluation needs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..answers import apply_threshold, class_indices, finite
from ..arrays import Array, Bools, Floats, Ints
from ..engine import Node, chain, concat, leaf_votes, link, run
from ..ensemble import Ensemble, Member, Rule
from ..errors import InputError
from ..objective import Objective
from .ensemble_stats import StagedScores, Tally, pair_sums, score_stages, tally
from .metrics import RulePredictions, headline_metric

COVERAGE_LEVELS = (0.5, 0.8, 0.9, 0.95)

_ARGMAX = link("argmax")

_BLOCK_NUMBERS = 1 << 20  # rows × members × classes held at once: 8 MB
_FEWEST_ROWS = 8
_KEPT_NUMBERS = 1 << 21  # the most members' scores that one call keeps

# The fields of `HeldOutPredictions` that are put end to end, and those that are added up.
_BY_ROW = ("rows", "targets", "sample_weight", "kept", "member_scores")
_SUMMED = ("members", "pairs", "skipped", "excluded")


@dataclass(frozen=True)
class HeldOutPredictions:
    """Each rule's answer for each scored row. Members are tallied, which bounds the memory.

    Their votes are also kept, for every row or, where that would be too many numbers, for evenly
    spaced rows. If the headline metric cannot be computed from a tally, their scores are instead.
    """

    rows: Ints  # the scored rows' positions in their table
    targets: Floats
    rules: dict[str, RulePredictions]
    sample_weight: Floats
    members: Tally
    pairs: Floats  # see `ensemble_stats.pair_sums`
    staged_scores: dict[str, StagedScores]  # for the additive rules
    kept: Bools  # for each scored row, whether it is in `member_scores`
    member_scores: Floats  # kept row × member × class, or × 1; NaN where a member does not count
    skipped: int = 0  # rows without a target, or with a weight of 0
    excluded: int = 0  # rows that no member left out

    def decided(self, objective: Objective) -> "HeldOutPredictions":
        """The same, with the predictions of each rule that has probabilities at the threshold."""
        rules = {
            name: replace(
                own, predictions=apply_threshold(own.probabilities, objective).astype(float)
            )
            for name, own in self.rules.items()
            if objective.threshold is not None and own.probabilities is not None
        }
        return replace(self, rules=self.rules | rules)

    @classmethod
    def join(cls, parts: Iterable["HeldOutPredictions"]) -> "HeldOutPredictions":
        """All the parts' rows, such as those of several folds.

        Each part must have the same members and rules.
        """
        arrays, answers, whole = [], [], None
        for part in parts:  # tallies are added as they come, so that only one is ever kept
            arrays.append([getattr(part, name) for name in _BY_ROW])
            answers.append(part.rules)
            whole = part if whole is None else whole._with_sums_of(part)
        assert whole is not None
        rules = {name: RulePredictions.join([one[name] for one in answers]) for name in whole.rules}
        joined: Iterable[Any] = map(np.concatenate, zip(*arrays, strict=True))
        return replace(whole, rules=rules, **dict(zip(_BY_ROW, joined, strict=True)))

    def _with_sums_of(self, other: "HeldOutPredictions") -> "HeldOutPredictions":
        staged = {name: one + other.staged_scores[name] for name, one in self.staged_scores.items()}
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        return replace(self, staged_scores=staged, **sums)


def collect_predictions(
    ensemble: Ensemble,
    matrix: Floats,
    targets: Floats,
    held_out: Bools | None = None,
    *,
    rows: Ints | None = None,
    sample_weight: Floats | None = None,
    stand_ins: tuple[Ensemble, Ints] | None = None,
) -> HeldOutPredictions:
    """Answer every row that has a target (`rows` gives their positions in a larger table).

    With `held_out` (row by member), a member counts only on the rows that it did not see. That
    leaves out the rules that are not additive, and the rows that no member left out. A row's
    `sample_weight` counts in every score; a row of weight 0 is skipped. `stand_ins` is a larger bag
    of like members and, row by member, the one of those that answers in that member's place.
    """
    weights = np.ones(len(targets)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != targets.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("give one weight for each row, a finite number that is not negative")
    rules = [rule for rule in ensemble.rules.values() if held_out is None or _is_additive(rule)]
    labelled = ~np.isnan(targets) & (weights > 0)
    scored = labelled.copy()
    if held_out is not None:
        for rule in rules:
            scored &= held_out.any(axis=1, where=_weights(rule) > 0)
    if not labelled.any():
        wanted = "a target" if weights.all() else "both a target and a weight above 0"
        raise InputError(f"no row has {wanted}, so there is nothing to score")
    if not scored.any():
        raise InputError("every member saw every row, so none can be scored: add members or rows")

    positions = np.arange(len(targets)) if rows is None else rows
    # One program runs every node, and so shares their work.
    bag, places = stand_ins or (ensemble, None)
    if held_out is None:
        vote_node, nodes = ensemble.votes, [node for rule in rules for node in _own_nodes(rule)]
    else:
        vote_node, nodes = concat(*map(vote_beside_scores, bag.members)), []
    addend_nodes = {r.name: node for r in rules if (node := bag.rules[r.name].all_addends)}
    nodes = list(dict.fromkeys([vote_node, *addend_nodes.values(), *nodes]))
    program, classes = ensemble.program(nodes), ensemble.classes
    numbers = len(ensemble.members) * max(classes, 1)
    size, chosen = max(_FEWEST_ROWS, _BLOCK_NUMBERS // numbers), np.flatnonzero(scored)
    kept = np.zeros(len(targets), np.bool_)
    each = len(ensemble.members) if keeps_votes(ensemble) else numbers
    kept[chosen[:: -(-len(chosen) * each // _KEPT_NUMBERS)]] = True

    def collect_block(block: Ints) -> HeldOutPredictions:
        outputs = dict(zip(nodes, program(matrix[block]), strict=True))
        if places is not None:
            cells = places[block] + len(bag.members) * np.arange(len(block))[:, None]
            for node, output in outputs.items():
                by_member = output.reshape(len(block) * len(bag.members), -1)
                outputs[node] = by_member.take(cells, axis=0).reshape(len(block), -1)
        _check(outputs, [vote_node, *(rule.choice for rule in rules)], classes, positions[block])
        votes, known, weight, keep = outputs[vote_node], targets[block], weights[block], kept[block]
        counted = np.ones(votes.shape, np.bool_) if held_out is None else held_out[block]
        answers, staged = {}, {}
        for rule in rules:
            if _is_additive(rule):
                addends = outputs[addend_nodes[rule.name]] if rule.name in addend_nodes else None
                shares = counted * _weights(rule)
                scores, staged[rule.name] = score_stages(
                    addends, votes, shares, known, classes, weight
                )
            answers[rule.name] = (
                _own_answers(rule, outputs) if held_out is None else answers_from(scores, rule)
            )
        own = np.ascontiguousarray(np.where(counted, votes, np.nan).T)
        members, pairs = tally(own, known, classes, weight), pair_sums(own, known, classes)
        # Scores are the terms that a rule adds up or, failing those, the votes as shares.
        saved = votes[keep][:, :, None]
        if addend_nodes and not keeps_votes(ensemble):
            terms = outputs[next(iter(addend_nodes.values()))]
            saved = terms[keep].reshape(*saved.shape[:2], max(classes, 1))
        elif classes and not keeps_votes(ensemble):
            saved = (saved == np.arange(classes)) * 1.0
        saved[~counted[keep]] = np.nan
        return HeldOutPredictions(
            positions[block], known, answers, weight, members, pairs, staged, keep, saved
        )

    collected = HeldOutPredictions.join(
        collect_block(chosen[at : at + size]) for at in range(0, len(chosen), size)
    )
    skipped = int(np.count_nonzero(~labelled))
    return replace(collected, skipped=skipped, excluded=len(targets) - skipped - len(chosen))


def keeps_votes(ensemble: Ensemble) -> bool:
    """Whether `member_scores` holds votes, which are all that a tallied metric needs."""
    return headline_metric(ensemble.objective, ensemble.classes).from_tally is not None


def _is_additive(rule: Rule) -> bool:
    return rule.addends is not None and rule.choice is None


def _weights(rule: Rule) -> Floats:
    """The members' weights, scaled so that equal ones are 1 and votes tie as in the engine."""
    assert rule.weights is not None
    scaled: Floats = rule.weights / rule.weights.max()
    return scaled


def _check(outputs: dict[Node, Floats], votes: list[Node | None], classes: int, rows: Ints) -> None:
    """Refuse overflow and unknown classes, because the kernels do not check their indices."""
    try:
        for node, output in outputs.items():
            if classes and node in votes:
                class_indices(output, classes)
            else:
                finite(output)
    except InputError as error:
        raise error.renumbered(int(rows[error.row - 1]) + 1) if error.row else error from None


def _own_nodes(rule: Rule) -> list[Node]:
    difficulty = rule.conformal and rule.conformal.difficulty
    return [node for node in (rule.scores, rule.choice, rule.probabilities, difficulty) if node]


def _own_answers(rule: Rule, outputs: dict[Node, Floats]) -> RulePredictions:
    """The rule's answers as they are served, from the outputs of its own nodes."""
    scores, regions = outputs[rule.scores], dict[float, Array]()
    predictions = outputs[rule.choice][:, 0] if rule.choice else _predictions(scores, rule)
    probabilities = outputs[rule.probabilities] if rule.probabilities else None
    if conformal := rule.conformal:
        hard = outputs[conformal.difficulty][:, 0] if conformal.difficulty else None
        for level in filter(conformal.reaches, COVERAGE_LEVELS):
            if probabilities is None:
                regions[level] = conformal.intervals(predictions, hard, level)
            else:
                regions[level] = conformal.sets(probabilities, level)
    return RulePredictions(scores, predictions, probabilities, regions)


def answers_from(scores: Floats, rule: Rule) -> RulePredictions:
    """What the rule makes of scores that it did not compute itself. The highest score wins."""
    predictions = _predictions(scores, rule)
    if rule.calibration is None:
        return RulePredictions(scores, predictions, scores if rule.probabilities else None)
    inputs = scores if rule.choice is None else np.column_stack([scores, predictions])
    return RulePredictions(scores, predictions, run(rule.calibration, inputs))


def _predictions(scores: Floats, rule: Rule) -> Floats:
    return scores[:, 0] if rule.output == "value" else scores.argmax(axis=1) * 1.0


def vote_beside_scores(member: Member) -> Node:
    """The member's vote, read off its scores if possible, so that a tree is walked only once."""
    return chain(member.scores, _ARGMAX) if _is_argmax(member.vote, member.scores) else member.vote


def _is_argmax(vote: Node, scores: Node) -> bool:
    """Whether `vote` is the same tree as `scores`, with each leaf's best class as its value."""
    if vote.kind == scores.kind == "chain" and vote.children and scores.children:
        ours, theirs = ([step.digest for step in node.children[:-1]] for node in (vote, scores))
        return ours == theirs and _is_argmax(vote.children[-1], scores.children[-1])
    if not vote.kind == scores.kind == "trees":
        return False
    alone = scores.arrays["outputs"].tolist() == [0] and not scores.arrays["base"].any()
    return (
        alone
        and len(scores.arrays["base"]) == scores.arrays["values"].shape[1] > 1
        and all(
            vote.arrays[name] is array or np.array_equal(vote.arrays[name], array)
            for name, array in leaf_votes(scores).arrays.items()
        )
    )
