"""Write a model to an artifact and read it back, validating it in both directions.

The manifest is the model as JSON. It lists each distinct node and array once, and refers to them
by position. The arrays' numbers are stored beside it, in one flat pool for each dtype.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from io import BufferedRandom
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from ..arrays import Array
from ..conformal import Conformal
from ..engine import Node
from ..engine.node import digest
from ..ensemble import Ensemble, Member, Output, Rule
from ..errors import ArtifactError, describe_invalid
from ..evaluation.results import Report
from ..model import Model
from ..objective import Objective
from ..schema.schema import Schema
from . import format
from .format import DTYPES
from .storage import Content
from .validation import check_probes, check_structure, make_probes

Index = NonNegativeInt  # into the table of nodes, or of arrays
# The fields of members and rules that hold an index.
_NODE_FIELDS = ("scores", "vote", "addends", "choice", "calibration", "difficulty")
_ARRAY_FIELDS = ("weights", "residuals", "class_rows")


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")


class _Member(_Entry):
    id: str
    kind: str
    output: Output
    scores: Index
    vote: Index
    params: dict[str, Any]


class _Rule(_Entry):
    """A `Rule`, with the fields of its `Conformal` from `residuals` on."""

    name: str
    output: Output
    scores: Index
    weights: Index | None
    addends: list[Index] | None
    choice: Index | None
    calibration: Index | None
    residuals: Index | None
    difficulty: Index | None
    signed: bool = False
    class_rows: Index | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)


class _Options(BaseModel):
    group: str | None = None
    weight: str | None = None


class _Provenance(BaseModel):
    """The part of the provenance that the runtime reads. Other keys may hold anything."""

    options: _Options = _Options()


def _checked_as(kind: type[BaseModel]) -> AfterValidator:
    """Validate a dict as this type, and keep the dict."""

    def check(value: dict[str, Any]) -> dict[str, Any]:
        kind.model_validate(value)
        return value

    return AfterValidator(check)


class Manifest(_Entry):
    model_schema: Schema = Field(alias="schema")
    members: list[_Member] = Field(min_length=1)
    rules: list[_Rule] = Field(min_length=1)
    default: str
    objective: Objective = Objective()
    probes: list[Index] = Field(min_length=1)  # arrays: inputs, then their answers
    report: Annotated[dict[str, Any], _checked_as(Report)]
    provenance: Annotated[dict[str, Any], _checked_as(_Provenance)]
    nodes: list[tuple[str, dict[str, str | int], dict[str, Index], list[Index]]]  # children first
    arrays: list[tuple[str, list[NonNegativeInt]]]  # dtype and shape, in their pool's order


class _Tables:
    """Gives each distinct node and array its position in the manifest."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.arrays: list[Array] = []
        self._places: dict[bytes, int] = {}

    def array(self, array: Array) -> int:
        place = self._places.setdefault(digest(array), len(self.arrays))
        if place == len(self.arrays):
            self.arrays.append(array)
        return place

    def node(self, node: Node) -> int:
        if node.digest not in self._places:
            arrays = {name: self.array(array) for name, array in node.arrays.items()}
            children = [self.node(child) for child in node.children]
            self._places[node.digest] = len(self.nodes)
            self.nodes.append((node.kind, dict(node.params), arrays, children))
        return self._places[node.digest]


def _convert(
    given: Mapping[str, Any], node: Callable[[Any], Any], array: Callable[[Any], Any]
) -> dict[str, Any]:
    """A member's or rule's fields, with its nodes and arrays turned into indices, or back."""
    converted = dict(given)
    for name, value in given.items():
        if value is not None and name in _NODE_FIELDS:
            converted[name] = tuple(map(node, value)) if name == "addends" else node(value)
        elif value is not None and name in _ARRAY_FIELDS:
            converted[name] = array(value)
    return converted


