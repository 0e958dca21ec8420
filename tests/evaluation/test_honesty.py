"""No row judges a chain that has read its target, and rows that belong together stay together."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import naive_evaluation as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier

import metricknn as mk
from metricknn.data.time_order import TimeOrder

ROWS, LABELS, QUERIES, TRUTH = DATA = naive.split()
NOISE = np.random.default_rng(0).normal(size=(200, 150))
COINS = np.random.default_rng(1).integers(2, size=200)


@dataclass(frozen=True, eq=False)
class Pick(mk.Transform):
    keep: np.ndarray | None = None

    def fitted_to(self, training):
        rows, codes = np.asarray(training.rows), training.labels.codes
        return Pick(np.argsort(-np.abs(rows[codes == 0].mean(0) - rows[codes == 1].mean(0)))[:20])

    def width(self, features):
        return 20

    def apply(self, block):
        return block[:, self.keep]


def test_a_transform_that_reads_labels_is_fitted_anew_for_each_fold():
    wide = np.random.default_rng(0).normal(size=(100, 2000))
    result = mk.evaluate(wide, COINS[:100], pipeline=mk.Pipeline(Pick(), k=5))
    assert result.test_accuracy < 0.68
    with pytest.raises(ValueError, match="fresh labelled rows"):
        result.model.calibrate()


def test_tune_neither_shares_such_a_transform_nor_gives_it_to_the_probe(monkeypatch):
    monkeypatch.setitem(mk.TRANSFORMS, "pick", Pick)
    wide = np.random.default_rng(0).normal(size=(420, 800))
    labels = np.arange(420) % 2
    wide[:, 0] += labels  # so that picking columns wins, and the learners start from it
    tuning = mk.tune(wide, labels, norms=["pick"], metrics=["euclidean"], methods=["whiten"], cv=2)
    assert max(row.validation for row in tuning.leaderboard if row.rows) < 0.72
    assert tuning.probe.validation.hits.mean() < 0.72


@pytest.mark.parametrize("holdout", [0, 0.2])
@pytest.mark.parametrize("copies", [1, 2])
def test_rows_that_were_learned_from_give_no_test_score(holdout, copies):
    rows, labels = np.repeat(NOISE, copies, axis=0), np.repeat(COINS, copies)
    projection = mk.learn(rows, labels, "lda", holdout=holdout, ridge=0.001)
    cut = 120 * copies
    with pytest.raises(ValueError, match=f"learned from {80 * copies} of the {80 * copies} test rows"):
        mk.evaluate(rows[:cut], labels[:cut], rows[cut:], labels[cut:], projection=projection, k=3)


def test_a_projection_knows_its_rows_behind_other_steps():
    first = mk.Pipeline("sqrt", k=1).fit(NOISE, COINS).projection
    second = mk.learn(first.transform(NOISE), COINS, "lda", holdout=0, ridge=0.001)
    with pytest.raises(ValueError, match="learned from 80 of"):
        mk.evaluate(NOISE[:120], COINS[:120], NOISE[120:], COINS[120:], pipeline=mk.Pipeline([first, second], k=3))


def test_a_projection_from_other_rows_is_validated_and_tuned_like_any_step():
    projection = mk.learn(QUERIES, TRUTH, "lda")
    result = mk.evaluate(ROWS, LABELS, projection=projection, cv="loo")
    assert result.validation.name == "leave-one-out"
    assert_array_equal(result.validation.curve, mk.evaluate(projection.transform(ROWS), LABELS).accuracy)
    tuning = mk.tune(ROWS, LABELS, pipelines=[mk.Pipeline(projection)], probe=False)
    assert all(row.rows for row in tuning.leaderboard)


def test_rows_that_no_pair_names_may_be_test_rows():
    pairs = np.array([np.flatnonzero(code == LABELS)[:20].reshape(-1, 2) for code in range(3)]).reshape(-1, 2)
    projection = mk.learn(np.r_[ROWS, QUERIES], method="rca", pairs=pairs)
    assert mk.evaluate(*DATA, projection=projection, k=3).test_accuracy > 0.5


def test_test_rows_of_a_discrete_table_may_equal_rows_that_were_learned_from():
    rows = np.random.default_rng(0).integers(3, size=(400, 4)).astype(float)
    labels = rows[:, 0] > 0
    projection = mk.learn(rows[:300], labels[:300], "lda")
    result = mk.evaluate(rows[:30], labels[:30], rows[300:], labels[300:], projection=projection, k=1)
    assert result.test_accuracy == 1


def test_rows_that_were_learned_from_and_removed_are_not_fresh(tmp_path):
    model = mk.Pipeline(mk.Learner("lda", holdout=0), k=3).fit(NOISE, COINS).remove(range(100))
    model.save(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="has learned from them"):
        mk.load(tmp_path / "model.npz").calibrate(NOISE[:100], COINS[:100])


def test_an_audit_does_without_a_metric_that_was_learned_from_its_labels():
    projection = mk.learn(NOISE, COINS, "lda", norm="l2", holdout=0, ridge=0.001)
    with pytest.warns(UserWarning, match="hides their mistakes"):
        found = mk.audit(NOISE, COINS, projection=projection)
    assert_array_equal(found.suspicion, mk.audit(NOISE, COINS, norm="l2").suspicion)


def test_learning_seldom_seems_to_help_among_groups_with_random_labels():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    helped = 0
    for _ in range(20):
        rows = random.normal(size=(40, 8))[groups] + 0.1 * random.normal(size=(400, 8))
        notes = mk.learn(rows, random.integers(2, size=40)[groups], "lda", groups=groups).notes
        helped += notes[-1].startswith("Learning helped")
    assert helped <= 2


@pytest.mark.parametrize(("copies", "features"), [(2, 5), (11, 5), (40, 2), (11, 1)])
@pytest.mark.slow
def test_copies_never_vouch_for_each_other(copies, features):
    rows, labels = np.tile(NOISE[:100, :features], (copies, 1)), np.tile(COINS[:100], copies)
    assert mk.evaluate(rows, labels, k=1).test_accuracy < 0.7
    model = mk.Pipeline(k=3).fit(rows, labels).calibrate()
    assert model.assess(NOISE[100:, :features]).confidence.mean() < 0.7
    assert np.mean(mk.audit(rows, labels).suggested == labels) < 0.7


def test_a_model_remembers_its_groups_through_files_and_updates(tmp_path):
    patients = np.arange(400) // 10
    rows = NOISE[patients, :5] + 0.02 * np.random.default_rng(0).normal(size=(400, 5))
    model = mk.Pipeline(k=3).fit(rows[::2], COINS[patients[::2]], groups=patients[::2])
    model.add(rows[1::2], COINS[patients[1::2]], groups=patients[1::2]).remove([0]).save(tmp_path / "model.npz")
    calibrated = mk.load(tmp_path / "model.npz").calibrate()
    assert "leave-one-group-out" in calibrated.calibration.source
    assert calibrated.assess(NOISE[100:, :5]).confidence.mean() < 0.7


def test_a_test_row_never_meets_its_own_group():
    names = np.array([f"patient {row}" for row in range(200)])
    queries = NOISE[::-1, :5] + 0.01
    result = mk.evaluate(
        NOISE[:, :5], COINS, queries, COINS[::-1], k=1, groups=names, query_groups=names[::-1], copies=False
    )
    distances = np.linalg.norm(queries[:, None] - NOISE[:, :5], axis=2) + 1e9 * (names[::-1, None] == names)
    assert result.test_accuracy == np.mean(COINS[distances.argmin(axis=1)] == COINS[::-1])


@pytest.mark.parametrize("splitter", [KFold(4), KFold(3, shuffle=True, random_state=0), GroupKFold(3)])
def test_a_splitter_gives_scikit_learns_own_validation(splitter):
    groups = np.arange(120) // 4 if isinstance(splitter, GroupKFold) else None
    curve = mk.evaluate(*DATA, cv=splitter, groups=groups, ties="lowest", k_max=5).validation.curve
    for k in (1, 4):
        expected = cross_val_predict(KNeighborsClassifier(k), ROWS, LABELS, cv=splitter, groups=groups)
        assert curve[k - 1] == np.mean(expected == LABELS)


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(4), TimeOrder(np.arange(300) // 2, 4)])
def test_in_time_order_no_later_row_teaches(splitter):
    """The label drifts with time, which is a feature. Only a row's future can tell its label."""
    rows = np.arange(300.0)[:, None] + 0.1 * np.random.default_rng(0).random((300, 1))
    labels = np.arange(300) // 10 % 2
    assert mk.evaluate(rows, labels, cv="loo", k_max=3).validation.curve.max() > 0.85
    assert mk.evaluate(rows, labels, cv=splitter, k_max=3).validation.curve.max() < 0.6
    assert mk.evaluate(rows, labels, cv=splitter, k=1).test_accuracy < 0.6
    assert mk.tune(rows, labels, cv=splitter, methods=(), probe=False, k_max=3).winner.validation_score < 0.6


