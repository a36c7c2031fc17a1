"""The first step of `train`, for tests of what it decides about a table."""

from asamblea.io.files import read_table
from asamblea.training.data import prepare as step
from asamblea.training.options import parse_options


def prepare(source, target=None, like=None, **options):
    return step.prepare(read_table(source), target, parse_options(options, {}), like)
