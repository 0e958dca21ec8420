"""Every metric on every back end, against the obvious formula."""

import copy
import math

import hostile
import naive
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metricknn as mk
from metricknn.search import METRICS
from metricknn.search.distances.steps import gap_step

SETTINGS = [(name, {}) for name in METRICS if name != "minkowski"]
SETTINGS += [("minkowski", {"p": 3})]
SETTINGS += [pytest.param("minkowski", {"p": p}, marks=pytest.mark.slow) for p in (0.3, 1.5)]


@pytest.mark.parametrize(("metric", "settings"), SETTINGS, ids=str)
def test_metric_with_duplicates_zero_rows_and_ragged_tiles(metric, settings, backend, size, rng):
    # With as many features as references, no float64 inverse of the covariance is right to 11 digits.
    features = 151 if metric == "mahalanobis" else 301
    rows = naive.rows_for(metric, rng.gamma(0.7, size=size((331, features), (43, 5))))
    rows[[3, 20, -2]], rows[[7, -1]] = rows[1], 0
    references, queries = rows[: -size(29, 4)], rows[-size(29, 4) :]
    k = size(100, 12)
    found = mk.nearest(references, queries, k=k, metric=metric, backend=backend, exact_ranks=9, **settings)
    naive.assert_same_answer(found, naive.distances(references, queries, metric, **settings), 9, atol=1e-13)
    if metric != "inner-product":
        assert found.indices[-2, :3].tolist() == [1, 3, 20]
        assert not found.distances[-2, :3].any()


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "mahalanobis"])
def test_both_back_ends_give_the_same_bits(metric, gpu, rng):
    references, queries = rng.normal(size=(40, 19)), rng.normal(size=(3, 19))
    on_cpu, on_gpu = (mk.nearest(references, queries, metric=metric, backend=name) for name in ("cpu", "cuda"))
    assert np.array_equal(on_cpu.distances, on_gpu.distances)
    assert np.array_equal(on_cpu.indices, on_gpu.indices)


@pytest.mark.parametrize("name", ["cityblock", "hamming", "jaccard", "canberra", "braycurtis", "jensenshannon"])
def test_scipys_names_give_scipys_distances(name, rng):
    rows = np.round(rng.normal(size=(120, 21)), 1) * (rng.random((120, 21)) < 0.6)
    rows = np.abs(rows) if name == "jensenshannon" else rows
    given = rows != 0 if name == "jaccard" else rows
    naive.assert_same_answer(
        mk.nearest(rows[:100], rows[100:], k=30, metric=name), cdist(given[100:], given[:100], name)
    )


def test_other_names_are_the_same_metric():
    assert (
        mk.Metric("l1") == mk.Metric("cityblock") == mk.Metric("manhattan") != mk.Metric("l2") == mk.Metric("euclidean")
    )


@pytest.mark.parametrize("kind", hostile.KINDS)
def test_the_largest_inner_product_of_hostile_rows(kind, rng):
    rows = kind(rng, 1030, 33)
    references, queries = rows[:1000], rows[990:]
    table = naive.distances(references, queries, "inner-product")
    cancellation = 1e-14 * (np.abs(queries) @ np.abs(references).T).max(axis=1, keepdims=True)
    for k, memory in (3, None), (600, None), (40, "300KB"):
        found = mk.nearest(references, queries, k=k, metric="inner-product", exact_ranks=10, memory=memory)
        naive.assert_same_answer(found, table, 10, atol=cancellation)


@pytest.mark.parametrize("exact_ranks", [100, 1])
def test_cosine_stays_between_0_and_2(exact_ranks, rng):
    rows = rng.normal(size=(50, 300))
    found = mk.nearest(np.vstack([rows, -rows]), rows, k=100, metric="cosine", exact_ranks=exact_ranks)
    assert not found.distances[:, 0].any()
    assert 2 - 1e-3 < found.distances[:, -1].min() <= found.distances.max() <= 2


