"""Rows that belong together stay together wherever a chain or a model meets them later."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, TimeSeriesSplit

import metricknn as mk

CENTRES = np.random.default_rng(0).normal(size=(240, 40))
COINS = np.random.default_rng(1).integers(3, size=240)
KNOWN = np.repeat(np.arange(40), 4)
NEW = np.arange(40, 240)


def visits(patients, seed):
    """Rows that lie close within each patient, whose label says nothing of any other patient's."""
    return CENTRES[patients] + np.random.default_rng(seed).normal(0, 0.1, (len(patients), 40))


ROWS, LATER, LABELS = visits(KNOWN, 2), visits(KNOWN, 3), COINS[KNOWN]


def coverage(model):
    return model.assess(visits(NEW, 4)).sets[np.arange(len(NEW)), COINS[NEW]].mean()


def frame(rows, first=0):
    table = pd.DataFrame(rows).add_prefix("f")
    return table.assign(patient=[f"p{one}" for one in KNOWN], sku=[f"v{first + row}" for row in range(len(rows))])


@pytest.fixture(scope="module")
def projection(tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / "projection.npz"
    mk.learn(ROWS, LABELS, "lda", groups=KNOWN, holdout=0, ridge=0.01).save(path)
    return mk.load(path)


@pytest.mark.parametrize("names", [KNOWN, KNOWN.astype(str), KNOWN.astype(float)])
@pytest.mark.filterwarnings("ignore:.*if they are unrelated")
def test_new_rows_of_groups_that_were_learned_from_judge_nothing(projection, names):
    for verb in (mk.evaluate_pairs, mk.evaluate_retrieval):
        with pytest.raises(ValueError, match=r"160 of the 160 .* or from their groups"):
            verb(LATER, labels=LABELS, groups=names, projection=projection)
    with pytest.warns(UserWarning, match="no test score"):
        assert mk.evaluate(LATER, LABELS, groups=names, projection=projection, k=3).test_accuracy is None
    others = visits(NEW, 4), COINS[NEW]
    with pytest.raises(ValueError, match="groups that the metric was learned from"):
        mk.evaluate(*others, LATER, LABELS, query_groups=names, projection=projection, k=3)
    with pytest.raises(ValueError, match="or from their groups"):
        mk.Pipeline(projection, k=3).fit(*others).calibrate(LATER, LABELS, groups=names)


def test_references_that_were_learned_from_give_their_groups_away():
    projection = mk.learn(ROWS, LABELS, "lda", holdout=0)
    sides = {"labels": LABELS, "query_labels": LABELS, "groups": KNOWN, "query_groups": KNOWN}
    with pytest.raises(ValueError, match="or from their groups"):
        mk.evaluate_retrieval(ROWS, LATER, **sides, projection=projection)
    with pytest.raises(ValueError, match="or from their groups"):
        mk.Pipeline(projection, k=3).fit(ROWS, LABELS, groups=KNOWN).calibrate(LATER, LABELS, groups=KNOWN)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("verb", [mk.evaluate_pairs, mk.evaluate_retrieval])
@pytest.mark.slow
def test_other_groups_and_the_same_cameras_may_judge(projection, verb):
    assert len(verb(visits(KNOWN + 40, 5), labels=LABELS, groups=KNOWN + 40, projection=projection).scored) == 160
    rows = visits(KNOWN + 40, 5)
    for cameras in (np.arange(160) % 4, np.arange(160) % 10):
        sides = {"labels": KNOWN, "groups": cameras}
        assert len(verb(rows, **sides, projection=mk.learn(ROWS, KNOWN, "lda", holdout=0)).scored) == 160
        learned = mk.learn(ROWS, KNOWN, "lda", groups=cameras, holdout=0)
        with pytest.warns(UserWarning, match="pass for cameras"):
            assert len(verb(rows, **sides, projection=learned).scored) == 160


@pytest.mark.parametrize("count", [160, 120])
def test_fresh_rows_take_groups_of_their_own(count):
    model = mk.Pipeline(k=3).fit(ROWS, LABELS, groups=KNOWN)
    calibrated = model.calibrate(LATER[::-1][:count], LABELS[::-1][:count], groups=KNOWN[::-1][:count])
    assert coverage(calibrated) > 0.85
    assert calibrated.data.groups is model.data.groups


def test_beside_fresh_rows_the_references_may_still_be_given_groups():
    model = mk.Pipeline(k=3).fit(ROWS, LABELS).calibrate(visits(NEW, 5), COINS[NEW], groups=KNOWN)
    assert model.data.groups.values.tolist() == KNOWN.tolist()


def test_a_frames_columns_of_ids_and_groups_are_read_as_a_files_are(tmp_path):
    frame(ROWS).assign(label=LABELS).to_csv(tmp_path / "a.csv", index=False)
    training = mk.load_dataset(tmp_path / "a.csv", groups="patient", id_column="sku", test_size=0).training
    model = mk.Pipeline(k=3).fit(training)
    grown = model.add(frame(LATER, 160), LABELS)
    assert grown.reference_ids[-1] == "v319"
    assert grown.data.groups.values.tolist() == 2 * frame(ROWS).patient.tolist()
    with pytest.raises(ValueError, match="already has"):
        model.add(frame(ROWS), LABELS)
    with pytest.warns(UserWarning, match="the new rows have none"):
        model.add(LATER, LABELS)


def test_groups_that_were_given_as_a_column_are_found_in_later_frames():
    table = frame(ROWS)
    model = mk.Pipeline(k=3).fit(table.iloc[:, :40], LABELS, groups=table.patient)
    assert coverage(model.calibrate(frame(LATER), LABELS)) > 0.85


def test_copies_among_fresh_rows_count_once():
    numbers = np.repeat(NEW[:30], 5)
    model = mk.Pipeline(k=3).fit(ROWS, LABELS).calibrate(CENTRES[numbers], COINS[numbers])
    assert model.calibration.source == "30 fresh rows"


@pytest.mark.filterwarnings("ignore:nearly all of the queries")
def test_a_model_remembers_the_folds_of_a_splitter(tmp_path):
    mk.evaluate(ROWS, LABELS, k=3, cv=PredefinedSplit(KNOWN % 3)).model.save(tmp_path / "model.npz")
    model = mk.load(tmp_path / "model.npz").remove([0, 1]).add(CENTRES[40:42], COINS[40:42])
    assert coverage(model.calibrate()) > 0.85
    shuffled = mk.evaluate(np.r_[ROWS, ROWS], np.r_[LABELS, LABELS], k=3, cv=StratifiedKFold(3, shuffle=True))
    assert shuffled.model.calibrate().calibration.source.startswith("320 references")


@pytest.mark.slow
def test_a_metric_that_learned_from_every_fold_of_a_splitter_needs_fresh_rows():
    pipeline = mk.Pipeline(mk.Learner("lda"), k=3)
    with pytest.raises(ValueError, match=r"fold of a splitter.*fresh labelled rows"):
        mk.evaluate(ROWS, LABELS, pipeline=pipeline, cv=PredefinedSplit(KNOWN % 2)).model.calibrate()


def test_the_latest_folds_in_time_come_first():
    """`tune` runs only the first folds of a large set."""
    scored = mk.evaluate(ROWS, LABELS, k=1, cv=TimeSeriesSplit(3), copies=False).scored
    np.testing.assert_array_equal(scored[:40], ROWS[120:])


def test_new_groups_are_not_taken_for_another_encoders():
    model = mk.Pipeline(k=3).fit(ROWS, LABELS, groups=KNOWN)
    with warnings.catch_warnings(action="error"):
        model.predict(visits(NEW, 4))


@pytest.mark.slow
def test_copies_that_come_by_chance_meet_as_new_rows_will_meet_them():
    random = np.random.default_rng(0)
    rows = random.integers(4, size=(500, 4))
    labels = random.integers(2, size=(4, 4, 4, 4))[*rows.T]
    assert mk.evaluate(rows, labels, cv="loo").validation.curve[0] > 0.85
    assert mk.Pipeline(k=3).fit(rows, labels).calibrate().assess(rows).confidence.mean() > 0.85
    twice = np.tile(rows[:300], (2, 1)), np.tile(random.integers(2, size=300), 2)
    assert mk.evaluate(*twice, k=1).test_accuracy < 0.6


def test_records_keep_their_names_and_groups():
    table = frame(ROWS)
    model = mk.Pipeline(k=3).fit(table.iloc[:, :40].to_dict("records"), LABELS, groups=table.patient)
    assert model.feature_names[0] == "f0"
    assert model.add(frame(LATER).to_dict("records")[:1], LABELS[:1]).data.groups.values[-1] == "p0"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:nearly all of the queries")
def test_a_tuned_model_remembers_the_folds_of_a_splitter():
    tuning = mk.tune(ROWS, LABELS, pipelines=[mk.Pipeline(k=3)], cv=PredefinedSplit(KNOWN % 3), probe=False, k_max=3)
    assert coverage(tuning.model.calibrate()) > 0.85


def test_the_groups_of_files_that_were_loaded_apart_keep_their_names(tmp_path):
    table = frame(ROWS).assign(label=LABELS).drop(columns="sku")
    for name, part in {"a": table[:80], "b": table[80:], "c": table[:80][::-1]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    a, b, c = (mk.load_dataset(tmp_path / f"{name}.csv", groups="patient", test_size=0) for name in "abc")
    assert c.groups[0] == "p19"
    learned = mk.learn(a.references, a.labels, "lda", groups=a.groups, holdout=0)
    sides = {"groups": a.groups, "query_groups": b.groups, "projection": learned}
    assert len(mk.evaluate(a.references, a.labels, b.references, b.labels, k=3, **sides).scored) == 80


def test_groups_may_be_numbered_anew_beside_the_rows_that_were_learned_from(projection):
    sides = {"groups": KNOWN + 200, "projection": projection, "k": 3}
    assert mk.evaluate(ROWS, LABELS, visits(NEW, 4), COINS[NEW], query_groups=NEW - 40, **sides).test_accuracy < 0.45
    with pytest.raises(ValueError, match="groups that the metric was learned from"):
        mk.evaluate(ROWS, LABELS, LATER, LABELS, query_groups=KNOWN + 200, **sides)


def test_groups_that_are_known_only_by_name_are_not_left_out_in_silence(projection):
    model = mk.Pipeline(projection, k=3).fit(visits(NEW, 4), COINS[NEW], groups=NEW - 40)
    with pytest.warns(UserWarning, match="40 of the 200 rows .* if they are unrelated"):
        model.calibrate()


@pytest.mark.filterwarnings("ignore:.*if they are unrelated")
def test_groups_that_hold_few_of_many_classes_are_no_cameras():
    patients = KNOWN // 2
    labels = np.random.default_rng(0).integers(60, size=40)[KNOWN]
    learned = mk.learn(visits(patients, 2), labels, "lda", groups=patients, holdout=0)
    with pytest.raises(ValueError, match="or from their groups"):
        mk.evaluate_pairs(visits(patients, 3), labels, groups=patients, projection=learned)


def test_a_frames_labels_are_not_its_groups():
    table = frame(ROWS).assign(label=LABELS)
    queries = frame(LATER).assign(label=LABELS)
    assert mk.evaluate(table.iloc[:, :40], LABELS, queries, LABELS, groups=table.label, k=1).test_accuracy == 1


def test_a_gap_in_a_frames_groups_is_refused_but_an_empty_column_is_none():
    table = frame(ROWS)
    model = mk.Pipeline(k=3).fit(table.iloc[:, :40], LABELS, groups=table.patient)
    later = frame(LATER)
    with pytest.raises(ValueError, match="'patient' of groups has no value at row 1"):
        model.add(later.assign(patient=later.patient.drop(1)), LABELS)
    with pytest.warns(UserWarning, match="the new rows have none"):
        model.add(later.assign(patient=np.nan), LABELS)


def test_groups_of_any_type_are_saved_and_still_match(tmp_path):
    months = pd.period_range("2020-01", periods=40, freq="M")[KNOWN]
    mk.Pipeline(k=3).fit(ROWS, LABELS, groups=months).save(tmp_path / "model.npz")
    grown = mk.load(tmp_path / "model.npz").add(LATER, LABELS, groups=months)
    assert grown.data.groups.codes.tolist() == 2 * KNOWN.tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_equal_rows_meet_in_a_table_of_noisy_patterns():
    random = np.random.default_rng(0)
    labels = random.integers(8, size=400)
    rows = (labels[:, None] >> np.arange(6) % 3 & 1) ^ (random.random((400, 6)) < 0.1)
    gaps = np.abs(rows[:, None] - rows).sum(axis=2) + 9 * np.eye(400)
    assert mk.evaluate(rows, labels, k=1).test_accuracy == pytest.approx(np.mean(labels[gaps.argmin(axis=1)] == labels))


@pytest.mark.slow
def test_oversampled_rows_of_a_discrete_table_do_not_calibrate_themselves():
    random = np.random.default_rng(0)
    rows, labels = random.integers(4, size=(3000, 4)), random.integers(10, size=3000)
    drawn = np.r_[:1000, random.integers(1000, size=150)]
    with pytest.warns(UserWarning, match="by chance or by copying"):
        model = mk.evaluate(rows[drawn], labels[drawn], cv="loo", k_max=30).calibrated_model
    assert model.assess(rows[1000:]).confidence.mean() < 0.13


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*by chance or by copying")
@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize(("count", "copied", "skewed"), [(300, 30, False), (1000, 1000, False), (1000, 400, True)])
def test_copies_that_hide_among_those_of_chance_let_no_random_labels_beat_it(classes, count, copied, skewed):
    scores = []
    for random in map(np.random.default_rng, range(4)):
        rows = random.random((count, 20)) < 0.08 if skewed else random.integers(4, size=(count, 4))
        labels = random.integers(classes, size=count)
        scores.append(mk.evaluate(np.r_[rows, rows[:copied]], np.r_[labels, labels[:copied]], k=1).test_accuracy)
    assert np.mean(scores) < 1 / classes + 0.03
    assert max(scores) < 1 / classes + 0.08
