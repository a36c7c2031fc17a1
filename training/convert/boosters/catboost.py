"""CatBoost's `Converter`. It reads the model's JSON export.

CatBoost numbers all the tests that its splits can make: first each border of each number, then each
category that is tested on its own, and then each border of each counter. A counter is a statistic
of the target for a combination of categories and tests, which is looked up by its hash.
"""

import json
import re
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from .... import engine
from ....arrays import Array, Floats
from ....engine import Node, Tree
from ....engine.ops.lookup import MULTIPLIER
from ....engine.ops.trees import before_rounding
from ....errors import UnsupportedError
from ....io.values import MISSING_MARKERS
from ....schema.hashing import category_hash, signed
from ..column_tracking import TrackedColumns, read_numbers, untracked
from ..converter import (
    ConvertContext,
    Converter,
    ModelInterface,
    Predictor,
    equals,
    not_fitted,
    unsupported,
)
from .forest import ask, boosted, from_library, refuse_subclass, sum_of_trees

_CLASS_LINKS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal", "MultiClassOneVsAll"), "sigmoid"),
    "MultiClass": "softmax",
}
_EMPTY_BUCKET = 2**64 - 1
_UNDO_HASH = pow(MULTIPLIER, -2, 2**64)  # A lone category's key is its hash × MULTIPLIER².
# Texts that mean a missing value or a truth value, unless the model knows them as categories.
_MARKERS = {
    category_hash(text): text
    for marker in sorted({*MISSING_MARKERS, "true", "false", "0", "1"})
    for text in (marker, marker.upper(), marker.title(), marker.replace("nan", "NaN"))
}


class _Test(NamedTuple):
    """A row goes right if this column of what the trees read exceeds the threshold."""

    column: int
    threshold: float
    missing_left: bool = True


def _loss_of(model: Any) -> str:
    params = json.loads(dict(model.get_metadata()).get("params", "{}"))
    return str(params.get("loss_function", {}).get("type", "RMSE"))


def _describe(model: Any) -> ModelInterface:
    import catboost

    kinds = catboost.CatBoostClassifier, catboost.CatBoostRegressor, catboost.CatBoostRanker
    refuse_subclass(model, [catboost.CatBoost, *kinds])
    if not model.is_fitted():
        raise not_fitted(model)
    names = tuple(model.feature_names_)
    named = names != tuple(map(str, range(len(names))))
    classes = None
    if _loss_of(model) in _CLASS_LINKS or hasattr(model, "predict_proba"):
        classes = np.asarray(model.classes_) if len(model.classes_) else np.arange(2)
    return ModelInterface(names if named else None, len(names), classes, classes is not None)


def _compile(model: Any, context: ConvertContext) -> Predictor:
    classes, loss = _describe(model).classes, _loss_of(model)
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise unsupported(model, "text or embedding features")
    with TemporaryDirectory() as folder:
        model.save_model(str(Path(folder, "model.json")), format="json")
        stored = json.loads(Path(folder, "model.json").read_bytes())
    scale, bias = stored["scale_and_bias"]
    width = max(len(bias), 1)
    if width > 1 if classes is None else loss not in _CLASS_LINKS:
        raise unsupported(model, f"the loss {loss!r}")
    if float(dict(model.get_metadata()).get("binclass_probability_threshold", 0.5)) != 0.5:
        raise unsupported(model, "a probability threshold other than 0.5")

    before, columns, tests = _read_features(stored, context.columns)
    trees = [_symmetric_tree(tree, tests) for tree in stored.get("oblivious_trees", ())]
    trees += [_nested_tree(tree, tests) for tree in stored.get("trees", ())]
    trees = [tree._replace(value=scale * np.asarray(tree.value)) for tree in trees]
    base = np.array(bias or [0.0], np.float64)
    raw = sum_of_trees(trees, columns, base, [0] * len(trees), lambda at: float(np.float32(at)))
    links = [engine.link("exp")] if _is_exponential(model) else []
    links = links if classes is None else [engine.link(_CLASS_LINKS[loss])]
    params = {"stages": len(trees), "loss": loss}
    return boosted("catboost", engine.chain(*before, raw), width, links, classes, **params)


