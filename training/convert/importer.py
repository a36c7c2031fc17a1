"""Importing a fitted model: compile it, derive its schema, check it, and score it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ... import engine, rules
from ...arrays import Array, Floats
from ...ensemble import Ensemble, PredictOptions, Rule
from ...errors import InputError, UnsupportedError
from ...evaluation.collect import collect_predictions
from ...evaluation.evaluate import evaluate
from ...evaluation.metrics import default_metric
from ...io.files import read_table
from ...io.table import name_columns
from ...model import Model
from ...objective import Objective
from ...schema.columns import Column
from ...schema.schema import Schema, Target
from ..calibration.intervals import calibrate
from ..data.training_set import TrainingSet
from ..fit.parallel import working
from .boosters.catboost import CATBOOST
from .boosters.lightgbm import LIGHTGBM
from .boosters.xgboost import XGBOOST
from .column_tracking import Source, TrackedColumn, on_columns
from .converter import (
    ConvertContext,
    Converter,
    ModelInterface,
    Predictor,
    converter_of,
)
from .input_types import DTypes, types_as_fitted, types_in
from .loading import find_model, load_trusted
from .native import converter_of_file, import_native
from .sklearn.estimators import SKLEARN
from .sklearn.versions import ForeignModel, open_in
from .verify import ROUNDING, Original, check, made_up_rows

# The source libraries. The first that owns a model converts it, so scikit-learn stays last: other
# libraries' wrappers derive from its base class.
CONVERTERS = (XGBOOST, LIGHTGBM, CATBOOST, SKLEARN)
_DEFAULT_OUTPUTS = ("predictions", "probabilities", "booster")


@dataclass(frozen=True)
class _Options:
    test: Any
    target: str | None
    accept_ties: bool
    default_output: str = "predictions"
    dtypes: DTypes | None = None  # as the model's folder gives them


def import_model(
    source: Any,
    *,
    test: Any = None,
    target: str | None = None,
    trust: bool = False,
    accept_ties: bool = False,
    python: str | Path | None = None,
    default_output: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    no_header: bool | None = None,
) -> Model:
    """Import a fitted model, or its file, as a model that gives the same answers.

    Args:
        source: A scikit-learn estimator; a booster or estimator of XGBoost, LightGBM or CatBoost;
            or the path of a file that holds one, or of its folder from MLflow or MLServer.
        test: As in `from_sklearn`.
        target: As in `from_sklearn`.
        trust: Agree to open a joblib, pickle or skops file, which runs the code in it. The boosting
            libraries' own files hold no code, and do not need this.
        accept_ties: As in `from_sklearn`.
        python: The interpreter that saved the file, if that has another version of scikit-learn.
        default_output: What other servers' protocols give to a caller who names no output:
            "predictions", "probabilities", or "booster" for probabilities as `Booster.predict`
            shapes them. By default it is what the model's folder says, or else the predictions.
        encoding: As in `train`, for `test`.
        separator: As in `train`, for `test`.
        no_header: As in `train`, for `test`.

    Returns:
        The model, whose `report["notes"]` say what was checked. Store it with `save`.

    Raises:
        InputError: The file is damaged, a part of the model is not supported, or a row's answer
            differs.

    Example:
        >>> from lightgbm import LGBMClassifier
        >>> wrapper = LGBMClassifier(verbose=-1).fit([[0], [9]] * 30, ["a", "b"] * 30)
        >>> import_model(wrapper).predict([[0.5], [8.5]]).tolist()
        ['a', 'b']
    """
    if default_output not in (None, *_DEFAULT_OUTPUTS):
        raise InputError(f"default_output must be one of {', '.join(_DEFAULT_OUTPUTS)}")
    if isinstance(test, str | os.PathLike):  # A frame stays one, for the original to read.
        test = read_table(test, encoding=encoding, separator=separator, no_header=no_header)
    options = _Options(test, target, accept_ties, default_output or "predictions")
    if not isinstance(source, str | os.PathLike):
        if python:
            raise InputError("python= applies only to a file, so give the model's path")
        return _convert(source, options)
    saved = find_model(Path(source))
    path = saved.path
    options = replace(
        options, default_output=default_output or saved.default_output, dtypes=saved.dtypes
    )
    if converter := converter_of_file(path, CONVERTERS):
        return import_native(path, converter, partial(_convert, options=options))
    if not trust:
        raise InputError(
            f"{path} is not a model file of XGBoost, LightGBM or CatBoost. If it is a pickle, "
            "opening it runs any code that it holds: add --trust (trust=True in Python) if you "
            "know who made it"
        )
    if python is None:
        return _convert(load_trusted(path), options)
    with open_in(python, path) as foreign:
        return _convert(foreign.copy, options, foreign)


def from_sklearn(
    estimator: Any, *, test: Any = None, target: str | None = None, accept_ties: bool = False
) -> Model:
    """Import a fitted scikit-learn estimator as a model that gives the same answers.

    Args:
        estimator: A fitted classifier, regressor or pipeline with one target. It may be, or hold,
            a model of XGBoost, LightGBM or CatBoost.
        test: A path, or a data frame of shape (rows, columns), with rows that the estimator was
            not fitted on. The model is checked against the estimator on them, and on made-up rows.
        target: The target's name. With `test`, it is the column of true answers, which give the
            model its held-out evaluation and its calibration.
        accept_ties: Import it even if ties, as between equally near neighbours, change the answers
            of more than 1% of the rows checked.

    Returns:
        The model, whose `report["notes"]` say what was checked. Store it with `save`.

    Raises:
        InputError: A part of the estimator is not supported, or a row's answer differs.

    Example:
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> forest = RandomForestClassifier(random_state=0).fit([[0], [1], [8], [9]], list("aabb"))
        >>> from_sklearn(forest).predict([[0.5], [8.5]]).tolist()
        ['a', 'b']
    """
    return _convert(estimator, _Options(test, target, accept_ties))


def _convert(estimator: Any, options: _Options, foreign: ForeignModel | None = None) -> Model:
    test, target = options.test, options.target
    converter = converter_of(estimator, CONVERTERS)
    interface = converter.describe(estimator)
    table = None if test is None else read_table(test)
    predictor, used, sources = _compile(estimator, interface)
    dtypes = (table and types_in(table, sources, target)) or options.dtypes
    dtypes = dtypes or types_as_fitted(sources)
    if interface.names is None or len(dtypes) != len(sources):  # An array has one type.
        dtypes = [np.result_type(np.uint8, *set(dtypes))] * len(sources)
    if np.float32 in dtypes:
        predictor, used, sources = _compile(estimator, interface, dtypes)
    if table is None and any(source.split_on_sum for source in sources):
        raise InputError(
            "not imported: this model splits on the output of PCA, TruncatedSVD or Normalizer, "
            "where the last bit of a sum can choose the branch. Only real rows can show whether it "
            "does: add --test FILE (test= in Python), with rows like those that it will be sent"
        )
    schema = _schema_of(interface, sources, target)
    schema = schema if table is None else schema.remembering(table.options)
    ensemble = _assemble(predictor, schema)
    inputs = list(zip(schema.columns, sources, strict=True))
    tolerance = max(one.tolerance(ensemble.rule().scores) for one in used)
    if float32_sums := any(source.float32_sums for source in sources):
        tolerance = max(tolerance, ROUNDING)
    float32_sums |= any(one.sums_in_float32 for one in used)
    ask = foreign.ask if foreign else partial(converter.ask, estimator)
    original = Original(ask, interface, tolerance, float32_sums, options.accept_ties)
    verify = partial(check, original, ensemble.rule(), inputs)
    notes = [verify(made_up_rows(inputs), "the made-up rows")]
    if single := sum(source.dtype == np.float32 for source in sources):
        notes.append(f"Like the original, it reads {single:,} of its columns as float32.")
    libraries = {one.library: _version(one.library) for one in used}
    if foreign:
        libraries[SKLEARN.library] = foreign.version
    provenance = {"imported": type(estimator).__name__, "libraries": libraries}
    if options.default_output != "predictions" and interface.has_probabilities:
        provenance["default_output"] = options.default_output
        notes.append("By default, the MLflow and KServe routes give its probabilities.")
    elif options.default_output == "probabilities":
        raise InputError("the default output cannot be probabilities, since this model has none")
    model = Model(schema, ensemble, {"notes": notes}, provenance)
    if table is None:
        return model
    encoded, targets = schema.encode_labelled(table) if target else (schema.encode(table), None)
    notes += [verify(encoded.matrix, "the test rows", test), *encoded.warnings]
    if targets is not None:
        own = [ensemble.default] if interface.has_probabilities else []
        model = _with_evaluation(model, encoded.matrix, targets, keep=own)
    return _with_profile(model, encoded.matrix)


def _compile(
    estimator: Any, interface: ModelInterface, dtypes: DTypes | None = None
) -> tuple[Predictor, list[Converter], list[Source]]:
    """The model for inputs of these types, the converters used, and what they found."""
    names = interface.names or tuple(f"x{at}" for at in range(interface.width))
    sources = [Source(name) for name in name_columns(names, "the estimator's input")]
    for source, dtype in zip(sources, dtypes or (), strict=False):
        source.dtype = dtype
    columns = [TrackedColumn(source, dtype=source.dtype) for source in sources]
    context = ConvertContext(CONVERTERS, columns, list_members=True)
    predictor = context.compile(estimator)
    if any(source.hashed and source.codes for source in sources):
        # Parts that were compiled before a CatBoost model knew its categories by other codes.
        predictor = context.compile(estimator)
    single = [s.dtype == np.float32 and s.unrounded and not s.is_text for s in sources]
    if chosen := np.flatnonzero(single).tolist():
        rounding = engine.function("positive", np.float32)
        predictor = predictor.after(on_columns(rounding, chosen, len(sources)))
    return predictor, list(context.used.values()), sources


def _with_profile(model: Model, matrix: Floats) -> Model:
    options = PredictOptions(probabilities=model.ensemble.rule().probabilities is not None)
    answer = model.ensemble.answer(matrix, options)
    schema = model.schema.profiled(matrix, answer.predictions, answer.probabilities)
    return replace(model, schema=schema)


def _version(library: str) -> str:
    """The module's own version, since XGBoost is installed under several package names."""
    return str(import_module(library.replace("scikit-learn", "sklearn")).__version__)


