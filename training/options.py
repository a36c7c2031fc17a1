"""The options of a training run, as `train()` and the command take them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..errors import InputError, describe_invalid
from ..evaluation.metrics import METRICS
from ..io.table import DateOrder, Table, match_names
from ..schema.schema import Task
from .recipe import MAX_MEMBERS, RuleName

_Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]


def _metric_key(name: Any) -> str:
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    key = "poisson_deviance" if key == "poisson" else key
    if key not in METRICS:
        raise ValueError(f"{name!r:.80} is not a metric; choose from {', '.join(METRICS)}")
    return key


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


# What `like` does not carry over: these concern one file or one machine, or are in the recipe.
_OF_ONE_RUN = {"members", "rule", "artifacts", "name", "jobs", "dask", "progress"}
_OF_ONE_FILE = {"sheet", "date_order", "decimal", "encoding", "separator", "no_header"}
# An empty value ends one of these that was inherited.
_ENDABLE = {"group", "time", "weight", "metric", "quantile", "threshold", "cost_ratio", "latency"}
# Each pair is two ways to say one thing, so giving either ends the inherited other.
_ALTERNATIVES = ({"metric", "quantile"}, {"threshold", "cost_ratio"})


class TrainOptions(BaseModel):
    """A new option is a field here, a keyword of `train` and an option of the command."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    members: Annotated[int, Field(ge=1, le=MAX_MEMBERS)] | None = None
    rule: RuleName | None = None
    task: Task | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    drop: _Names = ()
    keep: _Names = ()
    types: dict[str, str] = {}
    missing: _Names = ()
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    metric: Annotated[str, BeforeValidator(_metric_key)] | None = None
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    positive: Annotated[bool | int | float | str, BeforeValidator(_plain)] | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    cost_ratio: Annotated[float, Field(gt=0)] | None = None
    monotone: dict[str, Literal["up", "down", "none"]] = {}
    balanced: bool = False
    time_limit: Annotated[float, Field(gt=0)] | None = None
    latency: Annotated[float, Field(gt=0)] | None = None

    sheet: str | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    separator: str | None = None
    no_header: bool | None = None

    name: str | None = None
    artifacts: str | Path = "artifacts"
    jobs: Annotated[int, Field(ge=1, le=1024)] | None = None
    dask: str | None = None
    progress: bool = False

    @property
    def reading(self) -> dict[str, Any]:
        return self.model_dump(include=_OF_ONE_FILE)

    @property
    def decision_threshold(self) -> float | None:
        """From a probability of 1 / (1 + R), a miss is expected to cost more than a false alarm."""
        return 1 / (1 + self.cost_ratio) if self.cost_ratio else self.threshold

    def to_remember(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=_OF_ONE_RUN | _OF_ONE_FILE)


def parse_options(given: Mapping[str, Any], inherited: Mapping[str, Any]) -> TrainOptions:
    """The given options over the inherited ones. Lists of columns and markers add up."""
    fields = {key: value for key, value in given.items() if value is not None}
    fields |= {key: None for key in _ENDABLE if fields.get(key) == ""}
    new, old = _validate(fields), _validate(inherited)
    if new.quantile and new.metric not in (None, "quantile_loss"):
        raise InputError(
            f"--quantile is judged by quantile_loss, so leave out --metric {new.metric}"
        )
    if new.threshold and new.cost_ratio:
        raise InputError("--cost-ratio sets the threshold, so give it or --threshold, not both")
    if new.metric == "quantile_loss":
        fields.setdefault("quantile", old.quantile)
    ended = {key: None for pair in _ALTERNATIVES if pair & fields.keys() for key in pair}
    lists = {
        "drop": [*(name for name in old.drop if name not in new.keep), *new.drop],
        "keep": [*(name for name in old.keep if name not in new.drop), *new.keep],
        "missing": (*old.missing, *new.missing),
    }
    fields |= {key: tuple(dict.fromkeys(names)) for key, names in lists.items()}
    directions = old.monotone | new.monotone
    fields["monotone"] = {name: way for name, way in directions.items() if way != "none"}
    return _validate({**inherited, **ended, **fields, "types": old.types | new.types})


def still_valid(remembered: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """An earlier run's options, without the overrides of columns that this table lacks."""
    overridden = [*remembered["drop"], *remembered["keep"], *remembered["types"]]
    present = {name for name in overridden if match_names([name], table.names)[0]}
    lists = {key: [name for name in remembered[key] if name in present] for key in ("drop", "keep")}
    types = {name: kind for name, kind in remembered["types"].items() if name in present}
    return {**remembered, **lists, "types": types}


def _validate(fields: Mapping[str, Any]) -> TrainOptions:
    try:
        return TrainOptions.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"option {describe_invalid(error.errors(), first_index=1)}") from error