def _is_exponential(model: Any) -> bool:
    return _loss_of(model) in ("Poisson", "Tweedie")


def _read_features(
    stored: dict[str, Any], columns: TrackedColumns
) -> tuple[list[Node], TrackedColumns, list[_Test]]:
    """What the trees read (the inputs, then categories' tests, then counters), and every test."""
    info = stored["features_info"]
    numbers = {one["feature_index"]: one for one in info.get("float_features", ())}
    categorical = {one["feature_index"]: one for one in info.get("categorical_features", ())}
    read_numbers(
        [columns[one["flat_feature_index"]] for one in numbers.values()], nan=True, rounds=True
    )
    tests = [
        _number_test(one, border) for one in numbers.values() for border in one["borders"] or ()
    ]
    hashes = {at: _read_hash(columns, one) for at, one in categorical.items()}
    nodes = [engine.columns(range(len(columns)))]

    def is_category(feature: int, value: int) -> Node:
        _note_hashes(columns, categorical[feature], [value])
        return engine.chain(hashes[feature], equals(signed(value)))

    def element(part: dict[str, Any]) -> Node:
        if part["combination_element"] == "cat_feature_value":
            return hashes[part["cat_feature_index"]]
        if part["combination_element"] == "cat_feature_exact_value":
            return is_category(part["cat_feature_index"], part["value"])
        test = _number_test(numbers[part["float_feature_index"]], part["border"])
        return engine.trees([_full_tree([test], np.array([[0.0], [1.0]]), None)], float32=False)

    for at, feature in categorical.items():
        for value in feature.get("values", ()):
            tests.append(_Test(len(columns) + len(nodes) - 1, 0.5))
            nodes.append(is_category(at, value))
    width = len(columns) + len(nodes) - 1
    for identifier, group in groupby(info.get("ctrs", ()), lambda counter: counter["identifier"]):
        counters, table = list(group), stored["ctr_data"][identifier]
        rows = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
        rows = rows[[int(key) != _EMPTY_BUCKET for key in rows[:, 0]]]
        keys, parts = [int(key) for key in rows[:, 0]], counters[0]["elements"]
        if len(parts) == 1:
            feature = categorical[parts[0]["cat_feature_index"]]
            _note_hashes(columns, feature, [key * _UNDO_HASH for key in keys])
        values = [_counter_values(one, rows[:, 1:], table) for one in counters]
        look_up = engine.hashed(np.array(keys, np.uint64), np.column_stack(values))
        nodes.append(engine.chain(engine.concat(*map(element, parts)), look_up))
        for counter in counters:
            tests += [_Test(width, float(np.float32(border))) for border in counter["borders"]]
            width += 1
    before = [engine.concat(*nodes)] if nodes[1:] else []
    return before, [*columns, *untracked(width - len(columns))], tests


def _number_test(feature: dict[str, Any], border: float) -> _Test:
    threshold = before_rounding(np.array([np.float32(border)], np.float64))[0]
    missing_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
    return _Test(feature["flat_feature_index"], threshold, not missing_right)


def _read_hash(columns: TrackedColumns, feature: dict[str, Any]) -> Node:
    """The schema hashes a category's text. An imputer's text is filled in here, as its hash."""
    at = feature["flat_feature_index"]
    column, node = columns[at], engine.columns([at])
    fills = [text for marker, text in column.text_fills if not isinstance(marker, str)]
    if not (column.source and column.raw) or len(fills) < len(column.text_fills):
        raise UnsupportedError("a CatBoost category that an earlier step makes is not supported")
    column.source.hashed = True
    if fills:
        return engine.chain(node, engine.impute(category_hash(fills[0])))
    column.forbid_nan()
    return node


