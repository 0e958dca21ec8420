from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from forms import sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import metricknn as mk

X, codes = sample(rows=90)
Q = sample(rows=30, seed=1)[0]
y = np.array(["9", "10", "2"])[codes - 1]


@pytest.mark.parametrize(
    "estimator",
    [
        mk.KNNClassifier(),
        mk.KNNRegressor(),
        mk.NeighborsTransformer(),
        mk.MetricLearner("whiten"),
        pytest.param(mk.KNNClassifier(metric="precomputed"), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_scikit_learn_accepts_it(estimator):
    cannot_pass = {}
    if get_tags(estimator).input_tags.pairwise:
        cannot_pass["check_class_weight_classifiers"] = "it gives the similarities of an RBF kernel as distances"
    results = check_estimator(estimator, expected_failed_checks=cannot_pass, on_fail=None, on_skip=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert len(results) > 40


@pytest.mark.parametrize("vote", ["uniform", "distance"])
def test_it_agrees_with_scikit_learn(vote):
    ours = mk.KNNClassifier(4, vote=vote, ties="lowest").fit(X, codes)
    theirs = KNeighborsClassifier(4, weights=vote).fit(X, codes)
    assert_array_equal(ours.predict(Q), theirs.predict(Q))
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q))
    assert_array_equal(ours.kneighbors(n_neighbors=7, return_distance=False), theirs.kneighbors(None, 7, False))
    assert_allclose(ours.kneighbors(Q)[0], theirs.kneighbors(Q)[0])


def test_shares_follow_classes_for_text_that_looks_like_numbers():
    assert_allclose(mk.KNNClassifier().fit(X, y).predict_proba(Q), KNeighborsClassifier().fit(X, y).predict_proba(Q))


def test_a_grid_search_over_a_pipeline_finds_the_useful_learner():
    noisy = pd.DataFrame(np.c_[X[:, :2] + 3 * codes[:, None], 50 * Q.repeat(3, axis=0)], columns=list("abcdef"))
    pipeline = make_pipeline(mk.MetricLearner("lda", norm="none"), mk.KNNClassifier()).set_output(transform="pandas")
    grid = {
        "metriclearner": [mk.MetricLearner("lda", norm="none"), "passthrough"],
        "knnclassifier__n_neighbors": [1, 5],
    }
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(noisy, y)
    assert search.best_params_["metriclearner"] != "passthrough"
    assert search.best_score_ > 0.9


def test_the_learner_passes_on_its_settings():
    options = {"norm": "none", "dim": 2, "epochs": 2, "seed": 3, "loss_temperature": 0.5}
    learner = mk.MetricLearner("nca", **options).fit(X, y)
    assert_array_equal(learner.transform(Q), mk.learn(X, y, "nca", **options).transform(Q))
    assert learner.get_feature_names_out().tolist() == ["metriclearner0", "metriclearner1"]


def test_n_neighbors_and_the_vote_apply_at_once():
    ours = mk.KNNClassifier(1, ties="lowest").fit(X, codes)
    ours.predict(Q)
    ours.set_params(n_neighbors=70, vote="distance")
    theirs = KNeighborsClassifier(1).fit(X, codes).set_params(n_neighbors=70, weights="distance")
    assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q))
    assert ours.kneighbors(Q)[1].shape == (30, 70)
    assert (ours.model_.k, ours.model_.vote.name) == (70, "distance")
    with pytest.raises(ValueError, match="n_neighbors is 91, but n_samples = 90"):
        ours.set_params(n_neighbors=91).predict(Q)


@pytest.mark.parametrize("setting", [{"backend": "abacus"}, {"threads": 0}, {"memory": "plenty"}])
def test_the_learner_passes_on_the_engines_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        mk.MetricLearner("lda", **setting).fit(X, y)


