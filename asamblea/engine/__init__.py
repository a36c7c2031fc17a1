"""The engine: plain-array nodes that map a matrix to a matrix, and the kernels that run them."""

from .affine import affine, constant
from .combiners import chain, columns, concat, weighted_sum
from .encoding import encode, one_hot
from .kernel import kernel
from .links import link
from .neighbours import neighbours
from .node import Node
from .program import Program, run
from .transforms import clip, impute, scale, stretch
from .tree_nodes import Tree, leaf_votes, trees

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
    "encode",
    "impute",
    "kernel",
    "leaf_votes",
    "link",
    "neighbours",
    "one_hot",
    "run",
    "scale",
    "stretch",
    "trees",
    "weighted_sum",
]
