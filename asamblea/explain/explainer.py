"""Chooses the method for one rule of a model, and turns its numbers into an `Explanation`."""

import math
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from ..answers import finite
from ..arrays import Floats, Ints
from ..ensemble import Ensemble, Prediction, PredictOptions
from ..errors import InputError
from ..io.table import Cells
from ..parallel import parallel_map
from ..schema.schema import Schema
from .exact import TreeShapley
from .explanation import ExplainOptions, Explanation, Method, Reason, Scale
from .sampled import SampledShapley

# A block of rows is short enough to stop, and its sums stay in the processor's cache.
_BLOCK_NANOSECONDS, _MOST_BLOCK_ROWS = 50e6, 64


class Explainer:
    def __init__(self, schema: Schema, ensemble: Ensemble, rule_name: str | None) -> None:
        rule = ensemble.rule(rule_name)
        self._schema, self._positive = schema, ensemble.objective.positive
        self._features = [kind.column.name for kind in schema.types]
        owners = [at for at, kind in enumerate(schema.types) for _ in kind.slots()]
        self._compute: TreeShapley | SampledShapley
        self._method: Method
        self._scale: Scale = "score" if ensemble.classes else "value"
        if exact := TreeShapley.of(rule.scores, owners):
            self._compute, self._method = exact, "exact"
            if exact.link and not ensemble.classes:
                self._scale = "log-value" if exact.link == "exp" else "log-odds"
            elif rule.probabilities is rule.scores:
                self._scale = "log-odds" if exact.link else "probability"
        elif schema.profile:
            program = ensemble.program([rule.probabilities or rule.scores])
            self._compute = SampledShapley(program, schema, owners, bool(rule.probabilities))
            self._method = "sampled"
            self._scale = "probability" if rule.probabilities else self._scale
        else:
            raise InputError(
                "this model cannot be explained, because it holds no summary of its rows. "
                "Train it again with this release, or import it again with some labelled rows",
                remedy="`asamblea import` takes those as --test FILE --target COL",
            )
        self._ensemble, self._calibrated = ensemble, None
        if self._scale == "score" and rule.probabilities:
            self._calibrated = PredictOptions(rule.name, probabilities=True)
        self._block = int(min(_MOST_BLOCK_ROWS, 1 + _BLOCK_NANOSECONDS / self.cost(ensemble.cost)))

    def cost(self, prediction: float) -> float:
        """Roughly the nanoseconds that one row takes, given those of its prediction."""
        return prediction * (2 if self._calibrated else 1) + self._compute.cost(prediction)

    def explain(
        self, matrix: Floats, rows: Any, answer: Prediction, options: ExplainOptions
    ) -> Explanation:
        """Explain the model's `answer` for these `rows`, which are encoded as `matrix`."""
        top, target = options.top, self._schema.target
        if top is not None and not (isinstance(top, Integral) and int(top) > 0):
            raise InputError(f"top must be a whole number from 1, not {top!r:.80}")
        outputs = self._outputs(answer, options.label)
        baseline, found = np.empty(len(matrix)), np.empty((len(matrix), len(self._features)))
        errors = np.empty_like(found) if self._method == "sampled" else None
        groups = [np.flatnonzero(outputs == output) for output in set(outputs.tolist())]
        size = self._block
        blocks = [group[at : at + size] for group in groups for at in range(0, len(group), size)]

        def explain_block(number: int) -> None:
            own = blocks[number]
            baseline[own], found[own], spread = self._compute(matrix[own], int(outputs[own[0]]))
            if errors is not None:
                errors[own] = spread

        if len(blocks) == 1:  # Here the engine can use the threads itself.
            explain_block(0)
        else:
            parallel_map(explain_block, range(len(blocks)))
        probability = None
        if self._calibrated:
            every = np.asarray(self._ensemble.answer(matrix, self._calibrated).probabilities)
            probability = every[np.arange(len(matrix)), outputs]
        return Explanation(
            self._method,
            self._scale,
            list(self._features),
            answer.predictions,
            target.decode(outputs) if target.classes else None,
            baseline + finite(found).sum(axis=1),
            probability,
            baseline,
            found,
            errors,
            None if top is None else self._reasons(rows, found, top),
        )

    def _outputs(self, answer: Prediction, label: Any) -> Ints:
        """Which of the model's outputs to explain in each row."""
        target = self._schema.target
        index = self._positive if target.classes else 0
        if label is None and len(target.classes) not in (0, 2):
            return np.asarray(answer.codes)
        if label is not None:
            if not target.classes:
                raise InputError("a regression model has no labels; leave `label` out")
            index = -1
            with suppress(ValueError):
                index = int(target.encode([label]).item())
            if index < 0:
                raise InputError(f"label must be one of {list(target.classes)}, not {label!r:.80}")
        return np.full(len(answer.predictions), index)

    def _reasons(self, rows: Any, contributions: Floats, top: int) -> list[list[Reason]]:
        strongest = np.argsort(-np.abs(contributions), axis=1, kind="stable")[:, :top]
        sizes = np.take_along_axis(contributions, strongest, axis=1).tolist()
        names, cells = self._features, [_listed(own) for own in self._schema.used_cells(rows)]
        return [
            [
                {"feature": names[at], "value": _plain(cells[at][row]), "contribution": size}
                for at, size in zip(features, sizes[row], strict=True)
            ]
            for row, features in enumerate(strongest.tolist())
        ]


def _listed(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        cells = cells.astype("datetime64[us]")  # Nanoseconds would be listed as integers.
    return list(cells.tolist())


def _plain(cell: Any) -> Any:
    """A cell as JSON can carry it."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    return cell if cell is None or isinstance(cell, int | str) else str(cell)
