"""The map from raw rows to the space in which distances are taken."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.rows import Mapped, Rows, read
from metricknn.data.statistics import principal_axes
from metricknn.data.validation import check_count, check_rows
from metricknn.search.cpu.linear import LinearMap
from metricknn.transforms.normalization import Normalization


@dataclass(frozen=True, eq=False)
class Projection:
    """``transform(x) = after((before(x) - mean) @ matrix.T)``, in float64 and the same for a row in any batch.

    Attributes:
        features: The width of the rows that it takes.
        before: The normalisation, with the references' column statistics.
        mean: Shaped (features,), or None where there is no matrix.
        matrix: L, shaped (dim, features), with any PCA folded in; None for a normalisation alone.
        after: Unit rows for a cosine loss, and otherwise nothing.
        method: The learner's name, or None.
        history: Training curves by name, each an array.
        notes: What a user should know about how it was made, as sentences.
        held_out: The training rows, by number, that a learner did not learn from; None if nothing was learned.
    """

    features: int
    before: Normalization = field(default_factory=Normalization)
    mean: np.ndarray | None = None
    matrix: np.ndarray | None = None
    after: Normalization = field(default_factory=Normalization)
    method: str | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    held_out: np.ndarray | None = None

    @classmethod
    def fit(cls, references: Rows, *, norm: str = "none", pca: int | None = None) -> "Projection":
        """The normalisation ``norm`` and then, if asked for, the ``pca`` leading principal components."""
        plain = cls(references.shape[1], Normalization.fit(norm, references))
        if pca is None:
            return plain
        if check_count("pca", pca) > plain.features:
            raise ValueError(f"pca is {pca}, but there are only {plain.features} features; lower --pca")
        mean, axes, _ = principal_axes(plain.view(references))
        return cls(plain.features, plain.before, mean, axes[:pca].copy())

    @property
    def dim(self) -> int:
        """The width of the rows that it gives."""
        return self.features if self.matrix is None else len(self.matrix)

    def transform(self, rows: Any) -> np.ndarray:
        """Project rows shaped (n, features) to float64 rows shaped (n, dim)."""
        return read(self.view(check_rows(rows, "rows", width=self.features))).astype(np.float64, copy=False)

    def view(self, rows: Rows) -> Rows:
        """The projected rows, computed as they are read. Rows that nothing changes come back as they are."""
        if self.before.steps:
            rows = Mapped(rows, self.before, self.features)
        if self.matrix is not None:
            rows = Mapped(rows, self._linear, self.dim)
        return Mapped(rows, self.after, self.dim) if self.after.steps else rows

    @cached_property
    def _linear(self) -> LinearMap:
        assert self.matrix is not None
        return LinearMap(self.matrix, self.mean)
