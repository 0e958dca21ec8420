"""NumPy and BLAS give the bits of the kernels, and their bounds are no tighter than they may be."""

import hostile
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped, read
from metricknn.search import Neighbors, Vote
from metricknn.search.compiling import account
from metricknn.search.cpu import blas_search, shard, uncompiled
from metricknn.search.row_maps import LinearMap, UnitNorm, read_roughly


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture
def without_kernels(monkeypatch):
    """``without_kernels(job)`` runs a job as if kernels never paid."""

    def run(job):
        with monkeypatch.context() as patch:
            patch.setattr(account, "lost", -np.inf)
            return job()

    return run


@pytest.fixture
def agree(without_kernels):
    """``agree(references, queries, metric, **search)`` says whether both ways give the same bits."""

    def compare(references, queries, metric="euclidean", engine=None, **search):
        def find():
            index = mk.Index(references, metric, backend="cpu", **engine or {})
            return index.nearest(queries, **search), index.path

        (expected, kernels), (found, path) = find(), without_kernels(find)
        assert "no kernel" in path
        assert "no kernel" not in kernels
        return all(a.tobytes() == b.tobytes() for a, b in zip(found, expected, strict=True))

    return compare


OTHER_METRICS = ("sqeuclidean", "chebyshev", "correlation", "hellinger", "inner-product", "mahalanobis")


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", *slow(*OTHER_METRICS)])
def test_hostile_rows(metric, agree, rng):
    for kind in hostile.KINDS:
        rows = kind(rng, 400, 37)
        rows[:40] *= rng.random((40, 37)) < 0.1  # some pairs have no feature in common, and some rows none at all
        rows = np.abs(rows) if metric == "hellinger" else rows
        assert agree(rows[10:], rows[:60], metric, k=3), kind
        assert agree(rows[:70], None, metric, k=55, groups=np.arange(70) % 7), kind