def test_rows_of_one_moment_stay_on_one_side():
    times = np.random.default_rng(0).integers(12, size=100)
    for earlier, later in [*TimeOrder(times, 3).split(), TimeOrder(times).hold_out(0.3)]:
        assert times[earlier].max() < times[later].min()
    with pytest.raises(ValueError, match="same time"):
        TimeOrder(np.zeros(9)).hold_out(0.3)


def test_results_compare_whatever_the_order_of_their_rows_and_classes():
    first = mk.evaluate(*DATA, k=1)
    expected = mk.compare(first, mk.evaluate(*DATA, k=9))
    order = np.random.default_rng(0).permutation(len(TRUTH))
    start = np.flatnonzero(LABELS[0] != LABELS)[0]
    turned = np.roll(np.arange(120), -start)
    shuffled = mk.evaluate(ROWS[turned], LABELS[turned], QUERIES[order], TRUTH[order], k=9)
    assert mk.compare(first, shuffled) == expected


def test_results_on_other_rows_with_the_same_labels_are_refused():
    by_class = np.argsort(TRUTH, kind="stable")
    queries, truth = QUERIES[by_class], TRUTH[by_class]
    other = queries.copy()
    other[truth == 0] = np.roll(queries[truth == 0], 1, axis=0)
    other[-1] += 1
    with pytest.raises(ValueError, match="different rows"):
        mk.compare(*(mk.evaluate(ROWS, LABELS, rows, truth, k=3) for rows in (queries, other)))


