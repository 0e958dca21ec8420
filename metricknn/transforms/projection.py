"""A fitted chain of steps from raw rows to the space in which distances are taken."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from metricknn.data.copies import fingerprints
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.sparse import announce_dense
from metricknn.data.tables import ColumnTypes
from metricknn.data.validation import check_rows
from metricknn.transforms.encoding import TableEncoding, encoding_of, with_encoding
from metricknn.transforms.linear import PCA, Linear
from metricknn.transforms.normalization import Normalization, chain_name, parse_chain
from metricknn.transforms.transform import TrainingRows, Transform

_MOST_REMEMBERED = 2000


@dataclass(frozen=True, eq=False)
class Projection(Transform):
    """Fitted `steps`, applied in float64 and the same for a row in any batch. In a pipeline it is not fitted again.

    The chain is held in three stretches, so that ``transform(x) = after((before(x) - mean) @ matrix.T)``.

    Attributes:
        features: The width of the rows that it takes.
        before: The steps before the matrix, or before anything that was learned.
        mean: Shaped (features,), or None where there is no matrix.
        matrix: L, shaped (dim, features), with any PCA folded in; None for a normalisation alone.
        after: The later steps, such as unit rows for a cosine loss.
        method: The learner's name, or None.
        history: Training curves by name, each an array.
        notes: What a user should know about how it was made, as sentences.
        held_out: The training rows, by number, that a learner did not learn from; None if nothing was learned.
        held_out_fingerprints: The same rows by content, which is how later calls know them.
        seen_fingerprints: An even sample of all its training rows, by content.
        threshold: If it was learned from pairs, the distance under which two rows are alike; ``auc`` is that test's.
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
    held_out_fingerprints: np.ndarray | None = None
    threshold: float | None = None
    auc: float | None = None
    seen_fingerprints: np.ndarray | None = None

    @classmethod
    def fit(cls, references: Rows, *, norm: str = "none", pca: int | None = None) -> "Projection":
        """The normalisation ``norm`` and then, if asked for, the ``pca`` leading principal components."""
        return fit_transforms(norm_and_pca(norm, pca), TrainingRows(references))

    @cached_property
    def steps(self) -> tuple[Transform, ...]:
        """The whole chain, in order."""
        linear = () if self.matrix is None else (Linear(self.matrix, self.mean),)
        return (*self.before.steps, *linear, *self.after.steps)

    @property
    def name(self) -> str:
        return chain_name(self.steps) if self.method is None else self.before.name

    @property
    def beside_matrix(self) -> str:
        """In words, the steps other than the matrix that change distances. It is empty if there are none."""
        sides = {"before": self.before.name, "after": self.after.name}
        return " and ".join(
            f"{name} {side} the matrix" for side, name in sides.items() if name not in ("none", "center")
        )

    @property
    def has_network(self) -> bool:
        return any(step.has_network for step in self.steps)

    @cached_property
    def dim(self) -> int:
        """The width of the rows that it gives. Each step checks that it fits the one before."""
        width = self.features
        for step in self.steps:
            width = step.width(width)
        return width

    def width(self, features: int) -> int:
        if features != self.features:
            raise ValueError(f"the projection takes {self.features} features, but the references have {features}")
        return self.dim

    @property
    def encoding(self) -> TableEncoding | None:
        """Its first step, if it takes a table with text or gaps."""
        return encoding_of(self.steps)

    @property
    def column_types(self) -> ColumnTypes | None:
        """How it takes the cells of such a table."""
        return self.encoding.types if self.encoding else None

    def transform(self, rows: Any) -> np.ndarray:
        """Project rows shaped (n, features) to float64 rows shaped (n, dim)."""
        names = self.encoding.names if self.encoding else None
        rows = check_rows(rows, "rows", width=self.features, names=names, types=self.column_types)
        view = self.view(rows)
        announce_dense(view, "transform")
        return read(view).astype(np.float64, copy=False)

    def alike(self, rows: Any, others: Any) -> np.ndarray:
        """Whether each of ``rows`` is within the ``threshold`` of the row of ``others`` in the same place."""
        if self.threshold is None:
            raise ValueError("only a metric that was learned from pairs has a threshold; learn it with `pairs`")
        first = self.transform(rows)
        second = self.transform(others)
        if len(first) != len(second):
            raise ValueError(f"there are {len(first)} rows and {len(second)} others; give one of each for every pair")
        return np.linalg.norm(first - second, axis=1) <= self.threshold

    def view(self, rows: Rows) -> Rows:
        """The projected rows, computed as they are read. Rows that nothing changes come back as they are."""
        self.width(rows.shape[1])
        return Normalization(self.steps).view(rows)

    def then(self, step: Transform) -> "Projection":
        """This chain with a fitted step, or another chain, at its end."""
        if self.method and step.method:
            raise ValueError(f"a pipeline can hold one learner, but this one has {self.method} and {step.method}")
        if isinstance(step, Linear):
            step = Projection(self.dim, mean=step.mean, matrix=step.matrix)
        if self.method is None and isinstance(step, Projection):
            return self._leading_to(step)
        if self.matrix is None and self.method is None and step.method is None:
            return Projection(self.features, Normalization((*self.steps, step)))
        return replace(self, after=Normalization((*self.after.steps, step)), method=self.method or step.method)

    def learned_from(self, rows: Rows) -> "Projection":
        """The same, remembering by content its ``held_out`` rows, which are numbered as in these raw rows."""
        if self.held_out is None:
            return self
        held = fingerprints(Selected(rows, self.held_out))
        sample = Selected(rows, np.arange(0, rows.shape[0], ceil(rows.shape[0] / _MOST_REMEMBERED)))
        return replace(self, held_out_fingerprints=held, seen_fingerprints=fingerprints(sample))

    def may_have_seen(self, rows: Rows) -> bool:
        """Whether it may have been learned from these raw rows."""
        if self.seen_fingerprints is None:
            return self.method is not None
        return bool(np.isin(self.seen_fingerprints, fingerprints(rows)).any())

    def held_out_among(self, rows: Rows) -> np.ndarray:
        """The numbers of those of these raw rows that were held out of learning, wherever they now stand."""
        if self.held_out_fingerprints is not None:
            return np.flatnonzero(np.isin(fingerprints(rows), self.held_out_fingerprints))
        # A projection that was built by hand has only the numbers that it was given.
        if self.held_out is not None and (self.held_out < rows.shape[0]).all():
            return self.held_out
        return np.arange(0)

    def _leading_to(self, later: "Projection") -> "Projection":
        if not self.steps:
            return later
        pca = None if self.mean is None else self.matrix  # an SVD stays apart, since no mean may reach sparse rows
        adjacent = not self.after.steps and not later.before.steps
        if pca is None or later.matrix is None or not adjacent or not np.allclose(pca @ pca.T, np.eye(len(pca))):
            return replace(later, features=self.features, before=Normalization((*self.steps, *later.before.steps)))
        # Two matrices become one. Principal axes are orthonormal, so the later mean can be carried back through them.
        mean = self.mean
        if later.mean is not None:
            mean = mean + later.mean @ pca
        notes = (f"PCA first brought the {self.features:,} features down to {self.dim}.", *later.notes)
        matrix = later.matrix @ pca
        return replace(later, features=self.features, before=self.before, mean=mean, matrix=matrix, notes=notes)


def norm_and_pca(norm: str, pca: int | None) -> tuple[Transform, ...]:
    """The transforms that these two keywords stand for."""
    return parse_chain(norm) if pca is None else (*parse_chain(norm), PCA(pca))


def fit_transforms(transforms: Iterable[Transform], training: TrainingRows) -> Projection:
    """Fit each transform on the training rows as they reach it. A table with text or gaps is encoded first."""
    projection = Projection(training.rows.shape[1])
    for transform in with_encoding(list(transforms), training.rows):
        step = transform.fitted_to(replace(training, rows=projection.view(training.rows)))
        step.width(projection.dim)
        projection = projection.then(step)
        if step.method and step is not transform:
            projection = projection.learned_from(training.rows)
    return projection
