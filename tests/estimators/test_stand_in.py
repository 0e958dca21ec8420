"""The estimators in the place of scikit-learn's own, with scikit-learn as the oracle.

scikit-learn's own tests can be run on ours too. Copy test_neighbors.py, test_neighbors_pipeline.py and test_graph.py
out of sklearn/neighbors/tests. In a conftest.py, set its KNeighborsClassifier, KNeighborsRegressor,
KNeighborsTransformer and NearestNeighbors to ours, let the tests' KNeighborsMixin match them, and give the fixtures
global_dtype and global_random_seed the values float64 and 42. Those that then fail expect trees, warnings that we do
not give, another order of ties, or one of the differences that docs/sklearn.md lists.
"""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import metricknn as mk

ROWS, CODES = make_blobs(130, 4, centers=3, cluster_std=5, random_state=0)
X, Q = np.split(ROWS, [100])
y = CODES[:100]
PAIRS = [(mk.KNNClassifier, neighbors.KNeighborsClassifier), (mk.KNNRegressor, neighbors.KNeighborsRegressor)]


def gaussian(distances):
    return np.exp(-(distances**2) / 50)


def largest_gap(a, b, scale=1):
    return scale * np.abs(a - b).max()


def assert_same_graph(ours, theirs):
    assert type(ours) is type(theirs)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
@pytest.mark.parametrize("weights", ["uniform", "distance", gaussian])
@pytest.mark.parametrize("targets", [y, np.c_[y, X[:, 0] > 0]], ids=["one output", "two outputs"])
def test_weights_outputs_and_leave_one_out(ours, theirs, weights, targets):
    ties = {"ties": "lowest"} if ours is mk.KNNClassifier else {}
    ours = ours(4, weights=weights, n_jobs=-1, **ties).fit(X, targets)
    theirs = theirs(4, weights=weights).fit(X, targets)
    for queries in (Q, None):
        assert_allclose(ours.predict(queries), theirs.predict(queries))
        if ties:
            for found, expected in zip(ours.predict_proba(queries), theirs.predict_proba(queries), strict=True):
                assert_allclose(found, expected)


@pytest.mark.parametrize("ties", ["first", "lowest"])
def test_a_function_of_weights_breaks_ties_as_the_vote_does(ties):
    names = np.array(["c", "a", "b"])[y]
    expected = naive.predictions(naive.distances(X, Q), names, 4, ties=ties)[:, -1]
    assert_array_equal(mk.KNNClassifier(4, weights=np.ones_like, ties=ties).fit(X, names).predict(Q), expected)


def test_class_weights_multiply_the_shares():
    plain = neighbors.KNeighborsClassifier().fit(X, y).predict_proba(Q)
    for class_weight, factors in ({2: 2.5}, [1, 1, 2.5]), ("balanced", 1 / np.bincount(y)):
        found = mk.KNNClassifier(class_weight=class_weight).fit(X, y).predict_proba(Q)
        assert_allclose(found, plain * factors / (plain @ factors)[:, None])


def test_a_copy_takes_an_infinite_weight():
    with np.errstate(divide="ignore"):
        assert_array_equal(mk.KNNRegressor(weights=np.reciprocal).fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    "settings",
    [
        {"p": 1},
        {"metric": "cityblock", "p": 2},
        {"metric": "minkowski", "p": 1, "metric_params": {"w": np.array([0, 1, 2, 9.0])}},
        {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(4) + 0.5}},
        {"metric": largest_gap, "metric_params": {"scale": 3}},
    ],
)
def test_scikit_learns_ways_to_give_a_metric(settings):
    ours = mk.NeighborsTransformer(**settings).fit(X)
    theirs = neighbors.NearestNeighbors(algorithm="brute", **settings).fit(X)
    for queries in (Q, None):
        assert_same_graph(*(each.kneighbors_graph(queries, mode="distance") for each in (ours, theirs)))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [Q, None], ids=["queries", "own rows"])
def test_graphs_and_radius_queries(mode, queries):
    ours = mk.KNNClassifier().fit(X, y)
    theirs = neighbors.NearestNeighbors(algorithm="brute").fit(X)
    assert_same_graph(*(each.kneighbors_graph(queries, 80, mode) for each in (ours, theirs)))
    assert_same_graph(
        ours.radius_neighbors_graph(queries, 8, mode), theirs.radius_neighbors_graph(queries, 8, mode).sorted_indices()
    )
    found, expected = (each.radius_neighbors(queries, 8, sort_results=True) for each in (ours, theirs))
    for part, expected_part in zip(found, expected, strict=True):
        assert list(map(len, part)) == list(map(len, expected_part))
        assert_allclose(np.concatenate(part), np.concatenate(expected_part))


