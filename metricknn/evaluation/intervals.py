"""95% intervals of a score and of a paired difference, and McNemar's test. All are closed forms: none needs a seed."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from metricknn.evaluation import jackknife, target_scores
from metricknn.evaluation.scores import ERRORS, LOG_LOSS, SCORES, Outcome
from metricknn.evaluation.target_scores import TargetOutcome
from metricknn.report import comparisons

_Z = 1.959963984540054


class Estimate(NamedTuple):
    """A share, or a difference of shares, with its 95% interval."""

    value: float
    low: float
    high: float

    def percent(self) -> str:
        """As ``91.43 (90.39 to 92.37)``."""
        return comparisons.with_interval(self)

    def points(self) -> str:
        """As ``+0.75 (+0.21 to +1.28)``."""
        return comparisons.with_interval(self, "+")


@dataclass(frozen=True)
class Comparison:
    """A challenger against a baseline on the same rows.

    Attributes:
        gain: The challenger's ``score`` minus the baseline's, with its paired interval; for log loss, the fall in it.
        wins: The rows that only the challenger classifies rightly.
        losses: The rows that only the baseline classifies rightly.
        p_value: McNemar's exact two-sided test of ``wins`` against ``losses``.
        test: ``McNemar``; or ``paired`` for numbers, several labels and log loss. Then ``p_value`` tests the gain
            itself, and a row is won by the smaller error.
    """

    score: str
    gain: Estimate
    wins: int
    losses: int
    p_value: float
    test: str = "McNemar"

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


def estimate(outcome: Outcome | TargetOutcome, score: str = "accuracy") -> Estimate:
    """A score with Wilson's interval.

    Where uneven classes or groups make the score vary more than a share of n independent rows would, n is replaced by
    the effective size ``s (1 - s) / variance``. It is at most Kish's, so that a rare class with no mistake in it still
    leaves doubt. The interval also spans the bias that rare classes bring.
    """
    if isinstance(outcome, TargetOutcome):
        return _target_estimate(outcome, score)
    if score == LOG_LOSS:
        return _loss_estimate(outcome)
    weights = jackknife.weights(outcome, score)
    values = outcome.score(score) + jackknife.shortfalls(outcome, score)
    return _wilson(values, jackknife.moves(outcome, score), outcome.groups, most=1 / (weights @ weights))


def mean_estimate(values: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """The mean of values in [0, 1], one for each row, with Wilson's interval at its effective size."""
    most = len(values) if np.isin(values, (0, 1)).all() else np.inf
    return _wilson(values.mean(keepdims=True), values / len(values), groups, most=most)


