"""Sketches rule out no neighbour, with any axes and on hostile rows; and a tighter bound on them would."""

from concurrent.futures import ThreadPoolExecutor

import hostile
import naive
import numpy as np
import pytest
from rough_totals import all_totals

import metricknn as mk
from metricknn.data.rows import Selected, frozen
from metricknn.search.compiling.jit import cpu_kernel
from metricknn.search.cpu import lone, mixing, sketch_choice, sweep as sweep_module
from metricknn.search.cpu.sketched_sweep import SketchedSweep
from metricknn.search.distances.definitions import DISTANCES
from metricknn.search.precision import bounds
from metricknn.search.precision.sketch import Sketcher
from metricknn.search.slabs import Request

pytestmark = pytest.mark.slow

EUCLIDEAN = DISTANCES["euclidean"]
SCREENED = ("cosine", "inner-product")


def few_directions(rng, n, d):
    """Like embeddings: most of the spread lies along a few axes."""
    return (rng.normal(size=(n, d)) / np.arange(1, d + 1)) @ np.linalg.qr(rng.normal(size=(d, d)))[0]


def random_sketcher(rng, rows, skew=0.0):
    axes = np.linalg.qr(rng.normal(size=(rows.shape[1], 7)))[0].T * (1 + skew)
    with np.errstate(over="ignore"):
        return Sketcher.of(np.nan_to_num(rows[0].astype(np.float32)), axes.astype(np.float32))


def exact_sketches(rows, sketcher):
    """With the orthonormal axes that are nearest to the sketcher's."""
    left, _, right = np.linalg.svd(sketcher.axes.astype(np.float64), full_matrices=False)
    centred = rows - sketcher.centre
    heads = centred @ (left @ right).T
    return np.c_[heads, naive.p_norm(centred - heads @ left @ right, 2)]


def strays(kind, skew, tighten=lambda sketcher: sketcher, factor=1.0):
    """How many sketches are farther from an exact one than is claimed."""
    rng = np.random.default_rng(0)
    rows = kind(rng, 60, 40)
    sketcher = random_sketcher(rng, rows, skew)
    rows[-20:] = sketcher.centre + rng.normal(size=(20, 7)) @ sketcher.axes  # the tail's length cancels
    sketches, errors = tighten(sketcher)(rows)
    return (naive.p_norm(sketches - exact_sketches(rows, sketcher), 2) > factor * errors).sum()


@pytest.mark.parametrize("skew", [0, 0.01, -0.01])
def test_a_sketch_is_within_its_error_of_an_exact_one(skew):
    assert not any(strays(kind, skew) for kind in hostile.KINDS)


def test_a_sketchs_error_made_too_tight_is_caught():
    assert strays(hostile.plain, -0.01, factor=0.3)
    assert strays(hostile.plain, 0, factor=0.03)
    assert strays(hostile.plain, -0.01, lambda sketcher: sketcher._replace(head_error=0.003))


def sweep_of(rows, sketcher):
    numbers = np.random.default_rng(0).permutation(len(rows)).astype(np.int32)
    rows.flags.writeable = False
    return SketchedSweep(Selected(rows, numbers), EUCLIDEAN, sketcher, 2), numbers


def ruled_out(rows, sketcher):
    """How many pairs' sketches have a total above the limit that the pair's own distance sets."""
    sweep, numbers = sweep_of(rows, sketcher)
    packed = sweep.sketches
    totals = all_totals(EUCLIDEAN, sweep.sketch_plan, sweep.pack(rows[numbers], is_query=True)[1], packed)
    with np.errstate(all="ignore"):
        return sum(
            totals[i, j] > bounds.limit(true, packed.errors[i], packed.errors[j], sweep.sketch_plan.conversion)
            for (i, j), true in np.ndenumerate(naive.distances(rows[numbers], rows[numbers]))
        )


def test_sketches_rule_out_no_pair_at_its_own_distance_unless_their_error_is_left_out(rng):
    for kind in hostile.KINDS:
        rows = kind(rng, 24, 40)
        assert not ruled_out(rows, random_sketcher(rng, rows, 0.05))
    stretching = random_sketcher(rng, np.zeros((1, 40)), 0.05)
    rows = rng.normal(size=(24, 7)) @ stretching.axes
    assert not ruled_out(rows, stretching)
    assert ruled_out(rows, stretching._replace(head_error=0))


