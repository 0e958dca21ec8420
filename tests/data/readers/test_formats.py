import pickle
import subprocess
import sys
import zipfile

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forms import FORMS, frame, sample, write_awa2, write_awa2_zip, write_form, write_hdf5, write_matlab73
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file
from scipy.io import savemat

from metricknn.data.data import Data
from metricknn.data.dataset import load_dataset, read_data
from metricknn.data.readers import read_matrix
from metricknn.data.rows import read

X, y = sample()
NAMES = np.array(["elk", "red fox", "café"])[y - 1]
STREAMED = ("plain.npz", "unnamed.npz", "features.npy", "plain.h5", "packed.hdf5", "rows73.mat", "columns73.mat")


def whole(path, **options):
    return load_dataset(path, test_size=0, **options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_and_split(form, tmp_path):
    path, options = write_form(tmp_path, form, X, y)
    dataset = load_dataset(path, **options)
    expected = load_dataset(write_form(tmp_path, "plain.npz", X, y)[0])
    assert_array_equal(whole(path, **options).references, X)
    assert_array_equal(dataset.queries, expected.queries)
    assert_array_equal(dataset.query_labels.astype(str), expected.query_labels.astype(str))
    assert dataset.summary == f"{form}: 36 training rows, 24 test rows, 4 features, 3 classes"


@pytest.mark.parametrize("form", STREAMED)
def test_large_arrays_stay_on_disk(form, tmp_path):
    features, labels = sample(rows=300, width=40)
    path, options = write_form(tmp_path, form, features, labels)
    rows = whole(path, memory="20KB", **options).references
    scattered = np.array([299, 3, 3, 150, 0])
    assert not isinstance(rows, np.ndarray)
    assert_array_equal(read(rows, scattered), features[scattered])
    assert_array_equal(read(rows, slice(7, 90)), features[7:90])
    assert read(rows, slice(7, 90)).flags.aligned
    split = load_dataset(path, memory="20KB", **options)
    assert_array_equal(read(split.references), load_dataset(path, **options).references)


@pytest.mark.parametrize("form", ["packed.npz", "table.csv", "lists.parquet", "rows.mat", "tensors.safetensors"])
def test_a_form_that_cannot_stream_is_refused_under_a_small_bound(form, tmp_path):
    path, _ = write_form(tmp_path, form, *sample(rows=300, width=40))
    with pytest.raises(
        ValueError, match=r"needs \d{2,3}\.\d KB, more than the 20\.0 KB that `memory` allows.*\.npy or HDF5"
    ):
        load_dataset(path, memory="20KB")


@pytest.mark.parametrize("form", [form for form in FORMS if not form.endswith(("csv", "txt", "dat", "unpacked"))])
@pytest.mark.parametrize("share", [0.05, 0.6])
def test_a_truncated_file_is_named(form, share, tmp_path):
    path, options = write_form(tmp_path, form, X, y)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=f"{form}.*truncated"):
        load_dataset(path, **options)


def test_missing_empty_and_unknown_files(tmp_path):
    (tmp_path / "empty.npz").touch()
    (tmp_path / "sheet.xlsx").write_bytes(b"PK")
    for name, message in {
        "none.csv": "no file",
        "empty.npz": "is empty",
        "sheet.xlsx": "damaged or of another format",
        "": "folder",
    }.items():
        with pytest.raises(ValueError, match=message):
            load_dataset(tmp_path / name)


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**4)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.write(tmp_path / "huge.npy", "X.npy")
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("X", (10**9, 10**4), "f8", chunks=(100, 100))
    for name in ("huge.npy", "huge.npz", "huge.h5"):
        with pytest.raises(ValueError, match=r"80\.0 TB"):
            read_data(tmp_path / name)