def test_rows_with_no_feature_in_common_tie_at_a_cosine_distance_of_one(rng):
    rows = rng.random((41, 60)) * (np.arange(60) < 30)
    found = mk.nearest(rows[:40], rows[40:, ::-1], k=40, metric="cosine")
    assert found.distances.tolist() == [[1.0] * 40]
    assert found.indices.tolist() == [list(range(40))]


def test_haversine_over_the_whole_globe(rng):
    places = np.c_[np.arcsin(rng.uniform(-1, 1, 900)), rng.uniform(-np.pi, np.pi, 900)]
    table = naive.without_own_group(naive.distances(places, places, "haversine"))
    for k in (4, 899):
        naive.assert_same_answer(mk.nearest(places, k=k, metric="haversine"), table, rtol=1e-9)
    across = mk.nearest([[0, -np.pi + 1e-6], [0, 1e-6]], [[0, np.pi - 1e-6]], k=2, metric="haversine")
    assert across.distances[0] == pytest.approx([2e-6, np.pi - 2e-6], abs=1e-14)


@pytest.mark.parametrize(
    ("metric", "rows", "message"),
    [
        ("haversine", [[0.1, 0.2], [48.9, 2.3]], "in radians, but references holds 48.9 at row 1, column 0"),
        ("haversine", [[0.1, 0.2, 0.3]] * 2, "takes 2 features"),
        ("jensen-shannon", [[0.5, 0.5], [1.0, -0.1]], "no negative features"),
        ("packed-hamming", [[3.0, 1.0], [0.5, 2.0]], "takes bytes.* holds 0.5 at row 1"),
        ("packed-hamming", [[3, 256], [0, 2]], "takes bytes.* holds 256 at row 0"),
        ("inner-product", [[1e200, 1.0]] * 2, "beyond float64's range"),
    ],
)
def test_rows_that_a_metric_is_not_defined_for(metric, rows, message):
    with pytest.raises(ValueError, match=message):
        mk.nearest(rows, k=1, metric=metric)


def test_the_deciding_sum_has_the_documented_order_and_no_fused_products(rng):
    reference, query = rng.normal(size=(2, 40, 37))
    for a, b in zip(reference, query, strict=True):
        squares = (a - b) * (a - b)
        sums = squares[:16] + squares[16:32]
        while len(sums) > 1:
            sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
        expected = sums[0]
        for square in squares[32:]:
            expected += square
        assert mk.nearest([a], [b], k=1, metric="sqeuclidean").distances[0, 0] == expected


@pytest.mark.parametrize("rank", [6, 2])
def test_mahalanobis_with_a_given_matrix(rank, rng):
    references, queries, factor = rng.normal(size=(90, 6)), rng.normal(size=(9, 6)), rng.normal(size=(rank, 6))
    found = mk.nearest(references, queries, metric="mahalanobis", matrix=factor.T @ factor)
    naive.assert_same_answer(found, naive.distances(references @ factor.T, queries @ factor.T), rtol=1e-9)


def test_a_singular_covariance_gives_the_distances_of_the_independent_columns(rng):
    rows = rng.normal(size=(90, 5))
    padded = np.c_[rows, 0.3 * rows[:, 0] + 0.7 * rows[:, 1], np.full(90, 0.1)]
    table = naive.without_own_group(naive.distances(rows, rows, "mahalanobis"))
    naive.assert_same_answer(mk.nearest(padded, metric="mahalanobis"), table, rtol=1e-9)


def test_mahalanobis_does_not_depend_on_the_units(rng):
    rows = rng.normal(size=(90, 5))
    table = naive.without_own_group(naive.distances(rows, rows, "mahalanobis"))
    found = mk.nearest(rows * [1e-9, 1, 1e9, 1e150, 1e-150], metric="mahalanobis")
    naive.assert_same_answer(found, table, rtol=1e-9)


