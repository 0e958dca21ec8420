"""Arrays in files, known by their headers until they are needed. Large ones stay on disk where the format allows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from metricknn.data.memory import budget
from metricknn.data.readers.options import ReadOptions
from metricknn.data.rows import Rows, View, read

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
    """

    title: str
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    stream: Callable[[], Rows] | None = None

    @property
    def size(self) -> int:
        """Its bytes in memory."""
        return prod(self.shape) * self.dtype.itemsize

    def whole(self, layout: ReadOptions) -> np.ndarray:
        """The array in memory, if it fits."""
        layout.require_room(self.size, f"{self.title}, of shape {self.shape},")
        return self.load()

    def rows(self, layout: ReadOptions) -> Rows:
        """The array in memory if it is small beside the budget, and otherwise on disk if it can stay there."""
        if self.stream and len(self.shape) == 2 and self.size > _SHARE_READ_WHOLE * budget(layout.memory):
            return self.stream()
        return self.whole(layout)


@dataclass(frozen=True, eq=False)
class Aligned(View):
    """A memory map that starts at an odd place in its file. Blocks are copied, so that kernels can read them."""

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return np.require(read(self.source, index), requirements="A")


def map_file(path: object, offset: int, shape: tuple[int, ...], dtype: np.dtype, *, fortran: bool = False) -> Rows:
    """The array whose bytes start at ``offset``, left on disk."""
    mapped = np.memmap(str(path), dtype, "r", offset, shape, "F" if fortran else "C")
    return mapped if mapped.flags.aligned else Aligned(mapped)
