"""Square roots, which tame counts and other skewed columns."""

from dataclasses import dataclass

import numpy as np

from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseMatrix, ZerosKept
from metricknn.transforms.transform import Transform


@dataclass(frozen=True)
class Sqrt(Transform):
    """``sign(x) sqrt(|x|)``."""

    def apply(self, block: np.ndarray) -> np.ndarray:
        return np.copysign(np.sqrt(np.abs(block)), block)

    def view(self, rows: Rows) -> Rows:
        return ZerosKept(rows, self, rows.shape[1])

    def __call__(self, block: np.ndarray) -> np.ndarray:
        return self.apply(block.astype(np.float64))

    def sparse(self, rows: SparseMatrix) -> SparseMatrix:
        """The roots of sparse rows, which stay sparse."""
        roots = rows.copy()
        roots.data = self(rows.data)
        return roots
