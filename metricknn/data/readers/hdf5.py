"""HDF5 files. The readers of AnnData and of MATLAB 7.3 start from these arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.labels import as_text
from metricknn.data.memory import budget, format_size
from metricknn.data.readers.source import Refusal, Source, reading
from metricknn.data.readers.stored import Arrays, Stored, StoredSparse, map_file
from metricknn.data.rows import Rows, View, read_in_runs

_CHUNK_CACHE = 1 << 25


def stored_dataset(source: Source, title: str, dataset: Any) -> Stored:
    """A dataset as the plain array that it is."""

    def whole() -> Any:
        """The dataset, unless it is virtual and HDF5 would give zeros for a file that is gone."""
        for name in {part.file_name for part in dataset.virtual_sources()} if dataset.is_virtual else ():
            places = Path(name), source.path.parent / name, source.path.with_name(Path(name).name or "_")
            if "%" not in name and not any(map(Path.exists, places)):
                raise Refusal(f"{title} has its values in {name}, which is missing; put that file beside it")
        return dataset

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
            return Chunked(whole())
        return map_file(source.path, offset, dataset.shape, dataset.dtype)

    return Stored(title, dataset.shape, lambda: whole()[()], dataset.dtype, stream)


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
            arrays[name] = _categories(source, title, item["codes"], item["categories"])
        elif encoding.startswith("nullable-"):
            values, gaps = item["values"], item["mask"]
            arrays[name] = Stored(title, gaps.shape, partial(_blanked, source, title, values, gaps), values.dtype)
        elif isinstance(item.attrs.get("categories"), h5py.Reference):  # as AnnData 0.7 writes them
            arrays[name] = _categories(source, title, item, item.file[item.attrs["categories"]])
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            arrays[name] = stored(source, title, item)

    with reading(source.path):
        file = h5py.File(source.path, "r", rdcc_nbytes=_CHUNK_CACHE)
        file.visititems(visit)
        for name in file:
            if isinstance(file.get(name, getlink=True), h5py.ExternalLink):
                arrays[name] = Stored(name, (), partial(_refuse_link, f"{name!r} in {source.name}"))
    return arrays


def _refuse_link(title: str) -> None:
    raise Refusal(f"{title} is a link to another file, which is not followed; name that file, or copy the array in")


def _compressed(title: str, group: Any, layout: str, shape: Any, parts: tuple[str, ...]) -> Stored:
    """A matrix of SciPy's class ``layout``, whose values, indices and pointers are these ``parts`` of the group."""
    from scipy import sparse

    shape = tuple(map(int, shape))
    return StoredSparse(title, shape, lambda: getattr(sparse, layout)(tuple(group[part][()] for part in parts), shape))


def _categories(source: Source, title: str, codes: Any, categories: Any) -> Stored:
    names = categories if hasattr(categories, "shape") else categories["values"]

    def load() -> np.ndarray:
        return _blanked(source, title, (names[()] if len(names) else codes[()])[codes[()]], codes[()] < 0)

    return Stored(title, codes.shape, load, object)


def _blanked(source: Source, title: str, values: Any, gaps: Any) -> np.ndarray:
    """The values, with empty text at the ``gaps`` if rows may lack a label."""
    if not np.any(gaps):
        return values[()]
    if not source.partly_labelled:
        raise Refusal(f"{title} has no value at row {np.argmax(gaps)} (counted from 0); fill it in or drop the row")
    return np.where(gaps, "", values[()].astype(object))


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
