"""Scores, intervals and paired tests as text and JSON."""

from typing import Any, NamedTuple

import numpy as np

from metricknn.report.records import fields
from metricknn.report.table import Row
from metricknn.report.text import heading
from metricknn.scoring import SCORES, Comparison, Estimate

_SCORES = {score.name: score for scores in SCORES.values() for score in scores}


class Scale(NamedTuple):
    """How figures in a unit are shown: ``%`` as percentages, and the targets' own unit, which is empty, to 4 digits."""

    unit: str

    @property
    def factor(self) -> int:
        return 100 if self.unit == "%" else 1

    @property
    def gains(self) -> str:
        """What a gain is in."""
        return {"%": "points", "": "the targets' units"}.get(self.unit, self.unit)

    def titled(self, text: str) -> str:
        """A title with the unit, as ``Test accuracy, %``."""
        return heading(f"{text}, {self.unit}" if self.unit else text)

    def figure(self, value: float, sign: str = "") -> str:
        """As ``91.43``; with the sign ``+``, as ``+0.75``."""
        digits = int(np.log10(abs(value))) if 0 < abs(value) < np.inf else 0
        decimals = {"%": 2, "": max(3 - digits, 0)}.get(self.unit, 3)
        return f"{self.factor * value:{sign}z,.{decimals}f}"

    def interval(self, estimate: Estimate, sign: str = "") -> str:
        """As ``91.43 (90.39 to 92.37)``."""
        return "{} ({} to {})".format(*(self.figure(value, sign) for value in estimate))

    def in_words(self, estimate: Estimate) -> str:
        """As ``91.43% (95% interval 90.39 to 92.37)``."""
        value, low, high = map(self.figure, estimate)
        suffix = "%" if self.unit == "%" else ""
        return f"{value}{suffix} (95% interval {low} to {high})"


PERCENT = Scale("%")


def sentence(comparison: Comparison, challenger: str, baseline: str) -> str:
    """The finding and its evidence."""
    score = _SCORES[comparison.score]
    is_share = score.unit == "%"
    value, low, high = (Scale(score.unit).figure(gain, "+" if is_share else "") for gain in comparison.gain)
    p = "< 0.001" if comparison.p_value < 0.001 else f"= {comparison.p_value:.3f}"
    gain = f"{value} points of {score.title}" if is_share else f"{score.title} falls by {value}"
    evidence = f"{gain} (95% interval {low} to {high}; {comparison.test} p {p})"
    relation = "of" if comparison.finding == "within noise" else "than"
    return f"{challenger} is {comparison.finding} {relation} {baseline}: {evidence}."


def cells(comparison: Comparison) -> Row:
    """The comparison as part of a table's row."""
    gain = Scale(_SCORES[comparison.score].unit).interval(comparison.gain, "+")
    return {"Gain (95% interval)": gain, "Finding": comparison.finding}


def entry(comparison: Comparison, challenger: str, baseline: str) -> dict[str, Any]:
    """An item of the JSON's ``comparisons``."""
    figures = fields(comparison, "gain", "score", "wins", "losses", "p_value", "test", "finding")
    return {"challenger": challenger, "baseline": baseline, **figures}
