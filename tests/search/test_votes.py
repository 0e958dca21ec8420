import tracemalloc

import naive
import numpy as np
import pytest

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import METRICS, Engine, Neighbors, Slab, Vote, VoteCounter
from metricknn.search.reducers.vote_rule import UNRANKED

NAMES = np.array(["owl", "elk", "fox", "bat"])
VOTES = {"uniform": None, "distance": None, "softmax": 0.5}
"""The votes that are formulas of the distance, each with a temperature if it takes one."""


def shares(neighbors, labels, vote):
    return vote.weigh(neighbors).shares(labels)


@pytest.mark.parametrize(("name", "ties"), [*((name, "first") for name in VOTES), ("uniform", "lowest")])
def test_every_k_at_once(name, ties, backend, size, rng):
    references, queries = rng.normal(size=(size(250, 24), 3)), rng.normal(size=(size(210, 7), 3))
    queries[0] = references[5]
    given, truth = NAMES[rng.integers(4, size=len(references))], NAMES[rng.integers(4, size=len(queries))]
    expected = naive.predictions(naive.distances(references, queries), given, 20, vote=name, ties=ties, temperature=0.5)
    labels, index = Labels.encode(given), mk.Index(references, engine=Engine(backend))
    tally = index.tally(
        labels, queries, labels.aligned(truth).codes, k_max=20, k=6, vote=Vote(name, VOTES[name], ties), per_class=True
    )
    right = expected == truth[:, None]
    assert tally.right.tolist() == right.sum(axis=0).tolist()
    assert labels.classes[tally.predictions].tolist() == expected[:, 5].tolist()
    assert np.array_equal(tally.truth_rank == 0, right[:, 5])
    for code, label in enumerate(labels.classes):
        assert tally.right_by_class[code].tolist() == right[truth == label].sum(axis=0).tolist()
        assert tally.predicted_by_class[code].tolist() == (expected == label).sum(axis=0).tolist()


@pytest.mark.parametrize("name", VOTES)
def test_balanced_class_weights_at_every_k(name, backend, size, rng):
    given = rng.permutation(np.repeat(NAMES[:3], size([120, 60, 20], [12, 6, 2])))
    references = rng.normal(size=(len(given), 3))
    queries = rng.normal(size=(size(90, 6), 3))
    truth = NAMES[rng.integers(3, size=len(queries))]
    sizes = {label: int((given == label).sum()) for label in NAMES[:3]}
    table = naive.distances(references, queries)
    expected = naive.predictions(table, given, 20, vote=name, temperature=0.5, sizes=sizes)
    labels = Labels.encode(given)
    vote = Vote(name, VOTES[name], class_weight="balanced")
    index = mk.Index(references, engine=Engine(backend))
    tally = index.tally(labels, queries, labels.aligned(truth).codes, k_max=20, k=9, vote=vote)
    assert tally.right.tolist() == (expected == truth[:, None]).sum(axis=0).tolist()
    assert np.array_equal(tally.truth_rank == 0, expected[:, 8] == truth)
    elected = shares(index.nearest(queries, k=9), labels, vote).argmax(axis=1)
    assert labels.classes[elected].tolist() == expected[:, 8].tolist()


def test_balanced_shares_are_votes_over_class_sizes():
    labels = Labels.encode(list("aaaaaabbc"))
    found = Neighbors(np.arange(4.0)[None], np.array([[0, 1, 6, 2]]))
    balanced = shares(found, labels, Vote(class_weight="balanced"))
    assert balanced[0] == pytest.approx([0.5, 0.5, 0])
    assert balanced.argmax() == 1, "b reached a half of its references first"


def test_renaming_the_classes_changes_nothing(backend, size, rng):
    rows, codes = rng.normal(size=(size(200, 12), 2)), rng.integers(3, size=size(200, 12))
    index, predicted = mk.Index(rows, engine=Engine(backend)), []
    for names in (np.array([0, 1, 2]), np.array([2, 1, 0])):
        labels = Labels.encode(names[codes])
        predicted.append(labels.classes[index.tally(labels, k_max=2, k=2).predictions])
    assert np.array_equal(2 - predicted[0], predicted[1])


@pytest.mark.parametrize("metric", METRICS)
def test_text_labels_predict_as_their_codes_do(metric, rng):
    rows, codes = rng.uniform(size=(60, 20)), rng.integers(4, size=60)
    rows = naive.rows_for(metric, rows)
    found, texts, numbers = mk.nearest(rows, k=3, metric=metric), Labels.encode(NAMES[codes]), Labels.encode(codes)
    weighted = Vote().weigh(found)
    assert np.array_equal(texts.classes[weighted.winners(texts)], NAMES[numbers.classes[weighted.winners(numbers)]])


