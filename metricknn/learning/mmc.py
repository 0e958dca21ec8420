"""The Mahalanobis metric for clustering (Xing et al.), full or diagonal."""

import numpy as np

from metricknn.learning.scatter import class_means, within_scatter
from metricknn.learning.supervision import Classes
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.progress import Progress, silent

_TOLERANCE = 1e-3
_RIDGE = 1e-6


def mmc(data: TrainingSet, *, diagonal: bool = False, pairs: int = 10_000) -> Solution:
    """Draw all alike pairs together, while the unlike pairs, or a sample of them, stay apart."""
    data.require_room(pairs)
    gaps = data.gaps(data.supervision.unlike_pairs(pairs, data.rng))
    if not gaps.any():
        return Solution(np.eye(gaps.shape[1]))
    scatter = _alike_scatter(data)
    scatter += _RIDGE * np.square(gaps).mean() * np.eye(len(scatter))
    return solve_mmc(scatter, gaps, diagonal, data.schedule.epochs or 300, _TOLERANCE, data.progress)


def _alike_scatter(data: TrainingSet) -> np.ndarray:
    """The mean of ``v v.T`` over the gaps v of all alike pairs."""
    if not isinstance(data.supervision, Classes):
        gaps = data.gaps(data.supervision.alike_pairs(data.supervision.size, data.rng))
        return gaps.T @ gaps / len(gaps)
    # A class's pairs scatter as much as its rows do about their mean, times their number.
    codes = data.supervision.codes
    counts = np.bincount(codes)
    weights = counts / (counts * (counts - 1) / 2).sum()
    return within_scatter(data.rows, codes, class_means(data.rows, codes), weights)


def solve_mmc(
    scatter: np.ndarray, gaps: np.ndarray, diagonal: bool, steps: int, tolerance: float, progress: Progress = silent
) -> Solution:
    """Minimise ``trace(M scatter)`` over ``M = L.T @ L``, subject to ``mean |L v| >= 1`` over the gaps v.

    Once the scatter is whitened, that is to maximise ``f = mean |L v|`` with ``|L| = 1``. With G the mean of
    ``v v.T / |L v|``, the step ``L <- L G`` never lowers f. As f is concave in M, the optimum is at most
    ``sqrt(f g)``, where g is G's largest eigenvalue; the steps end when ``g <= (1 + tolerance) f``.
    """
    if diagonal:
        whitener = np.diag(np.diag(scatter) ** -0.5)
    else:
        variances, axes = np.linalg.eigh(scatter)
        whitener = axes.T / np.sqrt(variances)[:, None]
    gaps = gaps @ whitener.T
    pulls = _diagonal_pull if diagonal else _full_pull
    matrix = np.eye(len(scatter))
    losses = []
    for step in range(steps + 1):
        matrix /= np.linalg.norm(matrix)
        reach, pull = pulls(matrix, gaps)
        losses.append(reach**-2)
        progress(f"solving: loss {losses[-1]:.4g}", step, steps)
        excess = np.linalg.eigvalsh(pull)[-1] / reach - 1
        if excess <= tolerance or step == steps:
            break
        matrix = matrix @ pull
    progress("solving", steps, steps)
    note = f"MMC on {len(gaps):,} unlike pairs came within {max(excess, 0):.1%} of its optimum in {step} steps."
    return Solution.iterated(matrix @ whitener / reach, losses, note)


def _full_pull(matrix: np.ndarray, gaps: np.ndarray) -> tuple[float, np.ndarray]:
    """f and G."""
    lengths = np.linalg.norm(gaps @ matrix.T, axis=1)
    weighted = gaps / np.sqrt(lengths.clip(1e-30))[:, None]
    return lengths.mean(), weighted.T @ weighted / len(gaps)


def _diagonal_pull(matrix: np.ndarray, gaps: np.ndarray) -> tuple[float, np.ndarray]:
    """f and G's diagonal, for a diagonal matrix."""
    squares = np.square(gaps)
    lengths = np.sqrt(squares @ np.square(np.diag(matrix)))
    return lengths.mean(), np.diag(1 / lengths.clip(1e-30) @ squares / len(gaps))
