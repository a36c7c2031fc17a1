"""Many rows are answered in blocks on several threads, as if they were one table."""

import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from handmade import echo, three_stumps
from numpy.testing import assert_array_equal

from asamblea.errors import InputError
from asamblea.io.table import objects
from asamblea.parallel import parallel_map, thread_count
from asamblea.schema.columns import Column
from asamblea.schema.schema import Schema, Target

ROWS = np.random.default_rng(0).uniform(0, 4, size=(9001, 2))
FORMS = {
    "array": lambda rows: rows,
    "lists": lambda rows: rows.tolist(),
    "pandas": lambda rows: pd.DataFrame(rows, columns=["width", "age"]),
    "polars": lambda rows: pl.DataFrame(rows, schema=["width", "age"]),
}


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ASAMBLEA_THREADS", "3")
    thread_count.cache_clear()
    yield
    thread_count.cache_clear()


@pytest.mark.parametrize("form", FORMS)
def test_answers_keep_the_order_of_the_rows(form):
    model, rows, above = three_stumps(), FORMS[form](ROWS), ROWS[:, :1] > [1, 2, 3]
    assert_array_equal(model.predict(rows), np.where(above[:, 1], "yes", "no"))
    assert_array_equal(model.predict_proba(rows)[:, 1], above.sum(axis=1) / 3)
    assert_array_equal(model.votes(rows), np.where(above, "yes", "no"))


@pytest.mark.parametrize("form", FORMS)
def test_an_error_names_the_first_bad_row_of_the_whole_table(form):
    rows = ROWS.copy()
    rows[[6000, 8000], 1] = 1e300
    with pytest.raises(InputError, match="row 6001, feature 'age'"):
        three_stumps().predict(FORMS[form](rows))


def test_the_earliest_blocks_error_is_raised_whichever_thread_meets_it():
    together = threading.Barrier(2, timeout=30)
    last_has_failed = threading.Event()

    def work(block):
        if block < 2:
            together.wait()
        if block == 2:
            last_has_failed.set()
        elif block == 1:
            last_has_failed.wait(30)
        if block:
            raise InputError("it is bad", row=block)

    with pytest.raises(InputError, match="row 1"):
        parallel_map(work, range(3))


def test_a_decimal_comma_in_the_last_row_is_an_error_there():
    with pytest.raises(InputError, match="row 9001, feature 'x'"):
        echo().predict([["1,250"]] * 9000 + [["1,5"]])


def test_more_categories_than_are_remembered_by_address_keep_their_codes():
    labels = tuple(f"c{number}" for number in range(5000))
    schema = Schema(
        columns=(Column(name="code", kind="category", categories=labels),),
        target=Target(name="y", task="regression"),
    )
    codes = np.append(np.zeros(100, int), np.random.default_rng(0).integers(5000, size=20_000))
    assert_array_equal(schema.encode({"code": objects(labels)[codes]}).matrix[:, 0], codes)