def test_a_flipped_byte_in_a_streamed_archive_is_noticed(tmp_path):
    path, _ = write_form(tmp_path, "plain.npz", *sample(rows=300, width=40))
    damaged = bytearray(path.read_bytes())
    damaged[50_000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        load_dataset(path, memory="20KB")


def run_conversion(error, folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(str(error.value).splitlines()[-1], {})


def test_object_arrays_are_not_unpickled_and_the_given_line_converts_them(tmp_path, monkeypatch):
    np.savez(tmp_path / "objects.npz", X=X, y=NAMES.astype(object))
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="unpickles nothing") as error:
        patch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
        load_dataset(tmp_path / "objects.npz")
    run_conversion(error, tmp_path, monkeypatch)
    assert_array_equal(whole("plain.npz").labels, NAMES)


def test_the_given_line_converts_a_pickled_dictionary(tmp_path, monkeypatch):
    np.save(tmp_path / "dictionary.npy", {"X": X, "y": y})
    with pytest.raises(ValueError, match="unpickles nothing") as error:
        load_dataset(tmp_path / "dictionary.npy")
    run_conversion(error, tmp_path, monkeypatch)
    assert_array_equal(whole("plain.npz").references, X)


def test_an_unused_object_array_does_no_harm(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=y, meta=np.array({"model": "m"}))
    assert_array_equal(whole(tmp_path / "a.npz").references, X)


@pytest.mark.parametrize(
    ("form", "module"),
    [("plain.h5", "h5py"), ("tensors.safetensors", "safetensors")],
)
def test_a_missing_extra_gives_its_install_command(form, module, tmp_path, monkeypatch):
    path, _ = write_form(tmp_path, form, X, y)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=f"pip install {module}$"):
        load_dataset(path)


def test_text_labels_in_binary_formats(tmp_path):
    padded = np.array([[ord(letter) for letter in name.ljust(7)] for name in NAMES], np.uint16)
    write_hdf5(tmp_path / "a.h5", {"X": X, "y": np.array(NAMES.tolist(), h5py.string_dtype())})
    np.savez(tmp_path / "a.npz", X=X, y=np.char.encode(NAMES))
    savemat(tmp_path / "chars.mat", {"X": X, "y": NAMES})
    savemat(tmp_path / "cells.mat", {"X": X, "y": NAMES.astype(object)})
    write_matlab73(tmp_path / "chars73.mat", {"X": X, "y": padded})
    write_matlab73(tmp_path / "cells73.mat", {"X": X, "y": NAMES.tolist()})
    frame(X, pd.Categorical(NAMES)).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert whole(path).labels.tolist() == NAMES.tolist(), path.name


