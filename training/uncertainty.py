"""Gives an ensemble's rules calibrated probabilities, intervals and label sets."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..arrays import Array, Floats, Ints
from ..conformal import Conformal
from ..ensemble import Ensemble
from ..evaluation import COVERAGE_LEVELS, Outcomes, RuleOutcome
from .calibration import fit_calibration
from .difficulty import fit_difficulty
from .resampling import Split

_FOLDS = 4


def calibrate(
    ensemble: Ensemble,
    matrix: Floats,
    targets: Floats,
    outcomes: Outcomes,
    groups: Ints | None,
    *,
    keep: Collection[str] = (),
    balanced: bool = False,
    seed: int = 0,
) -> tuple[Ensemble, Outcomes]:
    """Fits each rule's uncertainty on its held-out outcomes, whose rows point into the table.

    The probabilities and regions of the returned outcomes are cross-fitted, so they can be scored.
    Rules named in `keep` retain their own probabilities.
    """
    truth = targets[outcomes.rows]
    units = np.arange(len(truth)) if groups is None else groups[outcomes.rows]
    units = np.unique(units, return_inverse=True)[1]
    if units.max() == 0 or ensemble.classes == 1:
        return ensemble, outcomes
    fold = np.random.default_rng(seed).permutation(units.max() + 1)[units] % _FOLDS
    folds = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold)]

    difficulty, hard = None, np.ones(len(truth))
    if not ensemble.classes:
        lead = (
            ensemble.default if ensemble.default in outcomes.rules else next(iter(outcomes.rules))
        )
        values = outcomes.rules[lead].predictions
        difficulty, hard = fit_difficulty(
            ensemble.rule(lead).scores,
            matrix[outcomes.rows],
            values,
            abs(truth - values),
            units,
            seed,
        )

    rules, answers = dict(ensemble.rules), {}
    for name, outcome in outcomes.rules.items():
        rule, reported = rules[name], outcome.probabilities
        if ensemble.classes:
            labels = truth.astype(np.int64)
            if name not in keep or reported is None:
                node, served, reported = fit_calibration(rule, outcome, labels, folds, balanced)
                # Sets use one calibration throughout, so that rows with equal scores stay tied.
                rule, outcome = (
                    replace(rule, calibration=node),
                    replace(outcome, probabilities=served),
                )
            assert outcome.probabilities is not None
            # A label that the model never saw is in no set.
            residuals = 1 - outcome.probabilities[np.arange(len(labels)), labels] * (labels >= 0)
        else:
            residuals = abs(truth - outcome.predictions) / hard
        rules[name] = replace(rule, conformal=Conformal(np.sort(residuals), difficulty))
        regions = _regions(outcome, residuals, hard, folds)
        answers[name] = replace(outcome, probabilities=reported, regions=regions)
    return replace(ensemble, rules=rules), replace(outcomes, rules=answers)


def _regions(
    outcome: RuleOutcome, residuals: Floats, hard: Floats, folds: list[Split]
) -> dict[float, Array]:
    """Each row's intervals or label sets, from the residuals of the other folds."""
    others = [(Conformal(np.sort(residuals[rest])), own) for rest, own in folds]
    places = np.argsort(np.concatenate([own for _, own in folds]))

    def region(conformal: Conformal, rows: Ints, level: float) -> Array:
        if outcome.probabilities is None:
            return conformal.intervals(outcome.predictions[rows], hard[rows], level)
        return conformal.sets(outcome.probabilities[rows], level)

    return {
        level: np.concatenate([region(*fold, level) for fold in others])[places]
        for level in COVERAGE_LEVELS
        if all(conformal.reaches(level) for conformal, _ in others)
    }
