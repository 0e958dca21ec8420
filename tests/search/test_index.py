import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.search.reducers.stream import Collector

ROWS, QUERIES = np.split(np.random.default_rng(0).random((260, 5)), [40])


def test_an_index_takes_the_keywords_of_nearest():
    keywords = {"metric": "minkowski", "p": 1, "threads": 1, "backend": "cpu"}
    index = pickle.loads(pickle.dumps(mk.Index(ROWS, **keywords)))
    assert (index.metric.p, index.engine.threads) == (1, 1)
    assert_array_equal(index.nearest(QUERIES, k=5).distances, mk.nearest(ROWS, QUERIES, **keywords).distances)
    assert mk.Index(ROWS, engine=mk.Engine(threads=1), exact_ranks=3).engine == mk.Engine(threads=1, exact_ranks=3)


def test_a_pickled_index_still_matches_columns_by_name():
    pandas = pytest.importorskip("pandas")
    rows, queries = (pandas.DataFrame(part, columns=list("abcde")) for part in (ROWS, QUERIES))
    index = pickle.loads(pickle.dumps(mk.Index(rows)))
    assert_array_equal(index.nearest(queries[list("edcba")], k=3).indices, mk.nearest(ROWS, QUERIES, k=3).indices)


def test_a_query_never_meets_its_own_group():
    groups = np.array(list("abcd"))[np.arange(40) % 4]
    query_groups = np.array(list("edcba"))[np.arange(220) % 5]
    distances = np.linalg.norm(QUERIES[:, None] - ROWS, axis=2)
    distances[query_groups[:, None] == groups] = np.inf
    found = mk.nearest(ROWS, QUERIES, k=30, groups=groups, query_groups=query_groups)
    assert_array_equal(found.indices, distances.argsort(axis=1)[:, :30])
    with pytest.raises(ValueError, match="without the largest group there are only 30"):
        mk.nearest(ROWS, QUERIES, k=31, groups=groups, query_groups=query_groups)


def test_one_search_feeds_several_reducers():
    class Farthest:
        def __init__(self):
            self.distances = np.empty(len(QUERIES))

        def add(self, slab):
            self.distances[slab.span] = slab.on_host.distances[:, -1]

    farthest, collector = Farthest(), Collector(len(QUERIES), 3)
    mk.Index(ROWS).reduce([farthest, collector], QUERIES, k=3)
    distances = np.sort(np.linalg.norm(QUERIES[:, None] - ROWS, axis=2))
    assert_allclose(farthest.distances, distances[:, 2])
    assert_allclose(collector.neighbors.distances, distances[:, :3])


@pytest.mark.parametrize("name", ["kl", "itakura-saito", "minkowski"])
def test_a_metric_that_is_built_directly_has_its_defaults(name):
    assert mk.Metric(name) == mk.Metric.of(name)
    assert (mk.Metric(name).p, mk.Metric(name).smoothing) == ((2, None) if name == "minkowski" else (None, 0.1))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("taxicab", {}, "unknown metric"),
        ("custom", {}, "unknown metric"),
        ("kl", {"smoothing": -1}, "from 0 up"),
        ("minkowski", {"p": 0}, "above 0"),
        ("cosine", {"p": 3}, "applies only"),
        ("cosine", {"functions": (abs, abs)}, "applies only"),
    ],
)
def test_a_metric_that_is_built_directly_is_checked(name, settings, message):
    with pytest.raises(ValueError, match=message):
        mk.Metric(name, **settings)
