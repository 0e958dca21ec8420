"""Calibration from the folds, for a metric that is learned from every row and so leaves none to calibrate it."""

from collections.abc import Sequence

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.model import Calibration
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Index, Metric
from metricknn.transforms import Projection

_SAMPLED_ROWS = 100


def holds_none_out(projection: Projection) -> bool:
    """Whether a step was learned from all the rows that it was given."""
    return any(not len(lesson.held_out) for lesson in projection.lessons)


def in_shared_units(evidence: Evidence, rows: Rows, metric: Metric, engine: Engine) -> Evidence:
    """A fold's evidence in a unit that all folds share. ``rows`` are all training rows under its projection."""
    return evidence._replace(distances=evidence.distances / _unit(rows, metric, engine))


def from_folds(parts: Sequence[Evidence], rows: Rows, metric: Metric, classes: int, engine: Engine) -> Calibration:
    """The calibration of the metric that was learned from all training rows, under which they are ``rows``."""
    evidence = Evidence.joined(*parts)
    evidence = evidence._replace(distances=evidence.distances * _unit(rows, metric, engine))
    source = f"{len(evidence.truth):,} references, each under the metric that was learned without its fold"
    return Calibration.fit(evidence, classes, source)


def _unit(rows: Rows, metric: Metric, engine: Engine) -> float:
    """The mean distance among the same few training rows. Each run of a learner has a scale of its own."""
    sample = Selected(rows, np.sort(np.random.default_rng(0).permutation(rows.shape[0])[:_SAMPLED_ROWS]))
    count = sample.shape[0]
    distances = Index(sample, metric, engine).nearest(k=count - 1, exact_ranks=count).distances
    return float(np.abs(distances).mean()) or 1.0
