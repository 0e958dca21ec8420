"""Radius search against the whole table of distances."""

import hostile
import naive
import numpy as np
import pytest
from scipy import sparse

import metricknn as mk


def assert_within(found, table, radius):
    """Exactly the pairs up to the radius, each row nearest first and ties by the lower row."""
    assert isinstance(found, sparse.csr_array)
    assert found.shape == table.shape
    for row, distances in enumerate(table):
        order = distances.argsort(kind="stable")[: (distances <= radius).sum()]
        stored = slice(*found.indptr[row : row + 2])
        assert found.indices[stored].tolist() == order.tolist()
        np.testing.assert_allclose(found.data[stored], distances[order], rtol=1e-11)


@pytest.mark.parametrize("memory", [None, "3MB"])
def test_crowded_and_lonely_queries_with_ties_on_the_radius(memory, tmp_path, rng):
    rows = np.round(rng.normal(size=(9000, 40)) * rng.choice([0.15, 3], size=(9000, 1), p=[0.05, 0.95]))
    np.save(tmp_path / "rows.npy", rows)
    found = mk.within(np.load(tmp_path / "rows.npy", mmap_mode="r"), rows[:150], radius=1, memory=memory)
    assert_within(found, naive.distances(rows, rows[:150]), 1)
    assert np.diff(found.indptr).min() == 1
    assert np.diff(found.indptr).max() > 300


@pytest.mark.parametrize("kind", hostile.KINDS)
def test_a_radius_at_a_neighbours_distance_holds_what_nearest_finds(kind, rng):
    rows = kind(rng, 1100, 33)
    expected = mk.nearest(rows, k=1099, exact_ranks=1099)
    radius = np.quantile(expected.distances[:, 40], 0.5, method="lower")
    found = mk.within(rows, radius=radius)
    inside = expected.distances <= radius
    assert np.array_equal(np.diff(found.indptr), inside.sum(axis=1))
    assert np.array_equal(found.indices, expected.indices[inside])
    assert np.array_equal(found.data, expected.distances[inside])


def test_groups_and_stored_zeros_on_both_back_ends(backend, size, rng):
    count = size(300, 12)
    rows = rng.integers(3, size=(count, 2)).astype(float)
    groups = rng.integers(4, size=count)
    table = naive.without_own_group(naive.distances(rows, rows), groups)
    for radius in (0, 1.5):
        assert_within(mk.within(rows, radius=radius, groups=groups, backend=backend), table, radius)


def test_sparse_rows_binary_codes_and_a_negative_radius(rng):
    rows = rng.integers(1, 4, size=(400, 60)) * (rng.random((400, 60)) < 0.08)
    for given, metric, radius in (
        (sparse.csr_array(rows), "euclidean", 5),
        (sparse.csr_array(rows), "inner-product", -4),
        (rows, "inner-product", -4),
        (rows, "jaccard", 0.75),
        (rows, "jaccard", 1),
    ):
        table = naive.without_own_group(naive.distances(rows, rows, metric))
        assert_within(mk.within(given, radius=radius, metric=metric), table, radius)


def test_no_pair_and_every_pair():
    rows = np.arange(5.0)[:, None]
    assert mk.within(rows, radius=0.5).nnz == 0
    assert mk.within(rows[:1], radius=9).nnz == 0
    assert mk.within(rows, radius=np.inf).nnz == 20


def test_an_answer_that_cannot_fit_is_refused_after_a_sample(rng):
    seen = []
    with pytest.raises(ValueError, match=r"within 100, to judge by a sample .* pairs, needs .* lower `radius`"):
        mk.within(rng.normal(size=(50_000, 8)), radius=100, memory="200MB", progress=lambda *state: seen.append(state))
    assert not seen


def test_a_few_crowded_queries_that_cannot_fit_are_refused(rng):
    rows = rng.normal(size=(3000, 8))
    with pytest.raises(ValueError, match=r"within 100, at least .* pairs, needs"):
        mk.within(rows, rows[:100], radius=100, memory="2MB")


@pytest.mark.parametrize(("radius", "error"), [(-1, ValueError), (np.nan, ValueError), ("1", TypeError)])
def test_a_radius_that_is_no_distance(radius, error):
    with pytest.raises(error, match="`radius` must be a number"):
        mk.within([[0.0]], radius=radius)


def test_precomputed_distances_dense_and_sparse(rng):
    rows = rng.integers(4, size=(150, 3))
    table = naive.distances(rows, rows)
    own = naive.without_own_group(table)
    graph = mk.within(rows, rows, radius=2)
    for given in (table, graph):
        assert np.array_equal(mk.Index(given, "precomputed").nearest(k=6).indices, naive.ranking(own, 6))
        assert np.array_equal(
            mk.Index(given, "precomputed").nearest(given[:9], k=6).indices, naive.ranking(table[:9], 6)
        )
        assert_within(mk.Index(given, "precomputed").within(radius=2), own, 2)
    groups = np.arange(150) % 4
    found = mk.nearest(table, k=6, metric="precomputed", groups=groups)
    assert np.array_equal(found.indices, naive.ranking(naive.without_own_group(table, groups), 6))
    with pytest.raises(ValueError, match="square matrix"):
        mk.Index(table[:9], "precomputed")
    with pytest.raises(ValueError, match="100 neighbors per sample are required, but row"):
        mk.Index(graph, "precomputed").nearest(k=100)
