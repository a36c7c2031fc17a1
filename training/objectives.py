"""From `--metric`, `--quantile`, `--positive` and `--monotone` to what every fit aims at.

Whatever this table or recipe cannot give is refused here, before anything is fitted.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..evaluation.metrics import METRICS, default_metric
from ..io.table import match_names, suggest
from ..model import Model
from ..objective import Objective
from ..schema.schema import Schema
from .data.training_set import TrainingSet
from .fit.member_kinds import KINDS
from .options import TrainOptions
from .recipe import MemberSpec, Recipe

_SIGNS = {"up": 1, "down": -1}
# A Poisson model predicts no less than this share of a typical count, as its loss at 0 is infinite.
_LEAST_COUNT = 0.01


def with_objective(
    data: TrainingSet, schema: Schema, options: TrainOptions, former: Model | None
) -> TrainingSet:
    """The training set with its objective, its constraints and the limits of its predictions."""
    objective = Objective(
        _metric(data, options), options.quantile, _positive(data, schema, options, former)
    )
    signs = _signs(schema, options.monotone, "--monotone")
    toward_second = -1 if objective.positive == 0 else 1
    data = replace(
        data,
        objective=objective,
        monotone=tuple(toward_second * signs.get(name, 0) for name in data.names) if signs else (),
        limits=_limits(data, objective),
    )
    if options.balanced and not data.classes:
        raise InputError("--balanced is for classification, and this target is read as a number")
    # Macro recall is the accuracy of classes that weigh the same.
    balanced = options.balanced or options.metric == "macro_recall"
    if balanced and options.cost_ratio:
        raise InputError(
            "--cost-ratio needs true probabilities, and --balanced or --metric macro_recall gives "
            "those of equal classes; leave one out"
        )
    return data.balanced() if balanced else data


def _metric(data: TrainingSet, options: TrainOptions) -> str:
    name = "quantile_loss" if options.quantile else options.metric
    if name is None:
        if options.balanced or options.decision_threshold:  # either gives up accuracy on purpose
            return "macro_recall" if options.balanced else "roc_auc"
        shares = np.bincount(data.labels, data.weights) if data.classes else None
        return default_metric(data.classes, shares).name
    task = "classification" if data.classes else "regression"
    if METRICS[name].task != task:
        valid = ", ".join(key for key, metric in METRICS.items() if metric.task == task)
        raise InputError(
            f"{'--quantile' if options.quantile else f'--metric {name}'} is for "
            f"{METRICS[name].task}, and this target is read as {task}: "
            f"give --task {METRICS[name].task}, or choose a --metric from {valid}"
        )
    if name == "quantile_loss" and not options.quantile:
        raise InputError("--metric quantile_loss needs the quantile, such as --quantile 0.9")
    if name == "mape" and not data.targets.all():
        raise InputError("--metric mape divides by the target, and a target is 0; try mae")
    if name == "poisson_deviance" and (least := data.targets.min()) < 0:
        raise InputError(f"--metric {name} is for counts, and a target is negative ({least:g})")
    return name


def _positive(
    data: TrainingSet, schema: Schema, options: TrainOptions, former: Model | None
) -> int:
    """The class that is asked for, or else that of `--like`, or else the rarer."""
    target, label = schema.target, options.positive
    if data.classes != 2:
        given = {
            "positive": label,
            "threshold": options.threshold,
            "cost-ratio": options.cost_ratio,
        }
        for option, value in given.items():
            if value not in (None, ""):
                has = f"has {data.classes:,}" if data.classes else "is read as a number"
                raise InputError(f"--{option} is for two classes, and the target {has}")
        return 1
    if label not in (None, ""):
        if not (index := target.encode([label])[0]) >= 0:
            raise InputError(f"--positive must be one of {list(target.classes)}, not {label!r:.80}")
        return int(index)
    if former and former.ensemble.objective.metric and former.classes == list(target.classes):
        return former.ensemble.objective.positive
    first, second = np.bincount(data.labels, data.weights, 2)
    return int(second <= first)


def check_same_positive(
    former: Model, schema: Schema, objective: Objective, given: Mapping[str, Any]
) -> None:
    """An inherited threshold, cost or direction would mean its opposite for the other class."""
    before, after = former.schema.target.classes, schema.target.classes
    if len(before) != 2 or len(after) != 2:
        return
    old, new = before[former.ensemble.objective.positive], after[objective.positive]
    if old == new:
        return
    directions = former.provenance["options"].get("monotone", {})
    stale = [f"--monotone {name}" for name in directions if name not in (given["monotone"] or {})]
    if former.ensemble.objective.threshold and given["threshold"] is given["cost_ratio"] is None:
        stale.append("--threshold or --cost-ratio")
    if stale:
        raise InputError(
            f"the positive class is now {new!r}, and the options of --like are for {old!r}: "
            f"give {' and '.join(stale)} again"
        )


def _limits(data: TrainingSet, objective: Objective) -> tuple[float, float]:
    """A prediction has no sign that no target has."""
    targets = data.targets
    if data.classes:
        return data.limits
    if objective.is_poisson:
        typical = min(np.average(targets, weights=data.weights), targets[targets > 0].min())
        return _LEAST_COUNT * float(typical), np.inf
    return (0.0 if targets.min() >= 0 else -np.inf), (0.0 if targets.max() <= 0 else np.inf)


def _signs(schema: Schema, directions: dict[str, Any], origin: str) -> dict[str, int]:
    """Each constrained column's sign, under the schema's spelling of its name."""
    columns, signs = {column.name: column for column in schema.columns}, {}
    for asked, name in zip(directions, match_names(list(directions), columns), strict=True):
        if name is None:
            raise InputError(f"{origin}: no feature is named {asked!r}{suggest(asked, columns)}")
        if not (sign := _SIGNS.get(directions[asked], directions[asked])):
            continue
        if (kind := columns[name].kind) not in ("number", "boolean"):
            cause = f"is left out ({columns[name].reason})" if kind == "ignored" else f"is a {kind}"
            raise InputError(f"{origin} is for numbers and booleans, and column {name!r} {cause}")
        signs[name] = sign
    if signs and len(schema.target.classes) > 2:
        raise InputError(f"{origin} needs a number or two classes as the target, not more classes")
    return signs


def with_constraints(recipe: Recipe, schema: Schema, data: TrainingSet, place: str = "") -> Recipe:
    """The recipe with each `monotonic_cst` by column name, if its members keep the constraints."""

    def checked(spec: MemberSpec, number: int) -> MemberSpec:
        origin, params = f"recipe, {place}members[{number}]", spec.settings(data.classes > 0)
        if data.monotone and not KINDS[spec.kind].can_be_monotone:
            able = ", ".join(name for name, kind in KINDS.items() if kind.can_be_monotone)
            raise InputError(
                f"{origin}: a member of kind {spec.kind!r} cannot promise --monotone; "
                f"use the recipe auto or bagged-trees, or the kinds {able}"
            )
        for key in ("interaction_cst", "categorical_features"):
            if isinstance(params.get(key), list):
                raise InputError(f"{origin}: {key} cannot list columns, as members reorder them")
        given = params.get("monotonic_cst")
        constrained = data.monotone or given
        if constrained and params.get("loss") in ("quantile", "absolute_error"):
            raise InputError(f"{origin}: the loss {params['loss']!r} cannot keep a constraint")
        if given is None:
            return spec
        if place:
            raise InputError(f"{origin}: a second model reads no column; give --monotone instead")
        by_name = _signs(schema, _by_name(given, schema, origin), f"{origin}: monotonic_cst")
        task = "classification" if data.classes else "regression"
        return spec.model_copy(update={task: getattr(spec, task) | {"monotonic_cst": by_name}})

    members = tuple(checked(spec, number) for number, spec in enumerate(recipe.members, 1))
    stack = recipe.stack and with_constraints(recipe.stack, schema, data, f"{place}stack.")
    return recipe.model_copy(update={"members": members, "stack": stack})


def _by_name(given: Any, schema: Schema, origin: str) -> dict[str, int]:
    """A list follows the table's columns without the target, or else those that are used."""
    every = [column.name for column in schema.columns]
    used = [column.name for column in schema.columns if column.kind != "ignored"]
    if isinstance(given, list) and len(given) in (len(every), len(used)):
        given = dict(zip(every if len(given) == len(every) else used, given, strict=True))
    if not isinstance(given, dict) or any(sign not in (-1, 0, 1) for sign in given.values()):
        raise InputError(
            f"{origin}: monotonic_cst takes -1, 0 or 1, by column name or in a list with one for "
            f"each of the table's {len(every):,} columns besides the target"
        )
    return given