def test_a_radius_for_each_query():
    radii = np.linspace(0, 12, len(Q))
    found = mk.NeighborsTransformer().fit(X).radius_neighbors(Q, radii, return_distance=False)
    for row, distances, radius in zip(found, naive.distances(X, Q), radii, strict=True):
        assert_array_equal(row, np.flatnonzero(distances <= radius))


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_precomputed_distances_as_a_table_and_as_a_graph(ours, theirs):
    expected = cross_val_score(theirs(weights="distance"), X, y)
    given = ours(weights="distance", metric="precomputed")
    assert_allclose(cross_val_score(given, pairwise_distances(X), y), expected)
    assert_allclose(cross_val_score(make_pipeline(mk.NeighborsTransformer(), given), X, y), expected)


def test_sparse_rows_stay_sparse():
    rows = sparse.random_array((60, 900), density=0.05, format="coo", random_state=0)
    ours = mk.KNNRegressor(metric="cosine").fit(rows, y[:60])
    assert_allclose(ours.predict(rows), neighbors.KNeighborsRegressor(metric="cosine").fit(rows, y[:60]).predict(rows))
    assert sparse.issparse(ours.model_.references.source)


def test_tsne_and_isomap_embed_as_on_their_own_search():
    tsne = {"perplexity": 5, "init": "random", "random_state": 0, "max_iter": 250}
    chained = make_pipeline(mk.NeighborsTransformer(16), TSNE(metric="precomputed", **tsne))
    with threadpool_limits(1, "openmp"):  # on a busy machine its threads wait a minute for each other
        assert_allclose(chained.fit_transform(X[:40]), TSNE(**tsne).fit_transform(X[:40]), atol=1e-4)
    chained = make_pipeline(mk.NeighborsTransformer(10), Isomap(n_neighbors=10, metric="precomputed")).fit(X)
    assert_allclose(chained.transform(Q), Isomap(n_neighbors=10).fit(X).transform(Q), atol=1e-8)


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
def test_dbscan_and_spectral_clustering_cluster_as_on_their_own_search():
    rows = np.vstack([X, X[:9]])
    expected = DBSCAN(5, min_samples=3).fit_predict(rows)
    assert len(set(expected)) > 3
    chained = make_pipeline(mk.NeighborsTransformer(None, radius=5), DBSCAN(5, min_samples=3, metric="precomputed"))
    assert_array_equal(chained.fit_predict(rows), expected)
    spectral = {"n_clusters": 3, "n_neighbors": 10, "random_state": 0}
    chained = make_pipeline(
        mk.NeighborsTransformer(10), SpectralClustering(affinity="precomputed_nearest_neighbors", **spectral)
    )
    expected = SpectralClustering(affinity="nearest_neighbors", **spectral).fit_predict(X)
    assert adjusted_rand_score(chained.fit_predict(X), expected) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "distance", "vote": "softmax"}, "give one of them"),
        ({"weights": "gaussian"}, "unknown `weights`"),
        ({"weights": np.negative}, "negative or NaN"),
        ({"weights": np.zeros_like}, "zero weights"),
        ({"weights": np.sum}, "a weight for each"),
        ({"class_weight": {"2": 3}}, "which no row has"),
        ({"metric_params": {"V": 1}}, "does not take"),
        ({"metric": "seuclidean"}, "must hold 'V'"),
        ({"metric": "precomputed"}, "square matrix"),
        ({"metric": largest_gap, "norm": "l2"}, "leave them out"),
        ({"metric": "dice", "smoothing": 1.0}, "leave them out"),
        ({"metric": "dice", "weights": "ridge"}, "ridge vote needs .* not 'dice'"),
    ],
)
def test_settings_that_cannot_work(settings, message):
    with pytest.raises(ValueError, match=message):
        mk.KNNClassifier(**settings).fit(np.abs(X), y).predict(Q)


def test_fit_refuses_a_bad_setting_of_the_engine():
    with pytest.raises(ValueError, match="unknown backend"):
        mk.KNNClassifier(backend="abacus").fit(X, y)


def test_there_is_no_model_that_would_predict_otherwise():
    assert not hasattr(mk.KNNClassifier(weights=gaussian).fit(X, y), "model_")
    assert not hasattr(mk.KNNClassifier().fit(X, np.c_[y, y]), "model_")
    regressor = mk.KNNRegressor(3, weights="distance").fit(X, np.c_[y, y])
    assert_array_equal(regressor.model_.predict(Q), regressor.predict(Q))
