"""The tables and charts of a study: the `usual` ones, or those of the function that has its name."""

from collections.abc import Callable, Sequence

import numpy as np

from metricknn.evaluation import Result, compare
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import result_charts
from metricknn.report.charts import Chart, Line, LineChart
from metricknn.report.comparisons import cells
from metricknn.report.result_charts import score_by_k, tsne_map
from metricknn.report.result_tables import by_k, first, headlines, times
from metricknn.report.table import Table
from metricknn.report.text import percent
from metricknn.studies.claims import Chapter

_Layout = tuple[list[Table], Callable[[], Sequence[Chart]]]
"""A chapter's tables, and what makes its charts."""
_MAPPED_LEARNERS = ("lmnn", "nca", "itml", "mmc", "mmc-diagonal")


def usual(chapter: Chapter) -> _Layout:
    results = chapter.results
    return [headlines(results, first(results)), by_k(results, detail=True)], lambda: _series_by_k(chapter)


def dimension(chapter: Chapter) -> _Layout:
    rows = []
    estimates = []
    for width, by_norm in chapter.series.items():
        raw, unit = by_norm.values()
        comparison = compare(raw, unit)
        scores = {"Features": f"{width:,}", "Raw": percent(_accuracy(raw)), "Unit rows": percent(_accuracy(unit))}
        rows.append(scores | cells(comparison))
        estimates.append(comparison.gain)
    gain, *band = 100 * np.transpose(estimates)
    line = Line("gain from unit rows, with its 95% interval", list(chapter.series), gain, band=band)
    title = "L2 normalisation on four synthetic clusters"
    chart = LineChart(title, "features", "points of accuracy", [line], log_x=True)
    return [Table("Test accuracy at K=5, %", rows)], lambda: [chart]


def learners(chapter: Chapter) -> _Layout:
    results = chapter.results
    plain = first(results)

    def make_charts() -> list[Chart]:
        before = DistanceSample(plain)
        return [
            *_series_by_k(chapter),
            result_charts.distances("Before MCML", before),
            result_charts.distances("After MCML", DistanceSample(results["mcml"])),
            tsne_map(plain.name, before, plain),
            *(tsne_map(name, DistanceSample(results[name]), plain) for name in _MAPPED_LEARNERS),
        ]

    rows = []
    for name, result in results.items():
        row = {
            "Pipeline": result.name,
            "Accuracy": percent(_accuracy(result)),
            "Features": f"{result.projection.dim:,}",
        }
        if name in chapter.baselines:
            row |= cells(compare(chapter.baselines[name], result))
        rows.append(row)
    note = "The gain is over Euclidean distance under the same normalisation."
    return [Table(f"Test accuracy at K={plain.k}, %", rows, note), times(results)], make_charts


def _series_by_k(chapter: Chapter) -> list[Chart]:
    return [score_by_k(results, title) for title, results in chapter.series.items()]


def _accuracy(result: Result) -> float:
    return result.answers.hits.mean()
