import numpy as np
import pytest
from small_runs import noise

from asamblea.training.twins import find_twins


def count(matrix, targets):
    return len(np.unique(find_twins(matrix, np.asarray(targets, float))))


def test_shops_with_mostly_one_outcome_each_are_separate_observations():
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=1000)
    labels = (shop % 2 == 0) ^ (rng.random(1000) < 0.2)
    assert count(noise(40, 4)[shop], labels) == 1000


def test_common_answers_to_correlated_questions_are_separate_observations():
    rng = np.random.default_rng(0)
    ill = rng.random(3000) < 0.5
    answers = (ill[:, None] ^ (rng.random((3000, 12)) < 0.05)) * 1.0
    twins = find_twins(answers, (ill ^ (rng.random(3000) < 0.2)) * 1.0)
    assert np.bincount(twins).max() < 5


@pytest.mark.parametrize("targets", [np.arange(300) % 2, noise(300, 1, 1)[:, 0]])
def test_rows_copied_unevenly_stay_together_beside_a_common_blank_row(targets):
    drawn = np.random.default_rng(0).integers(300, size=2000)
    matrix = np.vstack([noise(300)[drawn], np.zeros((300, 3))])
    twins = find_twins(matrix, np.append(targets[drawn], targets) * 1.0)
    assert len(set(zip(drawn, twins[:2000], strict=True))) == len(set(drawn))
    assert len(set(twins[2000:])) == 300


def test_an_item_measured_three_times_stays_together():
    assert count(np.tile(noise(200), (3, 1)), noise(600, 1, 1)[:, 0]) == 200