def test_with_fewer_rows_than_features_mahalanobis_uses_the_pseudo_inverse(rng):
    references, queries = rng.normal(size=(6, 11)) * np.arange(1, 12), rng.normal(size=(9, 11))
    found = mk.nearest(references, queries, metric="mahalanobis")
    naive.assert_same_answer(found, naive.distances(references, queries, "mahalanobis"), rtol=1e-9)


@pytest.mark.parametrize("metric", ["kl", "itakura-saito"])
@pytest.mark.parametrize("smoothing", [0, 1])
def test_divergences_stay_accurate_far_from_the_origin(metric, smoothing, rng):
    references, queries = rng.normal(size=(200, 30)) + 1000, rng.normal(size=(20, 30)) + 1000
    found = mk.nearest(references, queries, metric=metric, smoothing=smoothing)
    naive.assert_same_answer(found, naive.distances(references, queries, metric, smoothing=smoothing), rtol=1e-8)


def test_a_users_bregman_divergence_is_from_the_query_to_the_reference(backend, size, rng):
    references, queries = rng.uniform(0.1, 3, size=(size(300, 30), 6)), rng.uniform(0.1, 3, size=(4, 6))
    entropy = mk.bregman(lambda x: x @ np.log(x), lambda x: np.log(x) + 1)
    found = mk.nearest(references, queries, metric=entropy, backend=backend)
    naive.assert_same_answer(found, naive.distances(references, queries, "kl", smoothing=0))


def uneven_step(total, a, b):
    """Asymmetric, branching, negative at times, dependent on the order, and not zero for a padding feature."""
    return 0.9 * total + (math.log1p(a - b) if a > b else 2 * (b - a)) - 0.3


def test_a_users_step_and_finish(backend, size, rng):
    references, queries = rng.normal(size=(size(700, 30), 7)), rng.normal(size=(size(110, 3), 7))
    table = np.zeros((len(queries), len(references)))
    for a, b in zip(queries.T, references.T, strict=True):
        table = np.vectorize(uneven_step)(table, a[:, None], b)
    metric = mk.distance(uneven_step, lambda total: 3 * total - 4)
    found = mk.nearest(references, queries, k=20, metric=metric, exact_ranks=8, backend=backend)
    assert found.distances.min() < 0 < found.distances.max()
    naive.assert_same_answer(found, 3 * table - 4, 8, atol=1e-14)


def test_the_comparison_itself_catches_each_kind_of_fault():
    table = np.array([[1.0, 1.0, 2.0, 2.001, 3.0]])
    naive.assert_same_answer((np.array([[1.0, 1, 2, 2.001]]), np.array([[0, 1, 3, 2]])), table, exact_ranks=2)
    for distances, indices, fault in [
        ([1, 1, 2, 2.001], [0, 1, 3, 2], "wrong neighbours"),
        ([1, 1, 2.000001], [0, 1, 2], "wrong distances"),
        ([1, 1], [1, 0], "higher row"),
        ([1, 1], [0, 0], "twice"),
        ([2, 1], [2, 0], "decrease"),
    ]:
        with pytest.raises(AssertionError, match=fault):
            naive.assert_same_answer((np.array([distances], float), np.array([indices])), table)


def test_different_functions_never_share_a_name_in_the_cache():
    steps = [gap_step(p) for p in (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, math.inf)]
    assert len({step.__qualname__ for step in steps}) == len(steps)


WEIGHT = 1.0


def weighted_step(total, a, b):
    return total + WEIGHT * abs(a - b)


@pytest.mark.slow
def test_a_step_keeps_the_values_that_it_read_when_its_distance_was_made(monkeypatch):
    def closed_over(total, a, b):
        return total + weight * abs(a - b)

    metrics = []
    for weight in (1.0, 3.0):
        monkeypatch.setitem(globals(), "WEIGHT", weight)
        metrics += [mk.distance(weighted_step), mk.distance(closed_over)]
    assert [mk.nearest([[0.0]], [[1.0]], k=1, metric=one).distances.item() for one in metrics] == [1, 1, 3, 3]
    assert mk.distance(weighted_step) == metrics[2] == copy.deepcopy(metrics[2])