def _with_evaluation(model: Model, matrix: Floats, targets: Floats, keep: list[str]) -> Model:
    """Rules in `keep` give the original's probabilities, which calibration must not change."""
    data = TrainingSet.of_numbers(matrix, targets, classes := model.ensemble.classes)
    if classes:
        counts = np.bincount(targets[targets >= 0].astype(np.int64), minlength=classes)
        positive = int(classes != 2 or counts[1] <= counts[0])
        objective = Objective(default_metric(classes, counts).name, positive=positive)
        model = replace(model, ensemble=replace(model.ensemble, objective=objective))
    with working(jobs=None, progress=False):
        held_out = collect_predictions(model.ensemble, matrix, targets)
        ensemble, held_out = calibrate(model.ensemble, data, held_out, keep=keep)
    evaluation = evaluate(held_out, ensemble, model.schema.target, method="test file")
    report = {**model.report, "evaluation": evaluation.model_dump(mode="json")}
    return replace(model, ensemble=ensemble, report=report)


def _assemble(predictor: Predictor, schema: Schema) -> Ensemble:
    """The original's rule is the default. An estimator without members is a single member."""
    read = np.array([column.kind != "ignored" for column in schema.columns])
    if not read.all():
        # Ignored columns are not in the encoded matrix. Nothing reads them, so any slot will do.
        predictor = predictor.after(engine.columns(np.maximum(read.cumsum() - 1, 0)))
    classes, composition = len(schema.target.classes), predictor.composition
    whole = predictor.member(predictor.kind)
    choice = whole.vote if classes else None
    if composition is None:
        rule = replace(rules.add("sum" if classes else "mean", [whole], classes), choice=choice)
        return Ensemble(schema.width, classes, (whole,), {rule.name: rule}, rule.name)

    members = tuple(member.member(id) for id, member in composition.members.items())
    if composition.rule == "stack":
        rule = Rule("stack", whole.output, whole.scores, choice=choice)
    elif composition.rule == "vote":
        rule = rules.vote(members, classes, composition.weights)
    else:
        rule = rules.add(composition.rule, members, classes, composition.weights)
    every = {**rules.plain(members, classes), rule.name: rule}
    return Ensemble(schema.width, classes, members, every, rule.name)


