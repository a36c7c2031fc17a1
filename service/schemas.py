"""The bodies of the service's own routes, from which the OpenAPI document is made.

Options are validated by these pydantic models, and instances by the model's schema, which can name
the row and feature. Responses are typed dicts: a route builds one, mypy checks it against the
fields declared here, and nothing is validated or copied while serving.
"""

from typing import Annotated, Any, ClassVar, NotRequired

from orjson import Fragment
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, JsonValue
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from ..arrays import Array
from ..evaluation.results import Evaluation, Label
from ..explain.explanation import Method, Reason, Scale
from ..monitoring.drift import Drift
from ..schema.columns import ColumnKind
from ..schema.schema import Task

_Cell = Label | None


def _json(shape: Any, about: str = "") -> GetPydanticSchema:
    """Document a field by the JSON that it is written as, whatever holds it in memory."""
    return GetPydanticSchema(
        lambda _, handler: handler.generate_schema(shape),
        lambda schema, handler: handler(schema) | ({"description": about} if about else {}),
    )


class ModelChoice(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str | None = Field(None, description="`NAME`, or `NAME:3` to pin a version.")


class Parameters(ModelChoice):
    votes: ClassVar[bool] = False  # whether the route needs the members' votes

    rule: str | None = Field(None, description="How votes combine; `/models` lists the valid ones.")


class DecisionParameters(Parameters):
    threshold: float | None = Field(
        None, ge=0, le=1, description="Two classes: predict `positive` from this probability up."
    )
    positive: Label | None = Field(
        None, description="The label looked for, if not the model's own."
    )


class EvaluateParameters(DecisionParameters):
    by: str | None = Field(None, description="A column: each of its values, up to 100, is scored.")


class PredictParameters(DecisionParameters):
    probabilities: bool = Field(False, description="Also give each class's probability.")
    coverage: float | None = Field(
        None, gt=0, lt=1, description="Also give intervals or label sets that are right this often."
    )


class MembersParameters(Parameters):
    votes: ClassVar[bool] = True

    scores: bool = Field(False, description="Also give each member's scores.")


class ExplainParameters(Parameters):
    label: Label | None = Field(
        None, description="The class to explain: by default the positive or the predicted one."
    )
    top: int | None = Field(None, ge=1, description="Also list this many reasons for each row.")


class _Instances(BaseModel):
    instances: list[dict[str, JsonValue] | list[_Cell]] = Field(
        description="Objects keyed by feature, or lists in the order of `features`. "
        "`null` is a missing value."
    )


class PredictRequest(_Instances, PredictParameters):
    ids: list[str | int] | None = Field(
        None, description="A name for each instance. They are echoed, and logged."
    )


class MembersRequest(_Instances, MembersParameters):
    pass


class ExplainRequest(_Instances, ExplainParameters):
    pass


class EvaluateRequest(_Instances, EvaluateParameters):
    targets: list[_Cell] = Field(description="The right answers. A row with `null` is skipped.")


class _Named(TypedDict):
    model: Annotated[str | None, _json(str)]
    version: Annotated[int | None, _json(int)]


class _Scored(_Named):
    rule: str
    predictions: Annotated[Array, _json(list[Label])]
    warnings: list[str]


class PredictResponse(_Scored, total=False):
    ids: Annotated[Any, _json(list[str | int], "As the request gave them.")]
    classes: Annotated[Any, _json(list[Label], "The columns of `probabilities`.")]
    probabilities: Annotated[Array, _json(list[list[float]], "Row by class.")]
    intervals: Annotated[Array, _json(list[list[float]], "Regression: row by 2 ends.")]
    sets: Annotated[Any, _json(list[list[Label]], "Classification, by row.")]


class ExplainResponse(_Scored):
    method: Method
    scale: Annotated[Scale, Field(description="What `output` is.")]
    features: list[str]
    labels: Annotated[Array | None, _json(list[Label] | None, "The class explained in each row.")]
    output: Annotated[Array, _json(list[float], "Each row's baseline plus its contributions.")]
    probability: Annotated[Array | None, _json(list[float] | None, "The label's, beside a score.")]
    baseline: Annotated[Array, _json(list[float])]
    contributions: Annotated[Array, _json(list[list[float]], "Row by feature.")]
    standard_errors: Annotated[Array | None, _json(list[list[float]] | None, "Null if exact.")]
    reasons: Annotated[list[list[Reason]] | None, Field(description="With `top`: strongest first.")]


class MemberSummary(TypedDict):
    id: str
    kind: str
    output: Annotated[str, Field(description="Its scores: `probability`, `margin` or `value`.")]
    weight: Annotated[float | None, Field(description="Its share of the rule; null in a stack.")]


_AGREEMENT = "Classification: the share of votes that match the prediction."
_SPREAD = "Regression: the votes' standard deviation. It is not an interval."
_SCORES = "Row by member by class, or by 1 for regression."


class Votes(_Scored):
    members: Annotated[Fragment, _json(list[MemberSummary])]
    votes: Annotated[Array | None, _json(list[list[Label]], "Row by member.")]
    agreement: NotRequired[Annotated[Array, _json(list[float], _AGREEMENT)]]
    spread: NotRequired[Annotated[Array, _json(list[float], _SPREAD)]]
    classes: NotRequired[Annotated[Any, _json(list[Label] | None, "The last axis of `scores`.")]]
    scores: NotRequired[Annotated[Array, _json(list[list[list[float]]], _SCORES)]]


class MemberDetail(MemberSummary):
    parameters: dict[str, JsonValue]
    metrics: Annotated[dict[str, float | None] | None, Field(description="On held-out rows.")]


class Members(_Named):
    rule: str
    members: list[MemberDetail]


class ModelEvaluation(Evaluation):
    model: str
    version: int


class ModelDrift(Drift):
    model: str
    version: int
    seconds: float = Field(description="The length of the window that `rows` were predicted in.")


class Feature(TypedDict):
    name: str
    kind: ColumnKind
    categories: Annotated[Any, _json(list[Label] | None)]
    required: Annotated[bool, Field(description="Whether `null` is refused.")]
    decimal: Annotated[str | None, Field(description="The mark of a number that is sent as text.")]
    spellings: Annotated[Any, _json(list[str] | None, "The training table's false and true.")]


class Example(TypedDict):
    model: str
    instances: Annotated[Any, _json(list[dict[str, _Cell]])]


_POSITIONAL = "The features' names are made up, so a table with others is read in order."


class ModelDescription(_Named):
    versions: list[int]
    task: Task
    target: str
    features: Annotated[list[Feature], Field(description="In the order of a list instance.")]
    positional: Annotated[bool, Field(description=_POSITIONAL)]
    classes: Annotated[Any, _json(list[Label] | None)]
    positive: Annotated[Label | None, Field(description="Two classes: the one looked for.")]
    threshold: Annotated[float | None, Field(description="Its default; null for the likelier.")]
    rule: Annotated[str, Field(description="The default.")]
    rules: list[str]
    probabilities: Annotated[list[str], Field(description="The rules that give probabilities.")]
    coverage: Annotated[list[str], Field(description="The rules that give intervals or sets.")]
    members: int
    example: Annotated[Example, Field(description="A valid request, made from column summaries.")]


class ModelList(TypedDict):
    default: str | None
    models: list[ModelDescription]


class Health(TypedDict):
    status: str


class Problem(TypedDict):
    """RFC 9457."""

    title: str
    status: int
    detail: str
    row: NotRequired[Annotated[int, Field(description="The row at fault, counted from 1.")]]
    feature: NotRequired[Annotated[str, Field(description="The feature at fault.")]]
