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


def test_later_files_are_read_by_the_models_features():
    rows = frame(40).to_numpy()
    labels = np.arange(40) % 4
    np.savez("d.npz", X=rows[::-1], tuned=rows, y=labels)
    pd.DataFrame({"embedding": list(rows[::-1]), "tuned": list(rows), "y": labels}).to_parquet("d.parquet")
    np.savez("one.npz", X=rows)
    np.savez("two.npz", X=rows[::-1], other=rows)
    for trained, asked in [("d.npz", "d.npz"), ("d.npz", "one.npz"), ("d.parquet", "d.parquet")]:
        run(f"eval {trained} --features tuned --k 1 --test-size 0 -o m.npz")
        run(f"predict m.npz {asked} -o p.csv")
        assert pd.read_csv("p.csv")["label"].tolist() == labels.tolist()
    assert "give --features one of" in run("predict m.npz two.npz", 1).stderr


@pytest.mark.slow
def test_update_and_the_scores_of_retrieval_and_pairs_know_the_models_columns():
    table = frame(60, kind=np.arange(60) % 2, shop=np.arange(60) // 6, sku=[f"s{row}" for row in range(60)])
    table.to_csv("d.csv", index=False)
    table[["sku"]][3:5].to_csv("gone.csv", index=False)
    run("eval d.csv --label-column kind --id-column sku --groups shop --k 1 --test-size 0 -o m.npz")
    assert "Removed 2 references: s3, s4" in run("update m.npz --remove gone.csv -o new.npz").stderr
    assert "Pairs within one 'shop' are left out" in run("eval-pairs d.csv --model m.npz").stderr
    run("eval-retrieval d.csv --model m.npz")


@pytest.mark.slow
def test_update_takes_no_other_text_for_the_labels():
    table = frame(40, label=["cat", "dog"] * 20, site=["north"] * 20 + ["south"] * 20)
    table.to_csv("old.csv", index=False)
    table.drop(columns="label").to_csv("lacking.csv", index=False)
    table.drop(columns="site").rename(columns={"label": "species"}).to_csv("renamed.csv", index=False)
    run("eval old.csv --k 1 -o m.npz")
    assert "lacks 'label'" in run("update m.npz --add lacking.csv -o new.npz", 1).stderr
    run("update m.npz --add renamed.csv -o new.npz")


@pytest.mark.parametrize(("task", "cells"), [("regression", [1.5, 0.5]), ("multilabel", ["u"])])
@pytest.mark.slow
def test_transform_writes_several_targets(task, cells):
    first = np.arange(20) % 2 == 0
    targets = {"u": first + 0.5, "v": ~first + 0.5} if task == "regression" else {"u": first * 1, "v": ~first * 1}
    frame(20, **targets).to_csv("d.csv", index=False)
    run(f"eval d.csv --task {task} --label-column u,v --k 1 --test-size 0 -o m.npz")
    run("transform m.npz -o rows.parquet")
    assert pd.read_parquet("rows.parquet")["label"][0].tolist() == cells
