"""Results as tables. Most take the results by the names that their rows are to have."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from metricknn.evaluation import Result, compare
from metricknn.report import comparisons
from metricknn.report.comparisons import PERCENT, Scale
from metricknn.report.table import Row, Table
from metricknn.report.text import heading, percent
from metricknn.scoring.classes import TOP_5
from metricknn.scoring.retrieval import RANK_SCORES

Named = Mapping[str, Result]


def first(results: Named) -> Result:
    """It stands for all in what they share: their rows, their score and their largest K."""
    return next(iter(results.values()))


def score_name(result: Result) -> str:
    """As ``test accuracy``."""
    return f"{result.rows_name} {result.goal.by_k.title}"


def by_k(results: Named, ks: Sequence[int] = (), detail: bool = False) -> Table:
    """The score at some values of K; by default a few round ones, from 1 to the largest."""
    some = first(results)
    scale = Scale(some.goal.by_k.unit)
    rows = _at_ks({name: result.curve for name, result in results.items()}, scale, ks)
    return Table(scale.titled(f"{score_name(some)} by K"), _named(rows), detail=detail)


def choice_of_k(result: Result) -> Table:
    """One result's score by K, its own K among them: on the scored rows, and in the validation that chose that K."""
    score = result.goal.by_k
    scale = Scale(score.unit)
    curves = {result.rows_name: result.curve}
    if result.validation and not np.array_equal(result.validation.curve, result.curve):
        curves["validation"] = result.validation.curve
    return Table(scale.titled(f"{score.title} by K"), _named(_at_ks(curves, scale, (), result.k), "Rows"))


def headlines(results: Named, reference: Result | None = None) -> Table:
    """Each result's K, its scores in validation and on the test rows, and its gain over the ``reference``."""
    goal = first(results).goal
    scale = Scale(goal.unit)
    rows = {}
    for name, result in results.items():
        rows[name] = {
            "K": str(result.k or ""),
            "Validation": scale.figure(result.validation_score) if result.validation else "",
            heading(result.rows_name): scale.figure(goal.value(result.outcome)) if result.outcome else "",
        }
        if reference and reference.outcome and result.outcome and result is not reference:
            rows[name] |= comparisons.cells(compare(reference, result))
    compared = sum("Finding" in row for row in rows.values())
    note = f"Gain: over the first row, in {scale.gains}." if compared else ""
    if compared > 2:
        note += " Among many comparisons, one interval in twenty misses by chance."
    return Table(scale.titled(goal.title), _named(rows), note)


def other_scores(results: Named) -> Table:
    """Every score at each result's K. Among five classes or fewer, top-5 says nothing."""
    rows = []
    for name, result in results.items():
        found = [(score, result.scores[score.name]) for score in result.reported]
        if result.top5 and len(result.training.task.class_names) > 5:
            found.append((TOP_5, result.top5))
        for score, estimate in found:
            scale = Scale(score.unit)
            rows.append(
                {"Pipeline": name, "Score": scale.titled(score.title), "Value (95% interval)": scale.interval(estimate)}
            )
    return Table("All scores", rows, detail=True)


def retrieval(results: Named) -> Table:
    """The retrieval scores of the results that have them."""
    titles = {score.key: score.title for score in RANK_SCORES.values()}
    rows = {
        name: {titles[key]: PERCENT.interval(found) for key, found in result.retrieval.items()}
        for name, result in results.items()
    }
    return Table("Retrieval, % (95% interval)", _named(rows))


def per_class(result: Result) -> Table:
    """Each class's scores, the worst first."""
    rows = [
        {
            "Class": row["label"],
            "Rows": f"{row['rows']:,}",
            "Recall": percent(row["recall"]),
            "Precision": percent(row["precision"]),
            "F1": percent(row["f1"]),
        }
        for row in sorted(result.per_class, key=lambda row: row["f1"])
    ]
    return Table(f"Scores by class under {result.name}, %", rows, detail=True)


def times(results: Named) -> Table:
    """Each result's stages and the kernels of its search, and where that ran."""
    rows = {
        name: {heading(stage): f"{seconds:.2f}" for stage, seconds in result.seconds.items()}
        for name, result in results.items()
    }
    kernels: Counter[str] = Counter()
    for result in results.values():
        kernels.update(result.search_seconds)
    facts = {
        "Within the searches": [f"{kernel} {seconds:.2f}" for kernel, seconds in kernels.items()],
        "Device": [result.device for result in results.values()],
        "Path": [result.path for result in results.values()],
    }
    note = " ".join(f"{name}: {', '.join(dict.fromkeys(texts))}." for name, texts in facts.items() if any(texts))
    return Table("Seconds, and the device", _named(rows), note, detail=True)


def _at_ks(curves: Mapping[str, np.ndarray], scale: Scale, ks: Sequence[int], own: int | None = None) -> dict[str, Row]:
    largest = max(map(len, curves.values())) or 1
    usual = (1, 3, 5, 10, 20, 50) if largest <= 100 else (1, 5, 10, 50, 100, 1000, 10_000)
    ks = ks or sorted({*usual, own or 1, largest})
    return {
        name: {f"K={k}": scale.figure(curve[k - 1]) for k in ks if k <= len(curve)} for name, curve in curves.items()
    }


def _named(rows: dict[str, Row], column: str = "Pipeline") -> list[Row]:
    return [{column: name} | cells for name, cells in rows.items() if any(cells.values())]
