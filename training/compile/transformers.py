"""Whatever stands before an estimator: each becomes a node and the lanes that leave it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from sklearn import compose, frozen, impute, pipeline, preprocessing

from ... import engine
from ...engine import Node
from . import scalers
from .encoders import compile_encoder
from .imputers import compile_imputer
from .lanes import Lanes, read_numbers
from .refusal import compiler_of, refuse, within

Transformed = tuple[Node | None, Lanes]


def compile_steps(steps: Iterable[tuple[str, Any]], lanes: Lanes) -> Transformed:
    nodes = []
    for name, step in steps:
        if step is not None and step != "passthrough":
            with within(f"step {name!r}"):
                node, lanes = compile_transformer(step, lanes)
            nodes += [node] if node else []
    return engine.chain(*nodes) if nodes else None, lanes


def compile_transformer(transformer: Any, lanes: Lanes) -> Transformed:
    return compiler_of(transformer, COMPILERS)(transformer, lanes)


def compile_columns(transformer: Any, lanes: Lanes) -> Transformed:
    weights = transformer.transformer_weights or {}
    nodes, out = [], []
    for name, part, _ in transformer.transformers_:
        chosen = transformer._transformer_to_input_indices[name]
        if part == "drop" or not len(chosen):
            continue
        with within(f"transformer {name!r}"):
            node, made = compile_transformer(part, [lanes[column] for column in chosen])
        steps = [engine.columns(chosen), *([node] if node else [])]
        if name in weights:
            read_numbers(made, nan=True)
            steps.append(engine.stretch(float(weights[name]), 0.0))
            made = [replace(lane, raw=False, units=None) for lane in made]
        nodes.append(engine.chain(*steps))
        out += [replace(lane, sparse=transformer.sparse_output_) for lane in made]
    return engine.concat(*nodes), out


def compile_identity(transformer: Any, lanes: Lanes) -> Transformed:
    """scikit-learn writes "passthrough" as a FunctionTransformer without a function."""
    if transformer.func is not None:
        raise refuse(transformer, f"func={getattr(transformer.func, '__name__', 'a function')}")
    if transformer.validate:
        read_numbers(lanes, nan=False)
    return None, lanes


COMPILERS: dict[type, Callable[[Any, Lanes], Transformed]] = {
    **scalers.COMPILERS,
    compose.ColumnTransformer: compile_columns,
    frozen.FrozenEstimator: lambda part, lanes: compile_transformer(part.estimator, lanes),
    impute.SimpleImputer: compile_imputer,
    pipeline.Pipeline: lambda part, lanes: compile_steps(part.steps, lanes),
    preprocessing.FunctionTransformer: compile_identity,
    preprocessing.OneHotEncoder: compile_encoder,
    preprocessing.OrdinalEncoder: compile_encoder,
}
