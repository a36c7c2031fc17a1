"""Gives an ensemble's rules calibrated probabilities, intervals and label sets.

All come from held-out predictions. An interval's width follows the row's difficulty: the error
that a small bag of trees, fitted on the held-out errors, expects of it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Array, Floats, Ints
from ...conformal import Conformal
from ...engine import (
    Node,
    Program,
    chain,
    clip,
    columns,
    concat,
    constant,
    run,
    scale,
    stretch,
    weighted_sum,
)
from ...ensemble import Ensemble, Rule
from ...errors import InputError
from ...evaluation.collect import COVERAGE_LEVELS, HeldOutPredictions
from ...evaluation.metrics import RulePredictions, best_shift, row_emphasis, row_losses
from ...rules import apply_additive
from ..data.splits import Split, forward_splits, number_groups
from ..data.training_set import TrainingSet
from ..fit.members import fit_members, out_of_bag, plan_members
from ..fit.preprocessing import centre_and_spread
from ..recipe import MemberSpec
from .probabilities import fit_calibration

_TREES = 24
_FEWEST_ROWS, _MOST_ROWS = 50, 4000
# The trees' difficulty is mixed with a constant in one of these shares. All are below 1, so that
# no interval has a width of zero.
_TREE_SHARES = np.array([0.0, 0.3, 0.6, 0.8, 0.95])

_FOLDS = 4
# The rows before the first period have no past to be calibrated on, so they are few.
_PERIOD_STARTS = np.array([0.05, 0.25, 0.5, 0.75])
# Timed residuals are compared between up to this many periods, each of at least so many rows.
_PERIODS, _PERIOD_ROWS = 4, 200
# Predictions are moved to a quantile if that gains this share of the loss, and what chance gains.
_LEAST_GAIN, _CHANCE_ROWS = 0.003, 4

_Fitted = dict[str, tuple[Rule, RulePredictions]]


def calibrate(
    ensemble: Ensemble,
    data: TrainingSet,
    held_out: HeldOutPredictions,
    seed: int = 0,
    keep: Collection[str] = (),
) -> tuple[Ensemble, HeldOutPredictions]:
    """Fits each rule's uncertainty on its held-out predictions, whose `rows` index `data`.

    The probabilities and regions that are returned are cross-fitted, so they can be scored.
    Rules named in `keep` retain their own probabilities.
    """
    rows = held_out.rows
    held = data.part(rows, None if ensemble.classes else data.matrix[rows])
    if np.ptp(held.groups) == 0:
        return ensemble, held_out
    folds = _folds(held, seed)
    if ensemble.classes:
        fitted = _for_classes(ensemble, held, held_out, folds, keep)
    else:
        constrained = data.monotone or any(m.params.get("monotonic_cst") for m in ensemble.members)
        fitted = _for_values(ensemble, held, held_out, folds, seed, bool(constrained))
    rules = {**ensemble.rules, **{name: rule for name, (rule, _) in fitted.items()}}
    answers = {name: answer for name, (_, answer) in fitted.items()}
    staged = {name: sums for name, sums in held_out.staged_scores.items() if rules[name].addends}
    return replace(ensemble, rules=rules), replace(held_out, rules=answers, staged_scores=staged)


def _folds(held: TrainingSet, seed: int) -> list[Split]:
    rows = np.arange(len(held))
    if held.times is not None:
        try:
            return forward_splits(held, rows, held.times, _PERIOD_STARTS)
        except InputError:  # no held-out row has a past
            return []
    groups = number_groups(held, rows)
    fold = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _FOLDS
    return [(rows[fold != number], rows[fold == number]) for number in np.unique(fold)]


def _for_classes(
    ensemble: Ensemble,
    held: TrainingSet,
    held_out: HeldOutPredictions,
    folds: list[Split],
    keep: Collection[str],
) -> _Fitted:
    labels, every = held.labels, np.arange(len(held))

    def residuals(probabilities: Floats) -> Floats:
        # A label that the model never saw is in no set.
        return np.asarray(1 - probabilities[np.arange(len(labels)), labels] * (labels >= 0))

    def conformal(errors: Floats, rows: Ints) -> Conformal:
        by_class = [rows[labels[rows] == label] for label in (*range(held.classes), -1)]
        ordered = np.concatenate([_sort_residuals(errors, held, own) for own in by_class])
        return Conformal(ordered, class_rows=np.array([len(own) for own in by_class[:-1]]))

    fitted = {}
    for name, predicted in held_out.rules.items():
        rule, served, past = ensemble.rules[name], predicted.probabilities, None
        if name not in keep or served is None:
            found = fit_calibration(rule, predicted, held, folds)
            rule, served = replace(rule, calibration=found.node), run(found.node, found.inputs)
            predicted = replace(predicted, probabilities=found.cross_fitted)
            if held.times is not None:
                past = [run(node, found.inputs) for node in found.by_fold]
        # A set and its residuals come from one calibration, so that equal scores stay tied.
        errors = residuals(served)
        views = [(one, residuals(one)) for one in past] if past else [(served, errors)] * len(folds)
        rule = replace(rule, conformal=conformal(errors, every))
        fitted[name] = rule, _with_regions(predicted, folds, views, conformal)
    return fitted


def _for_values(
    ensemble: Ensemble,
    held: TrainingSet,
    held_out: HeldOutPredictions,
    folds: list[Split],
    seed: int,
    constrained: bool,
) -> _Fitted:
    lead = ensemble.default if ensemble.default in held_out.rules else next(iter(held_out.rules))
    values = held_out.rules[lead].predictions
    difficulty, hard = _fit_difficulty(ensemble.rule(lead).scores, held, values, seed)
    if held.times is not None:
        # Trees that saw a row's own period know it better than they will know a later one.
        hard = np.ones(len(held))
        for past, own in folds if difficulty else ():
            hard[own] = _difficulty_from_past(held, values, (past, own), seed)

    def conformal(errors: Floats, rows: Ints) -> Conformal:
        ordered = _sort_residuals(errors, held, rows, signed=True)
        low, high = held.limits  # a count can be 0, though its prediction cannot
        return Conformal(ordered, difficulty, signed=True, limits=(min(low, 0.0), high))

    step = None if constrained else difficulty  # the difficulty keeps no monotone constraint
    fitted = {}
    for name, own_answers in held_out.rules.items():
        rule, predicted = _move_to_quantile(ensemble.rules[name], own_answers, held, step, hard)
        errors = (held.targets - predicted.predictions) / hard
        rule = replace(rule, conformal=conformal(errors, np.arange(len(held))))
        fitted[name] = (
            rule,
            _with_regions(predicted, folds, [(hard, errors)] * len(folds), conformal),
        )
    return fitted


def _move_to_quantile(
    rule: Rule, predicted: RulePredictions, held: TrainingSet, difficulty: Node | None, hard: Floats
) -> tuple[Rule, RulePredictions]:
    """Adds a multiple of the difficulty, if the objective is a quantile and the rule misses it.

    It does where members such as full trees or neighbours can only estimate a mean.
    """
    objective, targets, values = held.objective, held.targets, predicted.predictions
    if objective.level is None:
        return rule, predicted
    if difficulty is None:
        difficulty, hard = constant([1.0]), np.ones(len(held))
    weights = (
        hard * row_emphasis(targets, objective) * (1 if held.weights is None else held.weights)
    )
    shift = best_shift((targets - values) / hard, weights, objective.level)
    moved = (values + shift * hard).clip(*held.limits)
    losses = row_losses(np.array([values, moved]), targets, objective)
    before, after = np.average(losses, axis=1, weights=held.weights)
    if before - after <= before * (_LEAST_GAIN + _CHANCE_ROWS / len(held)):
        return rule, predicted
    scores = chain(weighted_sum([rule.scores, difficulty], [1.0, shift]), clip(*held.limits))
    return replace(rule, scores=scores, addends=None), RulePredictions(moved[:, None], moved)


def _fit_difficulty(
    prediction: Node, held: TrainingSet, values: Floats, seed: int
) -> tuple[Node | None, Floats]:
    """The node to serve with, and each row's difficulty according to trees that did not see it.

    `values` are the predictions for the held-out rows. There is no node when their errors follow
    neither the features nor the prediction.
    """
    (rows, width), errors = held.matrix.shape, abs(held.targets - values)
    if rows < _FEWEST_ROWS or not errors.any():
        return None, np.ones(rows)
    standard = scale(*centre_and_spread(values[:, None]))
    inputs = np.hstack([held.matrix, run(standard, values[:, None])])
    relative = errors / np.average(errors, weights=held.weights)
    data = TrainingSet(inputs, relative, 0, (0,) * (width + 1), held.groups, weights=held.weights)
    leaf = int(np.clip(np.sqrt(rows) / 4, 5, 10))
    spec = MemberSpec(
        kind="tree",
        name="difficulty",
        count=_TREES,
        max_rows=min(_MOST_ROWS, int(0.7 * rows)),
        params={"splitter": "random", "min_samples_leaf": leaf, "max_features": min(width + 1, 24)},
    )
    tasks = plan_members([spec], data, np.arange(rows), seed)
    trees = [member.scores for member in fit_members(data, tasks, "Fitting interval widths")]

    unseen = out_of_bag(data, tasks, slice(None))
    [by_tree] = Program([concat(*trees)], width + 1)(inputs)
    expected = np.nan_to_num(apply_additive(by_tree[:, :, None], unseen)[:, 0], nan=1.0)
    mixed = 1 + _TREE_SHARES[:, None] * (expected - 1)
    losses = np.log(mixed) + relative / mixed  # the negative log likelihood of Laplace errors
    best = int(np.average(losses, axis=1, weights=held.weights).argmin())
    share = _TREE_SHARES[best]
    if share == 0:
        return None, np.ones(rows)
    reads = concat(columns(range(width)), chain(prediction, standard))
    return chain(reads, weighted_sum(trees), stretch(share / _TREES, 1 - share)), mixed[best]


def _difficulty_from_past(held: TrainingSet, values: Floats, fold: Split, seed: int) -> Floats:
    """The difficulty of the fold's rows, from trees that saw only its past."""
    past, own = fold
    held_value = columns([held.matrix.shape[1]])
    node, _ = _fit_difficulty(held_value, held.part(past, held.matrix[past]), values[past], seed)
    inputs = np.column_stack([held.matrix[own], values[own]])
    return run(node, inputs)[:, 0] if node else np.ones(len(own))


