"""`evaluate` and `tune` warn of near copies, and of nothing else."""

import warnings

import naive_evaluation as naive
import numpy as np
import pytest

import metricknn as mk

ROWS, LABELS, QUERIES, TRUTH = naive.split(300, features=12, gap=1)
NOISE = 1e-4 * np.random.default_rng(0).normal(size=(30, 12))
LEAKY = (ROWS, LABELS, np.r_[QUERIES, ROWS[:30] + NOISE], np.r_[TRUTH, LABELS[:30]])
MESSAGE = "30 of 150 test rows are near copies of training rows"


@pytest.mark.parametrize("settings", [{}, {"metric": "cosine"}, {"norm": "zscore", "k_max": 3}, {"score": "log-loss"}])
def test_evaluate_gives_the_accuracy_without_them(settings):
    with pytest.warns(UserWarning, match=MESSAGE) as caught:
        leaky = mk.evaluate(*LEAKY, k=1, **settings)
    clean = mk.evaluate(ROWS, LABELS, QUERIES, TRUTH, k=1, **settings)
    assert f"{leaky.test_accuracy:.2%} with all copies and {clean.test_accuracy:.2%} without" in str(caught[0].message)


def test_regression_warns_too():
    with pytest.warns(UserWarning, match=f"{MESSAGE}, which can flatter the score; the first is row 120"):
        mk.evaluate(*LEAKY, k=1, task="regression")


def test_leave_one_out_warns_of_rows_that_copy_each_other():
    with pytest.warns(UserWarning, match="60 of 210 rows are near copies of other rows"):
        mk.evaluate(np.r_[ROWS, ROWS[:30] + NOISE], np.r_[LABELS, LABELS[:30]], k=1)


def test_tune_warns_once():
    with pytest.warns(UserWarning, match=MESSAGE) as caught:
        tuning = mk.tune(*LEAKY, metrics=["euclidean", "manhattan"], norms=["none"], methods=(), probe=False)
    assert len(caught) == 1
    assert tuning.sections[1].tables[0].brief[1]["Pipeline"] == tuning.leaderboard[1].candidate.name


@pytest.mark.parametrize("features", [1, 2, 3, 12])
def test_unrelated_rows_are_not_warned_of(features):
    rows = np.random.default_rng(features).normal(size=(1500, features))
    with warnings.catch_warnings(action="error"):
        mk.evaluate(rows[:1000], np.arange(1000) % 2, rows[1000:], np.arange(500) % 2, k=1, k_max=10)
        mk.evaluate(*LEAKY, k=1, copies=False)
