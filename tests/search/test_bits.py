"""Binary codes through population counts, against the obvious formulas."""

import naive
import numpy as np
import pytest

import metricknn as mk


def assert_exact(found, table):
    order = naive.ranking(table, found.indices.shape[1])
    assert np.array_equal(found.indices, order)
    assert np.array_equal(found.distances, np.take_along_axis(table, order, axis=1))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("features", [1, 13, 64, 700])
def test_bits_with_ties_empty_rows_groups_and_shards(metric, features, rng):
    rows = rng.random((1700, features)) < rng.random((1700, 1))
    rows[[5, 9]] = False
    groups = rng.integers(5, size=1700)
    table = naive.distances(rows, rows[:70], metric)
    table[groups[:70, None] == groups] = np.inf
    for k, memory in (1, None), (900, None), (20, "60KB" if features < 100 else "500KB"):
        index = mk.Index(rows, metric, memory=memory)
        assert_exact(index.nearest(rows[:70], k=k, groups=groups, query_groups=groups[:70]), table)
        assert "population counts" in index.path


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
def test_packed_codes_count_the_differing_bits(dtype, rng):
    bits = rng.random((200, 88)) < 0.5
    codes = np.packbits(bits, axis=1).astype(dtype)
    table = (bits[150:, None] != bits[:150]).sum(axis=2)
    assert_exact(mk.nearest(codes[:150], codes[150:], k=9, metric="packed-hamming"), table)


def test_any_two_values_are_bits_and_a_third_in_a_query_differs_from_both(rng):
    references = rng.choice([-1.0, 0.1], size=(300, 40))
    queries = rng.choice([-1.0, 0.1, 0.0, np.float32(0.1)], size=(30, 40))
    index = mk.Index(references, "hamming")
    assert_exact(index.nearest(queries, k=7), naive.distances(references, queries, "hamming"))
    assert "population counts" in index.path


def test_a_third_value_far_down_the_references_is_seen(rng):
    references = rng.integers(2, size=(9000, 40))
    references[-1, 3] = 2
    assert_exact(
        mk.nearest(references, references[-2:], metric="hamming"),
        naive.distances(references, references[-2:], "hamming"),
    )
