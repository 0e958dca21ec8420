"""Numbers and several labels on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

ROWS = np.random.default_rng(0).normal(size=(200, 3))


def run(*arguments):
    outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    frame.to_csv("new.csv", index=False)
    return lambda target: frame.assign(target=target).to_csv("data.csv", index=False)


@pytest.mark.parametrize("command", [["eval"], ["tune", "--method", "none", "--metric", "euclidean"]])
def test_numbers(table, command):
    table(ROWS[:, 0] + ROWS[:, 1] ** 2)
    outputs = ["-o", "model.npz", "--json", "result.json", "--csv", "curves.csv"]
    assert "test R²" in run(*command, "data.csv", "--task", "regression", *outputs).stdout
    with open("result.json", encoding="utf-8") as file:
        result = json.load(file)["results"][0]
    assert result["test_score"] == result["curve"][result["k"] - 1] > 0.5
    assert pd.read_csv("curves.csv")["r2"][0] == pytest.approx(result["curve"][0])
    run("predict", "model.npz", "new.csv", "--neighbors", "-o", "out.csv")
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written["prediction"], mk.load("model.npz").predict(ROWS))
    np.testing.assert_allclose(written["neighbor_1_label"], (ROWS[:, 0] + ROWS[:, 1] ** 2)[written["neighbor_1"]])
    assert "predicts numbers" in CliRunner().invoke(main, ["predict", "model.npz", "new.csv", "--all-shares"]).output


def test_numbers_without_the_flag_are_told_of_it(table):
    table(ROWS[:, 0].round(2))
    assert "--task regression" in CliRunner().invoke(main, ["eval", "data.csv"]).stderr


def test_several_labels(table):
    tags = [";".join(np.array(["cat", "dog"])[row[:2] > 0]) for row in ROWS]
    table(tags)
    run("eval", "data.csv", "--task", "multilabel", "--test-size", "0", "--k", "1", "-o", "model.npz", "--per-class")
    run("predict", "model.npz", "new.csv", "--all-shares", "--neighbors", "-o", "out.csv")
    written = pd.read_csv("out.csv", keep_default_na=False)
    assert written["labels"].tolist() == written["neighbor_1_label"].tolist() == tags
    np.testing.assert_array_equal(written["share_dog"], ROWS[:, 1] > 0)


@pytest.mark.parametrize(
    ("task", "columns", "named", "expected"),
    [
        ("regression", {"p": [0.5, 7.0], "q": [1.5, 8.0]}, "p,q", [7.0, 8.0]),
        ("multilabel", {"p": [1, 0], "q": [1, 1]}, "p,q", [False, True]),
        ("multilabel", {"p": ["cat;dog", ""]}, "p", [False, False]),
    ],
)
def test_added_rows_are_read_for_the_task_of_the_model(table, task, columns, named, expected):
    frame = pd.DataFrame(ROWS[:2], columns=["a", "b", "c"]).assign(**columns)
    frame[:1].to_csv("old.csv", index=False)
    frame[1:].to_csv("more.csv", index=False)
    old = mk.load_dataset("old.csv", task=task, label_column=named, test_size=0)
    mk.Pipeline(k=1).fit(frame[["a", "b", "c"]][:1], old.labels, task=task).save("model.npz")
    run("update", "model.npz", "--add", "more.csv", "--label-column", named, "-o", "model.npz")
    assert mk.load("model.npz").predict(ROWS[1]).tolist() == [expected]


def test_the_features_of_a_model_are_not_taken_for_labels(table):
    mk.Pipeline(k=1).fit(pd.read_csv("new.csv"), ROWS[:, 0], task="regression").save("model.npz")
    outcome = CliRunner().invoke(main, ["update", "model.npz", "--add", "new.csv", "-o", "model.npz"])
    assert "new.csv holds no labels" in outcome.stderr


def test_in_time_order_no_score_comes_from_leave_one_out(table):
    table(ROWS[:, 1])
    command = ["eval", "data.csv", "--task", "regression", "--time-column", "a", "--test-size", "0"]
    assert "rows in time order" in run(*command).stdout
    assert "would let later rows teach" in CliRunner().invoke(main, [*command, "--cv", "loo"]).output
    assert "leave-one-out" not in run(*command, "--cv", "none").stdout
