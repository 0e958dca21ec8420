"""Calibration from the folds, for a metric that is learned from every row and so leaves none to calibrate it."""

from collections.abc import Sequence

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.evaluation.curves import Question
from metricknn.model import Calibration
from metricknn.model.probabilities import Evidence
from metricknn.search import Engine, Index, Metric, Neighbors
from metricknn.transforms import Projection

_SAMPLED_ROWS = 100


def holds_none_out(projection: Projection) -> bool:
    """Whether it was learned from all the rows that it was given."""
    return projection.held_out is not None and not len(projection.held_out)


def fold_evidence(question: Question, found: Neighbors, rows: Rows) -> Evidence:
    """A fold's neighbours, in a unit that all folds share. ``rows`` are all training rows under its projection."""
    evidence = Evidence.of(found, question.labels.codes, question.truth)
    return evidence._replace(distances=found.distances / _unit(rows, question.index.metric, question.index.engine))


def from_folds(parts: Sequence[Evidence], rows: Rows, metric: Metric, classes: int, engine: Engine) -> Calibration:
    """For the metric that was learned from all training rows, under which they are ``rows``."""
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
