"""predict's confidence, update, calibrate and export."""

import csv
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from forms import frame, sample
from numpy.testing import assert_allclose, assert_array_equal

import metricknn as mk
from metricknn.cli import main

X, y = sample(rows=150)
Q, truth = sample(rows=60, seed=1)
STORED = Path(__file__).parents[1] / "model" / "stored"


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def table(result):
    return list(csv.DictReader(result.stdout.splitlines()))


def follow(result, fresh=""):
    """Run the command that a message offers."""
    offered = " ".join(result.stderr.split()).rpartition("run: metricknn ")[2]
    return run(*shlex.split(offered.replace("FRESH_LABELLED_ROWS", fresh)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame(X, y).assign(name=[f"id_{row}" for row in range(150)]).to_csv("train.csv", index=False)
    frame(Q, truth).to_csv("fresh.csv", index=False)
    frame(Q[:6] + 30, ["=new"] * 6).to_csv("strange.csv", index=False)
    return tmp_path


@pytest.fixture
def model():
    result = run("eval", "train.csv", "--id-column", "name", "--test-size", 0, "--k", 3, "-o", "model.npz")
    assert "calibrated on 150 references" in result.stderr
    return mk.load("model.npz")


def test_predict_adds_confidence_and_sets_and_keeps_its_labels(model):
    plain = table(run("predict", "model.npz", "fresh.csv", "--neighbors"))
    rows = table(run("predict", "model.npz", "fresh.csv", "--coverage", 0.9, "--all-shares", "--neighbors"))
    seen = model.assess(Q, coverage=0.9)
    assert all(row.items() >= before.items() for row, before in zip(rows, plain, strict=True))
    assert_allclose([[float(row[f"probability_{label}"]) for label in "123"] for row in rows], seen.probabilities)
    assert all(row["confidence"] == row[f"probability_{row['label']}"] for row in rows)
    assert_allclose([float(row["familiarity"]) for row in rows], seen.familiarity)
    for row, members, likeliest in zip(rows, seen.sets, seen.labels, strict=True):
        assert sorted(row["set"].split(";")) == model.classes[members].tolist()
        assert (row["set"][0], int(row["set_size"])) == (likeliest, members.sum())


def test_a_set_quotes_labels_that_hold_its_separator():
    names = np.array(["a;b", 'say "c"', "d"])
    mk.Pipeline(k=3).fit(X, names[y - 1]).calibrate().save("model.npz")
    cells = [row["set"] for row in table(run("predict", "model.npz", "fresh.csv", "--coverage", 0.99))]
    assert {label for members in csv.reader(cells, delimiter=";") for label in members} == set(names)


def test_strangers_get_no_label(model):
    frame(np.r_[Q[:20], Q[:6] + 30], 0).to_csv("mixed.csv", index=False)
    result = run("predict", "model.npz", "mixed.csv", "--reject", 0.01, "--coverage", 0.9)
    rows = table(result)
    assert [bool(row["label"]) for row in rows] == [True] * 20 + [False] * 6
    assert {(row["confidence"], row["set"], row["set_size"]) for row in rows[20:]} == {("", "", "0")}
    assert "No label for 6 of 26 rows" in result.stderr


def test_too_few_rows_and_bad_shares_are_named_as_flags(model):
    assert "lower --coverage" in run("predict", "model.npz", "fresh.csv", "--coverage", 0.999).stderr
    assert "raise --reject" in run("predict", "model.npz", "fresh.csv", "--reject", 0.001).stderr
    for flag, value in (("--coverage", 95), ("--coverage", 0), ("--reject", "nan"), ("--reject", -1)):
        assert "between 0 and 1" in run("predict", "model.npz", "fresh.csv", flag, value, fails=True).stderr


def test_one_row_as_a_vector(model):
    np.save("one.npy", Q[0])
    result = run("predict", "model.npz", "one.npy")
    assert [row["label"] for row in table(result)] == model.predict(Q[:1]).tolist()
    assert "one.npy: 1 row, " in result.stderr


def test_the_remedy_for_an_uncalibrated_model_works():
    mk.Pipeline(k=3).fit(X, y).save("my model.npz")
    follow(run("predict", "my model.npz", "fresh.csv", "--coverage", 0.9, fails=True))
    assert "set" in table(run("predict", "my model.npz", "fresh.csv", "--coverage", 0.9))[0]


def test_a_learned_model_of_format_1_asks_for_fresh_rows_and_takes_them():
    shutil.copy(STORED / "model-v1.npz", "old.npz")
    old = mk.load("old.npz")
    fresh = pd.DataFrame(np.asarray(old.references) + 0.01, columns=old.feature_names)
    fresh.assign(label=old.data.task.values).to_csv("like.csv", index=False)
    assert "given as DATA" in run("calibrate", "old.npz", "-o", "old.npz", fails=True).stderr
    follow(run("predict", "old.npz", "like.csv", "--reject", 0.1, fails=True), "like.csv")
    assert "familiarity" in table(run("predict", "old.npz", "like.csv", "--reject", 0.1))[0]


def test_learn_calibrates_on_held_out_rows_or_says_that_it_cannot():
    learn = ("learn", "lda", "train.csv", "--id-column", "name", "--test-size", 0, "--k", 3, "-o", "model.npz")
    run(*learn)
    assert mk.load("model.npz").calibration.source == "30 references held out of learning"
    assert "FRESH_LABELLED_ROWS" in run(*learn, "--holdout", 0).stderr
    assert mk.load("model.npz").calibration is None


def test_calibrate_takes_labels_and_groups_from_files(model):
    np.save("rows.npy", Q)
    np.savetxt("labels.txt", truth, "%d")
    np.savetxt("groups.txt", np.arange(150) // 5, "%d")
    run("calibrate", "model.npz", "rows.npy", "--labels", "labels.txt", "-o", "new.npz")
    assert_array_equal(mk.load("new.npz").calibration.novelty, model.calibrate(Q, truth).calibration.novelty)
    assert "leave-one-group-out" in run("calibrate", "model.npz", "--groups", "groups.txt", "-o", "new.npz").stderr


def test_update_adds_a_class_and_removes_rows_in_place(model):
    result = run("update", "model.npz", "--add", "strange.csv", "--remove", "id_3, id_4", "-o", "model.npz")
    assert "Removed 2" in result.stderr and "New classes: '=new'" in result.stderr
    assert mk.load("model.npz").reference_ids[[2, 3, -1]].tolist() == ["id_2", "id_5", "5"]
    assert {row["label"] for row in table(run("predict", "model.npz", "strange.csv"))} == {"'=new"}
    follow(result)
    assert mk.load("model.npz").calibration.changes == 0


@pytest.mark.parametrize(
    "text",
    [
        "id_3\nid_4\n",
        "\ufeffid_3\r\n\r\nid_4",
        "id_3,id_4",
        "id\nid_3\nid_4\n",
        'label,row\n"a, b",id_3\nc,id_4\n',
        "label;name\na;id_3\nc;id_4\n",
    ],
)
def test_a_file_of_ids(model, text):
    Path("gone.csv").write_bytes(text.encode())
    run("update", "model.npz", "--remove", "gone.csv", *(["--id-column", "name"] * ("name" in text)), "-o", "new.npz")
    assert set(model.reference_ids) - set(mk.load("new.npz").reference_ids) == {"id_3", "id_4"}


def test_ids_that_were_written_for_a_spreadsheet_can_be_removed(model):
    model.add(Q[:3], y[:3], ids=["@ann", "-x", "'@bo"]).save("model.npz")
    Path("gone.csv").write_text("id,label\n'@ann,0\n'-x,1\n'@bo,2\n")
    run("update", "model.npz", "--remove", "gone.csv", "-o", "new.npz")
    assert_array_equal(mk.load("new.npz").reference_ids, model.reference_ids)


def test_a_row_is_replaced_under_its_own_id(model):
    frame(Q[:1], [2]).assign(name="id_0").to_csv("one.csv", index=False)
    np.save("gone.npy", ["id_0"])
    run("update", "model.npz", "--remove", "gone.npy", "--add", "one.csv", "--id-column", "name", "-o", "new.npz")
    new = mk.load("new.npz")
    assert (new.reference_ids[-1], len(new.reference_ids)) == ("id_0", 150)
    assert_array_equal(new.references[-1], Q[0])


def test_a_failed_update_leaves_the_old_file_whole(model, folder, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "full")

    before = {path: path.read_bytes() for path in folder.iterdir()}
    for flags, message in (
        ((), "nothing to change"),
        (("--remove", "id_3,id_999"), "lacks the id 'id_999'"),
        (("--remove", "id_3", "--add", "train.csv", "--id-column", "name"), "already has"),
        (("--add", "absent.csv"), "absent.csv"),
        (("--add", "strange.csv"), "No space left"),
    ):
        monkeypatch.setattr("metricknn.model.storage.write_npy", full_disk)
        assert message in run("update", "model.npz", *flags, "-o", "model.npz", fails=True).stderr
    assert "also an input" in run("update", "model.npz", "--add", "fresh.csv", "-o", "fresh.csv", fails=True).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_export_writes_what_the_real_libraries_read(model):
    import faiss
    import onnxruntime

    run("eval", "fresh.csv", "--k", 3, "--norm", "zscore+l2", "-o", "model.npz")
    model = mk.load("model.npz")
    rows = X.astype(np.float32)
    assert "euclidean" in run("export", "model.npz", "-o", "model.onnx").stdout
    (embeddings,) = onnxruntime.InferenceSession("model.onnx").run(None, {"rows": rows})
    assert_allclose(embeddings, model.transform(rows), atol=1e-6)
    run("export", "model.npz", "-o", "model.faiss")
    assert_array_equal(faiss.read_index("model.faiss").search(rows, 3)[1], model.nearest(rows).indices)
    assert ".onnx or .faiss" in run("export", "model.npz", "-o", "model.bin", fails=True).stderr


def test_class_weight_reaches_the_saved_model():
    result = run("eval", "fresh.csv", "--class-weight", "balanced", "-o", "model.npz")
    assert "balanced classes" in result.stdout
    assert mk.load("model.npz").vote.class_weight == "balanced"
    assert "--class-weight 'even'" in run("eval", "fresh.csv", "--class-weight", "even", fails=True).stderr


def test_log_loss_is_shown_in_nats_and_the_lowest_is_saved():
    grid = ("--norm", "l2", "--norm", "none", "--test", "fresh.csv", "--drop-column", "name")
    result = run("eval", "train.csv", *grid, "--score", "log-loss", "-o", "model.npz")
    expected = mk.evaluate(X, y, Q, truth, cv="loo", score="log-loss")
    assert f"test log loss {expected.test_score:.3f} (95%" in " ".join(result.stdout.split())
    assert mk.load("model.npz").pipeline.norm == "none"
