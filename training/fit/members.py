"""Fitting members: each on its own sample, with a seed that is fixed before any is fitted."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
from sklearn import config_context

from ...arrays import Bools, Floats, Ints
from ...engine import Node, chain, clip, columns, constant, impute, link, run, scale, stretch
from ...engine.ops.linear import weighted_sum
from ...ensemble import Member
from ...errors import InputError
from ...evaluation.metrics import row_emphasis
from ...objective import Objective
from ...rules import as_probabilities
from ..convert.sklearn.estimators import compile_member
from ..data.splits import (
    bootstrap,
    derive_seed,
    number_groups,
    resample,
    set_aside,
    splits,
    subsample,
    thin_classes,
)
from ..data.training_set import TrainingSet
from ..recipe import MemberSpec, member_ids
from .member_kinds import KINDS, MemberKind
from .parallel import run_tasks
from .preprocessing import centre_and_spread, preprocess, too_fine_for_trees

_TREE_BYTES = 2 << 30
_SMALL_CELLS = 12_000


@dataclass(frozen=True, eq=False)
class FitTask:
    """One member to fit."""

    spec: MemberSpec
    id: str
    seed: int
    shared_seed: int
    """It cuts `rows` to size alike for all members that are not bagged."""
    rows: Ints
    """The rows that it may draw from."""
    groups: Ints
    """Those rows' groups, numbered from 0."""


def plan_members(
    specs: Sequence[MemberSpec], data: TrainingSet, rows: Ints, seed: int
) -> list[FitTask]:
    """A task for each member of these entries, to be fitted on some of `rows`."""
    tasks, shared_seed, whole = [], derive_seed(seed, "sample"), number_groups(data, rows)
    for spec in specs:
        pools = [(rows, whole)]
        if spec.sample == "folds":
            folds = splits(data, rows, spec.count, derive_seed(seed, "folds"))
            pools = [(part, number_groups(data, part)) for part, _ in folds]
        # A tiny table can have fewer folds than members; they are then used in turn.
        for number, (id_, pool) in enumerate(zip(member_ids(spec), cycle(pools))):
            own_seed = derive_seed(seed, str(spec.name), number)
            tasks.append(FitTask(spec, id_, own_seed, shared_seed, *pool))
    return tasks


def fit_members(
    data: TrainingSet, tasks: Sequence[FitTask], label: str = "Fitting"
) -> list[Member]:
    return run_tasks(fit_member, data, tasks, label, max_parallel_fits(data, tasks))


