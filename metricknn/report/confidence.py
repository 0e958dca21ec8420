"""A result's confidence on the test rows: reliability, accuracy against the share answered, and the worst mistakes."""

from functools import cache

import numpy as np

from metricknn.evaluation import Result
from metricknn.evaluation.confidence import NO_CLASS, ConfidenceScores
from metricknn.report.charts import Chart, Line, LineChart
from metricknn.report.mistakes import MOST_MISTAKES, VOTERS_NOTE, with_voters
from metricknn.report.section import RowNames, Section
from metricknn.report.table import FEW_ROWS, Table
from metricknn.report.text import percent
from metricknn.scoring import Outcome
from metricknn.scoring.classes import ACCURACY

_SHARES_ANSWERED = (1.0, 0.95, 0.9, 0.8, 0.5)
_MOST_POINTS = 500


def section(result: Result) -> Section:
    """It takes two more searches, so it is made only for a page or a plot."""
    measure = cache(lambda: ConfidenceScores.of(result))

    def make_tables(names: RowNames) -> list[Table]:
        scores = measure()
        if scores is None:
            reason = "No training rows were held out of learning, so none can calibrate the model; use fresh rows."
            return [Table("Not measured", [{"Reason": reason}])]
        return [_summary(result, scores), _answering(scores), _mistakes(result, scores, names)]

    def make_charts() -> list[Chart]:
        scores = measure()
        return [] if scores is None else [_reliability(scores), _accuracy_by_share(scores)]

    return Section("Confidence", make_charts=make_charts, make_page_tables=make_tables)


def _summary(result: Result, scores: ConfidenceScores) -> Table:
    row = {
        "Pipeline": result.name,
        "Log loss": f"{scores.log_loss:.3f}",
        "Calibration error": f"{scores.calibration_error:.3f}",
        "Right, %": percent(scores.hits.mean()),
    }
    if len(result.scored.task.class_names) > 2:
        row["Right or runner-up, %"] = percent(np.mean(scores.hits | (scores.runners_up == scores.truth)))
    note = f"Calibrated on {scores.source}."
    if not result.one_answer:
        note += f" The answer here is the likeliest class, which on a close call may not be the vote's at K={result.k}."
    return Table("Probabilities on the test rows", [row], note)


def _answering(scores: ConfidenceScores) -> Table:
    thresholds, shares, accuracy = scores.by_threshold()
    rows = [
        {
            "Answered, %": percent(shares[at]),
            "Confidence from": f"{thresholds[at]:.3f}",
            "Right, %": percent(accuracy[at]),
        }
        for at in dict.fromkeys(np.searchsorted(shares, _SHARES_ANSWERED))
    ]
    return Table("Answering only the surest rows", rows)


def _mistakes(result: Result, scores: ConfidenceScores, names: RowNames) -> Table:
    classes = result.scored.task.class_names
    worst = scores.worst_mistakes()[:MOST_MISTAKES]
    if not len(worst):
        return Table("Worst mistakes", [])

    def guess(code: int, chance: float) -> str:
        return "none" if code == NO_CLASS else f"{classes[code]} ({chance:.3f})"

    rows = [
        {
            "Label": classes[scores.truth[row]],
            "Answer": guess(scores.answers[row], scores.confidence[row]),
            "Runner-up": guess(scores.runners_up[row], scores.runner_up_chances[row]) if len(classes) > 2 else "",
        }
        for row in worst
    ]
    note = f"The most confident come first. Check whether the test row's own label is wrong. {VOTERS_NOTE}"
    return Table("Worst mistakes", with_voters(result, worst, rows, names), note, first=FEW_ROWS)


def _reliability(scores: ConfidenceScores) -> LineChart:
    bins = scores.bins()
    confidence = [100 * scores.confidence[rows].mean() for rows in bins]
    accuracy, *band = 100 * np.transpose(
        [ACCURACY.estimate(Outcome(scores.truth[rows], scores.answers[rows])) for rows in bins]
    )
    lines = [Line("test rows, with 95% intervals", confidence, accuracy, band=band), Line("ideal", [0, 100], [0, 100])]
    return LineChart("Reliability", "confidence, %", "accuracy, %", lines)


def _accuracy_by_share(scores: ConfidenceScores) -> LineChart:
    _, shares, accuracy = scores.by_threshold()
    points = np.unique(np.linspace(0, len(shares) - 1, _MOST_POINTS).astype(int))
    line = Line("the surest rows first", 100 * shares[points], 100 * accuracy[points])
    return LineChart("Accuracy against the share of rows answered", "rows answered, %", "accuracy, %", [line])
