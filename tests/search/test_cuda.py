"""What only the CUDA back end does, on the plain kernels. These run in the simulator too."""

import naive
import numpy as np
import pytest
import simulator

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped, Selected, read
from metricknn.search import Vote
from metricknn.search.cuda import probe
from metricknn.search.row_maps import LinearMap, Standardization, UnitNorm

if probe.obstacle() and not simulator.IS_USED:
    pytest.skip(probe.obstacle().reason, allow_module_level=True)

from metricknn.search.cuda import buffers, ordering, packing, shard, slab, tiles, voting

pytestmark = pytest.mark.usefixtures("gpu")


def check(references, queries, k, **options):
    found = mk.nearest(references, queries, k=k, backend="cuda", **options)
    table = naive.distances(references, queries, options.get("metric", "euclidean"))
    naive.assert_same_answer(found, table)
    assert np.array_equal(found.indices[:, :64], naive.ranking(table, min(k, 64)))


@pytest.mark.parametrize("references", [1, 1024, 1536, 1537, 32768, 10**6, 2**28])
@pytest.mark.parametrize("k", [1, 128, 129, 5000])
def test_rounds_cover_the_references_and_the_first_fits_a_list(references, k):
    rounds = slab.rounds(references, k)
    assert [span.start for span in rounds] == [0, *(span.stop for span in rounds[:-1])]
    assert rounds[-1].stop == references
    assert all(span.start < span.stop for span in rounds)
    assert rounds[0].stop <= slab.usual_capacity(references, k, is_coarse=False)


@pytest.mark.parametrize("count", [1, 2, 6, 1000, 1024, 30030])
def test_the_packed_order_visits_each_row_once(count):
    assert len(set(np.arange(count) * packing._golden_stride(count) % count)) == count


def test_several_rounds_tiles_and_stages(monkeypatch, rng):
    monkeypatch.setattr(slab, "_FIRST_ROUND", 128)
    references = rng.normal(size=(261, 18))
    check(references, references[[260, 7]] + 0.01, 5)


def test_a_round_is_cut_into_launches_that_fit_a_grid(gpu, monkeypatch, rng):
    monkeypatch.setattr(tiles, "_GRID_HEIGHT", 1)
    heights = []
    launch = gpu.launch
    monkeypatch.setattr(gpu, "launch", lambda *given: heights.extend(np.ravel(given[1])[1:]) or launch(*given))
    references = rng.normal(size=(131, 2))
    check(references, references[[130]] + 0.01, 5)
    assert heights[:2] == [1, 1]


def test_a_query_with_more_candidates_than_its_list_holds_is_searched_again(monkeypatch, rng):
    monkeypatch.setattr(slab, "_FIRST_ROUND", 128)
    monkeypatch.setattr(shard, "usual_capacity", lambda references, k, is_coarse: 130)
    references = rng.normal(size=(330, 2))
    references[50:250] = 9
    check(references, np.array([[0.0, 0], [9, 8], [1, 1]]), 3)


def test_long_lists_are_sorted_in_batches_and_long_ties_in_place(rng):
    batch = ordering._ENTRIES_PER_THREAD * slab._block_threads(5000)
    references = rng.normal(size=(3 * batch + 150, 2))
    references[20 : batch + 60] = references[0]
    check(references, references[:1] + 0.5, len(references) - 5)


def test_slabs_follow_one_another(monkeypatch, rng):
    monkeypatch.setattr(shard, "_FIRST_SLAB", 1)
    references, queries = rng.normal(size=(20, 3)), rng.normal(size=(7, 3))
    slabs = list(mk.Index(references, "cosine", backend="cuda").stream(queries, k=2))
    assert [start for start, _ in slabs] == [0, 1, 5]
    found = [np.concatenate(part) for part in zip(*(found for _, found in slabs), strict=True)]
    naive.assert_same_answer(found, naive.distances(references, queries, "cosine"))