def _sort_residuals(
    residuals: Floats, held: TrainingSet, rows: Ints, signed: bool = False
) -> Floats:
    """These rows' residuals in order; with weights, as many evenly spaced quantiles of them.

    Later rows may be as hard as the hardest period so far. So with times, each quantile is that
    of the period in which it lies furthest out.
    """
    if len(rows) == 0 or (held.weights is None and held.times is None):
        return np.sort(residuals[rows])
    periods = [rows]
    if held.times is not None:
        count = np.clip(len(rows) // _PERIOD_ROWS, 1, _PERIODS)
        periods = np.array_split(rows[np.argsort(held.times[rows], kind="stable")], count)
    levels = (np.arange(len(rows)) + 0.5) / len(rows)
    weights = np.ones(len(held)) if held.weights is None else held.weights
    quantiles = np.array(
        [
            np.quantile(residuals[own], levels, weights=weights[own], method="inverted_cdf")
            for own in periods
        ]
    )
    return np.asarray(np.where(signed & (levels < 0.5), quantiles.min(0), quantiles.max(0)))


def _with_regions(
    predicted: RulePredictions,
    folds: list[Split],
    views: Sequence[tuple[Floats, Floats]],
    fit: Callable[[Floats, Ints], Conformal],
) -> RulePredictions:
    """Each fold's intervals or label sets come from the residuals of its other rows.

    A fold's view is every row's probabilities or difficulty, and every row's residual. Rows whose
    fold has too few residuals for a level, or that are in no fold, are masked, and so not scored.
    """
    bounds = [
        (fit(residuals, others), own, basis[own])
        for (others, own), (basis, residuals) in zip(folds, views, strict=True)
    ]
    regions: dict[float, Array] = {}
    for level in COVERAGE_LEVELS:
        for conformal, own, basis in bounds:
            if not conformal.reaches(level):
                continue
            region: Array
            if predicted.probabilities is None:
                region = conformal.intervals(predicted.predictions[own], basis, level)
            else:
                region = conformal.sets(basis, level)
            if level not in regions:
                blank = np.zeros((len(predicted.predictions), region.shape[1]), region.dtype)
                regions[level] = np.ma.masked_array(blank, mask=True)
            regions[level][own] = region
    return replace(predicted, regions=regions)
