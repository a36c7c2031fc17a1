"""Bagging, voting, stacking, AdaBoost and one-vs-rest, combined as scikit-learn combines them."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, multiclass

from .... import engine
from ....arrays import Array, Floats
from ....engine import Node
from ..column_tracking import read_numbers, untracked
from ..converter import (
    ARGMAX,
    Compile,
    Composition,
    ConvertContext,
    Predictor,
    by_decision,
    by_probability,
    look_up,
    numbered,
    settings,
    unsupported,
    with_link,
    within,
)


def _compile_bagging(estimator: Any, context: ConvertContext) -> Predictor:
    classes = getattr(estimator, "classes_", None)
    indices = None if classes is None else np.arange(len(classes))
    every = np.arange(len(context.columns))
    members = []
    with within(f"{type(estimator).__name__}'s members"):
        for one, features in zip(
            estimator.estimators_, estimator.estimators_features_, strict=True
        ):
            columns = [context.columns[feature] for feature in features]
            chosen = None if np.array_equal(features, every) else engine.columns(features)
            member = replace(context.inner(indices), columns=columns).compile(one)
            members.append(member.after(chosen))
    rule = "mean" if classes is None else "sum" if members[0].probabilities else "vote"
    bag = _combined("bag", Composition(rule, numbered(members)), classes, context)
    decisions = [member.decision for member in members if member.decision]
    complete = classes is not None and all(
        len(one.classes_) == len(classes) for one in estimator.estimators_
    )
    decision = mean_of(decisions) if complete and len(decisions) == len(members) else None
    params = settings(estimator, "n_estimators", "max_samples", "max_features")
    return replace(bag, decision=decision, params=params)


def _compile_voting(estimator: Any, context: ConvertContext) -> Predictor:
    classes = getattr(estimator, "classes_", None)
    members = _named_members(estimator, context)
    kept = [member != "drop" for _, member in estimator.estimators]
    weights = None if estimator.weights is None else np.asarray(estimator.weights, np.float64)[kept]
    if weights is not None and (weights.min() < 0 or not weights.sum()):
        raise unsupported(estimator, "negative weights, or none above zero,")
    if classes is not None and estimator.voting == "hard":
        vote = _combined("voting", Composition("vote", members, weights), classes, context)
        return replace(vote, probabilities=None)
    rule = "weighted" if weights is not None else "mean" if classes is None else "sum"
    return _combined("voting", Composition(rule, members, weights), classes, context)


def _compile_stacking(estimator: Any, context: ConvertContext) -> Predictor:
    if isinstance(getattr(estimator, "classes_", None), list):
        raise unsupported(estimator, "several targets")
    members = _named_members(estimator, context)
    methods = [method for method in estimator.stack_method_ if method is not None]
    outputs = [
        _stacked(estimator, member, method)
        for member, method in zip(members.values(), methods, strict=True)
    ]
    columns = list(untracked(sum(estimator._n_feature_outs)))
    if estimator.passthrough:
        outputs.append(engine.columns(np.arange(len(context.columns))))
        columns += context.columns
    classes = getattr(estimator, "classes_", None)
    with within("final_estimator"):
        second = replace(context.inner(), columns=columns).compile(estimator.final_estimator_)
    if classes is not None:
        members = {id: _as_classifier(member, classes) for id, member in members.items()}
    return replace(
        second.after(engine.concat(*outputs)),
        kind="stack",
        classes=classes,
        params={"second": second.kind, **settings(estimator, "passthrough")},
        composition=Composition("stack", members) if context.list_members else None,
    )


def _compile_adaboost(estimator: Any, context: ConvertContext) -> Predictor:
    read_numbers(context.columns, nan=False, rounds=True)
    classes = getattr(estimator, "classes_", None)
    with within(f"{type(estimator).__name__}'s members"):
        members = [context.inner(classes).compile(one) for one in estimator.estimators_]
    weights = estimator.estimator_weights_[: len(members)]
    params = {"stages": len(members), **settings(estimator, "learning_rate", "loss")}
    if classes is None:
        values = engine.concat(*(member.predict for member in members))
        median = engine.function("median", table=weights[:, None])
        return Predictor("adaboost", engine.chain(values, median), params=params)
    # A class's margin is how far its score lies above the mean of all classes' scores.
    count = len(classes)
    others = max(count - 1, 1)
    scores = mean_of([member.one_hot_vote() for member in members], weights)
    margins = (np.eye(count) - 1 / count) * count / others
    if getattr(estimator, "_old_algorithm", None) == "SAMME.R":  # the default before 1.6
        floor, log = engine.clip(np.finfo(np.float64).eps, np.inf), engine.link("log")
        logs = [engine.chain(member.shares(), floor, log) for member in members]
        scores = engine.weighted_sum(logs, None, weights.sum())
        margins = (np.eye(count) - 1 / count) * others
    decision = engine.chain(scores, engine.affine(2 * margins[:, 1:] if count == 2 else margins, 0))
    predictor = by_decision("adaboost", classes, decision, **params)
    return with_link(predictor, engine.scale(0.0, max(others, 2)), engine.link("softmax"))


def _compile_one_vs_rest(estimator: Any, context: ConvertContext) -> Predictor:
    if estimator.multilabel_:
        raise unsupported(estimator, "several targets")
    with within(f"{type(estimator).__name__}'s estimator"):
        members = [context.inner().compile(one) for one in estimator.estimators_]
    classes, first, second = estimator.classes_, members[0], engine.columns([1])
    by_margin = hasattr(estimator, "decision_function")
    if first.classes is None or (by_margin and not first.decision):
        raise unsupported(estimator, f"the decision values of this {first.kind}")
    shares = first.shares()
    if len(members) > 1:
        shares = engine.concat(*(engine.chain(one.shares(), second) for one in members))
        shares = engine.chain(shares, engine.link("normalize"))
    if not by_margin:
        return by_probability("one-vs-rest", classes, shares)
    decision = engine.concat(*(one.decision for one in members if one.decision))
    predictor = by_decision("one-vs-rest", classes, decision)
    return replace(predictor, probabilities=shares if first.probabilities else None)


def mean_of(nodes: list[Node], weights: Floats | None = None) -> Node:
    total = len(nodes) if weights is None else weights.sum()
    return engine.weighted_sum(nodes, weights, float(total))


def _combined(
    kind: str, composition: Composition, classes: Array | None, context: ConvertContext
) -> Predictor:
    members, weights = composition.members.values(), composition.weights
    if classes is None:
        combined = Predictor(kind, mean_of([member.predict for member in members], weights))
    else:
        scores = [
            one.one_hot_vote() if composition.rule == "vote" else one.shares() for one in members
        ]
        combined = by_probability(kind, classes, mean_of(scores, weights))
    return replace(combined, composition=composition if context.list_members else None)


def _named_members(estimator: Any, context: ConvertContext) -> dict[str, Predictor]:
    members = {}
    for name, one in estimator.named_estimators_.items():
        if one != "drop":
            with within(f"member {name!r}"):
                members[name] = context.inner().compile(one)
    return members


def _stacked(estimator: Any, member: Predictor, method: str) -> Node:
    """What the second model reads of one member."""
    if member.classes is None:
        return member.predict
    if method == "predict":
        return engine.chain(member.predict, look_up(member.classes))
    if method == "predict_proba" and member.probabilities:
        redundant = [engine.columns([1])] if len(member.classes) == 2 else []
        return engine.chain(member.probabilities, *redundant)
    if method == "decision_function" and member.decision:
        return member.decision
    raise unsupported(estimator, f"{method} of its {member.kind} member")


def _as_classifier(member: Predictor, classes: Array) -> Predictor:
    """A regressor in a stack of classifiers predicts a class index, and votes for the nearest."""
    if member.classes is not None:
        return member
    index = np.arange(len(classes))
    nearness = engine.affine([2.0 * index], -(index**2))  # x² − (x − index)²
    return replace(member, classes=classes, predict=engine.chain(member.predict, nearness, ARGMAX))


COMPILERS: dict[type, Compile] = {
    multiclass.OneVsRestClassifier: _compile_one_vs_rest,
    ensemble.AdaBoostClassifier: _compile_adaboost,
    ensemble.AdaBoostRegressor: _compile_adaboost,
    ensemble.BaggingClassifier: _compile_bagging,
    ensemble.BaggingRegressor: _compile_bagging,
    ensemble.VotingClassifier: _compile_voting,
    ensemble.VotingRegressor: _compile_voting,
    ensemble.StackingClassifier: _compile_stacking,
    ensemble.StackingRegressor: _compile_stacking,
}
