"""LightGBM's `Converter`. It reads the model's text form, which holds every number exactly."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from .... import engine
from ....arrays import Array, Floats
from ....engine import Node, Tree
from ....errors import UnsupportedError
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
    set_bits,
    sum_of_trees,
    with_missing,
)

# LightGBM reads a value this small as zero. Those are the values in (_BELOW_ZERO, _ZERO].
_ZERO = float(np.float32(1e-35))
_BELOW_ZERO = float(np.nextafter(-_ZERO, -1))
_MISSING_IS_ZERO = 1
_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), ()),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), ()),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), ("exp",)),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), ("sigmoid",)),
    "multiclass": ("softmax",),
}
_SETTINGS = ("boosting_type", "learning_rate", "num_leaves", "min_child_samples")


def _booster_of(model: Any) -> Any:
    import lightgbm

    wrappers = lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, lightgbm.LGBMRanker
    refuse_subclass(model, [lightgbm.Booster, *wrappers])
    if isinstance(model, lightgbm.Booster):
        return model
    if not model.__sklearn_is_fitted__():
        raise not_fitted(model)
    return model.booster_


def _sections(text: str) -> list[dict[str, str]]:
    """The fields of the header, and then of each tree."""
    blocks = text.partition("\nend of trees")[0].split("\nTree=")
    return [dict(line.partition("=")[::2] for line in block.split("\n")) for block in blocks]


def _classes_of(model: Any, header: dict[str, str]) -> Array | None:
    if hasattr(model, "fit"):
        return getattr(model, "classes_", None)
    count = int(header["num_class"])
    binary = header.get("objective", "").startswith("binary")
    return np.arange(max(count, 2)) if binary or count > 1 else None


def _describe(model: Any) -> ModelInterface:
    booster = _booster_of(model)
    names = tuple(booster.feature_name())
    named = names != tuple(f"Column_{at}" for at in range(len(names)))
    classes = _classes_of(model, _sections(booster.model_to_string(num_iteration=1))[0])
    return ModelInterface(names if named else None, len(names), classes, classes is not None)


def _compile(model: Any, context: ConvertContext) -> Predictor:
    booster = _booster_of(model)
    text = booster.model_to_string()  # Like `predict`, it stops at the best iteration.
    header, *blocks = _sections(text)
    if any(block.get("is_linear") == "1" for block in blocks):
        raise unsupported(model, "linear_tree=True")
    if settings(model, "pred_early_stop").get("pred_early_stop"):
        raise unsupported(model, "pred_early_stop=True")
    categories = _categories(booster.pandas_categorical or [], header, text)
    before, columns = read_codes(context.columns, categories, closed=False, rounds=False)
    width = int(header["num_tree_per_iteration"])
    outputs = np.arange(len(blocks)) % width
    raw = sum_of_trees(list(map(_read_tree, blocks)), columns, np.zeros(width), outputs, _middle)
    stages, classes = len(blocks) // width, _classes_of(model, header)
    link = _link(model, header.get("objective", "custom"), classes, width)
    if "average_output" in header:  # a random forest, whose raw score is still the sum
        link.insert(0, engine.scale(0.0, stages))
    params = {"stages": stages, **settings(model, *_SETTINGS)}
    return boosted("lightgbm", engine.chain(*before, raw), width, link, classes, **params)


def _link(model: Any, objective: str, classes: Array | None, width: int) -> list[Node]:
    name, *options = objective.split()
    if name not in _LINKS:
        raise unsupported(model, f"the objective {name!r}")
    if classes is not None and not {"sigmoid", "softmax"}.intersection(_LINKS[name]):
        raise unsupported(model, f"the objective {name!r}, which gives no probabilities,")
    if width > 1 and (classes is None or len(classes) != width):
        raise unsupported(model, f"{width} outputs for its target")
    if "sqrt" in options:  # It was fitted on the target's signed root, which x × |x| undoes.
        both = engine.concat(engine.columns([0]), engine.function("absolute"))
        return [both, engine.function("products")]
    slopes = [float(one.partition(":")[2]) for one in options if one.startswith("sigmoid:")]
    steeper = [engine.stretch(slope, 0.0) for slope in slopes if slope != 1]
    return [*steeper, *map(engine.link, _LINKS[name])]


def _categories(lists: list[list[Any]], header: dict[str, str], text: str) -> dict[int, list[Any]]:
    """The categories of each column that was a pandas category.

    LightGBM stores the lists in the order of their columns, but not which columns those were: an
    ordered category is split as a number, and a plain integer may be split as a category. So each
    list is matched to a column whose range of values fits it, and only a sole match is taken.
    """
    found = re.search(r"\[categorical_feature: ([\d,]+)\]", text)
    declared = set(map(int, found[1].split(","))) if found else set()
    ranges = header["feature_infos"].split()

    def fits(at: int, count: int, ordered: bool) -> bool:
        if ranges[at] == "none":  # a column that no split could use
            return at in declared or (ordered and count == 1)
        if ranges[at].startswith("["):
            return ordered and ranges[at] == f"[0:{count - 1}]"
        return max(map(int, ranges[at].split(":"))) < count

    def match(step: int, ordered: bool) -> list[int]:
        free = iter(range(len(ranges))[::step])
        picks = [
            next((at for at in free if fits(at, len(one), ordered)), -1) for one in lists[::step]
        ]
        return picks[::step]

    for ordered in (False, True):
        if -1 not in (first := match(1, ordered)) and first == match(-1, ordered):
            return dict(zip(first, lists, strict=True))
    raise UnsupportedError(
        "this LightGBM model does not record which of its columns were pandas categories. Fit it "
        "with the categorical features, and no others, as unordered pandas categories"
    )


def _read_tree(block: dict[str, str]) -> Tree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    values = np.array(block["leaf_value"].split(), np.float64)
    splits = len(values) - 1

    def field(name: str) -> Array:
        numbers = np.array(block.get(name, "").split(), np.float64)
        return np.append(numbers, np.zeros(len(values)))

    left, right, feature, decision = (
        field(name).astype(np.int64)
        for name in ("left_child", "right_child", "split_feature", "decision_type")
    )
    left, right = (np.where(side < 0, splits + ~side, side) for side in (left, right))
    left[splits:] = -1
    # A decision's bit 0 marks a category and bit 1 sends missing values left. The rest say what is
    # missing: 0 for nothing (NaN is then read as 0), 1 for zero and 2 for NaN.
    stored, categorical, missing = field("threshold"), decision & 1 == 1, decision >> 2
    tiny = (stored > _BELOW_ZERO) & (stored <= _ZERO)
    threshold = np.where(tiny, np.where(stored < 0, _BELOW_ZERO, _ZERO), stored)
    missing_left = np.where(missing > 0, decision & 2 > 0, stored >= 0) | categorical
    value = np.append(np.zeros(splits), values)[:, None]
    cover = np.append(np.zeros(splits), np.array(block["leaf_count"].split() or ["0"], np.float64))

    # A split's own categories go left, and a range goes right, so its children change places.
    left, right = np.where(categorical, [right, left], [left, right])
    ranges = {}
    bounds = np.array(block.get("cat_boundaries", "").split(), np.int64)
    words = np.array(block.get("cat_threshold", "").split(), "<u4")
    for node in np.flatnonzero(categorical).tolist():
        own = words[bounds[int(stored[node])] : bounds[int(stored[node]) + 1]]
        ranges[node] = category_ranges(set_bits(own), _below_code)
    tree = Tree(left, right, feature, threshold, missing_left, value, cover, ranges)
    return with_missing(tree, _BELOW_ZERO, _ZERO, (missing == _MISSING_IS_ZERO) & ~categorical)


def _middle(threshold: float) -> float:
    """LightGBM puts a threshold just above the middle of two training values."""
    return float(np.nextafter(threshold, -np.inf))


def _below_code(codes: Floats) -> Floats:
    """A value is cut toward zero to give its code, so code 0 starts just above −1."""
    return np.where(codes == 0, -1.0, np.nextafter(codes, -np.inf))


def _ask(model: Any, rows: Any) -> tuple[Array | None, Floats | None]:
    return ask(model, rows, _describe(model).classes)


def _load(path: Path) -> Any:
    import lightgbm

    text = path.read_text("utf-8")
    # LightGBM itself takes a file that has lost its last trees, or its categories.
    if not re.search(r"\nend of parameters\s*(pandas_categorical:(null|\[.*\])\s*)?$", text):
        raise ValueError("it is cut short")
    # With the trees' sizes LightGBM parses them in parallel, where an error ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


LIGHTGBM = Converter(
    library="lightgbm",
    owns=from_library("lightgbm"),
    describe=_describe,
    compile=_compile,
    ask=_ask,
    tolerance=lambda _: 1e-9,
    signature=re.compile(rb"tree\r?\nversion="),
    load=_load,
)
