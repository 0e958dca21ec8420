"""Arrays in files, known by their headers until they are needed. Large ones stay on disk where the format allows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from metricknn.data.arrays import to_numpy
from metricknn.data.cell_values import text_array
from metricknn.data.files import OPEN_MAPS
from metricknn.data.labels import as_text
from metricknn.data.memory import budget
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.source import reading
from metricknn.data.rows import Rows, View, read
from metricknn.data.sparse import SparseRows

# A larger share of the budget would leave too little for the split's copy and for the search.
_SHARE_READ_WHOLE = 1 / 8


@dataclass(frozen=True)
class Stored:
    """An array that has not been read yet.

    Attributes:
        title: What errors call it.
        shape: Its shape, as the program that wrote it shows it.
        load: Reads all of it, as any library's array.
        dtype: Its type; that of objects for text of no fixed length.
        stream: Opens it as rows that stay on disk, where the format allows that.
        names: The names of its columns, if the file has any.
    """

    title: str
    shape: tuple[int, ...]
    load: Callable[[], Any]
    dtype: Any = "f8"
    stream: Callable[[], Rows] | None = None
    names: tuple[str, ...] | None = None

    @property
    def size(self) -> int:
        """Its bytes in memory."""
        return prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def is_vector(self) -> bool:
        return len(self.shape) in (1, 2) and prod(self.shape) == max(self.shape)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) > 1 and not np.issubdtype(self.dtype, np.character)

    def whole(self, options: ReadOptions) -> np.ndarray:
        """The array in memory, if it fits."""
        options.require_room(self.size, f"{self.title}, of shape {self.shape},")
        with reading(self.title):
            return to_numpy(self.load())

    def rows(self, options: ReadOptions) -> Any:
        """The array in memory if it is small beside the budget, and otherwise on disk if it can stay there."""
        if self.stream and len(self.shape) == 2 and self.size > _SHARE_READ_WHOLE * budget(options.memory):
            with reading(self.title):
                return self.stream()
        return self.whole(options)

    def vector(self, options: ReadOptions) -> np.ndarray:
        """The array as labels, identifiers or groups."""
        values = np.atleast_1d(self.whole(options))
        return plain_values(values.ravel()) if self.is_vector else values


Arrays = dict[str, Stored]
"""A file's arrays by their names. The one array of a *bare* file, such as an ``.npy``, has an empty name."""


class StoredSparse(Stored):
    """An array that ``load`` gives as a SciPy matrix. Its rows stay sparse."""

    def rows(self, options: ReadOptions) -> SparseRows:
        options.require_room(8 * self.shape[0], f"{self.title}, of shape {self.shape},")
        with reading(self.title):
            matrix = self.load()
        return SparseRows.of(matrix, self.title)


def plain_values(values: np.ndarray) -> np.ndarray:
    """Bytes as text, and whole numbers as integers: MATLAB's class 3.0 is 3 in any other format."""
    if values.dtype.kind in "SO":
        return text_array(list(map(as_text, values.tolist())))
    whole = values.dtype.kind == "f" and (np.abs(values) < np.float64(2**53)).all() and not (values % 1).any()
    return values.astype(np.int64) if whole else values


class FileMap(View):
    """A memory map that hands out only copies. So they are aligned for the kernels, and it alone holds the file."""

    source: np.memmap

    def __init__(self, source: np.memmap) -> None:
        super().__init__(source)
        OPEN_MAPS.add(self)

    @property
    def T(self) -> "FileMap":
        return FileMap(self.source.T)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return np.require(read(self.source, index), requirements="O")

    def release(self, path: Path) -> None:
        """If it maps this file, go on with a nameless copy of the rows, so that the file can be replaced."""
        if self.source.filename and Path(self.source.filename).resolve() == path:
            with TemporaryFile(dir=path.parent) as file:
                self.source.tofile(file)
                vars(self)["source"] = np.memmap(file, self.source.dtype, "r", shape=self.source.shape)


def map_file(file: Any, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool = False) -> Any:
    """The array whose bytes start at ``offset`` in a path or in an open archive, left on disk."""
    mapped = np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")
    return mapped if mapped.flags.aligned and isinstance(file, Path) else FileMap(mapped)
