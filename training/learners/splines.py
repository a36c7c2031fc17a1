"""An additive model: a piecewise linear curve for each column."""

from typing import Any, ClassVar

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from ...engine import Node, affine, chain
from .learner import Learner, Lesson, real, whole
from .shaping import shape_inputs


class Splines(Learner):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "ramps": whole(0, 256),
        "penalty": real(1e-6, 1e9),
    }

    def __init__(self, ramps: int = 8, penalty: float = 10.0) -> None:
        self.ramps = ramps
        self.penalty = penalty

    def learn(self, lesson: Lesson) -> Node:
        shaping, inputs = shape_inputs(lesson.matrix, self.ramps)
        if lesson.classify:
            line = LogisticRegression(C=1 / self.penalty)
            line.fit(inputs, lesson.wanted.argmax(axis=1), lesson.weights)
        else:
            # Squared error on a standardised target curves about ten times as much as log loss.
            line = Ridge(self.penalty / 10).fit(inputs, lesson.wanted[:, 0], lesson.weights)
        weights, bias = np.atleast_2d(line.coef_).T, line.intercept_
        if lesson.wanted.shape[1] == 2:
            weights, bias = weights * [0.0, 1.0], bias * [0.0, 1.0]
        return chain(shaping, affine(weights, bias))
