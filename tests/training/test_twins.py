import numpy as np
import pytest
from small_runs import noise

from asamblea.training.twins import find_twins


@pytest.mark.parametrize("targets", [np.arange(300) % 2, noise(300, 1, 1)[:, 0]])
def test_rows_that_were_copied_unevenly_stay_with_their_originals(targets):
    drawn = np.random.default_rng(0).integers(300, size=2000)
    twins = find_twins(noise(300)[drawn], targets[drawn] * 1.0)
    assert len(set(zip(drawn, twins, strict=True))) == len(set(drawn)) == len(set(twins))
