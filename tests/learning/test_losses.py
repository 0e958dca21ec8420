from functools import partial

import jax
import naive_learning as naive
import numpy as np
import pytest

from metricknn import losses

# Uneven classes, one of them a single row.
LABELS = np.array([0, 1, 0, 2, 1, 0, 3, 1, 0, 2, 0, 1], np.int32)
ROWS, INPUTS = 0.4 * np.random.default_rng(0).normal(size=(2, 12, 3))
CASES = [
    ("lmnn", {"inputs": INPUTS, "target_neighbors": 2, "mu": 0.3, "margin": 0.5}),
    ("lmnn", {"inputs": INPUTS, "target_neighbors": 50, "mu": 0.5, "margin": 0}),
    ("contrastive", {"margin": 0.9, "positive_margin": 0.4}),
    ("contrastive", {"margin": "adaptive"}),
    ("semihard", {"margin": 0.3}),
    ("semihard", {"margin": 0.3, "band": True}),
    ("semihard", {"margin": 0}),
    ("semihard_lite", {"margin": 0.2}),
    ("semihard_lite", {"margin": 0}),
    ("binomial", {"margin": 0.6, "alpha": 2.0, "negative_cost": 5.0}),
    ("binomial", {"margin": "adaptive", "alpha": 2.0, "negative_cost": 1.0}),
    ("nca", {"loss_temperature": 0.5}),
    ("cosine_nca", {"loss_temperature": 0.2}),
    ("mcml", {"loss_temperature": 0.5}),
    ("supcon", {"loss_temperature": 0.2}),
    ("multi_similarity", {"alpha": 2.0, "beta": 10.0, "margin": 0.5}),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-{list(case[1].values())[-1]}")
def case(request):
    name, settings = request.param
    return name, settings, jax.jit(jax.value_and_grad(partial(getattr(losses, name), **settings)))


def test_value_and_gradient_agree_with_float64_loops(case):
    name, settings, compiled = case
    slow = partial(getattr(naive, name), frozen=ROWS, labels=LABELS, **settings)
    value, gradient = compiled(ROWS, LABELS)
    expected = naive.gradient(slow, ROWS)
    assert np.abs(expected).max() > 0.01
    np.testing.assert_allclose(value, slow(ROWS), rtol=1e-5)
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


def test_finite_on_awkward_batches(case):
    coinciding = ROWS.copy()
    coinciding[1] = coinciding[2] = coinciding[0]  # row 2 shares row 0's class, and row 1 does not
    for rows in (coinciding, np.zeros_like(ROWS), np.ones_like(ROWS), 1000 * ROWS):
        for labels in (LABELS, np.zeros_like(LABELS), np.arange(12, dtype=np.int32)):
            value, gradient = case[2](rows, labels)
            assert np.isfinite(value) and np.isfinite(gradient).all()


def test_order_of_rows_and_names_of_classes_do_not_matter(case):
    name, _, compiled = case
    order = np.arange(12) if name == "lmnn" else np.random.default_rng(1).permutation(12)
    np.testing.assert_allclose(compiled(ROWS[order], 7 - LABELS[order])[0], compiled(ROWS, LABELS)[0], rtol=1e-5)


@pytest.mark.parametrize(("name", "margin"), [("contrastive", "adaptive"), ("semihard", 0), ("semihard_lite", 0)])
def test_shrinking_gains_nothing_without_a_fixed_margin(name, margin):
    loss = jax.jit(partial(getattr(losses, name), margin=margin))
    assert loss(ROWS / 100, LABELS) == pytest.approx(float(loss(ROWS, LABELS)), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "peers_value"),
    [
        ("supcon", {"loss_temperature": 0.2}, 4.9559157),
        ("multi_similarity", {"alpha": 2.0, "beta": 10.0, "margin": 0.5}, 1.5421938),
        ("proxy_nca", {"proxies": INPUTS[:4], "loss_temperature": 0.2}, 3.6252337),
        ("arcface", {"proxies": INPUTS[:4], "margin": 0.5, "scale": 64.0}, 57.766608),
        ("arcface", {"proxies": INPUTS[:4], "margin": 1.4, "scale": 5.0}, 9.2492312),
    ],
)
def test_values_are_those_of_pytorch_metric_learning(name, settings, peers_value):
    """From version 2.9 in float64: SupConLoss, MultiSimilarityLoss, ProxyNCALoss at softmax_scale 2.5, ArcFaceLoss."""
    assert getattr(naive, name)(ROWS, ROWS, LABELS, **settings) == pytest.approx(peers_value)
    assert jax.jit(partial(getattr(losses, name), **settings))(ROWS, LABELS) == pytest.approx(peers_value, rel=1e-5)


