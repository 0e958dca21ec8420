"""`tune` for other tasks and scores than accuracy, and on rows that need a particular candidate."""

import json

import naive_evaluation as naive
import numpy as np
import pytest
from sklearn import metrics
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metricknn as mk
from metricknn.data.data import Data
from metricknn.data.tasks import Regression
from metricknn.data.units import Units
from metricknn.scoring.classes import ACCURACY
from metricknn.tuning.learners import learners_for
from metricknn.tuning.votes import open_votes, peak

pytestmark = pytest.mark.slow

FIXED = {"metrics": ["euclidean"], "norms": ["none", "zscore"], "methods": (), "k_max": 20}
POINTS = np.random.default_rng(0).normal(size=(400, 6))
LOUD = POINTS * [1, 1, 30, 30, 30, 30]
NUMBERS = np.sin(POINTS[:, 0]) + POINTS[:, 1]


def cut(rows, labels, at=240):
    return rows[:at], labels[:at], rows[at:], labels[at:]


def shown(tuning):
    """It can be shown and written."""
    assert tuning._repr_html_()
    return json.loads(mk.report.to_json(tuning))


def test_numbers():
    rows, values, queries, truth = data = cut(LOUD, NUMBERS)
    tuning = mk.tune(*data, task="regression", **FIXED)
    assert tuning.winner.name.startswith("euclidean, norm zscore")
    assert tuning.winner.test_score == pytest.approx(metrics.r2_score(truth, tuning.model.predict(queries)))
    assert tuning.baseline.name == "euclidean, norm zscore"
    assert "is better than the baseline" in tuning.verdict
    assert shown(tuning)["probe"]["test_score"] > 0.9
    folds = Units(len(values)).fold_numbers(Regression(values).strata, 5)
    predicted = np.empty(240)
    for fold in range(5):
        peer = make_pipeline(StandardScaler(), KNeighborsRegressor(tuning.baseline.k))
        peer.fit(rows[folds != fold], values[folds != fold])
        predicted[folds == fold] = peer.predict(rows[folds == fold])
    assert tuning.baseline.validation.curve[tuning.baseline.k - 1] == pytest.approx(metrics.r2_score(values, predicted))


def test_numbers_are_learned_by_mlkr():
    tuning = mk.tune(*cut(LOUD, NUMBERS), task="regression", metrics=["euclidean"], norms=["zscore"], cv=2)
    assert tuning.model.projection.method == "mlkr"
    assert tuning.winner.test_score > 0.9


def test_several_labels():
    data = cut(LOUD, POINTS[:, :2] > 0)
    tuning = mk.tune(*data, task="multilabel", score="micro-f1", **FIXED)
    assert tuning.winner.test_score == pytest.approx(
        metrics.f1_score(data[3], tuning.model.predict(data[2]), average="micro")
    )
    assert tuning.winner.test_score > mk.evaluate(*data, task="multilabel", score="micro-f1", cv=5).test_score + 0.2
    assert shown(tuning)["probe"]["test_score"] > 0.9


def test_log_loss():
    rows, labels = naive.blobs(400, gap=2)
    data = cut(rows * [1, 1, 30, 30, 30, 30], labels)
    tuning = mk.tune(*data, score="log-loss", **FIXED)
    winner, other = tuning.leaderboard
    assert winner.candidate.norm == "zscore"
    assert other.validation > winner.validation
    assert other.gap < 0
    assert tuning.winner.test_score < mk.evaluate(*data, score="log-loss", cv=5).test_score
    assert 0 < shown(tuning)["probe"]["test_score"] < 0.5


def test_under_log_loss_the_leaderboard_names_the_models_vote():
    tuning = mk.tune(*naive.blobs(90), score="log-loss", **FIXED | {"norms": ["none"]}, cv=2, probe=False)
    assert tuning.leaderboard[0].vote == tuning.model.vote.name == "softmax"


def test_a_balanced_score_tries_class_weights():
    random = np.random.default_rng(0)
    labels = random.random(1500) < 0.06
    data = cut(random.normal(size=(1500, 2)) + labels[:, None], labels, 900)
    tuning = mk.tune(*data, score="balanced-accuracy", **FIXED)
    assert tuning.model.vote.class_weight == "balanced"
    assert tuning.winner.test_score > tuning.baseline.test_score + 0.1
    assert mk.tune(*data, **FIXED).model.vote.class_weight is None
    assert mk.tune(*data, class_weight="balanced", **FIXED).model.vote.class_weight == "balanced"


def many_classes():
    """Twenty classes of fifteen rows, told apart by three quiet features."""
    random = np.random.default_rng(0)
    labels = np.arange(300) // 15
    rows = np.c_[
        3 * random.normal(size=(20, 3))[labels] + random.normal(size=(300, 3)), 20 * random.normal(size=(300, 3))
    ]
    return cut(rows, labels, 180)


