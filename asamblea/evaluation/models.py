"""Evaluations of a finished model: on new rows, or as measured at training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..ensemble import PREDICT, Question, apply_threshold
from ..errors import InputError
from ..model import Model
from ..schema import fingerprint
from .diversity import pair_sums
from .groups import trained_groups
from .growth import grow
from .observation import observe
from .outcomes import Outcomes
from .results import Evaluation
from .summary import evaluate
from .wording import plural

_FLATTERED = "The model was trained on this table, so these scores flatter it."


@dataclass(frozen=True)
class Trial:
    """A model's evaluation on a table, with the outcomes that a comparison needs."""

    name: str
    evaluation: Evaluation
    outcomes: Outcomes


def evaluate_model(
    model: Model,
    matrix: Floats,
    targets: Floats,
    question: Question = PREDICT,
    *,
    warnings: Sequence[str] = (),
    rows: Any = None,
) -> Evaluation:
    """Score a model on encoded rows and targets.

    `warnings` are those of their decoding, and `rows`, as they were given, may name their groups.
    """
    groups = None if rows is None else trained_groups(model, rows)
    return run_trial(model, matrix, targets, question, warnings=warnings, groups=groups).evaluation


def run_trial(
    model: Model,
    matrix: Floats,
    targets: Floats,
    question: Question = PREDICT,
    *,
    warnings: Sequence[str] = (),
    groups: Array | None = None,
) -> Trial:
    if len(matrix) != len(targets):
        raise InputError(
            f"got {plural(len(matrix), 'row')} and {plural(len(targets), 'target')}: "
            "give one target for each row"
        )
    ensemble, question = model.ensemble, model.resolve(question)
    rule = ensemble.answer(matrix[:0], question).rule  # refuses what /predict would refuse
    outcomes = observe(ensemble, matrix, targets)
    outcome = outcomes.rules[rule]
    if question.threshold is not None and outcome.probabilities is not None:
        predictions = apply_threshold(outcome.probabilities, question).astype(np.float64)
        rules = outcomes.rules | {rule: replace(outcome, predictions=predictions)}
        outcomes = replace(outcomes, rules=rules)
    evaluation = evaluate(
        outcomes,
        ensemble,
        model.schema.target,
        method="supplied rows",
        rule=rule,
        groups=groups,
        metric=model.report.get("evaluation", {}).get("metric"),
        positive=question.positive,
        threshold=question.threshold,
    )
    evaluation.warnings[:0] = warnings
    if fingerprint(matrix, targets) == model.provenance.get("fingerprint"):
        evaluation.warnings.insert(0, _FLATTERED)
    return Trial(f"{model.name}:{model.version}", evaluation, outcomes)


def stored_evaluation(model: Model) -> Evaluation:
    """The evaluation on held-out rows kept with the model, with training's cautions on it."""
    if "evaluation" not in model.report:
        raise InputError(
            "this model has no held-out evaluation: train it on more rows, "
            "or import it with --test FILE --target COL"
        )
    evaluation = Evaluation.model_validate(model.report["evaluation"])
    evaluation.warnings[:0] = model.report.get("cautions", [])
    return evaluation


def warm() -> None:
    """Load every kernel of the evaluation, so that no request waits for that."""
    one = np.zeros((1, 1))
    for addends, classes in ((one, 0), (None, 2)):
        grow(addends, one, np.ones(1), one == 0, one[0], classes)
        pair_sums(one, one[0], classes)