def test_transforms_run_on_the_card_and_give_the_cpus_bits(monkeypatch, rng):
    stored = rng.normal(size=(40, 150)).astype(np.float32)
    standardization = Standardization(rng.normal(size=150), rng.uniform(1, 2, 150))
    linear = LinearMap(rng.normal(size=(5, 150)), rng.normal(size=150))
    rows = Mapped(Mapped(Selected(stored, rng.permutation(40)[:23]), UnitNorm(2.0), 150), standardization, 150)
    rows = Selected(Mapped(Mapped(rows, linear, 5), UnitNorm(1.0), 5), np.arange(22, 2, -1))
    on_cpu = read(rows)
    for kind in (UnitNorm, Standardization, LinearMap):
        monkeypatch.setattr(kind, "__call__", None)
    found = mk.nearest(rows, on_cpu, k=1, backend="cuda")
    assert found.indices[:, 0].tolist() == list(range(20))
    assert not found.distances.any()


@pytest.mark.parametrize("side", ["references", "queries"])
def test_a_value_that_a_transform_makes_unfit_is_named(side):
    good = np.ones((4, 3))
    bad = good.copy()
    bad[2, 1] = bad[3, 0] = -1
    rows = {"references": good, "queries": good} | {side: Mapped(bad, UnitNorm(np.inf), 3)}
    with pytest.raises(ValueError, match=f"{side} holds -1 at row 2, column 1"):
        mk.nearest(rows["references"], rows["queries"], k=1, metric="hellinger", backend="cuda")


def test_references_larger_than_free_memory_stream_through_it(gpu, monkeypatch, rng):
    monkeypatch.setattr(gpu, "free_memory", lambda: 45_000.0)
    references, queries = rng.integers(0, 3, (150, 2)).astype(float), rng.integers(0, 3, (2, 2)).astype(float)
    index = mk.Index(references, backend="cuda")
    assert np.array_equal(index.nearest(queries, k=30).indices, naive.ranking(naive.distances(references, queries), 30))
    assert "shards" in index.path


def test_a_full_card_is_named_as_the_cause(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "free_memory", lambda: 100.0)
    with pytest.raises(ValueError, match="too little memory is free on the GPU"):
        mk.nearest(np.eye(3), k=1, backend="cuda")


@pytest.mark.parametrize("vote", [Vote(ties="lowest"), Vote("distance", class_weight="balanced")], ids=str)
def test_votes_in_several_launches_equal_the_cpus(vote, monkeypatch, rng):
    monkeypatch.setattr(voting, "_MOST_VOTES", 20)
    references, queries = rng.integers(0, 9, (90, 2)), rng.integers(0, 9, (5, 2))
    labels = Labels.encode(rng.zipf(1.7, 90) % 11)
    truth = np.array([0, 1, 2, 3, 99])
    options = {"k_max": 70, "k": 41, "vote": vote, "per_class": True, "exact_ranks": 70}
    on_cpu, on_gpu = (mk.Index(references, backend=b).tally(labels, queries, truth, **options) for b in ("cpu", "cuda"))
    for name, expected in vars(on_cpu).items():
        assert np.array_equal(getattr(on_gpu, name), expected), name


def test_a_score_outside_its_bounds_on_the_plain_kernel_is_an_error(monkeypatch, rng):
    pack = slab.pack
    monkeypatch.setattr(slab, "pack", lambda card, rows, *rest: pack(card, card.zeros(rows.shape, rows.dtype), *rest))
    with pytest.raises(ValueError, match="float32 gaps broke its error bound"):
        mk.nearest(rng.normal(size=(9, 2)), k=2, backend="cuda")


def test_the_pool_reuses_blocks_and_keeps_only_so_many():
    pool = buffers.BufferPool(lambda size: np.empty(size, np.uint8), most_idle=5000)
    first, second, third = (pool.take(2000) for _ in range(3))
    assert 2000 <= first.size < 2000 * 1.125
    for block in (first, second, third, pool.take(9000)):
        pool.give_back(block)
    assert pool.idle_bytes == 2 * first.size
    assert pool.take(1990) is second
