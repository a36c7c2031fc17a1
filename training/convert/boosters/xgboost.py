"""XGBoost's `Converter`. It reads the model's JSON form, whose numbers are float32."""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from .... import engine
from ....arrays import Array, Floats
from ....engine import Node, Tree
from ....engine.ops.trees import before_rounding
from ....errors import InputError, UnsupportedError
from ..column_tracking import TrackedColumns
from ..converter import (
    ConvertContext,
    Converter,
    ModelInterface,
    Predictor,
    not_fitted,
    settings,
    unsupported,
)
from .forest import (
    ask,
    boosted,
    category_ranges,
    from_library,
    read_codes,
    refuse_subclass,
    sum_of_trees,
    with_missing,
)

_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), ""),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror", "binary:logitraw"), ""),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), ""),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
_WRAPPERS = ("XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor")
_SETTINGS = ("booster", "learning_rate", "max_depth", "min_child_weight")
# The integer types of categories, by XGBoost's number for each.
_CATEGORY_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 9))
_LEAF_ROWS = 500


def _booster_of(model: Any) -> Any:
    """The trees that `predict` uses: a wrapper stops at the best iteration, and a booster never."""
    import xgboost

    refuse_subclass(model, [xgboost.Booster, *(getattr(xgboost, name) for name in _WRAPPERS)])
    if isinstance(model, xgboost.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    booster = model.get_booster()
    best = None if model.booster == "gblinear" else booster.attr("best_iteration")
    return booster if best is None else booster[: int(best) + 1]


def _describe(model: Any) -> ModelInterface:
    booster = _booster_of(model)
    try:
        learner = json.loads(booster.save_config())["learner"]
        width = booster.num_features()
    except ValueError:
        raise not_fitted(model) from None
    count = int(learner["learner_model_param"]["num_class"])
    objective = learner["objective"]["name"]
    classes = np.arange(max(count, 2)) if count > 1 or objective == "binary:logistic" else None
    if hasattr(model, "fit"):
        classes = getattr(model, "classes_", None)
    names = tuple(booster.feature_names or ()) or None
    labels_only = objective == "multi:softmax" and not hasattr(model, "fit")
    return ModelInterface(names, width, classes, classes is not None and not labels_only)


def _compile(model: Any, context: ConvertContext) -> Predictor:
    booster, classes = _booster_of(model), _describe(model).classes
    learner = json.loads(booster.save_raw("json"))["learner"]
    ensemble, objective = learner["gradient_booster"], learner["objective"]["name"]
    shape, link = learner["learner_model_param"], _LINKS.get(objective)
    width = max(int(shape["num_class"]), 1)
    if ensemble["name"] == "gblinear":
        raise unsupported(model, "booster='gblinear'")
    if int(shape.get("num_target", 1)) > 1:
        raise unsupported(model, "several targets")
    if link is None or (width > 1 if classes is None else link not in ("sigmoid", "softmax")):
        raise unsupported(model, f"the objective {objective!r}")

    stored = ensemble.get("gbtree", ensemble)["model"]
    weights = ensemble.get("weight_drop", [1.0] * len(stored["trees"]))  # Only dart has these.
    trees = [_read_tree(*pair) for pair in zip(stored["trees"], weights, strict=True)]
    base = np.broadcast_to(_as_stored(json.loads(shape["base_score"])), width)
    if link in ("sigmoid", "exp"):  # It is stored as an answer, and the trees add to a margin.
        base = np.log(base / (1 - base) if link == "sigmoid" else base)
    categories = _categories(model.get_booster() if hasattr(model, "fit") else model)
    before, columns = read_codes(context.columns, categories, closed=True, rounds=True)
    marker = getattr(model, "missing", None)
    marker = np.nan if marker is None else marker
    with_gaps = _with_gaps(trees, marker, columns)
    raw = sum_of_trees(with_gaps, columns, base, stored["tree_info"], _limit_of)
    _check_leaves(booster, trees, marker, columns, raw)

    links = [engine.link(link)] if link else []
    params = {"stages": booster.num_boosted_rounds(), **settings(model, *_SETTINGS)}
    return boosted("xgboost", engine.chain(*before, raw), width, links, classes, **params)


def _as_stored(numbers: Any) -> Floats:
    """JSON has the shortest digits that name a float32, which as a float64 is another number."""
    return np.array(numbers, np.float32).astype(np.float64)


def _below(limits: Any) -> Floats:
    """The largest value whose float32 is less than each limit."""
    lower = np.nextafter(np.array(limits, np.float32, ndmin=1), np.float32(-np.inf))
    return np.asarray(before_rounding(lower.astype(np.float64)))


def _limit_of(threshold: float) -> float:
    """The inverse of `_below`."""
    return float(np.float32(np.nextafter(threshold, np.inf)))


def _read_tree(stored: dict[str, Any], weight: float) -> Tree:
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    conditions = _as_stored(stored["split_conditions"])
    value, outputs = conditions[:, None], int(stored["tree_param"]["size_leaf_vector"])
    if outputs > 1 and "leaf_weights" in stored:  # A leaf's right child is then its row of these.
        value = _as_stored(stored["leaf_weights"]).reshape(-1, outputs)[right * (left < 0)]
    elif outputs > 1:
        value = _as_stored(stored["base_weights"]).reshape(-1, outputs)
    ranges = {}
    fields = (stored.get(f"categories_{name}", []) for name in ("nodes", "segments", "sizes"))
    for node, first, size in zip(*fields, strict=True):
        ranges[node] = category_ranges(np.array(stored["categories"][first : first + size]), _below)
    feature = np.where(left < 0, 0, stored["split_indices"])
    cover = _as_stored(stored["sum_hessian"]) if "sum_hessian" in stored else None
    missing_left, value = np.array(stored["default_left"], bool), value * _as_stored(weight)
    return Tree(left, right, feature, _below(conditions), missing_left, value, cover, ranges)


def _categories(booster: Any) -> dict[int, list[Any]]:
    """The booster must be the whole one, since a slice of its trees forgets their categories."""
    if "c" not in (booster.feature_types or ()):
        return {}
    ensemble = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    encodings = ensemble.get("gbtree", ensemble)["model"].get("cats", {}).get("enc", [])
    return {at: _read_categories(one) for at, one in enumerate(encodings) if one["values"]}


def _read_categories(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return list(np.array(stored["values"]).astype(_CATEGORY_TYPES[stored["type"]]))
    if min(stored["values"]) < 0 or max(stored["values"]) > 127:
        raise UnsupportedError(
            "XGBoost garbles the names of categories that are not ASCII when it stores them. Fit "
            "the model on ASCII names, or in a pipeline after an OrdinalEncoder or OneHotEncoder"
        )
    text, offsets = bytes(stored["values"]).decode(), stored["offsets"]
    return [text[start:stop] for start, stop in pairwise(offsets)]


def _with_gaps(trees: list[Tree], marker: float, columns: TrackedColumns) -> list[Tree]:
    """A wrapper's `missing` value is missing, and so is a zero that a sparse matrix leaves out."""
    gaps = []
    if not np.isnan(marker):
        gaps.append((_below(marker)[0], before_rounding(_as_stored([marker]))[0]))
        for column in columns:
            column.mark(float(marker))
    if any(column.sparse for column in columns):
        gaps.append((np.nextafter(0, -1), 0.0))
    for low, high in gaps:
        trees = [with_missing(tree, low, high, np.asarray(tree.left) >= 0) for tree in trees]
    return trees


def _check_leaves(
    booster: Any, trees: list[Tree], marker: float, columns: TrackedColumns, raw: Node
) -> None:
    """Check that rows on and beside the thresholds reach XGBoost's own leaves.

    Its answers cannot show that: it adds in float32, whose rounding can hide a small leaf.
    """
    import xgboost

    cells = [[np.nan, marker, 0.0] for _ in columns]
    for tree in trees:
        feature, threshold = np.asarray(tree.feature), np.asarray(tree.threshold)
        for node in np.flatnonzero(np.asarray(tree.left) >= 0).tolist():
            cells[feature[node]].extend(np.ravel((tree.ranges or {}).get(node, threshold[node])))
    generator = np.random.default_rng(0)
    rows = np.column_stack([generator.choice(own, _LEAF_ROWS) for own in cells]).clip(-1e38, 1e38)
    rows = np.where(generator.random(rows.shape) < 0.5, rows, np.nextafter(rows, np.inf))
    given = scipy.sparse.csr_matrix(rows) if any(one.sparse for one in columns) else rows
    matrix = xgboost.DMatrix(given, missing=marker, nthread=1)
    leaves = booster.predict(matrix, pred_leaf=True, validate_features=False)
    theirs = np.tile(raw.arrays["base"], (_LEAF_ROWS, 1))
    reached = leaves.reshape(_LEAF_ROWS, -1).astype(np.int64).T
    for tree, output, own in zip(trees, raw.arrays["outputs"], reached, strict=True):
        values = np.asarray(tree.value)[own]
        theirs[:, output : output + values.shape[1]] += values
    if not np.allclose(engine.run(raw, rows), theirs, rtol=1e-12, atol=0):
        raise InputError("not imported: the compiled trees reach other leaves than XGBoost's")


def _ask(model: Any, rows: Any) -> tuple[Array | None, Floats | None]:
    import xgboost

    interface = _describe(model)
    given = rows if hasattr(model, "fit") else xgboost.DMatrix(rows, enable_categorical=True)
    if interface.classes is not None and not interface.has_probabilities:
        return model.predict(given).astype(np.int64), None
    return ask(model, given, interface.classes)


def _tolerance(node: Node) -> float:
    """XGBoost rounds its sum to float32 after each tree, and those errors add up at random."""

    def most_trees(node: Node) -> int:
        return max([len(node.arrays.get("outputs", ())), *map(most_trees, node.children)])

    return float(16 * np.finfo(np.float32).eps * (1 + most_trees(node) ** 0.5))


def _load(path: Path) -> Any:
    """A file that a wrapper saved is loaded as a wrapper, which stops at the best iteration."""
    import xgboost

    content = bytearray(path.read_bytes())  # Given a path, XGBoost would go by its suffix.
    booster = xgboost.Booster(model_file=content)
    role = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if role not in ("classifier", "regressor", "ranker"):
        return booster
    wrapper = getattr(xgboost, f"XGB{role.title()}")()
    wrapper.load_model(content)
    return wrapper


XGBOOST = Converter(
    library="xgboost",
    owns=from_library("xgboost"),
    describe=_describe,
    compile=_compile,
    ask=_ask,
    tolerance=_tolerance,
    sums_in_float32=True,
    signature=re.compile(rb'\s*\{(\s*"|L\0{7}.|[iU].)(learner|version|Config)', re.DOTALL),
    load=_load,
)
