"""The checks that a model must pass before it is stored or served.

Kernels check no bounds, so every node is validated here. Probes, a few invented rows that are
stored with their answers, then show that this machine computes what the training machine did.
"""

import numpy as np

from ..arrays import Array, Floats
from ..conformal import Conformal
from ..engine import Node
from ..engine.planner import Plan
from ..ensemble import Ensemble
from ..errors import ArtifactError, InputError
from ..evaluation.metrics import METRICS
from ..schema.schema import Schema

_PROBES = 4
_TOLERANCE = 1e-6  # processors with and without fused multiply-add round differently


def check_structure(schema: Schema, ensemble: Ensemble) -> None:
    """Every node is valid for its inputs, and gives as many columns as its role needs."""
    _check_task(schema, ensemble)
    outputs, size = max(ensemble.classes, 1), len(ensemble.members)
    roles: list[tuple[Node | None, int]] = []
    for member in ensemble.members:
        roles += [(member.scores, outputs), (member.vote, 1)]
    for rule in ensemble.rules.values():
        roles += [(rule.scores, outputs), (rule.choice, 1), (rule.probabilities, outputs)]
        roles += [(addend, outputs) for addend in rule.addends or ()]
        roles.append((rule.conformal.difficulty if rule.conformal else None, 1))
        if rule.addends is not None and (len(rule.addends) != size or rule.weights is None):
            raise ArtifactError(f"rule {rule.name!r} lacks a term for each member")
        if rule.weights is not None and rule.weights.shape != (size,):
            raise ArtifactError(f"rule {rule.name!r} lacks a weight for each member")
        if rule.conformal and not _residuals_fit(rule.conformal, ensemble.classes):
            raise ArtifactError(f"the residuals of rule {rule.name!r} have the wrong shape")
    plan = Plan(ensemble.width)
    try:
        for node, width in roles:
            if node is not None:
                node.require(len(plan.add(node, plan.input)) == width, f"its width is not {width}")
    except RecursionError as error:
        raise ArtifactError("the model is nested too deeply") from error


def _residuals_fit(conformal: Conformal, classes: int) -> bool:
    residuals, rows = conformal.residuals, conformal.class_rows
    if rows is None or residuals.ndim != 1:
        return residuals.ndim == 1
    counts = rows.dtype == np.int64 and rows.shape == (classes,) and bool((rows >= 0).all())
    return counts and sum(rows.tolist()) <= len(residuals)


def _check_task(schema: Schema, ensemble: Ensemble) -> None:
    """Rules must fit the task, because evaluation uses a predicted class as an unchecked index."""
    task = schema.target.task
    if bool(ensemble.classes) != (task == "classification"):
        raise ArtifactError(f"it is for {task}, and has {ensemble.classes} labels")
    objective = ensemble.objective
    metrics = [None, *(name for name, metric in METRICS.items() if metric.task == task)]
    if objective.metric not in metrics or objective.positive not in (0, 1):
        raise ArtifactError(f"it is for {task}, and was trained for {objective!r:.120}")
    if objective.threshold is not None and not (
        ensemble.classes == 2 and 0 <= objective.threshold <= 1
    ):
        raise ArtifactError(
            f"it has {ensemble.classes} labels and the threshold {objective.threshold}"
        )
    for rule in ensemble.rules.values():
        if (rule.output == "value") != (task == "regression"):
            raise ArtifactError(f"it is for {task}, and rule {rule.name!r} gives a {rule.output}")
        if task == "regression" and (rule.choice or rule.calibration):
            raise ArtifactError(f"it is for {task}, and rule {rule.name!r} chooses a class")


def make_probes(schema: Schema, ensemble: Ensemble) -> list[Array]:
    """Invented inputs, scattered around the schema's example, followed by their answers."""
    random = np.random.default_rng(0)
    centre = np.nan_to_num(schema.encode([schema.example()]).matrix)
    noise = (np.abs(centre) + 1) / 2 * random.normal(size=(_PROBES, schema.width))
    for inputs in (centre + noise, centre + np.abs(noise)):  # A logarithm refuses low values.
        for place, slot in enumerate(schema.slots):
            if slot.categories:
                inputs[:, place] = random.integers(slot.categories, size=_PROBES)
        if answers := _answers(ensemble, inputs):
            break
    return [inputs, *answers]


def check_probes(ensemble: Ensemble, probes: list[Array]) -> None:
    inputs, *stored = probes
    if inputs.shape != (_PROBES, ensemble.width):
        raise ArtifactError("its probe inputs have the wrong shape")
    found = _answers(ensemble, inputs)
    if len(found) != len(stored) or not all(
        new.shape == old.shape and np.allclose(new, old, _TOLERANCE, _TOLERANCE, equal_nan=True)
        for new, old in zip(found, stored, strict=True)
    ):
        raise ArtifactError("it no longer gives its stored answers to its probe inputs")


def _answers(ensemble: Ensemble, inputs: Floats) -> list[Floats]:
    """Each rule's probabilities or scores, and then the votes; or nothing, if a row is refused."""
    nodes = [rule.probabilities or rule.scores for rule in ensemble.rules.values()]
    try:
        return [ensemble.run([node], inputs)[0] for node in (*nodes, ensemble.votes)]
    except InputError:
        return []