def test_unseen_classes_are_scored_among_themselves():
    rows, labels, queries, truth = data = many_classes()
    for call in (mk.evaluate, mk.tune):
        with pytest.raises(ValueError, match="share no class"):
            call(*data)
    result = mk.evaluate(*data, validate="classes", score="map-at-r", cv="loo")
    expected = naive.retrieval(naive.ranked(queries), truth, truth)
    np.testing.assert_allclose([found.value for found in result.retrieval.values()], expected)
    assert result.validation_score == pytest.approx(naive.retrieval(naive.ranked(rows), labels, labels)[2])
    assert result.test_accuracy == (naive.predictions(naive.ranked(queries), truth, result.k)[-1] == truth).mean()
    assert result.model.references.shape == rows.shape
    assert "unseen-class MAP@R" in result.verdict


@pytest.mark.filterwarnings("error")
def test_rows_that_a_metric_never_saw_do_not_flatter_it():
    rows, labels, queries, truth = many_classes()
    assert mk.evaluate(queries, truth, projection=mk.learn(rows, labels, "lda"), retrieval=True).retrieval


def test_map_at_r_on_held_out_classes():
    rows, _, queries, truth = data = many_classes()
    tuning = mk.tune(*data, validate="classes", score="map-at-r", cv=3, **FIXED | {"methods": ["whiten"]})
    assert tuning.winner is not tuning.baseline
    embedded = tuning.model.transform(queries)
    if tuning.model.metric.name == "cosine":
        embedded /= np.linalg.norm(embedded, axis=1, keepdims=True)
    expected = naive.retrieval(naive.ranked(embedded), truth, truth)[2]
    assert tuning.winner.retrieval["map_at_r"].value == pytest.approx(expected)
    assert "points of MAP@R" in tuning.verdict
    assert tuning.model.references.shape == rows.shape
    assert shown(tuning)["probe"] is None


def test_few_rows_a_class_are_all_learned_from_and_the_folds_calibrate():
    labels = np.arange(600) % 30
    covered, strangers = [], []
    for seed in range(6):  # 150 calibrating rows leave either share uncertain by a few points
        random = np.random.default_rng(seed)
        rows = random.normal(size=(30, 20))[labels] + random.normal(size=(600, 20))
        rows += 5 * random.normal(size=(600, 3)) @ random.normal(size=(3, 20))
        tuning = mk.tune(*cut(rows, labels, 150), **FIXED | {"methods": ["whiten"]}, probe=False)
        assert len(tuning.model.projection.held_out) == 0
        assert tuning.winner.test_accuracy > tuning.baseline.test_accuracy + 0.3
        seen = tuning.model.assess(rows[150:], coverage=0.9)
        covered.append(seen.sets[np.arange(450), labels[150:]])
        strangers.append(seen.familiarity < 0.05)
    assert 0.87 < np.mean(covered) < 0.96
    assert 0.02 < np.mean(strangers) < 0.08


def test_roots_tame_skewed_columns():
    rows, labels = naive.blobs(400, gap=2)
    tuning = mk.tune(np.exp(2.5 * rows), labels, methods=(), probe=False)
    assert "sqrt" in tuning.winner.name or "hellinger" in tuning.winner.name


def test_a_network_finds_what_no_matrix_can():
    labels = np.arange(1600) % 2
    rows = np.random.default_rng(0).normal(size=(1600, 20)) * np.where(labels, 2, 1)[:, None]
    tuning = mk.tune(*cut(rows, labels, 1000), methods=["lda", "network"], cv=2, probe=False)
    assert "network" in tuning.winner.name
    assert tuning.winner.test_accuracy > 0.9 > tuning.baseline.test_accuracy + 0.15


@pytest.mark.parametrize(
    ("count", "classes", "batch"), [(4000, 10, None), (4000, 60, 1200), (4000, 200, 1500), (1500, 100, None)]
)
def test_on_embeddings_a_batch_grows_with_the_classes_and_a_network_is_tried_only_on_request(count, classes, batch):
    data = Data.of(np.zeros((count, 200), np.float32)).labelled(np.arange(count) % classes)
    (matrix,) = [learner for learner in learners_for(None, data, False, ACCURACY) if "nca" in learner.method]
    (network,) = learners_for(["network"], data, False, ACCURACY)
    assert dict(matrix.settings).get("batch_size") == batch
    assert (dict(network.settings)["hidden"], dict(network.settings)["epochs"]) == ((256,), 10)


def test_no_default_candidate_fails_on_negative_features():
    tuning = mk.tune(*naive.blobs(60), methods=(), cv=2, k_max=5, probe=False)
    assert not [row.status for row in tuning.leaderboard if row.status.startswith("failed")]


def test_a_broad_peak_outlasts_a_lucky_spike():
    votes = open_votes("first", [None])
    curves = np.full((len(votes), 100), 0.8)
    assert peak(curves, votes, None) == (0, 1)
    curves[4:7, 20:] = 0.82
    curves[0, 7] = curves[8, 50] = 0.85
    vote, k = peak(curves, votes, None)
    assert (vote, k > 30) == (5, True)


def test_ties_and_class_weights_reach_a_pipelines_own_vote():
    rows, labels = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 3
    own = mk.Pipeline(vote="distance")
    tuning = mk.tune(rows, labels, pipelines=[own], ties="lowest", class_weight="balanced", cv=2, probe=False)
    votes = {row.candidate.pipeline.vote for row in tuning.leaderboard}
    assert votes == {None, mk.Vote("distance", ties="lowest", class_weight="balanced")}