def signed_mean(values: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """The mean of any values, one for each row, with a symmetric interval."""
    mean = float(values.mean())
    half = _quantile(groups) * _variance(values / len(values), groups) ** 0.5
    return Estimate(mean, mean - half, mean + half)


def paired(
    baseline: Outcome | TargetOutcome, challenger: Outcome | TargetOutcome, score: str = "accuracy"
) -> Comparison:
    """Compare two classifiers row by row. For accuracy on independent rows the interval is Bonett and Price's."""
    from scipy.special import bdtr

    if not np.array_equal(baseline.truth, challenger.truth):
        raise ValueError("the two results were scored on different rows; evaluate both on the same queries")
    if isinstance(baseline, TargetOutcome) and isinstance(challenger, TargetOutcome):
        return _paired_targets(baseline, challenger, score)
    if isinstance(baseline, TargetOutcome) or isinstance(challenger, TargetOutcome):
        raise ValueError("the two results are of different tasks; evaluate both with the same `task`")
    if score == LOG_LOSS:
        return _paired_losses(baseline, challenger)
    wins = _only_right(challenger, baseline)
    losses = _only_right(baseline, challenger)
    gain = challenger.score(score) - baseline.score(score)
    size = len(baseline.truth)
    middles = gain * size / (size + 2) + jackknife.shortfalls(challenger, score) - jackknife.shortfalls(baseline, score)
    half = _quantile(baseline.groups) * standard_error(baseline, challenger, score)
    p_value = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    return Comparison(score, _spanning(gain, middles, half, lowest=-1), wins, losses, p_value)


def paired_means(score: str, baseline: np.ndarray, challenger: np.ndarray, groups: np.ndarray | None) -> Comparison:
    """Student's paired test of a score that is a mean over the rows. Rows whose value is NaN are left out."""
    counted = ~np.isnan(baseline)
    gains = (challenger - baseline)[counted]
    units = np.flatnonzero(counted) if groups is None else groups[counted]
    return _student(score, float(gains.mean()), _variance(gains / len(gains), units) ** 0.5, units, gains)


def standard_error(first: Outcome, second: Outcome, score: str) -> float:
    """Of the difference in a score; never below that of the difference in accuracy on independent rows."""
    if score == LOG_LOSS:
        return _variance((second.row_losses - first.row_losses) / len(first.truth), first.groups) ** 0.5
    size = len(first.truth) + 2
    wins = (_only_right(second, first) + 1) / size
    losses = (_only_right(first, second) + 1) / size
    least = (wins + losses - (wins - losses) ** 2) / size
    variance = _variance(jackknife.moves(second, score) - jackknife.moves(first, score), first.groups)
    if score != "accuracy":
        # As Bonett and Price add a row on which the two differ, so does this, to the class where it weighs most.
        variance += jackknife.weights(first, score).max() ** 2
    elif first.groups is None:
        variance = 0
    return float(max(least, variance) ** 0.5)


def _loss_estimate(outcome: Outcome) -> Estimate:
    """A few rows bear most of the loss, so its interval is symmetric in the logarithm."""
    value, _, high = signed_mean(outcome.row_losses, outcome.groups)
    factor = float(np.exp(min(high / value - 1, 20))) if value > 0 else 1.0
    return Estimate(value, value / factor, value * factor)


def _paired_losses(baseline: Outcome, challenger: Outcome) -> Comparison:
    falls = baseline.row_losses - challenger.row_losses
    error = standard_error(baseline, challenger, LOG_LOSS)
    return _student(LOG_LOSS, float(falls.mean()), error, _units(baseline), falls)


def _target_estimate(outcome: TargetOutcome, score: str) -> Estimate:
    """Wilson's interval for labels. The errors of numbers are skewed, so theirs is symmetric in the logarithm."""
    terms = outcome.terms(score)
    value = outcome.score(score)
    moves = target_scores.moves(terms)
    if outcome.task == "multilabel":
        return _wilson(value + np.array([0, moves.sum()]), moves, outcome.groups, most=terms[:, 1].sum())
    error = 1 - value if score == "r2" else float(target_scores.ratio(terms.sum(axis=0)))
    half = _quantile(_units(outcome)) * _variance(moves, outcome.groups) ** 0.5
    factor = float(np.exp(min(half / error, 20))) if error > 0 else 1.0
    if score in ERRORS:
        factor = factor**0.5 if score == "rmse" else factor
        return Estimate(value, value / factor, value * factor)
    return Estimate(value, 1 - error * factor, 1 - error / factor)


def _paired_targets(baseline: TargetOutcome, challenger: TargetOutcome, score: str) -> Comparison:
    """Student's paired test, with the jackknife's standard error."""
    gain = challenger.score(score) - baseline.score(score)
    moves = target_scores.moves(challenger.terms(score)) - target_scores.moves(baseline.terms(score))
    variance = _variance(moves, baseline.groups)
    if baseline.task == "multilabel":  # as Bonett and Price do, add a row that each wins
        variance += 2 / len(moves) ** 2
    return _student(score, gain, variance**0.5, _units(baseline), baseline.errors - challenger.errors)


def _student(score: str, gain: float, error: float, units: np.ndarray, falls: np.ndarray) -> Comparison:
    """From a gain's standard error, each row's sampled unit, and the fall in each row's error."""
    from scipy.special import stdtr

    half = _quantile(units) * error
    p_value = 2 * float(stdtr(max(len(np.unique(units)) - 1, 1), -abs(gain) / max(error, 1e-300)))
    wins = int((falls > 0).sum())
    losses = int((falls < 0).sum())
    return Comparison(score, Estimate(gain, gain - half, gain + half), wins, losses, p_value, "paired")


def _units(outcome: Outcome | TargetOutcome) -> np.ndarray:
    return np.arange(len(outcome.truth)) if outcome.groups is None else outcome.groups


def _wilson(values: np.ndarray, moves: np.ndarray, groups: np.ndarray | None, *, most: float) -> Estimate:
    """The first of the values, with an interval that spans those of them all."""
    value = float(values[0])
    variance = _variance(moves, groups)
    z = _quantile(groups)
    if variance > 1e-24 and 0 < value < 1:
        size = min(most, value * (1 - value) / variance)
    else:
        size = min(most, len(moves if groups is None else np.unique(groups)))
    values = values.clip(0, 1)
    middles = (size * values + z**2 / 2) / (size + z**2)
    halves = z * np.sqrt(size * values * (1 - values) + z**2 / 4) / (size + z**2)
    return _spanning(value, middles, halves, lowest=0)


def _spanning(value: float, middles: np.ndarray, halves: np.ndarray | float, lowest: float) -> Estimate:
    low = np.clip(min(middles - halves), lowest, value)
    high = np.clip(max(middles + halves), value, 1)
    return Estimate(value, float(low), float(high))


def _only_right(one: Outcome, other: Outcome) -> int:
    return int((one.hits & ~other.hits).sum())


def _variance(moves: np.ndarray, groups: np.ndarray | None) -> float:
    """Of a figure that each row moves by so much. With groups, a group is the unit that was sampled."""
    moves = moves - moves.mean()
    if groups is None:
        return float(moves @ moves)
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], moves)
    return float(totals @ totals) * len(totals) / (len(totals) - 1) if len(totals) > 1 else 0.0


def _quantile(groups: np.ndarray | None) -> float:
    """The 97.5% point: normal for rows, and Student's for groups, which can be few."""
    if groups is None:
        return _Z
    from scipy.special import stdtrit

    return float(stdtrit(max(len(np.unique(groups)) - 1, 1), 0.975))
