"""Linear maps, and the PCA and the truncated SVD that fit one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Mapped, Rows
from metricknn.data.sparse import read_sparse, stays_sparse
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
        return f"{'svd' if self.mean is None else 'pca'}{len(self.matrix)}"

    def width(self, features: int) -> int:
        check_array("the matrix", self.matrix, (max(len(self.matrix), 1), features))
        if self.mean is not None:
            check_array("the mean", self.mean, (features,))
        return len(self.matrix)

    def view(self, rows: Rows) -> Rows:
        if self.mean is None and stays_sparse(rows):
            from metricknn.search.direct.sparse_rows import SparseProduct

            return SparseProduct(rows, self._transposed)
        return Mapped(rows, self._row_map, len(self.matrix))

    @cached_property
    def _transposed(self) -> np.ndarray:
        return np.require(self.matrix.T, np.float64, ["C", "W"])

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


@dataclass(frozen=True)
class TruncatedSVD(Transform):
    """Keeps up to this many leading singular directions. Unlike PCA it does not centre, so sparse rows stay sparse."""

    components: int = 256

    def __post_init__(self) -> None:
        check_count("the number of an SVD's components", self.components)

    @property
    def name(self) -> str:
        return f"svd{self.components}"

    def fitted_to(self, training: TrainingRows) -> Transform:
        from sklearn.utils.extmath import randomized_svd

        count, features = training.rows.shape
        rows = read_sparse(training.rows)
        used = np.unique(rows.indices) if rows.nnz else np.arange(1)
        components = min(self.components, count, len(used))
        size = 8 * (components + 10) * (features + 4 * (count + len(used)))
        what = f"an SVD of {features:,} features down to {components:,}"
        require_memory(size, what, "keep fewer components", training.engine.memory)
        rows = rows[:, used].astype(np.float64, copy=False)
        _, _, axes = randomized_svd(rows, components, n_iter=4, random_state=training.seed)
        transposed = np.zeros((features, components))
        transposed[used] = axes.T
        return Linear(transposed.T)


def needs_svd(rows: Rows) -> bool:
    """Whether the rows are sparse, and so wide that work on dense rows should start from a `TruncatedSVD` of them."""
    return stays_sparse(rows) and rows.shape[1] > TruncatedSVD.components
