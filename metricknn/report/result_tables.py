"""Results as tables. Most take the results by the names that their rows are to have."""

from collections import Counter
from collections.abc import Mapping, Sequence

from metricknn.evaluation import Result, compare
from metricknn.report import comparisons
from metricknn.report.comparisons import Scale
from metricknn.report.table import Table
from metricknn.report.text import heading, percent
from metricknn.scoring.retrieval import RETRIEVAL

Named = Mapping[str, Result]


def by_name(results: Sequence[Result]) -> Named:
    """The results under their names, numbered where two have the same."""
    uses = Counter(result.name for result in results)
    return {
        result.name if uses[result.name] == 1 else f"{result.name} ({place})": result
        for place, result in enumerate(results, 1)
    }


def first(results: Named) -> Result:
    """It stands for all in what they share: their rows, their score and their largest K."""
    return next(iter(results.values()))


def score_name(result: Result) -> str:
    """As ``test accuracy``."""
    return f"{result.rows_name} {result.goal.by_k.title}"


def by_k(results: Named, ks: Sequence[int] = ()) -> Table:
    """The score at some values of K; by default a few round ones, from 1 to the largest."""
    results = {name: result for name, result in results.items() if len(result.curve)}
    if not results:
        return Table("Scores by K", [])
    if not ks:
        largest = min(len(result.curve) for result in results.values())
        ks = (1, 3, 5, 10, 20, 50) if largest <= 100 else (1, 5, 10, 50, 100, 1000, 10_000)
        ks = [k for k in ks if k < largest] + [largest]
    scale = Scale.of(first(results).score)
    rows = {name: {f"K={k}": scale.figure(result.curve[k - 1]) for k in ks} for name, result in results.items()}
    return _of_pipelines(f"{heading(score_name(first(results)))} by K, {scale.label}", rows)


def headlines(results: Named) -> Table:
    """Each result's K, its score in validation, and its score on the test rows."""
    scale = Scale.of(first(results).score)
    rows = {
        name: {
            "K": str(result.k),
            "Validation": scale.figure(result.validation.curve[result.k - 1]) if result.validation else "",
            f"{heading(result.rows_name)} (95% interval)": _headline(result),
        }
        for name, result in results.items()
        if result.k
    }
    return _of_pipelines(f"Headline {first(results).goal.by_k.title}, {scale.label}", rows)


def gains(results: Named, baseline: Result) -> Table:
    """Each result against the baseline, row by row."""
    rows = {
        name: comparisons.cells(compare(baseline, result))
        for name, result in results.items()
        if result is not baseline and result.outcome and baseline.outcome
    }
    return _of_pipelines(f"Against {baseline.name}, in {Scale.of(baseline.score).gains}", rows, note_on_many(len(rows)))


def note_on_many(count: int) -> str:
    """The caution that goes under so many comparisons."""
    return "Each interval holds alone; among many comparisons, one in twenty misses by chance." if count > 2 else ""


def other_scores(results: Named) -> Table:
    """Every score at each result's K."""
    rows = {}
    for name, result in results.items():
        rows[name] = {
            heading(score.title): Scale(score.unit).figure(result.scores[score.name].value) for score in result.reported
        }
        if result.top5:
            rows[name]["Top-5"] = percent(result.top5.value)
    others = [score for score in first(results).reported if score.unit != "%"]
    note = " ".join(f"{heading(score.title)} is in {Scale(score.unit).gains}, and lower is better." for score in others)
    return _of_pipelines("All scores at that K, %", rows, note)


def retrieval(results: Named) -> Table:
    """The retrieval scores of the results that have them."""
    rows = {
        name: {heading(RETRIEVAL[score].title): Scale().interval(found) for score, found in result.retrieval.items()}
        for name, result in results.items()
    }
    return _of_pipelines("Retrieval, % (95% interval)", rows)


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
    return Table(f"Each class under {result.name}, %", rows, detail=True)


def times(results: Named) -> Table:
    """Each result's stages, and the searches' time by kernel."""
    rows = {}
    kernels: dict[str, float] = {}
    for name, result in results.items():
        rows[name] = {heading(stage): f"{seconds:.2f}" for stage, seconds in result.seconds.items()}
        for kernel, seconds in result.search_seconds.items():
            kernels[kernel] = kernels.get(kernel, 0) + seconds
    parts = ", ".join(f"{kernel} {seconds:.2f}" for kernel, seconds in kernels.items())
    return _of_pipelines("Seconds", rows, f"Within the searches: {parts}." if parts else "")


def _headline(result: Result) -> str:
    return Scale.of(result.score).interval(result.scores[result.score]) if result.outcome else ""


def _of_pipelines(title: str, rows: dict[str, dict[str, str]], note: str = "") -> Table:
    return Table(title, [{"Pipeline": name} | cells for name, cells in rows.items() if cells], note)
