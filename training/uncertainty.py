"""Gives an ensemble's rules calibrated probabilities, intervals and label sets."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, Floats
from ..conformal import Conformal
from ..engine import columns, run
from ..ensemble import Ensemble, Rule
from ..errors import InputError
from ..evaluation import COVERAGE_LEVELS, Outcomes, RuleOutcome
from .calibration import fit_calibration
from .difficulty import fit_difficulty
from .problem import Problem
from .resampling import Split, forward_splits, number_units

_FOLDS = 4
# The rows before the first period have no past to be calibrated on, so they are few.
_PERIOD_STARTS = np.array([0.05, 0.25, 0.5, 0.75])

Fitted = dict[str, tuple[Rule, RuleOutcome]]


def calibrate(
    ensemble: Ensemble,
    problem: Problem,
    outcomes: Outcomes,
    seed: int = 0,
    keep: Collection[str] = (),
) -> tuple[Ensemble, Outcomes]:
    """Fits each rule's uncertainty on its held-out outcomes, whose rows point into the problem.

    The probabilities and regions of the returned outcomes are cross-fitted, so they can be scored.
    Rules named in `keep` retain their own probabilities.
    """
    rows = outcomes.rows
    held = problem.part(rows, None if ensemble.classes else problem.matrix[rows])
    if np.ptp(held.units) == 0:
        return ensemble, outcomes
    folds = _folds(held, seed)
    if ensemble.classes:
        fitted = _for_classes(ensemble, held, outcomes, folds, keep)
    else:
        fitted = _for_values(ensemble, held, outcomes, folds, seed)
    rules = {**ensemble.rules, **{name: rule for name, (rule, _) in fitted.items()}}
    answers = {name: answer for name, (_, answer) in fitted.items()}
    return replace(ensemble, rules=rules), replace(outcomes, rules=answers)


def _folds(held: Problem, seed: int) -> list[Split]:
    rows = np.arange(len(held))
    if held.times is not None:
        try:
            return forward_splits(held, rows, held.times, _PERIOD_STARTS)
        except InputError:  # no held-out row has a past
            return []
    units = number_units(held, rows)
    fold = np.random.default_rng(seed).permutation(units.max() + 1)[units] % _FOLDS
    return [(rows[fold != number], rows[fold == number]) for number in np.unique(fold)]


def _for_classes(
    ensemble: Ensemble, held: Problem, outcomes: Outcomes, folds: list[Split], keep: Collection[str]
) -> Fitted:
    labels = held.targets.astype(np.int64)

    def residuals(probabilities: Floats) -> Floats:
        # A label that the model never saw is in no set.
        return np.asarray(1 - probabilities[np.arange(len(labels)), labels] * (labels >= 0))

    fitted = {}
    for name, outcome in outcomes.rules.items():
        rule, served, past = ensemble.rules[name], outcome.probabilities, None
        if name not in keep or served is None:
            found = fit_calibration(rule, outcome, labels, folds, held.balanced)
            rule, served = replace(rule, calibration=found.node), run(found.node, found.inputs)
            outcome = replace(outcome, probabilities=found.cross_fitted)
            if held.times is not None:
                past = [run(node, found.inputs) for node in found.by_fold]
        # A set and its residuals come from one calibration, so that equal scores stay tied.
        errors = residuals(served)
        views = [(one, residuals(one)) for one in past] if past else [(served, errors)] * len(folds)
        fitted[name] = _with_regions(rule, outcome, Conformal(np.sort(errors)), folds, views)
    return fitted


def _for_values(
    ensemble: Ensemble, held: Problem, outcomes: Outcomes, folds: list[Split], seed: int
) -> Fitted:
    lead = ensemble.default if ensemble.default in outcomes.rules else next(iter(outcomes.rules))
    values = outcomes.rules[lead].predictions
    difficulty, hard = fit_difficulty(ensemble.rule(lead).scores, held, values, seed)
    by_fold = [
        hard if held.times is None else _difficulty_from_past(held, values, fold, seed)
        for fold in folds
    ]
    fitted = {}
    for name, outcome in outcomes.rules.items():
        errors = abs(held.targets - outcome.predictions)
        conformal = Conformal(np.sort(errors / hard), difficulty)
        views = [(one, errors / one) for one in by_fold]
        fitted[name] = _with_regions(ensemble.rules[name], outcome, conformal, folds, views)
    return fitted


def _difficulty_from_past(held: Problem, values: Floats, fold: Split, seed: int) -> Floats:
    """The difficulty of the fold's rows and of its past, from trees that saw only that past."""
    past, own = fold
    hard = np.ones(len(held))
    held_value = columns([held.matrix.shape[1]])
    earlier = held.part(past, held.matrix[past])
    node, hard[past] = fit_difficulty(held_value, earlier, values[past], seed)
    if node:
        hard[own] = run(node, np.column_stack([held.matrix[own], values[own]]))[:, 0]
    return hard


def _with_regions(
    rule: Rule,
    outcome: RuleOutcome,
    served: Conformal,
    folds: list[Split],
    views: Sequence[tuple[Floats, Floats]],
) -> tuple[Rule, RuleOutcome]:
    """Each fold's intervals or label sets come from the residuals of its other rows.

    A fold's view is every row's probabilities or difficulty, and every row's residual. Rows whose
    fold has too few residuals for a level, or that are in no fold, are masked, and so not scored.
    """
    bounds = [
        (Conformal(np.sort(residuals[others])), own, basis[own])
        for (others, own), (basis, residuals) in zip(folds, views, strict=True)
    ]
    regions: dict[float, Array] = {}
    for level in COVERAGE_LEVELS:
        for conformal, own, basis in bounds:
            if not conformal.reaches(level):
                continue
            region: Array
            if outcome.probabilities is None:
                region = conformal.intervals(outcome.predictions[own], basis, level)
            else:
                region = conformal.sets(basis, level)
            if level not in regions:
                blank = np.zeros((len(outcome.predictions), region.shape[1]), region.dtype)
                regions[level] = np.ma.masked_array(blank, mask=True)
            regions[level][own] = region
    return replace(rule, conformal=served), replace(outcome, regions=regions)
