"""Information-theoretic metric learning (Davis et al.), by Bregman projections."""

import numpy as np
from scipy.linalg import blas
from threadpoolctl import threadpool_limits

from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.progress import Progress, silent

_GAMMAS = (0.01, 0.1, 0.5)
_TOLERANCE = 1e-2


def itml(data: TrainingSet, *, pairs: int = 10_000, gamma: float | None = None) -> Solution:
    """Bring alike pairs within the lower quartile of the pairs' distances, and unlike pairs beyond the upper."""
    data.require_room(pairs)
    near = data.supervision.alike_pairs(pairs // 2, data.rng)
    far = data.supervision.unlike_pairs(len(near), data.rng)
    order = data.rng.permutation(len(near) + len(far))
    gaps = data.gaps(np.concatenate([near, far])[order])
    squares = np.einsum("ij,ij->i", gaps, gaps)
    # No matrix moves a pair of equal rows.
    movable = squares > 1e-12
    if not movable.any():
        return Solution(np.eye(data.width))
    gaps = gaps[movable]
    similar = order[movable] < len(near)
    bounds = np.where(similar, *np.percentile(squares[movable], [25, 75]))

    def solve(gamma: float) -> Solution:
        return solve_itml(gaps, similar, bounds, gamma, data.schedule.epochs or 30, _TOLERANCE, data.progress)

    if gamma or not data.validates:
        return solve(gamma or _GAMMAS[-1])
    return data.choose("gamma", _GAMMAS, solve)


def solve_itml(
    gaps: np.ndarray,
    similar: np.ndarray,
    bounds: np.ndarray,
    gamma: float,
    sweeps: int,
    tolerance: float,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``LogDet(M, I) + gamma LogDet(diag(s), diag(bounds))`` over ``M = L.T @ L`` and the slack s.

    The constraint on a pair with gap v is ``v.T M v <= s`` if it is similar, and ``>= s`` if not. Sweeps over the
    pairs end when one changes the dual variables by less than ``tolerance`` of their sum.
    """
    upper = np.eye(gaps.shape[1], order="F")
    signs = np.where(similar, 1.0, -1.0)
    slack = bounds.copy()
    duals = np.zeros(len(gaps))

    def project() -> None:
        """Project onto each constraint in turn, in place. Only M's upper triangle is kept."""
        for pair, (gap, sign) in enumerate(zip(gaps, signs.tolist(), strict=True)):
            image = blas.dsymv(1.0, upper, gap)
            square = blas.ddot(image, gap)
            step = min(duals[pair], sign * gamma / (gamma + 1) * (1 / square - 1 / slack[pair]))
            if step:
                duals[pair] -= step
                slack[pair] /= 1 + sign * step * slack[pair] / gamma
                blas.dsyr(sign * step / (1 - sign * step * square), image, a=upper, overwrite_a=True)

    def objective(matrix: np.ndarray) -> float:
        """The objective with the least slack that makes this matrix feasible."""
        ratios = np.square(gaps @ matrix.T).sum(axis=1) / bounds
        violated = ratios[signs * (ratios - 1) > 0]
        divergence = np.square(matrix).sum() - 2 * np.linalg.slogdet(matrix)[1] - len(matrix)
        return divergence + gamma * (violated - np.log(violated) - 1).sum()

    losses = [objective(upper)]
    ending = "had not converged (raise `epochs`) after"
    for sweep in range(1, sweeps + 1):
        previous = duals.copy()
        with threadpool_limits(1, "blas"):  # each update is too small to share between threads
            project()
        variances, axes = np.linalg.eigh(upper, UPLO="U")
        matrix = axes * np.sqrt(variances.clip(0)) @ axes.T
        losses.append(objective(matrix))
        progress(f"solving: loss {losses[-1]:.4g}", sweep, sweeps)
        if np.abs(duals - previous).sum() <= tolerance * duals.sum():
            ending = "converged in"
            break
    progress("solving", sweeps, sweeps)
    return Solution.iterated(matrix, losses, f"ITML on {len(gaps):,} pairs {ending} {sweep} sweep{'s' * (sweep > 1)}.")
