"""The two example tables, read from scikit-learn's files without importing it."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import InputError
from .table import Table

EXAMPLE_TARGETS = {"example:digits": "digit", "example:diabetes": "progression"}

_MEASURES = ("age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6")


def read_example(source: str) -> Table:
    if source not in EXAMPLE_TARGETS:
        raise InputError(f"There is no {source}; use {' or '.join(EXAMPLE_TARGETS)}")
    spec = find_spec("sklearn")
    if spec is None or spec.origin is None:
        raise InputError(f"{source} comes with scikit-learn, which is not installed")
    folder = Path(spec.origin).parent / "datasets" / "data"
    if source == "example:digits":
        names = tuple(f"pixel_{row}_{column}" for row in range(8) for column in range(8))
        columns = list(np.loadtxt(folder / "digits.csv.gz", np.int64, delimiter=",").T)
    else:
        # Centred and scaled to unit length, as `load_diabetes` gives them.
        names, raw = _MEASURES, np.loadtxt(folder / "diabetes_data_raw.csv.gz")
        scaled = (raw - raw.mean(axis=0)) / raw.std(axis=0) / len(raw) ** 0.5
        columns = [*scaled.T, np.loadtxt(folder / "diabetes_target.csv.gz")]
    return Table((*names, EXAMPLE_TARGETS[source]), columns, len(columns[0]), source)
