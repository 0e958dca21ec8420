"""Transforms that scale rows or columns."""

from dataclasses import dataclass, field

import numpy as np

from metricknn.data.constant_columns import is_constant
from metricknn.data.rows import Mapped, Rows
from metricknn.data.sparse import ZerosKept
from metricknn.data.statistics import column_deviation, column_mean
from metricknn.search.row_maps import Standardization, UnitNorm
from metricknn.transforms.transform import TrainingRows, Transform, check_array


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
class Center(Transform):
    """``(x - shift) / scale``, with each column's mean as the shift and 1 as the scale."""

    shift: np.ndarray | None = field(default=None, compare=False)
    scale: np.ndarray | None = field(default=None, compare=False)

    def fitted_to(self, training: TrainingRows) -> Transform:
        mean = column_mean(training.rows)
        return Center(mean, np.ones_like(mean))

    def width(self, features: int) -> int:
        self._row_map(features)
        return features

    def view(self, rows: Rows) -> Rows:
        return Mapped(rows, self._row_map(rows.shape[1]), rows.shape[1])

    def _row_map(self, features: int) -> Standardization:
        shift = check_array(f"the shift of {self.name}", self.shift, (features,))
        scale = check_array(f"the scale of {self.name}", self.scale, (features,))
        return Standardization(shift, scale)


class ZScore(Center):
    """``(x - mean) / deviation`` for each column. A column that is constant up to rounding is only centred."""

    def fitted_to(self, training: TrainingRows) -> Transform:
        mean = column_mean(training.rows)
        deviation = column_deviation(training.rows, mean)
        return ZScore(mean, np.where(is_constant(training.rows, mean, deviation), 1, deviation))
