"""The ops, by their stored names. A new op is one module, named here and in `engine.warm`."""

from ..node import Op
from .elementwise import ADJUST, LINK
from .forest import BINNED, TREES
from .functions import FUNCTION
from .knn import NEIGHBOURS
from .linear import AFFINE
from .lookup import ENCODE, HASHED, WORDS
from .svm import KERNEL_SUM, PAIRWISE

OPS: dict[str, Op] = {
    "adjust": ADJUST,
    "affine": AFFINE,
    "binned": BINNED,
    "encode": ENCODE,
    "function": FUNCTION,
    "hashed": HASHED,
    "kernel": KERNEL_SUM,
    "link": LINK,
    "neighbours": NEIGHBOURS,
    "pairwise": PAIRWISE,
    "ranges": TREES,
    "trees": TREES,
    "words": WORDS,
}
