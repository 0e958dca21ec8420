"""The one paired test. Every choice and every verdict between two things that were scored on the same rows uses it."""

from dataclasses import dataclass, replace

import numpy as np

from metricknn.scoring.intervals import Estimate, quantile, sample_size, variance
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.score import Score


@dataclass(frozen=True)
class Comparison:
    """A challenger against a baseline on the same rows.

    Attributes:
        score: The score's name, and ``gain`` how much better the challenger is in it, with a 95% interval.
        wins: The rows on which the challenger does better, and ``losses`` those on which the baseline does.
        p_value: Two-sided, by the ``test``: ``McNemar`` for accuracy on independent rows, and otherwise ``paired``,
            which is Student's.
        error: The standard error of the gain, from a sample of ``size`` rows or units.
    """

    score: str
    gain: Estimate
    wins: int
    losses: int
    p_value: float
    test: str
    error: float
    size: float

    @property
    def finding(self) -> str:
        """``better`` or ``worse`` if the interval excludes 0 and p is below 0.05; otherwise ``within noise``."""
        if self.gain.low <= 0 <= self.gain.high or self.p_value >= 0.05:
            return "within noise"
        return "better" if self.gain.value > 0 else "worse"

    def with_size(self, size: int) -> "Comparison":
        """The comparison for `leads`, if its sample counts as only that many independent things."""
        return replace(self, error=self.error * (self.size / max(size - 1, 1)) ** 0.5, size=size)

    def leads(self, errors: float) -> bool:
        """Whether the gain is as sure as one of more than so many standard errors would be in a large sample."""
        from scipy.special import ndtr, stdtrit

        return self.size > 1 and bool(self.gain.value > stdtrit(self.size - 1, ndtr(errors)) * self.error)


def paired(score: Score, baseline: Outcome, challenger: Outcome) -> Comparison:
    """Compare two outcomes row by row. Where either has units for its rows, a unit is what was sampled."""
    from scipy.special import bdtr, stdtr

    units = challenger.units if baseline.units is None else baseline.units
    challenger = score.counted(replace(challenger, units=units))
    baseline = score.counted(replace(baseline, units=units))
    gain = score.sign * (score.value(challenger) - score.value(baseline))
    moves = score.moves(challenger) - score.moves(baseline)
    overlap = max(baseline.overlap, challenger.overlap)
    centres, spread = score.paired_doubt(gain, variance(moves, baseline.units), baseline, challenger)
    error = (overlap * spread) ** 0.5
    margins = score.merits(challenger) - score.merits(baseline)
    wins = int(np.sum(margins > 0))
    losses = int(np.sum(margins < 0))
    sampled = sample_size(moves, baseline.units)
    if error < 1e-9 * abs(gain):
        # One unit, or a few that gain alike, show no spread. This is the error if each were as likely to lose as much.
        error = abs(gain) / sampled**0.5
    if score.counts_wins and baseline.units is None and overlap == 1:
        test, size, tail = "McNemar", np.inf, bdtr(min(wins, losses), wins + losses, 0.5)
    else:
        test, size, tail = "paired", sampled, stdtr(max(sampled - 1, 1), -abs(gain) / max(error, 1e-300))
    half = quantile(size) * error
    interval = Estimate(gain, min(min(centres) - half, gain), max(max(centres) + half, gain))
    return Comparison(score.name, interval, wins, losses, min(2 * float(tail), 1.0), test, error, size)
