"""95% intervals from how much each row moves a figure. All are closed forms, so none needs a seed."""

import math
from typing import NamedTuple

import numpy as np

_Z = 1.959963984540054
_BY_SKEW = 2.5


class Estimate(NamedTuple):
    """A score, or a difference of scores, with its 95% interval."""

    value: float
    low: float
    high: float


def variance(moves: np.ndarray, units: np.ndarray | None) -> float:
    """The variance of a figure that each row moves by so much. With ``units``, a unit is what was sampled."""
    moves = moves - moves.mean()
    if units is None:
        return float(moves @ moves)
    totals = np.bincount(np.unique(units, return_inverse=True)[1], moves)
    return float(totals @ totals) * len(totals) / (len(totals) - 1) if len(totals) > 1 else 0.0


def sample_size(moves: np.ndarray, units: np.ndarray | None) -> int:
    """How many independent things were sampled: rows, or units."""
    return len(moves if units is None else np.unique(units))


def quantile(size: float) -> float:
    """The 97.5% point of Student's distribution for a sample of this size; for an endless one, the normal's."""
    if size == np.inf:
        return _Z
    from scipy.special import stdtrit

    return float(stdtrit(max(size - 1, 1), 0.975))


def _half_width(moves: np.ndarray, units: np.ndarray | None) -> float:
    """That of Student's symmetric interval."""
    return quantile(sample_size(moves, units)) * variance(moves, units) ** 0.5


def mean_interval(values: np.ndarray, units: np.ndarray | None = None) -> Estimate:
    """The mean of any values, one for each row, with Student's interval."""
    mean = float(values.mean())
    half = _half_width(values / len(values), np.arange(len(values)) if units is None else units)
    return Estimate(mean, mean - half, mean + half)


def log_normal(value: float, moves: np.ndarray, units: np.ndarray | None) -> Estimate:
    """An interval in the logarithm, for a positive loss.

    Where a few rows bear most of it, a sample has often missed the worst. So the upper end grows with the skew.
    """
    spread = variance(moves, None)
    if not (value > 0 and spread > 0):
        return Estimate(value, value, value)
    reach = _half_width(moves, units) / value
    skew = abs(np.sum(((moves - moves.mean()) / spread**0.5) ** 3))
    return Estimate(value, value * math.exp(-reach), value * math.exp(min(reach * (1 + _BY_SKEW * skew), 20)))


def wilson(value: float, moves: np.ndarray, units: np.ndarray | None, most: float, biases: list[float]) -> Estimate:
    """Wilson's interval for a share, at the effective sample size ``s (1 - s) / variance``, which is at most ``most``.

    It also spans the intervals of the share after each of the ``biases`` has been added to it.
    """
    value = max(0.0, value)  # rounding may leave a mean of pseudo-values just below 0
    spread = variance(moves, units)
    sampled = sample_size(moves, units)
    z = quantile(np.inf if units is None else sampled)
    size = min(most, value * (1 - value) / spread if spread > 1e-24 and 0 < value < 1 else sampled)
    shares = (value + np.array([0, *biases])).clip(0, 1)
    middles = (size * shares + z**2 / 2) / (size + z**2)
    halves = z * np.sqrt(size * shares * (1 - shares) + z**2 / 4) / (size + z**2)
    return Estimate(
        value, float(np.clip(min(middles - halves), 0, value)), float(np.clip(max(middles + halves), value, 1))
    )