def describe(model: Model, probes: list[Array]) -> tuple[Manifest, dict[str, Array]]:
    """A model as its manifest and one flat pool of numbers for each dtype."""
    tables = _Tables()

    def entry(record: Member | Rule | Conformal) -> dict[str, Any]:
        given = {field.name: getattr(record, field.name) for field in fields(record)}
        return _convert(given, tables.node, tables.array)

    members = [_Member(**entry(member)) for member in model.ensemble.members]
    rules = []
    for rule in map(entry, model.ensemble.rules.values()):
        conformal = rule.pop("conformal")
        rule |= entry(conformal) if conformal else {"residuals": None, "difficulty": None}
        rules.append(_Rule(**rule))
    stored_probes = [tables.array(probe) for probe in probes]
    manifest = Manifest(
        schema=model.schema,
        members=members,
        rules=rules,
        default=model.ensemble.default,
        objective=model.ensemble.objective,
        probes=stored_probes,
        report=model.report,
        provenance=model.provenance,
        nodes=tables.nodes,
        arrays=[(array.dtype.str[1:], list(array.shape)) for array in tables.arrays],
    )
    pools = {
        name: np.concatenate(
            [np.empty(0, name), *(a.ravel() for a in tables.arrays if a.dtype == name)]
        )
        for name in DTYPES
    }
    return manifest, pools


def restore(text: str, pools: dict[str, Array]) -> tuple[Model, list[Array]]:
    """The model and its probes. Nothing in its nodes has been checked yet."""
    try:
        manifest = Manifest.model_validate_json(text)
    except ValidationError as error:
        fault = describe_invalid(error.errors())
        raise ArtifactError(f"its manifest is invalid: {fault}") from error
    try:
        arrays, used = [], dict.fromkeys(DTYPES, 0)
        for name, shape in manifest.arrays:
            start, used[name] = used[name], used[name] + math.prod(shape)
            arrays.append(pools[name][start : used[name]].reshape(shape))
        nodes: list[Node] = []
        for kind, params, places, children in manifest.nodes:
            own = {name: arrays[place] for name, place in places.items()}
            nodes.append(Node(kind, params, own, tuple(nodes[child] for child in children)))
        look_up = partial(_convert, node=nodes.__getitem__, array=arrays.__getitem__)
        members = tuple(Member(**look_up(vars(member))) for member in manifest.members)
        rules = {rule.name: _restore_rule(look_up(vars(rule))) for rule in manifest.rules}
        schema, default = manifest.model_schema, rules[manifest.default].name
        probes = [arrays[place] for place in manifest.probes]
    except (LookupError, ValueError) as error:
        raise ArtifactError("its manifest refers to a node or array that it lacks") from error
    ensemble = Ensemble(
        schema.width, len(schema.target.classes), members, rules, default, manifest.objective
    )
    return Model(schema, ensemble, manifest.report, manifest.provenance), probes


def _restore_rule(given: dict[str, Any]) -> Rule:
    conformal = Conformal(**{field.name: given.pop(field.name) for field in fields(Conformal)})
    return Rule(**given, conformal=None if conformal.residuals is None else conformal)


def write_model(model: Model, file: BufferedRandom) -> None:
    """Validate the model and write it, with probes: invented rows and its answers to them."""
    check_structure(model.schema, model.ensemble)
    manifest, pools = describe(model, make_probes(model.schema, model.ensemble))
    format.write(file, manifest.model_dump_json(by_alias=True), pools)


def read_model(content: Content, label: str) -> Model:
    """The model in a file, once its structure is valid and it reproduces its probes.

    `label` names the file in errors.
    """
    try:
        text, pools = format.read(content)
        model, probes = restore(text, pools)
        check_structure(model.schema, model.ensemble)
        check_probes(model.ensemble, probes)
    except ArtifactError as error:
        raise ArtifactError(f"{label} was refused: {error}") from error
    except ModuleNotFoundError as error:
        raise ArtifactError(
            f"{label} was refused: it needs the library {error.name}, which is not installed. "
            "In Docker, build the image with `--target full`"
        ) from error
    return model
