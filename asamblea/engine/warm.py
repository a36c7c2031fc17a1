"""Compiles every kernel ahead of time, for an image that must serve models of any kind."""

import numpy as np

from .affine import affine
from .binned import BINS, binned_trees
from .combiners import concat
from .encoding import one_hot
from .kernel import kernel
from .links import link
from .neighbours import neighbours
from .pairwise import pairwise
from .program import run
from .transforms import scale
from .tree_nodes import Tree, trees


def warm() -> None:
    one = np.ones((1, 1))
    leaf = Tree([-1], [-1], [0], [0.0], [0], one)
    every_kind = concat(
        affine(one, 0.0),
        binned_trees([leaf], np.zeros((1, BINS - 1)), np.zeros((1, BINS), bool), [0.0], [0]),
        kernel("rbf", one, one),
        link("exp"),
        neighbours(one, [0.0], k=1),
        one_hot(1),
        pairwise("votes", 2),
        scale(1.0, 1.0),
        trees([leaf], float32=True),
    )
    run(every_kind, one)
