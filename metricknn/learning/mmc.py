"""The Mahalanobis metric for clustering (Xing et al.), full or diagonal."""

import numpy as np

from metricknn.learning.scatter import class_means, within_scatter
from metricknn.learning.training_set import Solution, TrainingSet

_TOLERANCE = 1e-3
_RIDGE = 1e-6


def mmc(data: TrainingSet, diagonal: bool = False, *, pairs: int = 10_000) -> Solution:
    """Draw all alike pairs together, while the unlike pairs, or a sample of them, stay apart.

    That is to minimise ``trace(M S)`` over ``M = L.T @ L``, where S is the alike pairs' scatter, subject to
    ``mean |L v| >= 1`` over the unlike pairs' gaps v. Once S is whitened, it is to maximise ``f = mean |L v|`` with
    ``|L| = 1``. With G the mean of ``v v.T / |L v|``, the step ``L <- L G`` never lowers f. As f is concave in M, the
    optimum is at most ``sqrt(f g)``, where g is G's largest eigenvalue; the steps end when g is within 0.1% of f.
    """
    data.require_room(pairs)
    gaps = data.gaps(data.supervision.unlike_pairs(pairs, data.rng))
    matrix = np.eye(data.width)
    if not gaps.any():
        return Solution(matrix)
    scatter = _alike_scatter(data) + _RIDGE * np.square(gaps).mean() * matrix
    variances, axes = (np.diag(scatter), matrix) if diagonal else np.linalg.eigh(scatter)
    whitener = axes.T / np.sqrt(variances)[:, None]
    gaps = gaps @ whitener.T
    pulls = _diagonal_pull if diagonal else _full_pull
    steps = data.schedule.epochs or 300
    losses = []
    for step in range(steps + 1):
        matrix /= np.linalg.norm(matrix)
        reach, pull = pulls(matrix, gaps)
        losses.append(reach**-2)
        data.progress(f"solving: loss {losses[-1]:.4g}", step, steps)
        excess = np.linalg.eigvalsh(pull)[-1] / reach - 1
        if excess <= _TOLERANCE or step == steps:
            break
        matrix = matrix @ pull
    data.progress("solving", steps, steps)
    note = f"MMC on {len(gaps):,} unlike pairs came within {max(excess, 0):.1%} of its optimum in {step} steps."
    return Solution.iterated(matrix @ whitener / reach, losses, note)


def mmc_diagonal(data: TrainingSet, *, pairs: int = 10_000) -> Solution:
    """`mmc` with a diagonal matrix."""
    return mmc(data, diagonal=True, pairs=pairs)


def _alike_scatter(data: TrainingSet) -> np.ndarray:
    """The mean of ``v v.T`` over the gaps v of all alike pairs."""
    teacher = data.supervision
    if teacher.kind != "classes":
        gaps = data.gaps(teacher.alike_pairs(teacher.size, data.rng))
        return gaps.T @ gaps / len(gaps)
    # A class's pairs scatter as much as its rows do about their mean, times their number.
    counts = np.bincount(teacher.codes)
    weights = counts / (counts * (counts - 1) / 2).sum()
    return within_scatter(data.rows, teacher.codes, class_means(data.rows, teacher.codes), weights)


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
