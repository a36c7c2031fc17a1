"""An imported estimator as members plus a rule."""

from dataclasses import replace

import numpy as np

from ... import engine, rules
from ...ensemble import Ensemble, Rule
from ...schema import Schema
from ..compile.predictor import Predictor


def assemble(predictor: Predictor, schema: Schema) -> Ensemble:
    """scikit-learn's own rule is the default. An estimator without members is a single member."""
    read = np.array([column.kind != "ignored" for column in schema.columns])
    if not read.all():
        # Ignored columns are not in the encoded matrix. Nothing reads them, so any slot will do.
        predictor = predictor.after(engine.columns(np.maximum(read.cumsum() - 1, 0)))
    classes, committee = len(schema.target.classes), predictor.committee
    whole = predictor.member(predictor.kind)
    choice = whole.vote if classes else None
    if committee is None:
        rule = replace(rules.add("sum" if classes else "mean", [whole], classes), choice=choice)
        return Ensemble(schema.width, classes, (whole,), {rule.name: rule}, rule.name)

    members = tuple(member.member(id) for id, member in committee.members.items())
    if committee.rule == "stack":
        rule = Rule("stack", whole.output, whole.scores, choice=choice)
    elif committee.rule == "vote":
        rule = rules.vote(members, classes, committee.weights)
    else:
        rule = rules.add(committee.rule, members, classes, committee.weights)
    every = {**rules.plain(members, classes), rule.name: rule}
    return Ensemble(schema.width, classes, members, every, rule.name)
