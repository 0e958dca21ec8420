"""What is shown of a `LearnedMetric`."""

from typing import Any

from metricknn.evaluation.unlabelled import LearnedMetric
from metricknn.model import Pipeline
from metricknn.report import Section, result_charts


def verdict(learned: LearnedMetric) -> str:
    return learned.projection.notes[-1]


def sections(learned: LearnedMetric) -> list[Section]:
    projection = learned.projection
    return [Section("Learning", projection.notes[:-1], make_charts=lambda: result_charts.training(projection))]


def record(learned: LearnedMetric) -> dict[str, Any]:
    projection = learned.projection
    return {
        "verdict": learned.verdict,
        "results": [],
        "method": projection.method,
        "norm": Pipeline(projection).norm,
        "features": projection.dim,
        "threshold": projection.threshold,
        "auc": projection.auc,
        "notes": list(projection.notes),
    }
