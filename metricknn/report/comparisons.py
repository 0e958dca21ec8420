"""Scores, intervals and paired tests as text and JSON."""

from typing import Any, NamedTuple

import numpy as np

from metricknn.report.text import heading
from metricknn.scoring import SCORES, Comparison

_SCORES = {score.name: score for scores in SCORES.values() for score in scores}


class Scale(NamedTuple):
    """How figures in a unit are shown: ``%`` as percentages, and the targets' own unit, which is empty, to 4 digits."""

    unit: str = "%"

    @classmethod
    def of(cls, score: str) -> "Scale":
        """The scale of the score with that name."""
        return cls(_SCORES[score].unit)

    @property
    def factor(self) -> int:
        return 100 if self.unit == "%" else 1

    def titled(self, text: str) -> str:
        """A title with the unit, as ``Test accuracy, %``."""
        return heading(f"{text}, {self.unit}" if self.unit else text)

    @property
    def suffix(self) -> str:
        """What follows a figure in a sentence."""
        return "%" if self.unit == "%" else ""

    @property
    def gains(self) -> str:
        """What a gain is in."""
        return {"%": "points", "": "the targets' units"}.get(self.unit, self.unit)

    def figure(self, value: float, sign: str = "") -> str:
        """As ``91.43``; with the sign ``+``, as ``+0.75``."""
        digits = int(np.log10(abs(value))) if 0 < abs(value) < np.inf else 0
        decimals = {"%": 2, "": max(3 - digits, 0)}.get(self.unit, 3)
        return f"{self.factor * value:{sign},.{decimals}f}"

    def interval(self, estimate: tuple[float, float, float], sign: str = "") -> str:
        """As ``91.43 (90.39 to 92.37)``."""
        return "{} ({} to {})".format(*(self.figure(value, sign) for value in estimate))


def title(score: str) -> str:
    """What a sentence calls the score with that name."""
    return _SCORES[score].title


def sentence(comparison: Comparison, challenger: str, baseline: str) -> str:
    """The finding and its evidence."""
    scale = Scale.of(comparison.score)
    score = title(comparison.score)
    value, low, high = (scale.figure(share, "+" if scale == Scale() else "") for share in comparison.gain)
    p = "< 0.001" if comparison.p_value < 0.001 else f"= {comparison.p_value:.3f}"
    gain = f"{value} points of {score}" if scale == Scale() else f"{score} falls by {value}"
    evidence = f"{gain} (95% interval {low} to {high}; {comparison.test} p {p})"
    if comparison.finding == "within noise":
        return f"{challenger} is within noise of {baseline}: {evidence}."
    return f"{challenger} is {comparison.finding} than {baseline}: {evidence}."


def cells(comparison: Comparison) -> dict[str, str]:
    """The comparison as part of a table's row."""
    gain = Scale.of(comparison.score).interval(comparison.gain, "+")
    return {"Gain (95% interval)": gain, "Finding": comparison.finding}


def entry(comparison: Comparison, challenger: str, baseline: str) -> dict[str, Any]:
    """An item of the JSON's ``comparisons``."""
    figures = {key: getattr(comparison, key) for key in ("score", "wins", "losses", "p_value", "test", "finding")}
    return {"challenger": challenger, "baseline": baseline, "gain": comparison.gain._asdict(), **figures}
