"""A saved model knows its target column, its groups and its ids, so that later commands need not be told."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

pytestmark = pytest.mark.usefixtures("folder")


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def frame(count, **columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(count, 5)), columns=list("abcde")).assign(**columns)


def test_update_takes_the_models_own_target_and_not_the_one_with_the_usual_name():
    table = frame(60, price=1000.5 + np.arange(60), target=np.arange(60) % 2)
    table[:50].to_csv("old.csv", index=False)
    table[50:].to_csv("new.csv", index=False)
    table[50:].drop(columns="price").to_csv("lacking.csv", index=False)
    run("eval old.csv --task regression --label-column price --drop-column target --k 1 -o m.npz")
    assert "lacks 'price'" in run("update m.npz --add lacking.csv -o m.npz", 1).stderr
    run("update m.npz --add new.csv -o m.npz")
    assert mk.load("m.npz").predict(table[50:][list("abcde")]).tolist() == table["price"][50:].tolist()


def test_calibrate_keeps_the_models_groups():
    """A patient's rows are nearly equal and the labels are random, so only rows of one patient predict each other."""
    random = np.random.default_rng(1)
    patient = np.arange(150).repeat(4)
    table = frame(150, label=random.integers(2, size=150), patient=np.arange(150)).iloc[patient]
    table = table.assign(a=table["a"] + random.normal(size=600) / 100)
    table.to_csv("visits.csv", index=False)
    run("eval visits.csv --groups patient --k 1 -o m.npz")
    assert "leave-one-group-out" in run("calibrate m.npz -o m.npz").stderr
    seen = mk.load("m.npz").assess(random.normal(size=(300, 5)), coverage=0.9)
    assert seen.sets[np.arange(300), random.integers(2, size=300)].mean() > 0.8


@pytest.mark.slow
def test_one_very_long_id_keeps_the_model_small():
    ids = ["u" * 5000, *(f"u{number}" for number in range(1999))]
    frame(2000, label=np.arange(2000) % 2, id=ids).to_csv("items.csv", index=False)
    frame(1, label=0, id="v" * 5000).to_csv("more.csv", index=False)
    run("eval items.csv --id-column id --k 1 --test-size 0 -o m.npz")
    run("update m.npz --add more.csv -o m.npz")
    assert Path("m.npz").stat().st_size < 300_000
    assert mk.load("m.npz").reference_ids.tolist() == [*ids, "v" * 5000]
