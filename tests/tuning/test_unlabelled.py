"""Rows without labels, and the classes' names, as candidates of `tune`."""

import numpy as np
import pandas as pd
import pytest
from items import TEXTS, stand_in, write_settings
from naive_labelling import rings
from sklearn.model_selection import PredefinedSplit

import metricknn as mk
from metricknn.labelling.extra_rows import ExtraRows, class_names
from metricknn.labelling.graph import links_of

pytestmark = pytest.mark.filterwarnings("ignore:classes with fewer")
QUICK = {"metrics": "euclidean", "norms": "none", "methods": (), "probe": False, "cv": 3}
ROWS, LABELS = rings(500)
QUERIES, TRUTH = rings(200, seed=1)
FEW = 18


@pytest.fixture(scope="module")
def tuning():
    """Among the rows without labels are copies of the labelled rows, of some test rows and of each other."""
    unlabelled = np.r_[ROWS, QUERIES[:50], ROWS[-5:]]
    return mk.tune(ROWS[:FEW], LABELS[:FEW], QUERIES, TRUTH, unlabelled=unlabelled, **QUICK)


def test_spreading_wins_where_it_helps(tuning):
    assert tuning.leaderboard[0].candidate.extension == "spread labels"
    assert tuning.winner.test_accuracy > 0.98 > 0.9 > tuning.baseline.test_accuracy
    assert "With spread labels, it has 500 references" in tuning.verdict
    assert "no test score" in " ".join(tuning.notes)
    assert tuning.model.reference_ids[[0, FEW]].tolist() == [0, f"unlabelled {FEW}"]


def test_the_model_is_saved_and_never_calibrates_on_labels_that_it_made(tuning, tmp_path):
    tuning.model.save(tmp_path / "model.npz")
    model = mk.load(tmp_path / "model.npz")
    seen = model.assess(QUERIES, coverage=0.8)
    assert (seen.labels == tuning.model.predict(QUERIES)).all()
    assert model.calibration.source.startswith(f"{FEW} labelled references")
    assert np.mean(seen.familiarity < 0.1) == pytest.approx(0.1, abs=0.07)
    with pytest.raises(ValueError, match="fresh labelled rows"):
        model.calibrate()


def test_missing_labels_are_unlabelled_rows(tuning):
    labels = [*LABELS[:FEW], *[None, np.nan, ""] * 160, None, None]
    model = mk.tune(ROWS, labels, **QUICK).model
    assert model.classes.tolist() == ["inner", "outer"]
    assert model.reference_ids.tolist() == list(range(500))
    assert (model.predict(QUERIES) == tuning.model.predict(QUERIES)).all()


@pytest.mark.filterwarnings("ignore:the texts")
def test_raw_texts_and_whole_numbers_with_gaps():
    labels = pd.Series([0] * 3 + [1] * 3 + [None] * 3, dtype="Int64")
    own = mk.Pipeline(metric="cosine", vote="uniform", k=2)
    found = mk.tune(TEXTS[:9], labels, TEXTS[9:15], labels[:6], unlabelled=TEXTS, pipelines=own, probe=False, cv=3)
    assert found.notes[0] == "Of 48 rows without labels, 33 are distinct and new."
    assert found.model.classes.dtype.kind == "i"


def test_spreading_is_not_kept_where_it_adds_nothing():
    rng = np.random.default_rng(0)
    rows = np.r_[rng.normal(size=(12, 2)), rng.normal([8, 0], size=(12, 2))]
    found = mk.tune(rows, rows[:, 0] > 4, unlabelled=rng.normal(size=(300, 2)) * [6, 1], **QUICK)
    assert [row.status for row in found.leaderboard if row.candidate.extension] not in ([], ["winner"])
    assert len(found.model.data) == len(rows)


