"""Rows that are mostly zeros. They are kept as their stored values, and made dense only a block at a time."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.memory import format_size, require_memory
from metricknn.data.rows import Mapped, Rows, Selected, View, as_view, innermost, read
from metricknn.data.validation import check_real

SparseMatrix = Any
"""A SciPy ``csr_array`` whose columns rise along each row. SciPy's module is imported only where one is made."""

_DENSEST = 0.1  # from this share of stored values on, the dense kernels are quicker and take little more memory
_WORTH_A_WARNING = 200e6  # bytes


@dataclass(frozen=True, eq=False)
class SparseRows(View):
    """A sparse matrix as rows. `read` gives dense blocks of them, and `read_sparse` sparse ones."""

    source: SparseMatrix

    @classmethod
    def of(cls, matrix: Any, name: str = "the sparse matrix") -> "SparseRows":
        """From a SciPy matrix of any layout, which is left unchanged. Entries given twice are summed."""
        from scipy.sparse import csr_array

        check_real(matrix.dtype, name)
        try:
            if hasattr(matrix, "check_format"):  # kernels, SciPy's too, trust the indices
                matrix.check_format()
        except ValueError as error:
            raise ValueError(f"{name} is damaged ({error}); build it again") from None
        rows = csr_array(matrix)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        if not np.isfinite(rows.data).all():
            cells = rows.tocoo()
            at = np.isfinite(cells.data).argmin()
            raise ValueError(
                f"{name} holds {'NaN' if np.isnan(cells.data[at]) else 'infinity'} at row {cells.row[at]}, "
                f"column {cells.col[at]} (counted from 0); fill in the value or drop the row"
            )
        return cls(rows)

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def T(self) -> "SparseRows":
        return SparseRows.of(self.source.T)

    @property
    def values_per_row(self) -> float:
        return self.source.nnz / max(len(self), 1)

    def min(self, axis: int) -> np.ndarray:
        """The least value of each row or column, as of an array."""
        return self.source.min(axis).toarray().ravel()

    def sparse(self, index: slice | np.ndarray) -> SparseMatrix:
        is_whole = isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1)
        return self.source if is_whole else self.source[index]


class ZerosKept(Mapped):
    """Rows through a function that leaves every 0 a 0, and whose method ``sparse`` maps a sparse matrix."""

    function: Any

    def sparse(self, index: slice | np.ndarray) -> SparseMatrix:
        return self.function.sparse(read_sparse(self.source, index))


@dataclass(frozen=True, eq=False)
class Narrowed(View):
    """Some columns of the source, in the order of ``places``."""

    places: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], len(self.places)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return read(self.source, index).take(self.places, axis=1)

    def sparse(self, index: slice | np.ndarray) -> SparseMatrix:
        return read_sparse(self.source, index)[:, self.places].sorted_indices()


_KEEPING_ZEROS = Selected, Narrowed, ZerosKept


def is_sparse(rows: Rows) -> bool:
    """Whether the rows can be read without being made dense."""
    return isinstance(innermost(rows, _KEEPING_ZEROS), SparseRows)


def stays_sparse(rows: Rows) -> bool:
    """Whether the rows are sparse, and so empty that work on them should follow the stored values."""
    return values_per_row(rows) < _DENSEST * rows.shape[1]


def values_per_row(rows: Rows) -> float:
    """How many values a row stores, on average."""
    return getattr(innermost(rows, _KEEPING_ZEROS), "values_per_row", rows.shape[1])


def is_in_memory(rows: Rows) -> bool:
    """Whether they are rows of an array or a sparse matrix, and neither computed nor on a disk or a GPU."""
    return isinstance(innermost(rows, Selected), np.ndarray | SparseRows)


def read_sparse(rows: Rows, index: slice | np.ndarray = slice(None)) -> SparseMatrix:
    """Some rows, or all, as a sparse matrix that must not be changed."""
    return as_view(rows).sparse(index)


def read_as_stored(rows: Rows, index: slice | np.ndarray = slice(None)) -> Rows:
    """Some rows, or all, computed and held in memory: sparse if they were, and otherwise as an array."""
    return SparseRows(read_sparse(rows, index)) if is_sparse(rows) else read(rows, index)


def some_columns(rows: Rows, places: list[int]) -> Rows:
    """These columns of the rows. Sparse rows stay sparse, and rows that are outside memory stay there."""
    narrowed = Narrowed(rows, places)
    return read_as_stored(narrowed) if is_in_memory(rows) else narrowed


def announce_dense(rows: Rows, cause: str, instead: str = "search with the model itself") -> None:
    """Before ``cause`` makes sparse rows dense: refuse if they could not fit, and warn if they would be large.

    ``instead`` is what the user can do to keep them sparse.
    """
    if not stays_sparse(rows):
        return
    count, width = rows.shape
    size = 8 * count * width
    remedy = f'{instead}, or narrow the rows first with `norm="svd256"`'
    what = f"{cause} makes {count:,} sparse rows of {width:,} features dense, which"
    if size > _WORTH_A_WARNING:
        require_memory(size, what, remedy)
        warnings.warn(f"{what} is slow and takes up to {format_size(size)}; {remedy}", stacklevel=3)
