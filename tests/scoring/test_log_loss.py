import naive
import naive_confidence
import numpy as np
import projections
import pytest
from naive_confidence import Blobs
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.scoring import paired
from metricknn.scoring.log_loss import LOG_LOSS

WORLD = Blobs()
X, y = WORLD.draw(300)
Q, truth = WORLD.draw(100)


def test_the_curve_is_the_loss_of_the_models_probabilities_from_k_neighbours():
    result = mk.evaluate(X, y, Q, truth, cv="loo", score="log-loss")
    softmax = vars(result.model.calibration.softmax)
    tables = naive.distances(X, Q), naive.without_own_group(naive.distances(X, X))
    for table, answers, curve in zip(tables, (truth, y), (result.curve, result.validation.curve), strict=True):
        for k in (1, 7, 64):
            probabilities = naive_confidence.probabilities(table, y, range(4), k, **softmax)
            assert curve[k - 1] == pytest.approx(-np.log(probabilities[np.arange(len(answers)), answers]).mean())
    assert result.k == result.validation.curve.argmin() + 1 > 10
    assert result.test_score == pytest.approx(result.curve[result.k - 1])
    assessed = result.model.assess(Q).probabilities[np.arange(100), truth]
    assert result.test_score == pytest.approx(-np.log(assessed).mean(), abs=0.02)
    assert result.vote.name == "softmax"
    assert result.test_accuracy == np.mean(result.model.predict(Q) == truth)


def test_neither_k_max_nor_the_test_labels_change_the_calibration():
    whole = mk.evaluate(X, y, Q, truth, k=3, score="log-loss", vote="distance")
    assert whole.vote.name == "distance"
    assert_allclose(mk.evaluate(X, y, Q, truth, k_max=5, score="log-loss").curve, whole.curve[:5])
    with pytest.warns(UserWarning, match="class"):
        other = mk.evaluate(X, y, Q, np.where(truth == 0, 9, 0), k=3, score="log-loss")
    assert other.calibration.softmax == whole.calibration.softmax
    assert whole.test_score < other.test_score < np.inf


def test_a_lower_loss_is_the_better_one():
    good, bad = (mk.evaluate(X, y, Q, truth, cv=3, score="log-loss", pca=pca) for pca in (None, 1))
    comparison = mk.compare(bad, good)
    assert (comparison.finding, mk.compare(good, bad).finding) == ("better", "worse")
    assert comparison.gain.value == pytest.approx(bad.test_score - good.test_score)
    assert mk.Summary([bad, good]).best is good
    with pytest.raises(ValueError, match="log-loss was not measured"):
        mk.compare(mk.evaluate(X, y, Q, truth, k=3), good)


def test_the_intervals_cover():
    """Most rows lose little and a few lose much, as under a good classifier."""
    rng = np.random.default_rng(0)
    codes = np.zeros(500, int)
    covered = []
    for _ in range(400):
        first, second = (
            mk.Outcome(codes, codes, measures={"log-loss": rng.gamma(0.1, scale, 500)}) for scale in (3, 2)
        )
        loss = LOG_LOSS.estimate(first)
        gain = paired(LOG_LOSS, first, second).gain
        covered.append([loss.low < 0.3 < loss.high, gain.low < 0.1 < gain.high])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_a_metric_learned_from_every_row_has_no_honest_loss():
    learned = projections.learned(np.eye(4), X)
    with pytest.raises(ValueError, match=r"log loss needs a calibration.*`holdout`"):
        mk.evaluate(X, y, Q, truth, k=3, score="log-loss", projection=learned)


def test_balanced_class_weights_find_a_rare_class():
    labels = np.r_[np.zeros(400, int), np.ones(20, int)]
    world = Blobs(classes=2, gap=0.8)
    rows = world.rows(labels)
    queries, answers = world.draw(300)
    plain, weighted = (
        mk.evaluate(rows, labels, queries, answers, k=25, score="balanced-accuracy", class_weight=weight)
        for weight in (None, "balanced")
    )
    expected = naive.predictions(naive.distances(rows, queries), labels, 25, sizes={0: 400, 1: 20})[:, -1]
    assert_array_equal(weighted.model.predict(queries), expected)
    assert_array_equal(weighted.outcome.predictions, expected)
    assert weighted.test_score > plain.test_score + 0.1
    with pytest.raises(ValueError, match="task is regression"):
        mk.evaluate(rows, rows[:, 0], k=3, task="regression", class_weight="balanced")
