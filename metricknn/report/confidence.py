"""A result's confidence on the test rows: reliability, accuracy against the share answered, and the worst mistakes."""

from functools import cache

import numpy as np

from metricknn.evaluation import Result
from metricknn.evaluation.confidence import NO_CLASS, ConfidenceScores
from metricknn.report.charts import Chart, Line, LineChart
from metricknn.report.mistakes import MOST_MISTAKES, with_voters
from metricknn.report.section import RowNames, Section
from metricknn.report.table import Table
from metricknn.report.text import percent
from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.outcome import Outcome

_SHARES_ANSWERED = (1.0, 0.95, 0.9, 0.8, 0.5)
_MOST_POINTS = 500


def section(result: Result) -> Section:
    """The section on a result's confidence. It takes two more searches, so it is made only for a page or a plot."""
    measure = cache(lambda: ConfidenceScores.of(result))
    return Section(
        "Confidence",
        make_charts=lambda: _charts(measure()),
        make_page_tables=lambda names: _tables(result, measure(), names),
    )


def _tables(result: Result, scores: ConfidenceScores | None, names: RowNames) -> list[Table]:
    """The quality of the probabilities, what answering only the surest rows gains, and the most confident mistakes."""
    if scores is None:
        reason = "No training rows were held out of learning, so none can calibrate the model; use fresh rows."
        return [Table("Not measured", [{"Reason": reason}])]
    classes = result.scored.task.class_names
    has_runners_up = len(classes) > 2

    def guess(code: int, chance: float) -> str:
        return "none" if code == NO_CLASS else f"{classes[code]} ({chance:.3f})"

    among_two = scores.hits | (scores.runners_up == scores.truth)
    summary = {
        "Pipeline": result.name,
        "Log loss": f"{scores.log_loss:.3f}",
        "Calibration error": f"{scores.calibration_error:.3f}",
        "Right, %": percent(scores.hits.mean()),
        "Right or runner-up, %": percent(among_two.mean()) if has_runners_up else "",
    }
    note = f"Calibrated on {scores.source}."
    if not result.one_answer:
        note += f" The answer here is the likeliest class, which on a close call may not be the vote's at K={result.k}."
    thresholds, shares, accuracy = scores.by_threshold()
    answering = [
        {
            "Answered, %": percent(shares[at]),
            "Confidence from": f"{thresholds[at]:.3f}",
            "Right, %": percent(accuracy[at]),
        }
        for at in dict.fromkeys(shares.searchsorted(_SHARES_ANSWERED))
    ]
    mistakes = {
        row: {
            "Label": classes[scores.truth[row]],
            "Answer": guess(scores.answers[row], scores.confidence[row]),
            "Runner-up": guess(scores.runners_up[row], scores.runner_up_chances[row]) if has_runners_up else "",
        }
        for row in scores.worst_mistakes()[:MOST_MISTAKES]
    }
    advice = "The most confident come first. Check whether the test row's own label is wrong. "
    return [
        Table("Probabilities on the test rows", [summary], note),
        Table("Answering only the surest rows", answering),
        with_voters(result, mistakes, names, advice),
    ]


def _charts(scores: ConfidenceScores | None) -> list[Chart]:
    """The reliability diagram, and accuracy against the share of rows that are answered."""
    if scores is None:
        return []
    bins = scores.bins()
    confidence = [100 * scores.confidence[rows].mean() for rows in bins]
    estimates = [ACCURACY.estimate(Outcome(scores.truth[rows], scores.answers[rows])) for rows in bins]
    accuracy, *band = 100 * np.transpose(estimates)
    lines = [Line("test rows, with 95% intervals", confidence, accuracy, band=band), Line("ideal", [0, 100], [0, 100])]
    _, shares, accuracy = scores.by_threshold()
    points = np.unique(np.linspace(0, len(shares) - 1, _MOST_POINTS, dtype=int))
    surest = Line("the surest rows first", 100 * shares[points], 100 * accuracy[points])
    return [
        LineChart("Reliability", "confidence, %", "accuracy, %", lines),
        LineChart("Accuracy against the share of rows answered", "rows answered, %", "accuracy, %", [surest]),
    ]
