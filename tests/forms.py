"""One small data set, and a writer for each form in which people keep it."""

import gzip
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file
from scipy.io import savemat
from scipy.sparse import csc_matrix


def sample(rows=60, width=4, classes=3, seed=0):
    """Overlapping classes, numbered from 1, whose features need all 17 digits."""
    labels = np.arange(rows) % classes + 1
    return np.random.default_rng(seed).normal(size=(rows, width)) + labels[:, None], labels


def frame(features, labels):
    return pd.DataFrame(features, columns=[f"f{place}" for place in range(features.shape[1])]).assign(label=labels)


def write_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)


def write_matlab73(path, arrays, **options):
    """HDF5 behind MATLAB's 512-byte header, with axes reversed. A list of text becomes a cell array."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def add(name, array, kind, **options):
            file.create_dataset(name, data=np.atleast_2d(array).T, **options).attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for name, array in arrays.items():
            if isinstance(array, list):
                units = [np.frombuffer(text.encode("utf-16-le"), "<u2") for text in array]
                cells = [add(f"#refs#/{name}{row}", text, "char") for row, text in enumerate(units)]
                add(name, np.array(cells, h5py.ref_dtype), "cell")
            else:
                add(name, array, "char" if array.dtype == np.uint16 else "double", **options)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_awa2(top, features, labels, classes=None):
    folder = top / "Animals_with_Attributes2" / "Features" / "ResNet101"
    folder.mkdir(parents=True)
    np.savetxt(folder / "AwA2-features.txt", features, fmt="%.17g")
    np.savetxt(folder / "AwA2-labels.txt", labels, fmt="%d")
    (folder / "AwA2-filenames.txt").write_text("".join(f"blue+whale_{10001 + row}.jpg\n" for row in range(len(labels))))
    if classes:
        listed = "".join(f"{number:6}\t{name}\n" for number, name in enumerate(classes, 1))
        (top / "Animals_with_Attributes2" / "classes.txt").write_text(listed)
    return folder


def write_awa2_zip(path, features, labels, classes=None):
    top = path.with_suffix("")
    write_awa2(top, features, labels, classes)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in top.rglob("*.txt"):
            archive.write(file, file.relative_to(top))


def _lists(features, labels, list_type):
    columns = {"text": [f"sentence {row}" for row in range(len(labels))], "label": labels}
    return pa.table(columns | {"embedding": pa.array(features.tolist(), list_type)})


def _with_labels_file(path, features, labels):
    np.save(path, features) if path.suffix == ".npy" else np.savetxt(path, features)
    np.savetxt(path.with_name("labels.txt"), labels, fmt="%d")
    return {"labels": path.with_name("labels.txt")}


# A writer takes the path, the features and the labels. It may return options for the loader.
FORMS = {
    "plain.npz": lambda path, X, y: np.savez(path, X=X, y=y),
    "packed.npz": lambda path, X, y: np.savez_compressed(path, embeddings=X, targets=y),
    "unnamed.npz": lambda path, X, y: np.savez(path, np.asfortranarray(X), y),
    "big-endian.npz": lambda path, X, y: np.savez(path, X=X.astype(">f8"), y=y.astype(">i2")),
    "features.npy": _with_labels_file,
    "features.txt": _with_labels_file,
    "table.csv": lambda path, X, y: frame(X, y).to_csv(path, index=False),
    "indexed.csv": lambda path, X, y: frame(X, y).to_csv(path),
    "numbered.csv": lambda path, X, y: pd.DataFrame(X).assign(label=y).to_csv(path),
    "european.csv": lambda path, X, y: frame(X, y).to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "lists.csv": lambda path, X, y: pd.DataFrame({"label": y, "embedding": X.tolist()}).to_csv(path, index=False),
    "table.tsv.gz": lambda path, X, y: path.write_bytes(gzip.compress(frame(X, y).to_csv(sep="\t").encode())),
    "table.csv.xz": lambda path, X, y: frame(X, y).to_csv(path),
    "headerless.dat": lambda path, X, y: frame(X, y).to_csv(path, sep=" ", header=False, index=False),
    "columns.parquet": lambda path, X, y: frame(X, y).set_axis(np.arange(len(y)) ** 2).to_parquet(path),
    "lists.parquet": lambda path, X, y: pq.write_table(_lists(X, y, pa.list_(pa.float64())), path, row_group_size=7),
    "fixed.parquet": lambda path, X, y: pq.write_table(_lists(X, y, pa.list_(pa.float64(), X.shape[1])), path),
    "plain.h5": lambda path, X, y: write_hdf5(path, {"features": X, "labels": y}),
    "packed.hdf5": lambda path, X, y: write_hdf5(path, {"run/X": X, "run/y": y}, compression="gzip"),
    "rows.mat": lambda path, X, y: savemat(path, {"X": X, "y": y.astype(float)}),
    "res101.mat": lambda path, X, y: savemat(
        path, {"features": X.T, "labels": y[:, None].astype("u1"), "image_files": y[:, None].astype(str).astype(object)}
    ),
    "sparse.mat": lambda path, X, y: savemat(path, {"fea": csc_matrix(X), "gnd": y}, do_compression=True),
    "rows73.mat": lambda path, X, y: write_matlab73(path, {"X": X, "y": y.astype(float)}),
    "columns73.mat": lambda path, X, y: write_matlab73(path, {"X": X.T, "y": y.astype(float)}, compression="gzip"),
    "tensors.safetensors": lambda path, X, y: save_file({"embeddings": X, "labels": y}, path),
    "AwA2-features.zip": write_awa2_zip,
    "unpacked": write_awa2,
}


def write_form(folder, name, features, labels):
    """The file's path, and the loader's options."""
    options = FORMS[name](folder / name, features, labels)
    return folder / name, options if isinstance(options, dict) else {}