def test_bfloat16_tensors_are_read_without_jax(tmp_path):
    save_file({"X": X.astype(ml_dtypes.bfloat16), "y": y}, tmp_path / "a.safetensors")
    code = (
        "import sys, metricknn; rows = metricknn.load_dataset(sys.argv[1], test_size=0).references; "
        "print(rows.dtype, float(rows[0, 0]), 'jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "a.safetensors"], capture_output=True, text=True)
    assert done.stdout.split() == ["float32", str(float(X.astype(ml_dtypes.bfloat16)[0, 0])), "False"], done.stderr


def test_several_matrices_or_label_vectors_are_listed_with_the_flag(tmp_path):
    np.savez(tmp_path / "a.npz", clip=X, dino=X[:, :2], coarse=y % 2, fine=y, ids=np.arange(60))
    with pytest.raises(ValueError, match=r"`features` one of: 'clip' \(60, 4\), 'dino' \(60, 2\)"):
        load_dataset(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=r"`label_column` one of: 'coarse' \(60,\), 'fine' \(60,\)$"):
        load_dataset(tmp_path / "a.npz", features="dino")
    dataset = whole(tmp_path / "a.npz", features="dino", label_column="fine")
    assert_array_equal(dataset.references, X[:, :2])
    assert_array_equal(dataset.labels, y)


@pytest.mark.parametrize("write", [savemat, write_matlab73])
def test_a_square_matlab_matrix_needs_its_orientation(write, tmp_path):
    features, labels = sample(rows=12, width=12)
    write(tmp_path / "a.mat", {"X": features, "y": labels})
    with pytest.raises(ValueError, match='`samples="rows"` or `samples="columns"`'):
        load_dataset(tmp_path / "a.mat")
    assert_array_equal(whole(tmp_path / "a.mat", samples="rows").references, features)
    assert_array_equal(whole(tmp_path / "a.mat", samples="columns").references, features.T)


@pytest.mark.parametrize("pattern", ["{kind}_{part}", "{part}/{kind}", "{part}_{kind}", "{kind}{part}"])
def test_names_mark_the_test_part(pattern, tmp_path):
    spans = {"train": slice(40), "val": slice(40, 45), "test": slice(45, 60)}
    arrays = {
        pattern.format(kind=kind, part=part): values[span]
        for kind, values in {"X": X, "y": y}.items()
        for part, span in spans.items()
    }
    write_hdf5(tmp_path / "a.h5", arrays)
    dataset = load_dataset(tmp_path / "a.h5")
    assert_array_equal(dataset.references, X[:40])
    assert_array_equal(dataset.query_labels, y[45:])
    assert "did not use" in dataset.notes[0]
    assert_array_equal(read_data(tmp_path / "a.h5", like=Data.of(X)).references, X[45:])


def test_columns_of_a_bare_array_by_number(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[np.arange(60), X, y])
    with pytest.raises(ValueError, match="`labels`"):
        load_dataset(tmp_path / "a.npy")
    with pytest.warns(UserWarning, match="column 1 of a.npy .* identifier"):
        load_dataset(tmp_path / "a.npy", label_column="-1")
    dataset = whole(tmp_path / "a.npy", label_column="6", id_column="1")
    assert_array_equal(dataset.references, X)
    assert dataset.labels.tolist() == y.tolist()


def test_nan_is_named_in_memory_and_on_disk(tmp_path):
    features, labels = sample(rows=300, width=40)
    features[250, 7] = np.nan
    for form in ("plain.npz", "packed.hdf5"):
        for memory in (None, "20KB"):
            with pytest.raises(ValueError, match="NaN at row 250, column 7"):
                read(whole(write_form(tmp_path, form, features, labels)[0], memory=memory).references)


@pytest.mark.parametrize(
    ("lists", "labels", "message"),
    [
        ([[1.0, 2.0], [1.0], [3.0, 4.0]], [1, 2, 1], "row 1 .* holds 1 numbers, but other rows hold 2"),
        ([[1.0, 2.0], None, [3.0, 4.0]], [1, 2, 1], "row 1 .*'vector'.* is empty"),
        ([[1.0, 2.0], [1.0, 2.0], [3.0, None]], [1, 2, 1], "row 2 .*'vector'.* missing"),
        ([[1.0, 2.0], [1.0, 2.0], [3.0, 4.0]], [1, None, 1], "row 1 .*'label'.* is empty"),
    ],
)
def test_bad_parquet_rows_are_named(lists, labels, message, tmp_path):
    pq.write_table(pa.table({"vector": lists, "label": labels}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path / "a.parquet")


def test_two_list_columns_need_the_flag(tmp_path):
    table = pa.table({"small": X[:, :2].tolist(), "large": X.tolist(), "score": X[:, 0], "label": y})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="`features` one of: 'small', 'large'"):
        load_dataset(tmp_path / "a.parquet")
    dataset = whole(tmp_path / "a.parquet", features="large")
    assert_array_equal(dataset.references, X)
    assert "left out 'small', 'score'" in dataset.notes[0]


def test_awa2_from_any_level_with_its_class_names(tmp_path):
    classes = ["antelope", "grizzly+bear", "killer+whale"]
    folder = write_awa2(tmp_path / "top", X, y, classes)
    write_awa2_zip(tmp_path / "a.zip", X, y, classes)
    for path in (tmp_path / "a.zip", folder / "AwA2-features.txt", folder, *list(folder.parents)[:3]):
        dataset = whole(path)
        assert_array_equal(dataset.references, X)
        assert dataset.labels.tolist() == [classes[label - 1] for label in y]
        assert dataset.ids[1] == "blue+whale_10002.jpg"


def test_awa2_cut_short(tmp_path):
    features = write_awa2(tmp_path, X, y) / "AwA2-features.txt"
    lines = features.read_text().splitlines(keepends=True)
    features.write_text("".join(lines[:50]))
    with pytest.raises(ValueError, match=r"60 .* 50 rows"):
        load_dataset(tmp_path)
    features.write_text("".join(lines[:50])[:-30])
    with pytest.raises(ValueError, match=r"line 50 of AwA2-features\.txt has 3 cells"):
        load_dataset(tmp_path)


def test_a_matrix_from_any_format(tmp_path):
    matrix = X[:4].T @ X[:4]
    np.save(tmp_path / "m.npy", matrix)
    np.savetxt(tmp_path / "m.csv", matrix, delimiter=",")
    savemat(tmp_path / "m.mat", {"M": matrix})
    for path in tmp_path.iterdir():
        assert_array_equal(read_matrix(path), matrix)
