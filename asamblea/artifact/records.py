"""The parts of a manifest's report and provenance that the runtime reads. The rest is free."""

from typing import Any

from pydantic import BaseModel

from ..evaluation import Evaluation


class _Importance(BaseModel):
    column: str
    mean: float
    sd: float


class _Report(BaseModel):
    notes: list[str] = []
    cautions: list[str] = []
    importance: list[_Importance] = []


class _EvaluatedReport(_Report):
    evaluation: Evaluation


class _Options(BaseModel):
    group: str | None = None


class _Provenance(BaseModel):
    options: _Options = _Options()


def check_report(report: dict[str, Any]) -> dict[str, Any]:
    (_EvaluatedReport if "evaluation" in report else _Report).model_validate(report)
    return report


def check_provenance(provenance: dict[str, Any]) -> dict[str, Any]:
    _Provenance.model_validate(provenance)
    return provenance
