"""Scoring a recipe on rows that neither its members nor its rule saw."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...ensemble import Ensemble
from ...evaluation.collect import HeldOutPredictions, collect_predictions
from ...evaluation.formatting import plural
from ...evaluation.metrics import headline_metric
from ..data.splits import (
    ROWS_A_CLASS,
    Split,
    derive_seed,
    enough_splits,
    forward_splits,
    splits,
    subsample,
)
from ..data.training_set import TrainingSet
from ..recipe import Recipe
from .combiners import assemble, fit_ensemble
from .members import fit_members, out_of_bag, plan_members

_OUTER_FOLDS = 5
# A score's interval is narrow enough on this many rows, and each further fold is a whole fit.
_ENOUGH_ROWS = 4000
_MOST_ROWS = 100_000
_SCORING_NANOSECONDS = 5e8
_NANOSECONDS_A_SCORE = 20
_FORWARD_SHARE = 0.2
_FORWARD_MEMBERS = 10
_IMPORTANCE_MEMBERS = 50
# A bag under this size is cross-validated, if out of bag its error would be this share too high.
_SMALL_BAG, _TOLERATED_BIAS = 50, 0.02
# Ranking suffers more than the squared error does, because a few trees give many rows the same
# score. With a rare class, 100 trees lose about 0.03 of ROC AUC out of bag.
_TOLERATED_RANKING_BIAS = 0.005
# From this many rows, the folds that a score needs cost less than the stand-ins of a large bag.
_FOLDED_ROWS = 10_000


@dataclass(frozen=True)
class ImportanceSample:
    """An ensemble, and rows that it never saw: what permutation importance is measured on."""

    ensemble: Ensemble
    rows: Ints
    unseen: Bools | None = None
    """For a bag, row by member: the members that never saw the row."""


@dataclass(frozen=True)
class Trained:
    """An ensemble fitted on every row, with its recipe's predictions for held-out rows."""

    recipe: Recipe
    ensemble: Ensemble
    held_out: HeldOutPredictions
    method: str
    notes: tuple[str, ...] = ()
    importance_samples: tuple[ImportanceSample, ...] = ()


