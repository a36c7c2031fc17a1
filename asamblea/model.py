"""A trained model as users meet it: rows in their own columns, answers in their own labels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any
from warnings import warn
from weakref import WeakKeyDictionary

import numpy as np

from .arrays import Array, Floats
from .ensemble import PREDICT, Ensemble, Prediction, PredictOptions
from .errors import InputError, InputWarning
from .evaluation.collect import collect_predictions
from .evaluation.evaluate import evaluate
from .evaluation.formatting import plural
from .evaluation.notebook import html_view
from .evaluation.results import Evaluation, Report, describe_decision
from .evaluation.verdict import ScoredRows
from .explain.explainer import Explainer
from .explain.explanation import ExplainOptions, Explanation
from .io.dataframes import frame_table
from .monitoring.drift import Drift, DriftReference
from .parallel import free_threads, parallel_map
from .schema.encoder import Encoded
from .schema.row_identity import (
    Segments,
    find_column,
    fingerprint,
    group_codes,
    read_segments,
    read_weights,
)
from .schema.schema import Schema

TRAINED_ON = "The model was trained on this table, so these scores flatter it."

_LEAST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1024, 65_536
_SLOW_NANOSECONDS = 250  # for each column; beside a slower model, encoding hardly counts
# By rule. They are kept outside the model, which has to stay fit for pickling.
_EXPLAINERS: WeakKeyDictionary["Model", dict[str, Explainer]] = WeakKeyDictionary()
_BUILDING_EXPLAINER = Lock()


@dataclass(eq=False, repr=False)
class Model:
    """A trained or imported ensemble, with the schema by which it reads rows.

    Get one from `asamblea.load`, `asamblea.training.train` or `asamblea.training.from_sklearn`.

    Every method takes `rows` as a 2-D numpy array, a list of lists, a list of dicts, a dict of
    columns, or a pandas or polars frame. Named columns match in any order, and unnamed ones follow
    the training table's. A row's answer never depends on the other rows. A cell that cannot be
    read raises `InputError`, and an unseen category or a value far outside the training range
    gives an `InputWarning`.

    Attributes:
        schema: The columns and the target.
        ensemble: The members, and the rules that combine them.
        report: What training found, such as the held-out scores under "evaluation".
        provenance: The options, data and library versions that made the model.
        name, version: Set once the model is saved or loaded.

    Example:
        >>> asamblea.load("churn").predict([{"plan": "basic", "months": 3}])
        array(['yes'], dtype=object)
    """

    schema: Schema
    ensemble: Ensemble
    report: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    version: int | None = None

    def __repr__(self) -> str:
        title = f"{self.name}:{self.version}" if self.name else "(unsaved)"
        size, rule = len(self.ensemble.members), self.ensemble.default
        return f"<Model {title}: {self.schema.target.task}, {size} members, rule {rule}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        held_out = self.findings.evaluation and self.findings.held_out()
        about = f"It predicts {self.schema.target.name!r} from {len(self.schema.types):,} columns."
        view = html_view(repr(self)[1:-1], [about, "" if held_out else self.decision], {})
        return view + (held_out._repr_html_() if held_out else "")

    @property
    def decision(self) -> str:
        """With two classes, a sentence on which is the positive one, and when it is predicted."""
        objective, labels = self.ensemble.objective, self.schema.target.classes
        two = len(labels) == 2
        return describe_decision(labels[objective.positive], objective.threshold) if two else ""

    @property
    def classes(self) -> list[Any] | None:
        """The labels in sorted order, or None for regression."""
        return list(self.schema.target.classes) or None

    @cached_property
    def findings(self) -> Report:
        """`report` as a typed object."""
        return Report.model_validate(self.report)

    def predict(
        self,
        rows: Any,
        *,
        rule: str | None = None,
        threshold: float | None = None,
        positive: Any = None,
    ) -> Array:
        """Predict n labels, of the type that training saw, or n floats for regression.

        Args:
            rows: n rows, in any form that `Model` lists.
            rule: How to combine the members. The default is the model's own rule.
            threshold: With two classes, the probability from which `positive` is predicted. The
                default is the model's own or, without one, the likelier class is predicted.
            positive: The label that is looked for. The default is the model's own.

        Example:
            >>> model.predict(frame, threshold=0.2, positive="yes")
            array(['yes', 'no'], dtype=object)
        """
        if threshold is not None or positive is not None:
            options = PredictOptions(rule, threshold=threshold, positive=positive)
            return self._run(rows, self._field(options, "predictions"))
        predict: Callable[[Floats], Array] = self.ensemble.predict
        if rule is not None:
            predict = partial(self.ensemble.predict, rule_name=rule)
        return self.schema.target.decode(self._run(rows, predict))

    def predict_proba(self, rows: Any, *, rule: str | None = None) -> Floats:
        """Predict probabilities of shape (n, classes), in the order of `classes`. Rows sum to 1.

        Args:
            rows: n rows, in any form that `Model` lists.
            rule: How to combine the members. The default is the model's own rule.

        Example:
            >>> model.predict_proba(frame)[:, model.classes.index("yes")]
            array([0.81, 0.07])
        """
        return self._run(rows, lambda matrix: self.ensemble.predict_proba(matrix, rule))

    def predict_interval(
        self, rows: Any, coverage: float = 0.9, *, rule: str | None = None
    ) -> Floats:
        """Predict the lower and upper end of each row's value, of shape (n, 2). For regression.

        Args:
            rows: n rows, in any form that `Model` lists.
            coverage: The share of rows whose interval should hold the truth, between 0 and 1.
            rule: How to combine the members. The default is the model's own rule.

        Example:
            >>> lower, upper = model.predict_interval(frame, coverage=0.8).T
        """
        if self.classes:
            raise InputError("a classification model has no intervals; use predict_set")
        return self._run(rows, self._field(PredictOptions(rule, coverage=coverage), "intervals"))

    def predict_set(
        self, rows: Any, coverage: float = 0.9, *, rule: str | None = None
    ) -> list[list[Any]]:
        """Predict n lists of the labels that a row could have, in the order of `classes`.

        Args:
            rows: n rows, in any form that `Model` lists.
            coverage: The share of rows whose list should hold the truth, between 0 and 1.
            rule: How to combine the members. The default is the model's own rule.

        Example:
            >>> model.predict_set(frame, coverage=0.95)
            [['no', 'yes'], ['no']]
        """
        if not (labels := self.classes):
            raise InputError("a regression model has no label sets; use predict_interval")
        sets = self._run(rows, self._field(PredictOptions(rule, coverage=coverage), "sets"))
        return [[labels[index] for index in np.flatnonzero(row)] for row in sets]

    def votes(self, rows: Any) -> Array:
        """Give each member's own prediction, of shape (n, members), as in `ensemble.members`.

        Args:
            rows: n rows, in any form that `Model` lists.

        Example:
            >>> model.votes(frame)[0]
            array(['yes', 'no', 'yes'], dtype=object)
        """
        return self._run(rows, self._field(PredictOptions(votes=True), "votes"))

    def scores(self, rows: Any) -> Floats:
        """Give each member's probabilities, margins or value, of shape (n, members, classes or 1).

        Args:
            rows: n rows, in any form that `Model` lists.

        Example:
            >>> model.scores(frame).shape
            (2, 3, 2)
        """
        return self._run(rows, self._field(PredictOptions(scores=True), "scores"))

    def explain(
        self, rows: Any, *, rule: str | None = None, label: Any = None, top: int | None = None
    ) -> Explanation:
        """Give each column's contribution to each row's answer, as a Shapley value.

        Args:
            rows: n rows, in any form that `Model` lists.
            rule: How to combine the members. The default is the model's own rule.
            label: The class to explain. The default is the positive one of two, or else the
                predicted one.
            top: Also list this many of each row's strongest `reasons`.

        Returns:
            `contributions` of shape (n, features) and `baseline` of shape (n,), which add up to
            `output`. `scale` says what that is, and `method` whether they are exact or sampled.

        Example:
            >>> model.explain(frame, top=1).reasons[0]
            [{'feature': 'months', 'value': 3, 'contribution': 0.21}]
        """
        encoded = self.schema.encode(rows)
        for warning in encoded.warnings:
            warn(warning, InputWarning, stacklevel=2)
        return self.explain_encoded(encoded.matrix, rows, ExplainOptions(rule, label, top))

    def explain_encoded(self, matrix: Floats, rows: Any, options: ExplainOptions) -> Explanation:
        """Explain `rows`, which the schema has encoded as `matrix`."""
        answer = self.answer(matrix, PredictOptions(options.rule))
        return self.explainer(options.rule).explain(matrix, rows, answer, options)

    def explainer(self, rule: str | None = None) -> Explainer:
        """A rule's explainer, which is built on first use."""
        known, name = _EXPLAINERS.setdefault(self, {}), self.ensemble.rule(rule).name
        if name not in known:
            with _BUILDING_EXPLAINER:  # or each of many first requests would build its own
                known[name] = known.get(name) or Explainer(self.schema, self.ensemble, name)
        return known[name]

    def evaluate(
        self,
        rows: Any,
        targets: Any,
        *,
        rule: str | None = None,
        threshold: float | None = None,
        positive: Any = None,
        weight: str | None = None,
        by: str | None = None,
    ) -> Evaluation:
        """Score the ensemble, each rule and each member against known targets.

        Args:
            rows: n rows, in any form that `Model` lists.
            targets: The n right answers. Rows whose target is missing are not scored.
            rule, threshold, positive: As in `predict`.
            weight: The column of row weights. The default is training's, if the rows have it, and
                "" counts every row once.
            by: A column of the rows. Each of its values, up to 100, is also scored on its own.

        Returns:
            The fields of `POST /evaluate`. Warnings about the rows are in its `warnings`.

        Example:
            >>> model.evaluate(frame, frame["churned"]).metrics["accuracy"]
            0.93
        """
        encoded, known = self.schema.encode(rows), self.schema.target.encode_for_scoring(targets)
        options = PredictOptions(rule, threshold=threshold, positive=positive)
        return self.evaluate_encoded(
            encoded.matrix,
            known,
            options,
            warnings=encoded.warnings,
            groups=self.groups(rows),
            weights=self.weights(rows, known, weight),
            segments=read_segments(self.schema, rows, by) if by else None,
        ).evaluation

    def evaluate_encoded(
        self,
        matrix: Floats,
        targets: Floats,
        options: PredictOptions = PREDICT,
        *,
        warnings: Sequence[str] = (),
        groups: Array | None = None,
        weights: Floats | None = None,
        segments: Segments | None = None,
    ) -> ScoredRows:
        """Evaluate on rows and targets that the schema has encoded, with those `warnings`."""
        if len(matrix) != len(targets):
            raise InputError(
                f"got {plural(len(matrix), 'row')} and {plural(len(targets), 'target')}: "
                "give one target for each row"
            )
        ensemble, options = self.ensemble, self.resolve(options)
        objective = ensemble.objective_for(options)
        if objective.metric is None and self.findings.evaluation:
            objective = replace(objective, metric=self.findings.evaluation.metric)
        # This refuses what `predict` would, but here `positive` has a use without a threshold.
        asked = options if options.threshold is not None else replace(options, positive=None)
        rule = ensemble.answer(matrix[:0], asked).rule
        collected = collect_predictions(ensemble, matrix, targets, sample_weight=weights)
        evaluation = evaluate(
            collected,
            ensemble,
            self.schema.target,
            method="supplied rows",
            rule=rule,
            groups=groups,
            objective=objective,
            segments=segments,
        )
        trained_on = fingerprint(matrix, targets) == self.provenance.get("fingerprint")
        evaluation.warnings[:0] = [TRAINED_ON, *warnings] if trained_on else warnings
        return ScoredRows(evaluation, collected.decided(objective), trained_on)

    def drift(self, rows: Any) -> Drift:
        """Compare rows, and the answers to them, with those of training. It needs no targets.

        Args:
            rows: n rows, in any form that `Model` lists. Fewer than 30 never count as drifted.

        Returns:
            `drifted` names the features whose change is large and beyond chance. `features` and
            `output` have each distance, and the largest change in words.

        Example:
            >>> model.drift(frame).drifted
            ['income']
        """
        reference = DriftReference(self.schema, self.ensemble, self.findings)
        counts = self._run(rows, lambda matrix: reference.count(matrix, reference.answer(matrix)))
        return reference.judge(counts.sum(axis=0))

    def groups(self, rows: Any) -> Array | None:
        """Each row's group code, if the model was trained with groups and the rows name them."""
        name = self.provenance.get("options", {}).get("group")
        table = find_column(self.schema, rows, name) if name else None
        return None if table is None else group_codes([table.column(name)])

    def weights(self, rows: Any, targets: Floats, name: str | None = None) -> Floats | None:
        """Each row's weight: from the column `name`, or from training's if the rows have that."""
        column = self.provenance.get("options", {}).get("weight") if name is None else name
        table = find_column(self.schema, rows, column) if column else None
        if table is None and name:
            raise InputError(f"the rows have no column {name!r:.80} to take weights from")
        mark = self.schema.target.decimal
        return None if table is None else read_weights(table, column, targets, mark)

    def save(
        self, artifacts: str | Path = "artifacts", name: str | None = None, *, promote: bool = False
    ) -> Path | str:
        """Store the model as its name's next version, and give the path or URL, for `load`.

        Args:
            artifacts: The folder of models, or a URL such as "s3://bucket/models".
            name: The default is the name that the model was loaded or saved under.
            promote: Whether to make this version the live one. A first version always is.

        Example:
            >>> model.save("artifacts", "churn")
            PosixPath('artifacts/churn/1.joblib')
        """
        from .artifact.registry import ModelRegistry

        if not (name := name or self.name):
            raise InputError("give the model a name: save(artifacts, name=...)")
        registry = ModelRegistry(artifacts)
        return registry.path(name, registry.save(self, name, promote=promote))

    def answer(self, matrix: Floats, options: PredictOptions = PREDICT) -> Prediction:
        """Answer for rows that the schema has encoded."""
        decode = self.schema.target.decode
        if options is PREDICT or options == PREDICT:
            codes = self.ensemble.predict(matrix)
            return Prediction(self.ensemble.default, decode(codes), codes)
        answer = self.ensemble.answer(matrix, self.resolve(options))
        answer.codes, answer.predictions = answer.predictions, decode(answer.predictions)
        if answer.votes is not None:
            answer.votes = decode(answer.votes)
        return answer

    def resolve(self, options: PredictOptions) -> PredictOptions:
        """The options as the ensemble takes them, with `positive` as a class index."""
        if options.positive is None or self.ensemble.classes != 2:
            return options
        index = -1.0
        with suppress(InputError):
            index = self.schema.target.encode([options.positive])[0]
        if not index >= 0:
            raise InputError(
                f"positive must be one of {self.classes}, not {options.positive!r:.80}"
            )
        return replace(options, positive=int(index))

    def warm(self) -> None:
        """Build the usual programs and load their kernels, so that no request waits for that."""
        self.schema.warm()
        row = np.zeros((0, self.ensemble.width))
        for rule in self.ensemble.rules.values():
            with suppress(InputError):  # a rule without probabilities cannot apply a threshold
                self.ensemble.predict(row, rule.name)
        rule = self.ensemble.rule()
        self.answer(row, PredictOptions(probabilities=rule.probabilities is not None))
        self.answer(row, PredictOptions(votes=True))

    def _field(self, options: PredictOptions, name: str) -> Callable[[Floats], Array]:
        """A function from an encoded matrix to one field of its `Prediction`."""
        return lambda matrix: getattr(self.answer(matrix, options), name)

    def _run(self, rows: Any, compute: Callable[[Floats], Array]) -> Array:
        """Encode the rows, warn the public method's caller about them, and compute their answer."""
        if type(rows) is list or (type(rows) is np.ndarray and rows.ndim):
            count = len(rows)
        elif (table := frame_table(rows)) is not None:
            rows, count = table, table.rows
        else:
            count = 0
        if count > 2 * _LEAST_BLOCK_ROWS and self._encodes_on_threads():
            size = -(-count // max(2 * free_threads(), -(-count // _MOST_BLOCK_ROWS)))
            results = self.schema.map_blocks(
                [rows],
                max(size, _LEAST_BLOCK_ROWS),
                lambda block, _: (block.without_matrix(), compute(block.matrix)),
                parallel_map,
            )
            blocks, answers = zip(*results, strict=True)
            encoded, answer = Encoded.join(blocks), np.concatenate(answers)
        else:
            encoded = self.schema.encode(rows)
            answer = compute(encoded.matrix)
        if encoded.unseen_categories or encoded.far_values or encoded.notes:
            for warning in encoded.warnings:
                warn(warning, InputWarning, stacklevel=3)
        return answer

    def _encodes_on_threads(self) -> bool:
        """The engine uses threads itself. But for a fast model, encoding is much of the work."""
        return free_threads() > 1 and self.ensemble.cost < _SLOW_NANOSECONDS * self.schema.width