@pytest.mark.parametrize(("margin", "scale"), [(0.5, 64.0), (1.4, 5.0)])
def test_arcface_agrees_with_float64_loops(margin, scale):
    settings = {"proxies": INPUTS[:4], "margin": margin, "scale": scale}
    slow = partial(naive.arcface, frozen=ROWS, labels=LABELS, **settings)
    compiled = jax.jit(jax.value_and_grad(partial(losses.arcface, **settings)))
    value, gradient = compiled(ROWS, LABELS)
    assert value == pytest.approx(slow(ROWS), rel=1e-5)
    np.testing.assert_allclose(gradient, naive.gradient(slow, ROWS), atol=1e-5 * scale)
    for rows in (INPUTS[LABELS], -INPUTS[LABELS], 0 * ROWS):
        assert np.isfinite(compiled(rows, LABELS)[1]).all()


def test_proxies_get_the_gradient_that_float64_loops_give():
    def slow(proxies):
        return naive.proxy_nca(ROWS, ROWS, LABELS, proxies, 0.2)

    slopes = jax.jit(jax.grad(lambda proxies: losses.proxy_nca(ROWS, LABELS, proxies=proxies, loss_temperature=0.2)))
    np.testing.assert_allclose(slopes(INPUTS[:4]), naive.gradient(slow, INPUTS[:4]), atol=1e-5)
    assert np.isfinite(slopes(0 * INPUTS[:4])).all()


def test_mlkr_agrees_with_float64_loops_and_with_metric_learn():
    compiled = jax.jit(jax.value_and_grad(partial(losses.mlkr, loss_temperature=0.5)))
    slow = partial(naive.mlkr, values=INPUTS[:, :1], loss_temperature=0.5)
    value, gradient = compiled(ROWS, INPUTS[:, :1])
    assert slow(ROWS) == pytest.approx(0.33144084)  # version 0.7's sum, over the 12 rows
    assert value == pytest.approx(slow(ROWS), rel=1e-5)
    np.testing.assert_allclose(gradient, naive.gradient(slow, ROWS), atol=1e-5)
    for rows in (0 * ROWS, 1000 * ROWS):
        assert np.isfinite(compiled(rows, INPUTS[:, :1])[1]).all()


def test_mcml_does_not_underflow_between_distant_rows():
    rows, labels = np.array([[0.0], [100.0], [10.0]]), np.array([0, 0, 1])
    expected = ((100**2 - 10**2) + (100**2 - 90**2)) / 2
    assert jax.jit(partial(losses.mcml, loss_temperature=1.0))(rows, labels) == pytest.approx(expected, rel=1e-5)


def test_lmnn_gives_a_class_of_size_k_all_its_other_rows_as_targets():
    rows, labels = naive.blobs(40, classes=2)
    labels[:3] = 2
    # Only the small class has any extent, so the pull is its six pairs over 37 * 3 + 3 * 2 targets.
    embeddings = np.where(labels[:, None] == 2, rows, 0)
    pull = jax.jit(partial(losses.lmnn, target_neighbors=3, mu=0.0))(embeddings, labels, inputs=rows)
    assert pull == pytest.approx(naive.squares(rows[:3]).sum() / 117, rel=1e-5)


def test_distances_survive_an_offset_and_are_zero_on_the_diagonal():
    rows = (ROWS + 1000).astype(np.float32)
    found = np.asarray(jax.jit(losses.distances)(rows))
    np.testing.assert_allclose(found, np.sqrt(naive.squares(rows.astype(float))), rtol=1e-4)
    assert not found.diagonal().any()


def test_triplets_of_a_batch_of_500_need_no_cube():
    rows, labels = naive.blobs(500, d=16, classes=5)
    compiled = jax.jit(jax.grad(losses.semihard)).lower(rows, labels).compile()
    assert 0 < compiled.memory_analysis().temp_size_in_bytes < 20 * 500**2 * 4