def test_a_projection_matches_columns_by_name_wherever_it_is_used():
    frame, queries = (pd.DataFrame(rows, columns=list("abcdef")) for rows in (ROWS, QUERIES))
    projection = mk.learn(frame, LABELS, "lda")
    turned = frame[frame.columns[::-1]]
    assert_array_equal(projection.transform(turned), projection.transform(frame))
    expected = mk.evaluate(frame, LABELS, queries, TRUTH, projection=projection, cv="loo")
    found = mk.evaluate(turned, LABELS, queries, TRUTH, projection=projection, cv="loo")
    assert_array_equal(found.accuracy, expected.accuracy)
    assert found.validation.name == expected.validation.name
    with pytest.raises(ValueError, match="in another order"):
        mk.Pipeline(["sqrt", projection], k=1).fit(turned, LABELS)


def test_several_outputs_are_matched_by_name():
    values, truth = (pd.DataFrame({"crop": rows[:, 0], "straw": 9 * rows[:, 1]}) for rows in (ROWS, QUERIES))
    expected = mk.evaluate(ROWS, values, QUERIES, truth, task="regression", k=3)
    assert (
        mk.evaluate(ROWS, values, QUERIES, truth[["straw", "crop"]], task="regression", k=3).scores == expected.scores
    )


def test_mlkr_learns_classes_whatever_their_names_and_order():
    names = np.array(["ash", "birch", "cedar"])
    pipeline = mk.Pipeline(mk.Learner("mlkr", epochs=3), k=3)
    expected = mk.learn(ROWS, np.eye(3)[mk.Pipeline(k=1).fit(ROWS, LABELS).data.task.codes], "mlkr", epochs=3).matrix
    assert_allclose(pipeline.fit(ROWS, names[LABELS]).projection.matrix, expected)
    assert_allclose(mk.learn(ROWS, names[::-1][LABELS], "mlkr", epochs=3).matrix, expected)


