"""The routes that skip work give the sweep's answer, and their bounds are no tighter than they may be."""

from contextlib import contextmanager
from itertools import product

import hostile
import naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.rows import frozen
from metricknn.search.cpu import cells, planner, pool, surplus, sweep_shard, tree
from metricknn.search.cpu.scoring import Scorer, UnitRows
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.row_maps import UnitNorm

ROUTES = ("k-d tree", "cells", "surplus copies")


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture
def eager(monkeypatch):
    """Within ``with eager():`` the planner takes every route that applies, however small the job."""

    @contextmanager
    def planning(thresholds=planner.Thresholds(0, 0, 0, 0, ((16, 0),))):  # noqa: B008
        with monkeypatch.context() as patch:
            patch.setattr(planner, "THRESHOLDS", thresholds)
            yield

    return planning


@pytest.fixture
def both_ways(eager):
    """``both_ways(**search)`` checks that an eager planner gives a sweep's bits; it returns the path."""

    def compare(references, queries, k, metric="euclidean", memory=None, **groups):
        plain = mk.Index(references, metric, backend="cpu")
        with eager(planner.Thresholds(queries=np.inf, tree_queries=())):
            expected = plain.nearest(queries, k=k, **groups)
        assert not any(route in plain.path for route in ROUTES)
        index = mk.Index(references, metric, backend="cpu", memory=memory)
        with eager():
            found = index.nearest(queries, k=k, **groups)
        assert np.array_equal(found.indices, expected.indices)
        assert np.array_equal(found.distances, expected.distances)
        return index.path

    return compare


@pytest.fixture
def scored(monkeypatch):
    """A list of the numbers of pairs that sweeps score in float64."""
    counts = []
    score = Scorer.score
    monkeypatch.setattr(
        Scorer, "score", lambda *arguments: (counts.append(arguments[-1].counts.sum()), score(*arguments))
    )
    return counts


@pytest.mark.parametrize("metric", ["euclidean", *slow("cosine", "chebyshev", "manhattan")])
def test_every_route_on_hostile_rows(metric, both_ways, rng):
    """Sketches, which small rows cannot take, meet the same rows in test_sketches.py."""
    paths = {"queries": "", "shards": "", "groups": ""}
    for kind, features in product(hostile.KINDS, (1, 3, 33)):
        rows = kind(rng, 1240, features)
        paths["queries"] += both_ways(rows[:1200], rows[1190:], 5, metric)
        paths["shards"] += both_ways(rows[:1200], rows[1190:], 5, metric, memory="300KB" if features > 3 else "100KB")
        paths["groups"] += both_ways(rows[:700], None, 9, metric, groups=rng.integers(3, size=700))
    assert "shards" in paths["shards"]
    assert [(search, route) for search, path in paths.items() for route in ROUTES if route not in path] == []


@pytest.mark.parametrize("count", [33, 64, 65, 257, 2500])
@pytest.mark.parametrize("metric", ["euclidean", *slow("haversine")])
def test_a_tree_of_any_depth(count, metric, both_ways, rng):
    rows = rng.uniform(-1.5, 1.5, size=(count, 2))
    k = count // 32
    assert "tree" in both_ways(rows, None, min(k, 64), metric)


def test_a_tree_gives_ties_to_the_lower_row(rng):
    rows = rng.permutation(np.indices((14, 14, 14)).reshape(3, -1).T) / 10
    index = mk.Index(rows, backend="cpu")
    found = index.nearest(rows[:600], k=4)
    assert index.path.startswith("k-d tree")
    assert np.array_equal(found.indices, naive.ranking(naive.distances(rows, rows[:600]), 4))


@pytest.mark.slow
def test_a_trees_limit_made_too_tight_is_caught(both_ways, monkeypatch, rng):
    limit_for = tree.total_limit
    monkeypatch.setattr(tree, "_search_kernel", tree._search_kernel.__wrapped__)
    monkeypatch.setattr(tree, "total_limit", lambda _: limit_for(type(_)(2.0, outer=0.5, weight=1 + 1e-8)))
    rows = rng.permutation(np.indices((9, 9, 9)).reshape(3, -1).T) / 10
    with pytest.raises(AssertionError):
        both_ways(rows, None, 3)


def test_a_tree_that_visits_too_much_is_given_up(both_ways, rng):
    rows = rng.normal(size=(20_100, 16))
    assert "tree" not in both_ways(rows[:20_000], rows[20_000:], 5)


@pytest.mark.parametrize("folds", [None, 2, 40])
def test_copies_are_not_scored_beyond_those_that_can_be_neighbours(folds, both_ways, scored, rng):
    rows = hostile.duplicates(rng, 1500, 33)
    groups = folds and np.sort(rng.integers(folds, size=1500))
    assert "surplus copies" in both_ways(rows, None, 6, groups=groups)
    scored.clear()
    many = np.tile(rows, (4, 1))
    mk.nearest(many, rows, k=6, backend="cpu")
    assert sum(scored) <= 7 * len(rows)


def test_one_copy_too_few_is_caught(both_ways, monkeypatch, rng):
    needed_rows = surplus.needed_rows
    monkeypatch.setattr(surplus, "needed_rows", lambda firsts, groups, k: needed_rows(firsts, groups, k - 1))
    with pytest.raises(AssertionError):
        both_ways(hostile.duplicates(rng, 1500, 33), None, 6)


