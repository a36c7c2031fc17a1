"""Rough seconds for one member on one core. The budget corrects them by what it measures."""

import math
from dataclasses import dataclass
from typing import Any

from ..kinds import KINDS
from ..learners.network import schedule
from ..preparation import FEW_CATEGORIES
from ..problem import Problem
from ..recipe import MemberSpec


@dataclass(frozen=True)
class Costs:
    problem: Problem

    def fitting(self, spec: MemberSpec, rows: int) -> float:
        rows, settings = rows_used(spec, rows), self._settings(spec)
        slots, dense, outputs = self._sizes(settings)
        match spec.kind:
            case "forest" | "extra-trees":
                split = 1.5e-7 * slots * settings["max_features"] + 3e-8 * outputs
                own = settings["n_estimators"] * (1e-3 + rows * (8e-7 + split))
            case "boosting":
                leaves = min(settings["max_leaf_nodes"], rows / settings["min_samples_leaf"])
                tree = 6e-4 + leaves * (8e-5 + 1e-6 * slots)
                tree += rows * (4e-8 + 1e-9 * slots) * math.log2(leaves + 1)
                own = settings["max_iter"] * outputs * tree + 2e-7 * rows * slots
            case "network":
                batch, steps = schedule(rows, settings["epochs"])
                width = settings["width"]
                size = width * (dense + width * (settings["depth"] - 1) + outputs)
                own = steps * (8e-5 + size * (1e-9 + 8e-11 * batch))
            case "gaussian-process":
                vectors = min(rows, settings["vectors"])
                lengths = (0.8 + 0.003 * dense) * min(1.0, rows / 800) ** 2
                own = lengths + rows * vectors * (1e-8 + 3e-11 * (vectors + 2 * dense))
            case "svm" | "soft-svm":
                own = rows**2 * (2e-8 + 5e-10 * dense)
            case "splines":
                own = rows * (dense * (5e-8 + 5e-9 * outputs) + 7e-7 * outputs)
            case _:
                own = 0.0
        return float(0.03 + rows * (3e-8 * dense + 3e-7 * outputs) + own)

    def answering(self, spec: MemberSpec, rows: int) -> float:
        """For one row of a batch, when the member was fitted on `rows`."""
        rows, settings = rows_used(spec, rows), self._settings(spec)
        _, dense, outputs = self._sizes(settings)
        if spec.kind in ("knn", "svm", "soft-svm", "gaussian-process"):
            return float(min(rows, settings.get("vectors", rows)) * (dense + outputs + 20) * 1e-10)
        if spec.kind == "boosting":
            return float(settings["max_iter"] * outputs * 1e-8)
        return 5e-6

    def _settings(self, spec: MemberSpec) -> dict[str, Any]:
        estimator = KINDS[spec.kind].build(self.problem.classes > 0, spec.params, 0)
        return dict(estimator.get_params())

    def _sizes(self, settings: dict[str, Any]) -> tuple[int, int, int]:
        """The columns that a tree reads and that a dense member does, and the outputs."""
        categories, classes = self.problem.categories, self.problem.classes
        ramps = min(1024, settings.get("ramps", 0) * categories.count(0))
        dense = sum(min(max(count, 1), FEW_CATEGORIES) for count in categories) + ramps
        return len(categories), dense, classes if classes > 2 else 1


def rows_used(spec: MemberSpec, rows: int) -> int:
    return min(rows, spec.row_limit or rows)
