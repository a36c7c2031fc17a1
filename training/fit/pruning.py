"""`--latency`: fewer members, until one row is answered in time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ... import rules
from ...arrays import Floats
from ...ensemble import Ensemble, Member
from ...errors import InputError
from ...evaluation.formatting import figure, plural
from ...evaluation.metrics import Sample, headline_metric
from ..calibration.intervals import calibrate
from ..data.training_set import TrainingSet
from ..recipe import MemberSpec, Recipe
from .cross_validation import Trained, fit_and_score

_Timer = Callable[[Ensemble, Floats], float]

_TIMED_ROWS = 41
# Each round aims a little under the limit, since time falls more slowly than the member count.
_AIM = 0.9


def milliseconds(ensemble: Ensemble, matrix: Floats) -> float:
    """The median time that this machine takes to predict one encoded row."""
    taken = []
    for row in np.linspace(0, len(matrix) - 1, _TIMED_ROWS).astype(np.int64):
        started = time.perf_counter()
        ensemble.predict(matrix[row : row + 1])
        taken.append(time.perf_counter() - started)
    return 1000 * float(np.median(taken))


def summed(members: Sequence[Member], data: TrainingSet) -> Ensemble:
    """An ensemble that only adds up these members, so that they can be timed."""
    rule = rules.add("sum", members, data.classes)
    return Ensemble(len(data.categories), data.classes, members, {"sum": rule}, "sum")


def prune(
    whole: Trained, data: TrainingSet, limit: float, seed: int, timer: _Timer = milliseconds
) -> Trained:
    """Shrinks the recipe, then fits and scores it anew, so its report and rules are its own."""
    trained = whole
    while (taken := timer(trained.ensemble, data.matrix)) > limit:
        smaller = _shrink(trained, data, taken, _AIM * limit, timer)
        if smaller == trained.recipe:
            raise too_slow(limit, taken)
        trained = fit_and_score(smaller, data, seed)
    note = latency_note(limit, taken, len(trained.ensemble.members))
    if trained is not whole:
        note += cost_note(len(whole.ensemble.members), *_on_shared_rows(whole, trained, data, seed))
    return replace(trained, notes=(*trained.notes, note))


def _on_shared_rows(whole: Trained, pruned: Trained, data: TrainingSet, seed: int) -> list[Sample]:
    """Each one's answers as they would be served, on the held-out rows that both have."""
    rows, *places = np.intersect1d(whole.held_out.rows, pruned.held_out.rows, return_indices=True)
    samples = []
    for each, at in zip((whole, pruned), places, strict=True):
        _, served = calibrate(each.ensemble, data, each.held_out, seed)
        samples.append(data.sample(served.rules[each.ensemble.default].part(at), rows))
    return samples


def _shrink(trained: Trained, data: TrainingSet, taken: float, aim: float, timer: _Timer) -> Recipe:
    """Takes members away, each time from the entry that spends the most time for its weight."""
    recipe, ensemble = trained.recipe, trained.ensemble
    counts = np.array([spec.count for spec in recipe.members])
    ends = np.cumsum(counts)
    times = np.array(
        [
            timer(summed(ensemble.members[end - count : end], data), data.matrix)
            for count, end in zip(counts, ends, strict=True)
        ]
    )
    second = recipe.stack
    if second and ensemble.default == "stack" and taken > 2 * times.sum():
        # Most of the time is the second model's.
        bags = tuple(_resized(spec, int(spec.count * aim / taken)) for spec in second.members)
        if bags != second.members:
            return recipe.model_copy(update={"stack": second.model_copy(update={"members": bags})})

    own = ensemble.rule().weights
    weights = np.add.reduceat(np.ones(ends[-1]) if own is None else own, ends - counts) + 1e-12
    each, kept = times * (taken / times.sum()) / counts, counts.copy()
    while kept @ each > aim:
        entry = int((kept * each / weights).argmax())
        fewer = kept[entry] - 1 if recipe.members[entry].sample != "folds" else 0
        if fewer == 0 and np.count_nonzero(kept) == 1:
            break
        kept[entry] = fewer
    specs = zip(recipe.members, kept.tolist(), strict=True)
    return recipe.model_copy(update={"members": tuple(_resized(s, n) for s, n in specs if n)})


def _resized(spec: MemberSpec, count: int) -> MemberSpec:
    """Members of sample "folds" stay or go together, since their count sets the folds."""
    return spec if spec.sample == "folds" else spec.model_copy(update={"count": max(count, 1)})


def too_slow(limit: float, taken: float) -> InputError:
    return InputError(
        f"--latency {limit:g} ms is out of reach: pruned as far as it goes, this ensemble takes "
        f"{taken:.2g} ms a row here"
    )


def latency_note(limit: float, taken: float, members: int) -> str:
    return (
        f"For --latency {limit:g} ms: one row takes {taken:.2g} ms here, "
        f"with {plural(members, 'member')}."
    )


def cost_note(members: int, before: Sample, after: Sample) -> str:
    """`before` and `after` are answers for the same held-out rows, without and with pruning."""
    old, new = (figure(each.headline.value if each.headline else None) for each in (before, after))
    title = headline_metric(after.objective, after.classes).title
    return f" Pruning from {members:,} took held-out {title} from {old} to {new}."
