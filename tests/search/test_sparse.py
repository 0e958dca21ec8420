"""Sparse rows give the dense rows' answers, bit for bit, in memory that follows the stored values."""

import tracemalloc

import hostile
import naive
import numpy as np
import pytest
from scipy import sparse

import metricknn as mk
from metricknn.data.rows import Selected, read
from metricknn.data.sparse import SparseRows, ZerosKept, is_sparse, read_sparse
from metricknn.search.distances.metric import SPARSE_METRICS
from metricknn.search.row_maps import UnitNorm

QUICK = ("euclidean", "cosine", "inner-product")
METRICS = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in SPARSE_METRICS]


def thinned(rows, rng):
    """Mostly zeros, as words in texts: a few columns are common, and many pairs of rows share none."""
    kept = rng.random(rows.shape) < 0.3 / rng.permutation(np.arange(1, rows.shape[1] + 1)) ** 0.5
    return rows * kept


def assert_identical(found, expected):
    assert np.array_equal(found.distances, expected.distances)
    assert np.array_equal(found.indices, expected.indices)


@pytest.mark.parametrize("metric", METRICS)
def test_every_sparse_metric_gives_the_dense_bits(metric, rng):
    rows = thinned(rng.gamma(0.7, size=(330, 203)), rng)
    rows[[3, 20, -2]] = rows[1]
    rows[[7, -1]] = 0
    p = 3 if metric == "minkowski" else None
    index = mk.Index(sparse.csr_array(rows[:300]), metric, p=p)
    for k in (1, 60):
        assert_identical(
            index.nearest(sparse.csc_matrix(rows[300:]), k=k),
            mk.nearest(rows[:300], rows[300:], k=k, metric=metric, p=p),
        )
    assert "shared features" in index.path
    table = naive.distances(rows[:300], rows[300:], metric, p=p)
    naive.assert_same_answer(index.nearest(rows[300:], k=300, exact_ranks=5), table, 5, atol=1e-13)


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", QUICK)
def test_hostile_sparse_rows(kind, metric, rng):
    rows = kind(rng, 400, 75) * (rng.random((9, 75)) < 0.06)[rng.integers(9, size=400)]
    groups = rng.integers(40, size=400)
    expected = mk.nearest(rows, k=12, metric=metric, groups=groups)
    for memory in (None, "100KB"):
        index = mk.Index(sparse.coo_array(rows), metric, memory=memory)
        assert_identical(index.nearest(k=12, groups=groups), expected)
        assert "shared features" in index.path


@pytest.mark.parametrize("metric", QUICK)
def test_unit_rows_that_mostly_share_no_feature(metric, rng):
    rows = naive.unit(rng.random((900, 500)) * (rng.random((900, 500)) < 0.01))
    found = mk.nearest(sparse.csr_array(rows), rows[:60], k=80, metric=metric, exact_ranks=40)
    naive.assert_same_answer(found, naive.distances(rows, rows[:60], metric), 40, atol=1e-15)
    expected = mk.nearest(rows, rows[:60], k=40, metric=metric)
    assert_identical(mk.Neighbors(found.distances[:, :40], found.indices[:, :40]), expected)


@pytest.mark.parametrize(
    "p", [2, pytest.param(1, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)], ids="p={}".format
)
@pytest.mark.parametrize("width", [1008, 1021])
def test_near_ties_among_rows_that_share_no_feature_have_the_dense_bits(p, width, rng):
    rows = rng.normal(size=(400, width)) * (rng.random((400, width)) < 0.025)
    rows[:, -6:] *= rng.random((400, 6)) < 0.5
    rows[::3, -1] = 0.3
    rows /= np.linalg.norm(rows, p, axis=1, keepdims=True)
    rows[5] = 0
    groups = rng.integers(40, size=400)
    settings = {"k": 260, "metric": "minkowski", "p": p, "groups": groups}
    assert_identical(mk.nearest(sparse.csr_array(rows), **settings), mk.nearest(rows, **settings))


def test_unit_rows_stay_sparse_with_the_dense_bits(rng):
    rows = thinned(rng.normal(size=(50, 203)), rng).astype(np.float32)
    picked = rng.integers(50, size=30)
    view = Selected(ZerosKept(SparseRows.of(sparse.csr_array(rows)), UnitNorm(2.0), 203), picked)
    assert is_sparse(view)
    assert np.array_equal(read_sparse(view, slice(5, 25)).toarray(), UnitNorm(2.0)(rows)[picked[5:25]])


def test_unsorted_repeated_and_stored_zero_entries_leave_the_matrix_unchanged():
    given = sparse.csr_matrix(([2, 0, 1, 3, 0], [90, 5, 2, 90, 4], [0, 4, 5]), shape=(2, 100))
    found = mk.nearest(given, given, k=2, metric="cosine")
    assert found.distances.tolist() == [[0, 1], [1, 1]]
    assert read(SparseRows.of(given))[0, [2, 90]].tolist() == [1, 5]
    assert given.indices.tolist() == [90, 5, 2, 90, 4]


def test_memory_follows_the_stored_values(rng):
    rows = sparse.random_array((3000, 200_000), density=1e-4, format="csr", random_state=rng)
    mk.nearest(rows[:10], k=1, metric="cosine")
    tracemalloc.start()
    try:
        found = mk.nearest(rows, k=3, metric="cosine")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 15e6
    assert (found.distances <= 1).all()


def test_what_must_be_dense_says_so_first():
    with pytest.raises(ValueError, match=r"correlation makes 10,000,000 sparse rows .* dense, which needs 800\.0 TB"):
        mk.nearest(sparse.coo_array((10**7, 10**7)), metric="correlation")
    with pytest.warns(UserWarning, match="correlation makes 3,000 sparse rows .* 240.0 MB"):
        mk.Index(sparse.coo_array((3000, 10_000)), "correlation")


def test_a_negative_stored_value_is_named():
    rows = sparse.coo_array(([1.0, -2.0], ([0, 2], [5, 70])), shape=(3, 100))
    with pytest.raises(ValueError, match="holds -2 at row 2, column 70"):
        mk.nearest(rows, k=1, metric="hellinger")


def test_a_gpu_searches_sparse_rows_in_dense_blocks(gpu, rng):
    rows = sparse.random_array((20, 30), density=0.09, format="csr", random_state=rng)
    assert_identical(mk.nearest(rows, rows[:3], backend="cuda"), mk.nearest(rows, rows[:3]))
