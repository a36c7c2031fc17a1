"""From a recipe to an ensemble: the members, then the rules that are fitted on their outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ... import rules
from ...arrays import Floats, Ints
from ...engine import Program, concat, run
from ...ensemble import Ensemble, Member, Rule
from ...evaluation.metrics import row_losses
from ..data.splits import Split, derive_seed, enough_splits, set_aside, splits, subsample
from ..data.training_set import TrainingSet
from ..recipe import Recipe
from .members import fit_members, plan_members

# A rule has few parameters: more held-out rows than this would only cost time and memory.
_RULE_ROWS = 20_000
_RULE_CELLS = 50_000_000
_GREEDY_STEPS = 50

_Fold = tuple[Sequence[Member], Ints]
"""Members, and rows that they did not see."""


def fit_ensemble(
    recipe: Recipe, data: TrainingSet, rows: Ints, seed: int, label: str = "Fitting"
) -> Ensemble:
    """Fits the recipe on these rows. A rule learns only from rows that its members did not see."""

    def fit_on(part: Ints, purpose: str) -> list[Member]:
        return fit_members(data, plan_members(recipe.members, data, part, seed), purpose)

    if not recipe.fits_a_rule:
        return assemble(recipe, data, fit_on(rows, label))
    if recipe.holdout:
        rest, aside = set_aside(data, rows, recipe.holdout, derive_seed(seed, "rule"))
        members = fit_on(rest, label)
        held_out: list[_Fold] = [(members, aside)]
    else:
        members = fit_on(rows, label)
        inner = rule_splits(data, rows, recipe.folds, seed)
        held_out = [(fit_on(train, f"{label}, for the rule"), test) for train, test in inner]
    return fit_rules(recipe, data, held_out, seed)(members)


def rule_splits(data: TrainingSet, rows: Ints, folds: int, seed: int) -> list[Split]:
    """The folds whose held-out rows a rule is fitted on."""
    every = splits(data, rows, folds, derive_seed(seed, "rule"))
    return enough_splits(data, every, _RULE_ROWS)


def fit_rules(
    recipe: Recipe, data: TrainingSet, held_out: Sequence[_Fold], seed: int
) -> Callable[[Sequence[Member]], Ensemble]:
    """Fits the recipe's learned rules, and returns a function that puts members under them."""
    rule_seed = derive_seed(seed, "rule")
    count = sum(spec.count for spec in recipe.members)
    limit = min(_RULE_ROWS, _RULE_CELLS // (count * max(data.classes, 1)))
    if recipe.stack and not recipe.learns_weights and data.weights is None:
        # Score no more rows than the second model would be fitted on.
        limit = min(
            limit, sum((spec.max_rows or limit) * spec.count for spec in recipe.stack.members)
        )
    held_out = [
        (members, subsample(test, limit // len(held_out) + 1, rule_seed))
        for members, test in held_out
    ]
    weights = _learn_weights(data, held_out) if recipe.learns_weights else None
    second = recipe.stack and _fit_second(recipe.stack, data, held_out, rule_seed)

    def with_rules(members: Sequence[Member]) -> Ensemble:
        fitted = []
        if weights is not None:
            fitted.append(rules.add("weighted", members, data.classes, weights))
        if second:
            fitted.append(rules.stack(members, second))
        return assemble(recipe, data, members, fitted)

    return with_rules


def assemble(
    recipe: Recipe, data: TrainingSet, members: Sequence[Member], fitted: Sequence[Rule] = ()
) -> Ensemble:
    """The members under every rule that needs no fitting, and the `fitted` ones."""
    every = rules.plain(members, data.classes)
    if recipe.weights:
        every["weighted"] = rules.add("weighted", members, data.classes, recipe.weights)
    every |= {rule.name: rule for rule in fitted}
    default = recipe.default_rule(data.classes > 0)
    return Ensemble(
        len(data.categories), data.classes, tuple(members), every, default, data.objective
    )


def _scored_rows(data: TrainingSet, held_out: Sequence[_Fold]) -> TrainingSet:
    """Each fold's held-out rows in turn, with the members' scores as their features."""
    scores = [
        run(concat(*(member.scores for member in members)), data.matrix[test])
        for members, test in held_out
    ]
    return data.part(np.concatenate([test for _, test in held_out]), np.vstack(scores))


def _fit_second(recipe: Recipe, data: TrainingSet, held_out: Sequence[_Fold], seed: int) -> Member:
    stacked = _scored_rows(data, held_out)
    if data.monotone:
        # Each member keeps the constraints, so a second model does if it rises with their scores.
        rising = (-1, 1) if data.classes else (1,)
        stacked = replace(stacked, monotone=rising * len(held_out[0][0]))
    second = fit_ensemble(
        recipe, stacked, np.arange(len(stacked)), seed, "Fitting the second model"
    )
    if len(second.members) == 1 and not recipe.stack:
        return second.members[0]
    return second.as_member("second", "ensemble")


def _learn_weights_greedily(data: TrainingSet, held_out: Sequence[_Fold]) -> Floats:
    """For any other loss: again and again, add the member that most improves the average."""
    held = _scored_rows(data, held_out)
    values = held.matrix.T
    counts = np.zeros(len(values))
    for size in range(1, _GREEDY_STEPS + 1):
        losses = row_losses((counts @ values + values) / size, held.targets, data.objective)
        counts[np.average(losses, axis=1, weights=held.weights).argmin()] += 1
    return counts / _GREEDY_STEPS


def _learn_weights(data: TrainingSet, held_out: Sequence[_Fold]) -> Floats:
    """The weights, at least 0 and adding up to 1, with the least held-out squared error."""
    if not data.objective.is_least_squares:
        return _learn_weights_greedily(data, held_out)
    count = len(held_out[0][0])
    products = np.zeros((count, count))
    for members, test in held_out:
        rule = rules.add("weighted", members, data.classes)
        assert rule.addends is not None
        scores = np.array(Program(rule.addends, len(data.categories))(data.matrix[test]))
        held = data.part(test)
        ideal = 2 * held.outputs - 1 if rule.output == "margin" else held.outputs
        errors = scores - ideal
        if held.weights is not None:
            errors *= np.sqrt(held.weights)[:, None]
        flat = errors.reshape(count, -1)
        products += flat @ flat.T
    # Minimising w'Pw with sum(w) = 1 has the direction of the least squares of [root(P); 1'] w
    # against (0, ..., 0, 1). The ridge spreads weight evenly over members that agree.
    products = products / (np.trace(products) / count or 1.0) + 1e-3 * np.eye(count)
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(count)])
    weights: Floats = nnls(system, np.eye(1, count + 1, count)[0], maxiter=30 * count)[0]
    return weights / float(weights.sum())
