"""The engine: plain-array nodes that map a matrix to a matrix, and the kernels that run them."""

import numpy as np

from .executor import Program, run
from .node import Node, chain, columns, concat
from .ops.elementwise import clip, impute, link, scale, stretch
from .ops.functions import function
from .ops.knn import neighbours
from .ops.linear import affine, constant, weighted_sum
from .ops.lookup import encode, hashed, one_hot, word_sum
from .ops.svm import kernel_sum, pairwise
from .ops.trees import Tree, covers, leaf_votes, trees

__all__ = [
    "Node",
    "Program",
    "Tree",
    "affine",
    "chain",
    "clip",
    "columns",
    "concat",
    "constant",
    "covers",
    "encode",
    "function",
    "hashed",
    "impute",
    "kernel_sum",
    "leaf_votes",
    "link",
    "neighbours",
    "one_hot",
    "pairwise",
    "run",
    "scale",
    "stretch",
    "trees",
    "warm",
    "weighted_sum",
    "word_sum",
]


def warm() -> None:
    """Compile the kernels of every op ahead of time, so that no request waits for one."""
    one = np.ones((1, 1))
    leaf = Tree([-1], [-1], [0], [0.0], [0], one)
    split = Tree(
        [1, -1, -1], [2, -1, -1], [0] * 3, [0.0] * 3, [1] * 3, [0.0] * 3, None, {0: [0, 1]}
    )
    every_op = concat(
        affine(one, 0.0),
        function("positive"),
        hashed(np.empty(0, np.uint64), one),
        kernel_sum("rbf", one, one),
        link("exp"),
        neighbours(one, [0.0], k=1),
        one_hot(1),
        pairwise("votes", 2),
        scale(1.0, 1.0),
        trees([leaf], float32=True),
        trees([split], float32=True),
        word_sum(one, [1.0]),
    )
    run(every_op, one[:0])
    run(every_op, one)
