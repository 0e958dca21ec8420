"""What is shown of a `Result`."""

from collections.abc import Sequence
from typing import Any

from metricknn.evaluation import Result
from metricknn.evaluation.scores import MAP_AT_R
from metricknn.report import Section, Table, confidence, result_charts, result_tables as tables
from metricknn.report.text import Scale


def verdict(result: Result) -> str:
    if result.goal != MAP_AT_R or not result.retrieval:
        return _verdict_at_k(result)
    value, low, high = map(Scale().figure, result.retrieval["map_at_r"])
    return f"{_verdict_at_k(result)} Its {result.rows_name} MAP@R is {value}% (95% interval {low} to {high})."


def _verdict_at_k(result: Result) -> str:
    if result.k is None:
        return f"{result.name}: no K was chosen, so there is no headline; give `k`, or let `cv` choose one."
    origin = f"chosen by {result.validation.name}" if result.validation else "as given"
    if result.outcome is None:
        return f"{result.name}: K={result.k}, {origin}. There are no test rows to give a headline."
    scale = Scale.of(result.score)
    value, low, high = map(scale.figure, result.scores[result.score])
    headline = f"{tables.score_name(result)} {value}{scale.suffix} (95% interval {low} to {high})"
    return f"{result.name}: {headline} at K={result.k}, {origin}."


def sections(result: Result) -> list[Section]:
    return evidence([result], result)


def record(result: Result) -> dict[str, Any]:
    return {"verdict": result.verdict, "results": [entry(result)]}


def evidence(results: Sequence[Result], best: Result, headline: Table | None = None) -> list[Section]:
    """All that there is to show of some results. The first is the baseline, and ``best`` is looked at closely.

    ``headline`` takes the place of the tables of headlines and gains.
    """
    baseline = results[0]
    named = tables.by_name(results)
    headlines = [headline] if headline else [tables.headlines(named), tables.gains(named, baseline)]
    scores = [tables.by_k(named), *headlines, tables.other_scores(named), tables.retrieval(named)]
    shown = [Section("Scores", best.projection.notes, scores, lambda: result_charts.curves(named, best))]
    if best.task == "classification":
        shown.append(Section("Distances and maps", make_charts=lambda: result_charts.geometry(baseline, best)))
    if best.outcome and best.task == "regression":
        shown.append(Section("Predictions", make_charts=lambda: result_charts.predicted_numbers(best)))
    elif best.outcome:
        shown.append(Section("Classes", (), [tables.per_class(best)], lambda: result_charts.confusions(best)))
    if best.outcome and best.task == "classification" and best.problem.queries is not None:
        shown.append(confidence.section(best))
    devices = "; ".join(dict.fromkeys(result.device for result in results))
    paths = "; ".join(dict.fromkeys(result.path for result in results))
    return [*shown, Section("Device and time", [f"Device: {devices}", f"Path: {paths}"], [tables.times(named)])]


def entry(result: Result) -> dict[str, Any]:
    """An item of the JSON's ``results``."""
    scores = {**result.scores, "top5": result.top5, **result.retrieval}
    validation = result.validation
    return {
        "metric": result.metric.name,
        "norm": result.projection.before.name,
        "method": result.projection.method,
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
        "temperature": result.vote.temperature if result.vote.name == "softmax" else None,
        "ties": result.vote.ties,
        "class_weight": result.vote.class_weight,
        "score": result.score,
        "curve": result.curve.tolist(),
        "validation": validation and {"name": validation.name, "curve": validation.curve.tolist()},
        "scores": {name: estimate._asdict() for name, estimate in scores.items() if estimate},
        "per_class": result.per_class,
        "device": result.device,
        "path": result.path,
        "seconds": result.seconds,
        "search_seconds": result.search_seconds,
    }