def max_parallel_fits(data: TrainingSet, tasks: Sequence[FitTask]) -> int:
    """How many fits memory allows. A growing tree has two nodes per row, of one float per class.

    Fitting a small tree is mostly Python code, so more threads would only compete for the GIL.
    """
    if data.matrix.size < _SMALL_CELLS and all(task.spec.kind == "tree" for task in tasks):
        return 1
    rows = [
        min(len(task.rows), task.spec.row_limit or len(data))
        for task in tasks
        if KINDS[task.spec.kind].view == "tree"
    ]
    return max(1, _TREE_BYTES // (16 * max(rows, default=1) * max(data.classes, 1)))


def fit_member(data: TrainingSet, task: FitTask) -> Member:
    """Prepares, fits and compiles one member. The result depends on nothing but the arguments."""
    seeds = [derive_seed(task.seed, number) for number in range(1, task.spec.seeds)]
    first, *others = (_fit_once(data, replace(task, seed=seed)) for seed in (task.seed, *seeds))
    if not others:
        return first
    scores = weighted_sum([each.scores for each in (first, *others)], divisor=task.spec.seeds)
    vote = chain(scores, link("argmax")) if data.classes else scores
    return replace(first, scores=scores, vote=vote)


def _fit_once(data: TrainingSet, task: FitTask) -> Member:
    kind, classify = KINDS[task.spec.kind], data.classes > 0
    rows, repeats, weights = _draw(data, task, kind)
    targets = data.targets[rows]
    params = task.spec.settings(classify)
    if classify and targets.min() == targets.max():
        return _constant_member(task, kind, data.classes, int(targets[0]))

    if line := _trend_line(data, task.spec.trend, rows, weights):
        targets = targets - run(line, data.matrix[rows])[:, 0]
    inputs = preprocess(data, rows, weights, kind.view, task.spec.scale)
    constraints = _constraints(data, params, inputs.matrix.shape[1])
    estimator = kind.build(classify, params | constraints, task.seed)
    objective = data.objective
    if task.spec.log_link and not classify and objective.is_least_squares and targets.min() >= 0:
        objective = Objective("poisson_deviance")  # which also aims at the mean
    # A loss that the recipe names comes before the objective's. Poisson's needs a count above 0.
    wanted = not objective.is_least_squares and "loss" not in params and targets.any()
    aimed = wanted and kind.set_loss is not None and kind.set_loss(estimator, objective)
    rescale = (
        not classify and task.spec.scale and (kind.view == "dense" or too_fine_for_trees(targets))
    )
    if rescale:
        centre, spread = centre_and_spread(targets, weights)
        if aimed and objective.is_poisson:  # counts must keep their zero
            centre, spread = 0 * centre, centre
        targets = (targets - centre) / spread
    if aimed and np.ptp(emphasis := row_emphasis(data.targets[rows], objective)):
        weights = emphasis / emphasis.mean() * (1.0 if weights is None else weights)
    if repeats is not None:
        weights = repeats if weights is None else repeats * weights
    if hasattr(estimator, "class_count"):
        estimator.class_count = data.classes
    if params.get("early_stopping"):
        estimator.watched = _rows_to_watch(data, rows, estimator.validation_fraction, task.seed)
    try:
        # The recipe's parameters were checked once, before any member was fitted.
        with config_context(skip_parameter_validation=True):
            labels = targets.astype(np.int64) if classify else targets
            kind.fit(estimator, inputs.matrix, labels, weights)
    except (ValueError, TypeError) as error:
        raise InputError(f"member {task.id!r} cannot be fitted: {error}") from error

    member = compile_member(estimator, task.id, classes=data.classes, before=inputs.node)
    if params.get("early_stopping"):
        params = params | {"max_iter": estimator.n_iter_}
    if not classify:
        values = member.scores
        if rescale:
            values = chain(values, scale(float(-centre / spread), float(1 / spread)))
        if line:
            values = weighted_sum([values, line])
        may_stray = objective.is_poisson or rescale or line or not kind.averages
        if may_stray and np.isfinite(data.limits).any():
            values = chain(values, clip(*data.limits))
        member = replace(member, scores=values, vote=values)
    if kind.softened and classify:
        member = replace(
            member, output="probability", scores=as_probabilities(member, data.classes)
        )
    return replace(member, kind=task.spec.kind, params=params)


def _rows_to_watch(data: TrainingSet, rows: Ints, share: float | None, seed: int) -> Bools | None:
    """Which of a member's own rows tell it when to stop: whole groups, or the latest rows."""
    with suppress(InputError):
        watched = np.isin(rows, set_aside(data, rows, share or 0.1, seed)[1])
        # The other rows must still have every class, or under a Poisson loss a count above 0.
        rest = data.targets[rows[~watched]]
        if np.isin(data.targets[rows], rest).all() if data.classes else rest.any():
            return watched
    return None


def _trend_line(
    data: TrainingSet, column: str | None, rows: Ints, weights: Floats | None
) -> Node | None:
    """The target's straight line in this column, through 0 at the column's mean."""
    if column is None:
        return None
    if column not in data.names or data.categories[slot := data.names.index(column)]:
        raise InputError(f"trend = {column!r} must name a feature that is a date or a number")
    if data.classes or data.objective.is_poisson or (data.monotone and data.monotone[slot]):
        raise InputError("a trend cannot go with classes, a Poisson loss or a monotone column")
    days = data.matrix[rows, slot]
    if not (known := ~np.isnan(days)).any():
        return None
    days, weights = days[known], None if weights is None else weights[known]
    centre, spread = centre_and_spread(days, weights)
    slope = np.average((days - centre) * data.targets[rows[known]], weights=weights) / spread**2
    return chain(columns([slot]), impute(centre[None]), stretch(slope, -slope * centre))


def _constraints(data: TrainingSet, params: Mapping[str, Any], width: int) -> dict[str, Any]:
    """`monotonic_cst` for a member's `width` inputs, from the run's constraints and its own."""
    own = params.get("monotonic_cst")
    if not data.monotone and own is None:
        return {}
    signs = data.monotone or (0,) * len(data.categories)
    if own:
        signs = tuple(
            sign or own.get(name, 0) for sign, name in zip(signs, data.names, strict=True)
        )
    # Every member reads the numbers first, in the order of their slots.
    numbers = [sign for sign, count in zip(signs, data.categories, strict=True) if not count]
    return {"monotonic_cst": numbers + [0] * (width - len(numbers))}


def out_of_bag(data: TrainingSet, tasks: Sequence[FitTask], rows: Ints | slice) -> Bools:
    """Row by member: whether that bagged member did not draw the row."""
    return np.column_stack([_draw_counts(data, task)[rows] == 0 for task in tasks])


def _draw_counts(data: TrainingSet, task: FitTask) -> Ints:
    """How often a bagged member draws each of its rows."""
    # A sample of weighted classes is cut to size class by class, after the draw.
    limit = None if _resamples_classes(data) else task.spec.row_limit
    return bootstrap(task.groups, limit, task.seed)


def _resamples_classes(data: TrainingSet) -> bool:
    """Whether a sample's classes are cut to sizes in proportion to their weights."""
    return data.weights is not None and data.classes > 0


def _draw(
    data: TrainingSet, task: FitTask, kind: MemberKind
) -> tuple[Ints, Floats | None, Floats | None]:
    """The member's rows, how often the bootstrap drew each, and their weights. None is all ones."""
    bagged, limit, pool = task.spec.sample == "bootstrap", task.spec.row_limit, task.rows
    seed = derive_seed(task.seed, "cut") if bagged else task.shared_seed
    counts = _draw_counts(data, task) if bagged else np.ones(len(pool), np.int64)
    kept, weights = np.flatnonzero(counts), data.weights_of(pool)
    too_many = limit is not None and len(kept) > limit
    if (
        weights is not None
        and _resamples_classes(data)
        and (bagged or too_many or not kind.takes_weights)
    ):
        # Weights alone hardly move a member that fits every row, such as a full tree. So first
        # drop rows until each class has the share of the rows that it has of the weight. Then
        # rescale the weights of the rows that remain, so that each class keeps that share exactly.
        labels = data.targets[pool].astype(np.int64)
        shares = np.bincount(labels, weights) / weights.sum()
        kept = kept[thin_classes(labels[kept], shares, limit, seed)]
        drawn = np.bincount(labels[kept], (counts * weights)[kept])
        weights = weights[kept] * shares[labels[kept]] / drawn[labels[kept]]
        weights *= counts[kept].sum() / (counts[kept] @ weights)
    else:
        kept = subsample(kept, limit, seed)
        weights = data.weights_of(pool[kept])
    rows, counts = pool[kept], counts[kept]
    if weights is not None and not kind.takes_weights:
        # Past twice the size, leave light rows out: more copies of heavy rows would add nothing.
        size = min(max(round(float(counts @ weights)), len(rows)), 2 * int(counts.sum()))
        counts, weights = resample(counts * weights, min(size, limit or size), seed), None
    if task.spec.repeat_rows or not kind.takes_weights:
        repeated = None if weights is None else np.repeat(weights, counts)
        return np.repeat(rows, counts), None, repeated
    return rows, counts.astype(np.float64) if bagged else None, weights


def _constant_member(task: FitTask, kind: MemberKind, classes: int, label: int) -> Member:
    scores = np.full(classes, -1.0 if kind.gives_margins else 0.0)
    scores[label] = 1.0
    return Member(
        task.id,
        task.spec.kind,
        "margin" if kind.gives_margins else "probability",
        constant(scores),
        constant([float(label)]),
        task.spec.settings(True),
    )