def test_steps_after_a_learner_show_in_its_name_and_outlast_saving(tmp_path):
    model = mk.Pipeline(["zscore", mk.Learner("lda", norm="none"), mk.PCA(1)], k=5).fit(ROWS, LABELS)
    replace(model, k=3).save(tmp_path / "model.npz")
    assert model.pipeline.name == mk.load(tmp_path / "model.npz").pipeline.name == "lda, norm zscore, then PCA 1"
    assert model.projection.matrix.shape == (2, 6)


def test_a_row_that_a_splitter_judges_many_times_is_one_observation():
    random = np.random.default_rng(0)
    rows = random.normal(size=(400, 4))
    labels = rows[:, 0] + random.normal(size=400) > 0
    once, often = (mk.evaluate(rows, labels, k=9, cv=cv) for cv in (KFold(5), RepeatedKFold(random_state=0)))
    widths = [result.scores["accuracy"].high - result.scores["accuracy"].low for result in (once, often)]
    assert widths[1] > 0.8 * widths[0]
    assert "cross-validated accuracy" in once.verdict


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("taught", "scored"), [("f8", "f4"), ("f4", "f8")])
def test_a_cast_does_not_hide_the_rows_that_were_learned_from(taught, scored, form, tmp_path):
    projection = mk.learn(NOISE.astype(taught), COINS, "lda", holdout=0, ridge=0.001)
    mk.Pipeline(projection, k=3).fit(NOISE[:120].astype(taught), COINS[:120]).save(tmp_path / "model.npz")
    model, rows = mk.load(tmp_path / "model.npz"), form(NOISE.astype(scored))
    with pytest.raises(ValueError, match="learned from 80 of the 80 test rows"):
        mk.evaluate(rows[:120], COINS[:120], rows[120:], COINS[120:], pipeline=model.pipeline)
    with pytest.raises(ValueError, match="own references"):
        mk.Pipeline(k=3).fit(NOISE.astype(taught), COINS).calibrate(rows, COINS)


@pytest.mark.parametrize("change", [lambda rows: rows + 1e9, lambda rows: rows * 1e45])
def test_new_rows_that_float32_cannot_tell_from_old_ones_are_still_new(change):
    rows, queries = change(np.abs(ROWS)), change(np.abs(QUERIES))
    model = mk.Pipeline(k=3).fit(rows, LABELS).calibrate(queries, TRUTH)
    assert model.calibration.source == f"{len(TRUTH)} fresh rows"


def test_a_step_in_front_does_not_hide_the_rows_that_were_learned_from():
    pipeline = mk.Pipeline(["l2", mk.learn(NOISE, COINS, "lda", holdout=0, ridge=0.001)], k=3)
    with pytest.raises(ValueError, match="learned from 80 of the 80 test rows"):
        mk.evaluate(NOISE[:120], COINS[:120], NOISE[120:], COINS[120:], pipeline=pipeline)


def test_test_rows_cannot_judge_a_metric_that_was_learned_from_their_groups():
    groups = np.arange(200) // 5
    rows, labels = NOISE[groups, :60] + 0.05 * NOISE[:, 60:120], COINS[groups]
    data, shared = (rows[::2], labels[::2], rows[1::2], labels[1::2]), groups[::2]
    pipeline = mk.Pipeline(mk.Learner("lda", holdout=0, ridge=0.01), k=1)
    with pytest.raises(ValueError, match="groups that the metric was learned from"):
        mk.evaluate(*data, pipeline=pipeline, groups=shared, query_groups=groups[1::2])
    tuning = mk.tune(*data, metrics=["euclidean"], norms=["none"], groups=shared, query_groups=groups[1::2])
    assert tuning.probe is None
    assert not any(row.candidate.method for row in tuning.leaderboard)
    assert "share groups" in tuning.notes[0]


def test_a_splitter_cannot_hold_classes_out():
    with pytest.raises(ValueError, match="makes its own folds"):
        mk.tune(NOISE, np.arange(200) % 8, cv=KFold(3), validate="classes")


def test_the_curve_of_r2_is_of_the_rows_that_were_judged():
    drifting = ROWS[:, 0] + np.arange(len(ROWS)) / 10
    result = mk.evaluate(ROWS, drifting, task="regression", cv=TimeSeriesSplit(2), k=3)
    assert result.curve[3 - 1] == pytest.approx(r2_score(result.outcome.truth, result.outcome.predictions))