def test_a_first_ceiling_that_counts_the_querys_own_row_is_caught(monkeypatch, rng):
    rows = rng.normal(size=(300, 20))
    table = naive.without_own_group(naive.distances(rows, rows), None)
    naive.assert_same_answer(mk.nearest(rows, k=3, backend="cpu"), table)
    seed = pool.seed

    def without_groups(tile, pools, headers):
        seed(tile, pools, headers._replace(query_groups=headers.query_groups + len(rows)))

    monkeypatch.setattr(pool, "seed", without_groups)
    with pytest.raises(ValueError, match="beyond float64"):  # which is what a list that ends too soon looks like
        mk.nearest(rows, k=3, backend="cpu")


def test_rows_that_only_share_a_hash_are_not_copies(monkeypatch):
    monkeypatch.setattr(surplus, "copy_groups", lambda rows: np.zeros(4, int))
    assert surplus.first_copies(np.array([[1.0], [2], [1], [3]])).tolist() == [0, 1, 0, 3]


@pytest.mark.parametrize("features", [12, 40])
def test_ties_between_whole_numbers_are_settled_without_a_score(features, scored, rng):
    rows = rng.integers(2, 11, size=(3100, features)) / 2
    found = mk.nearest(rows[:3000], rows[3000:], k=7, metric="chebyshev", threads=3, backend="cpu")
    assert np.array_equal(found.indices, naive.ranking(naive.distances(rows[:3000], rows[3000:], "chebyshev"), 7))
    assert sum(scored) == 0


def test_a_blank_query_finds_the_first_rows(rng):
    found = mk.nearest(rng.normal(size=(3000, 20)), np.zeros((2, 20)), k=4, metric="cosine", backend="cpu")
    assert found.indices.tolist() == [[0, 1, 2, 3]] * 2


def wide_scales(rng, n, d):
    return rng.normal(size=(n, d)) * 10 ** rng.uniform(-20, 20, size=(n, 1))


@pytest.mark.parametrize("kind", [hostile.tight_clusters, wide_scales])
def test_cells_keep_low_precision_where_one_rounding_would_lose_it(kind, both_ways, rng):
    rows = kind(rng, 6200, 40)
    path = both_ways(rows[:6000], rows[6000:], 3)
    assert "cells" in path
    assert "float32 gaps" not in path


def cell_escapes(kind, name):
    """How many references are nearer to a query than their cell's bound says."""
    rows = kind(np.random.default_rng(1), 90, 5)
    references, queries = rows[:70], rows[60:]
    cut = cells.Cells(references, np.arange(3), DISTANCES[name], 1, lambda places: None)
    least = cut.least_distances(queries)
    table = naive.distances(references, queries, name)
    return sum((table[:, cell.places] < least[:, [at]]).sum() for at, cell in enumerate(cut.cells))


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", *slow("manhattan", "chebyshev")])
def test_a_cells_bound_holds_and_one_without_its_slack_is_caught(name, monkeypatch):
    assert not any(cell_escapes(kind, name) for kind in hostile.KINDS)
    monkeypatch.setattr(cells, "SLACK", 0)
    assert any(cell_escapes(kind, name) for kind in hostile.KINDS)


def test_cells_honour_a_ceiling(eager, rng):
    rows = hostile.tight_clusters(rng, 600, 20)
    table = naive.distances(rows, rows)
    radius = np.quantile(table, 0.002)
    index = mk.Index(rows, backend="cpu")
    with eager():
        found = index.within(rows, radius=radius)
    assert "cells" in index.path
    assert np.array_equal(np.diff(found.indptr), (table <= radius).sum(axis=1))


def test_rows_divided_late_have_the_bits_of_unit_rows(rng):
    sizes = 10.0 ** rng.uniform(-44, 37, size=(4000, 1)) * np.where(rng.random((4000, 250)) < 0.1, 1e-30, 1)
    rows = frozen((rng.normal(size=(4000, 250)) * sizes).astype(np.float32))
    assert not rows.any(axis=1).all() or np.abs(rows).max(axis=1).min() < 1e-38
    assert np.array_equal(UnitRows.of(rows, Workers(1))[:], UnitNorm(2)(rows))


@pytest.mark.parametrize("kind", [hostile.plain, hostile.duplicates, hostile.tight_clusters])
def test_cosine_is_the_same_without_a_float64_copy(kind, both_ways, monkeypatch, rng):
    rows = kind(rng, 1600, 64).astype(np.float32)
    expected = mk.nearest(rows, k=5, metric="cosine", backend="cpu")
    monkeypatch.setattr(sweep_shard, "_CACHED_VALUES", 0)
    made, make = [], UnitRows.of
    monkeypatch.setattr(UnitRows, "of", lambda *arguments: made.append(1) or make(*arguments))
    assert all(map(np.array_equal, mk.nearest(rows, k=5, metric="cosine", backend="cpu"), expected))
    assert made or not sweep_shard.processor.AVX2
    both_ways(rows[:1500], rows[1500:], 5, "cosine")
