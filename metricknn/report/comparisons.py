"""Intervals and paired tests as text and JSON."""

from typing import TYPE_CHECKING, Any

from metricknn.report.text import Scale, heading

if TYPE_CHECKING:
    from metricknn.evaluation import Comparison, Estimate


def with_interval(estimate: "Estimate", sign: str = "") -> str:
    """In hundredths, as ``91.43 (90.39 to 92.37)``."""
    return Scale().interval(estimate, sign)


def p_text(comparison: "Comparison") -> str:
    """As ``0.042`` or ``<0.001``."""
    return "<0.001" if comparison.p_value < 0.001 else f"{comparison.p_value:.3f}"


def sentence(comparison: "Comparison", score: str, challenger: str, baseline: str) -> str:
    """The finding and its evidence."""
    scale = Scale.of(comparison.score)
    value, low, high = (scale.figure(share, "+") for share in comparison.gain)
    p = "< 0.001" if comparison.p_value < 0.001 else f"= {comparison.p_text}"
    gain = f"{value} points of {score}" if scale == Scale() else f"a gain of {value} in {score}"
    evidence = f"{gain} (95% interval {low} to {high}; {comparison.test} p {p})"
    if comparison.finding == "within noise":
        return f"{challenger} cannot be told apart from {baseline}: {evidence} is within noise."
    return f"{challenger} is {comparison.finding} than {baseline}: {evidence}."


def cells(comparison: "Comparison") -> dict[str, str]:
    """Part of a table's row."""
    p_heading = heading(f"{comparison.test} p")
    gain = Scale.of(comparison.score).interval(comparison.gain, "+")
    return {"Gain (95%)": gain, p_heading: comparison.p_text, "Finding": comparison.finding}


def entry(comparison: "Comparison", challenger: str, baseline: str) -> dict[str, Any]:
    """An item of the JSON's ``comparisons``."""
    return {
        "challenger": challenger,
        "baseline": baseline,
        **vars(comparison),
        "gain": comparison.gain._asdict(),
        "finding": comparison.finding,
    }
