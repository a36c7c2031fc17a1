"""The recipe: which members to fit, on which rows, and the rule that joins them."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from ..errors import InputError, describe_invalid
from .fit.member_kinds import KINDS

_BUILT_IN = Path(__file__).parent / "recipes"
MAX_MEMBERS = 5000

RuleName = Literal["vote", "sum", "mean", "weighted", "stack"]
_Params = dict[str, JsonValue]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class MemberSpec(_Strict):
    """`count` members of one kind."""

    kind: str
    kind_for_classes: str | None = None
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] | None = None
    count: Annotated[int, Field(ge=1, le=MAX_MEMBERS)] = 1
    sample: Literal["all", "bootstrap", "folds"] = "all"
    max_rows: Annotated[int, Field(ge=2)] | None = None
    repeat_rows: bool = False
    seeds: Annotated[int, Field(ge=1, le=100)] = 1
    trend: str | None = None
    log_link: bool = False
    scale: bool = True
    weight: Annotated[float, Field(gt=0)] | None = None
    params: _Params = {}
    classification: _Params = {}
    regression: _Params = {}

    @model_validator(mode="before")
    @classmethod
    def _several_members_are_a_bag(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("count", 1) != 1:
            return {"sample": "bootstrap", **fields}
        return fields

    @field_validator("kind", "kind_for_classes")
    @classmethod
    def _kind_exists(cls, kind: str | None) -> str | None:
        if kind is not None and kind not in KINDS:
            raise ValueError(f"{kind!r} is not a kind of member; choose from {', '.join(KINDS)}")
        return kind

    @model_validator(mode="after")
    def _folds_are_several(self) -> Self:
        if self.sample == "folds" and self.count < 2:
            raise ValueError('sample = "folds" needs a count of 2 or more, one member a fold')
        return self

    @property
    def row_limit(self) -> int | None:
        return self.max_rows or KINDS[self.kind].max_rows

    def settings(self, classify: bool) -> _Params:
        """The estimator's parameters for one task."""
        return self.params | (self.classification if classify else self.regression)


class _RecipeColumns(_Strict):
    """The same overrides as `--drop`, `--keep`, `--type` and `--missing`."""

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    types: dict[str, str] = {}
    missing: tuple[str, ...] = ()


class Recipe(_Strict):
    """Members plus a rule. A stack's second model is a recipe too."""

    members: Annotated[tuple[MemberSpec, ...], Field(min_length=1)]
    rule: RuleName | None = None
    stack: "Recipe | None" = None
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    holdout: Annotated[float, Field(gt=0, lt=1)] | None = None
    columns: _RecipeColumns = _RecipeColumns()

    @field_validator("members")
    @classmethod
    def _name_members(cls, specs: tuple[MemberSpec, ...]) -> tuple[MemberSpec, ...]:
        unnamed = Counter(spec.kind for spec in specs if spec.name is None)
        named = []
        for place, spec in enumerate(specs, 1):
            name = spec.name or (f"{spec.kind}{place}" if unnamed[spec.kind] > 1 else spec.kind)
            named.append(spec.model_copy(update={"name": name}))
        ids = Counter(id_ for spec in named for id_ in member_ids(spec))
        repeated, uses = ids.most_common(1)[0]
        if uses > 1:
            raise ValueError(f"two members are named {repeated!r}")
        if len(ids) > MAX_MEMBERS:
            raise ValueError(f"{len(ids):,} members are more than the limit of {MAX_MEMBERS:,}")
        return tuple(named)

    @model_validator(mode="after")
    def _rule_has_what_it_needs(self) -> Self:
        if self.rule == "stack" and self.stack is None:
            raise ValueError("the rule 'stack' needs a second model, under [[stack.members]]")
        if len({spec.weight is None for spec in self.members}) > 1:
            raise ValueError("give a weight to every member, or to none")
        if self.holdout is not None and not self.fits_a_rule:
            raise ValueError("holdout sets rows aside for a stack or for learned weights only")
        return self

    @property
    def weights(self) -> list[float] | None:
        """Each member's fixed weight: its entry's weight, shared among the entry's members."""
        shares = [s.weight / s.count for s in self.members if s.weight for _ in range(s.count)]
        return shares or None

    @property
    def learns_weights(self) -> bool:
        return self.rule == "weighted" and self.weights is None

    @property
    def fits_a_rule(self) -> bool:
        return self.learns_weights or self.stack is not None

    def default_rule(self, classify: bool) -> RuleName:
        if self.rule:
            return self.rule
        if self.stack:
            return "stack"
        if self.weights:
            return "weighted"
        return "sum" if classify else "mean"

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def member_ids(spec: MemberSpec) -> list[str]:
    if spec.count == 1:
        return [str(spec.name)]
    return [f"{spec.name}-{number}" for number in range(1, spec.count + 1)]


def load_recipe(source: str | Path) -> Recipe:
    """Reads a built-in recipe by its name, or a TOML file."""
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"no recipe {str(source)!r}: give auto, {', '.join(built_in)} or a TOML file"
        )
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"recipe {source} is not TOML in UTF-8: {error}") from error
    return parse_recipe(fields, f"recipe {source}")


def parse_recipe(fields: Mapping[str, Any], origin: str) -> Recipe:
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{origin}: {describe_invalid(error.errors(), first_index=1)}") from error


def adjust(recipe: Recipe, *, members: int | None = None, rule: str | None = None) -> Recipe:
    """Applies `--members`, the size of each bag, and `--rule`."""
    fields = recipe.as_json()
    if members is not None:
        bags = [spec for spec in fields["members"] if spec["sample"] == "bootstrap"]
        if not bags:
            raise InputError("--members sets the size of a bag, and this recipe has none")
        for spec in bags:
            spec["count"] = members
    if rule is not None:
        fields["rule"] = rule
    return parse_recipe(fields, "the recipe with these options")


def for_classes(recipe: Recipe) -> Recipe:
    """The recipe with each entry's `kind_for_classes` as its kind."""
    members = tuple(
        spec.model_copy(update={"kind": spec.kind_for_classes, "regression": {}})
        if spec.kind_for_classes
        else spec
        for spec in recipe.members
    )
    stack = recipe.stack and for_classes(recipe.stack)
    return recipe.model_copy(update={"members": members, "stack": stack})


def check_task(recipe: Recipe, classes: int, place: str = "") -> None:
    """Refuses, before anything is fitted, a rule or parameter that this task cannot use."""
    classify = classes > 0
    task = "classification" if classify else "regression"
    valid = ("vote", "sum", "weighted", "stack") if classify else ("mean", "weighted", "stack")
    if recipe.default_rule(classify) not in valid:
        raise InputError(
            f"{place}rule {recipe.rule!r} is not for {task}; choose from {', '.join(valid)}"
        )
    for number, spec in enumerate(recipe.members, 1):
        kind = KINDS[spec.kind]
        if kind.max_classes and classes > kind.max_classes:
            raise InputError(
                f"a member of kind {spec.kind!r} takes {kind.max_classes} classes at most, and "
                f"the target has {classes:,}; use --recipe bagged-trees"
            )
        try:
            # Constraints name the table's columns, so their values are checked with the schema.
            settings = spec.settings(classify)
            kind.check(classify, settings | dict.fromkeys(settings.keys() & {"monotonic_cst"}))
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"recipe, {place}members[{number}], for {task}: {error}") from error
    if recipe.stack:
        check_task(recipe.stack, classes, f"{place}stack.")
