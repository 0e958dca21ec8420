"""Float64 maps of rows that both devices can run, with one order of summation.

Calling one maps a block of rows on the CPU. In a `Mapped` view that a GPU searches, it runs on the card.
"""

from dataclasses import dataclass

import numpy as np

from metricknn.data.rows import frozen
from metricknn.data.sparse import SparseMatrix
from metricknn.search.cpu.linear import LinearMap
from metricknn.search.cpu.scoring import preparer
from metricknn.search.direct import sparse_rows
from metricknn.search.distances.preparing import unit_rows

__all__ = ["LinearMap", "Standardization", "UnitNorm"]


@dataclass(frozen=True)
class UnitNorm:
    """Divides each non-zero row by its p-norm; for infinite p, by its largest entry."""

    p: float

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
        given = frozen(np.asarray(rows, dtype))
        scaled = np.empty(rows.shape)
        preparer(unit_rows(float(self.p)), rows.size)(given, scaled, 0.0, np.zeros(1))
        self._check(scaled[:, 0])
        return scaled

    def sparse(self, rows: SparseMatrix) -> SparseMatrix:
        """Divide sparse rows by their norms. They stay sparse."""
        scaled = sparse_rows.prepared(rows, unit_rows(float(self.p)))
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
