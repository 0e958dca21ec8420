"""Linear maps, and the PCA that fits one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.rows import Mapped, Rows
from metricknn.data.statistics import principal_axes
from metricknn.data.validation import check_count
from metricknn.search.row_maps import LinearMap
from metricknn.transforms.transform import TrainingRows, Transform, check_array


@dataclass(frozen=True, eq=False)
class Linear(Transform):
    """``(x - mean) @ matrix.T``, with ``matrix`` shaped (dim, features)."""

    matrix: np.ndarray
    mean: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"pca{len(self.matrix)}"

    def width(self, features: int) -> int:
        check_array("the matrix", self.matrix, (max(len(self.matrix), 1), features))
        if self.mean is not None:
            check_array("the mean", self.mean, (features,))
        return len(self.matrix)

    def view(self, rows: Rows) -> Rows:
        return Mapped(rows, self._row_map, len(self.matrix))

    @cached_property
    def _row_map(self) -> LinearMap:
        mean = np.zeros(self.matrix.shape[1]) if self.mean is None else self.mean
        return LinearMap(np.asarray(self.matrix, np.float64), np.asarray(mean, np.float64))


@dataclass(frozen=True)
class PCA(Transform):
    """Keeps this many leading principal components, without whitening."""

    components: int

    def __post_init__(self) -> None:
        check_count("pca", self.components)

    @property
    def name(self) -> str:
        return f"pca{self.components}"

    def fitted_to(self, training: TrainingRows) -> Transform:
        features = training.rows.shape[1]
        if self.components > features:
            raise ValueError(f"pca is {self.components}, but there are only {features} features; lower `pca`")
        mean, axes, _ = principal_axes(training.rows)
        return Linear(axes[: self.components].copy(), mean)
