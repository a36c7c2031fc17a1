"""From a table to the best ensemble that the time limit allows, and the recipe that refits it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from joblib import effective_n_jobs

from ...ensemble import Ensemble
from ...evaluation.wording import plural
from ..fitting import fit_rules
from ..held_out import Probe, Trained
from ..members import fit_members, plan_members
from ..options import Options
from ..problem import Problem
from ..pruning import milliseconds, tell_cost, tell_latency, too_slow
from ..recipe import MemberSpec, Recipe, check_task
from ..resampling import derive_seed
from ..workers import warm
from .budget import Budget
from .exploration import Exploration
from .limits import Limits
from .scoring import Nested, nest, nested_outcome, nested_outcomes
from .selection import Choice, Evidence, Load, choose
from .trials import Folds, Tried

TIME_LIMIT = 60.0
_BLEND = Recipe(members=(MemberSpec(kind="blend"),))


def search(problem: Problem, options: Options, started: float, dated: bool) -> Trained:
    """`started` is when the run's clock began. `dated` leaves time for a forward-in-time score."""
    check_task(_BLEND.model_copy(update={"rule": options.rule}), problem.classes)
    warm()  # on a first run the kernels compile, which must precede the sharing out of time
    folds = Folds(problem, options.seed)
    limit = options.time_limit or TIME_LIMIT
    budget = Budget(folds, limit, started, effective_n_jobs(None), dated)
    found = Exploration(folds, budget)
    found.run()
    return _conclude(found, options)


@dataclass(frozen=True)
class _Chooser:
    evidence: Evidence
    options: Options

    def final(self, load: Load) -> Choice:
        return self._choose(self.evidence, load)

    def nested(self, load: Load) -> Nested:
        return nest(self.evidence, lambda part: self._choose(part, load), self.options.seed)

    def _choose(self, evidence: Evidence, load: Load) -> Choice:
        rule, seed = self.options.rule, derive_seed(self.options.seed, "selection")
        return choose(evidence, load, None if rule is None else rule == "stack", seed)


def _conclude(found: Exploration, options: Options) -> Trained:
    folds, tried, problem = found.folds, found.tried, found.folds.problem
    evidence = found.evidence()
    chooser, limits = _Chooser(evidence, options), Limits(tried, problem, found.budget, options)
    choice, nested = chooser.final(limits.all), chooser.nested(limits.all)
    chosen = [tried[place] for place in choice.members]
    recipe = _write_recipe(choice, chosen, folds, options)
    ensemble, by_fold = _refit(recipe, chosen, folds)
    outcomes = nested_outcomes(folds, tried, evidence, nested, by_fold, ensemble)

    notes = [f"auto tried {plural(len(tried), 'member')} and kept {_describe(ensemble)}."]
    hurried = not choice.matches(chooser.final(limits.but_time))
    if found.skipped or found.sampled or hurried:
        notes.append(_tell_cut(found, hurried))
    if options.latency:
        taken = milliseconds(ensemble, problem.matrix)
        if taken > options.latency:
            raise too_slow(options.latency, taken)
        note = tell_latency(options.latency, taken, len(chosen))
        best = chooser.final(limits.but_latency)
        if not choice.matches(best):
            before = nested_outcome(evidence, chooser.nested(limits.but_latency)).predictions
            after = outcomes.rules[ensemble.default].predictions
            note += tell_cost(len(best.members), before, after, outcomes.targets, problem)
        notes.append(note)
    method = "out-of-fold" if problem.times is None else "forward in time"
    probes = (Probe(by_fold[-1], folds.held[-1]),)
    return Trained(recipe, ensemble, outcomes, f"{method}, nested selection", tuple(notes), probes)


def _write_recipe(
    choice: Choice, chosen: Sequence[Tried], folds: Folds, options: Options
) -> Recipe:
    specs = tuple(one.spec for one in chosen)
    if choice.stacked:
        return Recipe(members=specs, rule="stack", stack=_BLEND, folds=folds.count)
    weighted = zip(specs, choice.weights.tolist(), strict=True)
    specs = tuple(spec.model_copy(update={"weight": weight}) for spec, weight in weighted)
    return Recipe(members=specs, rule=options.rule or "weighted")


def _refit(
    recipe: Recipe, chosen: Sequence[Tried], folds: Folds
) -> tuple[Ensemble, list[Ensemble]]:
    """The recipe's ensemble on every row, and each fold's from the members already fitted."""
    problem, seed = folds.problem, folds.seed
    jobs = plan_members(recipe.members, problem, np.arange(len(problem)), seed)
    members = fit_members(problem, jobs, "Fitting the chosen members")
    pools = list(zip(*(one.members for one in chosen), strict=True))
    trials = [(pool, test) for pool, (_, test) in zip(pools, folds.splits, strict=True)]
    with_rules = fit_rules(recipe, problem, trials, seed)
    return with_rules(members), [with_rules(pool) for pool in pools]


def _describe(ensemble: Ensemble) -> str:
    rule, ids = ensemble.rule(), [member.id for member in ensemble.members]
    if rule.name == "weighted" and rule.weights is not None:
        return ", ".join(f"{id_} ({w:.0%})" for id_, w in zip(ids, rule.weights, strict=True))
    return f"{', '.join(ids)}, under the rule {rule.name}"


def _tell_cut(found: Exploration, hurried: bool) -> str:
    starting = found.budget.starting  # long on a first run, while the kernels compile
    cuts = [
        f"starting took {starting:.0f} s" if starting > found.budget.limit / 3 else "",
        f"no time for {', '.join(found.skipped)}" if found.skipped else "",
        f"only a sample of the rows for {', '.join(found.sampled)}" if found.sampled else "",
        "no time to refit the best choice" if hurried else "",
    ]
    return (
        f"The time limit of {found.budget.limit:g} s cut the search short "
        f"({'; '.join(filter(None, cuts))}). Another run may choose other members, and a longer "
        "--time-limit better ones. The recorded recipe retrains exactly."
    )
