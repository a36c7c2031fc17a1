"""pandas and polars frames, and mappings of columns, as tables. Neither library is imported."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import InputError
from .table import Cells, Table, Texts, name_columns, objects

_SHORT = 2000  # cells; up to here, making an object of each beats a call into the frame's library


def as_cells(values: Any) -> Cells:
    """Any one-dimensional collection of values as a column."""
    if isinstance(values, Texts):
        return values
    if isinstance(values, np.ndarray):
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if isinstance(values, np.ma.MaskedArray):
            return objects(values.tolist())
        if values.ndim == 1 and values.dtype.kind == "m":
            return np.asarray(values / np.timedelta64(1, "s"))  # a duration is its seconds
        if values.ndim == 1:
            return values if values.dtype.kind in "biufMO" else objects(values.tolist())
    elif _library(values.__class__) == "polars" and hasattr(values, "dtype"):
        return _polars_cells(values)
    elif _library(values.__class__) == "pandas" and hasattr(values, "dtype"):
        return _pandas_cells(values)
    elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return objects(values)
    raise InputError("A column must be a list of values, one for each row")


def frame_table(frame: Any) -> Table | None:
    """The table of a frame or a mapping from names to columns; None for anything else."""
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        frame = {name: frame[name] for name in frame.dtype.names}
    categorical, index = [], []
    if isinstance(frame, Mapping):
        named = list(frame.items())
    elif _library(frame.__class__) == "pandas" and hasattr(frame, "columns"):
        # Making a series of each column costs more than scoring a few rows.
        dtypes = frame.dtypes.tolist()
        alike = len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype)
        named = list(
            zip(frame.columns.tolist(), frame.to_numpy().T, strict=True) if alike else frame.items()
        )
        if not alike:
            categorical = [at for at, dtype in enumerate(dtypes) if _is_categorical(dtype)]
        index = [name for name in frame.index.names if name is not None and name not in frame]
        named += [(name, frame.index.get_level_values(name)) for name in index]
    elif _library(frame.__class__) == "polars" and hasattr(frame, "get_columns"):
        named = [(series.name, series) for series in frame.get_columns()]
        categorical = [at for at, dtype in enumerate(frame.dtypes) if _is_categorical(dtype)]
    else:
        return None
    names = name_columns(tuple(str(name) for name, _ in named))
    try:
        columns = [as_cells(values) for _, values in named]
    except InputError as error:
        raise InputError(f"{error}; to send one record, put it in a list") from None
    for name, cells in zip(names, columns, strict=True):
        if len(cells) != len(columns[0]):
            raise InputError(
                f"Column {name!r} has {len(cells)} values, but {names[0]!r} has {len(columns[0])}"
            )
    return Table(
        names,
        columns,
        len(columns[0]) if columns else 0,
        categorical=[names[at] for at in categorical],
        index=names[len(names) - len(index) :],
    )


def _is_categorical(dtype: object) -> bool:
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


@lru_cache
def _library(kind: Any) -> str:
    """The library that defines a frame's or a series' class, or one of its bases."""
    modules = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next(iter(modules & {"pandas", "polars"}), "")


def _pandas_cells(series: Any) -> Cells:
    if isinstance(series.dtype, np.dtype):
        return as_cells(series.to_numpy())
    if len(series) > _SHORT and getattr(series.dtype, "storage", None) == "pyarrow":
        with suppress(NotImplementedError):  # for nested types
            codes, values = series.array.factorize()  # one object for each distinct value
            return as_cells(objects([*values.tolist(), None]).take(codes))
    return as_cells(series.to_numpy(dtype=object, na_value=None))


def _polars_cells(series: Any) -> Cells:
    kind = type(series.dtype).__name__
    if kind in ("String", "Categorical", "Enum"):
        if len(series) <= _SHORT:
            return objects(series.to_list())
        series = series.cast(str)
        lengths = series.str.len_bytes()
        if lengths.min() != 0 and lengths.sum() < 2**31:  # as a span, null would equal ""
            sizes = lengths.fill_null(0).to_numpy().astype(np.int32)
            ends = np.cumsum(sizes, dtype=np.int32)
            text = bytearray(series.str.join("").item().encode())
            return Texts(np.frombuffer(text, np.uint8), ends - sizes, ends)
    elif getattr(series.dtype, "time_zone", None):
        pass  # numpy's dates would lose the zone, and with it the time on the clock
    elif kind in ("Float32", "Float64", "Date", "Datetime", "Duration") or (
        (series.dtype.is_integer() or kind == "Boolean")
        and not kind.endswith("128")
        and not series.null_count()
    ):
        return as_cells(series.to_numpy())
    return objects(series.to_list())