def _note_hashes(columns: TrackedColumns, feature: dict[str, Any], values: list[int]) -> None:
    if source := columns[feature["flat_feature_index"]].source:
        source.hashes.update(map(signed, values))
        for text in (text for code, text in _MARKERS.items() if code in source.hashes):
            source.code(text)


def _counter_values(counter: dict[str, Any], counts: Array, table: dict[str, Any]) -> Floats:
    """The counter for each key and then for an unseen one, in CatBoost's float32 arithmetic."""
    counts = np.vstack([counts.astype(np.float64), np.zeros(counts.shape[1])])
    kind, border = counter["ctr_type"], counter["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        good, total = counts[:, 0], np.full(len(counts), table["counter_denominator"])
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        good, total = counts.T
    elif kind == "Buckets":
        good, total = counts[:, border], counts.sum(axis=1)
    else:
        good, total = counts[:, border + 1 :].sum(axis=1), counts.sum(axis=1)
    names = "prior_numerator", "prior_denomerator", "shift", "scale"  # as CatBoost spells them
    above, below, shift, scale = (np.float32(counter[name]) for name in names)
    share = (good.astype(np.float32) + above) / (total.astype(np.float32) + below)
    return np.asarray((share + shift) * scale, np.float64)


def _symmetric_tree(stored: dict[str, Any], tests: list[_Test]) -> Tree:
    """The last split gives a leaf's highest bit, and so is the root."""
    levels = [tests[split["split_index"]] for split in reversed(stored["splits"] or ())]
    values = np.reshape(stored["leaf_values"], (1 << len(levels), -1))
    return _full_tree(levels, values, stored.get("leaf_weights") or None)


def _full_tree(levels: list[_Test], values: Floats, weights: list[float] | None) -> Tree:
    splits = len(values) - 1
    nodes = np.arange(2 * splits + 1)
    table = np.repeat([*levels, _Test(0, 0.0)], 1 << np.arange(len(levels) + 1), axis=0)
    left = np.where(nodes < splits, 2 * nodes + 1, -1)
    value = np.vstack([np.zeros((splits, values.shape[1])), values])
    cover = None if weights is None else np.append(np.zeros(splits), weights)
    return _tree(left, table, value, cover)


def _nested_tree(root: dict[str, Any], tests: list[_Test]) -> Tree:
    nodes, children = [root], []
    for node in nodes:  # The list grows as it is read.
        children.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    table = [tests[n["split"]["split_index"]] if "split" in n else _Test(0, 0) for n in nodes]
    blank = np.zeros(np.size(nodes[-1]["value"]))
    value = np.array([blank + node.get("value", 0) for node in nodes])
    cover = np.array([node.get("weight", 0.0) for node in nodes])
    return _tree(np.array(children), np.array(table), value, cover)


def _tree(left: Array, tests: Floats, value: Floats, cover: Floats | None) -> Tree:
    """`tests` has a `_Test` for each node. A right child follows its left one."""
    column, threshold, missing_left = tests.T
    return Tree(left, left + 1, column.astype(np.int64), threshold, missing_left, value, cover)


def _ask(model: Any, rows: Any) -> tuple[Array | None, Floats | None]:
    """A bare `CatBoost` gives raw sums by default. It is asked for what its wrapper would give."""
    classes = _describe(model).classes
    if classes is None and not _is_exponential(model):
        return ask(model, rows, classes)
    kind = "Exponent" if classes is None else "Probability"
    return ask(model, rows, classes, prediction_type=kind)


def _load(path: Path) -> Any:
    import catboost

    with path.open("rb") as file:
        form = "cbm" if file.read(3) == b"CBM" else "json"
    return catboost.CatBoost().load_model(str(path), form)


CATBOOST = Converter(
    library="catboost",
    owns=from_library("catboost"),
    describe=_describe,
    compile=_compile,
    ask=_ask,
    tolerance=lambda _: 1e-9,
    signature=re.compile(rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info)"'),
    load=_load,
)
