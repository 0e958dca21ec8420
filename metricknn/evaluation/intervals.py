"""95% intervals of a score and of a paired difference, and McNemar's test. All are closed forms: none needs a seed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from metricknn.evaluation.scores import SCORES, Outcome
from metricknn.report import comparisons

_Z = 1.959963984540054


class Estimate(NamedTuple):
    """A share, or a difference of shares, with its 95% interval."""

    value: float
    low: float
    high: float

    def percent(self) -> str:
        """As ``91.43 (90.39 to 92.37)``."""
        return comparisons.with_interval(self, ".2f")

    def points(self) -> str:
        """As ``+0.75 (+0.21 to +1.28)``."""
        return comparisons.with_interval(self, "+.2f")


@dataclass(frozen=True)
class Comparison:
    """A challenger against a baseline on the same rows.

    Attributes:
        gain: The challenger's ``score`` minus the baseline's, with its paired interval.
        wins: The rows that only the challenger classifies rightly.
        losses: The rows that only the baseline classifies rightly.
        p_value: McNemar's exact two-sided test of ``wins`` against ``losses``.
    """

    score: str
    gain: Estimate
    wins: int
    losses: int
    p_value: float

    @property
    def finding(self) -> str:
        """``better`` or ``worse`` if the interval excludes 0 and, for accuracy, p < 0.05; else ``within noise``."""
        if self.gain.low <= 0 <= self.gain.high or (self.score == "accuracy" and self.p_value >= 0.05):
            return "within noise"
        return "better" if self.gain.value > 0 else "worse"

    @property
    def p_text(self) -> str:
        """The p-value as it is usually reported."""
        return comparisons.p_text(self)

    def sentence(self, challenger: str, baseline: str) -> str:
        """The finding in words."""
        return comparisons.sentence(self, SCORES[self.score], challenger, baseline)

    def cells(self) -> dict[str, str]:
        """The comparison as part of a table's row."""
        return comparisons.cells(self)

    def entry(self, challenger: str, baseline: str) -> dict[str, Any]:
        """The comparison as plain values."""
        return comparisons.entry(self, challenger, baseline)


def estimate(outcome: Outcome, score: str = "accuracy") -> Estimate:
    """A score with Wilson's interval.

    Where uneven classes or groups make the score vary more than a share of n independent rows would, n is replaced by
    the effective size ``s (1 - s) / variance``.
    """
    return _wilson(outcome.score(score), outcome.influence(score), outcome.groups, most=len(outcome.truth))


def mean_estimate(values: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """The mean of values in [0, 1], one for each row, with Wilson's interval at its effective size."""
    mean = float(values.mean())
    most = len(values) if np.isin(values, (0, 1)).all() else np.inf
    return _wilson(mean, (values - mean) / len(values), groups, most=most)


def signed_mean(values: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """The mean of any values, one for each row, with a symmetric interval."""
    mean = float(values.mean())
    half = _quantile(groups) * float(np.sqrt(_variance((values - mean) / len(values), groups)))
    return Estimate(mean, mean - half, mean + half)


def paired(baseline: Outcome, challenger: Outcome, score: str = "accuracy") -> Comparison:
    """Compare two classifiers row by row. For accuracy on independent rows the interval is Bonett and Price's."""
    from scipy.special import bdtr

    if not np.array_equal(baseline.truth, challenger.truth):
        raise ValueError("the two results were scored on different rows; evaluate both on the same queries")
    wins, losses = _discordant(baseline, challenger)
    gain, size = challenger.score(score) - baseline.score(score), len(baseline.truth)
    middle, half = gain * size / (size + 2), _quantile(baseline.groups) * standard_error(baseline, challenger, score)
    p_value = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    interval = Estimate(gain, float(np.clip(middle - half, -1, gain)), float(np.clip(middle + half, gain, 1)))
    return Comparison(score, interval, wins, losses, p_value)


def standard_error(first: Outcome, second: Outcome, score: str) -> float:
    """Of the difference in a score; never below that of the difference in accuracy on independent rows."""
    size = len(first.truth) + 2
    wins, losses = ((count + 1) / size for count in _discordant(first, second))
    least = (wins + losses - (wins - losses) ** 2) / size
    if score == "accuracy" and first.groups is None:
        return float(np.sqrt(least))
    return float(np.sqrt(max(least, _variance(second.influence(score) - first.influence(score), first.groups))))


def _wilson(value: float, influence: np.ndarray, groups: np.ndarray | None, *, most: float) -> Estimate:
    variance, z = _variance(influence, groups), _quantile(groups)
    if variance > 1e-24:
        size = min(most, value * (1 - value) / variance)
    else:
        size = len(influence if groups is None else np.unique(groups))
    middle = (size * value + z**2 / 2) / (size + z**2)
    half = z * np.sqrt(size * value * (1 - value) + z**2 / 4) / (size + z**2)
    return Estimate(value, float(np.clip(middle - half, 0, value)), float(np.clip(middle + half, value, 1)))


def _discordant(first: Outcome, second: Outcome) -> tuple[int, int]:
    return int((second.hits & ~first.hits).sum()), int((first.hits & ~second.hits).sum())


def _variance(influence: np.ndarray, groups: np.ndarray | None) -> float:
    """The delta method's variance. With groups, a group is the unit that was sampled."""
    if groups is None:
        return float(influence @ influence)
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    return float(totals @ totals) * len(totals) / (len(totals) - 1) if len(totals) > 1 else 0.0


def _quantile(groups: np.ndarray | None) -> float:
    """The 97.5% point: normal for rows, and Student's for groups, which can be few."""
    if groups is None:
        return _Z
    from scipy.special import stdtrit

    return float(stdtrit(max(len(np.unique(groups)) - 1, 1), 0.975))
