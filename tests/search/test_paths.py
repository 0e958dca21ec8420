"""One answer, whichever format, tile, thread, batch or shard computes it."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import hostile
import naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import Engine
from metricknn.search.cpu import integers, processor, ranking
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision import bounds
from metricknn.search.precision.formats import Format, formats_to_try
from metricknn.search.row_maps import LinearMap


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def identical(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def slack(found, metric):
    """Unit rows are rounded before they are subtracted, by the oracle and by the search each in its own way."""
    return 1e-15 * np.sqrt(found.distances) + 1e-30 if metric == "cosine" else 0


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", *slow("cosine", "manhattan")])
def test_hostile_rows_in_every_precision(kind, metric, rng):
    rows = kind(rng, 1030, 33)
    references, queries = rows[:1000], rows[990:]
    table = naive.distances(references, queries, metric)
    for k in (3, 200):
        plain, low = (
            mk.nearest(references, queries, k=k, metric=metric, precision=precision, exact_ranks=10)
            for precision in ("float32", "integer")
        )
        for found in (plain, low):
            naive.assert_same_answer(found, table, 10, atol=slack(found, metric))
        assert identical([part[:, :10] for part in plain], [part[:, :10] for part in low])


@pytest.mark.parametrize("kind", [hostile.outliers, hostile.tight_clusters, hostile.duplicates])
def test_hostile_rows_on_the_gpu(kind, gpu, rng):
    rows = kind(rng, 100, 5)
    found = mk.nearest(rows[:97], rows[96:], k=9, backend="cuda", exact_ranks=4)
    naive.assert_same_answer(found, naive.distances(rows[:97], rows[96:]), 4)


@pytest.mark.parametrize(
    ("kind", "metric", "path"),
    [
        (hostile.plain, "euclidean", f"{integers.BYTE_PRODUCTS.label};"),
        (hostile.plain, "manhattan", "8-bit gaps;"),
        (hostile.tight_clusters, "euclidean", "float32 gaps;"),
        (hostile.tight_clusters, "manhattan", "float32 gaps;"),
    ],
)
def test_low_precision_is_kept_only_where_it_rules_out_enough(kind, metric, path, rng):
    rows = kind(rng, 2200, 40)
    index = mk.Index(rows[:2000], metric, Engine("cpu", precision="integer"))
    naive.assert_same_answer(index.nearest(rows[2000:], k=4), naive.distances(rows[:2000], rows[2000:], metric))
    assert index.path.startswith(path)


@pytest.mark.slow
def test_blas_proposes_where_there_are_no_integer_instructions(monkeypatch, rng):
    for flag in ("AVX2", "VNNI"):
        monkeypatch.setattr(processor, flag, False)
    rows = rng.normal(size=(700, 20))
    index = mk.Index(rows[:500], engine=Engine("cpu"))
    naive.assert_same_answer(index.nearest(rows[500:], k=80), naive.distances(rows[:500], rows[500:]))
    assert "BLAS" in index.path


@pytest.mark.parametrize("kind", [hostile.plain, *slow(hostile.duplicates)])
@pytest.mark.parametrize("folds", [None, 3])
def test_a_search_among_the_references_by_symmetry(kind, folds, rng):
    rows, groups = kind(rng, 1600, 64), folds and rng.integers(folds, size=1600)
    table = naive.without_own_group(naive.distances(rows, rows), groups)
    found = mk.nearest(rows, k=7, groups=groups, precision="integer", threads=3)
    assert np.array_equal(found.indices, naive.ranking(table, 7))


def test_symmetry_across_more_blocks_than_one_task_takes(rng):
    rows = rng.normal(size=(3700, 64))
    assert identical(mk.nearest(rows, k=3), [part[:, 1:] for part in mk.nearest(rows, rows, k=4)])


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", *slow("cosine", "chebyshev")])
def test_a_large_k_takes_its_ceiling_from_a_wide_tile(kind, metric, rng):
    rows = kind(rng, 1400, 17)
    found = mk.nearest(rows[:1300], rows[1290:], k=520, metric=metric, threads=1)
    naive.assert_same_answer(found, naive.distances(rows[:1300], rows[1290:], metric), atol=slack(found, metric))


@pytest.mark.parametrize("metric", ["euclidean", *slow("cosine", "manhattan")])
def test_a_large_k_sorts_the_totals_and_scores_only_their_head(metric, monkeypatch, rng):
    """The last queries have too many near ties for that, and are left to the pools."""
    rows, groups = rng.normal(size=(1300, 40)), rng.integers(5, size=1300)
    rows[1100:] = 2 + 1e-9 * rows[1100:]
    search, left = ranking.search, []
    monkeypatch.setattr(ranking, "search", lambda *job: (done := search(*job), left.extend(done[1]))[0])
    found = mk.nearest(
        rows,
        rows[915:1107],
        k=600,
        metric=metric,
        groups=groups,
        query_groups=groups[915:1107],
        exact_ranks=5,
        threads=2,
        precision="integer",
    )
    table = naive.without_own_group(naive.distances(rows, rows, metric), groups)[915:1107]
    naive.assert_same_answer(found, table, 5, atol=slack(found, metric))
    assert set(range(185, 192)) <= set(left) < set(range(192))
    assert len(left) < 24


@pytest.mark.slow
def test_a_blank_query_is_left_out_of_the_sorting_of_totals(rng):
    rows = rng.normal(size=(1000, 40))
    rows[-1] = 0
    found = mk.nearest(rows[:900], rows[900:], k=600, metric="cosine", exact_ranks=5, threads=1)
    assert np.array_equal(found.indices[-1], np.arange(600))
    assert np.all(found.distances[-1] == 1)


@pytest.mark.parametrize(("radius", "head"), [(1e-9, 2), (0.0004, 4), (0.03, 6), (1, -1)])
def test_a_head_ends_only_where_no_rank_is_exact_and_the_interval_is_narrow(radius, head):
    totals = np.array([1, 2, 2.0001, 2.0002, 3, 60, 70, 80])
    conversion = bounds.Conversion(relative=0.0)
    assert ranking.head_length(totals, np.zeros(4), np.array([radius, 0, 0, 0]), conversion, 2) == head


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "kl"])
def test_a_wide_tile_counts_neither_its_own_group_nor_blank_rows(metric, rng):
    """Each query's nearest rows are of its own group, and rows with no direction are nearer than the other group."""
    groups = rng.integers(2, size=1300)
    rows = rng.random((1300, 6)) + 3 * np.eye(6)[groups]
    rows -= rows.mean(axis=0) * (metric == "cosine")
    rows[:150] = 0
    found = mk.nearest(rows, k=512, metric=metric, groups=groups, threads=2)
    naive.assert_same_answer(found, naive.without_own_group(naive.distances(rows, rows, metric), groups), atol=1e-12)


