"""Calibration from the folds, for a metric that is learned from every row and so leaves none to calibrate it."""

from collections.abc import Sequence

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.data.tasks import Task
from metricknn.model.calibration import CALIBRATIONS, Calibration
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Index, Metric
from metricknn.tuning.choice import Choice, Record

_SAMPLED_ROWS = 100


def unit_of(rows: Rows, metric: Metric, engine: Engine) -> float:
    """The mean distance among the same few training rows. Each run of a learner has a scale of its own."""
    sample = Selected(rows, np.sort(np.random.default_rng(0).permutation(rows.shape[0])[:_SAMPLED_ROWS]))
    count = sample.shape[0]
    distances = Index(sample, metric, engine).nearest(k=count - 1, exact_ranks=count).distances
    return float(np.abs(distances).mean()) or 1.0


def from_folds(records: Sequence[Record], choice: Choice, task: Task, unit: float, source: str) -> Calibration:
    """The calibration of the chosen vote, for a final metric with this `unit_of`. ``source`` describes the rows."""
    kind = CALIBRATIONS[task.name]
    parts = []
    for record in records:
        search = record.search
        part = kind.evidence(record.found, record.voters(choice.place, choice.k), search.known, search.truth.targets)
        parts.append(part._replace(distances=part.distances * (unit / (record.unit or unit))))
    return kind.fit(Evidence.joined(*parts).first(kind.deepest), task, f"{choice.rows:,} {source}")
