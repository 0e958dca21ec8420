"""Inputs on which other k-NN libraries go wrong, on both back ends."""

import naive
import numpy as np
import pytest

import metricknn as mk


def check(references, queries, k, backend, **metric):
    found = mk.nearest(references, queries, k=k, backend=backend, **metric)
    table = naive.distances(references, queries, **metric)
    naive.assert_same_answer(found, table)
    assert np.array_equal(found.indices[:, :64], naive.ranking(table, min(k, 64)))
    return found


def test_features_shifted_by_a_thousand(backend, size, rng):
    rows = (rng.normal(size=size((1300, 128), (44, 9))) + 1000).astype(np.float32)
    check(rows[: size(200, 40)], rows[size(200, 40) :], 5, backend)


def test_a_copy_is_at_distance_zero(backend, size, rng):
    rows = rng.uniform(0, 10, size((1100, 128), (7, 9))).astype(np.float32)
    assert not check(rows, rows.copy(), 1, backend).distances.any()


def test_with_ties_each_k_is_a_prefix_of_a_larger_k(backend, size, rng):
    rows = rng.integers(0, 3, size((330, 4), (63, 2))).astype(np.float32)
    for k in size(range(1, 41), (3, 40)):
        check(rows[: -size(30, 3)], rows[-size(30, 3) :], k, backend)


def test_leave_one_out_goes_by_index_and_not_by_distance(backend, size, rng):
    rows = np.repeat(rng.normal(size=(size(6, 2), 3)), size(7, 5), axis=0).astype(np.float32)
    found = mk.nearest(rows, k=3, backend=backend)
    assert np.array_equal(found.indices, naive.ranking(naive.without_own_group(naive.distances(rows, rows)), 3))
    assert not found.distances.any()


def test_rows_of_one_group_never_meet(backend, size, rng):
    rows, groups = rng.normal(size=(size(500, 9), 5)), rng.permutation(size(500, 9)) % 3
    found = mk.nearest(rows, k=6, groups=np.array(["a", "b", "c"])[groups], backend=backend)
    naive.assert_same_answer(found, naive.without_own_group(naive.distances(rows, rows), groups))


@pytest.mark.parametrize(("metric", "blank"), [("cosine", 0), ("correlation", 0.1)])
def test_a_row_without_a_direction_is_at_distance_one_from_everything(metric, blank, backend):
    references = np.array([[blank] * 3, [1, 3, -4], [-2, 1, 1]])
    found = mk.nearest(references, [[1, 0, -1], [blank] * 3], k=3, metric=metric, backend=backend)
    assert found.indices.tolist() == [[1, 0, 2], [0, 1, 2]]
    assert found.distances[0, 1] == 1
    assert found.distances[1].tolist() == [1, 1, 1]


def test_cosine_sees_the_direction_of_a_very_short_row(backend):
    found = check(np.float32([[3, 1], [2e-25, 0], [1, 2]]), np.float32([[1, 0]]), 1, backend, metric="cosine")
    assert (found.indices[0, 0], found.distances[0, 0]) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("p", [40, 200])
def test_a_large_p_does_not_overflow(p, backend, size, rng):
    rows = rng.uniform(0, 255, size((80, 20), (53, 4)))
    check(rows[:50], rows[50:], 3, backend, metric="minkowski", p=p)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_distances_whose_squares_leave_float64(scale, backend, rng):
    check(scale * rng.normal(size=(30, 5)), scale * rng.normal(size=(3, 5)), 4, backend)


def test_uint8_does_not_wrap(backend, size, rng):
    rows = rng.integers(0, 256, size((80, 20), (53, 6)), dtype=np.uint8)
    check(rows[:50], rows[50:], 3, backend)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.uint64, np.float16, ">f4", np.longdouble])
def test_any_real_dtype(dtype, rng):
    rows = rng.integers(0, 2 if dtype is bool else 100, (80, 20)).astype(dtype)
    check(rows[:50], rows[50:], 3, "cpu")


def test_any_memory_layout(backend, size, rng):
    rows = rng.normal(size=size((80, 20), (53, 5))).astype(np.float32)
    references, queries = np.asfortranarray(rows[:50]), rows[50:][::-1]
    references.flags.writeable = queries.flags.writeable = False
    check(references, queries, 3, backend)


def test_k_equal_to_all_references_on_a_tile_edge(backend, size, rng):
    count = size(2304, 128)
    rows = rng.normal(size=(count + size(256, 2), 3)).astype(np.float32)
    check(rows[:count], rows[count:], count, backend)


def test_k_above_the_references_is_an_error(backend):
    with pytest.raises(ValueError, match="k is 6, but there are only 3 references"):
        mk.nearest([[0], [1], [5]], [[0.2]], k=6, backend=backend)
    with pytest.raises(ValueError, match="without a row itself there are only 2"):
        mk.nearest([[0], [1], [5]], k=3, backend=backend)


def test_a_nan_query_is_an_error(backend):
    with pytest.raises(ValueError, match="queries holds NaN at row 0, column 1"):
        mk.nearest([[0, 0], [1, 1]], [[1, np.nan]], k=2, backend=backend)


def test_a_distance_beyond_float64_is_an_error(backend):
    with pytest.raises(ValueError, match="beyond float64's range"):
        mk.nearest([[-1.5e308], [1e308]], [[1.5e308]], k=2, backend=backend)


def test_a_function_that_is_not_convex_is_an_error(backend, rng):
    concave = mk.bregman(lambda x: -x @ x, lambda x: -2 * x)
    with pytest.raises(ValueError, match="must be convex"):
        mk.nearest(rng.normal(size=(6, 2)), k=1, metric=concave, backend=backend)
