"""HDF5 files, which MATLAB 7.3 files are too."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.labels import as_text
from metricknn.data.memory import budget, format_size
from metricknn.data.readers.faults import Refusal, reading
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.stored import Stored, map_file
from metricknn.data.rows import Rows, View, read_in_runs

_CHUNK_CACHE = 1 << 25


def open_hdf5(path: Path, options: ReadOptions) -> dict[str, Stored]:
    """The file's arrays by their paths, such as ``train/X``. A sparse or categorical group of AnnData's is one."""
    found = {}
    for name, dataset in datasets(path).items():
        group = dataset.parent
        encoding = as_text(group.attrs.get("encoding-type"))
        folder = name.rpartition("/")[0]
        title = f"{folder!r} in {path.name}"
        if encoding in ("csr_matrix", "csc_matrix"):
            found[folder] = Stored.of_sparse(title, group.attrs["shape"], partial(_sparse, group, encoding))
        elif encoding == "categorical":
            found[folder] = _categorical(title, group["codes"], group["categories"])
        elif encoding.startswith("nullable-"):
            found[folder] = Stored(
                title, group["values"].shape, group["values"].dtype, partial(_nullable, group, title)
            )
        elif "categories" in dataset.attrs:  # as AnnData 0.7 writes them
            found[name] = _categorical(f"{name!r} in {path.name}", dataset, dataset.file[dataset.attrs["categories"]])
        else:
            found[name] = stored_dataset(path, name, dataset)
    return found


def _sparse(group: Any, encoding: str) -> Any:
    from scipy import sparse

    parts = (group["data"][()], group["indices"][()], group["indptr"][()])
    return getattr(sparse, encoding)(parts, shape=tuple(group.attrs["shape"]))


def _categorical(title: str, codes: Any, categories: Any) -> Stored:
    def load() -> np.ndarray:
        _refuse_gaps(codes[()] < 0, title)
        return (categories if hasattr(categories, "shape") else categories["values"])[()][codes[()]]

    return Stored(title, codes.shape, np.dtype(object), load)


def _nullable(group: Any, title: str) -> np.ndarray:
    _refuse_gaps(group["mask"][()], title)
    return group["values"][()]


def _refuse_gaps(gaps: np.ndarray, title: str) -> None:
    if gaps.any():
        raise Refusal(f"{title} has no value at row {gaps.argmax()} (counted from 0); fill it in or drop the row")


def datasets(path: Path) -> dict[str, Any]:
    """The file's open datasets. Links to other files are not followed."""
    h5py = import_extra("h5py", "h5py", f"reading {path.name}")
    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = item

    with reading(path):
        file = h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE)
        file.visititems(visit)
        from_pandas = any("pandas_type" in item.parent.attrs for item in found.values())
    if from_pandas:
        raise ValueError(
            f"{path.name} is a pandas store, which may hold pickles. Convert it in Python:\n"
            f"import pandas as pd; pd.read_hdf({str(path)!r}).to_parquet('plain.parquet')"
        )
    return found


def stored_dataset(path: Path, name: str, dataset: Any) -> Stored:
    title = f"{name!r} in {path.name}"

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
        return map_file(path, offset, dataset.shape, dataset.dtype)

    return Stored(title, dataset.shape, dataset.dtype, lambda: np.asarray(dataset[()]), stream)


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
