"""The `Converter`, one for each source library, and the `Predictor` that it makes of a model.

To add a library, write a module that defines its `Converter`, and list it in `importer.CONVERTERS`.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse

from ... import engine
from ...arrays import Array, Floats
from ...engine import Node
from ...ensemble import Member
from ...errors import InputError, UnsupportedError
from .column_tracking import TrackedColumns

_Compiler = TypeVar("_Compiler", bound=Callable[..., Any])

ARGMAX = engine.link("argmax")
CLIP_MARGINS = engine.clip(-1.0, 1.0)
# One margin z becomes a margin for each class, (-z, z).
BOTH_SIDES = engine.affine(np.array([[-1.0, 1.0]]), np.zeros(2))
# The argmax of two margins, where the second wins a tie.
_LAST_OF_TWO = engine.chain(engine.columns([1, 0]), ARGMAX, engine.scale(1.0, -1.0))


@dataclass(frozen=True)
class ConvertContext:
    """What compiling a part of a model needs to know about the parts around it."""

    converters: Sequence["Converter"]
    columns: TrackedColumns  # what the part reads
    classes: Array | None = None  # the labels that it must score, if more than its own
    list_members: bool = False  # true for the outermost ensemble, whose votes are served
    used: dict[str, "Converter"] = field(default_factory=dict)  # so far, by any part of the model

    def compile(self, model: Any) -> "Predictor":
        """Compile a model, or a part of one, with its own library's converter."""
        converter = converter_of(model, self.converters)
        self.used[converter.library] = converter
        return converter.compile(model, self).among(self.classes)

    def inner(self, classes: Array | None = None) -> "ConvertContext":
        """The context of a member that reads the same columns."""
        return replace(self, classes=classes, list_members=False)


@dataclass(frozen=True)
class Composition:
    """An ensemble's members, by id, and the name of the rule that combines them."""

    rule: str
    members: dict[str, "Predictor"]
    weights: Floats | None = None


@dataclass(frozen=True)
class Predictor:
    """A compiled estimator: a node for each way in which it can answer."""

    kind: str
    predict: Node  # a value, or a position in `classes`
    classes: Array | None = None
    probabilities: Node | None = None  # predict_proba, one column for each of `classes`
    margins: Node | None = None  # not clipped, one column for each of `classes`
    decision: Node | None = None  # decision_function, in the estimator's own shape
    params: dict[str, Any] = field(default_factory=dict)
    composition: Composition | None = None

    def after(self, before: Node | None) -> "Predictor":
        """The same estimator, reading the output of `before`."""
        if before is None:
            return self
        composition = self.composition
        if composition:
            members = {id: member.after(before) for id, member in composition.members.items()}
            composition = replace(composition, members=members)
        return replace(
            self,
            composition=composition,
            predict=engine.chain(before, self.predict),
            probabilities=self.probabilities and engine.chain(before, self.probabilities),
            margins=self.margins and engine.chain(before, self.margins),
            decision=self.decision and engine.chain(before, self.decision),
        )

    def among(self, classes: Array | None) -> "Predictor":
        """Answer among more classes: those never seen get probability 0 and margin -1."""
        if classes is None or self.classes is None or len(classes) == len(self.classes):
            return self
        positions = np.searchsorted(classes, self.classes)
        origins = np.full(len(classes), len(positions))
        origins[positions] = np.arange(len(positions))

        def widen(scores: Node, fill: float) -> Node:
            padded = engine.concat(scores, engine.constant([fill]))
            return engine.chain(padded, engine.columns(origins))

        return replace(
            self,
            classes=classes,
            predict=engine.chain(self.predict, look_up(positions)),
            probabilities=self.probabilities and widen(self.probabilities, 0.0),
            margins=self.margins and widen(self.margins, -1.0),
        )

    def member(self, id: str) -> Member:
        if self.classes is None:
            return Member(id, self.kind, "value", self.predict, self.predict, self.params)
        if self.probabilities is None and self.margins:
            scores = engine.chain(self.margins, CLIP_MARGINS)
            return Member(id, self.kind, "margin", scores, self.predict, self.params)
        return Member(id, self.kind, "probability", self.shares(), self.predict, self.params)

    def shares(self) -> Node:
        """Its probabilities or, having none, a probability of 1 for its vote."""
        return self.probabilities or self.one_hot_vote()

    def one_hot_vote(self) -> Node:
        assert self.classes is not None
        return engine.chain(self.predict, engine.one_hot(len(self.classes)))


Compile = Callable[[Any, ConvertContext], Predictor]
# `Converter.ask` for one model.
Ask = Callable[[Any], tuple[Array | None, Floats | None]]