def test_several_wide_tiles_with_the_nearest_rows_last(rng):
    references, queries = rng.normal(size=(8700, 8)) * np.linspace(9, 1, 8700)[:, None], rng.normal(size=(100, 8))
    naive.assert_same_answer(mk.nearest(references, queries, k=512, threads=1), naive.distances(references, queries))


def test_threads_batches_and_k_change_no_bit(rng):
    references, queries = rng.normal(size=(5000, 70)), rng.normal(size=(300, 70))
    index = mk.Index(references, "cosine", Engine(threads=5))
    whole = index.nearest(queries, k=20)
    assert identical(whole, mk.nearest(references, queries, k=20, metric="cosine", threads=1))
    assert identical(whole, [part[:, :20] for part in index.nearest(queries, k=900)])
    assert identical([part[7:8] for part in whole], pickle.loads(pickle.dumps(index)).nearest(queries[7:8], k=20))
    assert identical(
        whole, [np.concatenate(part) for part in zip(*(s for _, s in index.stream(queries, k=20)), strict=True)]
    )


def test_one_index_serves_several_threads_at_once(rng):
    references, batches = rng.normal(size=(3000, 40)), rng.normal(size=(8, 50, 40))
    index = mk.Index(references)
    with ThreadPoolExecutor(4) as callers:
        answers = list(callers.map(lambda batch: index.nearest(batch, k=5), batches))
    for batch, found in zip(batches, answers, strict=True):
        naive.assert_same_answer(found, naive.distances(references, batch))


