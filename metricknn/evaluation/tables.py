"""Results as tables."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from metricknn.evaluation import pictures
from metricknn.evaluation.intervals import paired
from metricknn.evaluation.retrieval import RETRIEVAL_SCORES
from metricknn.evaluation.scores import SCORES
from metricknn.exhibits.findings import Section
from metricknn.exhibits.table import Table

if TYPE_CHECKING:
    from metricknn.evaluation.result import Result


def evidence(
    results: Sequence["Result"], *, best: "Result | None" = None, headline: Table | None = None
) -> list[Section]:
    """All that there is to show of some results. The first is the baseline, and ``best`` is looked at closely.

    ``headline`` takes the place of the tables of headlines and gains.
    """
    baseline, best, named = results[0], best or results[0], by_name(results)
    main = [headline] if headline else [headlines(named), gains(named, baseline)]
    tables = [by_k(named), *main, other_scores(named), retrieval(named)]
    sections = [
        Section("Scores", best.projection.notes, tables, partial(pictures.curves, named, best)),
        Section("Distances and maps", make_charts=partial(pictures.geometry, baseline, best)),
    ]
    if best.outcome is not None:
        sections.append(Section("Classes", (), [per_class(best)], partial(pictures.confusions, best)))
    return [*sections, Section("Device and time", _devices(results), [times(named)])]


def by_name(results: Sequence["Result"]) -> dict[str, "Result"]:
    """The results under their names, numbered where two have the same."""
    names = [result.name for result in results]
    return {
        f"{name} ({place})" if names.count(name) > 1 else name: result
        for place, (name, result) in enumerate(zip(names, results, strict=True), 1)
    }


def by_k(results: Mapping[str, "Result"], ks: Sequence[int] = ()) -> Table:
    """The score at some values of K; by default a few round ones, from 1 to the largest."""
    first = next(iter(results.values()))
    ks = ks or _round_ks(len(first.curve))
    rows = [
        {"Pipeline": name} | {f"K={k}": percent(result.curve[k - 1]) for k in ks} for name, result in results.items()
    ]
    return Table(f"{first.rows_name.capitalize()} {SCORES[first.score]} by K, %", rows)


def headlines(results: Mapping[str, "Result"]) -> Table:
    """Each result's K, its score in validation, and its score on the test rows."""
    first, rows = next(iter(results.values())), []
    for name, result in results.items():
        if result.k is not None:
            validation = percent(result.validation.curve[result.k - 1]) if result.validation else ""
            test = result.scores[result.score].percent() if result.outcome else ""
            column = f"{first.rows_name.capitalize()} (95% interval)"
            rows.append({"Pipeline": name, "K": str(result.k), "Validation": validation, column: test})
    return Table(f"Headline {SCORES[first.score]}, %", rows)


def gains(results: Mapping[str, "Result"], baseline: "Result") -> Table:
    """Each result against the baseline, row by row."""
    rows = [
        {"Pipeline": name} | paired(baseline.outcome, result.outcome, result.score).cells()
        for name, result in results.items()
        if result is not baseline and result.outcome and baseline.outcome
    ]
    note = "Each interval holds alone; among many comparisons, one in twenty misses by chance." if len(rows) > 2 else ""
    return Table(f"Against {baseline.name}, in points", rows, note)


def other_scores(results: Mapping[str, "Result"]) -> Table:
    """Every score at each result's K."""
    rows = [
        {"Pipeline": name}
        | {SCORES[score][0].upper() + SCORES[score][1:]: percent(found.value) for score, found in result.scores.items()}
        | {"Top-5": percent(result.top5.value)}
        for name, result in results.items()
        if result.top5
    ]
    return Table("All scores at that K, %", rows)


def retrieval(results: Mapping[str, "Result"]) -> Table:
    """The retrieval scores of the results that have them."""
    rows = [
        {"Pipeline": name} | {RETRIEVAL_SCORES[score]: found.percent() for score, found in result.retrieval.items()}
        for name, result in results.items()
        if result.retrieval
    ]
    return Table("Retrieval, % (95% interval)", rows)


def per_class(result: "Result") -> Table:
    """Each class's scores, the worst first."""
    rows = [
        {"Class": row["label"], "Rows": f"{row['rows']:,}"}
        | {name.capitalize(): percent(row[name]) for name in ("recall", "precision", "f1")}
        for row in sorted(result.per_class, key=lambda row: row["f1"])
    ]
    return Table(f"Each class under {result.name}, %", rows, detail=True)


def times(results: Mapping[str, "Result"]) -> Table:
    """Each result's stages."""
    rows = [
        {"Pipeline": name}
        | {stage[0].upper() + stage[1:]: f"{seconds:.2f}" for stage, seconds in result.seconds.items()}
        for name, result in results.items()
    ]
    kernels: dict[str, float] = {}
    for result in results.values():
        kernels |= {stage: kernels.get(stage, 0) + seconds for stage, seconds in result.search_seconds.items()}
    parts = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in kernels.items())
    return Table("Seconds", rows, parts and f"Within the searches: {parts}.")


def percent(share: float) -> str:
    """A share as a percentage, without the sign."""
    return f"{100 * share:.2f}"


def _round_ks(last: int) -> list[int]:
    ks = (1, 3, 5, 10, 20, 50) if last <= 100 else (1, 5, 10, 50, 100, 1000, 10_000)
    return [*(k for k in ks if k < last), last]


def _devices(results: Sequence["Result"]) -> list[str]:
    devices, paths = (dict.fromkeys(getattr(result, fact) for result in results) for fact in ("device", "path"))
    return [f"Device: {'; '.join(devices)}", f"Path: {'; '.join(paths)}"]
