"""The learners that have a closed form in the classes' scatter matrices: within-class whitening and LDA."""

from collections.abc import Callable

import numpy as np

from metricknn.data.rows import Rows, read, spans
from metricknn.learning.training_set import Solution, TrainingSet, choose_setting

_RIDGES = (100.0, 10.0, 1.0, 0.1, 0.01, 0.001)
_UNVALIDATED_RIDGE = 0.1


def whiten(data: TrainingSet, *, ridge: float | None = None) -> Solution:
    """``L = (W + ridge w I) ** -1/2``, where W is the within-class covariance and w its mean eigenvalue."""
    _, whitener = _whitener(data)
    return _best_ridge(data, whitener, ridge)


def lda(data: TrainingSet, *, ridge: float | None = None) -> Solution:
    """Linear discriminant analysis: whiten as `whiten` does, then keep the class means' ``dim`` leading axes."""
    means, whitener = _whitener(data)
    counts = np.bincount(data.codes)
    spread = np.sqrt(counts)[:, None] * (means - counts @ means / counts.sum())

    def solve(ridge: float) -> np.ndarray:
        matrix = whitener(ridge)
        return np.linalg.svd(spread @ matrix.T, full_matrices=False).Vh[: data.dim] @ matrix

    return _best_ridge(data, solve, ridge)


def class_means(rows: Rows, codes: np.ndarray) -> np.ndarray:
    """Each class's mean row, shaped (classes, width)."""
    counts = np.bincount(codes)
    sums = np.zeros((len(counts), rows.shape[1]))
    for part in spans(0, len(codes), 1024):
        np.add.at(sums, codes[part], read(rows, part))
    return sums / np.maximum(counts, 1)[:, None]


def within_scatter(rows: Rows, codes: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``sum_i weights[c] (x_i - means[c]) (x_i - means[c]).T``, where c is row i's class."""
    scatter = np.zeros((rows.shape[1],) * 2)
    for part in spans(0, len(codes), 1024):
        gaps = (read(rows, part) - means[codes[part]]) * np.sqrt(weights[codes[part], None])
        scatter += gaps.T @ gaps
    return scatter


def _whitener(data: TrainingSet) -> tuple[np.ndarray, Callable[[float], np.ndarray]]:
    """The class means, and the whitening matrix as a function of the ridge."""
    data.progress("solving: class covariance", 0, 1)
    means = class_means(data.rows, data.codes)
    weights = np.full(len(means), 1 / len(data.codes))
    variances, axes = np.linalg.eigh(within_scatter(data.rows, data.codes, means, weights))
    data.progress("solving: class covariance", 1, 1)
    # Rows are about 1 apart, so this floor acts only where classes have no spread at all.
    unit = max(variances.mean(), 1e-12)
    return means, lambda ridge: axes.T / np.sqrt(variances.clip(0) + ridge * unit)[:, None]


def _best_ridge(data: TrainingSet, solve: Callable[[float], np.ndarray], ridge: float | None) -> Solution:
    if ridge is not None or data.validation is None:
        return Solution(solve(ridge or _UNVALIDATED_RIDGE))
    return choose_setting(data, "ridge", _RIDGES, lambda candidate: Solution(solve(candidate)))