def _schema_of(interface: ModelInterface, sources: Sequence[Source], target: str | None) -> Schema:
    """The schema that follows from what compiling found out about the input columns."""
    if not any(source.numeric or source.is_text for source in sources):
        raise InputError("the estimator reads none of its columns, so there is nothing to serve")
    names = {source.name for source in sources}
    if target in names:
        raise InputError(f"the target {target!r} is one of the estimator's input columns")
    target = target or "target"
    while target in names:
        target += "_"
    return Schema(
        columns=tuple(map(_column, sources)),
        target=_target(interface.classes, target),
        positional=interface.names is None,
    )


def _column(source: Source) -> Column:
    name = source.name
    if source.numeric and source.is_text:
        raise UnsupportedError(f"column {name!r} is read both as text and as a number")
    if not source.numeric and not source.is_text:
        return Column(name=name, kind="ignored", reason="the estimator never reads it")
    column = Column(name=name, kind="number", exact=True, required=source.required)
    found: dict[str, Any]
    if source.is_text:
        found = {"kind": "hashed" if source.hashed else "category", "closed": source.closed}
        found |= {"categories": tuple(source.codes), "example": next(iter(source.codes), None)}
    elif source.boolean and source.levels == {0, 1}:
        found = {"kind": "boolean", "example": False, "closed": True}
    elif source.levels:
        levels = tuple(sorted(source.levels))
        found = {"example": levels[0], "allowed": levels if source.closed else ()}
    else:
        middle = float(f"{np.median(source.landmarks or [0.0]):.3g}")
        found = {"example": middle if middle > source.above else float(np.floor(source.above + 1))}
    return column.model_copy(update=found)


def _target(labels: Array | None, name: str) -> Target:
    if labels is None:
        return Target(name=name, task="regression", classes=())
    classes = [one.item() if isinstance(one, np.generic) else one for one in labels]
    if len(classes) < 2:
        raise InputError("the estimator was fitted on one class, so there is nothing to serve")
    if not isinstance(classes[0], str | int | float):
        raise UnsupportedError(f"labels of type {type(classes[0]).__name__} are not supported")
    return Target(name=name, task="classification", classes=tuple(classes))
