"""Rows that are mostly zeros. They are kept as their stored values, and made dense only a block at a time."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.memory import format_size, require_memory
from metricknn.data.rows import Mapped, Narrowed, Rows, Selected, View, block_rows, read, spans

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

        if matrix.dtype.kind not in "biuf":
            raise TypeError(
                f"{name} must hold real numbers, but has dtype {matrix.dtype}; convert it with .astype(float)"
            )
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
            value, row, column = first_marked(rows, ~np.isfinite(rows.data))
            raise ValueError(
                f"{name} holds {'NaN' if np.isnan(value) else 'infinity'} at row {row}, column {column} "
                "(counted from 0); fill in the value or drop the row"
            )
        return cls(rows)

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    @property
    def T(self) -> "SparseRows":
        return SparseRows.of(self.source.T)


def first_marked(matrix: SparseMatrix, marks: np.ndarray) -> tuple[float, int, int]:
    """The first of the stored values that is marked, with its row and its column."""
    at = marks.argmax()
    row = np.searchsorted(matrix.indptr, at, side="right") - 1
    return matrix.data[at], int(row), int(matrix.indices[at])


def is_sparse(rows: Rows) -> bool:
    """Whether the rows can be read without being made dense."""
    return _stored(rows) is not None


def stays_sparse(rows: Rows) -> bool:
    """Whether the rows are sparse, and so empty that work on them should follow the stored values."""
    return is_sparse(rows) and values_per_row(rows) < _DENSEST * rows.shape[1]


def values_per_row(rows: Rows) -> float:
    """How many values a row stores, on average."""
    stored = _stored(rows)
    return rows.shape[1] if stored is None else stored.nnz / max(stored.shape[0], 1)


def _stored(rows: Rows) -> SparseMatrix | None:
    """The matrix under views that keep zeros. A row function says that it does by having a method ``sparse``."""
    while isinstance(rows, Selected) or (isinstance(rows, Mapped) and hasattr(rows.function, "sparse")):
        rows = rows.source
    return rows.source if isinstance(rows, SparseRows) else None


def read_sparse(rows: Any, index: slice | np.ndarray = slice(None)) -> SparseMatrix:
    """Some rows, or all, as a sparse matrix that must not be changed. Dense rows are converted block by block."""
    from scipy.sparse import csr_array, vstack

    if isinstance(rows, SparseRows):
        is_whole = isinstance(index, slice) and index.indices(len(rows)) == (0, len(rows), 1)
        return rows.source if is_whole else rows.source[index]
    if isinstance(rows, Selected):
        return read_sparse(rows.source, rows.indices[index])
    if is_sparse(rows):
        return rows.function.sparse(read_sparse(rows.source, index))
    numbers = np.arange(*index.indices(rows.shape[0])) if isinstance(index, slice) else index
    parts = spans(0, max(len(numbers), 1), block_rows(rows.shape[1]))
    return vstack([csr_array(read(rows, numbers[part]), dtype=np.float64) for part in parts], format="csr")


def read_as_stored(rows: Rows, index: slice | np.ndarray = slice(None)) -> Rows:
    """Some rows, or all, computed and held in memory: sparse if they were, and otherwise as an array."""
    return SparseRows(read_sparse(rows, index)) if is_sparse(rows) else read(rows, index)


def some_columns(rows: Rows, places: list[int]) -> Rows:
    """These columns of the rows. Sparse rows stay sparse, and rows that are outside memory stay there."""
    if is_sparse(rows):
        return SparseRows.of(read_sparse(rows)[:, places])
    return read(Narrowed(rows, places)) if type(rows) is np.ndarray else Narrowed(rows, places)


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
