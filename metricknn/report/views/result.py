"""What is shown of a `Result`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from metricknn.evaluation import Result
from metricknn.evaluation.summary import validation_merit
from metricknn.report import Section, confidence, result_charts, result_tables as tables
from metricknn.report.comparisons import Scale
from metricknn.report.mistakes import largest_errors
from metricknn.report.table import FEW_ROWS


def verdict(result: Result) -> str:
    goal = result.goal
    if goal.by_k is goal or result.measured is None:
        return _verdict_at_k(result)
    value, low, high = map(Scale().figure, goal.estimate(result.measured))
    return f"{_verdict_at_k(result)} Its {result.rows_name} {goal.title} is {value}% (95% interval {low} to {high})."


def _verdict_at_k(result: Result) -> str:
    if result.k is None:
        return f"{result.name}: no K was chosen, so there is no headline; give `k`, or let `cv` choose one."
    origin = f"chosen by {result.validation.name}" if result.validation and not result.k_was_given else "as given"
    if result.outcome is None:
        return f"{result.name}: K={result.k}, {origin}. There are no test rows to give a headline."
    scale = Scale.of(result.score)
    value, low, high = map(scale.figure, result.scores[result.score])
    headline = f"{tables.score_name(result)} {value}{scale.suffix} (95% interval {low} to {high})"
    return f"{result.name}: {headline} at K={result.k}, {origin}."


def sections(result: Result) -> list[Section]:
    return evidence({result.name: result}, result, result)


def record(result: Result) -> dict[str, Any]:
    return {"verdict": result.verdict, "results": [entry(result)]}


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
    return Section("Scores", best.projection.notes, shown, lambda: result_charts.curves(results, best))


def _of_classes(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        yield Section("Classes", (), [tables.per_class(best)], lambda: result_charts.confusions(best))
    if best.outcome and best.rows_name == "test":
        yield confidence.section(best)
    yield Section("Distances and maps", make_charts=lambda: result_charts.geometry(baseline, best))


def _of_numbers(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        errors = (lambda names: [largest_errors(best, names)]) if best.rows_name == "test" else lambda names: []
        yield Section("Predictions", (), (), lambda: result_charts.predicted_numbers(best), errors)


def _of_several_labels(baseline: Result, best: Result) -> Iterator[Section]:
    if best.outcome:
        yield Section("Classes", (), [tables.per_class(best)], lambda: result_charts.label_mistakes(best))


_SECTIONS_BY_TASK = {"classification": _of_classes, "regression": _of_numbers, "multilabel": _of_several_labels}


def entry(result: Result) -> dict[str, Any]:
    """An item of the JSON's ``results``."""
    estimates = {**result.scores, "top5": result.top5, **result.retrieval}
    validation = result.validation
    return {
        "metric": result.metric.name,
        "norm": result.fitted.norm,
        "method": result.fitted.method,
        "k": result.k,
        "test_accuracy": result.test_accuracy,
        "accuracy": result.accuracy.tolist(),
        "name": result.name,
        "task": result.task,
        "test_score": result.test_score,
        "p": result.metric.p,
        "smoothing": result.metric.smoothing,
        "features": result.projection.dim,
        "threshold": result.projection.threshold,
        "auc": result.projection.auc,
        "vote": result.vote.name,
        "temperature": result.vote.temperature,
        "ties": result.vote.ties,
        "class_weight": result.vote.class_weight,
        "score": result.score,
        "curve": result.curve.tolist(),
        "validation": validation and {"name": validation.name, "curve": validation.curve.tolist()},
        "scores": {name: estimate._asdict() for name, estimate in estimates.items() if estimate},
        "per_class": result.per_class,
        "device": result.device,
        "path": result.path,
        "seconds": result.seconds,
        "search_seconds": result.search_seconds,
    }
