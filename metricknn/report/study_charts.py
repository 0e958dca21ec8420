"""The charts of a study: the `usual` ones, or those of the function that has its name."""

import numpy as np

from metricknn.evaluation import compare
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import result_charts
from metricknn.report.charts import Chart, Line, LineChart
from metricknn.report.result_tables import first
from metricknn.studies.claims import Chapter

_MAPPED_LEARNERS = ("lmnn", "nca", "itml", "mmc", "mmc-diagonal")


def usual(chapter: Chapter) -> list[Chart]:
    """Accuracy against K, for each series."""
    return [result_charts.score_by_k(results, title) for title, results in chapter.series.items()]


def dimension(chapter: Chapter) -> list[Chart]:
    """What unit rows gain at each width."""
    gain, *band = 100 * np.transpose([compare(*by_norm.values()).gain for by_norm in chapter.series.values()])
    line = Line("gain from unit rows, with its 95% interval", list(chapter.series), gain, band=band)
    title = "L2 normalisation on four synthetic clusters"
    return [LineChart(title, "features", "points of accuracy", [line], log_x=True)]


def learners(chapter: Chapter) -> list[Chart]:
    """Beside accuracy against K, the papers' pictures: distances under MCML, and maps."""
    results = chapter.results
    plain = first(results)
    mapped = (plain.name, *_MAPPED_LEARNERS)
    return [
        *usual(chapter),
        result_charts.distances("Before MCML", DistanceSample(plain)),
        result_charts.distances("After MCML", DistanceSample(results["mcml"])),
        *(result_charts.tsne_map(name, DistanceSample(results[name]), plain) for name in mapped),
    ]