class ModelInterface(NamedTuple):
    """What a fitted model takes and gives."""

    names: tuple[str, ...] | None  # of its input columns, if it was fitted with names
    width: int  # the number of its input columns
    classes: Array | None  # its labels, or None for a regressor
    has_probabilities: bool


@dataclass(frozen=True)
class Converter:
    """All that is particular to one source library."""

    library: str
    """The name that it is installed under."""
    owns: Callable[[Any], bool]
    """Whether an object is one of the library's models."""
    describe: Callable[[Any], ModelInterface]
    """A model's inputs and outputs. It raises an `InputError` if the model is not fitted."""
    compile: Compile
    """A model as nodes. It raises an `UnsupportedError` if they could not answer exactly."""
    ask: Callable[[Any, Any], tuple[Array | None, Floats | None]]
    """The original's labels for a frame or an array, and its probabilities or values by row.

    Either is None if the model has none.
    """
    tolerance: Callable[[Node], float]
    """How far the library's rounding may move the scores that a node gives, relative to them."""
    sums_in_float32: bool = False
    """If so, a score's rounding is relative to the model's large scores, even where it is small."""
    signature: re.Pattern[bytes] | None = None
    """How the library's own model files start, if it has any."""
    load: Callable[[Path], Any] | None = None
    """The model in such a file."""


def converter_of(model: Any, converters: Sequence[Converter]) -> Converter:
    """The first converter that owns the model."""
    for converter in converters:
        if converter.owns(model):
            return converter
    libraries = ", ".join(converter.library for converter in converters)
    raise UnsupportedError(
        f"a {type(model).__name__} is not a model of {libraries}; give the fitted model itself"
    )


def compiler_of(part: object, compilers: Mapping[type, _Compiler]) -> _Compiler:
    """The entry for the part's exact class, since a subclass may answer in any way at all."""
    kind = type(part)
    if kind in compilers:
        return compilers[kind]
    parent = next((base for base in kind.__mro__ if base in compilers), None)
    if parent:
        raise UnsupportedError(
            f"{kind.__name__} is not supported: it is a subclass of {parent.__name__}, "
            "and may answer differently"
        )
    raise UnsupportedError(f"{kind.__name__} is not supported")


def unsupported(part: object, setting: str) -> UnsupportedError:
    return UnsupportedError(f"{type(part).__name__} with {setting} is not supported")


def not_fitted(model: object) -> InputError:
    return InputError(f"this {type(model).__name__} is not fitted; call its fit method first")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Prefix an `UnsupportedError` with the place of the part in its model."""
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{place}: {error}") from None


def by_probability(kind: str, classes: Array, scores: Node, **params: Any) -> Predictor:
    return Predictor(kind, engine.chain(scores, ARGMAX), classes, scores, params=params)


def by_decision(
    kind: str, classes: Array, decision: Node, *, second_on_zero: bool = False, **params: Any
) -> Predictor:
    """A classifier with one margin a class, or a single margin for two classes."""
    binary = len(classes) == 2
    margins = engine.chain(decision, BOTH_SIDES) if binary else decision
    predict = engine.chain(margins, _LAST_OF_TWO if binary and second_on_zero else ARGMAX)
    return Predictor(kind, predict, classes, margins=margins, decision=decision, params=params)


def with_link(predictor: Predictor, *link: Node) -> Predictor:
    """Give probabilities to a classifier, as a function of its margins."""
    assert predictor.margins
    return replace(predictor, probabilities=engine.chain(predictor.margins, *link))


def logistic(classes: Array) -> Node:
    return engine.link("sigmoid" if len(classes) == 2 else "softmax")


def numbered(members: list[Predictor]) -> dict[str, Predictor]:
    return {f"{member.kind}-{number}": member for number, member in enumerate(members, 1)}


def look_up(values: Array) -> Node:
    """Replace a position by the value that stands there."""
    count = len(values)
    return engine.encode(np.arange(count), [0] * (count + 2), [*values, 0, np.nan], 1)


def equals(value: float) -> Node:
    """1 for this value, and 0 for any other."""
    return engine.encode([value], [0, -1, -1], [1.0, 0.0, 0.0], 1)


def dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if scipy.sparse.issparse(values) else values, np.float64)


def settings(estimator: Any, *names: str) -> dict[str, Any]:
    """The named parameters that the estimator has and that JSON can carry."""
    found = ((name, getattr(estimator, name, None)) for name in names)
    plain = ((name, v.item() if isinstance(v, np.generic) else v) for name, v in found)
    return {
        name: value
        for name, value in plain
        if isinstance(value, str) or (isinstance(value, int | float) and np.isfinite(value))
    }
