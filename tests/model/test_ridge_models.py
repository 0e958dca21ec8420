"""The ridge vote through evaluation, models, updates and the estimators."""

import naive
import naive_ridge
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import metricknn as mk

RANDOM = np.random.default_rng(0)
X, Q = RANDOM.normal(size=(120, 3)), RANDOM.normal(size=(30, 3))
TARGETS = {
    "classification": lambda rows: np.where(rows[:, 0] * rows[:, 1] > 0, "yes", "no"),
    "regression": lambda rows: rows @ [1.0, 2.0, 0.0] + np.sin(rows[:, 2]),
    "multilabel": lambda rows: rows[:, :2] > 0.3,
}


def expected(task, k):
    targets = TARGETS[task](X)
    values = targets == "yes" if task == "classification" else targets
    tables = naive.distances(X, Q), naive.distances(X, X)
    means = naive_ridge.means(*tables, values.astype(float), k, of_numbers=task == "regression")[:, -1]
    return {"classification": np.where(means > 0.5, "yes", "no"), "regression": means, "multilabel": means > 0.5}[task]


@pytest.mark.parametrize("k", [1, 5, 24])
@pytest.mark.parametrize("task", TARGETS)
def test_evaluation_and_a_saved_and_updated_model_agree_with_a_solve(task, k, tmp_path):
    targets = TARGETS[task](X)
    result = mk.evaluate(X, targets, Q, TARGETS[task](Q), task=task, vote="ridge", k=k, k_max=24)
    assert result.curve[k - 1] == pytest.approx(result.test_score)
    updated = mk.Pipeline(vote="ridge", k=k).fit(np.r_[Q[:2], X[:100]], np.r_[targets[:2], targets[:100]], task=task)
    updated.predict(Q[0])
    updated = updated.add(X[100:], targets[100:]).remove([0, 1])
    result.model.save(tmp_path / "model.npz")
    compare = assert_allclose if task == "regression" else assert_array_equal
    for model in (updated, mk.load(tmp_path / "model.npz")):
        compare(model.predict(Q), expected(task, k))
    if task == "regression":
        assert_array_equal(result.outcome.predictions, result.model.predict(Q))


def test_the_estimators_take_it():
    for kind, task in ((mk.KNNClassifier, "classification"), (mk.KNNRegressor, "regression")):
        estimator = kind(9, vote="ridge").fit(X, TARGETS[task](X))
        assert_array_equal(estimator.predict(Q), estimator.model_.predict(Q))
        alone = mk.evaluate(X, TARGETS[task](X), task=task, vote="ridge", k=9)
        assert estimator.score(None, TARGETS[task](X)) == pytest.approx(alone.test_score)


def test_the_linear_term_follows_a_slope_beyond_the_references():
    model = mk.Pipeline(vote="ridge", k=64).fit(X, X[:, 0], task="regression")
    assert model.predict([X[:, 0].max() + 1, 0, 0])[0] > X[:, 0].max()


def test_the_roc_auc_is_that_of_the_shares():
    truth = TARGETS["classification"](Q)
    result = mk.evaluate(X, TARGETS["classification"](X), Q, truth, vote="ridge", k=20, score="roc-auc")
    assert result.test_score == pytest.approx(roc_auc_score(truth, result.model.predict_proba(Q)[:, 1]))


def test_the_weights_are_each_neighbours_part_in_the_answer():
    values = TARGETS["regression"](X)
    (run,) = mk.Pipeline(vote="ridge", k=20).fit(X, values, task="regression").stream(Q)
    assert_allclose((run.weights * values[run.neighbors.indices]).sum(axis=1), run.labels)
    assert (run.weights < 0).any()


def test_a_temperature_is_used_or_refused():
    labels = TARGETS["classification"](X)
    assert mk.evaluate(X, labels, temperature=0.5).vote == mk.Vote("softmax", 0.5)
    assert mk.KNNClassifier(temperature=0.5).fit(X, labels).model_.vote == mk.Vote("softmax", 0.5)
    with pytest.raises(ValueError, match="'distance' has no `temperature`"):
        mk.evaluate(X, labels, vote="distance", temperature=0.5)
