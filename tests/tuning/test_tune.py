import time
from dataclasses import dataclass
from itertools import product

import naive_evaluation as naive
import numpy as np
import projections
import pytest

import metricknn as mk
from metricknn.data.data import Data
from metricknn.tuning import stages, trial
from metricknn.tuning.candidates import Candidate, fixed_candidates
from metricknn.tuning.folds import Folds

QUICK = {"metrics": ["euclidean", "cosine"], "norms": ["none", "zscore"], "methods": ["whiten", "lda"], "k_max": 15}


def hidden_signal(rows=400):
    """Loud noise mixed into every feature, which only a learned metric can take out."""
    points, labels = naive.blobs(rows, gap=2.0)
    points[:, 2:] *= 12
    points = points @ np.linalg.qr(np.random.default_rng(1).normal(size=(6, 6)))[0]
    cut = rows * 3 // 5
    return points[:cut], labels[:cut], points[cut:], labels[cut:]


DATA = hidden_signal()


def choices(tuning):
    model = tuning.model
    board = [row._replace(seconds=0) for row in tuning.leaderboard]
    return board, model.k, model.vote, model.projection.transform(DATA[0]).tolist(), tuning.baseline.k


@pytest.fixture(scope="module")
def tuning():
    return mk.tune(*DATA, **QUICK)


def test_it_finds_the_learner_that_helps_and_says_so(tuning):
    assert tuning.winner.projection.method in ("whiten", "lda")
    assert tuning.winner.test_accuracy > tuning.baseline.test_accuracy + 0.2
    assert "is better than the baseline" in tuning.verdict
    assert (tuning.model.predict(DATA[2]) == DATA[3]).mean() == tuning.winner.test_accuracy
    assert tuning.baseline.test_accuracy == mk.evaluate(*DATA, pipeline=tuning.baseline.pipeline).test_accuracy
    assert tuning.probe.test.hits.mean() > 0.85
    assert tuning.record()["results"][0]["method"] == tuning.winner.projection.method


def test_a_gap_is_against_the_winner_as_it_was_chosen(tuning):
    winner, *others = tuning.leaderboard
    finished = [row for row in others if row.status == "finished"]
    assert finished
    assert [row.gap for row in finished] == pytest.approx([row.validation - winner.validation for row in finished])


def test_the_winner_is_refitted_on_all_training_rows(tuning):
    winner = tuning.leaderboard[0].candidate
    refitted = mk.learn(*DATA[:2], winner.method, norm=winner.norm)
    np.testing.assert_array_equal(tuning.model.projection.matrix, refitted.matrix)
    assert tuning.model.references.shape[0] == len(DATA[0])


def test_test_rows_and_class_names_change_no_choice(tuning):
    rows, labels, queries, truth = DATA
    assert choices(mk.tune(rows, labels, 3 * queries, truth[::-1], **QUICK)) == choices(tuning)
    alone = mk.tune(rows, np.array(["z", "y", "x"])[labels], **QUICK)
    assert choices(alone) == choices(tuning)
    assert alone.winner.test_accuracy is None
    assert "no test rows" in alone.verdict
    assert [type(chart).__name__ for chart in alone.charts] == ["LineChart", "Bars"]


def test_the_simplest_wins_when_validation_cannot_tell():
    tuning = mk.tune(*naive.split(gap=30), **QUICK)
    assert (tuning.winner.name, tuning.winner) == ("euclidean", tuning.baseline)
    assert "Nothing validated clearly better" in tuning.verdict


def test_weak_candidates_stop_early_and_unfit_ones_give_their_reason():
    rows, labels = naive.blobs(500, gap=3)
    rows[:, 2:] *= 100
    tuning = mk.tune(rows, labels, metrics=["cosine", "hellinger"], norms=["none", "zscore"], methods=(), probe=False)
    board = {row.candidate.name: row for row in tuning.leaderboard}
    assert (board["cosine"].status, board["cosine"].rows) == ("dropped after fold 1", 100)
    assert "takes no negative features" in board["hellinger"].status
    assert (board["cosine, norm zscore"].status, board["cosine, norm zscore"].rows) == ("winner", 500)


