"""A model that was trained by groups is scored by them: when retrained, and by every interface."""

import numpy as np
import pandas as pd
import pytest

from asamblea.training import train


@pytest.fixture(scope="module")
def visits():
    random = np.random.default_rng(0)
    patients = pd.DataFrame(random.normal(size=(60, 3)).round(3), columns=["a", "b", "c"])
    patients = patients.assign(patient=range(60), sick=random.integers(2, size=60))
    table = pd.concat([patients] * 6, ignore_index=True)
    return table.assign(a=(table.a + random.normal(0, 0.01, len(table))).round(4))


def fit(table, folder, **options):
    return train(
        table, "sick", recipe="bagged-trees", members=15, name="m", artifacts=folder, **options
    )


def test_a_new_version_keeps_its_groups_until_told_not_to(visits, tmp_path):
    fit(visits, tmp_path, group="patient").save(tmp_path)
    again, ungrouped = fit(visits, tmp_path), fit(visits, tmp_path, group="")
    assert again.report["evaluation"]["metrics"]["accuracy"] < 0.7
    assert any("held out by --group 'patient'" in note for note in again.report["notes"])
    assert ungrouped.report["evaluation"]["metrics"]["accuracy"] > 0.9


def test_python_and_http_count_groups_in_every_form_of_rows(visits, tmp_path, serve):
    model = fit(visits, tmp_path, group="patient")
    model.save(tmp_path)
    http, rows, targets = serve(tmp_path).client, visits.drop(columns="sick"), visits.sick.tolist()
    shouted = rows.rename(columns=str.upper).to_dict("records")
    for instances in (rows.to_numpy().tolist(), rows.to_dict("records"), shouted):
        found = http.post("/evaluate", json={"instances": instances, "targets": targets}).json()
        assert found["rows"]["groups"] == model.evaluate(instances, targets).rows.groups == 60
        assert "trained on this table" in found["warnings"][0]
    assert model.evaluate(rows, targets).rows.groups == 60
    assert model.evaluate(rows.drop(columns="patient"), targets).rows.groups is None
