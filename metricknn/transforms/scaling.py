"""Transforms that scale rows, columns or single values."""

from dataclasses import dataclass

import numpy as np

from metricknn.data.rows import Mapped, Rows
from metricknn.data.sparse import SparseMatrix, ZerosKept
from metricknn.data.statistics import column_deviation, column_mean, is_constant
from metricknn.search.row_maps import Standardization, UnitNorm
from metricknn.transforms.transform import TrainingRows, Transform, check_array, fitted


@dataclass(frozen=True)
class UnitRows(Transform):
    """Divides each non-zero row by its p-norm; for infinite p, by its largest entry."""

    p: float = 2.0

    def __post_init__(self) -> None:
        if not self.p > 0:
            raise ValueError(f"a norm's p must be above 0, but is {self.p!r}")

    @property
    def name(self) -> str:
        return "max" if self.p == np.inf else "l" + np.format_float_positional(self.p, trim="-")

    def view(self, rows: Rows) -> Rows:
        return ZerosKept(rows, UnitNorm(self.p), rows.shape[1])


@dataclass(frozen=True)
class Sqrt(Transform):
    """``sign(x) sqrt(|x|)``, which tames counts and other skewed columns."""

    def view(self, rows: Rows) -> Rows:
        return ZerosKept(rows, self, rows.shape[1])

    def __call__(self, block: np.ndarray) -> np.ndarray:
        values = block.astype(np.float64)
        return np.copysign(np.sqrt(np.abs(values)), values)

    def sparse(self, rows: SparseMatrix) -> SparseMatrix:
        """The roots of sparse rows, which stay sparse."""
        roots = rows.copy()
        roots.data = self(rows.data)
        return roots


@dataclass(frozen=True)
class Center(Transform):
    """``(x - shift) / scale``, with each column's mean as the shift and 1 as the scale."""

    shift: np.ndarray | None = fitted()
    scale: np.ndarray | None = fitted()

    def fitted_to(self, training: TrainingRows) -> Transform:
        mean = column_mean(training.rows)
        return Center(mean, np.ones_like(mean))

    def width(self, features: int) -> int:
        check_array(f"the shift of {self.name}", self.shift, (features,))
        check_array(f"the scale of {self.name}", self.scale, (features,))
        return features

    def view(self, rows: Rows) -> Rows:
        row_map = Standardization(np.asarray(self.shift, np.float64), np.asarray(self.scale, np.float64))
        return Mapped(rows, row_map, self.width(rows.shape[1]))


class ZScore(Center):
    """``(x - mean) / deviation`` for each column. A column that is constant up to rounding is only centred."""

    def fitted_to(self, training: TrainingRows) -> Transform:
        mean = column_mean(training.rows)
        deviation = column_deviation(training.rows, mean)
        return ZScore(mean, np.where(is_constant(training.rows, mean, deviation), 1, deviation))
