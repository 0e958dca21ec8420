"""What is shown of a `Result`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from metricknn.evaluation import Result
from metricknn.evaluation.summary import validation_merit
from metricknn.report import Section, confidence, mistakes, result_charts as charts, result_tables as tables
from metricknn.report.comparisons import PERCENT, Scale
from metricknn.report.records import fields
from metricknn.report.table import FEW_ROWS


def verdict(result: Result) -> str:
    goal = result.goal
    origin = f"chosen by {result.validation.name}" if result.validation and not result.k_was_given else "as given"
    if result.k is None:
        text = "no K was chosen, so there is no headline; give `k`, or let `cv` choose one."
    elif result.outcome is None:
        text = f"K={result.k}, {origin}. There are no test rows to give a headline."
    else:
        headline = Scale(goal.by_k.unit).in_words(result.scores[result.score])
        text = f"{tables.score_name(result)} {headline} at K={result.k}, {origin}."
    if goal.by_k is not goal and result.measured:
        text += f" Its {result.rows_name} {goal.title} is {PERCENT.in_words(goal.estimate(result.measured))}."
    return f"{result.name}: {text}"


def sections(result: Result) -> list[Section]:
    return evidence({result.name: result}, result, result)


def record(result: Result) -> dict[str, Any]:
    return {"results": [entry(result)]}


def evidence(results: tables.Named, baseline: Result, best: Result) -> list[Section]:
    """All that there is to show of some results. The others are tested against the first."""
    return [scores(results, best), *_SECTIONS_BY_TASK[best.task](baseline, best)]


def scores(results: tables.Named, best: Result) -> Section:
    """The one table that supports a verdict, and then those for look-up. Its first result stays first."""
    reference = tables.first(results)
    order = sorted(results, key=lambda name: (results[name] is not reference, -validation_merit(results[name])))
    ranked = {name: results[name] for name in order}
    shown = [tables.choice_of_k(best)]
    if len(results) > 1:
        shown = [replace(tables.headlines(ranked, reference), first=FEW_ROWS), tables.by_k(ranked, detail=bool(best.k))]
    shown += [tables.retrieval(ranked), tables.other_scores(ranked), tables.times(ranked)]
    return Section("Scores", shown, lambda: charts.curves(results, best), best.projection.notes)


def _of_classes(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        yield Section("Classes", [tables.per_class(best)], lambda: charts.confusions(best))
    if best.outcome and best.tests_model:
        yield confidence.section(best)
    yield Section("Distances and maps", make_charts=lambda: charts.geometry(baseline, best))


def _of_numbers(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        errors = partial(mistakes.largest_errors, best)
        yield Section("Predictions", make_charts=lambda: charts.predicted_numbers(best), make_page_tables=errors)


def _of_several_labels(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        yield Section("Classes", [tables.per_class(best)], lambda: charts.label_mistakes(best))


_SECTIONS_BY_TASK = {"classification": _of_classes, "regression": _of_numbers, "multilabel": _of_several_labels}


def entry(result: Result) -> dict[str, Any]:
    """An item of the JSON's ``results``."""
    estimates = {**result.scores, "top5": result.top5, **result.retrieval}
    return {
        **fields(result, "name", "task", "score", "k", "test_accuracy", "test_score"),
        "metric": result.metric.name,
        **fields(result.metric, "p", "smoothing"),
        **fields(result.fitted, "norm", "method"),
        "features": result.projection.dim,
        **fields(result.projection, "threshold", "auc"),
        "vote": result.vote.name,
        **fields(result.vote, "temperature", "ties", "class_weight"),
        "scores": {name: estimate for name, estimate in estimates.items() if estimate},
        **fields(result, "accuracy", "curve", "validation", "per_class", "device", "path", "seconds", "search_seconds"),
    }
