"""Every kind of node that computes. A new kind is one module, named here and in `warm`."""

from .affine import AFFINE
from .binned import BINNED
from .encoding import ENCODE
from .forest import TREES
from .kernel import KERNEL
from .links import LINK
from .neighbours import NEIGHBOURS
from .node import Kind
from .pairwise import PAIRWISE
from .transforms import ADJUST

KINDS: dict[str, Kind] = {
    "adjust": ADJUST,
    "affine": AFFINE,
    "binned": BINNED,
    "encode": ENCODE,
    "kernel": KERNEL,
    "link": LINK,
    "neighbours": NEIGHBOURS,
    "pairwise": PAIRWISE,
    "trees": TREES,
}