@pytest.mark.parametrize("metric", ["euclidean", *slow("kl", "mahalanobis")])
def test_a_memory_bound_changes_nothing(metric, tmp_path, rng):
    rows, labels = rng.integers(0, 3, (900, 8)).astype(float), Labels.encode(rng.integers(4, size=900))
    np.save(tmp_path / "rows.npy", rows)
    whole = mk.Index(rows, metric)
    sharded = mk.Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), metric, Engine(memory="60KB"))
    assert identical(sharded.nearest(rows[:40], k=64), whole.nearest(rows[:40], k=64))
    assert np.array_equal(sharded.tally(labels, k_max=5).right, whole.tally(labels, k_max=5).right)
    assert "shards" in sharded.path


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", *slow("cosine", "manhattan")])
def test_earlier_shards_rule_out_no_neighbour_of_a_later_one(kind, metric, rng):
    rows = kind(rng, 2030, 33)
    references, queries = rows[:2000], rows[1990:]
    table = naive.distances(references, queries, metric)
    for k in (3, 40):
        found = mk.nearest(references, queries, k=k, metric=metric, exact_ranks=5, memory="300KB")
        naive.assert_same_answer(found, table, 5, atol=slack(found, metric))


def test_k_may_exceed_a_shard_and_a_group_may_fill_one(rng):
    rows, groups = rng.normal(size=(600, 8)), np.arange(600) // 300
    index = mk.Index(rows, engine=Engine(memory="40KB", exact_ranks=5))
    found = [np.concatenate(part) for part in zip(*(s for _, s in index.stream(k=200, groups=groups)), strict=True)]
    naive.assert_same_answer(found, naive.without_own_group(naive.distances(rows, rows), groups), 5)


def test_a_projected_row_does_not_depend_on_its_batch(rng):
    rows, matrix, mean = rng.normal(size=(205, 300)), rng.normal(size=(31, 300)), rng.normal(size=300)
    whole = LinearMap(matrix, mean)(rows)
    np.testing.assert_allclose(whole, (rows - mean) @ matrix.T, rtol=0, atol=1e-12)
    assert np.array_equal(whole[103:104], LinearMap(matrix, mean)(rows[103:104]))
    products = (rows[0] - mean) * matrix[0]
    assert whole[0, 0] == sum(np.cumsum(products[start : start + 128])[-1] for start in (0, 128, 256))


def test_an_interruption_cancels_the_work_that_is_left(rng):
    calls = []

    def interrupt(stage, done, total):
        calls.append(done)
        if done:
            raise KeyboardInterrupt

    index = mk.Index(rng.normal(size=(4000, 64)))
    with pytest.raises(KeyboardInterrupt):
        index.nearest(k=3, progress=interrupt)
    assert len(calls) == 2
    assert index.nearest(index.references[:1], k=1).indices[0, 0] == 0


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    job = (
        "import numpy as np, metricknn as mk; from numba.core import event\n"
        "from metricknn.search.compiling import account; account.lost = np.inf\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        "    mk.nearest(np.random.rand(50, 9), metric='cosine', backend='cpu')\n"
        "print(len(compiled.buffer))"
    )
    mk.nearest(np.ones((50, 9)), metric="cosine", backend="cpu")
    assert subprocess.run([sys.executable, "-c", job], capture_output=True, text=True, check=True).stdout == "0\n"


@pytest.mark.parametrize(("features", "k", "is_tried"), [(384, 10, True), (128, 100, False), (2048, 100, True)])
def test_seven_bits_are_not_tried_for_many_neighbours_of_short_rows(features, k, is_tried, monkeypatch):
    monkeypatch.undo()
    formats = formats_to_try(DISTANCES["euclidean"], features, 50_000, k, frozenset({Format.SMALL_BYTES}))
    assert (Format.SMALL_BYTES in formats) == is_tried