def test_an_estimator_is_not_scored_on_rows_whose_labels_its_norm_has_read(monkeypatch):
    monkeypatch.setitem(mk.TRANSFORMS, "pick", Pick)
    with pytest.raises(ValueError, match="cannot judge it"):
        mk.KNNClassifier(norm="pick").fit(NOISE, COINS).score(None, COINS)


def test_a_deep_curve_does_not_let_copies_vouch_for_each_other():
    rows, labels = np.tile(NOISE[:50], (2, 1)), np.tile(COINS[:50], 2)
    with pytest.raises(ValueError, match="only 98 other references"):
        mk.evaluate(rows, labels, k=1, k_max=99)
    assert mk.evaluate(rows, labels, k=1, k_max=98).test_accuracy < 0.7


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "apart", [lambda one: one.steps, lambda one: ["l2", one.linear], lambda one: mk.Projection(one.schema, one.steps)]
)
def test_steps_that_are_taken_out_of_a_projection_still_know_their_rows(apart, saved, tmp_path):
    projection = mk.learn(NOISE, COINS, "lda", norm="l2", holdout=0, ridge=0.001)
    if saved:
        mk.Pipeline(projection, k=3).fit(NOISE, COINS).save(tmp_path / "model.npz")
        projection = mk.load(tmp_path / "model.npz").projection
    pipeline = mk.Pipeline(apart(projection), k=3)
    with pytest.raises(ValueError, match="learned from 80 of"):
        mk.evaluate(NOISE[:120], COINS[:120], NOISE[120:], COINS[120:], pipeline=pipeline)
    with pytest.warns(UserWarning, match="cannot judge it"):
        assert mk.evaluate(NOISE, COINS, pipeline=pipeline).test_accuracy is None
    with pytest.raises(ValueError, match="learned already"):
        mk.tune(NOISE, COINS, pipelines=[pipeline])
    assert mk.evaluate(NOISE[:, ::-1], COINS, pipeline=pipeline).test_accuracy is not None


@pytest.mark.parametrize("taught", ["f8", "f4"])
def test_a_cast_to_float16_hides_no_row_that_was_read(taught):
    rows = NOISE.astype(taught)
    halves = rows.astype("f2")
    projection = mk.learn(rows, COINS, "lda", holdout=0, ridge=0.001)
    with pytest.raises(ValueError, match="learned from 80 of"):
        mk.evaluate(halves[:120], COINS[:120], halves[120:], COINS[120:], projection=projection, k=3)
    with pytest.raises(ValueError, match="own references"):
        mk.Pipeline(k=3).fit(rows, COINS).calibrate(halves, COINS)


@pytest.mark.parametrize(
    "altered",
    [NOISE.round(6), 3 * NOISE + 1, NOISE / np.linalg.norm(NOISE, axis=1, keepdims=True)],
    ids=["rounded", "scaled", "unit rows"],
)
def test_rounding_or_scaling_hides_no_row_that_was_read(altered):
    projection = mk.learn(NOISE, COINS, "lda", holdout=0, ridge=0.001)
    with pytest.raises(ValueError, match="learned from 80 of"):
        mk.evaluate(altered[:120], COINS[:120], altered[120:], COINS[120:], projection=projection, k=3)
    with pytest.warns(UserWarning, match="cannot judge it"):
        assert mk.evaluate(altered, COINS, projection=projection, k=3).test_accuracy is None


@pytest.mark.parametrize("spread", [0.001, 0.01, 0.03, 0.1])
def test_new_rows_of_tight_classes_are_not_taken_for_altered_ones(spread):
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 10
    rows = rng.normal(size=(10, 64))[labels] + spread * rng.normal(size=(600, 64))
    projection = mk.learn(rows[:200], labels[:200], "lda", holdout=0, ridge=0.001)
    result = mk.evaluate(rows[200:400], labels[200:400], rows[400:], labels[400:], projection=projection, k=3)
    assert result.test_accuracy == 1


