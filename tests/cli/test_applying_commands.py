import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner
from forms import FORMS, frame, sample, write_form
from naive_model import classify
from numpy.testing import assert_allclose, assert_array_equal

from metricknn.cli import main

X, y = sample()
Q = sample(rows=20, seed=1)[0]


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def table(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("split.npz", X_train=X, y_train=y, X_test=Q, y_test=y[:20])
    return tmp_path


@pytest.fixture
def model():
    run("eval", "split.npz", "--k", 3, "--norm", "zscore", "-o", "model.npz")
    return "model.npz"


def zscore(rows):
    return (rows - X.mean(0)) / X.std(0)


def test_predict_takes_the_test_rows_and_writes_shares_and_neighbours(model, folder):
    result = run("predict", model, "split.npz", "--all-shares", "--neighbors", "-o", "out.csv")
    rows = table((folder / "out.csv").read_text())
    labels, shares, neighbors = classify(zscore(X), y.tolist(), zscore(Q), 3)
    assert result.stdout == ""
    assert "20 rows, 4 features" in result.stderr
    assert [(int(row["row"]), int(row["label"])) for row in rows] == list(enumerate(labels))
    assert [[int(row[f"neighbor_{rank}"]) for rank in "123"] for row in rows] == neighbors
    assert [int(row["neighbor_2_label"]) for row in rows] == [y[found[1]] for found in neighbors]
    assert_allclose([float(row["share_2"]) for row in rows], [votes[2] for votes in shares])
    assert_allclose([float(row["share"]) for row in rows], [max(votes.values()) for votes in shares])


def test_every_form_gives_the_same_curve_and_predictions(model, folder):
    curves, predictions = set(), set()
    for form in FORMS:
        path, options = write_form(folder, form, X, y)
        flags = [f"--{name}={value}" for name, value in options.items()]
        curves.add(str(json.loads(run("eval", path, *flags, "--json", "-").stdout)["results"][0]["accuracy"]))
        predictions.add(tuple((row["label"], row["share"]) for row in table(run("predict", model, path).stdout)))
    assert len(curves) == len(predictions) == 1


def test_identifiers_and_column_names_pass_through_a_model():
    frame(X, y).assign(image=[f"i{row}" for row in range(60)]).to_csv("train.csv", index=False)
    frame(X, y).assign(image=[f"00{row}" for row in range(60)]).iloc[:, ::-1].to_csv("new.csv")
    run("eval", "train.csv", "--id-column", "image", "--k", 1, "-o", "model.npz")
    rows = table(run("predict", "model.npz", "new.csv", "--id-column", "image", "--neighbors").stdout)
    copies = [row for row in rows if float(row["neighbor_1_distance"]) == 0]
    assert [row["image"] for row in rows] == [f"00{row}" for row in range(60)]
    assert len(copies) == 36
    assert all(row["neighbor_1"] == f"i{row['image'][2:]}" for row in copies)


def test_labels_stay_text(folder):
    np.savez("odd.npz", X=X, y=np.array(["=1+1", "[bold]x", "\x1b[31mred"])[y - 1])
    run("eval", "odd.npz", "-o", "model.npz")
    shown = run("predict", "model.npz", "odd.npz").stdout
    run("predict", "model.npz", "odd.npz", "-o", "out.csv")
    assert {row["label"] for row in table(shown)} == {"'=1+1", "[bold]x", r"\x1b[31mred"}
    assert {row["label"] for row in table((folder / "out.csv").read_text())} == {"'=1+1", "[bold]x", "\x1b[31mred"}


def test_transform_writes_rows_and_names_the_distance(model):
    assert "distance: euclidean" in run("transform", model, "split.npz", "-o", "out.npy").stdout
    assert_allclose(np.load("out.npy"), zscore(Q), rtol=1e-11)
    printed = [list(map(float, row.values())) for row in table(run("transform", model, "split.npz").stdout)]
    assert_array_equal(printed, np.c_[range(20), np.load("out.npy")])
    run("transform", model, "split.npz", "--features", "X_train", "--float32", "-o", "out.npy")
    assert_array_equal(np.load("out.npy"), zscore(X).astype(np.float32), strict=True)


@pytest.mark.slow
def test_both_commands_stream_under_a_bound(folder):
    features, labels = sample(rows=9000, width=64)
    np.savez("large.npz", X_train=features, y_train=labels, X_test=features[:9] + 1, y_test=labels[:9])
    np.save("rows.npy", features[::-1] + 1)
    run("eval", "large.npz", "--k", 3, "--cv", "none", "--norm", "l2", "-o", "model.npz")
    for command, suffix in (("predict", "csv"), ("transform", "npy")):
        run(command, "model.npz", "rows.npy", "-o", f"whole.{suffix}")
        run(command, "model.npz", "rows.npy", "-o", f"bound.{suffix}", "--memory", "4MB")
        assert (folder / f"whole.{suffix}").read_bytes() == (folder / f"bound.{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict model.npz narrow.npy -o out.csv", "3 features, but the references have 4"),
        ("predict split.npz model.npz -o out.csv", "not a metricknn model"),
        ("predict model.npz nan.npy -o out.csv", "NaN at row 0, column 0"),
        ("predict model.npz split.npz -o model.npz", "also an input"),
        ("predict model.npz missing.npy -o none/out.csv", "no folder none"),
        ("predict model.npz split.npz --backend tpu", "unknown backend 'tpu'"),
        ("transform model.npz narrow.npy -o narrow.npy", "also an input"),
        ("transform model.npz split.npz -o out.xlsx", ".npy or .csv"),
        ("eval split.npz --labels narrow.npy --json narrow.npy", "also an input"),
    ],
)
def test_bad_input_ends_with_one_message_and_changes_no_file(arguments, message, model, folder):
    np.save("narrow.npy", Q[:, :3])
    np.save("nan.npy", Q * np.nan)
    (folder / "out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(*arguments.split(), fails=True)
    assert result.stdout == ""
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
