"""What is shown of a `Ranking`."""

from typing import Any

from metricknn.evaluation.ranking import Ranking
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import Chart, Section, Table, comparisons, result_charts, result_tables as tables
from metricknn.report.comparisons import Scale
from metricknn.report.text import heading
from metricknn.report.views.result import entry

_FEWEST_MAPPED_ROWS = 4


def verdict(ranking: Ranking) -> str:
    text = f"Best on the training rows is {ranking.best}, under {ranking.results[ranking.best].verdict}"
    return " ".join([text, *(comparisons.sentence(found, "It", name) for name, found in ranking.comparisons.items())])


def sections(ranking: Ranking) -> list[Section]:
    results = {name: ranking.results[name] for name in ranking.order}
    best = results[ranking.best]
    scale = Scale.of(best.score)
    rows = [
        {
            "Embedding": name,
            "Features": f"{result.training.shape[1]:,}",
            "Pipeline": result.name,
            "K": str(result.k),
            "Validation": scale.figure(result.validation_score),
            "Test (95% interval)": scale.interval(best.goal.estimate(result.answers)),
        }
        for name, result in results.items()
    ]
    gains = [{"Over": name, **comparisons.cells(found)} for name, found in ranking.comparisons.items()]
    scores = [
        Table(f"{heading(best.goal.title)} of each embedding, {scale.label}", rows),
        Table(f"The gain of {ranking.best}, in {scale.gains}", gains, tables.note_on_many(len(gains))),
        tables.other_scores(results),
        tables.retrieval(results),
    ]

    def maps() -> list[Chart]:
        if best.task != "classification" or len(best.scored) < _FEWEST_MAPPED_ROWS:
            return []
        return [result_charts.tsne_map(name, DistanceSample(result), best) for name, result in results.items()]

    return [
        Section("Scores", (), scores, lambda: result_charts.curves(results, best)),
        Section("Maps", make_charts=maps),
    ]


def record(ranking: Ranking) -> dict[str, Any]:
    return {
        "verdict": ranking.verdict,
        "best": ranking.best,
        "results": [entry(result) | {"name": name} for name, result in ranking.results.items()],
        "comparisons": [comparisons.entry(found, ranking.best, name) for name, found in ranking.comparisons.items()],
    }