@pytest.mark.parametrize("unit", [False, True])
def test_candidates_that_are_skipped_as_the_same_do_find_the_same_neighbours(unit):
    rows = DATA[0][:40] + 3
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if unit else rows

    def neighbors(candidate):
        projection = projections.fitted(rows, candidate.norm)
        return mk.nearest(projection.transform(rows), k=10, metric=candidate.metric).indices.tolist()

    steps = ("none", "l2", "l1", "center", "zscore")
    fixed = fixed_candidates(
        Data.of(rows), ["euclidean", "cosine", "manhattan"], [*map("+".join, product(steps, steps))]
    )
    assert fixed[Candidate(mk.Pipeline("l2+center"))].name == ("euclidean" if unit else "cosine")
    for twin, run in fixed.items():
        assert twin == run or neighbors(twin) == neighbors(run), twin


def test_no_fit_is_made_twice_and_no_group_is_divided(monkeypatch):
    groups, fits, fit = np.arange(240) // 8, [], Folds.fit

    def spy(folds, transforms, fold, progress):
        if any(step.method for step in transforms):
            fits.append((transforms, fold))
        assert not any(set(groups[fold.teach]) & set(groups[fold.judge]) for fold in folds.split.folds)
        return fit(folds, transforms, fold, progress)

    monkeypatch.setattr(Folds, "fit", spy)
    tuning = mk.tune(*DATA[:2], **QUICK | {"norms": ["none", "l2", "center"]}, groups=groups, probe=False)
    assert len(fits) == len(set(fits)) > 0
    run = {row.candidate.name for row in tuning.leaderboard if row.rows and not row.candidate.method}
    assert run == {"euclidean", "cosine", "cosine, norm center", "cosine, norm center, ridge vote"}


def test_wide_rows_share_one_pca_that_folds_into_the_model(monkeypatch):
    monkeypatch.setattr(stages, "WIDEST", 5)
    monkeypatch.setattr(stages, "COMPONENTS", 6)
    tuning = mk.tune(*DATA, **QUICK | {"norms": ["none"], "metrics": ["euclidean"]}, probe=False)
    reduced = projections.fitted(DATA[0], pca=6)
    second = mk.learn(reduced.transform(DATA[0]), DATA[1], tuning.winner.projection.method, norm="none")
    expected = second.transform(reduced.transform(DATA[2]))
    np.testing.assert_allclose(tuning.model.projection.transform(DATA[2]), expected, atol=1e-9)


@pytest.mark.parametrize("when", ["distances: fold 2", "learners: fold 2", "refitting", "testing", "linear probe"])
@pytest.mark.slow
def test_ctrl_c_gives_the_best_so_far(when):
    pressed = []

    def progress(stage, done, total):
        if stage.startswith(when) and not pressed:
            pressed.append(stage)
            raise KeyboardInterrupt

    tuning = mk.tune(*DATA, **QUICK, progress=progress)
    assert tuning.notes[0].startswith("Interrupted")
    assert tuning.probe is None
    assert (tuning.winner.projection.method is None) == when.startswith("distances")
    assert f"on {tuning.leaderboard[0].rows} training rows" in tuning.verdict
    assert (tuning.model.predict(DATA[2]) == DATA[3]).mean() == tuning.winner.test_accuracy


@pytest.mark.parametrize(("when", "learned"), [("trying", False), ("learners: fold 2", True)])
def test_the_time_limit_stops_the_search(monkeypatch, when, learned):
    now = [0.0]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def progress(stage, done, total):
        now[0] += 100 * stage.startswith(when)

    tuning = mk.tune(*DATA, **QUICK, time_limit=10, progress=progress)
    assert "time limit" in tuning.notes[0]
    assert bool(tuning.winner.projection.method) == learned
    assert tuning.leaderboard[0].rows < 240
    assert tuning.probe is None
    assert tuning.winner.test_accuracy > 0.8 * learned


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_four_rows_still_give_a_model(labels):
    tuning = mk.tune(DATA[0][:4], labels, *DATA[2:], methods=["lda"])
    assert (tuning.model.predict(DATA[2]) == DATA[3]).mean() == tuning.winner.test_accuracy
    assert tuning.model.k <= 3


