"""What is shown of a `LearnedMetric`."""

from typing import Any

from metricknn.evaluation.unlabelled import LearnedMetric
from metricknn.model import Pipeline
from metricknn.report import Section
from metricknn.report.records import fields
from metricknn.report.result_charts import training


def verdict(learned: LearnedMetric) -> str:
    return learned.projection.notes[-1]


def sections(learned: LearnedMetric) -> list[Section]:
    projection = learned.projection
    return [Section("Learning", make_charts=lambda: training(projection), sentences=projection.notes[:-1])]


def record(learned: LearnedMetric) -> dict[str, Any]:
    projection = learned.projection
    own = fields(projection, "method", "threshold", "auc", "notes")
    return {"results": [], "norm": Pipeline(projection).norm, "features": projection.dim, **own}
