"""What an evaluation holds: the body of `/evaluate`, and the figures of every summary and report.

It holds counts and averages only, never a row, so that it can be shown to whoever may predict.
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from ..errors import InputError
from .notebook import html_view


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Number = Annotated[float | None, AfterValidator(_finite)]
Metrics = dict[str, Number]
Interval = tuple[Number, Number]
Label = bool | int | float | str


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class RowCounts(_Result):
    scored: int
    skipped: int = Field(description="Left out because they have no target.")
    excluded: int = Field(description="Left out because every member was fitted on them.")
    unseen: int = Field(description="Scored as errors, because the model does not know the label.")
    groups: int | None = Field(description="Groups among the scored rows, where rows are grouped.")


class Verdict(_Result):
    """The headline metric against a constant and against the best member."""

    beats_baseline: bool | None = Field(description="True only if the gain is beyond chance.")
    best_member: str | None = Field(description="Chosen on rows that the comparison leaves out.")
    beats_best_member: bool | None = Field(description="True only if the gain is beyond chance.")
    sentences: list[str]


class MemberResult(_Result):
    id: str
    kind: str
    weight: Number = Field(description="Its share of the rule; null in a stack.")
    rows: int
    metrics: Metrics


class SizePoint(_Result):
    """The ensemble of the first `size` members."""

    size: int
    rows: int
    metrics: Metrics
    bound: Number = Field(
        description="Two classes: the accuracy of as many independent voters as vote on a row."
    )


class Diversity(_Result):
    measure: Literal["agreement", "error_correlation"]
    mean: Number = Field(description="Over the pairs in `pairwise`.")
    members: list[str] = Field(description="Those in `pairwise`: at most 50, evenly spaced.")
    pairwise: list[list[float | None]]  # too many for `Number` to check each


class Decomposition(_Result):
    """`member_error` = `ensemble_error` + `spread`, in squared units or as Brier scores."""

    rule: str
    member_error: Number
    ensemble_error: Number
    spread: Number


class ClassResult(_Result):
    label: Label
    rows: int
    recall: Number
    precision: Number


class CalibrationBin(_Result):
    rows: int
    predicted: Number
    observed: Number


class ResidualBand(_Result):
    """Rows with similar predictions, and the 10th and 90th percentile of their residuals."""

    rows: int
    predicted: Number
    mean: Number
    low: Number
    high: Number


class Residuals(_Result):
    """Target minus prediction. The outer bins of the histogram also count what lies beyond."""

    mean: Number
    edges: list[Number]
    counts: list[int]
    bands: list[ResidualBand]


class Coverage(_Result):
    level: float
    measured: Number
    size: Number = Field(description="The mean width of an interval, or labels in a set.")


class ThresholdPoint(_Result):
    """A point of the ROC and precision-recall curves. Rates are weighted, and counts are rows."""

    threshold: float = Field(description="`positive` is predicted from this probability up.")
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    recall: Number
    precision: Number
    false_positive_rate: Number


class Segment(_Result):
    value: str | None = Field(description="Of the column `by`; null for the rows without one.")
    rows: int
    metrics: Metrics
    intervals: dict[str, Interval | None]


class Evaluation(_Result):
    """Scores of one ensemble on labelled rows. What is undefined or does not apply is null.

    Attributes:
        task, target, classes: What the model predicts.
        method, rows: Where the rows came from, and how many were scored or left out.
        rule, threshold, positive: How the members' answers became predictions.
        metrics, intervals: Each metric's value and 95% interval, such as `metrics["rmse"]`.
        baseline: The same metrics for the best constant answer.
        metric, verdict: The headline metric, and whether it beats the constant and every member.
        quantile: The quantile that the model predicts, if it was trained for one.
        rules, members: The metrics under each rule, and of each member alone.
        size_curve: The metrics of the first 1, 2, 3... members.
        diversity, decomposition: How alike the members are, and what averaging them gains.
        confusion, per_class, calibration: For classification, where the errors are.
        curves: For two classes, the counts and rates at each threshold.
        by, segments: If asked for, the metrics for each value of that column.
        residuals: For regression, where the errors are.
        coverage: How often intervals or label sets held the truth.
        warnings: What to know before trusting the figures.
    """

    task: Literal["classification", "regression"]
    target: str
    classes: list[Label] | None
    method: str = Field(description="Where the rows came from.")
    rule: str
    threshold: float | None
    positive: Label | None = Field(description="Two classes: the one that is looked for.")
    rows: RowCounts
    metric: str = Field(description="The key in `metrics` that the verdict judges by.")
    quantile: float | None = Field(None, description="The one predicted, for `quantile_loss`.")
    metrics: Metrics
    intervals: dict[str, Interval | None] = Field(description="95% confidence, for `metrics`.")
    baseline: Metrics = Field(description="Always answering the same: the best constant.")
    verdict: Verdict
    rules: dict[str, Metrics]
    members: list[MemberResult]
    size_curve: list[SizePoint] | None
    diversity: Diversity | None
    decomposition: Decomposition | None
    confusion: list[list[int]] | None = Field(description="Actual by predicted, as `classes`.")
    per_class: list[ClassResult] | None
    calibration: list[CalibrationBin] | None = Field(
        description="For the positive class of two; otherwise for the likeliest class."
    )
    curves: list[ThresholdPoint] | None = Field(None, description="From the highest threshold.")
    by: str | None = None
    segments: list[Segment] | None = Field(None, description="The largest first.")
    residuals: Residuals | None
    coverage: list[Coverage] | None
    warnings: list[str]

    @model_validator(mode="after")
    def _check_metric(self) -> Self:
        if self.metric not in self.metrics:
            raise ValueError(f"the headline metric {self.metric!r:.80} is not among the metrics")
        return self

    @property
    def decision(self) -> str:
        return "" if self.positive is None else describe_decision(self.positive, self.threshold)

    def __repr__(self) -> str:
        score = f"{self.metric} {self.metrics[self.metric]}"
        return f"<Evaluation of {self.target!r} on {self.rows.scored:,} rows: {score}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        key, ends = self.metric, ("95% from", "to")
        scores = [
            (name, value, *(self.intervals[name] or (None, None)), self.baseline.get(name))
            for name, value in self.metrics.items()
            if value is not None
        ]
        segments = [
            (one.value, one.rows, one.metrics[key], *(one.intervals[key] or (None, None)))
            for one in self.segments or ()
        ]
        return html_view(
            f"Scores for {self.target!r} on {self.rows.scored:,} rows ({self.method})",
            [*self.verdict.sentences, self.decision, *self.warnings],
            {("", "score", *ends, "constant"): scores, (self.by, "rows", key, *ends): segments},
        )


def describe_decision(positive: Label, threshold: float | None) -> str:
    when = (
        "when it is the likelier" if threshold is None else f"from a probability of {threshold:g}"
    )
    return f"The positive class is {positive!r}, predicted {when}."


class Difference(_Result):
    """One model's metrics minus another's, on the same rows."""

    model: str
    reference: str
    rows: int
    metric: str
    metrics: Metrics
    intervals: dict[str, Interval | None]
    verdict: str


class Importance(_Result):
    """How much a metric worsens when a column is shuffled."""

    column: str
    mean: float
    sd: float  # the standard error of that mean
    metric: str | None = None  # None stands for the headline metric


class Report(_Result):
    """What training or an import found. It is stored, and shown as `model.report`, as a dict."""

    evaluation: Evaluation | None = None
    forward: Evaluation | None = None  # for dated rows: fitted on the early, scored on the late
    importance: list[Importance] = []  # the largest first
    leaks: list[list[str]] = []  # columns, or pairs of them, that give the target away
    notes: list[str] = []
    cautions: list[str] = []  # the notes that cast doubt on the scores
    routine: list[str] = []  # the notes that only tell how the members were fitted

    @field_validator("evaluation")
    @classmethod
    def _refuse_null(cls, evaluation: Evaluation | None) -> Evaluation:
        """Readers of the stored dict take the presence of this key to mean that it has scores."""
        if evaluation is None:
            raise ValueError("an evaluation is either left out or complete, never null")
        return evaluation

    def as_dict(self) -> dict[str, Any]:
        """The stored form, which has no key for what was not measured."""
        return {key: part for key, part in self.model_dump(mode="json").items() if part is not None}

    def held_out(self) -> Evaluation:
        """The evaluation, with the cautions first among its warnings."""
        if self.evaluation is None:
            raise InputError(
                "this model has no held-out evaluation",
                remedy="train it on more rows, or import it with --test FILE --target COL",
            )
        warnings = [*self.cautions, *self.evaluation.warnings]
        return self.evaluation.model_copy(update={"warnings": warnings})
