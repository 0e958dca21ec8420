"""Calibration from the folds, for a splitter's folds, or a metric whose learner leaves too few rows to calibrate it."""

from collections.abc import Sequence

from metricknn.model.calibration import CALIBRATIONS, Calibration
from metricknn.scoring.probabilities import Evidence
from metricknn.tuning.choice import Choice, Record
from metricknn.tuning.folds import Folds


def from_folds(records: Sequence[Record], choice: Choice, folds: Folds, unit: float, source: str) -> Calibration:
    """The calibration of the chosen vote, for a final metric with this `unit_of`. ``source`` describes the rows."""
    task = folds.data.task
    kind = CALIBRATIONS[task.name]
    parts = []
    for record in records:
        search = record.search
        part = kind.evidence(record.found, record.voters(choice.place, choice.k), search.known, search.truth.targets)
        parts.append(part.scaled(unit / (record.unit or unit)))
    evidence = Evidence.joined(*parts).select(folds.first_turns(len(records)))
    return kind.fit(evidence.first(kind.deepest), task, f"{len(evidence.truth):,} {source}")
