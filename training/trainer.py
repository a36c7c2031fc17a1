"""`train`: a table in, a scored model out."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from ..artifact.registry import ModelRegistry
from ..errors import AsambleaError, InputError
from ..io.files import read_table
from ..io.header_footer import check_has_header
from ..io.table import DateOrder, Table, match_names
from ..model import Model
from ..schema.schema import Task
from .auto.search import search
from .calibration.intervals import calibrate
from .data.prepare import prepare, read_test_set
from .data.training_set import TrainingSet
from .diagnostics.report import compile_report
from .fit.cross_validation import fit_and_score
from .fit.parallel import local_processes, working
from .fit.pruning import prune
from .objectives import check_same_positive, with_constraints, with_objective
from .options import TrainOptions, parse_options, still_valid
from .recipe import Recipe, RuleName, adjust, check_task, for_classes, load_recipe, parse_recipe

_LIBRARIES = ("asamblea", "numpy", "scikit-learn")


def train(
    data: Any,
    target: str | None = None,
    *,
    recipe: str | Path | dict[str, Any] | None = None,
    members: int | None = None,
    rule: RuleName | None = None,
    task: Task | None = None,
    seed: int | None = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    missing: str | Sequence[str | float] | None = None,
    group: str | None = None,
    time: str | None = None,
    test: Any = None,
    metric: str | None = None,
    quantile: float | Literal[""] | None = None,
    positive: Any = None,
    threshold: float | Literal[""] | None = None,
    cost_ratio: float | None = None,
    weight: str | None = None,
    monotone: Mapping[str, str] | None = None,
    balanced: bool | None = None,
    time_limit: float | None = None,
    latency: float | Literal[""] | None = None,
    sheet: str | None = None,
    date_order: DateOrder | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    no_header: bool | None = None,
    like: str | Model | None = None,
    name: str | None = None,
    artifacts: str | Path = "artifacts",
    jobs: int | None = None,
    dask: str | None = None,
    progress: bool = False,
) -> Model:
    """Train an ensemble on a table, and score it on held-out rows.

    An option that is None has the value that it had in `like`, or else its default. "" ends an
    inherited `group`, `time`, `weight`, `metric`, `quantile`, `threshold` or `latency`.

    Args:
        data: The table: a path, a data frame, a dict of columns, or "example:digits" or
            "example:diabetes".
        target: The column to predict.
        recipe: "auto" (the default), "bagged-trees", "bagged-svm", "knn-svr-stack", a TOML file,
            or the same fields as a dict.
        members: The size of each bag. For "auto", the most members to keep.
        rule: How the members are joined. The default is the recipe's.
        task: By default, the target decides it.
        seed: The same seed, table and recipe give the same model. The default is 0.
        drop: Columns to leave out.
        keep: Columns to use that would otherwise be left out.
        types: Columns to read as a number, category, boolean, date or text: `{"note": "text"}`.
        missing: Cell values that mean missing.
        group: A column, such as a patient's ID, whose rows are never split by a sample or fold.
        time: A column of dates or numbers. Scores then come from rows later than those fitted on.
        test: A second table, which scores the finished model.
        metric: What to train for and judge by, such as "roc_auc", "mae" or "poisson_deviance".
        quantile: Predict this quantile of the target, such as 0.9, rather than its mean.
        positive: Of two classes, the label that is looked for. The default is the rarer.
        threshold: The probability from which `positive` is predicted, stored with the model.
        cost_ratio: How many false alarms a missed positive costs. It sets the threshold.
        weight: A column that says how many times each row counts. It is never a feature.
        monotone: Columns with which the prediction, or the probability of `positive`, may only
            rise or fall: `{"income": "down"}`.
        balanced: Weight the rows so that every class counts the same, and judge by macro recall.
        time_limit: The seconds that "auto" may take. The default is 60.
        latency: Prune the ensemble until it answers one row in this many milliseconds.
        sheet: The sheet to read, in an Excel workbook.
        date_order: Whether 03/04/21 has the day, the month or the year first.
        decimal: The decimal mark, which decides what 1,234 is.
        encoding: The file's text encoding, such as "cp1251". The model remembers it.
        separator: The character between a file's cells, or "tab" or "space".
        no_header: Whether the file's first line is a row. The columns are then "0", "1" and so on.
        like: A model, or the name of one, whose target, recipe, schema and options are reused.
        name: The model's name. It inherits the columns, `group` and `time` of the live version.
        artifacts: The folder or URL in which `like` and `name` are looked up.
        jobs: How many members are fitted at a time. The default is one for each core.
        dask: The address of a Dask scheduler, whose workers then fit the members.
        progress: Show a progress bar on a terminal.

    Returns:
        The model, fitted on every row, with its held-out scores in `report`.

    Raises:
        InputError: The table, the recipe or an option is not valid.

    Example:
        >>> model = train("example:diabetes", recipe="bagged-trees", members=50)
        >>> model.report["evaluation"]["method"]
        'out-of-bag'
    """
    return train_since(monotonic(), **locals())


def train_since(
    started: float,
    data: Any,
    *,
    target: str | None,
    recipe: str | Path | dict[str, Any] | None,
    test: Any,
    like: str | Model | None,
    **given: Any,
) -> Model:
    """`train`, with the time limit counted from `started`, which is a `time.monotonic()`."""
    options = parse_options(given, {})
    former = ModelRegistry(options.artifacts).load(like) if isinstance(like, str) else like
    if former and "recipe" not in former.provenance:
        raise InputError("--like needs a model that was trained here; this one was imported")
    plan = _choose_recipe(recipe, former)
    plan = plan and adjust(plan, members=options.members, rule=options.rule)
    if plan and options.time_limit:
        raise InputError("--time-limit is for the recipe auto; --members shortens a bag")

    live = former or _live_model(options)
    remembered = live.schema.encoding if live else None
    table = read_table(data, **options.reading, usual_encoding=remembered)
    check_has_header(table)
    inherited = still_valid(former.provenance["options"], table) if former else {}
    if plan and recipe is not None:  # an inherited recipe's overrides are among those options
        inherited = parse_options(plan.columns.model_dump(), inherited).to_remember()
    carried = _inherited_splitting(live, table, given, inherited) if live else {}
    options = parse_options(given, inherited | carried)
    prepared = prepare(table, target, options, live.schema if live else None)
    prepared.notes.extend(
        f"Rows are held out by --{key} {name!r}, as in the earlier version; --{key} '' ends that."
        for key, name in carried.items()
    )
    training_set = with_objective(prepared.data, prepared.schema, options, former)
    if former:
        check_same_positive(former, prepared.schema, training_set.objective, given)
    if plan:
        plan = for_classes(plan) if training_set.classes else plan
        check_task(plan, training_set.classes)
        plan = with_constraints(plan, prepared.schema, training_set)
    test_set = None if test is None else read_test_set(test, table, prepared, options)

    with working(options.jobs, options.progress), _workers(plan, training_set, options):
        if plan:
            trained = fit_and_score(plan, training_set, options.seed)
            if options.latency:
                trained = prune(trained, training_set, options.latency, options.seed)
        else:
            trained = search(training_set, options, started, prepared.dates is not None)
        ensemble, held_out = calibrate(
            trained.ensemble, training_set, trained.held_out, options.seed
        )
        # The threshold is on calibrated probabilities, so no earlier step may apply it.
        objective = replace(ensemble.objective, threshold=options.decision_threshold)
        ensemble, held_out = replace(ensemble, objective=objective), held_out.decided(objective)
        if objective.threshold:
            ensemble.predict(training_set.matrix[:0])  # refuses a rule without probabilities
        trained = replace(trained, ensemble=ensemble, held_out=held_out)
        report = compile_report(trained, training_set, prepared, test_set, options)
    provenance = {
        "recipe": trained.recipe.as_json(),
        "options": options.to_remember(),
        "seed": options.seed,
        "rows": len(training_set),
        "fingerprint": prepared.fingerprint,
        "libraries": {name: version(name) for name in _LIBRARIES},
    }
    answers = held_out.rules[ensemble.default]
    schema = prepared.schema.profiled(
        training_set.matrix, answers.predictions, answers.probabilities
    )
    return Model(schema, trained.ensemble, report, provenance, name=options.name)


def _choose_recipe(
    recipe: str | Path | dict[str, Any] | None, former: Model | None
) -> Recipe | None:
    """The recipe to fit, or None for `auto`, which searches for one."""
    if recipe is None and former:
        recipe = former.provenance["recipe"]
    if isinstance(recipe, dict):
        return parse_recipe(recipe, "recipe")
    return load_recipe(recipe) if recipe and recipe != "auto" else None


def _live_model(options: TrainOptions) -> Model | None:
    """The version that callers of this name rely on. A new one inherits what it can of it."""
    with suppress(AsambleaError):
        if options.name:
            return ModelRegistry(options.artifacts).load(options.name)
    return None


def _inherited_splitting(live: Model, table: Table, *settled: Mapping[str, Any]) -> dict[str, str]:
    """The live version's --group and --time. Without them, the new version's score could leak."""
    earlier = live.provenance.get("options", {})
    unset = [key for key in ("group", "time") if all(one.get(key) is None for one in settled)]
    names = {key: earlier[key] for key in unset if earlier.get(key)}
    return {key: name for key, name in names.items() if match_names([name], table.names)[0]}


def _workers(
    plan: Recipe | None, data: TrainingSet, options: TrainOptions
) -> AbstractContextManager[object]:
    if options.dask:
        from .fit.dask import connected  # Dask is an extra

        return connected(options.dask, data)
    return nullcontext() if plan else local_processes(options.time_limit)