@pytest.mark.parametrize("features", [1, 2, 15, 16, 17, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_width_in_any_batch(features, dtype, agree, rng):
    rows = rng.normal(size=(600, features)).astype(dtype)
    assert agree(rows, rows[:1] + 1, k=1)
    assert agree(rows, None, engine={"threads": 3, "memory": "700KB"}, k=4)


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-42, 1e38, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", *slow("sqeuclidean", "inner-product")])
def test_rows_and_queries_at_the_ends_of_the_range(scale, metric, agree, rng):
    scale = scale if metric == "euclidean" else min(scale, 1e150)
    rows = rng.normal(size=(40, 5))
    assert agree(rows * scale, rows[:4] * scale, metric, k=3)
    assert agree(rows, rows[:4] * scale, metric, k=3)
    assert agree(rows * scale, rows[:4], metric, k=3)


def test_a_bar_without_its_slack_is_caught(agree, monkeypatch, rng):
    rows = hostile.tight_clusters(rng, 400, 37)
    monkeypatch.setattr(blas_search, "EPSILON", 1e-12)
    assert not agree(rows[60:], rows[:60], k=3)


def test_blas_leaves_few_pairs_to_score_even_far_from_the_origin(without_kernels, monkeypatch, rng):
    rows = hostile.offset(rng, 5100, 64)
    scored, scores = [], uncompiled.scores
    monkeypatch.setattr(uncompiled, "scores", lambda *job: scored.append(len(job[1].asking)) or scores(*job))
    without_kernels(lambda: mk.nearest(rows[:5000], rows[5000:], k=10, backend="cpu"))
    assert 1000 <= sum(scored) < 1100


@pytest.mark.parametrize("has_queries", [False, True])
def test_kernels_take_over_in_the_midst_of_a_search_that_leaves_too_much_in_doubt(has_queries, monkeypatch, rng):
    rows = rng.normal(size=(900, 20))
    rows[500:] = 9 + 1e-9 * rows[500:]
    queries = rows if has_queries else None
    expected = mk.nearest(rows, queries, k=3, backend="cpu")
    monkeypatch.setattr(shard, "kernels_pay", lambda loss: False)
    monkeypatch.setattr(blas_search, "kernels_pay", lambda loss: loss > 1e5)
    monkeypatch.setattr(shard, "_QUERIES_IN_A_BLOCK", 20)
    index = mk.Index(rows, backend="cpu", threads=2)
    assert all(map(np.array_equal, index.nearest(queries, k=3), expected))
    assert "no kernel, then" in index.path


def projected(rows, matrix):
    return Mapped(Mapped(rows, UnitNorm(2), rows.shape[1]), LinearMap(matrix, np.full(rows.shape[1], 0.1)), len(matrix))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_projected_references_of_which_few_are_computed_exactly(metric, agree, rng):
    matrix = rng.normal(size=(20, 37))
    for kind in hostile.KINDS:
        rows = kind(rng, 400, 37)
        for references in (projected(rows, matrix), Mapped(rows, LinearMap(matrix, rows[0]), 20)):
            assert agree(references, read(references, slice(0, 4)), metric, k=5), kind


def test_three_queries_project_only_their_candidates(without_kernels, monkeypatch, rng):
    references = projected(rng.normal(size=(3000, 40)), rng.normal(size=(30, 40)))
    counts, product = [], uncompiled.product
    monkeypatch.setattr(uncompiled, "product", lambda rows, matrix: counts.append(len(rows)) or product(rows, matrix))
    index = mk.Index(references, "cosine", backend="cpu")
    without_kernels(lambda: index.nearest(rng.normal(size=(3, 30)), k=10))
    assert 25 <= sum(counts) < 40
    assert all(map(np.array_equal, without_kernels(lambda: index.nearest(k=2)), index.nearest(k=2)))


def test_rough_rows_lie_within_their_radius_even_where_a_matrix_cancels(agree, monkeypatch, rng):
    """The matrix all but annuls the rows' common part, so what is left of them is mostly rounding."""
    common = rng.normal(size=300)
    matrix = rng.normal(size=(6, 300))
    matrix -= np.outer(matrix @ common, common) / (common @ common)
    rows = Mapped(common + 1e-15 * rng.normal(size=(500, 300)), LinearMap(matrix), 6)
    for view in (rows, Mapped(rows, UnitNorm(2), 6), projected(rng.normal(size=(50, 300)), matrix)):
        rough, radius = read_roughly(view, slice(None))
        assert 0 < np.linalg.norm(rough - read(view), axis=1).max() <= radius
    assert agree(rows, read(rows, slice(0, 20)), k=3)
    monkeypatch.setattr("metricknn.search.row_maps._rounding", lambda block: 0.0)
    assert not agree(rows, read(rows, slice(0, 20)), k=3)


@pytest.mark.parametrize("p", [2, *slow(1, 3, 4, np.inf)])
def test_unit_rows(p, without_kernels, rng):
    rows = np.vstack([kind(rng, 20, 37) for kind in hostile.KINDS])
    assert without_kernels(lambda: UnitNorm(p)(rows)).tobytes() == UnitNorm(p)(rows).tobytes()


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (16, 129), (31, 128), (200, 257)])
@pytest.mark.parametrize("may_use_einsum", [True, False])
def test_a_matrix_product(shape, may_use_einsum, without_kernels, monkeypatch, rng):
    if not may_use_einsum:
        monkeypatch.setattr(uncompiled, "_einsum_is_faithful", lambda: False)
    project = LinearMap(rng.normal(size=shape), rng.normal(size=shape[1]))
    rows = np.vstack([kind(rng, 8, shape[1]) for kind in hostile.KINDS])
    for block in (rows, rows[:1], np.asfortranarray(rows)):
        assert np.array_equal(without_kernels(lambda block=block: project(block)), project(block))


@pytest.mark.parametrize("name", ["uniform", "distance", "softmax"])
@pytest.mark.parametrize("ties", ["first", "lowest"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_votes(name, ties, class_weight, without_kernels, rng):
    labels = Labels.encode(rng.permutation(np.repeat(np.arange(4), [10, 10, 20, 20])))
    found = Neighbors(np.sort(rng.integers(9, size=(200, 12))) / 7, rng.integers(60, size=(200, 12)))
    truth = rng.integers(5, size=200, dtype=np.int32)

    def vote():
        voters = Vote(name, ties=ties, class_weight=class_weight).weigh(found)
        return voters.weights, voters.winners(labels), voters.shares(labels), *voters.verdicts(labels, truth)

    assert all(map(np.array_equal, vote(), without_kernels(vote)))
