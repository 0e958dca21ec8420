"""The distances within a seeded sample of the rows that were scored, for charts and for the studies."""

import numpy as np

from metricknn.data.sparse import read_as_stored
from metricknn.evaluation.result import Result
from metricknn.search import Index

_MOST_ROWS = 1000
_MOST_CLASSES = 100


class DistanceSample:
    """Up to a thousand scored rows under a result's pipeline.

    Attributes:
        codes: Their classes, shaped (n,).
        distances: Between each two of them, shaped (n, n).
        pairs: The distance of each pair once, and ``same_class`` whether that pair lies within one class.
    """

    def __init__(self, result: Result) -> None:
        codes = result.scored.task.targets
        numbers = _sample_by_class(codes)
        rows = read_as_stored(result.projection.view(result.scored.rows), numbers)
        metric = result.metric.fit(result.projection.view(result.training.rows))  # with the references' statistics
        found = Index(rows, metric, exact_ranks=1).nearest(rows, k=len(numbers))
        self.codes = codes[numbers]
        self.distances = np.take_along_axis(found.distances, found.indices.argsort(), axis=1)
        first, second = np.triu_indices(len(numbers), 1)
        self.pairs = self.distances[first, second]
        self.same_class = self.codes[first] == self.codes[second]


def _sample_by_class(codes: np.ndarray) -> np.ndarray:
    """Random row numbers; from a hundred classes first, so that rows still meet their own class."""
    order = np.random.default_rng(0).permutation(len(codes))
    classes = list(dict.fromkeys(codes[order].tolist()))
    preferred = np.isin(codes[order], classes[:_MOST_CLASSES])
    return np.sort(np.r_[order[preferred], order[~preferred]][:_MOST_ROWS])
