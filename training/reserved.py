"""The rows of `--test`, which score the finished model and take no part in fitting it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..evaluation.wording import plural
from ..tables import Table, read_table
from .inference import Dataset, group_codes
from .options import Options
from .twins import find_twins, join_units

_BY_ROW = ("matrix", "targets", "groups", "times", "dated")


@dataclass(frozen=True)
class Reserved:
    matrix: Floats
    targets: Floats
    units: Ints
    notes: list[str]


def reserve(
    source: Any, table: Table, dataset: Dataset, options: Options
) -> tuple[Dataset, Reserved]:
    """Reads the test rows, and takes their copies and their groups out of the training rows."""
    try:
        test = read_table(source, date_order=options.date_order, decimal=options.decimal)
    except InputError:  # --sheet is for the training file, unless this one needs it too
        test = read_table(source, **options.reading)
    encoded, targets = dataset.schema.encode(test), dataset.schema.target.encode(test)
    if np.isnan(targets).all():
        raise InputError("no row of --test has a target, so there is nothing to score")

    count, groups = len(dataset.targets), None
    if options.group:
        labelled = ~np.isnan(dataset.schema.target.encode(table))
        codes = group_codes([table.column(options.group), test.column(options.group)])
        groups = codes[np.concatenate([labelled, np.ones(len(test), bool)])]
    both = np.vstack([dataset.matrix, encoded.matrix]), np.concatenate([dataset.targets, targets])
    units = join_units(find_twins(*both), groups)
    kept = ~np.isin(units[:count], units[count:])
    shared = "also in --test" + (f", or in a {options.group} that is" if options.group else "")
    if not kept.any():
        raise InputError(f"every training row is {shared}; give test rows that are new")

    notes = [f"--test: {warning}" for warning in (*test.notes, *encoded.warnings)]
    if not kept.all():
        notes.append(f"Not trained on: {plural(count - int(kept.sum()), 'row')} {shared}.")
        by_row = {name: getattr(dataset, name) for name in _BY_ROW}
        dataset = replace(dataset, **{k: v[kept] for k, v in by_row.items() if v is not None})
    return dataset, Reserved(encoded.matrix, targets, units[count:], notes)
