"""The Mahalanobis metric for clustering (Xing et al.), full or diagonal."""

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.learning.constraints import differences, draw_pairs
from metricknn.learning.scatter import class_means, within_scatter
from metricknn.learning.task import Fit, Task
from metricknn.progress import Progress, silent

_TOLERANCE = 1e-3
_RIDGE = 1e-6


def mmc(task: Task, epochs: int | None, *, diagonal: bool, pairs: int = 10_000) -> Fit:
    """Draw all same-class pairs together, while a sample of the other pairs stays apart."""
    require_memory(4 * 8 * pairs * task.rows.shape[1], f"{pairs:,} pairs", "lower --pairs or --pca", task.memory)
    gaps = differences(task.rows, draw_pairs(task.codes, pairs, task.rng, same=False))
    if not gaps.any():
        return Fit(np.eye(gaps.shape[1]))
    # A class's pairs scatter as much as its rows do about their mean, times their number.
    counts = np.bincount(task.codes)
    weights = counts / (counts * (counts - 1) / 2).sum()
    scatter = within_scatter(task.rows, task.codes, class_means(task.rows, task.codes), weights)
    scatter += _RIDGE * np.square(gaps).mean() * np.eye(len(scatter))
    return solve_mmc(scatter, gaps, diagonal, epochs or 300, _TOLERANCE, task.progress)


def solve_mmc(
    scatter: np.ndarray, gaps: np.ndarray, diagonal: bool, steps: int, tolerance: float, progress: Progress = silent
) -> Fit:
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
    matrix, losses = np.eye(len(scatter)), []
    while True:
        matrix /= np.linalg.norm(matrix)
        reach, pull = pulls(matrix, gaps)
        losses.append(reach**-2)
        progress(f"solving: loss {losses[-1]:.4g}", len(losses) - 1, steps)
        excess = np.linalg.eigvalsh(pull)[-1] / reach - 1
        if excess <= tolerance or len(losses) > steps:
            break
        matrix = matrix @ pull
    progress(f"solving: loss {losses[-1]:.4g}", steps, steps)
    note = f"MMC on {len(gaps):,} pairs came within {max(excess, 0):.1%} of its optimum in {len(losses) - 1} steps."
    history = {"epoch": np.arange(len(losses), dtype=float), "loss": np.array(losses)}
    return Fit(matrix @ whitener / reach, history, (note,))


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