@pytest.mark.parametrize("kind", [few_directions, *hostile.KINDS])
def test_a_sweep_of_sketches_gives_the_bits_of_a_plain_one(kind, rng):
    rows = kind(rng, 1100, 600 if kind is hostile.extreme_signs else 70)
    groups = rng.integers(9, size=1100)
    sweep, _ = sweep_of(rows[:1000], random_sketcher(rng, rows))
    found, _ = sweep.search(rows[990:], Request.exact(6, groups[990:], groups[:1000]), np.inf)
    expected = mk.nearest(rows[:1000], rows[990:], k=6, groups=groups[:1000], query_groups=groups[990:], backend="cpu")
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_planner_takes_sketches_for_embeddings_and_not_for_noise(metric, monkeypatch, rng):
    monkeypatch.setattr(sketch_choice, "_TRIAL_SHARE", np.inf)
    monkeypatch.setattr(sketch_choice.Job, "sketching", lambda job, width: 0)
    for kind in (few_directions, hostile.plain):
        rows = kind(rng, 6070, 300).astype(np.float32)
        rows[[5, -1]] = 0
        index = mk.Index(rows[:6000], metric, backend="cpu", precision="integer")
        found = index.nearest(rows[6000:], k=5)
        assert ("sketches" in index.path) == (kind is few_directions)
        assert all(map(np.array_equal, found, mk.nearest(rows[:6000], rows[6000:], metric=metric, precision="float32")))


def test_lone_queries_get_the_bits_of_a_plain_sweep(rng):
    for kind in (few_directions, *hostile.KINDS):
        rows = kind(rng, 1100, 70).astype(np.float64)
        groups = rng.integers(9, size=1100)
        sweep, _ = sweep_of(rows[:1000], random_sketcher(rng, rows))
        request = Request.exact(6, groups[990:], groups[:1000])
        found = lone.LoneSearch(sweep).search(frozen(rows[990:]), request)
        assert (found is None) == (np.abs(rows[990:] - sweep.sketcher.centre).max() > 2.0**59), kind
        expected = mk.nearest(rows[:1000], rows[990:], k=6, groups=groups[:1000], query_groups=groups[990:])
        assert found is None or all(map(np.array_equal, found, expected)), kind


def test_an_index_asked_one_query_at_a_time_takes_the_lone_route_on_any_thread(rng):
    rows = few_directions(rng, 7400, 300)
    rows[1000:6000] = rows[1000]  # too many ties for that route, which then gives way
    rows[-1] = rows[1000]
    queries = rows[7000:]
    index = mk.Index(rows[:7000], backend="cpu", precision="integer")
    with ThreadPoolExecutor(3) as threads:
        lists = list(threads.map(lambda query: index.nearest(query[None], k=5), queries))
    assert "a query at a time" in index.path
    expected = mk.nearest(rows[:7000], queries, k=5, precision="float32")
    assert all(map(np.array_equal, map(np.concatenate, zip(*lists, strict=True)), expected))
    assert {found.indices.dtype for found in lists} == {np.dtype(np.int64)}
    one = queries[:1]
    for query, k, message in ((one * np.nan, 5, "NaN"), (one, 0, "at least 1"), (one, 7001, "only 7000")):
        with pytest.raises(ValueError, match=message):
            index.nearest(query, k=k)
    radius = expected.distances[0, 2]
    assert np.array_equal(index.within(queries[:1], radius=radius).indices, expected.indices[0, :3])


def test_a_model_asked_one_row_at_a_time_answers_as_for_all_at_once(rng):
    rows = few_directions(rng, 4200, 300)
    model = mk.Pipeline(["l2", mk.PCA(256)], vote="softmax", k=7).fit(rows[:4000], rng.integers(5, size=4000))
    singly = np.concatenate([model.predict_proba(row, precision="integer") for row in rows[4000:]])
    assert "a query at a time" in model.segments.searcher(mk.Engine(precision="integer")).path
    assert np.array_equal(singly, model.predict_proba(rows[4000:]))


@pytest.mark.parametrize("metric", ["euclidean", *(name for name in SCREENED)])
def test_a_sweep_that_lists_its_candidates_gives_the_bits_of_one_that_writes_tiles(metric, monkeypatch, rng):
    screened, screen = [], sweep_module.screen
    monkeypatch.setattr(sweep_module, "screen", lambda *job: screened.append(job) or screen(*job))
    for kind in hostile.KINDS:
        rows = kind(rng, 1110, 70).astype(np.float64)
        rows[7] = 0
        groups = rng.integers(9, size=1110)
        search = {"metric": metric, "groups": groups[:1003], "query_groups": groups[1000:], "precision": "integer"}
        expected = mk.nearest(rows[:1003], rows[1000:], k=4, backend="cpu", **search)
        with monkeypatch.context() as patch:
            patch.setattr(sweep_module, "SCREENED_REFERENCES", 0)
            found = mk.nearest(rows[:1003], rows[1000:], k=4, backend="cpu", **search)
        assert all(map(np.array_equal, found, expected)), kind
    assert len(screened) >= len(hostile.KINDS) - (metric == "cosine")


def test_mixing_is_a_rotation_that_spreads_a_large_value():
    mix = cpu_kernel(lambda row: mixing.mix(row))
    rows = np.eye(mixing.BLOCK + 9)
    for row in rows:
        mix(row)
    assert np.array_equal(rows @ rows.T, np.eye(len(rows)))
    assert np.abs(rows[:9]).max() <= 0.5
