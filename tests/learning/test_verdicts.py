import warnings

import naive_learning as naive
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import metricknn as mk

_, LABELS = naive.noisy_blobs()
LOUD = naive.blobs(150, d=10, gap=6.0)[0] * np.r_[1, 1, np.full(8, 1000)]


def idle(embeddings, labels):
    return 0 * embeddings.sum()


@pytest.mark.parametrize(("method", "settings"), [(idle, {"epochs": 1}), ("whiten", {"ridge": 1e6})])
def test_a_gain_that_scaled_columns_give_is_not_put_down_to_learning(method, settings):
    assert mk.learn(LOUD, LABELS, method, **settings).notes[-1].startswith("Only the start helped")


def test_a_start_that_loses_to_the_plain_metric_gives_way_to_it():
    """The classes are shells about one centre, which unit rows cannot tell apart."""
    rows = np.random.default_rng(0).normal(size=(150, 2))
    rows *= (1 + 3 * LABELS[:, None]) / np.linalg.norm(rows, axis=1, keepdims=True)
    projection = mk.learn(rows, LABELS, "cosine-nca", epochs=20)
    assert projection.notes[-1].endswith("So it was undone, and the metric is the plain one.")
    np.testing.assert_allclose(pdist(projection.transform(rows)), pdist(rows))


@pytest.mark.slow
def test_a_narrow_metric_is_kept_if_it_beats_the_narrow_plain_one():
    rows, _ = naive.blobs(600, d=10, gap=2.0)
    rows = np.c_[np.eye(6)[np.arange(600) % 6] * 3 + rows[:, 4:], 3.5 * np.random.default_rng(0).normal(size=600)]
    labels = np.arange(600) % 6
    verdict = mk.learn(rows, labels, "nca", dim=1, norm="none").notes[-1]
    assert verdict.startswith("Learning did not help") and "undone" not in verdict


def test_a_solution_that_is_kept_although_it_clearly_loses_gets_a_warning():
    """The classes are the colours of a chessboard, which no line through it parts."""
    squares = np.random.default_rng(0).integers(4, size=(400, 2))
    rows = squares + np.random.default_rng(1).normal(0, 0.1, squares.shape)
    labels = squares.sum(axis=1) % 2
    with pytest.warns(UserWarning, match="lda does clearly worse than the plain metric"):
        assert mk.learn(rows, labels, "lda").dim == 1
    with warnings.catch_warnings(action="error"):
        mk.tune(rows, labels, methods=["lda"], metrics=["euclidean"], norms=["none"], cv=2, probe=False)
