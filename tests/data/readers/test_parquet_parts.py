"""Folders and globs of Parquet parts, as Spark, Dask and Hugging Face write them."""

import json
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forms import frame
from numpy.testing import assert_array_equal
from small_set import X, codes, reads, y

import metricknn as mk

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("pattern", ["part.{}.parquet", "part-{:05}-c000.snappy.parquet", "{}.parq", "{:06}_0"])
def test_parquet_parts_in_their_order(pattern, tmp_path):
    (tmp_path / "out").mkdir()
    rows = np.r_[X[:2].round(), X[2:]]
    table = frame(rows, y)
    parts = [table[:0], table[:2].astype(dict.fromkeys(table.columns[:4], int))]
    for number, part in enumerate(parts + [table[start : start + 2] for start in range(2, 24, 2)]):
        part.to_parquet(f"out/{pattern.format(number)}", index=False)
    table.to_parquet("out/_metadata")
    (tmp_path / "out/_SUCCESS").write_text("")
    (tmp_path / "out/README.md").write_text("words")
    for path in ("out", "out/*", "o*"):
        reads(path, rows)


def test_parquet_under_other_suffixes():
    for name in ("a.parquet.gzip", "a.parquet.gz", "a.dat"):
        frame(X, y).to_parquet(name, compression="gzip")
        reads(name)


def test_parquet_partitioned_by_label():
    frame(X, y).to_parquet("out", partition_cols=["label"])
    order = np.argsort(y, kind="stable")
    reads("out", X[order], y[order])


def test_parts_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "out").mkdir()
    frame(X, y).to_parquet("out/0.parquet")
    frame(X[:, :3], y).to_parquet("out/1.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet lacks 'f3'"):
        mk.load_dataset("out")
    (tmp_path / "out/1.parquet").write_text("")
    with pytest.raises(ValueError, match=r"1\.parquet: it is truncated"):
        mk.load_dataset("out")
    with pytest.raises(ValueError, match="no Parquet file matches"):
        mk.load_dataset("out/*.pq")


def write_hugging_face(path, rows, labels, names=("elk", "red fox", "café")):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"embedding": rows.tolist(), "label": labels}, metadata=metadata), path)
    return path


def test_hugging_face_splits_and_class_names(tmp_path):
    (tmp_path / "set/data").mkdir(parents=True)
    for name, span in {
        "train-0": slice(9),
        "train-1": slice(9, 15),
        "validation-0": slice(15, 18),
        "test-0": slice(18, 24),
    }.items():
        write_hugging_face(f"set/data/{name}-of-2.parquet", X[span], codes[span] - 1)
    dataset = mk.load_dataset("set")
    assert_array_equal(dataset.references, X[:15])
    assert dataset.query_labels.tolist() == y[18:].tolist()
    assert "did not use 'data/validation-0-of-2.parquet'" in dataset.notes[-1]
    with pytest.warns(UserWarning, match="-1, which marks a hidden label"):
        mk.load_dataset("set/data/train-*", test=write_hugging_face("hidden.parquet", X, np.full(24, -1)))
    twice = write_hugging_face("twice.parquet", X, codes - 1, ["crane", "elk", "crane"])
    reads(twice, labels=np.array(["crane (0)", "elk", "crane (2)"] * 8))


@pytest.mark.parametrize(("key", "values"), [("label", ["dev", "test", "train"]), ("team", ["dev", "ops", "sales"])])
def test_a_partition_named_like_a_split_is_a_column(key, values):
    frame(X, y).drop(columns="label").assign(**{key: values * 8}).to_parquet("out", partition_cols=[key])
    dataset = mk.load_dataset("out", split=False)
    assert dataset.test is None and sorted(dataset.labels) == sorted(values * 8)


def test_a_partition_that_is_a_split():
    frame(X, y).assign(split=["train"] * 15 + ["test"] * 9).to_parquet("out", partition_cols=["split"])
    assert_array_equal(mk.load_dataset("out").queries, X[15:])


def test_decimals_are_numbers():
    frame(X, y).assign(f1=[Decimal(row) / 4 for row in range(24)]).to_parquet("a.parquet")
    reads("a.parquet", np.c_[X[:, 0], np.arange(24) / 4, X[:, 2:]])


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="this PyArrow has no type for them")
def test_uuids_keep_their_spelling():
    ids = [UUID(int=row**20) for row in range(24)]
    pq.write_table(pa.table({**frame(X, y), "id": pa.array([one.bytes for one in ids], pa.uuid())}), "a.parquet")
    assert reads("a.parquet", id_column="id").ids.tolist() == list(map(str, ids))


def test_parts_of_which_only_some_store_their_index():
    frame(X, y)[:20].to_parquet("a.parquet")
    frame(X, y).iloc[[21, 20, 22, 23]].to_parquet("b.parquet")
    assert mk.load_dataset("*.parquet", split=False).references.shape == X.shape


def test_a_partitions_key_can_be_kept_as_a_feature():
    frame(X, y).assign(year=[2020, 2021] * 12).to_parquet("parts", partition_cols=["year"])
    assert mk.load_dataset("parts", keep=["year"], split=False).references[[0, -1], -1].tolist() == [2020, 2021]
