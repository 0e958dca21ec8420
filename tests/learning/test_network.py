import subprocess
import sys
from dataclasses import replace

import naive_learning as naive
import numpy as np
import pytest

import metricknn as mk

pytestmark = pytest.mark.slow


def shells(seed):
    """A ball within a shell, which no matrix parts better than it finds them."""
    rng = np.random.default_rng(seed)
    labels = np.arange(500) % 2
    return rng.normal(size=(500, 16)) * (1 + labels[:, None]) * np.arange(1, 17), labels


ROWS, LABELS = shells(0)
QUERIES, TRUTH = shells(1)
SMALL = {"hidden": (64, 32), "batch_size": 100, "epochs": 60}


def accuracy(projection):
    return naive.one_nn(projection.transform(ROWS), LABELS, projection.transform(QUERIES), TRUTH)


@pytest.fixture(scope="module")
def projection():
    return mk.learn(ROWS, LABELS, **SMALL)


def test_it_parts_classes_that_a_matrix_cannot(projection):
    assert accuracy(mk.learn(ROWS, LABELS, "whiten", norm="none")) < 0.75
    assert accuracy(projection) > 0.85 and projection.notes[-1].startswith("Learning helped")


def test_outputs_beyond_the_number_of_features_are_trained_too(projection):
    assert np.linalg.matrix_rank(projection.transform(ROWS)) == 32


def test_it_agrees_with_float64_loops_whatever_the_batch(projection):
    network = projection.steps[projection.learned.start]
    slow = np.array([naive.network(row, network.mean, network.matrix, network.layers, network.biases) for row in ROWS])
    found = projection.transform(np.tile(ROWS, (5, 1)))
    np.testing.assert_allclose(found[:500], slow / np.linalg.norm(slow, axis=1, keepdims=True), atol=1e-13)
    assert np.array_equal(found[2000:], found[:500])
    for size in (1, 7, 100):
        assert np.array_equal(projection.transform(ROWS[3 : 3 + size]), found[3 : 3 + size])


def test_a_saved_model_gives_the_same_rows(projection, tmp_path):
    mk.Pipeline(projection, k=5).fit(ROWS, LABELS).save(tmp_path / "model.npz")
    assert np.array_equal(mk.load(tmp_path / "model.npz").transform(QUERIES), projection.transform(QUERIES))


def test_a_saved_model_predicts_without_jax(projection, tmp_path):
    mk.Pipeline(projection, k=5).fit(ROWS, LABELS).save(tmp_path / "model.npz")
    code = (
        "import sys; sys.modules['jax'] = None\nfrom metricknn import load; print(load('model.npz').predict([[0]*16]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[0]\n"


@pytest.mark.parametrize("method", ["nca", "semihard", "proxy-nca", "mlkr"])
def test_it_trains_under_other_losses(method):
    assert accuracy(mk.learn(ROWS, LABELS, method, hidden=(64, 32), batch_size=100)) > 0.85


def test_layers_that_do_not_fit_each_other_are_refused(projection):
    network = projection.steps[projection.learned.start]
    with pytest.raises(ValueError, match="a layer must have shape"):
        replace(network, layers=network.layers[::-1]).width(16)


@pytest.mark.parametrize(
    ("method", "hidden", "message"),
    [
        ("nca", (8, 0), "each width in `hidden` must be at least 1"),
        ("nca", "256,256", "must be a whole number"),
        ("nca", (10**6, 10**6), "a network of .* weights needs .* lower `hidden`"),
        ("lda", 8, "lda solves for a matrix; leave `hidden` out"),
    ],
)
def test_bad_layers_are_named(method, hidden, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.learn(ROWS, LABELS, method, hidden=hidden)
