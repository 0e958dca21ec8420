"""Under --time-column, later rows never teach: not for K, a learner's hold-out, the race or a calibration."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

DAYS = 100
QUICK_TUNE = "tune --metric euclidean --norm none --method none --no-probe"


@pytest.fixture(autouse=True)
def table(folder):
    """Each day has a place and a label of its own, so a row's day gives its label, and earlier days say nothing."""
    random = np.random.default_rng(0)
    day = random.permutation(np.arange(DAYS).repeat(8))
    rows = random.normal(size=(DAYS, 6))[day] + random.normal(size=(len(day), 6)) / 100
    frame = pd.DataFrame(rows, columns=list("abcdef"))
    frame["when"] = np.datetime64("2024-01-01") + day
    frame["label"] = random.permutation(np.arange(DAYS) % 2)[day]
    frame.to_csv("days.csv", index=False)
    return frame


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def results(line):
    return json.loads(run(f"{line} --json -").stdout)["results"]


@pytest.mark.parametrize("command", ["eval", "learn whiten", QUICK_TUNE, "study distances"])
@pytest.mark.slow
def test_scores_are_the_honest_lower_ones(command):
    flattered = results(f"{command} days.csv --drop-column when")[-1]
    assert min(flattered["test_accuracy"], max(flattered["validation"]["curve"])) > 0.9
    for entry in results(f"{command} days.csv --time-column when"):
        assert entry["test_accuracy"] < 0.7
        assert max(entry["validation"]["curve"]) < 0.85


def test_the_split_and_the_folds_are_those_of_the_dates(table):
    ordered = table.sort_values("when")
    rows, labels = ordered[list("abcdef")].to_numpy(), ordered["label"].to_numpy()

    def hits(teach, judge):
        return labels[teach][np.square(rows[judge, None] - rows[teach]).sum(axis=2).argmin(axis=1)] == labels[judge]

    (entry,) = results("eval days.csv --time-column when --cv 2")
    folds = [hits(slice(160), slice(160, 320)), hits(slice(320), slice(320, 480))]
    assert entry["accuracy"][0] == pytest.approx(hits(slice(480), slice(480, None)).mean())
    assert entry["validation"]["curve"][0] == pytest.approx(np.mean(folds))


@pytest.mark.parametrize("flags", ["--k 1", "--cv none", "--cv 3"])
def test_without_test_rows_no_row_meets_a_later_one(flags):
    assert results(f"eval days.csv --time-column when --test-size 0 {flags}")[0]["accuracy"][0] < 0.7


def test_a_learner_holds_out_the_latest_rows():
    dataset = mk.load_dataset("days.csv", time_column="when")
    held = np.isin(np.arange(len(dataset.times)), mk.learn(dataset.training, method="lda").held_out)
    assert dataset.times[~held].max() < dataset.times[held].min()


@pytest.mark.parametrize("command", ["eval", "learn whiten", QUICK_TUNE])
def test_a_saved_models_calibration_does_not_flatter(command, table):
    later = table[table["when"] >= "2024-03-01"]
    run(f"{command} days.csv --time-column when -o saved.npz")
    table.tail(5).assign(a=9.0).to_csv("more.csv", index=False)
    run("update saved.npz --add more.csv -o again.npz")
    run("calibrate again.npz -o again.npz")
    for name in ("saved.npz", "again.npz"):
        seen = mk.load(name).assess(later[list("abcdef")], coverage=0.9)
        assert seen.sets[np.arange(len(later)), later["label"]].mean() > 0.75
        assert np.mean(seen.familiarity < 0.05) < 0.3


def test_an_audit_that_holds_nothing_out_refuses_the_times():
    result = CliRunner().invoke(main, ["audit", "days.csv", "--time-column", "when"])
    assert result.exit_code == 1 and "leave out --time-column" in result.output


def test_given_test_rows_that_are_not_the_latest_get_a_warning(table):
    is_early = table["when"] < "2024-02-01"
    table[is_early].to_csv("early.csv", index=False)
    table[~is_early].to_csv("late.csv", index=False)
    mk.load_dataset("early.csv", test="late.csv", time_column="when")
    with pytest.warns(UserWarning, match="248 of the 248 test rows are earlier"):
        mk.load_dataset("late.csv", test="early.csv", time_column="when")
