"""A function for each study, under its name, that gives its tables and a function that makes its charts."""

from collections.abc import Callable, Sequence

import numpy as np

from metricknn.evaluation import Result, compare
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import result_charts
from metricknn.report.charts import Chart, Histograms, Line, LineChart
from metricknn.report.comparisons import cells
from metricknn.report.result_charts import score_by_k, tsne_map
from metricknn.report.result_tables import by_k, first, headlines, times
from metricknn.report.table import Row, Table
from metricknn.report.text import percent
from metricknn.studies.claims import Chapter

_Layout = tuple[list[Table], Callable[[], Sequence[Chart]]]
"""A chapter's tables, and what makes its charts."""
_MAPPED_LEARNERS = ("lmnn", "nca", "itml", "mmc", "mmc-diagonal")


def distances(chapter: Chapter) -> _Layout:
    return [headlines(chapter.results), by_k(chapter.results, detail=True)], lambda: _series_by_k(chapter, "{} rows")


def normalization(chapter: Chapter) -> _Layout:
    rows: dict[str, Row] = {}
    for p, by_norm in chapter.series.items():
        for norm, result in by_norm.items():
            cell = percent(_accuracy(result))
            if norm != "none":
                cell += f" ({100 * compare(by_norm['none'], result).gain.value:+.2f})"
            rows.setdefault(norm, {"Norm": norm})[f"L{p} distance"] = cell
    table = Table(f"Test accuracy at K={first(chapter.results).k}, % (gain over no normalisation)", list(rows.values()))
    histograms = Histograms("Distances between unit rows", "distance", chapter.distances)
    return [table], lambda: [*_series_by_k(chapter, "L{} distance under each normalisation"), histograms]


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


def divergences(chapter: Chapter) -> _Layout:
    plain = first(chapter.results)
    lines = [
        Line(name, list(by_smoothing), [100 * _accuracy(result) for result in by_smoothing.values()])
        for name, by_smoothing in chapter.series.items()
    ]
    x_label = "smoothing, in mean feature values"
    chart = LineChart(f"Divergences at K={plain.k}", x_label, "test accuracy, %", lines, log_x=True)
    return [headlines(chapter.results, plain)], lambda: [chart]


def learners(chapter: Chapter) -> _Layout:
    results = chapter.results
    plain = first(results)

    def make_charts() -> list[Chart]:
        before = DistanceSample(plain)
        return [
            *_series_by_k(chapter, "{}"),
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


def lmnn(chapter: Chapter) -> _Layout:
    by_targets, by_mu = chapter.series.values()
    named = {f"k={k}": result for k, result in by_targets.items()}
    ks = [k for k, result in by_targets.items() if k <= len(result.accuracy)]
    matched = Line("k = K", ks, [100 * by_targets[k].accuracy[k - 1] for k in ks])
    charts = [
        score_by_k(named, "LMNN by its number of targets", matched),
        score_by_k(by_mu, "LMNN by mu, after PCA to at most 32"),
    ]
    return [by_k(named, ks), by_k(by_mu)], lambda: charts


def semihard(chapter: Chapter) -> _Layout:
    results = chapter.results
    tables = [headlines(results, first(results)), by_k(results, detail=True)]
    return tables, lambda: [score_by_k(results, chapter.title)]


def _series_by_k(chapter: Chapter, title: str) -> list[Chart]:
    return [score_by_k(results, title.format(name)) for name, results in chapter.series.items()]


def _accuracy(result: Result) -> float:
    return result.answers.hits.mean()
