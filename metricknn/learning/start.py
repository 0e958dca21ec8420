"""The chain that learning starts from: rows encoded, normalised, centred, scaled and, on request, reduced by PCA.

Such a *start* is a projection whose ``learned`` steps are a `Center` and perhaps a `Linear` of principal axes. What is
learned on its rows is folded into those steps, so that one matrix on normalised rows remains.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import Rows, blocks, read
from metricknn.data.schema import Schema
from metricknn.data.statistics import column_deviation, column_mean, principal_axes
from metricknn.learning.validation import Validation
from metricknn.transforms import Fitter, Projection, TruncatedSVD
from metricknn.transforms.linear import Linear, needs_svd
from metricknn.transforms.names import chain_name, parse_chain
from metricknn.transforms.scaling import Center, UnitRows

WIDE = 128
HELD_VALUES = 4_000_000
"""A table of up to this many values is computed once and kept, where it would be computed at each reading."""

Components = int | str | None


def dense_numbers(
    fitter: Fitter, norm: str, pca: Components, dim: int | None
) -> tuple[Projection, Rows, str, Components]:
    """Encode a table, or narrow wide sparse rows by a truncated SVD, unless ``norm`` or ``pca=None`` forbids it.

    Returns those steps, the rows after them, and what is left to do of ``norm`` and ``pca``.
    """
    chain = parse_chain("l2" if norm == "auto" else norm)
    if chain and chain[0].encodes:
        return *fitter.fit(chain[:1]), chain_name(chain[1:]), pca
    keeps_zeros = all(isinstance(step, UnitRows | TruncatedSVD) for step in chain)
    if not (needs_svd(fitter.data.rows) and keeps_zeros and pca is not None):
        return *fitter.fit(()), norm, pca
    if not any(isinstance(step, TruncatedSVD) for step in chain):
        chain += (TruncatedSVD(max(TruncatedSVD.components, dim or 0) if isinstance(pca, str) else pca),)
        pca = None
    steps, rows = fitter.fit(chain)
    note = f"A truncated SVD first brought the {steps.schema.width:,} sparse features down to {steps.dim:,}."
    return replace(steps, notes=(note,)), read(rows), "auto" if norm == "auto" else "none", pca


def choose_start(features: Rows, norm: str, survey: Validation, *, rescale: bool) -> Projection:
    """The start under which plain k-NN does best, with notes on the choice.

    ``norm="auto"`` tries unit rows, and ``rescale`` tries one spread for all columns where theirs differ. Either must
    win clearly, except that wide rows lose little with their length, so that there any gain decides for unit rows.
    """
    sample = read(features, survey.rows)
    plain, even = _centred(features, norm, sample)
    rivals = {}
    if norm == "auto":
        rivals["unit"], _ = _centred(features, "l2", sample)
    if rescale:
        low, median, largest = np.quantile(_scale(even), [0.1, 0.5, 1])
        if largest > 2 * median or median > 2 * low:
            rivals["columns"] = even
    if not rivals:
        return plain

    to_beat = survey.measure(read_float32(plain.view(sample)))
    winner = "plain"
    best = to_beat.mean()
    for name, start in rivals.items():
        scores = survey.measure(read_float32(start.view(sample)))
        any_gain_counts = name == "unit" and features.shape[1] >= WIDE
        if scores.mean() > best and (any_gain_counts or survey.clearly_better(scores, to_beat)):
            winner = name
            best = scores.mean()

    notes = []
    if winner == "unit":
        notes.append("Normalisation: l2, because unit rows validated better on the training rows.")
    elif norm == "auto":
        notes.append("Normalisation: none, because unit rows did not validate clearly better on the training rows.")
    if winner == "columns":
        notes.append("Learning started from columns scaled to one spread, which validated better than their own units.")
    return replace(rivals.get(winner, plain), notes=tuple(notes))


def even_start(features: Rows, norm: str, survey: Validation) -> Projection:
    """A network's start on narrow rows: columns of one spread. Unit rows would hide a length that it may need."""
    return _centred(features, norm, read(features, survey.rows))[1]


def plain_start(start: Projection) -> Projection:
    """The start in the normalised rows' own geometry: one scale for all columns, and no PCA."""
    at = start.learned.start + 1
    alone = replace(start, steps=start.steps[:at], learned=range(at - 1, at))
    return _rescaled(alone, np.full_like(_scale(start), _scale(start).max()))


def unscaled(start: Projection) -> Projection:
    """The start in the normalised rows' own units."""
    return _rescaled(start, np.ones_like(_scale(start)))


def reduced(start: Projection, sample: Rows, count: int) -> Projection:
    """The start, followed by the sample's ``count`` leading principal axes."""
    longer = start.then(Linear(leading_axes(start.view(sample), count)))
    return _with_unit_distances(replace(longer, learned=range(start.learned.start, len(longer.steps))), sample)


def folded(start: Projection, matrix: np.ndarray) -> Linear:
    """The map that does to normalised rows what ``matrix`` does to the rows of the start."""
    axes = start.matrix
    return Linear((matrix if axes is None else matrix @ axes) / _scale(start), _center(start).shift)


def _centred(features: Rows, norm: str, sample: Rows) -> tuple[Projection, Projection]:
    """Normalise and centre the rows, with a median distance of 1: as they are, and with one spread for all columns."""
    normalised, _ = Fitter(Data(features, Schema(features.shape[1]))).fit(
        parse_chain("none" if norm == "auto" else norm)
    )
    rows = normalised.view(sample)
    if math.prod(rows.shape) <= HELD_VALUES:
        rows = read(rows)
    mean = column_mean(rows)
    deviation = column_deviation(rows, mean)
    largest = deviation.max() or 1.0
    at = len(normalised.steps)
    start = replace(normalised.then(Center(mean, np.full_like(mean, largest))), learned=range(at, at + 1))
    even = _rescaled(start, np.where(deviation > 0, deviation, largest))
    return _with_unit_distances(start, sample), _with_unit_distances(even, sample)


def _with_unit_distances(start: Projection, sample: Rows) -> Projection:
    return _rescaled(start, _scale(start) * median_distance(start.view(sample)))


def _center(start: Projection) -> Center:
    return cast(Center, start.steps[start.learned.start])


def _scale(start: Projection) -> np.ndarray:
    return cast(np.ndarray, _center(start).scale)


def _rescaled(start: Projection, scale: np.ndarray) -> Projection:
    steps = list(start.steps)
    steps[start.learned.start] = Center(_center(start).shift, scale)
    return replace(start, steps=tuple(steps))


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