@pytest.mark.filterwarnings("error::UserWarning")
def test_components_warn_unless_they_give_the_learned_distances():
    plain = mk.MetricLearner("whiten", norm="none", cosine=False).fit(X, codes)
    assert_allclose(np.diff(Q @ plain.components_.T, axis=0), np.diff(plain.transform(Q), axis=0), atol=1e-9)
    for settings, step in (({"norm": "l2"}, "l2 before"), ({"norm": "none", "cosine": True}, "l2 after")):
        learner = mk.MetricLearner("whiten", **settings).fit(X, codes)
        with pytest.warns(UserWarning, match=f"{step} the matrix; use transform"):
            assert learner.components_ is learner.projection_.matrix


def test_the_learner_takes_numbers_and_pairs():
    values = X[:, 0] + X[:, 1]
    learned = mk.MetricLearner("mlkr", epochs=1).fit(X, values)
    assert_array_equal(learned.transform(Q), mk.learn(X, values, "mlkr", epochs=1).transform(Q))
    pairs = np.c_[np.arange(87), np.arange(3, 90)]
    learned = mk.MetricLearner("whiten").fit(X, pairs=pairs)
    assert_array_equal(learned.transform(Q), mk.learn(X, method="whiten", pairs=pairs).transform(Q))


def named(rows, step=1):
    return pd.DataFrame(rows).add_prefix("gene ").iloc[:, ::step]


def as_anndata(table):
    return pytest.importorskip("anndata").AnnData(table.to_numpy(), var=pd.DataFrame(index=table.columns))


@pytest.mark.parametrize("kind", [as_anndata, pa.RecordBatch.from_pandas])
def test_names_that_scikit_learn_does_not_see_are_matched(kind):
    fitted = mk.KNNClassifier().fit(kind(named(X)), y)
    expected = mk.KNNClassifier().fit(X, y).predict(Q)
    assert_array_equal(fitted.predict(kind(named(Q, -1))), expected)
    assert_array_equal(fitted.model_.predict(named(Q, -1)), expected)


def test_a_learners_projection_keeps_the_names():
    learner = mk.MetricLearner("lda").fit(named(X), y)
    assert_array_equal(learner.projection_.transform(named(Q, -1)), learner.transform(named(Q)))


def test_the_model_knows_the_names_of_the_outputs():
    targets = pd.DataFrame({"price": [1.0, 2.0], "age": [10.0, 20.0]})
    model = mk.KNNRegressor(1).fit([[0.0], [1.0]], targets).model_
    assert model.add([[5.0]], targets[["age", "price"]][:1]).predict([[5.0]]).tolist() == [[1.0, 10.0]]


@pytest.mark.slow
def test_the_model_knows_the_encoder():
    rows = mk.embed(["my card has not come", "what are your fees?"])
    fitted = mk.KNNClassifier(1).fit(rows, ["card", "fee"])
    assert fitted.model_.predict(["which fees are there?"]).tolist() == ["fee"]
    other = replace(rows, schema=replace(rows.schema, encoder=replace(rows.schema.encoder, revision="2")))
    with pytest.raises(ValueError, match="the encoder of X"):
        fitted.predict(other)


def test_rows_that_share_no_feature_are_the_farthest():
    rows = np.array([[0.0, np.nan], [np.nan, 1.0], [3.0, 3.0]])
    fitted = mk.KNNClassifier(2, metric="nan_euclidean", weights="distance").fit(rows, list("abc"))
    assert fitted.kneighbors([[np.nan, 1.5]], 3, return_distance=False).tolist() == [[1, 2, 0]]
    assert fitted.predict([[np.nan, 1.5]]).tolist() == ["b"]


def test_the_model_does_not_share_the_rows(tmp_path):
    rows = np.array([[0.0], [10.0]])
    fitted = mk.KNNClassifier(1).fit(rows, ["low", "high"])
    rows[:] = rows[::-1].copy()
    fitted.model_.save(tmp_path / "model.npz")
    assert mk.load(tmp_path / "model.npz").predict([[1.0]]).tolist() == ["low"]
