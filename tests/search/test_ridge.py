import naive
import naive_ridge
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search.compiling import account

POWERS = {"euclidean": 1, "cosine": 0.5, "manhattan": 0.5}
OTHER_POWERS = {"sqeuclidean": 0.5, "correlation": 0.5, "hellinger": 1, "jensen-shannon": 1}
OTHER_POWERS |= {"canberra": 0.5, "hamming": 0.5, "jaccard": 0.5}


def awkward(rng, count=60, width=7):
    """References with copies, and queries of which one is a reference."""
    references, queries = rng.random((count, width)), rng.random((6, width))
    references[1:4] = references[0]
    queries[0] = references[0]
    return references, queries


def running_means(references, queries, values, k, metric="euclidean", of_numbers=False, **settings):
    index = mk.Index(references, metric, **settings)
    vote = mk.Vote("ridge").among(index, of_numbers)
    voters = vote.weigh(index.nearest(queries, k=vote.depth(k, len(values))), k)
    means = np.stack(list(voters.running_means(values)), axis=1)
    assert_array_equal(voters.means(values), means[:, -1])
    return means


@pytest.mark.parametrize("of_numbers", [False, True])
@pytest.mark.parametrize(
    ("metric", "power"),
    [*POWERS.items(), *(pytest.param(*one, marks=pytest.mark.slow) for one in OTHER_POWERS.items())],
)
def test_every_k_is_a_float64_solve(metric, power, of_numbers, rng):
    references, queries = awkward(rng)
    if metric in ("hamming", "jaccard"):
        references, queries = (np.round(side * 1.2) for side in (references, queries))
    values = rng.random((60, 2))
    tables = (naive.distances(references, side, metric).clip(0) for side in (queries, references))
    expected = naive_ridge.means(
        *(np.where(table < 1e-14, 0, table) for table in tables), values, 30, power, of_numbers=of_numbers
    )
    found = running_means(references, queries, values, 30, metric, of_numbers)
    assert_allclose(found, expected if of_numbers else expected.clip(0, 1), atol=1e-9)


def test_the_settings_of_a_metric_count(rng):
    references, queries = awkward(rng)
    values, factor = rng.random(60), rng.normal(size=(7, 7))
    mapped = running_means(references @ factor.T, queries @ factor.T, values, 20)
    assert_allclose(running_means(references, queries, values, 20, "mahalanobis", matrix=factor.T @ factor), mapped)
    assert_allclose(
        running_means(references, queries, values, 20, "minkowski", p=2), running_means(references, queries, values, 20)
    )


def test_a_row_of_zeros_is_at_right_angles_to_all(rng):
    references, queries = rng.normal(size=(20, 3)), rng.normal(size=(4, 3))
    references[[2, 7]] = queries[0] = 0
    values = rng.random(20)
    tables = (naive.distances(references, side, "cosine").clip(0) for side in (queries, references))
    expected = naive_ridge.means(*tables, values, 20, 0.5, of_numbers=True)
    assert_allclose(running_means(references, queries, values, 20, "cosine", True), expected, atol=1e-7)


@pytest.mark.parametrize("noise", [0, 1e-13])
def test_a_query_with_many_copies_gets_their_mean(noise, rng):
    references = np.r_[1 + noise * rng.normal(size=(20, 3)), rng.normal(size=(20, 3))]
    values = np.r_[np.full(20, 7.0), np.zeros(20)]
    assert_allclose(running_means(references, np.ones((1, 3)), values, 40, of_numbers=True), 7)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_units_do_not_matter(scale, rng):
    references, queries = awkward(rng)
    values = rng.random(60)
    assert_allclose(
        running_means(scale * references, scale * queries, values, 20), running_means(references, queries, values, 20)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_no_bit_depends_on_the_depth_the_batch_the_memory_or_compiling(metric, rng, monkeypatch):
    references, queries = awkward(rng, width=11)
    references[7] = 0
    references[40:] *= 1e9
    values = rng.normal(size=60)
    whole = running_means(references, queries, values, 53, metric, of_numbers=True)
    assert_array_equal(
        running_means(references, queries[2:3], values, 5, metric, of_numbers=True, memory="60kB"), whole[2:3, :5]
    )
    monkeypatch.setattr(account, "lost", -np.inf)
    assert_array_equal(running_means(references, queries, values, 53, metric, of_numbers=True), whole)


@pytest.mark.parametrize("metric", POWERS)
def test_sparse_rows_give_what_dense_ones_do(metric, rng):
    rows = rng.random((66, 400)) * (rng.random((66, 400)) < 0.04)
    values = rng.random(60)
    dense = running_means(rows[:60], rows[60:], values, 20, metric)
    assert_allclose(running_means(csr_array(rows[:60]), csr_array(rows[60:]), values, 20, metric), dense, atol=1e-10)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_winner_at_every_k(class_weight, backend, size, rng):
    references, queries = rng.normal(size=(size(150, 24), 3)), rng.normal(size=(size(40, 4), 3))
    labels = Labels.encode(rng.choice(3, len(references), p=[0.5, 0.3, 0.2]))
    truth = rng.integers(3, size=len(queries))
    tables = naive.distances(references, queries), naive.distances(references, references)
    totals = naive_ridge.means(*tables, np.eye(3)[labels.codes], 20).clip(0) / (labels.sizes if class_weight else 1)
    vote = mk.Vote("ridge", class_weight=class_weight)
    index = mk.Index(references, backend=backend)
    for k_max, k in ((20, 20), (20, 7), (3, 3)):
        tally = index.tally(labels, queries, truth, k_max=k_max, k=k, vote=vote)
        assert_array_equal(tally.right, (totals.argmax(axis=2) == truth[:, None]).sum(axis=0)[:k_max])
        assert_array_equal(tally.predictions, totals[:, k - 1].argmax(axis=1))
    shares = vote.among(index).weigh(index.nearest(queries, k=20)).shares(labels)
    assert_allclose(shares, totals[:, -1] / totals[:, -1].sum(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize(("ties", "winner"), [("first", "z"), ("lowest", "a")])
def test_a_tie_follows_the_rule(ties, winner):
    model = mk.Pipeline(vote=mk.Vote("ridge", ties=ties), k=2).fit([[0.1, 0.3], [0.3, 0.1]], ["z", "a"])
    assert model.predict([0.7, 0.7]).tolist() == [winner]


@pytest.mark.parametrize("metric", ["chebyshev", "kl", "inner-product", "bray-curtis", mk.Metric("minkowski", 3)])
def test_a_distance_without_a_valid_kernel_is_refused_by_name(metric, rng):
    with pytest.raises(ValueError, match=f"valid kernel, and {mk.Metric.of(metric).label} does not"):
        mk.evaluate(rng.random((20, 2)), np.arange(20) % 2, metric=metric, vote="ridge")


def test_too_deep_a_k_is_refused(rng):
    with pytest.raises(ValueError, match="at most 256 neighbours"):
        mk.evaluate(rng.random((300, 2)), np.arange(300) % 2, vote="ridge", k_max=257)
