"""The space that learning starts in: rows normalised, centred, scaled and, on request, reduced by PCA."""

from dataclasses import dataclass, replace

import numpy as np

from metricknn.data.rows import Mapped, Rows, read
from metricknn.data.statistics import column_deviation, column_mean, principal_axes
from metricknn.learning.judge import Judge, clearly_better
from metricknn.learning.task import read_float32
from metricknn.transforms.normalization import Normalization

_WIDE = 128


@dataclass(frozen=True, eq=False)
class Frame:
    """``((before(x) - mean) / scale) @ axes.T``. A matrix learned in it folds back into one on normalised rows."""

    before: Normalization
    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray | None = None

    @classmethod
    def fit(cls, before: Normalization, sample: Rows, *, by_column: bool = False) -> "Frame":
        """Centre the rows and bring their median distance to 1; ``by_column`` first gives all columns one spread."""
        rows = Mapped(sample, before, sample.shape[1])
        mean = column_mean(rows)
        deviation = column_deviation(rows, mean)
        scale = np.where(by_column & (deviation > 0), deviation, deviation.max() or 1.0)
        return cls(before, mean, scale).standardized(sample)

    def standardized(self, sample: Rows) -> "Frame":
        """The same frame, scaled so that the median distance between distinct rows is 1."""
        return replace(self, scale=self.scale * median_distance(self.view(sample)))

    def reduced(self, sample: Rows, count: int) -> "Frame":
        """The same frame, followed by the sample's ``count`` leading principal axes."""
        return replace(self, axes=leading_axes(self.view(sample), count))

    def view(self, rows: Rows) -> Rows:
        """The rows in this frame, computed as they are read."""
        return Mapped(rows, self._map, len(self.mean) if self.axes is None else len(self.axes))

    def fold(self, matrix: np.ndarray) -> np.ndarray:
        """The float64 matrix that does to ``before(x) - mean`` what ``matrix`` does in this frame."""
        return (matrix if self.axes is None else matrix @ self.axes) / self.scale

    def _map(self, block: np.ndarray) -> np.ndarray:
        rows = self.before(block)
        rows -= self.mean
        rows /= self.scale
        return rows if self.axes is None else rows @ self.axes.T


def choose_frame(features: Rows, norm: str, judge: Judge, *, rescale: bool) -> tuple[Frame, tuple[str, ...]]:
    """The frame in which plain k-NN does best, and notes on the choice.

    ``norm="auto"`` tries unit rows, and ``rescale`` tries one spread for all columns where theirs differ. Either must
    win clearly, except that wide rows lose little with their length, so that there any gain decides for unit rows.
    """
    sample = read(features, judge.rows)

    def scores(frame: Frame) -> np.ndarray:
        return judge.scores(read_float32(frame.view(sample)))

    plain = Frame.fit(Normalization.fit("none" if norm == "auto" else norm, features), sample)
    rivals = {}
    if norm == "auto":
        rivals["unit"] = Frame.fit(Normalization.fit("l2", features), sample)
    if rescale:
        even = Frame.fit(plain.before, sample, by_column=True)
        if even.scale.max() > 2 * np.median(even.scale) or np.median(even.scale) > 2 * np.quantile(even.scale, 0.1):
            rivals["columns"] = even
    if not rivals:
        return plain, ()
    to_beat, scored = scores(plain), {name: scores(frame) for name, frame in rivals.items()}
    winners = [name for name in rivals if clearly_better(scored[name], to_beat)]
    if "unit" in rivals and features.shape[1] >= _WIDE and scored["unit"].mean() > to_beat.mean():
        winners.append("unit")
    winner = max(winners, key=lambda name: scored[name].mean(), default="")
    notes = []
    if winner == "unit":
        notes.append("Normalisation: l2, because unit rows validated better on the training rows.")
    elif norm == "auto":
        notes.append("Normalisation: none, because unit rows did not validate clearly better on the training rows.")
    if winner == "columns":
        notes.append("Learning started from columns scaled to one spread, which validated better than their own units.")
    return rivals.get(winner, plain), tuple(notes)


def median_distance(rows: Rows) -> float:
    """The median distance between distinct rows, from the start of a shuffled sample; 1 if all coincide."""
    block = read(rows, slice(0, min(1000, max(100, 2**20 // rows.shape[1]))))
    lengths = np.concatenate([np.linalg.norm(block[lag:] - block[:-lag], axis=1) for lag in (1, 2, 3)])
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


def leading_axes(sample: Rows, count: int) -> np.ndarray:
    """The leading principal axes of centred rows, shaped (count, width)."""
    rows, width = sample.shape
    if not count < rows < width:
        return principal_axes(sample)[1][:count].copy()
    # Few wide rows: the SVD needs no matrix of features by features.
    return np.linalg.svd(read_float32(sample), full_matrices=False)[2][:count].astype(np.float64)
