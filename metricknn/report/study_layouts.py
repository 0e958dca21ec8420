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
from metricknn.report.table import Table
from metricknn.report.text import percent
from metricknn.studies.claims import Chapter

_Shown = tuple[list[Table], Callable[[], Sequence[Chart]]]
_MAPPED_LEARNERS = ("lmnn", "nca", "itml", "mmc", "mmc-diagonal")


def skipped(chapter: Chapter) -> _Shown:
    return [], tuple


def distances(chapter: Chapter) -> _Shown:
    return [headlines(chapter.results), by_k(chapter.results, detail=True)], lambda: _series_by_k(chapter, "{} rows")


def normalization(chapter: Chapter) -> _Shown:
    rows: dict[str, dict[str, str]] = {}
    for p, by_norm in chapter.series.items():
        for norm, result in by_norm.items():
            cell = percent(result.answers.hits.mean())
            if norm != "none":
                cell += f" ({100 * compare(by_norm['none'], result).gain.value:+.2f})"
            rows.setdefault(norm, {"Norm": norm})[f"L{p} distance"] = cell
    table = Table(f"Test accuracy at K={first(chapter.results).k}, % (gain over no normalisation)", list(rows.values()))
    histograms = Histograms("Distances between unit rows", "distance", chapter.distances)
    return [table], lambda: [*_series_by_k(chapter, "L{} distance under each normalisation"), histograms]


def dimension(chapter: Chapter) -> _Shown:
    rows = []
    estimates = []
    for width, by_norm in chapter.series.items():
        raw, unit = by_norm.values()
        comparison = compare(raw, unit)
        scores = {"Raw": percent(raw.answers.hits.mean()), "Unit rows": percent(unit.answers.hits.mean())}
        rows.append({"Features": f"{width:,}", **scores, **cells(comparison)})
        estimates.append(comparison.gain)
    gain, *band = 100 * np.transpose(estimates)
    line = Line("gain from unit rows, with its 95% interval", list(chapter.series), gain, band=band)
    chart = LineChart(
        "L2 normalisation on four synthetic clusters", "features", "points of accuracy", [line], log_x=True
    )
    return [Table("Test accuracy at K=5, %", rows)], lambda: [chart]


def divergences(chapter: Chapter) -> _Shown:
    plain = first(chapter.results)
    lines = [
        Line(name, list(by_smoothing), [100 * result.answers.hits.mean() for result in by_smoothing.values()])
        for name, by_smoothing in chapter.series.items()
    ]
    x_label = "smoothing, in mean feature values"
    chart = LineChart(f"Divergences at K={plain.k}", x_label, "test accuracy, %", lines, log_x=True)
    return [headlines(chapter.results, plain)], lambda: [chart]


def learners(chapter: Chapter) -> _Shown:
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

    rows = [_learner_row(result, chapter.baselines.get(name)) for name, result in results.items()]
    note = "The gain is over Euclidean distance under the same normalisation."
    return [Table(f"Test accuracy at K={plain.k}, %", rows, note), times(results)], make_charts


def lmnn(chapter: Chapter) -> _Shown:
    by_targets, by_mu = chapter.series.values()
    named = {f"k={k}": result for k, result in by_targets.items()}
    ks = [k for k, result in by_targets.items() if k <= len(result.accuracy)]
    matched = Line("k = K", ks, [100 * by_targets[k].accuracy[k - 1] for k in ks])
    charts = [
        score_by_k(named, "LMNN by its number of targets", matched),
        score_by_k(by_mu, "LMNN by mu, after PCA to at most 32"),
    ]
    return [by_k(named, ks), by_k(by_mu)], lambda: charts


def semihard(chapter: Chapter) -> _Shown:
    results = chapter.results
    return [headlines(results, first(results)), by_k(results, detail=True)], lambda: [
        score_by_k(results, chapter.title)
    ]


def _series_by_k(chapter: Chapter, title: str) -> list[LineChart]:
    return [score_by_k(results, title.format(name)) for name, results in chapter.series.items()]


def _learner_row(result: Result, baseline: Result | None) -> dict[str, str]:
    accuracy = percent(result.answers.hits.mean())
    row = {"Pipeline": result.name, "Accuracy": accuracy, "Features": f"{result.projection.dim:,}"}
    if baseline:
        row |= cells(compare(baseline, result))
    return row
