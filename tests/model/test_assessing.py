"""One answer for tuned models, sets for small classes, and confidence for numbers and for several labels."""

import naive_confidence
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk

QUICK = {"metrics": ["euclidean"], "norms": ["none"], "methods": (), "probe": False, "cv": 2}


def blobs(count, seed, classes=6, width=8):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    return np.random.default_rng(9).normal(size=(classes, width))[labels] + random.normal(size=(count, width)), labels


def assert_one_answer(model, queries):
    seen = model.assess(queries, coverage=0.5)
    assert_array_equal(seen.labels, model.predict(queries))
    assert_array_equal(seen.probabilities, model.predict_proba(queries))
    assert_array_equal(model.classes[seen.probabilities.argmax(axis=1)], seen.labels)
    assert_allclose(seen.probabilities.sum(axis=1), 1)
    assert seen.sets[np.arange(len(queries)), seen.probabilities.argmax(axis=1)].all()
    return seen


@pytest.mark.parametrize(
    "settings",
    [
        QUICK,
        QUICK | {"score": "log-loss"},
        QUICK | {"class_weight": "balanced"},
        {"pipelines": [mk.Pipeline(mk.Learner("lda", holdout=0), vote="ridge")], "probe": False},
    ],
)
@pytest.mark.slow
def test_a_tuned_model_has_one_calibrated_answer(settings, tmp_path):
    (rows, labels), (queries, truth) = blobs(700, 0), blobs(1500, 1)
    tuning = mk.tune(rows, labels, queries, truth, **settings)
    seen = assert_one_answer(tuning.model, queries)
    assert np.mean(seen.labels == truth) == tuning.winner.test_accuracy
    assert naive_confidence.calibration_error(seen.confidence, seen.labels == truth) < 0.05
    tuning.model.save(tmp_path / "model.npz")
    later = mk.load(tmp_path / "model.npz").add(queries[:5], truth[:5]).calibrate(*blobs(300, 2))
    assert_one_answer(later, queries[:200])


def test_any_other_model_keeps_its_shares():
    model = mk.Pipeline(k=1).fit(*blobs(200, 0)).calibrate()
    assert set(model.predict_proba(blobs(50, 1)[0]).ravel()) == {0, 1}


def test_classes_added_with_few_rows_are_covered_and_not_rejected():
    (rows, labels), (queries, truth) = blobs(2400, 0, 12, 12), blobs(1500, 1, 12, 12)
    few = np.concatenate([np.flatnonzero(labels == label)[:10] for label in range(8, 12)])
    model = mk.Pipeline(k=5).fit(rows[labels < 8], labels[labels < 8]).calibrate().add(rows[few], labels[few])
    seen = model.assess(queries)
    covered = seen.sets[np.arange(len(truth)), truth]
    assert covered[truth >= 8].mean() > 0.9 < covered[truth < 8].mean()
    assert seen.sets.sum(axis=1).mean() < 3.5
    assert np.mean(seen.familiarity[truth >= 8] < 0.05) < 0.07
    assert np.mean(model.assess(queries[:100] + 4).familiarity < 0.05) > 0.95


def uneven(count, seed):
    """Numbers whose noise grows tenfold along the first column; and that noise's deviation."""
    random = np.random.default_rng(seed)
    rows = random.random((count, 3))
    deviation = 0.1 + rows[:, 0]
    return rows, 3 * rows[:, 1] + np.sin(4 * rows[:, 2]) + deviation * random.normal(size=count), deviation


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("vote", ["uniform", "ridge"])
def test_intervals_cover_and_widen_with_the_noise_and_the_distance(vote, fresh):
    model = mk.Pipeline(vote=vote, k=24).fit(*uneven(1500, 0)[:2], task="regression")
    model = model.calibrate(*uneven(1200, 2)[:2]) if fresh else model.calibrate()
    queries, truth, deviation = uneven(2000, 1)
    seen = model.assess(queries, coverage=0.9)
    assert_array_equal(seen.values, model.predict(queries))
    covered = (seen.low <= truth) & (truth <= seen.high)
    noisiest = deviation > np.quantile(deviation, 2 / 3)
    widths = seen.high - seen.low
    assert 0.87 < covered.mean() < 0.93 and covered[noisiest].mean() > 0.85
    assert widths[noisiest].mean() > 1.5 * widths[~noisiest].mean()
    far = model.assess([[0.0, 0.5, 2.0], [0.0, 0.5, 20.0]], coverage=0.9)
    assert np.diff(far.high - far.low) > 0 and (far.familiarity < 0.01).all()
    assert np.mean(seen.familiarity < 0.1) == pytest.approx(0.1, abs=0.03)


def test_each_output_has_its_own_interval_and_a_file_keeps_them(tmp_path):
    (rows, values, _), (queries, truth, _) = uneven(800, 0), uneven(800, 1)
    model = mk.Pipeline(k=9).fit(rows, np.c_[values, 1000 * values, 0 * values], task="regression").calibrate()
    model.save(tmp_path / "model.npz")
    seen = mk.load(tmp_path / "model.npz").assess(queries, coverage=0.8)
    assert_allclose(seen.high[:, 1], 1000 * seen.high[:, 0])
    assert_array_equal(seen.low[:, 2], seen.high[:, 2])
    assert np.mean((seen.low[:, 0] <= truth) & (truth <= seen.high[:, 0])) == pytest.approx(0.8, abs=0.05)


def test_too_few_rows_give_endless_intervals():
    model = mk.Pipeline(k=2).fit(*uneven(10, 0)[:2], task="regression").calibrate()
    with pytest.warns(UserWarning, match="too few for a coverage"):
        assert model.assess([0.5, 0.5, 0.5]).high == np.inf


def test_several_labels_get_probabilities_sets_and_familiarity(tmp_path):
    def draw(count, seed):
        random = np.random.default_rng(seed)
        rows = random.normal(size=(count, 3))
        return rows, rows + 0.7 * random.normal(size=rows.shape) > 0.5

    queries, truth = draw(2000, 1)
    mk.tune(*draw(900, 0), task="multilabel", **QUICK).model.save(tmp_path / "model.npz")
    model = mk.load(tmp_path / "model.npz")
    seen = model.assess(queries, coverage=0.9)
    assert_array_equal(model.predict_proba(queries) > 0.5, model.predict(queries))
    assert naive_confidence.calibration_error(seen.probabilities.ravel(), truth.ravel()) < 0.04
    assert (seen.sets >= truth).all(axis=1).mean() == pytest.approx(0.9, abs=0.03)
    assert (seen.sets >= seen.labels).all()
    assert (model.assess(queries[:50] + 9).familiarity < 0.01).all()
