"""What training learned about a model, as the report that is stored with it."""

from typing import Any

import numpy as np

from ..arrays import Ints
from ..ensemble import Ensemble
from ..errors import InputError
from ..evaluation import Evaluation, Outcomes, evaluate, observe
from ..evaluation.wording import NAMES, figure, plural, span
from .held_out import Trained, score_forward
from .importance import measure_importance
from .inference import Dataset
from .leaks import find_leaks
from .problem import Problem
from .reserved import Reserved
from .twins import find_twins

# Fewer later rows than this give a score that says nothing.
_FEWEST_DATED_ROWS = 50


def compile_report(
    trained: Trained, problem: Problem, dataset: Dataset, reserved: Reserved | None, seed: int
) -> dict[str, Any]:
    def judge(outcomes: Outcomes, ensemble: Ensemble, method: str, units: Ints) -> Evaluation:
        return evaluate(
            outcomes,
            ensemble,
            dataset.schema.target,
            method=method,
            groups=units if np.bincount(units).max() > 1 else None,
            metric="macro_recall" if problem.balanced else None,
        )

    notes = [*dataset.notes, *_row_notes(trained, problem, dataset), *trained.notes]
    if reserved:
        outcomes = observe(trained.ensemble, reserved.matrix, reserved.targets)
        evaluation = judge(outcomes, trained.ensemble, "test file", reserved.units)
        notes += reserved.notes
    else:
        evaluation = judge(trained.outcomes, trained.ensemble, trained.method, problem.units)
    report: dict[str, Any] = {"evaluation": evaluation.model_dump(mode="json")}

    cautions = []
    dates = dataset.dated
    if dates is not None and not reserved and len(dates) >= _FEWEST_DATED_ROWS:
        try:
            later = score_forward(trained.recipe, problem, dates, seed)
        except InputError:
            notes.append("The dates do not allow a forward-in-time score.")
        else:
            forward = judge(later.outcomes, later.ensemble, later.method, problem.units)
            report["forward"] = forward.model_dump(mode="json")
            cautions.append(_tell_forward(forward))

    names = [slot.column for slot in dataset.schema.slots]
    importance = measure_importance(problem, trained.probes, names, seed)
    leaks = find_leaks(problem, names, [names.index(entry["column"]) for entry in importance])
    if not problem.classes:
        # A smooth series follows from its date; the forward score tells what that is worth.
        dated = {column.name for column in dataset.schema.columns if column.kind == "date"}
        leaks = [leak for leak in leaks if not dated.intersection(leak)]
    cautions += [_tell_leak(leak) for leak in leaks]
    return report | {
        "importance": importance,
        "leaks": [list(leak) for leak in leaks],
        "notes": notes + cautions,
        "cautions": cautions,
    }


def _row_notes(trained: Trained, problem: Problem, dataset: Dataset) -> list[str]:
    notes = []
    twins = problem.units if dataset.groups is None else find_twins(problem.matrix, problem.targets)
    if copies := int(np.count_nonzero(np.bincount(twins)[twins] > 1)):
        whole = (problem.units[twins] == problem.units).all()
        treatment = (
            "twins are sampled, folded and counted as one group"
            if whole
            else "they link too many groups to be kept together, so only groups are"
        )
        notes.append(f"{plural(copies, 'row')} have an identical twin; {treatment}.")
    caps = {spec.row_limit for spec in trained.recipe.members}
    if capped := [cap for cap in caps if cap and cap < len(problem)]:
        notes.append(
            f"To stay quick, some members are fitted on a sample of {min(capped):,} rows; "
            "max_rows in a recipe file changes that."
        )
    return notes


def _tell_forward(forward: Evaluation) -> str:
    metric = forward.metric
    interval = forward.intervals[metric]
    return (
        f"The rows are dated. Fitted on the earlier ones and scored on the latest "
        f"{forward.rows.scored:,} ({forward.method}), {NAMES[metric]} is "
        f"{figure(forward.metrics[metric])}"
        + (f", 95% interval {span(interval)}" if interval else "")
        + ". To predict later dates, trust this score, and train with --time."
    )


def _tell_leak(columns: tuple[str, ...]) -> str:
    names = " and ".join(map(repr, columns))
    subject = f"column {names} gives" if len(columns) == 1 else f"columns {names} together give"
    return (
        f"Possible leak: {subject} the target away. The scores hold only if "
        f"{'it is' if len(columns) == 1 else 'both are'} known when you predict; "
        "if not, use --drop"
        + (", or --group if it tells whose row it is." if len(columns) == 1 else ".")
    )
