"""Intervals that are called 95% cover about that often, also where rows err together or errors are skewed."""

import numpy as np
import pytest

import metricknn as mk
from metricknn.scoring import Outcome
from metricknn.scoring.means import RMSE


@pytest.mark.slow
def test_leave_one_out_covers_although_neighbours_err_together():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        result = mk.evaluate(random.normal(size=(100, 2)), random.integers(2, size=100), k=1, k_max=1, copies=False)
        _, low, high = result.scores["accuracy"]
        covered.append(low <= 0.5 <= high)
    assert 0.93 <= np.mean(covered) < 0.99


def test_the_rmse_covers_under_lognormal_noise():
    errors = np.random.default_rng(0).lognormal(size=(1000, 200)) - np.exp(0.5)
    _, low, high = np.transpose([RMSE.estimate(Outcome(one, 0 * one)) for one in errors])
    truth = np.sqrt(np.e * (np.e - 1))
    assert np.mean((low <= truth) & (truth <= high)) > 0.9
