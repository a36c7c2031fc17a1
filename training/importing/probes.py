"""Made-up rows that reach a model's splits, categories and gaps. None is a training row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...arrays import Array, Floats
from ...schema import Column
from ..compile.lanes import Source

PROBE_ROWS = 1000
_ODD_CELLS = 0.1  # the share of missing cells, and of unseen ones, where they are accepted

Inputs = Sequence[tuple[Column, Source]]


def probe_matrix(inputs: Inputs) -> Floats:
    """Encoded rows. The first half has neither gaps nor unseen categories."""
    generator = np.random.default_rng(0)
    columns = []
    for column, source in inputs:
        if column.kind == "ignored":
            continue
        odd = generator.random(PROBE_ROWS)
        odd[: PROBE_ROWS // 2] = 0.5
        known = range(len(source.codes)) if source.codes else sorted(source.levels)
        if known:
            values = np.resize(generator.permutation(known), PROBE_ROWS).astype(np.float64)
            generator.shuffle(values)
            if not (column.closed or column.allowed):
                values[odd < _ODD_CELLS] = known[-1] + 1
        else:
            values = _around(np.array(source.landmarks or [-1.0, 0.0, 1.0]), generator)
        if not column.required:
            values[odd > 1 - _ODD_CELLS] = np.nan
        columns.append(values)
    return np.column_stack(columns)


def _around(landmarks: Floats, generator: np.random.Generator) -> Floats:
    """A quarter of the values lie on a landmark, where rounding decides a split."""
    spread = landmarks.std() or abs(landmarks[0]) or 1.0
    noise = generator.normal(0, spread / 2, PROBE_ROWS) * (generator.random(PROBE_ROWS) > 0.25)
    values: Floats = generator.choice(landmarks, PROBE_ROWS) + noise
    return values.clip(-1e38, 1e38)


def as_fitted(matrix: Floats, inputs: Inputs, names: Sequence[str] | None) -> pd.DataFrame | Array:
    """Encoded rows in the form that the original reads: a frame if it knows column names."""
    slots = iter(matrix.T)
    cells = [
        np.zeros(len(matrix)) if column.kind == "ignored" else _cells(next(slots), source)
        for column, source in inputs
    ]
    if names is None:
        return np.column_stack(cells)
    series = (pd.Series(values, dtype=values.dtype) for values in cells)
    return pd.DataFrame(dict(zip(names, series, strict=True)))


def _cells(values: Floats, source: Source) -> Array:
    gaps = np.isnan(values)
    if source.codes:
        texts = np.array([*source.codes, max(source.codes) + "+"], object)
        cells = texts[np.where(gaps, 0, values).astype(np.int64)]
    elif source.levels or source.blank is None:
        cells = values.astype(object)  # an encoder fitted on mixed columns compares objects
    else:
        return values
    cells[gaps] = source.blank
    return cells
