"""A rare class, the decision that ships with a model, segments, and verdicts that are fair."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from servers import Server
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from small_runs import noise, table_of

from asamblea.cli import main
from asamblea.client import Client
from asamblea.errors import InputError
from asamblea.training import from_sklearn, train
from asamblea.training.summary import format_summary

BAG = {"members": [{"kind": "tree", "count": 50, "params": {"min_samples_leaf": 30}}]}
LINE = {"members": [{"kind": "linear"}]}


def loans(rows, seed=0):
    """About 6% are bad, more often with a high x0 or x1. Four more columns are noise."""
    matrix = noise(rows, 6, seed)
    risk = 1 / (1 + np.exp(3.2 - matrix[:, 0] - 0.6 * matrix[:, 1]))
    bad = np.random.default_rng(seed + 100).random(rows) < risk
    return pd.DataFrame(table_of(matrix, np.where(bad, "bad", "good")))


@pytest.fixture(scope="module")
def plain():
    return train(loans(4000), "y", recipe=BAG)


@pytest.fixture(scope="module")
def costly():
    return train(loans(1500), "y", recipe=LINE, cost_ratio=9)


def test_the_gain_on_a_rare_class_is_seen_and_a_threshold_is_advised(plain):
    found, fresh, summary = plain.findings.held_out(), loans(3000, 1), format_summary(plain)
    assert (found.positive, found.metric, found.verdict.beats_baseline) == ("bad", "roc_auc", True)
    assert found.size_curve[-1].metrics["roc_auc"] > found.size_curve[0].metrics["roc_auc"] + 0.02
    stated = plain.predict_proba(fresh)[:, 0]
    assert stated.mean() == pytest.approx((fresh.y == "bad").mean(), abs=0.02)
    expected = average_precision_score(fresh.y == "bad", stated)
    assert plain.evaluate(fresh, fresh.y).metrics["average_precision"] == pytest.approx(expected)
    assert "The positive class is 'bad'" in summary
    assert re.search(r"--threshold\s+0\.0", summary)
    assert "balanced" not in summary


def test_an_import_looks_for_the_rarer_class_of_its_test_rows():
    rows = loans(600)
    original = LogisticRegression().fit(rows.drop(columns="y"), rows.y)
    found = from_sklearn(original, test=loans(600, 1), target="y").findings.held_out()
    assert (found.positive, found.metric) == ("bad", "roc_auc")


@pytest.mark.parametrize("seed", [1, 2])
def test_the_summary_names_the_head_of_one_ranking_and_no_noise(seed):
    matrix = noise(2000, 8)
    labels = matrix[:, 3] + 0.5 * matrix[:, 5] + noise(2000, 1, 9)[:, 0] > 0.5
    model = train(table_of(matrix, labels), "y", recipe=BAG, seed=seed)
    assert [entry.column for entry in model.findings.importance[:2]] == ["x3", "x5"]
    assert "It leans most on: x3, x5." in format_summary(model)


def test_a_small_bag_is_scored_as_it_is_served_and_beats_its_best_tree():
    ratios = []
    for seed in range(4):
        matrix = noise(6000, 4, seed)
        values = matrix.sum(axis=1) + noise(6000, 1, seed + 9)[:, 0]
        model = train(table_of(matrix[:1500], values[:1500]), "y", recipe="bagged-trees", members=7)
        found, fresh = model.findings.held_out(), model.evaluate(matrix[1500:], values[1500:])
        ratios.append(found.metrics["rmse"] / fresh.metrics["rmse"])
        assert found.verdict.beats_best_member
    assert np.mean(ratios) == pytest.approx(1, abs=0.04)


def test_a_large_bag_that_ranks_a_rare_class_is_scored_as_it_is_served():
    gaps = {None: [], "accuracy": []}
    for seed in range(3):
        rows, fresh = loans(3000, seed), loans(12_000, seed + 10)
        for metric, found in gaps.items():
            model = train(rows, "y", recipe="bagged-trees", members=50, metric=metric)
            reported, truth = model.findings.held_out(), model.evaluate(fresh, fresh.y)
            found.append(reported.metrics["roc_auc"] - truth.metrics["roc_auc"])
            if metric is None:
                assert len(model.ensemble.members) == len(reported.members) == 50
                last = reported.size_curve[-1].metrics["roc_auc"]
                assert last == pytest.approx(reported.metrics["roc_auc"], abs=0.01)
    assert abs(np.mean(gaps[None])) < 0.02
    assert np.mean(gaps["accuracy"]) < np.mean(gaps[None]) - 0.02  # by a third of the trees


def test_the_stack_ranks_a_rare_class_as_well_as_its_members():
    rules = train(loans(2000), "y", recipe="knn-svr-stack").findings.held_out().rules
    assert rules["stack"]["roc_auc"] > max(0.65, rules["sum"]["roc_auc"] - 0.02)


def test_the_luckiest_of_many_members_is_not_said_to_win():
    matrix = noise(300, 4)
    labels = matrix.sum(axis=1) + 1.5 * noise(300, 1, 9)[:, 0] > 0
    found = train(table_of(matrix, labels), "y", recipe="bagged-trees", members=300)
    found = found.findings.held_out()
    assert max(m.metrics["accuracy"] for m in found.members) > found.metrics["accuracy"]
    ours, theirs = re.search(
        r"rows: ([\d.]+\d) against ([\d.]+\d)", found.verdict.sentences[-1]
    ).groups()
    assert float(ours) > float(theirs)


def test_every_interface_uses_the_stored_threshold_unless_told_otherwise(costly, tmp_path):
    fresh = loans(200, 1)
    rows, stated = fresh.drop(columns="y"), costly.predict_proba(fresh)[:, 0]
    expected, strict = (np.where(stated >= cut, "bad", "good").tolist() for cut in (0.1, 0.3))
    assert expected != strict
    assert costly.predict(rows).tolist() == expected
    assert [costly.predict([row])[0] for row in rows.to_numpy().tolist()] == expected
    assert costly.predict(rows, threshold=0.3).tolist() == strict
    assert costly.evaluate(rows, fresh.y).confusion == confusion_matrix(fresh.y, expected).tolist()
    held_out = costly.findings.held_out()
    assert held_out.threshold == 0.1
    assert held_out.per_class[0].recall > 0.3
    with pytest.raises(InputError, match="for the other label"):
        costly.predict(rows, positive="good")

    costly.save(tmp_path, "loans")
    fresh.to_csv(file := tmp_path / "fresh.csv", index=False)
    out = CliRunner().invoke(main, ["predict", "loans", str(file), "--artifacts", str(tmp_path)])
    assert pd.read_csv(io.StringIO(out.stdout)).prediction.tolist() == expected
    with Server(tmp_path) as server:
        client, body = Client(server.url), {"instances": rows.to_numpy().tolist()}
        for route in ("/predict", "/ensemble/members", "/v1/models/loans:predict", "/invocations"):
            assert server.client.post(route, json=body).json()["predictions"] == expected
        assert client.predict(rows, "loans").tolist() == expected
        assert client.predict(rows, "loans", threshold=0.3).tolist() == strict
        for regions in (["north", "south"], [1, 2]):
            parted = rows.assign(region=regions * 100)
            local = costly.evaluate(parted, fresh.y, by="region").model_dump(mode="json")
            served = client.evaluate(parted, fresh.y, "loans", by="region")
            assert (served["threshold"], served["segments"]) == (0.1, local["segments"])


def test_the_weights_of_training_count_over_http(tmp_path):
    rows, fresh = (loans(600, seed).assign(w=np.arange(600) % 4) for seed in (0, 1))
    model = train(rows, "y", recipe=LINE, weight="w")
    model.save(tmp_path, "loans")
    features, stated = fresh.drop(columns="y"), model.predict_proba(fresh)[:, 0]
    weighted = roc_auc_score(fresh.y == "bad", stated, sample_weight=fresh.w)
    unweighted = roc_auc_score(fresh.y == "bad", stated)
    assert weighted != pytest.approx(unweighted)
    with Server(tmp_path) as server:
        client, headers = Client(server.url), {"Content-Type": "text/csv"}
        for sent, expected in (
            (features, weighted),
            (features.to_numpy(), weighted),
            (features.drop(columns="w"), unweighted),
        ):
            found = client.evaluate(sent, fresh.y, "loans")
            assert found["metrics"]["roc_auc"] == pytest.approx(expected)
        found = server.client.post("/evaluate", content=fresh.to_csv(index=False), headers=headers)
        assert found.json()["metrics"]["roc_auc"] == pytest.approx(weighted)
        with pytest.raises(InputError, match=r"row 2.*negative"):
            client.evaluate(features.assign(w=-features.w), fresh.y, "loans")
        with pytest.raises(InputError, match=r"labels 0, 1.*only 'bad', 'good'"):
            client.evaluate(features, [0, 1] * 300, "loans")


def test_rows_with_none_of_the_models_labels_are_refused(costly):
    rows = loans(200)
    original = LogisticRegression().fit(rows.drop(columns="y"), (rows.y == "bad") * 1)
    with pytest.raises(InputError, match=r"labels '(good|bad)', '(good|bad)'.*only 0, 1: replace"):
        from_sklearn(original, test=rows, target="y")
    with pytest.raises(InputError, match=r"labels 'fine', and .*only 'bad', 'good'"):
        costly.evaluate(rows, ["fine", None] * 100)


def test_the_stored_positive_class_is_the_one_explained(costly):
    rows = loans(5, 1)
    default = costly.explain(rows).contributions
    assert default == pytest.approx(costly.explain(rows, label="bad").contributions)
    assert default != pytest.approx(costly.explain(rows, label="good").contributions)


def test_two_models_are_compared_on_one_positive_class(tmp_path):
    for positive in ("bad", "good"):
        train(loans(600), "y", recipe=LINE, positive=positive).save(tmp_path, "loans")
    loans(600, 1).to_csv(file := tmp_path / "fresh.csv", index=False)
    line = ["evaluate", "loans:1", "loans:2", str(file), "--json", "--artifacts", str(tmp_path)]
    [difference] = json.loads(CliRunner().invoke(main, line).stdout)["differences"]
    assert difference["metrics"]["average_precision"] == pytest.approx(0, abs=1e-6)


def test_a_threshold_or_direction_is_not_inherited_by_the_other_class():
    rows, trees = loans(400), {"members": [{"kind": "tree", "params": {"max_depth": 3}}]}
    first = train(rows, "y", recipe=trees, threshold=0.1, monotone={"x0": "up"})
    assert "the probability of 'bad' never falls as 'x0' rises" in format_summary(first)
    with pytest.raises(InputError, match=r"now 'good'.*--monotone x0 and --threshold"):
        train(rows, like=first, positive="good")
    turned = train(rows, like=first, positive="good", threshold=0.9, monotone={"x0": "down"})
    assert "the probability of 'good' never rises as 'x0' rises" in format_summary(turned)


@pytest.mark.parametrize("option", ["threshold", "cost_ratio"])
def test_an_empty_value_ends_an_inherited_decision(costly, tmp_path, option):
    assert train(loans(500), like=costly, **{option: ""}).findings.held_out().threshold is None
    costly.save(tmp_path, "loans")
    loans(500).to_csv(path := tmp_path / "loans.csv", index=False)
    command = ["train", str(path), "--like", "loans", "--artifacts", str(tmp_path)]
    assert CliRunner().invoke(main, [*command, f"--{option.replace('_', '-')}", ""]).exit_code == 0
    assert train(path, like="loans:2", artifacts=tmp_path).findings.held_out().threshold is None


def test_like_carries_the_decision_and_a_promotion_tells_of_a_change(costly, tmp_path):
    costly.save(tmp_path, "loans")
    assert train(loans(500), like=costly).decision == costly.decision
    changed = train(loans(500), like=costly, threshold=0.4)
    with pytest.warns(UserWarning, match=r"(?s)changes the decision.*0\.1\..*0\.4\."):
        changed.save(tmp_path, "loans", promote=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold"),
        ({"cost_ratio": -1}, "cost_ratio"),
        ({"threshold": 0.2, "cost_ratio": 3}, "not both"),
        ({"cost_ratio": 3, "balanced": True}, "true probabilities"),
        ({"threshold": 0.2, "target": "x0"}, "--threshold is for two classes"),
    ],
)
def test_a_bad_decision_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(loans(200), **{"target": "y", "recipe": LINE, **options})


def test_the_curves_hold_the_counts_at_each_threshold(costly):
    fresh = loans(3000, 1)
    stated, points = costly.predict_proba(fresh)[:, 0], costly.evaluate(fresh, fresh.y).curves
    assert 50 < len(points) <= 101
    for p in points[::10]:
        counts = [p.true_negatives, p.false_positives, p.false_negatives, p.true_positives]
        assert counts == confusion_matrix(fresh.y == "bad", stated >= p.threshold).ravel().tolist()
    area = np.trapezoid([p.recall for p in points], [p.false_positive_rate for p in points])
    assert area == pytest.approx(roc_auc_score(fresh.y == "bad", stated), abs=0.005)


def test_a_segment_scores_as_its_rows_alone_and_a_notebook_shows_it_as_text(costly):
    fresh = loans(900, 1).assign(region=["<b>n</b>", "<b>n</b>", None] * 300)
    found, part = costly.evaluate(fresh, fresh.y, by="region"), fresh[fresh.region.isna()]
    alone, (_, missing) = costly.evaluate(part, part.y), found.segments
    assert (missing.value, missing.rows) == (None, 300)
    assert (missing.metrics, missing.intervals) == (alone.metrics, alone.intervals)
    assert "&lt;b&gt;n" in found._repr_html_()
    assert "<b>" not in found._repr_html_()
    assert "from a probability of 0.1" in costly._repr_html_()
    for column, message in (("x0", "over 100"), ("nowhere", "no column")):
        with pytest.raises(InputError, match=message):
            costly.evaluate(fresh, fresh.y, by=column)


def test_training_rows_settle_no_comparison_and_one_member_is_no_ensemble(plain, costly, tmp_path):
    for model in (costly, plain):
        model.save(tmp_path, "loans")
    loans(4000).to_parquet(file := tmp_path / "rows.parquet")
    line = ["evaluate", "loans:1", "loans:2", str(file), "--by", "y", "--artifacts", str(tmp_path)]
    text = CliRunner().invoke(main, line).stdout
    assert "no verdict, because these rows trained loans:2" in text
    assert "ensemble" not in text.partition("loans:2")[0]