def test_the_probe_is_scikit_learns_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    rows, labels, queries, truth = naive.split()
    probe = mk.tune(rows, labels, queries, truth, metrics=["euclidean"], norms=["none"], methods=()).probe
    mean = rows.mean(axis=0)
    length = np.sqrt(rows.var(axis=0).sum())
    expected = LogisticRegression(C=probe.strength, tol=1e-8).fit((rows - mean) / length, labels)
    np.testing.assert_array_equal(probe.test.predictions, expected.predict((queries - mean) / length))


@pytest.mark.slow
def test_a_metric_keeps_its_setting_and_a_users_distance_runs():
    rows, labels = naive.blobs(200, gap=3)
    rows[:, 2:] *= 30
    root = mk.distance(lambda total, a, b: total + abs(a - b) ** 0.25)
    for metric in (mk.Metric("minkowski", p=0.5), root):
        tuning = mk.tune(rows, labels, metrics=[metric], norms=["none"], methods=(), cv=2, k_max=9, probe=False)
        assert tuning.model.metric == metric


@pytest.mark.slow
def test_a_trained_learner_wins_where_only_learning_helps():
    tuning = mk.tune(*DATA, pipelines=[mk.Pipeline(mk.Learner("nca", norm="zscore"))], cv=2, probe=False)
    assert tuning.model.projection.method == "nca"
    assert tuning.winner.test_accuracy > tuning.baseline.test_accuracy + 0.15


def test_a_bug_in_a_candidate_is_not_taken_for_a_refusal():
    class Broken(mk.Transform):
        def apply(self, block):
            return block + "text"

    with pytest.raises(TypeError):
        mk.tune(*DATA, pipelines=[mk.Pipeline(Broken())])


@pytest.mark.parametrize("trials", range(8, 28, 3))
@pytest.mark.slow
def test_a_stopped_race_leaves_no_finished_candidate_clearly_above_the_winner(monkeypatch, trials):
    rows, labels = naive.blobs(300, features=8, gap=2)
    rows[:, 2:] *= 3
    started = []
    monkeypatch.setattr(time, "time", lambda: 100.0 * (len(started) > trials))

    def progress(stage, done, total):
        if stage.startswith(("distances", "learners")):
            started.append(stage)

    tuning = mk.tune(rows, labels, **QUICK, time_limit=10, progress=progress, probe=False)
    winner, *others = tuning.leaderboard
    for row in others:
        if row.status == "finished":
            # One paired standard error is at most this, where every row differs.
            assert row.gap <= min(winner.rows, row.rows) ** -0.5
            assert row.rows > winner.rows or row.gap == pytest.approx(row.validation - winner.validation)


def test_rows_on_a_gpu_are_tuned_as_those_on_the_host(tuning):
    from numba import cuda

    assert choices(mk.tune(cuda.to_device(DATA[0]), DATA[1], **QUICK, backend="cpu", probe=False)) == choices(tuning)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["svm"]}, "unknown method"),
        ({"metrics": ["levenshtein"]}, "unknown metric"),
        ({"cv": "loo"}, "number of folds"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"time_limit": 0}, "above 0"),
        ({"k_max": 240}, "lower `k_max`"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        mk.tune(*DATA, **options)


@pytest.mark.slow
def test_a_dask_cluster_makes_the_same_choices(tuning, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:
        places, predict = set(), trial.Record
        monkeypatch.setattr(trial, "Record", lambda *args: places.add(distributed.get_worker().name) or predict(*args))
        spread = mk.tune(*DATA, **QUICK, scheduler=cluster.scheduler_address)
    assert places == {0, 1}
    assert choices(spread) == choices(tuning)
    assert spread.winner.accuracy.tolist() == tuning.winner.accuracy.tolist()


def test_the_folds_calibrate_a_learner_that_holds_few_rows_out():
    random = np.random.default_rng(0)
    labels = np.arange(90) % 3
    rows = np.c_[labels + 0.2 * random.normal(size=90), random.normal(size=(90, 2))] @ random.normal(size=(3, 3))
    found = mk.tune(rows, labels, pipelines=mk.Pipeline(mk.Learner("lda")), probe=False)
    assert found.winner.fitted.method == "lda" and found.model.calibration.source.startswith("90 references")


def test_a_transform_without_a_hash_is_refused_with_a_remedy():
    @dataclass
    class Unhashable(mk.Transform):
        power: int = 1

    with pytest.raises(TypeError, match="frozen=True, eq=False"):
        mk.tune(*DATA, pipelines=mk.Pipeline(Unhashable()))
