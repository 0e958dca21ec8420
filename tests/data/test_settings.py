"""A setting for reading files is used or refused."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

X = np.random.default_rng(0).normal(size=(20, 3))
y = np.arange(20) % 2


@pytest.fixture(autouse=True)
def files(folder):
    np.save("X.npy", X)
    np.save("y.npy", y)
    np.savez("a.npz", X=X, y=y)
    np.savez("split.npz", X_train=X, y_train=y, X_test=X + 1, y_test=y)
    table = pd.DataFrame(X, columns=list("abc")).assign(label=y)
    table.to_csv("a.csv", index=False)
    table.to_parquet("a.parquet")
    table.iloc[:, :3].to_csv("wide.csv", index=False, encoding="utf-16", sep=";", decimal=",")
    table.label.to_csv("y.csv", index=False, encoding="utf-16")


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        ("a.npz", {"header": False}),
        ("a.npz", {"decimal": ","}),
        ("a.parquet", {"encoding": "cp1252"}),
        ("a.parquet", {"header": True}),
        ("a.csv", {"samples": "columns"}),
        ("a.csv", {"samples": "columns", "labels": "y.npy"}),
        (None, {"header": True}),
        ("split.npz", {"test_size": 0.2}),
        ("a.npz", {"test_size": 0, "test": "a.csv"}),
        ("a.npz", {"test_size": 0.2, "split": False}),
        ("X.npy", {"test_size": 0.2, "need_labels": False}),
    ],
)
def test_a_setting_that_no_file_takes_is_refused(path, settings):
    with pytest.raises(ValueError, match=f"`{next(iter(settings))}`"):
        mk.load_dataset(path, **settings)


def test_one_file_that_takes_a_setting_is_enough():
    assert mk.load_dataset("X.npy", labels="y.csv", encoding="utf-16", test_size=0).labels.tolist() == list(map(str, y))
    assert len(mk.load_dataset("a.npz", test="a.csv", header=True, samples="rows").queries) == 20
    run = CliRunner().invoke
    assert run(main, "neighbors X.npy wide.csv --encoding utf-16 --decimal , --samples rows").exit_code == 0
    assert "--encoding is for text files" in run(main, "neighbors X.npy a.npz --encoding utf-16").stderr


@pytest.mark.parametrize("column", [4, -1, np.int64(4), [4]])
def test_a_column_s_number_may_be_an_int(column):
    found = mk.load_dataset("a.csv", label_column=column, drop=[1], test_size=0)
    assert (found.feature_names, found.labels.tolist()) == (("b", "c"), list(map(str, y)))
    with pytest.raises(ValueError, match="a number from 1 to 4"):
        mk.load_dataset("a.csv", label_column=0)


@pytest.mark.parametrize(("name", "error"), [("b.xlsx", "#N/A"), ("b.csv", "#DIV/0!")])
def test_a_spreadsheet_s_error_is_no_class(name, error):
    table = pd.DataFrame(X, columns=list("abc")).assign(label=["#1", "NA"] * 9 + [error] * 2)
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(name, index=False)
    with pytest.raises(ValueError, match=f"line 20, column 4 .* holds {error}, a spreadsheet's error"):
        mk.load_dataset(name)
