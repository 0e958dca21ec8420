"""Where learning starts: rows encoded, normalised, centred, scaled and, on request, reduced by PCA."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Rows, Selected, blocks, read
from metricknn.data.statistics import column_deviation, column_mean, principal_axes
from metricknn.learning.schedule import Schedule
from metricknn.learning.validation import Validation
from metricknn.transforms import Fitter, Projection, Transform, TruncatedSVD
from metricknn.transforms.linear import Linear, needs_svd
from metricknn.transforms.names import parse_chain
from metricknn.transforms.scaling import Center, UnitRows

_WIDE = 128
_HELD_VALUES = 4_000_000
"""Rows of up to this many values in all are computed once and kept, where they would be computed for each pass."""

Components = int | str | None


def stated_norm(norm: str) -> tuple[Transform, ...]:
    """The transforms that `learn`'s ``norm`` names. ``auto`` names none, as the start then chooses."""
    return () if norm == "auto" else parse_chain(norm)


def normalise(fitter: Fitter, norm: str, pca: Components, dim: int | None) -> tuple[Projection, Rows, Components]:
    """Fit the stated norm. Wide sparse rows then get a truncated SVD in the place of a PCA, unless ``pca`` is None.

    Returns those steps, the rows after them, and what is left to do of ``pca``.
    """
    steps = stated_norm(norm)
    keeps_zeros = all(isinstance(step, UnitRows) for step in steps)
    if not (needs_svd(fitter.data.rows) and keeps_zeros and pca is not None):
        return *fitter.fit(steps), pca
    svd = TruncatedSVD(max(TruncatedSVD.components, dim or 0) if isinstance(pca, str) else pca)
    front, rows = fitter.fit([UnitRows(), svd] if norm == "auto" else [*steps, svd])
    note = f"A truncated SVD first brought the {front.schema.width:,} sparse features down to {front.dim:,}."
    return replace(front, notes=(note,)), read(rows), None


class Start(NamedTuple):
    """The map from the ``features`` to the rows on which a learner works: ``axes (before(x) - mean) / scale``.

    It is fitted on the rows numbered ``sample``. What is learned is `folded` into it, so that one matrix remains.
    """

    features: Rows
    sample: np.ndarray
    before: tuple[Transform, ...]
    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray | None = None

    def rows(self, numbers: np.ndarray) -> Rows:
        """The rows of these numbers under it, computed as they are read."""
        rows = self.view(numbers, Center(self.mean, self.scale))
        return rows if self.axes is None else Linear(self.axes).view(rows)

    def view(self, numbers: np.ndarray, *steps: Transform) -> Rows:
        """The features of these numbers after ``before``, and then after these steps."""
        rows: Rows = Selected(self.features, numbers)
        for step in self.before + steps:
            rows = step.view(rows)
        return rows

    def plain(self) -> "Start":
        """The start in the features' own geometry: one scale for all columns, and no PCA."""
        return self._replace(scale=np.full_like(self.scale, self.scale.max()), axes=None)

    def unscaled(self) -> "Start":
        """The start in the features' own units."""
        return self._replace(scale=np.ones_like(self.scale))

    def with_unit_distances(self) -> "Start":
        """The start, scaled to a median distance of 1."""
        return self._replace(scale=self.scale * median_distance(self.rows(self.sample)))

    def reduced(self, count: int) -> "Start":
        """The start, followed by its ``count`` leading principal axes."""
        return self._replace(axes=leading_axes(self.rows(self.sample), count)).with_unit_distances()

    def folded(self, matrix: np.ndarray) -> np.ndarray:
        """The matrix that does to centred features what this one does to the start's rows."""
        return (matrix if self.axes is None else matrix @ self.axes) / self.scale


def choose_start(features: Rows, unit: bool | None, survey: Validation, schedule: Schedule) -> tuple[Start, list[str]]:
    """The start under which plain k-NN does best, and notes on the choice. ``unit`` asks for unit rows.

    If that is None, unit rows are tried. So is one spread for all columns, where theirs differ. Either must win
    clearly, except that wide rows lose little with their length, so that there any gain decides for unit rows.
    """
    sample = read(features, survey.rows)
    is_wide = features.shape[1] >= _WIDE
    plain, even = _centred(sample, bool(unit))
    if schedule.hidden and not is_wide:  # unit rows would hide a length that a network may need
        return even._replace(features=features, sample=survey.rows), []
    rivals = [_centred(sample, True)[0]] if unit is None else []
    low, median, largest = np.quantile(even.scale, [0.1, 0.5, 1])
    if not schedule.paper and (largest > 2 * median or median > 2 * low):
        rivals.append(even)

    best = plain
    if rivals:
        to_beat, *found = (survey.measure(read_float32(start.rows(start.sample))) for start in [plain, *rivals])
        best_score = to_beat.mean()
        for rival, scores in zip(rivals, found, strict=True):
            any_gain_counts = is_wide and rival is not even
            if scores.mean() > best_score and (any_gain_counts or survey.clearly_better(scores, to_beat)):
                best = rival
                best_score = scores.mean()

    notes = []
    if unit is None:
        notes.append(
            "Normalisation: l2, because unit rows validated better on the training rows."
            if best.before
            else "Normalisation: none, because unit rows did not validate clearly better on the training rows."
        )
    if best is even:
        notes.append("Learning started from columns scaled to one spread, which validated better than their own units.")
    return best._replace(features=features, sample=survey.rows), notes


def _centred(sample: np.ndarray, unit: bool) -> list[Start]:
    """Two starts of the sample with a median distance of 1: as its columns are, and with one spread for all."""
    before = (UnitRows(),) if unit else ()
    rows = UnitRows().view(sample) if unit else sample
    if sample.size <= _HELD_VALUES:
        rows = read(rows)
    mean = column_mean(rows)
    deviation = column_deviation(rows, mean)
    largest = deviation.max() or 1.0
    scales = np.full_like(mean, largest), np.where(deviation > 0, deviation, largest)
    return [Start(sample, np.arange(len(sample)), before, mean, scale).with_unit_distances() for scale in scales]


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
