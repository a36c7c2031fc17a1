"""What training learned about a model, as the report that is stored with it."""

from typing import Any

import numpy as np

from ...arrays import Ints
from ...ensemble import Ensemble
from ...errors import InputError
from ...evaluation.collect import HeldOutPredictions, collect_predictions
from ...evaluation.evaluate import evaluate
from ...evaluation.formatting import format_score, plural
from ...evaluation.metrics import METRICS
from ...evaluation.results import Evaluation, Report
from ..calibration.intervals import calibrate
from ..data.duplicates import find_duplicates
from ..data.prepare import PreparedTable, TestSet
from ..data.training_set import TrainingSet
from ..fit.cross_validation import Trained, score_forward
from ..options import TrainOptions
from .importance import measure_importance
from .leakage import find_leaks

# Fewer later rows than this give a score that says nothing.
_FEWEST_DATED_ROWS = 50


def compile_report(
    trained: Trained,
    data: TrainingSet,
    prepared: PreparedTable,
    test_set: TestSet | None,
    options: TrainOptions,
) -> dict[str, Any]:
    seed, objective = options.seed, trained.ensemble.objective

    def judge(
        collected: HeldOutPredictions, ensemble: Ensemble, method: str, groups: Ints
    ) -> Evaluation:
        return evaluate(
            collected,
            ensemble,
            prepared.schema.target,
            method=method,
            objective=objective,
            groups=groups if np.bincount(groups).max() > 1 else None,
        )

    routine = [*_row_notes(trained, data, prepared), *trained.notes]
    notes = [*prepared.notes, *routine]
    if test_set:
        collected = collect_predictions(
            trained.ensemble, test_set.matrix, test_set.targets, sample_weight=test_set.weights
        )
        evaluation = judge(collected, trained.ensemble, "test file", test_set.groups)
        notes += test_set.notes
    else:
        evaluation = judge(trained.held_out, trained.ensemble, trained.method, data.groups)

    notes += _threshold_advice(evaluation, data)

    # Cautions reach HTTP callers, so the advice that names an option goes into the notes.
    cautions, forward = [], None
    dates = prepared.dates
    if dates is not None and not test_set and len(dates) >= _FEWEST_DATED_ROWS:
        try:
            later = score_forward(trained.recipe, data, dates, seed)
        except InputError:
            notes.append("The dates do not allow a forward-in-time score.")
        else:
            ensemble, held_out = later.ensemble, later.held_out
            if objective.threshold is not None:
                ensemble, held_out = calibrate(ensemble, data, held_out, seed)
            forward = judge(held_out, ensemble, later.method, data.groups)
            cautions.append(_forward_caution(forward))
            notes.append("For a model that is to predict later dates, train with --time.")

    names, rule = data.names, trained.ensemble.rule()
    importance = measure_importance(data, trained.importance_samples, rule, seed, options.metric)
    leaks = find_leaks(data, names, [names.index(entry.column) for entry in importance])
    if not data.classes:
        # A date predicts a smooth series without being a leak. The forward score covers that case.
        dated = {column.name for column in prepared.schema.columns if column.kind == "date"}
        leaks = [leak for leak in leaks if not dated.intersection(leak)]
    cautions += [_leak_caution(leak) for leak in leaks]
    if leaks:
        notes.append(
            "A column may leak the target. --drop leaves it out; "
            "--group holds rows out by it, if it tells whose row it is."
        )
    return Report(
        evaluation=evaluation,
        forward=forward,
        importance=importance,
        leaks=[list(leak) for leak in leaks],
        notes=notes + cautions,
        cautions=cautions,
        routine=routine,
    ).as_dict()


def _threshold_advice(evaluation: Evaluation, data: TrainingSet) -> list[str]:
    """For a model that ranks a rare positive class well, but seldom finds it the likelier."""
    points, area = evaluation.curves, evaluation.intervals.get("roc_auc")
    if not (points and area and evaluation.per_class) or evaluation.threshold is not None:
        return []
    recall = evaluation.per_class[data.objective.positive].recall or 0
    share = np.average(data.labels == data.objective.positive, weights=data.weights)
    # At the class's own share, a threshold gives the best mean of the two recalls.
    point = min(points, key=lambda point: abs(point.threshold - share))
    if (area[0] or 0) <= 0.5 or recall >= min(0.5, point.recall or 0) or not point.threshold:
        return []
    return [
        f"It finds {recall:.0%} of the rows of {evaluation.positive!r}. With --threshold "
        f"{point.threshold:g} it would find {point.recall:.0%}, and {point.precision:.0%} of its "
        "alarms would be right. --cost-ratio sets the threshold from what a miss costs. "
        "Neither changes the probabilities."
    ]


def _row_notes(trained: Trained, data: TrainingSet, prepared: PreparedTable) -> list[str]:
    notes = []
    duplicates = (
        data.groups if prepared.group_codes is None else find_duplicates(data.matrix, data.targets)
    )
    if copies := int(np.count_nonzero(np.bincount(duplicates)[duplicates] > 1)):
        whole = (data.groups[duplicates] == data.groups).all()
        treatment = (
            "duplicates are sampled, folded and counted as one group"
            if whole
            else "they link too many groups to be kept together, so only groups are"
        )
        notes.append(f"{plural(copies, 'row')} have an exact duplicate; {treatment}.")
    caps = {spec.row_limit for spec in trained.recipe.members}
    if capped := [cap for cap in caps if cap and cap < len(data)]:
        notes.append(
            f"To stay quick, some members are fitted on a sample of {min(capped):,} rows; "
            "a recipe file's max_rows sets that, or for auto the time limit."
        )
    return notes


def _forward_caution(forward: Evaluation) -> str:
    return (
        f"The rows are dated. Fitted on the earlier ones and scored on the latest "
        f"{forward.rows.scored:,} ({forward.method}), {METRICS[forward.metric].title} is "
        f"{format_score(forward)}. To predict later dates, trust this score."
    )


def _leak_caution(columns: tuple[str, ...]) -> str:
    names = " and ".join(map(repr, columns))
    subject = f"column {names} gives" if len(columns) == 1 else f"columns {names} together give"
    return (
        f"Possible leak: {subject} the target away. The scores hold only if "
        f"{'it is' if len(columns) == 1 else 'both are'} known when you predict; "
        f"if not, train without {'it' if len(columns) == 1 else 'them'}."
    )
