"""A curve is float64's at every K, though few of its neighbours are scored."""

import hostile
import naive
import numpy as np
import pytest
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import Vote, VoteCounter
from metricknn.search.cpu import sweep_shard
from metricknn.search.cpu.scoring import Scorer
from metricknn.search.reducers.copies import CopyFinder
from metricknn.search.shards import ladder

VOTES = [
    Vote(),
    Vote("softmax", 0.5, class_weight="balanced"),
    *(
        pytest.param(vote, marks=pytest.mark.slow)
        for vote in (Vote(ties="lowest"), Vote(class_weight="balanced"), Vote("distance"))
    ),
]


@pytest.fixture(autouse=True)
def estimates_for_every_curve(monkeypatch):
    monkeypatch.setattr(ladder, "CURVE_RANKS", 0)
    monkeypatch.setattr(ladder, "CURVE_FEATURES", 0)


@pytest.fixture
def scored(monkeypatch):
    """A list of the numbers of pairs that the CPU scores in float64."""
    counts = []
    score = Scorer.score
    monkeypatch.setattr(Scorer, "score", lambda *given: (counts.append(given[-1].counts.sum()), score(*given)))
    return counts


def shells(rng, count, features, queries):
    """References around the queries, in fours whose distances differ by less than any format can tell."""
    directions = np.repeat(rng.normal(size=(count // 4, features)), 4, axis=0)
    return directions * (1 + 1e-8 * rng.normal(size=(count, 1))), 0.2 * rng.normal(size=(queries, features))


def true_winners(table, labels, vote, k):
    """Shaped (queries, k), by the rules of the docs."""
    order = naive.ranking(table, k)
    near = np.take_along_axis(table, order, axis=1)
    weights = np.array([naive.weights(row, vote.name, vote.temperature) for row in near])
    sums = ((labels.codes[order, None] == np.arange(len(labels.classes))) * weights[..., None]).cumsum(axis=1)
    sums /= np.bincount(labels.codes) if vote.class_weight else 1
    is_top = sums == sums.max(axis=2, keepdims=True)
    if vote.ties == "lowest":
        return np.where(is_top, labels.classes, np.inf).argmin(axis=2)
    winners = is_top.argmax(axis=2)
    for rank in range(1, k):
        still_leads = is_top[np.arange(len(table)), rank, winners[:, rank - 1]]
        winners[still_leads, rank] = winners[still_leads, rank - 1]
    return winners


def is_exact(index, table, labels, queries, truth, vote, k, **options):
    expected = true_winners(table, labels, vote, k)
    plain, by_class = (
        index.tally(labels, queries, truth, k_max=k, vote=vote, per_class=per_class, **options)
        for per_class in (False, True)
    )
    predicted = (expected == np.arange(len(labels.classes))[:, None, None]).sum(axis=1)
    is_right = np.array_equal(plain.right, (expected == truth[:, None]).sum(axis=0))
    return is_right and np.array_equal(by_class.predicted_by_class, predicted)


@pytest.mark.parametrize("vote", VOTES, ids=str)
def test_every_k_is_exact_where_estimates_are_not(vote, backend, size, rng):
    references, queries = shells(rng, size(1400, 100), size(30, 5), size(200, 2))
    labels, truth = Labels.encode(rng.integers(3, size=len(references))), rng.integers(3, size=len(queries))
    job = mk.Index(references, backend=backend), naive.distances(references, queries), labels, queries, truth, vote
    assert is_exact(*job, size(600, 50))
    if len(queries) == 200:
        assert not is_exact(*job, 600, exact_ranks=16)


def test_the_estimates_alone_would_be_caught(monkeypatch, rng):
    references, queries = shells(rng, 1400, 30, 20)
    labels, truth = Labels.encode(rng.integers(3, size=1400)), rng.integers(3, size=20)
    monkeypatch.setattr(sweep_shard, "score_doubtful", lambda *arguments: [])
    index = mk.Index(references, backend="cpu")
    assert not is_exact(index, naive.distances(references, queries), labels, queries, truth, Vote(), 300)


@pytest.mark.parametrize("kind", hostile.KINDS)
@pytest.mark.parametrize("metric", ["euclidean", pytest.param("inner-product", marks=pytest.mark.slow)])
def test_a_curve_is_that_of_exact_lists_on_hostile_rows(kind, metric, backend, size, rng):
    if size(False, True):
        pytest.skip("too slow for the simulator")
    rows = kind(rng, 700, 33)
    if metric == "inner-product":
        rows = rows / max(np.abs(rows).max(), 1)
    labels = Labels.encode(rng.integers(3, size=len(rows)))
    groups = np.arange(len(rows)) % 7
    asked = slice(200 if backend == "cpu" else 20)
    index = mk.Index(rows, metric, backend=backend)
    search = {"queries": rows[asked], "groups": groups, "query_groups": groups[asked]}
    for k in (150, 600):
        for vote in (Vote(), Vote("softmax", 1.0)):
            expected = vote.weigh(index.nearest(k=k, **search)).winners(labels) == labels.codes[asked, None]
            tally = index.tally(labels, truth=labels.codes[asked], k_max=k, vote=vote, **search)
            assert np.array_equal(tally.right, expected.sum(axis=0))


def test_rows_with_no_direction_stay_at_distance_1_when_they_are_scored(backend, size, rng):
    rows = rng.normal(size=size((400, 30), (40, 5)))
    rows[::5] = 0
    labels = Labels.encode(rng.integers(2, size=len(rows)))
    queries = slice(size(30, 2))
    table = naive.distances(rows, rows[queries], "cosine")
    index = mk.Index(rows, "cosine", backend=backend)
    assert is_exact(index, table, labels, rows[queries], labels.codes[queries], Vote(), len(rows) - 5)


@pytest.mark.parametrize("k", [200, 1599])
def test_leave_one_out_is_exact_by_symmetry_and_to_the_last_row(k, rng):
    rows, _ = shells(rng, 1600, 64, 1)
    labels = Labels.encode(rng.integers(3, size=1600))
    table = naive.without_own_group(naive.distances(rows, rows))
    assert is_exact(mk.Index(rows, backend="cpu"), table, labels, None, labels.codes, Vote(), k)


@pytest.mark.parametrize("form", ["shards", "sparse", "a function"])
def test_a_curve_is_exact_where_no_one_shard_can_find_its_doubts(form, rng):
    references, queries = shells(rng, 800, 30, 20)
    labels, truth = Labels.encode(rng.integers(3, size=800)), rng.integers(3, size=20)
    expected = true_winners(naive.distances(references, queries), labels, Vote(), 300) == truth[:, None]
    if form == "sparse":
        references, queries = (csr_array(np.pad(side, ((0, 0), (0, 400)))) for side in (references, queries))
    index = mk.Index(references, backend="cpu", memory="300KB" if form == "shards" else None)
    vote = Vote(np.ones_like if form == "a function" else "uniform")
    assert np.array_equal(index.tally(labels, queries, truth, k_max=300, vote=vote).right, expected.sum(axis=0))
    assert {"shards": "shards", "sparse": "shared features"}.get(form, "") in index.path


def test_each_reducer_gets_what_it_needs_and_no_more_is_scored(scored, rng):
    codes = rng.integers(8, size=3040)
    rows = rng.normal(size=(3040, 40)) + rng.normal(size=(8, 40))[codes]
    references, queries = rows[:3000], rows[3000:]
    labels = Labels.encode(codes[:3000])
    index = mk.Index(references, backend="cpu")
    exact = index.nearest(queries, k=800)
    naive.assert_same_answer(exact, naive.distances(references, queries))

    def counter(k=5):
        return VoteCounter(labels, labels.aligned(codes[3000:]).codes, Vote(), 800, k)

    class Keeper:
        def add(self, slab):
            self.distances = slab.on_host.distances.copy()

    def share_scored(*reducers, **options):
        scored.clear()
        index.reduce(reducers, queries, k=800, **options)
        return sum(scored) / exact.indices.size

    finder, keeper = CopyFinder(index.metric, 40, 3000, 800), Keeper()
    assert share_scored(counter(), finder) < 0.1
    assert np.array_equal(finder.nearest, exact.distances[:, 0])
    assert share_scored(counter(), counter()) >= 1
    assert share_scored(counter(), keeper) >= 1
    assert np.array_equal(keeper.distances, exact.distances)
    assert share_scored(counter(100), keeper, exact_ranks=1) < 0.2
    assert np.array_equal(keeper.distances[:, :100], exact.distances[:, :100])


def test_a_counter_for_other_rows_is_refused(rng):
    labels = Labels.encode(np.arange(9) % 2)
    with pytest.raises(ValueError, match="one label for each reference"):
        mk.Index(rng.normal(size=(10, 2))).reduce([VoteCounter(labels, labels.codes, Vote(), 3)], k=3)
