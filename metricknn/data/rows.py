"""Tables of features that are read a block of rows at a time, so that they need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from metricknn.data.arrays import to_numpy

_BLOCK_VALUES = 1 << 18
_BLOCKS_IN_STRETCH = 8


class Rows(Protocol):
    """A NumPy array, a memory map, an HDF5 dataset, a Dask or GPU array, or a `View` of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class View:
    """Rows derived from ``source`` when they are read. Index one with a slice or an array of row numbers."""

    source: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return read(self.source, slice(0, 0)).dtype

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return read(self.source, index)

    def sparse(self, index: slice | np.ndarray) -> Any:
        """Some rows as a SciPy matrix that must not be changed. Dense rows are converted block by block."""
        from scipy.sparse import csr_array, vstack

        numbers = row_numbers(self, index)
        parts = spans(0, max(len(numbers), 1), block_rows(self.shape[1]))
        return vstack([csr_array(self[numbers[part]], dtype=np.float64) for part in parts], format="csr")

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(read(self), dtype)


@dataclass(frozen=True, eq=False)
class Selected(View):
    """Some rows of the source, in the order of ``indices``."""

    indices: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.indices), self.source.shape[1]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return read(self.source, self.indices[index])

    def sparse(self, index: slice | np.ndarray) -> Any:
        return as_view(self.source).sparse(self.indices[index])


@dataclass(frozen=True, eq=False)
class Mapped(View):
    """The source's rows through a function that takes a block to ``width`` float64 columns, row by row."""

    function: Callable[[np.ndarray], np.ndarray]
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.width

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers = range(len(self))[index] if isinstance(index, slice) else index
        mapped = np.empty((len(numbers), self.width))
        size = block_rows(self.source.shape[1]) * max(read_ahead(self), _BLOCKS_IN_STRETCH)
        for span in spans(0, len(numbers), size):
            part = numbers[span]
            where = slice(part.start, part.stop, part.step) if isinstance(part, range) else part
            mapped[span] = self.function(read(self.source, where))
        return mapped


def as_view(rows: Rows) -> View:
    return rows if isinstance(rows, View) else View(rows)


def innermost(rows: Any, through: Any = View) -> Any:
    """What lies under all views, or under those of the classes ``through``."""
    while isinstance(rows, through):
        rows = rows.source
    return rows


def row_numbers(rows: Rows, index: slice | np.ndarray) -> np.ndarray:
    """The numbers of the rows that an index picks."""
    return np.arange(*index.indices(rows.shape[0])) if isinstance(index, slice) else np.asarray(index)


def read(rows: Rows, index: slice | np.ndarray = slice(None)) -> np.ndarray:
    """Some rows, or all, as a NumPy array. ``index`` is a forward slice, or row numbers in any order."""
    if hasattr(rows, "dask") and not rows[index].size:  # Dask would compute a chunk to give none of it
        return to_numpy(np.empty((0, rows.shape[1]), rows.dtype))
    if hasattr(rows, "copy_to_host"):  # Numba's arrays take no row numbers, and no empty slice
        return read_in_runs(rows, row_numbers(rows, index))
    if isinstance(index, slice) or isinstance(rows, np.ndarray | View):
        return to_numpy(rows[index])
    # HDF5 takes row numbers only in rising order, without repeats.
    distinct, inverse = np.unique(index, return_inverse=True)
    return to_numpy(rows[distinct])[inverse]


def read_in_runs(rows: Rows, numbers: np.ndarray) -> np.ndarray:
    """Scattered rows of a source that is best read in slices. Each run that holds some is read, and picked from."""
    taken = np.empty((len(numbers), rows.shape[1]), rows.dtype)
    order = np.argsort(numbers)
    runs = numbers[order] // (block_rows(rows.shape[1]) * _BLOCKS_IN_STRETCH)
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    for run in np.split(order, starts)[1:]:
        wanted = numbers[run]
        taken[run] = to_numpy(rows[int(wanted[0]) : int(wanted[-1]) + 1])[wanted - wanted[0]]
    return taken


def frozen(block: np.ndarray) -> np.ndarray:
    """A read-only view in C order. One compiled kernel then serves read-only and writeable input alike."""
    flags = block.flags
    view = block.view() if flags.c_contiguous and flags.aligned else block.copy()
    view.flags.writeable = False
    return view


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Consecutive slices of ``size`` rows, the last perhaps shorter."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def block_rows(width: int) -> int:
    """Rows in one block. It depends on the width alone, so that sums over blocks are the same under any budget."""
    return max(1, _BLOCK_VALUES // width)


def read_ahead(rows: Rows) -> int:
    """How many times more rows to take in one read than are needed. Any read of a Dask array computes a whole chunk."""
    return 64 if hasattr(innermost(rows), "dask") else 1


def blocks(rows: Rows) -> Iterator[tuple[int, np.ndarray]]:
    """Each block of rows, with the number of its first row."""
    size = block_rows(rows.shape[1])
    for stretch in spans(0, rows.shape[0], size * read_ahead(rows)):
        taken = read(rows, stretch)
        for start in range(0, len(taken), size):
            yield stretch.start + start, taken[start : start + size]
