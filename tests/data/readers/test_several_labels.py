"""Files in which a row has several labels, or several numbers to predict."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forms import frame
from numpy.testing import assert_array_equal
from scipy.io import savemat
from small_set import X

import metricknn as mk

pytestmark = pytest.mark.usefixtures("folder")

TAGS = np.array(["dry", "flat, low", "green"])
MARKS = np.resize([[1, 0, 1], [0, 1, 0], [1, 1, 1], [0, 1, 1]], (24, 3))
SETS = [TAGS[row > 0].tolist() for row in MARKS]
FEATURES = frame(X, 0).drop(columns="label")


def reads(path, names=TAGS, **options):
    data = mk.load_dataset(path, task="multilabel", test_size=0, **options)
    model = mk.Pipeline(k=1).fit(data.references, data.labels, task="multilabel")
    assert_array_equal(data.references, X)
    assert model.classes.tolist() == list(names)
    assert_array_equal(model.predict(X), MARKS)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def joined(*parts, separator=","):
    return separator.join(str(cell) for part in parts for cell in part)


@pytest.mark.parametrize("printed", [str, np.array, tuple, set, frozenset, ";".join, "|".join])
def test_labels_printed_in_a_cell(printed):
    FEATURES.assign(labels=[str(printed(labels)) for labels in SETS]).to_csv("a.csv", index=False)
    reads("a.csv")


def test_lists_of_labels_and_lists_of_marks():
    FEATURES.assign(labels=SETS).to_json("a.jsonl", orient="records", lines=True)
    reads("a.jsonl")
    pd.DataFrame({"embedding": X.tolist(), "labels": MARKS.tolist()}).to_parquet("a.parquet")
    reads("a.parquet", range(3))


def test_a_column_for_each_label():
    marks = pd.DataFrame(MARKS, columns=TAGS)
    FEATURES.join(marks).to_csv("a.csv", index=False)
    reads("a.csv", label_column=TAGS.tolist())
    with pytest.raises(ValueError, match="names several columns, but a row has one class"):
        mk.load_dataset("a.csv", label_column=["dry", "green"])
    np.save("a.npy", X)
    marks.to_csv("tags.csv", index=False)
    marks.to_csv("indexed.csv")
    marks.to_parquet("tags.parquet")
    for name in ("tags.csv", "indexed.csv", "tags.parquet"):
        reads("a.npy", labels=name)
    for separator in ", ":
        np.savetxt("tags.txt", MARKS, "%d", separator)
        reads("a.npy", range(3), labels="tags.txt")


def test_several_numbers_in_a_side_file_or_a_list():
    np.save("a.npy", X)
    np.savetxt("y.txt", X[:, :2])
    FEATURES.iloc[:, :2].to_csv("y.csv", index=False, sep=";", decimal=",")
    FEATURES.assign(target=X[:, :2].tolist()).to_parquet("a.parquet")
    for path, labels in (("a.npy", "y.txt"), ("a.npy", "y.csv"), ("a.parquet", None)):
        assert_array_equal(mk.load_dataset(path, labels=labels, task="regression", test_size=0).labels, X[:, :2])
    FEATURES["f0"].to_csv("y.csv", index=False)
    assert_array_equal(mk.load_dataset("a.npy", labels="y.csv", task="regression", test_size=0).labels, X[:, 0])


NUMERIC = [f"@attribute f{place} numeric" for place in range(4)]
BINARY = [f"@attribute '{tag}' {{0,1}}" for tag in TAGS]


def test_mulans_arff_ends_in_its_labels():
    rows = list(map(joined, X, MARKS))
    reads(write("a.arff", ["@relation plots", *NUMERIC, *BINARY, "@data", *rows]))
    unclear = ["@relation plots", "@attribute word {0,1}", *NUMERIC, *BINARY, "@data", *(f"1,{row}" for row in rows)]
    with pytest.raises(ValueError, match="`label_column`"):
        reads(write("a.arff", unclear))


def test_mekas_arff_says_where_its_labels_are():
    reads(write("a.arff", ["@relation 'plots: -C -3'", *NUMERIC, *BINARY, "@data", *map(joined, X, MARKS)]))
    rows = [
        "{" + joined(f"{at} {x}" for at, x in enumerate([*marks, *row]) if x) + "}"
        for row, marks in zip(X, MARKS, strict=True)
    ]
    reads(write("a.arff", ["@relation 'plots: -C 3 -split 50'", *BINARY, *NUMERIC, "@data", *rows]))
    assert_array_equal(mk.load_dataset("a.arff", need_labels=False, split=False, task="multilabel").references, X)
    assert_array_equal(mk.load_dataset("a.arff", need_labels=False).references, X)
    with pytest.raises(ValueError, match='several labels a row; give `task="multilabel"`'):
        mk.load_dataset("a.arff")
    one = mk.load_dataset("a.arff", label_column="dry", split=False)
    assert_array_equal(one.references, X)  # the other labels would give the answer away


@pytest.mark.parametrize("printed", [np.ndarray.tolist, np.array])
def test_printed_booleans_mark_labels_by_their_places(printed):
    FEATURES.assign(labels=[str(printed(row > 0)) for row in MARKS]).to_csv("a.csv", index=False)
    reads("a.csv", range(3))


def test_libsvm_with_a_line_of_counts():
    rows = [
        f"{joined(np.flatnonzero(marks))} {joined((f'{at}:{x}' for at, x in enumerate(row)), separator=' ')}"
        for row, marks in zip(X, MARKS, strict=True)
    ]
    reads(write("a.txt", ["24 4 3", *rows]), range(3))
    with pytest.raises(ValueError, match="23 rows, but its first line says 24"):
        reads(write("a.txt", ["24 4 3", *rows[1:]]))


@pytest.mark.parametrize("marks", [MARKS, MARKS.T, 2 * MARKS.T - 1])
@pytest.mark.parametrize("rows", [X, X.T])
def test_matlab_keeps_labels_either_way_round(rows, marks):
    savemat("a.mat", {"data": rows, "target": marks})
    reads("a.mat", range(3))


def test_one_output_named_y_does_not_hide_the_others(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    pd.DataFrame(X[:, :2], columns=["x", "y"]).to_csv(tmp_path / "places.csv", index=False)
    given = {"labels": tmp_path / "places.csv", "task": "regression", "split": False}
    with pytest.raises(ValueError, match="`label_column` some of: 'y', 'x'"):
        mk.load_dataset(tmp_path / "rows.npy", **given)
    assert_array_equal(mk.load_dataset(tmp_path / "rows.npy", label_column="x,y", **given).labels, X[:, :2])


def test_labels_with_only_spaces_between_them_are_refused():
    with pytest.raises(ValueError, match="'haze water', which looks like several labels"):
        mk.Pipeline(k=1).fit(X[:3], ["haze", "haze water", "road"], task="multilabel")
    model = mk.Pipeline(k=1).fit(X[:3], ["fox", "red fox;owl", "red fox"], task="multilabel")
    assert model.classes.tolist() == ["fox", "owl", "red fox"]


@pytest.mark.parametrize("printed", [str, json.dumps])
def test_printed_labels_lose_their_escapes(printed):
    names = np.array(["a\\b", "café", 'it\'s "so"'])
    FEATURES.assign(labels=[printed(names[row > 0].tolist()) for row in MARKS]).to_csv("a.csv", index=False)
    reads("a.csv", names)
    FEATURES.assign(labels=[printed(row) for row in (MARKS > 0).tolist()]).to_csv("a.csv", index=False)
    reads("a.csv", range(3))


def test_dictionaries_are_not_taken_for_labels():
    records = [dict(zip(TAGS.tolist(), row, strict=True)) for row in MARKS.tolist()]
    for printed in (str, json.dumps, lambda record: str([record]), lambda record: str(list(record.items()))):
        FEATURES.assign(labels=list(map(printed, records))).to_csv("a.csv", index=False)
        with pytest.raises(ValueError, match="whose keys or values could be the labels"):
            reads("a.csv")
    for cells in (records, pa.array([list(record.items()) for record in records], pa.map_(pa.string(), pa.int8()))):
        pq.write_table(pa.table({**FEATURES, "labels": cells}), "a.parquet")
        with pytest.raises(ValueError, match="whose keys or values could be the labels"):
            reads("a.parquet")
