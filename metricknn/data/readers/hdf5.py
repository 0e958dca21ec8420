"""HDF5 files, which MATLAB 7.3 files are too."""

from dataclasses import dataclass
from functools import partial
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.memory import require_memory
from metricknn.data.readers.faults import reading
from metricknn.data.readers.stored import Stored, map_file
from metricknn.data.rows import Rows, View, block_rows

_CHUNK_CACHE = 1 << 25


def open_hdf5(path: Path) -> dict[str, Stored]:
    """The file's datasets by their paths, such as ``train/X``."""
    return {name: stored_dataset(path, name, dataset) for name, dataset in datasets(path).items()}


def datasets(path: Path) -> dict[str, Any]:
    """The file's open datasets. Links to other files are not followed."""
    h5py = import_extra("h5py", "formats", f"reading {path.name}")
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


def stored_dataset(path: Path, name: str, dataset: Any, *, transposed: bool = False) -> Stored:
    """A dataset, with its axes reversed if ``transposed``."""

    def load() -> np.ndarray:
        with reading(path):
            return np.asarray(dataset[()]).T if transposed else np.asarray(dataset[()])

    title, shape = f"{name!r} in {path.name}", dataset.shape[::-1] if transposed else dataset.shape
    return Stored(title, shape, dataset.dtype, load, partial(_stream, path, title, dataset, transposed))


def _stream(path: Path, title: str, dataset: Any, transposed: bool) -> Rows:
    if dataset.chunks:
        chunks = prod(ceil(length / step) for length, step in zip(dataset.shape, dataset.chunks, strict=True))
        written = dataset.id.get_num_chunks() == chunks
    else:
        written = dataset.is_virtual or dataset.id.get_storage_size() > 0
    if not written:  # its size is then only a claim, which streaming would spend hours on
        require_memory(dataset.nbytes, f"{title}, most of which was never written,", "export it again")
    offset = None if dataset.chunks or not written else dataset.id.get_offset()
    if offset is None or dataset.id.get_type().get_size() != dataset.dtype.itemsize:
        return Chunked(dataset, transposed)
    with reading(path):
        return map_file(
            path, offset, dataset.shape[::-1] if transposed else dataset.shape, dataset.dtype, fortran=transposed
        )


@dataclass(frozen=True, eq=False)
class Chunked(View):
    """A dataset's rows, or its columns as rows. Scattered rows are read in runs, which HDF5 does far faster."""

    transposed: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[::-1] if self.transposed else self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        if isinstance(index, slice):
            with reading(self.source.file.filename):  # type: ignore[attr-defined]
                return self.source[:, index].T if self.transposed else self.source[index]
        rows, order = np.empty((len(index), self.shape[1]), self.dtype), np.argsort(index)
        starts = np.flatnonzero(np.diff(index[order] // block_rows(self.shape[1]), prepend=-1))
        for run in np.split(order, starts)[1:]:
            first, last = index[run[0]], index[run[-1]]
            rows[run] = self[first : last + 1][index[run] - first]
        return rows