def test_under_distance_weights_a_copy_takes_the_whole_vote(backend, size, rng):
    rows = rng.normal(size=size((90, 20), (8, 3)))
    labels, index = Labels.encode(np.arange(len(rows)) % 3), mk.Index(rows, engine=Engine(backend))
    assert np.array_equal(shares(index.nearest(rows.copy(), k=5), labels, Vote("distance")), np.eye(3)[labels.codes])
    assert index.tally(labels, rows, labels.codes, k_max=5, vote=Vote("distance")).right.tolist() == [len(rows)] * 5


@pytest.mark.parametrize(("ties", "winner"), [("first", "10"), ("lowest", "9")])
def test_a_tied_winners_share_is_the_largest(ties, winner):
    labels = Labels.encode(["9", "10", "10", "9"])
    found = shares(Neighbors(np.array([[1.0, 2, 3, 4]]), np.array([[0, 1, 2, 3]])), labels, Vote(ties=ties))
    assert labels.classes[found.argmax()] == winner
    assert sorted(found[0]) == [0.5, np.nextafter(0.5, 1)]


def test_softmax_survives_distances_far_beyond_the_temperature():
    found = shares(Neighbors(np.array([[1e6, 1e6 + 1]]), np.array([[1, 0]])), Labels.encode([0, 1]), Vote("softmax", 1))
    assert found[0] == pytest.approx([1 / (1 + np.e), np.e / (1 + np.e)])


def test_the_true_classs_place_in_the_vote(backend):
    labels = Labels.encode(list("bcaadzy"))
    index = mk.Index(np.arange(7.0)[:, None], engine=Engine(backend))
    tally = index.tally(labels, np.zeros((6, 1)), labels.aligned(list("abcdz?")).codes, k_max=5, k=5)
    assert tally.truth_rank.tolist() == [0, 1, 2, 3, 5, UNRANKED]


def test_a_distance_vote_refuses_negative_distances():
    with pytest.raises(ValueError, match="negative"):
        shares(Neighbors(np.array([[-1.0, 2]]), np.array([[0, 1]])), Labels.encode([0, 1]), Vote("distance"))


def test_a_function_and_factors_by_class_are_counted_as_any_vote_is(backend, size, rng):
    rows = rng.normal(size=(size(120, 14), 3))
    labels = Labels.encode(NAMES[np.arange(len(rows)) % 3])
    factors = {"owl": 3.0, "fox": 0.7}
    vote = Vote(lambda distances: 1 / (1 + distances**2), class_weight=factors)
    index = mk.Index(rows, engine=Engine(backend))
    distances, indices = index.nearest(k=8)
    by_class = (labels.codes[indices, None] == np.arange(3)) / (1 + distances[..., None] ** 2) * [3, 1, 0.7]
    expected = by_class.cumsum(axis=1).argmax(axis=2)
    tally = index.tally(labels, k_max=8, k=8, vote=vote)
    assert tally.right.tolist() == (expected == labels.codes[:, None]).sum(axis=0).tolist()
    assert np.array_equal(tally.predictions, expected[:, -1])
    totals = by_class.sum(axis=1)
    assert shares(index.nearest(k=8), labels, vote) == pytest.approx(totals / totals.sum(axis=1, keepdims=True))


def test_means_at_every_k_of_numbers_and_of_marks(rng):
    found = mk.nearest(rng.normal(size=(40, 3)), k=6)
    weighted = Vote("distance").weigh(found)
    weights = 1 / found.distances[..., None]
    marks = rng.random((40, 5)) < 0.3
    numbers = rng.normal(size=(40, 2))
    for given in (numbers, marks):
        expected = (weights * given[found.indices]).cumsum(axis=1) / weights.cumsum(axis=1)
        assert np.stack(list(weighted.running_means(given)), axis=1) == pytest.approx(expected)
        assert weighted.means(given) == pytest.approx(expected[:, -1])
    assert np.array_equal(weighted.means(numbers[:, 0]), weighted.means(numbers)[:, 0])


def test_a_counter_takes_a_deeper_search_and_slabs_from_the_host(backend, size, rng):
    rows = rng.normal(size=(size(90, 12), 3))
    labels = Labels.encode(rng.integers(3, size=len(rows)))
    index = mk.Index(rows, engine=Engine(backend))
    expected = index.tally(labels, k_max=4, k=3)
    searched, fed = (VoteCounter(labels, labels.codes, Vote(), 4, 3) for _ in range(2))
    index.reduce([searched], k=9)
    fed.add(Slab(0, index.nearest(k=9)))
    for counter in (searched, fed):
        assert np.array_equal(counter.tally().right, expected.right)
        assert np.array_equal(counter.tally().predictions, expected.predictions)


def test_one_prediction_does_not_go_through_all_the_labels():
    labels = Labels.encode(np.arange(1_000_000) % 3)
    weighted = Vote(ties="lowest", class_weight="balanced").weigh(Neighbors(np.ones((1, 2)), np.array([[4, 5]])))
    weighted.shares(labels)
    tracemalloc.start()
    weighted.shares(labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
