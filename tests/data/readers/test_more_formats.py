"""JSON lines, ARFF, LIBSVM, word vectors, .fvecs, sparse matrices, .h5ad and structs."""

import bz2
import gzip
import json
import pickle
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from forms import frame, write_matlab73
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file
from small_set import X, codes, reads, y

import metricknn as mk
from metricknn.data.readers import npz_arrays
from metricknn.data.readers.options import ReadOptions
from metricknn.data.sparse import is_sparse

HOLES = np.where(np.arange(X.size).reshape(X.shape) % 3, X, 0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", y)


def write(name, lines):
    with {"gz": gzip.open, "z2": bz2.open}.get(name[-2:], open)(name, "wt", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return name


def joined(values, separator):
    return separator.join(map(str, values))


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson.gz", "a.json", "a.txt"])
def test_json_lines(name):
    records = [{"id": row, "meta": {"label": y[row]}, "vector": X[row].tolist()} for row in range(24)]
    assert reads(write(name, ["", *map(json.dumps, records)]), id_column="id").ids.tolist() == list(range(24))


@pytest.mark.parametrize("orient", ["records", "columns"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_document(orient, indent):
    frame(X, y).to_json("a.json", orient=orient, indent=indent)
    assert reads("a.json").feature_names == ("f0", "f1", "f2", "f3")


def test_json_text_is_evened_out_as_a_table_s_is():
    spelled = [f" {label}".replace("é", "e\u0301") if row % 2 else label for row, label in enumerate(y)]
    frame(X, spelled).to_json("a.jsonl", orient="records")
    reads("a.jsonl")


def test_a_bad_json_line_is_named():
    lines = frame(X, y).to_json(orient="records", lines=True).splitlines()
    with pytest.raises(ValueError, match=r"line 26 of a\.jsonl is not JSON"):
        mk.load_dataset(write("a.jsonl", [*lines, "", lines[0][:-9]]))
    with pytest.raises(ValueError, match=r"line 25, column 2 \('f1'\) .* is empty"):
        mk.load_dataset(write("a.jsonl", [*lines, '{"f0": 1, "f2": 1, "f3": 1, "label": "elk"}']))


def test_labels_from_json_lines():
    np.save("X.npy", X)
    path = write("y.jsonl", [json.dumps({"text": "words", "label": label}) for label in y])
    assert mk.load_dataset("X.npy", labels=path, test_size=0).labels.tolist() == y.tolist()


ARFF = [
    "% a comment",
    "@Relation 'the trees'",
    "@attribute name string",
    "@attribute seen date 'yyyy-MM-dd HH:mm'",
    "@attribute 'trunk width'\tREAL",
    "@attribute b real [0.0, 9.0]",
    "@attribute c INTEGER",
    "@attribute d numeric",
    "@attribute kind{elk, 'red fox', café}",
    "@data",
]


@pytest.mark.parametrize("name", ["a.arff", "a.dat.gz"])
def test_arff(name):
    dense = [f"'tree, {row}','2024-03-05 10:00', {joined(X[row], ', ')},'{y[row]}'" for row in range(24)]
    assert reads(write(name, [*ARFF, *dense, "%"])).feature_names == ("trunk width", "b", "c", "d")
    with pytest.raises(ValueError, match="line 35"):
        mk.load_dataset(write(name, [*ARFF, *dense, "a,b,1,2,3,elk"]))
    with pytest.raises(ValueError, match=r"line 35, column 4 .*`missing"):
        mk.load_dataset(write(name, [*ARFF, *dense, "a,b,1,?,3,4,elk"]))


def test_sparse_arff():
    cells = [[f"{place} {value}" for place, value in enumerate(row) if value] for row in HOLES]
    # The first class is the one that a sparse row leaves out.
    lines = [
        "{" + joined(row + [f"4 '{label}'"] * (label != "elk"), ", ") + "}" for row, label in zip(cells, y, strict=True)
    ]
    reads(write("a.arff", [*ARFF[:2], *ARFF[4:], *lines]), HOLES)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("name", ["a.libsvm", "a9a", "a.txt"])
def test_libsvm_keeps_its_columns_across_files(name, zero_based):
    dump_svmlight_file(HOLES, codes, name, zero_based=zero_based, comment="made today")
    assert is_sparse(reads(name, HOLES, codes).references)
    inner = HOLES * [0, 1, 1, 0]
    dump_svmlight_file(inner, codes, "inner.svm", zero_based=zero_based)
    assert_array_equal(mk.load_dataset(name, test="inner.svm").queries, inner)
    dump_svmlight_file(np.c_[HOLES, X], codes, "wider.svm", zero_based=zero_based)
    wider = mk.load_dataset(name, test="wider.svm")
    assert_array_equal(wider.queries, HOLES)
    assert "left out 96 values" in wider.notes[0]
    frame(X, codes).to_csv("named.csv", index=False)
    assert_array_equal(mk.load_dataset(name, test="named.csv").queries, X)


def test_libsvm_queries_whose_first_index_is_unknown():
    np.savez("a.npz", X=X, y=codes)
    dump_svmlight_file(X * [0, 1, 1, 1], codes, "b.svm", zero_based=True)
    with pytest.warns(UserWarning, match="start at 0 or at 1"):
        mk.load_dataset("a.npz", test="b.svm")


@pytest.mark.parametrize("counts", [["24 4"], []])
def test_word_vectors(counts):
    words = ["</s>", '"', ",", "#", "2024", "nan", "NA", ". . .", "a\u00a0b", *(f"w{row}" for row in range(15))]
    lines = [f"{word} {joined(row, ' ')} " for word, row in zip(words, X, strict=True)]
    dataset = mk.load_dataset(write("a.txt", counts + lines), labels="y.npy", test_size=0)
    assert_array_equal(dataset.references, X)
    assert dataset.ids.tolist() == words
    for last in ("w 1.5 2.5", "w 1.5 2.5 3.5 4.5 5.5"):
        with pytest.raises(ValueError, match=rf"line {24 + len(counts)}, .* but other rows hold 4"):
            mk.load_dataset(write("a.txt", [*counts, *lines[:-1], last]), labels="y.npy")


def test_word_vectors_cut_short():
    with pytest.raises(ValueError, match="24 vectors, but its first line says 30"):
        mk.load_dataset(
            write("a.vec", ["30 4", *(f"{row} {joined(X[row], ' ')}" for row in range(24))]), labels="y.npy"
        )


@pytest.mark.parametrize(("name", "dtype"), [("a.fvecs", "<f4"), ("a.bvecs", "u1"), ("a.ivecs", "<i4")])
@pytest.mark.parametrize("memory", [None, 500])
def test_vecs(name, dtype, memory, tmp_path):
    rows = np.abs(X * 2).astype(dtype)
    content = b"".join(np.int32(4).tobytes() + row.tobytes() for row in rows)
    (tmp_path / name).write_bytes(content)
    np.save("y.npy", codes)
    assert_array_equal(mk.load_dataset(name, labels="y.npy", test_size=0, memory=memory).references, rows)
    (tmp_path / name).write_bytes(content[:-1])
    with pytest.raises(ValueError, match="truncated"):
        mk.load_dataset(name, labels="y.npy")


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_save_npz(kind):
    sparse.save_npz("a.npz", kind(HOLES))
    dataset = mk.load_dataset("a.npz", labels="y.npy")
    assert is_sparse(dataset.references)
    assert_array_equal(dataset.references, HOLES[dataset.ids])


def test_a_wide_sparse_file_is_never_made_dense():
    wide = sparse.random_array((24, 10**6), density=1e-5, rng=0, format="csr")
    sparse.save_npz("a.npz", wide)
    savemat("a.mat", {"X": wide})
    for name in ("a.npz", "a.mat"):
        assert mk.load_dataset(name, labels="y.npy", memory="10MB").references.shape == (14, 10**6)


def write_h5ad(name, genes="abcd"):
    """The layout of anndata 0.8 and later."""
    with h5py.File(name, "w") as file:
        matrix = sparse.csr_array(HOLES)
        for part in ("data", "indices", "indptr"):
            file[f"X/{part}"] = getattr(matrix, part)
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        categories, file["obs/cell_type/codes"] = np.unique(y, return_inverse=True)
        file["obs/cell_type/categories"] = categories.astype(object)
        file["obs/cell_type"].attrs["encoding-type"] = "categorical"
        file["obs/counts"] = X[:, 0]
        file["obs/barcode"] = np.array([f"c{row}" for row in range(24)], object)
        file["var/_index"] = np.array(list(genes), object)
        file["obs"].attrs["_index"] = "barcode"
        file["var"].attrs["_index"] = "_index"
        file["obsm/X_pca"] = X[:, :2]
        file["obsp/distances"] = np.eye(24)
    return name


def test_h5ad():
    dataset = reads(write_h5ad("a.h5ad"), HOLES)
    assert is_sparse(dataset.references)
    assert (dataset.ids[1], dataset.feature_names) == ("c1", tuple("abcd"))
    reads("a.h5ad", X[:, :2], features="X_pca", label_column="cell_type")
    queries = mk.load_dataset("a.h5ad", test=write_h5ad("b.h5ad", "abdc")).queries
    assert is_sparse(queries)
    assert_array_equal(queries, HOLES[:, [0, 1, 3, 2]])
    with pytest.raises(ValueError, match="lacks 1 of the references' 4 features: 'd'"):
        mk.load_dataset("a.h5ad", test=write_h5ad("b.h5ad", "abce"))


def test_a_sparse_matrix_in_matlab_73():
    write_matlab73("a.mat", {"y": y.tolist()})
    columns = sparse.csc_array(HOLES)
    with h5py.File("a.mat", "r+") as file:
        file["X/data"] = columns.data
        file["X/ir"] = columns.indices.astype(np.uint64)
        file["X/jc"] = columns.indptr.astype(np.uint64)
        file["X"].attrs["MATLAB_sparse"] = np.uint64(len(HOLES))
    assert is_sparse(reads("a.mat", HOLES).references)


def test_a_matlab_table_is_called_that():
    write_matlab73("new.mat", {"T": np.zeros(6)})
    with h5py.File("new.mat", "r+") as file:
        file["T"].attrs.update({"MATLAB_class": np.bytes_("table"), "MATLAB_object_decode": 3})

    def element(kind, content):
        return np.array([kind, len(content)], "<u4").tobytes() + content + bytes(-len(content) % 8)

    def flags(matlab_class):
        return element(6, np.array([matlab_class, 0], "<u4").tobytes())

    handle = flags(13) + element(5, np.ones(2, "<i4").tobytes()) + element(1, b"") + element(6, bytes(4))
    names = element(1, b"T") + element(1, b"MCOS") + element(1, b"table")
    savemat("old.mat", {"X": X})
    with open("old.mat", "ab") as file:
        file.write(element(14, flags(17) + names + element(14, handle)))
    for name in ("new.mat", "old.mat"):
        with pytest.raises(ValueError, match=r"is a MATLAB table.*table2array"):
            reads(name)


def test_matlab_structs():
    savemat("one.mat", {"data": {"X": X, "y": y.astype(object), "settings": {"seed": 1}}})
    savemat("array.mat", {"samples": np.array(list(zip(X, y, strict=True)), [("features", "O"), ("label", "O")])})
    savemat("beside.mat", {"X": X, "y": y, "settings": {"X": np.eye(3)}})
    write_matlab73("new.mat", {"data/X": X, "data/y": y.tolist()})
    savemat("cells.mat", {"X": np.fromiter(X, object), "y": y})
    for name in ("one.mat", "array.mat", "cells.mat", "beside.mat", "new.mat"):
        reads(name)
    reads("one.mat", features="data.X")
    savemat("split.mat", {"train": {"X": X[:15], "y": codes[:15]}, "test": {"X": X[15:], "y": codes[15:]}})
    assert_array_equal(mk.load_dataset("split.mat").queries, X[15:])


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_float8_tensors(dtype):
    save_file({"X": X.astype(dtype), "y": codes}, "a.safetensors")
    reads("a.safetensors", X.astype(dtype).astype(np.float32), codes)


def test_the_unseen_classes_of_awa2():
    savemat("res101.mat", {"features": X.T, "labels": codes[:, None].astype("u1")})
    places = {"trainval_loc": np.flatnonzero(codes < 3)[:12], "test_unseen_loc": np.flatnonzero(codes == 3)}
    names = {"allclasses_names": y[:3, None].astype(object), "att": np.ones((85, 3))}
    savemat("att_splits.mat", names | {name: numbers[:, None].astype("u2") + 1 for name, numbers in places.items()})
    for dataset in (mk.load_dataset("att_splits.mat"), mk.load_dataset("res101.mat", test="att_splits.mat")):
        assert_array_equal(dataset.references, X[places["trainval_loc"]])
        assert_array_equal(dataset.queries, X[codes == 3])
        assert (set(dataset.labels), set(dataset.query_labels)) == ({"elk", "red fox"}, {"café"})


@pytest.mark.parametrize("name", ["a.npy", "a.csv", "a.h5", "a"])
def test_a_file_under_another_suffix_is_read(name):
    with open(name, "wb") as file:
        np.savez(file, X=X, y=y)
    reads(name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", gzip.compress(b"1,2\n"), "nor of a binary format"),
        ("a.pkl", pickle.dumps(X), "nor of a binary format"),
        ("a.npy", pickle.dumps(X), "of another format"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "of another format"),
        ("a.mat", b"# Created by Octave 9\n", "of another format"),
        ("a.npy.gz", gzip.compress(b"\x93NUMPY"), "unpack it"),
        ("a.bin", X.astype("f4").tobytes(), "nor of a binary format"),
        ("a.csv", "1.5,2.5,elk\n".encode("utf-16-le"), "no column of numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_format_is_refused(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        mk.load_dataset(name)


def test_data_and_a_model_in_each_other_s_place():
    mk.Pipeline(k=1).fit(X, y).save("model.npz")
    with pytest.raises(ValueError, match="is a metricknn model, not data"):
        mk.load_dataset("model.npz")
    frame(X, y).to_csv("a.csv")
    frame(X, y).to_parquet("a.parquet")
    np.savez("a.npz", X=X, y=y)
    for name in ("a.csv", "a.parquet", "a.npz", "y.npy"):
        with pytest.raises(ValueError, match="not a metricknn model, but data"):
            mk.load(name)


def test_numbers_and_several_labels():
    table = frame(X, y).drop(columns="label")
    table.assign(y=X[:, 0] * 2).to_csv("a.csv", sep=";", decimal=",")
    assert "numbers from" in reads("a.csv", labels=X[:, 0] * 2, task="regression").summary
    with pytest.raises(ValueError, match='`task="regression"`'):
        mk.load_dataset("a.csv", label_column="y")
    table.to_csv("a.csv", index=False)
    reads("a.csv", X[:, 2:], X[:, :2], task="regression", label_column="f0,f1")
    sets = [["a", "b"], [], ["b"]] * 8
    table.assign(a=codes == 1, b=(codes != 2) * 1).to_csv("marks.csv")
    table.assign(labels=[";".join(labels) for labels in sets]).to_csv("joined.csv")
    table.assign(labels=sets).to_parquet("lists.parquet")
    for name, column in {"marks.csv": "a,b", "joined.csv": None, "lists.parquet": None}.items():
        dataset = mk.load_dataset(name, task="multilabel", label_column=column, test_size=0)
        assert dataset.summary.endswith("4 features, 2 labels, 1 a row")
        assert mk.load_dataset(name, task="multilabel", label_column=column).queries.shape == (10, 4)


@pytest.mark.parametrize("line", ["{}\t{}\t{}\t{}\t'{}'", "{},{},{},{},'{}',", '{} {} {} {} "{}", {{0.5}} % weighted'])
def test_arff_with_tabs_final_commas_or_weights(line):
    rows = [line.format(*row, label) for row, label in zip(X, y, strict=True)]
    dataset = reads(write("a.arff", [*ARFF[:2], *ARFF[4:], *rows]))
    assert ("weights are not used" in dataset.notes[0]) == ("weighted" in line)


def test_orange():
    head = ["mass\tf0\tf1\ttree\tf2\tf3", "c\tc\tcontinuous\td\tc\tc", "meta\t\t\tclass\t\t"]
    rows = [joined([0.5, *row[:2], label, *row[2:]], "\t") for row, label in zip(X, y, strict=True)]
    assert reads(write("a.tab", head + rows)).feature_names == ("f0", "f1", "f2", "f3")


def test_h5ad_with_the_categories_of_anndata_07():
    with h5py.File(write_h5ad("a.h5ad"), "r+") as file:
        names, file["obs/tissue"] = np.unique(y, return_inverse=True)
        file["obs/tissue"].attrs["categories"] = file.create_dataset(
            "obs/__categories/tissue", data=names.astype("O")
        ).ref
    reads("a.h5ad", HOLES, label_column="tissue")


def test_an_excel_sheet_with_a_title():
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        frame(X, y).to_excel(book, sheet_name="Trees", startrow=2, startcol=1, index=False)
        book.sheets["Trees"]["A1"] = "Trees, measured in 2024"
        frame(X + 1, y).to_excel(book, sheet_name="Later")
    assert "a.xlsx[Trees]: read this sheet alone" in reads("a.xlsx").notes[0]
    pd.Series(y, name="species").to_excel("y.xlsx", index=False)
    np.save("X.npy", X)
    assert mk.load_dataset("X.npy", labels="y.xlsx", test_size=0).labels.tolist() == y.tolist()


def test_torch_files():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X, requires_grad=True)
    torch.save({"embeddings": rows, "labels": y.tolist(), "settings": {"model": "e5", "layers": [1, [2]]}}, "a.pt")
    reads("a.pt")
    torch.save((rows, torch.tensor(codes)), "a.pth")
    reads("a.pth", labels=codes)
    torch.save({"train": (rows, torch.tensor(codes)), "test": (rows[:5], torch.tensor(codes[:5]))}, "split.pt")
    assert_array_equal(mk.load_dataset("split.pt").queries, X[:5])
    torch.save(rows.bfloat16(), "b.pt")
    assert_array_equal(
        mk.load_dataset("b.pt", labels="y.npy", test_size=0).references, rows.bfloat16().float().detach()
    )
    torch.save({"X": rows, "y": Path("runs code")}, "c.pt")
    with pytest.raises(ValueError, match="unpickles nothing"):
        mk.load_dataset("c.pt")
    torch.save(rows.split(12), "batches.pt")
    with pytest.raises(ValueError, match="may be two batches"):
        mk.load_dataset("batches.pt", need_labels=False)
    assert_array_equal(mk.load_dataset("batches.pt", need_labels=False, features="X").references, X[:12])
    torch.save((rows, (rows > 0).long()), "marks.pt")
    assert_array_equal(mk.load_dataset("marks.pt", need_labels=False).references, X)
    torch.save([{"x": row} for row in rows], "d.pt")
    with pytest.raises(ValueError, match="no tensors that make a table; save a tensor"):
        mk.load_dataset("d.pt")


def test_a_model_is_read_from_the_file_that_was_opened():
    np.savez("a.npz", small=codes, large=X)
    arrays = npz_arrays("a.npz")
    np.savez("b.npz", large=X + 1, small=codes + 1)
    Path("b.npz").replace("a.npz")
    mapped = arrays["large"].rows(ReadOptions(memory=100))
    assert_array_equal(arrays["small"].whole(ReadOptions()), codes)
    del arrays
    assert type(mapped) is not np.ndarray
    assert_array_equal(mapped, X)


def test_json_columns_are_joined_by_their_rows_keys():
    columns = frame(X, y).to_dict()
    columns["label"] = dict(reversed(columns["label"].items()))
    found = reads(write("a.json", [json.dumps(columns)]))
    assert "took each of its 5 keys for a column" in found.notes[0]


def small_arff(*attributes, relation="plots"):
    head = [f"@relation '{relation}'", *(f"@attribute {one}" for one in attributes), "@data"]
    return write("a.arff", head + [f"{row % 5},{row % 3},{row % 2}" for row in range(12)])


def test_the_last_attribute_outranks_a_coordinate_called_y():
    places = mk.load_dataset(small_arff("X numeric", "Y numeric", "area numeric"), task="regression")
    assert places.feature_names == ("X", "Y")
    assert mk.load_dataset(small_arff("u numeric", "y numeric", "kind {0,1}")).feature_names == ("u", "y")
    assert mk.load_dataset(small_arff("y real", "u real", "v real"), task="regression").feature_names == ("u", "v")
    assert mk.load_dataset(small_arff("y numeric", "u numeric", "flag {0,1}")).feature_names == ("u", "flag")
    assert "took 'class'" in mk.load_dataset(small_arff("u numeric", "class {0,1,2}", "alive {0,1}")).notes[0]
    write("a.csv", ["x,y,area", *(f"{row % 5},{row % 3},{row % 2}" for row in range(12))])
    with pytest.raises(ValueError, match="cannot tell which column"):
        mk.load_dataset("a.csv", task="regression")


def test_the_last_attribute_is_no_feature_when_labels_are_not_wanted():
    path = small_arff("u numeric", "v numeric", "kind {0,1}", relation="plots-weka.filters.RemoveWithValues-S0.0-C 2")
    assert mk.load_dataset(path).feature_names == ("u", "v")
    assert mk.load_dataset(path, need_labels=False).feature_names == ("u", "v")
    assert mk.load_dataset(path, need_labels=False, keep=["kind"]).feature_names == ("u", "v", "kind")