def test_random_labels_validate_at_chance():
    """Each labelled row has a tight cloud of its own, which would give its label back if that spread."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 5))
    clouds = rows.repeat(8, axis=0) + rng.normal(0, 0.01, (480, 5))
    found = mk.tune(rows, rng.integers(0, 4, 60), unlabelled=clouds, **QUICK)
    (row,) = (row for row in found.leaderboard if row.candidate.extension)
    assert row.validation < 0.5


def test_a_held_out_label_changes_nothing_and_its_group_takes_no_part():
    data = mk.Pipeline().read(ROWS).labelled(LABELS, groups=np.arange(500) % 50)
    teach, judge = np.arange(10), np.arange(10, 20)
    links = links_of(mk.nearest(ROWS, k=15).indices)
    taught = []
    for labels in (LABELS[:20], np.r_[LABELS[:10], LABELS[11:21]]):
        training = data.select(np.arange(20)).labelled(labels)
        extra = ExtraRows.of(training, None, data.select(np.arange(20, 500)))
        found, numbers = extra.taught(teach, judge, links, None)
        taught.append(found.task.values[numbers].tolist())
        assert not np.isin(numbers % 50, judge).any()
    assert taught[0] == taught[1] and len(taught[0]) > 300


def test_groups_and_a_splitter_are_followed():
    folds = PredefinedSplit(np.arange(FEW) // 6)
    labels = [*LABELS[:FEW], *[None] * (500 - FEW)]
    groups = np.r_[np.arange(FEW), 100 + np.arange(500 - FEW) // 5]
    settings = QUICK | {"cv": folds, "groups": groups, "query_groups": np.r_[100, 101, 1000:1198]}
    winner = mk.tune(ROWS, labels, QUERIES, TRUTH, **settings).winner
    assert winner.test_accuracy > 0.98
    assert len(winner.training) == 490  # two groups of five have test rows


def test_the_names_of_classes_serve_as_rows():
    """No two texts of a class share a word, but each shares one with its class's name."""
    names = ["apple_banana_cherry", "violinTrumpetGuitar", "oxygen-helium-sodium"]
    words = ["apple", "banana", "cherry", "violin", "trumpet", "guitar", "oxygen", "helium", "sodium"]
    rows = mk.embed([f"{word}s" for word in words])
    found = mk.tune(rows, np.repeat(names, 3), methods=(), probe=False, cv=3)
    assert found.leaderboard[0].candidate.extension == "class names"
    assert found.model.data.items[-2] == "violin Trumpet Guitar"
    assert found.model.predict(["a cherry"]).tolist() == names[:1]
    assert class_names(rows.labelled(np.repeat(["1", "c2", "3.5"], 3))) is None


@pytest.mark.usefixtures("folder", "embedding_cache")
def test_rows_whose_encoder_is_gone_are_tuned_without_names(monkeypatch):
    stand_in(monkeypatch)
    rows = mk.embed(["c", "cc", "ccc", "f", "ff", "fff"], write_settings("encoder"))
    write_settings("encoder", config={"changed": True})
    from metricknn.data.encoders import hub

    hub.load.cache_clear()
    monkeypatch.setattr(hub, "_text_model", lambda *_, **__: __import__("no_such_library"))
    found = mk.tune(rows, ["card"] * 3 + ["fees"] * 3, methods=(), probe=False, cv=2)
    assert found.notes[0].startswith("The classes' names were not tried")


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (np.where(np.arange(60) < 20, np.arange(60) % 2, -1), {}, "40 of the 60 labels are -1"),
        ([None] * 60, {}, "no row has a label"),
        (ROWS[:60, 0], {"task": "regression", "unlabelled": ROWS}, "only classes can spread"),
        (np.arange(60) % 6, {"validate": "classes", "unlabelled": ROWS}, "cannot serve"),
        (LABELS[:60], {"unlabelled": np.ones((5, 3))}, "unlabelled.* 3 features"),
    ],
)
def test_what_cannot_work_is_refused(labels, settings, message):
    with pytest.raises(ValueError, match=message):
        mk.tune(ROWS[:60], labels, **QUICK | settings)


def test_minus_one_beside_one_is_a_class():
    labels = np.where(np.arange(60) % 3, -1, 1)
    assert mk.tune(ROWS[:60], labels, **QUICK).model.classes.tolist() == [-1, 1]
