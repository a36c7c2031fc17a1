"""Our own estimators, which are engine nodes from the moment that they are fitted."""

from ..learners.blend import Blend
from ..learners.gaussian_process import GaussianProcess
from ..learners.learner import Learner
from ..learners.network import Network
from ..learners.splines import Splines
from .predictor import Compile, Predictor, Site, by_probability


def compile_learner(learner: Learner, site: Site) -> Predictor:
    kind = type(learner).__name__.lower()
    if learner.classes_ is None:
        return Predictor(kind, learner.node_)
    return by_probability(kind, learner.classes_, learner.node_)


COMPILERS: dict[type, Compile] = dict.fromkeys(
    (Blend, GaussianProcess, Network, Splines), compile_learner
)