def test_a_projection_that_is_given_as_a_norm_is_not_judged_by_its_rows():
    projection = mk.learn(NOISE, COINS, "lda", holdout=0, ridge=0.001)
    with pytest.raises(ValueError, match="learned already"):
        mk.tune(NOISE, COINS, norms=[projection], methods=())


def test_a_comparison_counts_by_groups_whichever_result_has_them():
    rows, labels, queries, truth = naive.split(200, gap=1)
    groups = np.arange(len(truth)) // 10
    baseline, grouped = (mk.evaluate(rows, labels, queries, truth, k=1, query_groups=one) for one in (None, groups))
    challenger = mk.evaluate(rows, labels, queries, truth, k=15, query_groups=groups)
    assert mk.compare(baseline, challenger) == mk.compare(grouped, challenger)


def test_a_learner_in_a_pipeline_holds_out_the_latest_rows(tmp_path):
    rows, labels, *_ = naive.split(300, gap=3)
    table = np.c_[rows[:, :2], np.arange(len(rows)), labels]
    np.savetxt(tmp_path / "days.csv", table, "%g", ",", header="a,b,day,label", comments="")
    training = mk.load_dataset(tmp_path / "days.csv", time_column="day", test_size=0).training
    model = mk.Pipeline(mk.Learner("lda"), k=3).fit(training)
    np.testing.assert_array_equal(model.projection.held_out, np.arange(len(rows))[-len(rows) // 5 :])
    assert model.calibrate().calibration.source.startswith(f"{len(rows) // 5} references")


@pytest.mark.parametrize("verb", [mk.evaluate, partial(mk.tune, metrics="euclidean", norms="none", methods=())])
def test_a_time_series_split_also_calibrates_in_time_order(verb):
    """Rows drift, and labels come in random runs. By leave-one-out, the sets would cover about two thirds."""
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(1200, 6)).cumsum(axis=0), np.repeat(rng.integers(2, size=45), 20)
    found = verb(rows[:900], labels, cv=TimeSeriesSplit(3), k_max=10)
    model = getattr(found, "calibrated_model", None) or found.model
    assert model.calibration.source == "180 references, the latest in time"
    assert model.assess(rows[900:]).sets.mean() > 0.85


def test_settings_with_nothing_to_act_on_are_refused():
    rows, labels, *_ = naive.split(50)
    with pytest.raises(ValueError, match="`retrieval` is measured on test rows"):
        mk.tune(rows, labels, retrieval=True)
    with pytest.raises(ValueError, match="`task` says how labels are read"):
        mk.learn(rows, method="rca", pairs=[[0, 1]], task="regression")


def sittings(count, rows_each, seed, width=6):
    """Rows that lie close within each sitting, whose label says nothing of any other sitting's."""
    random = np.random.default_rng(seed)
    sitting = np.repeat(np.arange(count), rows_each)
    rows = random.normal(size=(count, width))[sitting] + 0.05 * random.normal(size=(len(sitting), width))
    return rows, random.integers(3, size=count)[sitting], sitting


@pytest.mark.parametrize("learns", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("verb", ["evaluate", "tune"])
def test_the_folds_of_a_splitter_calibrate_the_model(verb, learns):
    rows, labels, sitting = sittings(40, 5, 0, 30)
    queries, truth, _ = sittings(200, 1, 1, 30)
    pipeline = mk.Pipeline(mk.Learner("lda") if learns else (), vote="uniform", k=3)
    cv = PredefinedSplit(sitting % 3)
    if verb == "tune":
        model = mk.tune(rows, labels, pipelines=[pipeline], cv=cv, probe=False, k_max=3).model
    else:
        model = mk.evaluate(rows, labels, pipeline=pipeline, cv=cv).calibrated_model
    assert model.calibration.source == "200 references in 3 folds of PredefinedSplit"
    assert model.assess(queries).sets[np.arange(200), truth].mean() > 0.85


def test_a_row_that_a_splitter_tests_again_counts_once():
    rows, labels, _ = sittings(40, 1, 0)
    cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    tuning = mk.tune(rows, labels, pipelines=[mk.Pipeline(k=3)], cv=cv, probe=False, k_max=3)
    assert tuning.winner.validation.name == "validation on 40 training rows"
    for model in (tuning.model, mk.evaluate(rows, labels, k=3, cv=cv).calibrated_model):
        assert model.calibration.source == "40 references in 4 folds of RepeatedKFold"


@dataclass(frozen=True, eq=False)
class SideBySide(mk.Transform):
    projections: tuple

    def width(self, features):
        return sum(projection.dim for projection in self.projections)

    def apply(self, block):
        return np.hstack([projection.transform(block) for projection in self.projections])


def test_a_transform_knows_the_rows_of_the_projections_that_it_holds():
    pipeline = mk.Pipeline(SideBySide((mk.learn(NOISE, COINS, "lda", holdout=0),)), k=3)
    with pytest.warns(UserWarning, match="there is no test score"):
        assert mk.evaluate(NOISE, COINS, pipeline=pipeline).test_accuracy is None
    with pytest.raises(ValueError, match="learned from 50 of the 50 test rows"):
        mk.evaluate(NOISE[50:], COINS[50:], NOISE[:50], COINS[:50], pipeline=pipeline)
    with pytest.raises(ValueError, match="fresh labelled rows"):
        pipeline.fit(NOISE, COINS).calibrate()


@pytest.mark.parametrize("verb", [mk.evaluate_retrieval, mk.evaluate_pairs])
def test_rows_that_would_find_their_own_copies_get_a_warning(verb):
    numbers = np.repeat(np.arange(30), 2)
    with pytest.warns(UserWarning, match="30 of the 60 rows are exact copies"):
        verb(NOISE[numbers], labels=COINS[numbers])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        verb(NOISE[numbers], labels=COINS[numbers], groups=numbers)


def test_a_projection_that_has_learned_from_later_rows_is_not_judged_by_earlier_ones():
    rows, labels, _ = sittings(40, 4, 0, 30)
    cv = TimeSeriesSplit(3)
    with pytest.warns(UserWarning, match="there is no test score"):
        result = mk.evaluate(rows, labels, projection=mk.learn(rows, labels, "lda"), k=3, cv=cv)
    assert result.test_accuracy is None
    early = mk.learn(rows[:80], labels[:80], "lda")
    assert len(mk.evaluate(rows, labels, projection=early, k=3, cv=cv).scored) == 80


def test_a_projection_that_has_learned_from_a_splitters_test_rows_gets_a_warning():
    rows, labels, sitting = sittings(40, 4, 0, 30)
    with pytest.warns(UserWarning, match="some of the rows that `cv` tests"):
        mk.evaluate(rows, labels, projection=mk.learn(rows, labels, "lda"), cv=PredefinedSplit(sitting % 3))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_roc_auc_of_the_ridge_vote_is_that_of_the_models_shares(class_weight):
    rows, labels = NOISE[:, :3], np.arange(200) % 7 // 2
    result = mk.evaluate(
        rows[:120],
        labels[:120],
        rows[120:],
        labels[120:],
        k=9,
        vote="ridge",
        class_weight=class_weight,
        score="roc-auc",
    )
    shares = result.model.predict_proba(rows[120:])
    assert result.test_score == pytest.approx(roc_auc_score(labels[120:], shares, multi_class="ovr"), abs=1e-12)


@pytest.mark.parametrize(("folds", "overlap"), [(1, 1.0), (3, 1.75)])
def test_folds_that_judge_only_some_rows_still_err_together(folds, overlap):
    cv = ShuffleSplit(folds, test_size=0.2, random_state=0)
    assert mk.evaluate(ROWS, LABELS, k=3, cv=cv).outcome.overlap == overlap


def test_test_rows_that_copy_each_other_get_a_warning():
    numbers = np.repeat(np.arange(10), 5)
    with pytest.warns(UserWarning, match="50 test rows hold only 10 distinct ones"):
        mk.evaluate(ROWS, LABELS, QUERIES[numbers], TRUTH[numbers], k=3)


def test_a_ranking_names_the_result_with_other_test_rows():
    first, other = (mk.evaluate(ROWS, LABELS, QUERIES[start:], TRUTH[start:], cv="loo") for start in (0, 1))
    with pytest.raises(ValueError, match="short has other test rows"):
        mk.Ranking({"whole": first, "short": other})
