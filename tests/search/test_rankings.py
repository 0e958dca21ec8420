import numpy as np
import pytest
from scipy.sparse import csr_array

from metricknn.search import Index, rankings
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.precision.formats import Format
from metricknn.search.rankings import Rankings


def rough_rows(rng, count, features):
    """Rows with copies, near copies, rows of zeros and an outlier."""
    rows = rng.random((count, features)) ** 3
    rows[10:60] = rows[rng.integers(10, size=50)]
    rows[60:120] = rows[0] * (1 + 1e-6 * rng.random((60, features)))
    rows[120:123] = 0
    rows[123] *= 1e3
    return rng.permutation(rows)


def check_counted_ranks(monkeypatch, rng, metric, rows, **engine):
    """Counting gives the places in the search's own whole lists, which the other tests hold to the slow versions."""
    monkeypatch.setattr(rankings, "_MOST_SORTED_VALUES", 0)
    references, queries = rows[200:], rows[:200]
    groups, own = rng.integers(9, size=len(references)), rng.integers(10, size=200)
    chosen = csr_array((rng.random((200, len(references))) < rng.random((200, 1)) ** 8) * np.arange(1, len(groups) + 1))
    index = Index(references, metric, **engine)
    lists = index.nearest(queries, k=len(references)).indices
    asked = np.arange(3, 200)
    seen = []
    for numbers, ranks, values in Rankings(index, queries, groups, own).ranks(asked, chosen.__getitem__, 20):
        for query, line, marks in zip(numbers, ranks, values.astype(int), strict=True):
            order = lists[query][groups[lists[query]] != own[query]]
            assert (order[line[marks > 0] - 1] == marks[marks > 0] - 1).all()
            assert set(marks) - {0} == {value for value in chosen[[query]].data if groups[value - 1] != own[query]}
            seen.append(query)
    assert seen == asked.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_counted_ranks_are_exact(monkeypatch, rng, metric):
    check_counted_ranks(monkeypatch, rng, metric, rough_rows(rng, 1100, 37))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["inner-product", "manhattan", "kl", "hellinger", "canberra"])
def test_under_each_kind_of_distance(monkeypatch, rng, metric):
    check_counted_ranks(monkeypatch, rng, metric, rough_rows(rng, 600, 20))


@pytest.mark.slow
@pytest.mark.parametrize("format", [Format.WORDS, Format.BLAS, Format.FLOATS, Format.GAPS])
def test_in_each_format_and_across_threads(monkeypatch, rng, format):
    monkeypatch.setattr(SweepShard, "only_format", format)
    check_counted_ranks(monkeypatch, rng, "cosine", rough_rows(rng, 2200, 600).astype(np.float32), threads=3)


@pytest.mark.slow
def test_whole_numbers_tie_exactly(monkeypatch, rng):
    check_counted_ranks(monkeypatch, rng, "manhattan", rng.integers(3, size=(600, 8)).astype(float))


def test_a_distance_that_overflows_is_refused(monkeypatch):
    monkeypatch.setattr(rankings, "_MOST_SORTED_VALUES", 0)
    found = Rankings.of(Index([[1.5e308], [0.0]]), np.array([[-1.5e308]]), None, None)
    with pytest.raises(ValueError, match="beyond float64's range"):
        list(found.ranks(np.arange(1), lambda numbers: csr_array([[1, 1]]), 2))
