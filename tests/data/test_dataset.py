import numpy as np
import pandas as pd
import pytest
from forms import frame, sample
from numpy.testing import assert_array_equal

from metricknn.data.dataset import load_dataset

X, y = sample()
NAMES = ["Smith, J.", "red fox", "007"] * 20
PATIENTS = np.array([f"p{row // 5}" for row in range(60)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.savez("a.npz", X=X, y=y, patient=PATIENTS)
    np.savez("split.npz", X_train=X[:40], y_train=y[:40], X_test=X[40:], y_test=y[40:])


def test_digits_say_what_they_are():
    dataset = load_dataset()
    assert dataset.summary == "digits: 1,078 training rows, 719 test rows, 64 features, 10 classes"
    assert "scikit-learn's digits" in dataset.notes[0]
    with pytest.raises(ValueError, match="give a file of data"):
        load_dataset(labels="y.npy")


def test_the_split_keeps_rows_with_their_labels_and_numbers():
    dataset = load_dataset("a.npz", test_size=0.25, seed=3)
    assert_array_equal(dataset.references, X[dataset.ids])
    assert_array_equal(dataset.labels, y[dataset.ids])
    assert_array_equal(dataset.queries, np.delete(X, dataset.ids, axis=0))
    assert np.bincount(dataset.query_labels).tolist() == [0, 5, 5, 5]
    assert not np.array_equal(dataset.ids, load_dataset("a.npz", test_size=0.25, seed=4).ids)


@pytest.mark.parametrize(
    "write",
    [
        lambda: pd.Series(NAMES).to_csv("y.csv", index=False, header=False),
        lambda: pd.Series(NAMES).to_csv("y.csv", index=False),
        lambda: pd.Series(NAMES).to_csv("y.csv"),
        lambda: pd.Series(NAMES, name="Label").to_csv("y.csv", index=False, encoding="utf-8-sig"),
        lambda: pd.Series(NAMES, name="species").to_csv("y.csv", index=False),
        lambda: pd.DataFrame({"id": range(60), "species": NAMES}).to_csv("y.csv", index=False, sep=";"),
        lambda: np.savetxt("y.csv", NAMES, fmt="%s"),
    ],
)
def test_a_text_file_of_labels(write):
    write()
    assert load_dataset("X.npy", labels="y.csv", test_size=0).labels.tolist() == NAMES


def test_binary_files_of_labels():
    np.save("y.npy", NAMES)
    pd.DataFrame({"text": "words", "label": NAMES}).to_parquet("y.parquet")
    for path in ("y.npy", "y.parquet"):
        assert load_dataset("X.npy", labels=path, test_size=0).labels.tolist() == NAMES


def test_a_file_of_labels_is_joined_by_identifier():
    table = frame(X, y).assign(image=[f"i{row}" for row in range(60)])
    table.drop(columns="label").to_csv("X.csv", index=False)
    table[["image", "label"]].sample(frac=1, random_state=0).to_csv("y.csv", index=False)
    dataset = load_dataset("X.csv", labels="y.csv", id_column="image", test_size=0)
    assert dataset.labels.astype(int).tolist() == y.tolist()
    table[["image", "label"]][1:].to_csv("y.csv", index=False)
    with pytest.raises(ValueError, match="no row for the identifiers 'i0'"):
        load_dataset("X.csv", labels="y.csv", id_column="image")


def test_a_label_column_is_no_feature_when_labels_come_from_elsewhere():
    frame(X, y).to_csv("a.csv", index=False)
    np.save("y.npy", y % 2)
    assert_array_equal(load_dataset("a.csv", labels="y.npy", test_size=0).references, X)


def test_test_rows_from_another_file_and_format():
    frame(X[:40], y[:40]).to_parquet("train.parquet")
    frame(X[40:], y[40:]).iloc[:, ::-1].to_csv("test.csv")
    np.save("Q.npy", X[40:])
    np.save("q.npy", y[40:])
    for options in ({"test": "test.csv"}, {"test": "split.npz"}, {"test": "Q.npy", "test_labels": "q.npy"}):
        dataset = load_dataset("train.parquet", **options)
        assert_array_equal(dataset.queries, X[40:])
        assert_array_equal(dataset.query_labels.astype(int), y[40:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("path", "groups"), [("a.npz", "patient"), ("a.csv", "Patient"), ("a.npz", "groups.txt")])
def test_groups_stay_on_one_side(path, groups):
    frame(X, y).assign(patient=np.arange(60) // 5).to_csv("a.csv")
    np.savetxt("groups.txt", PATIENTS, fmt="%s")
    dataset = load_dataset(path, groups=groups)
    assert dataset.references.shape[1] == 4
    assert set(PATIENTS[dataset.ids]).isdisjoint(np.delete(PATIENTS, dataset.ids))
    assert set(dataset.groups).isdisjoint(dataset.query_groups)
    assert np.bincount(dataset.groups).tolist() == [5] * (len(dataset.ids) // 5)


def test_groups_on_both_sides_of_a_given_split_are_warned_of():
    np.save("groups.npy", np.arange(60) // 7)
    with pytest.warns(UserWarning, match="2 test rows are in groups that also have training rows"):
        load_dataset("split.npz", groups="groups.npy")


def test_warnings_about_labels_and_unused_flags():
    np.savez("b.npz", X=X, y=["Elk"] + ["elk", "fox"] * 29 + ["fox"])
    with pytest.warns(UserWarning) as caught:
        load_dataset("b.npz")
    assert "'Elk' and 'elk'" in str(caught[0].message)
    assert "too small to split, and are not tested: 'Elk'" in str(caught[1].message)
    with pytest.warns(UserWarning, match="`test_size` is not used"):
        load_dataset("split.npz", test_size=0.2)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": X, "y": y[1:]}, {}, "59 values, but the features have 60 rows"),
        ({"X": X, "y": np.eye(4)[y]}, {}, "one-hot"),
        ({"X": X, "y": np.arange(60)}, {}, "a label of its own"),
        ({"X": X[:0], "y": y[:0]}, {}, "is empty"),
        ({"X": X.reshape(60, 2, 2), "y": y}, {}, "reshape"),
        ({"X": X}, {}, "holds the labels.*`labels`"),
        (
            {"X_train": X, "y_train": y, "X_test": X[:9, :3], "y_test": y[:9]},
            {},
            "3 features, but the references have 4",
        ),
        ({"X_train": X, "y_train": y, "X_test": X[:9], "y_test": y[:8]}, {}, "test labels has 8 values"),
        ({"X": X, "y": y}, {"test_size": 1.0}, "below 1"),
        ({"X": X, "y": y}, {"test_labels": "X.npy"}, "needs test rows"),
        ({"X": X, "y": y}, {"groups": "ward"}, "'ward'; give `groups` one of"),
        ({"X": X, "y": y}, {"id_column": "X"}, "240 identifiers for 60 rows"),
        ({"X": X, "y": y}, {"encoding": "hex"}, "unknown encoding 'hex'"),
        ({"X": X, "y": 3}, {}, "1 values, but the features have 60 rows"),
        ({"X": X, "y": y, "g": y * 0}, {"groups": "g"}, "only 1 group"),
    ],
)
def test_bad_input(arrays, options, message):
    np.savez("b.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_dataset("b.npz", **options)
