"""HDF5 files. AnnData's .h5ad files are such, and so are MATLAB 7.3 files."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.labels import as_text
from metricknn.data.memory import budget, format_size
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.stored import Arrays, Stored, StoredSparse, map_file
from metricknn.data.rows import Rows, View, read_in_runs

_CHUNK_CACHE = 1 << 25


def stored_dataset(source: Source, title: str, dataset: Any) -> Stored:
    """A dataset as the plain array that it is."""

    def stream() -> Rows:
        if dataset.chunks:
            written = dataset.id.get_num_chunks() == np.ceil(np.divide(dataset.shape, dataset.chunks)).prod()
        else:
            written = dataset.is_virtual or dataset.id.get_storage_size() > 0
        if not written and dataset.nbytes > budget(None):  # streaming would spend hours on a mere claim
            size = format_size(dataset.nbytes)
            raise Refusal(f"{title} claims {size}, most of which was never written; export it again")
        offset = dataset.id.get_offset() if written else None
        if offset is None or dataset.id.get_type().get_size() != dataset.dtype.itemsize:
            return Chunked(dataset)
        return map_file(source.path, offset, dataset.shape, dataset.dtype)

    return Stored(title, dataset.shape, lambda: dataset[()], dataset.dtype, stream)


def open_hdf5(source: Source, stored: Callable[[Source, str, Any], Stored] = stored_dataset) -> Arrays:
    """The file's arrays by their paths, such as ``train/X``. Links to other files are not followed.

    A group in which AnnData or MATLAB keeps one array is that array. Any other dataset is what ``stored`` makes of it.
    """
    h5py = import_extra("h5py", "h5py", f"reading {source.name}")
    arrays: Arrays = {}

    def visit(name: str, item: Any) -> None:
        if name.rpartition("/")[0] in arrays or name.startswith(("#refs#", "#subsystem#")):  # parts of other arrays
            return
        title = f"{name!r} in {source.name}"
        encoding = as_text(item.attrs.get("encoding-type"))
        if "pandas_type" in item.attrs:
            raise Refusal(
                f"{source.name} is a pandas store, which may hold pickles. Convert it in Python:\n"
                f"import pandas as pd; pd.read_hdf({str(source.path)!r}).to_parquet('plain.parquet')"
            )
        if encoding in ("csr_matrix", "csc_matrix"):
            arrays[name] = _compressed(title, item, encoding, item.attrs["shape"], ("data", "indices", "indptr"))
        elif "MATLAB_sparse" in item.attrs:
            shape = item.attrs["MATLAB_sparse"], len(item["jc"]) - 1
            arrays[name] = _compressed(title, item, "csc_matrix", shape, ("data", "ir", "jc"))
        elif encoding == "categorical":
            arrays[name] = _categories(title, item["codes"], item["categories"])
        elif encoding.startswith("nullable-"):
            values = item["values"]
            arrays[name] = Stored(title, values.shape, lambda: _gapless(title, values, item["mask"][()]), values.dtype)
        elif "categories" in item.attrs:  # as AnnData 0.7 writes them
            arrays[name] = _categories(title, item, item.file[item.attrs["categories"]])
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            arrays[name] = stored(source, title, item)

    with reading(source.path):
        h5py.File(source.path, "r", rdcc_nbytes=_CHUNK_CACHE).visititems(visit)
    return arrays


def _compressed(title: str, group: Any, layout: str, shape: Any, parts: tuple[str, ...]) -> Stored:
    """A matrix of SciPy's class ``layout``, whose values, indices and pointers are these ``parts`` of the group."""
    from scipy import sparse

    shape = tuple(map(int, shape))
    return StoredSparse(title, shape, lambda: getattr(sparse, layout)(tuple(group[part][()] for part in parts), shape))


def _categories(title: str, codes: Any, categories: Any) -> Stored:
    names = categories if hasattr(categories, "shape") else categories["values"]
    return Stored(title, codes.shape, lambda: names[()][_gapless(title, codes, codes[()] < 0)], object)


def _gapless(title: str, dataset: Any, gaps: np.ndarray) -> np.ndarray:
    if gaps.any():
        raise Refusal(f"{title} has no value at row {gaps.argmax()} (counted from 0); fill it in or drop the row")
    return dataset[()]


def open_h5ad(source: Source) -> Arrays | Dataset:
    """AnnData: cells by genes in ``X``, embeddings in ``obsm``, and what is known of each cell in ``obs``.

    The rows are ``X`` unless ``features`` names another matrix. The genes name its columns, and the cells its rows.
    """
    stored = open_hdf5(source)
    if source.is_table:
        return stored
    with reading(source.path), import_module("h5py").File(source.path) as file:
        keys = [key for key in ("obs", "var", "raw/var") if key in file]
        index = {key: stored.pop(f"{key}/{as_text(file[key].attrs.get('_index'))}", None) for key in keys}
    arrays = {name: array for name, array in stored.items() if re.fullmatch(r"(obs|obsm)/[^/]+", name)}
    for name in filter(re.compile(r"(raw/)?X|layers/[^/]+").fullmatch, stored):
        genes = index.get("raw/var" if name == "raw/X" else "var")
        names = tuple(map(str, genes.vector(source))) if genes and genes.shape == stored[name].shape[1:] else None
        arrays["raw" if name == "raw/X" else name] = replace(stored[name], names=names)
    notes = []
    texts = [name for name, array in arrays.items() if name.startswith("obs/") and array.dtype == object]
    named = [name for name in arrays if fold(name.removeprefix("obs/")) in LABEL_NAMES]
    if source.labelled and not (source.label_column or named) and len(texts) == 1:
        source = replace(source, label_column=texts)
        notes.append(f"{source.name}: took {texts[0]!r} for the labels; `label_column` picks another.")
    embeddings = [name for name in arrays if name.startswith("obsm/")]
    if "X" in arrays and embeddings and not source.features:
        notes.append(f"{source.name}: the features are 'X'; `features` picks another, such as {embeddings[0]!r}.")
    found = read_arrays(replace(source, samples="rows"), arrays).noting(*notes)
    if found.ids is None and (cells := index.get("obs")):
        return replace(found, training=replace(found.training, ids=cells.vector(source)))
    return found


@dataclass(frozen=True, eq=False)
class Chunked(View):
    """A dataset's rows, or its columns as rows. Scattered rows are read in runs, which HDF5 does far faster."""

    source: Any
    transposed: bool = False

    @property
    def T(self) -> "Chunked":
        return Chunked(self.source, not self.transposed)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[::-1] if self.transposed else self.source.shape

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        if not isinstance(index, slice):
            return read_in_runs(self, index)
        with reading(self.source.file.filename):
            return self.source[:, index].T if self.transposed else self.source[index]
