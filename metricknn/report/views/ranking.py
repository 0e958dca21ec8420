"""What is shown of a `Ranking`."""

from typing import Any

from metricknn.evaluation.ranking import Ranking
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import Chart, Section, comparisons, result_charts
from metricknn.report.views.result import entry, scores

_FEWEST_MAPPED_ROWS = 4


def verdict(ranking: Ranking) -> str:
    text = f"Best on the training rows is {ranking.best}, under {ranking.results[ranking.best].verdict}"
    return " ".join([text, *(comparisons.sentence(found, "It", name) for name, found in ranking.comparisons.items())])


def sections(ranking: Ranking) -> list[Section]:
    results = {name: ranking.results[name] for name in ranking.order}
    best = results[ranking.best]
    named = {
        f"{name} ({result.training.shape[1]:,} features), {result.name}": result for name, result in results.items()
    }

    def maps() -> list[Chart]:
        if best.task != "classification" or len(best.scored) < _FEWEST_MAPPED_ROWS:
            return []
        return [result_charts.tsne_map(name, DistanceSample(result), best) for name, result in results.items()]

    return [scores(named, best), Section("Maps", make_charts=maps)]


def record(ranking: Ranking) -> dict[str, Any]:
    return {
        "best": ranking.best,
        "results": [entry(result) | {"name": name} for name, result in ranking.results.items()],
        "comparisons": [comparisons.entry(found, ranking.best, name) for name, found in ranking.comparisons.items()],
    }
