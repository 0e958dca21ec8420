"""Arrays in files, known by their headers until they are needed. Large ones stay on disk where the format allows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from metricknn.data.cell_values import text_array
from metricknn.data.files import OPEN_MAPS
from metricknn.data.labels import as_text
from metricknn.data.memory import budget
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import ReadOptions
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
        dtype: Its type; that of objects for text of no fixed length.
        load: Reads all of it.
        stream: Opens it as rows that stay on disk, where the format allows that.
        sparse: Reads it as a SciPy matrix, if it is stored as one.
        names: The names of its columns, if the file has any.
    """

    title: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    stream: Callable[[], Rows] | None = None
    sparse: Callable[[], Any] | None = None
    names: tuple[str, ...] | None = None

    @classmethod
    def of_sparse(cls, title: str, shape: Any, read_matrix: Callable[[], Any]) -> "Stored":
        return cls(title, tuple(map(int, shape)), np.dtype(float), lambda: read_matrix().toarray(), sparse=read_matrix)

    @property
    def size(self) -> int:
        """Its bytes in memory."""
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_vector(self) -> bool:
        return len(self.shape) in (1, 2) and prod(self.shape) == max(self.shape)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) > 1 and self.dtype.kind not in "SU"

    def whole(self, options: ReadOptions) -> np.ndarray:
        """The array in memory, if it fits."""
        options.require_room(self.size, f"{self.title}, of shape {self.shape},")
        with reading(self.title):
            return self.load()

    def rows(self, options: ReadOptions) -> Rows:
        """The array in memory if it is small beside the budget, and otherwise on disk if it can stay there."""
        if self.sparse:
            options.require_room(8 * self.shape[0], f"{self.title}, of shape {self.shape},")
            with reading(self.title):
                matrix = self.sparse()
            return SparseRows.of(matrix, self.title)
        if self.stream and len(self.shape) == 2 and self.size > _SHARE_READ_WHOLE * budget(options.memory):
            with reading(self.title):
                return self.stream()
        return self.whole(options)

    def vector(self, options: ReadOptions) -> np.ndarray:
        """The array as labels, identifiers or groups."""
        values = np.atleast_1d(self.whole(options))
        return plain_values(values.ravel()) if self.is_vector else values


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
