"""Float64 maps of rows that both devices can run, with one order of summation.

Calling one maps a block of rows on the CPU. In a `Mapped` view that a GPU searches, it runs on the card.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.limits import cores
from metricknn.data.rows import Mapped, Rows, frozen, read
from metricknn.data.sparse import SparseMatrix
from metricknn.search.compiling.account import kernels_pay
from metricknn.search.compiling.jit import Function
from metricknn.search.cpu import uncompiled
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.preparing import Preparation, unit_rows

_NO_MEAN = np.zeros(1)
_PREPARING_NANOSECONDS = 4  # for each value, without a kernel
_PRODUCT_NANOSECONDS = 0.35


def prepare(
    preparation: Preparation, rows: np.ndarray, out: np.ndarray, shift: float = 0.0, mean: np.ndarray = _NO_MEAN
) -> np.ndarray:
    """Write a block of rows to ``out`` as the deciding score reads them, and return that."""
    if preparation in uncompiled.PREPARATIONS and not kernels_pay(_PREPARING_NANOSECONDS * rows.size):
        out[:] = rows
        uncompiled.PREPARATIONS[preparation](out)
    else:
        from metricknn.search.cpu.scoring import prepare_kernel

        dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
        prepare_kernel(preparation)(frozen(np.asarray(rows, dtype)), out, shift, mean)
    return out


def read_roughly(rows: Rows, span: slice) -> tuple[np.ndarray, float]:
    """Some rows, multiplied by BLAS where they pass through a matrix, and how far at most that moves any of them."""
    if isinstance(rows, Mapped) and isinstance(rows.function, UnitNorm | LinearMap):
        return rows.function.roughly(*read_roughly(rows.source, span))
    return read(rows, span), 0.0


def _rounding(block: np.ndarray) -> float:
    """Twice the most that a float64 sum along a row is off, as a share of the sum of its terms' sizes."""
    return (block.shape[1] + 8) * 2.0**-51


@dataclass(frozen=True)
class UnitNorm:
    """Divides each non-zero row by its p-norm; for infinite p, by its largest entry."""

    p: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        scaled = prepare(unit_rows(float(self.p)), rows, np.empty(rows.shape))
        self._check(scaled[:, 0])
        return scaled

    def roughly(self, rows: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
        """Map rows that are known only to within a Euclidean ``radius``. Returns them and their new radius."""
        if self.p != 2:
            return self(rows), math.inf if radius else 0.0
        rows = np.asarray(rows, np.float64)
        lengths = np.sqrt(np.vecdot(rows, rows))
        if 1e-140 < lengths.min() <= lengths.max() < 1e140:
            return rows / lengths[:, None], 3 * radius / lengths.min() + _rounding(rows)
        return self(rows), math.inf if radius else 0.0

    def sparse(self, rows: SparseMatrix) -> SparseMatrix:
        """Divide sparse rows by their norms. They stay sparse."""
        from metricknn.search.direct.sparse_rows import prepared

        scaled = prepared(rows, unit_rows(float(self.p)))
        self._check(scaled.data)
        return scaled

    def _check(self, values: np.ndarray) -> None:
        if self.p < 1 and np.isnan(values).any():
            raise ValueError(f"a row's l{self.p:g} norm is beyond float64's range; use a larger P")


@dataclass(frozen=True, eq=False)
class Standardization:
    """``(rows - shift) / scale``, where both are float64 and hold a value for each column."""

    shift: np.ndarray
    scale: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        block = rows - self.shift
        block /= self.scale
        return block


class LinearMap:
    """``(rows - mean) @ matrix.T``. Unlike that of BLAS, its result for a row does not depend on the row's batch."""

    def __init__(self, matrix: np.ndarray, mean: np.ndarray = _NO_MEAN) -> None:
        self.matrix = matrix
        self.mean = mean

    def __reduce__(self) -> tuple:
        return LinearMap, (self.matrix, self.mean)  # another processor has other panels

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        is_compiled = kernels_pay(_PRODUCT_NANOSECONDS * len(rows) * self.matrix.size / cores())
        multiply = self._kernel if is_compiled else self._by_numpy
        mapped = np.empty((len(rows), len(self.matrix)))

        def map_span(span: slice) -> None:
            mapped[span] = multiply(rows[span] - self.mean)

        Workers(None).split(map_span, len(rows), self.matrix.size / 16 + rows.shape[1], 96)
        return mapped

    def roughly(self, rows: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
        """Map rows that are known only to within a Euclidean ``radius``. Returns them and their new radius."""
        centred = rows - self.mean
        longest = math.sqrt(np.vecdot(centred, centred).max() + 1e-300)
        stretch = math.sqrt(np.vdot(self.matrix, self.matrix) + 1e-300)
        return centred @ self.matrix.T, stretch * (2 * radius + _rounding(rows) * longest) + 1e-300

    @cached_property
    def _kernel(self) -> Function:
        from metricknn.search.cpu.linear import PanelProduct

        return PanelProduct(self.matrix)

    @cached_property
    def _by_numpy(self) -> Function:
        transposed = self.matrix.T.copy()
        return lambda rows: uncompiled.product(rows, transposed)