def fit_and_score(recipe: Recipe, data: TrainingSet, seed: int) -> Trained:
    """Fits the recipe, and scores it out of bag if it can, or else by cross-validation."""
    bagged = all(spec.sample == "bootstrap" for spec in recipe.members)
    if not bagged or recipe.fits_a_rule or data.times is not None:
        return _score_by_folds(recipe, data, seed)
    tasks = plan_members(recipe.members, data, np.arange(len(data)), seed)
    ensemble = assemble(recipe, data, fit_members(data, tasks))
    rows = _rows_to_score(ensemble, data, np.arange(len(data)), seed)
    unseen = out_of_bag(data, tasks, rows)
    if not unseen.any():
        return _score_by_folds(recipe, data, seed, ensemble)

    held_out, large = predict_held_out(ensemble, data, rows, unseen), len(tasks) >= _SMALL_BAG
    # A part of a large bag ranks the columns as the whole does, for a part of the cost.
    step = 1 if recipe.weights else max(1, len(tasks) // _IMPORTANCE_MEMBERS)
    bag, method = ensemble, "out-of-bag"
    ranks = headline_metric(data.objective, data.classes).needs == "scores"
    tolerated = _TOLERATED_RANKING_BIAS if ranks else np.inf if large else _TOLERATED_BIAS
    if len(tasks) > 1 and _bias(held_out, len(tasks)) > tolerated:
        if not large or len(recipe.members) > 1 or recipe.weights or len(data) >= _FOLDED_ROWS:
            return _score_by_folds(recipe, data, seed, ensemble)
        bag, unseen = _with_stand_ins(recipe, data, ensemble, float(unseen.mean()), rows, seed)
        # Each row is answered by the first members that left it out, as many as the served bag has.
        places = np.argsort(~unseen, axis=1, kind="stable")[:, : len(tasks)]
        counted = np.take_along_axis(unseen, places, axis=1)
        held_out = predict_held_out(ensemble, data, rows, counted, (bag, places))
        method += f", from {len(bag.members):,} members"

    few, unseen = assemble(recipe, data, bag.members[::step]), unseen[:, ::step]
    scored = unseen.any(axis=1)
    samples = (ImportanceSample(few, rows[scored], unseen[scored]),) if scored.any() else ()
    method += "" if len(rows) == len(data) else ", a sample of the rows"
    return Trained(recipe, ensemble, held_out, method, importance_samples=samples)


def predict_held_out(
    ensemble: Ensemble,
    data: TrainingSet,
    rows: Ints,
    unseen: Bools | None = None,
    stand_ins: tuple[Ensemble, Ints] | None = None,
) -> HeldOutPredictions:
    """The ensemble's answers for these rows. In a bag, only the `unseen` members count."""
    matrix, targets = data.matrix[rows], data.targets[rows]
    weights = None if data.score_weights is None else data.score_weights[rows]
    return collect_predictions(
        ensemble, matrix, targets, unseen, rows=rows, sample_weight=weights, stand_ins=stand_ins
    )


def _with_stand_ins(
    recipe: Recipe, data: TrainingSet, served: Ensemble, share: float, rows: Ints, seed: int
) -> tuple[Ensemble, Bools]:
    """A bag so much larger that the `share` of it that leaves a row out is as large as the served.

    With it comes, row by member, whether the member left the row out.
    """
    [spec] = recipe.members
    larger = spec.model_copy(update={"count": round(spec.count / share)})
    tasks = plan_members([larger], data, np.arange(len(data)), seed)
    more = fit_members(data, tasks[spec.count :], "Fitting more members, for the score")
    return assemble(recipe, data, [*served.members, *more]), out_of_bag(data, tasks, rows)


def _bias(held_out: HeldOutPredictions, members: int) -> float:
    """By what share the squared error out of bag exceeds that of the whole bag.

    A mean of k members adds their variance ÷ k to the error, and out of bag k is smaller.
    """
    voters = held_out.members.rows.sum() / len(held_out.rows)
    *_, staged = held_out.staged_scores.values()
    member, whole = staged.errors
    if voters <= 1 or whole <= 0:
        return float(voters <= 1)
    variance = (member - whole) / (1 - 1 / voters)
    return float(variance * (1 / voters - 1 / members) / whole)


def _score_by_folds(
    recipe: Recipe, data: TrainingSet, seed: int, fitted: Ensemble | None = None
) -> Trained:
    """Cross-validates the whole recipe, its learned rule included, then fits it on every row.

    `fitted` is that last fit, if it was made already.
    """
    rows = np.arange(len(data))
    every = splits(data, rows, _OUTER_FOLDS, derive_seed(seed, "score"))
    if data.times is not None and recipe.fits_a_rule:
        # The rule needs forward folds of its own, within a fold's past.
        every = [split for split in every if np.ptp(data.times[split[0]])] or every
    used = enough_splits(data, every, _ENOUGH_ROWS)
    parts, samples = [], []
    for number, split in enumerate(used, 1):
        held_out, sample = _score_split(recipe, data, split, seed, f"Fold {number}/{len(used)}")
        parts.append(held_out)
        samples.append(sample)
    name = "out-of-fold" if data.times is None else "forward in time"
    folds = (f"{len(used)} of " if len(used) < len(every) else "") + plural(len(every), "fold")
    ensemble = fitted or fit_ensemble(recipe, data, rows, seed)
    method = f"{name}, {folds}"
    return Trained(
        recipe, ensemble, HeldOutPredictions.join(parts), method, importance_samples=tuple(samples)
    )


def score_forward(recipe: Recipe, data: TrainingSet, dates: Floats, seed: int) -> Trained:
    """Fits on the earlier rows and scores the latest fifth. Bags are cut, to stay quick."""
    specs = tuple(
        spec.model_copy(update={"count": min(spec.count, _FORWARD_MEMBERS)})
        if spec.sample == "bootstrap"
        else spec
        for spec in recipe.members
    )
    lighter = recipe.model_copy(update={"members": specs})
    [split] = forward_splits(data, np.arange(len(data)), dates, np.array([1 - _FORWARD_SHARE]))
    held_out, sample = _score_split(lighter, data, split, seed, "Forward in time")
    method = f"forward in time, {plural(len(sample.ensemble.members), 'member')}"
    return Trained(lighter, sample.ensemble, held_out, method)


def _score_split(
    recipe: Recipe, data: TrainingSet, split: Split, seed: int, label: str
) -> tuple[HeldOutPredictions, ImportanceSample]:
    train, test = split
    ensemble = fit_ensemble(recipe, data, train, seed, label)
    rows = _rows_to_score(ensemble, data, test, seed)
    held_out = predict_held_out(ensemble, data, rows)
    return held_out, ImportanceSample(ensemble, rows)


def _rows_to_score(ensemble: Ensemble, data: TrainingSet, rows: Ints, seed: int) -> Ints:
    """A sample of the rows, when scoring them all would take long and tell little more."""
    fewest = 2.0 * _ENOUGH_ROWS
    if len(rows) <= fewest:
        return rows
    if data.classes:
        sizes = np.bincount(data.targets[rows].astype(np.int64))
        rarest = sizes.min(where=sizes >= ROWS_A_CLASS, initial=len(rows))
        fewest = max(fewest, ROWS_A_CLASS * len(rows) / rarest)
    scores = len(ensemble.members) * max(data.classes, 1)
    size = max(fewest, _SCORING_NANOSECONDS / (ensemble.cost + _NANOSECONDS_A_SCORE * scores))
    return subsample(rows, int(min(size, _MOST_ROWS)), derive_seed(seed, "scored rows"))
