"""The engine: plain-array nodes that map a matrix to a matrix, and the kernels that run them."""

from .affine import affine, constant
from .combiners import chain, columns, concat, weighted_sum
from .encoding import encode, one_hot
from .kernel import kernel
from .links import link
from .neighbours import neighbours
from .node import Node
from .pairwise import pairwise
from .program import Program, run
from .transforms import clip, impute, scale, stretch
from .tree_nodes import Tree, leaf_votes, trees
from .warm import warm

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
    "pairwise",
    "run",
    "scale",
    "stretch",
    "trees",
    "warm",
    "weighted_sum",
]
