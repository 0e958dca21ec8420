"""The space that learning starts in: rows normalised, centred, scaled and, on request, reduced by PCA."""

import math
from dataclasses import dataclass, replace

import numpy as np

from metricknn.data.rows import Mapped, Rows, blocks, read
from metricknn.data.statistics import column_deviation, column_mean, principal_axes
from metricknn.learning.validation import Criterion, clearly_better
from metricknn.transforms.normalization import Normalization

WIDE = 128
HELD_VALUES = 4_000_000
"""A table of up to this many values is computed once and kept, where it would be computed at each reading."""


@dataclass(frozen=True, eq=False)
class InputSpace:
    """``((before(x) - mean) / scale) @ axes.T``. A matrix learned in it folds back into one on normalised rows."""

    before: Normalization
    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray | None = None

    @classmethod
    def fit(cls, before: Normalization, sample: Rows) -> tuple["InputSpace", "InputSpace"]:
        """Centre the rows and bring their median distance to 1: as they are, and with one spread for all columns."""
        rows = before.view(sample)
        if math.prod(rows.shape) <= HELD_VALUES:
            rows = read(rows)
        mean = column_mean(rows)
        deviation = column_deviation(rows, mean)
        largest = deviation.max() or 1.0
        plain = cls(before, mean, np.full_like(mean, largest))
        even = cls(before, mean, np.where(deviation > 0, deviation, largest))
        return plain._with_unit_distances(sample), even._with_unit_distances(sample)

    def plain(self) -> "InputSpace":
        """The normalised rows' own geometry: one scale for all columns, and no PCA."""
        return InputSpace(self.before, self.mean, np.full_like(self.scale, self.scale.max()))

    def reduced(self, sample: Rows, count: int) -> "InputSpace":
        """The same space, followed by the sample's ``count`` leading principal axes."""
        return replace(self, axes=leading_axes(self.view(sample), count))._with_unit_distances(sample)

    def unscaled(self) -> "InputSpace":
        """The same space in the normalised rows' own units."""
        return replace(self, scale=np.ones_like(self.scale))

    def view(self, rows: Rows) -> Rows:
        """The rows in this space, computed as they are read."""
        return Mapped(rows, self._map, len(self.mean if self.axes is None else self.axes))

    def read(self, rows: Rows) -> np.ndarray:
        """The rows in this space, in float32."""
        return read_float32(self.view(rows))

    def fold(self, matrix: np.ndarray) -> np.ndarray:
        """The float64 matrix that does to ``before(x) - mean`` what ``matrix`` does in this space."""
        return (matrix if self.axes is None else matrix @ self.axes) / self.scale

    def _with_unit_distances(self, sample: Rows) -> "InputSpace":
        return replace(self, scale=self.scale * median_distance(self.view(sample)))

    def _map(self, block: np.ndarray) -> np.ndarray:
        rows = self.before(block)
        rows -= self.mean
        rows /= self.scale
        return rows if self.axes is None else rows @ self.axes.T


def choose_space(features: Rows, norm: str, survey: Criterion, *, rescale: bool) -> tuple[InputSpace, list[str]]:
    """The space in which plain k-NN does best, and notes on the choice.

    ``norm="auto"`` tries unit rows, and ``rescale`` tries one spread for all columns where theirs differ. Either must
    win clearly, except that wide rows lose little with their length, so that there any gain decides for unit rows.
    """
    sample = read(features, survey.rows)
    plain, even = InputSpace.fit(Normalization.fit("none" if norm == "auto" else norm, features), sample)
    rivals = {}
    if norm == "auto":
        rivals["unit"], _ = InputSpace.fit(Normalization.fit("l2", features), sample)
    if rescale:
        low, median, largest = np.quantile(even.scale, [0.1, 0.5, 1])
        if largest > 2 * median or median > 2 * low:
            rivals["columns"] = even
    if not rivals:
        return plain, []
    to_beat = survey.scores(plain.read(sample))
    winner = "plain"
    best = to_beat.mean()
    for name, space in rivals.items():
        scores = survey.scores(space.read(sample))
        any_gain_counts = name == "unit" and features.shape[1] >= WIDE
        if scores.mean() > best and (any_gain_counts or clearly_better(scores, to_beat)):
            winner = name
            best = scores.mean()
    notes = []
    if winner == "unit":
        notes.append("Normalisation: l2, because unit rows validated better on the training rows.")
    elif norm == "auto":
        notes.append("Normalisation: none, because unit rows did not validate clearly better on the training rows.")
    if winner == "columns":
        notes.append("Learning started from columns scaled to one spread, which validated better than their own units.")
    return rivals.get(winner, plain), notes


def table_space(features: Rows, norm: str, survey: Criterion) -> InputSpace:
    """A network's space on narrow rows: columns of one spread. Unit rows would hide a length that it may need."""
    before = Normalization.fit("none" if norm == "auto" else norm, features)
    _, even = InputSpace.fit(before, read(features, survey.rows))
    return even


def median_distance(rows: Rows) -> float:
    """The median distance between distinct rows, from the start of a shuffled sample; 1 if all coincide."""
    block = read(rows, slice(0, np.clip(2**20 // rows.shape[1], 100, 1000)))
    lengths = np.concatenate([np.linalg.norm(block[lag:] - block[:-lag], axis=1) for lag in (1, 2, 3)])
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


def leading_axes(sample: Rows, count: int) -> np.ndarray:
    """The leading principal axes of centred rows, shaped (count, width)."""
    rows, width = sample.shape
    if not count < rows < width:
        return principal_axes(sample)[1][:count].copy()
    # Few wide rows: the SVD needs no matrix of features by features.
    return np.linalg.svd(read_float32(sample), full_matrices=False).Vh[:count].astype(np.float64)


def read_float32(rows: Rows) -> np.ndarray:
    """All the rows in float32, without a whole float64 copy on the way."""
    result = np.empty(rows.shape, np.float32)
    for start, block in blocks(rows):
        result[start : start + len(block)] = block
    return result
