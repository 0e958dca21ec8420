"""Precision@1, R-precision and MAP@R (Musgrave, Belongie and Lim, "A Metric Learning Reality Check")."""

from collections.abc import Sequence

import numpy as np

from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.score import Ballot, Mean, Reader, Score
from metricknn.scoring.search import Search
from metricknn.search import Slab


class RankReader(Reader):
    """Scores each query's R nearest references, where R of those that it may meet are of its class.

    Where R is 0 the scores are NaN. They depend on no vote or K, so they are measured whatever the ballot says.
    """

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Score]) -> None:
        super().__init__(search, ballot, scores)
        self.reducer = self
        self._codes = search.known.require_classes("`retrieval`").codes
        self._relevant = relevant_counts(search)
        if not self._relevant.any():
            raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")
        self.depth = int(self._relevant.max())
        if self.depth > search.most_neighbors:
            raise ValueError(
                "one group is so large that its rows have too few neighbours for retrieval; give test rows"
            )
        self.measures = {score.name: np.empty(len(self._relevant)) for score in RETRIEVAL.values()}

    def add(self, slab: Slab) -> None:
        hits = self._codes[slab.on_host.indices[:, : self.depth]] == self.search.truth.targets[slab.span, None]
        for measure, values in zip(self.measures.values(), precisions(hits, self._relevant[slab.span]), strict=True):
            measure[slab.span] = values

    def finish(self) -> list[np.ndarray]:
        values = (self.measures[score.name] for score in self.scores)
        return [np.array([[[np.nansum(one)], [np.count_nonzero(self._relevant)]]]) for one in values]


def precisions(hits: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Each query's precision@1, R-precision and average precision at R, shaped (3, queries); NaN where R is 0.

    ``hits`` says of each neighbour in turn whether it is relevant, and ``relevant`` is each query's R.
    """
    ranks = np.arange(1, hits.shape[1] + 1)
    hits = hits & (ranks <= relevant[:, None])
    found = hits.cumsum(axis=1, dtype=np.int32)
    counts = np.where(relevant > 0, relevant, np.nan)
    return np.array([hits[:, 0] * counts, found[:, -1], (found * hits) @ (1 / ranks)]) / counts


def relevant_counts(search: Search) -> np.ndarray:
    """For each query, how many of the references that it may meet are of its class."""
    codes = search.known.targets
    truth = search.truth.targets
    relevant = _matches(codes, truth)
    if search.groups is not None:
        classes = np.int64(max(codes.max(), truth.max()) + 1)
        relevant -= _matches(search.groups * classes + codes, search.own_groups * classes + truth)
    return relevant


def _matches(values: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each of ``asked``, how many of the values equal it."""
    rising = np.sort(values)
    return np.searchsorted(rising, asked, side="right") - np.searchsorted(rising, asked)


class Retrieval(Mean):
    """A score of the ranking alone, so that accuracy still chooses the vote and K."""

    reader = RankReader

    @property
    def by_vote(self) -> Score:
        return ACCURACY

    @property
    def by_k(self) -> Score:
        return ACCURACY


MAP_AT_R = Retrieval("map-at-r", "MAP@R")
RETRIEVAL = {
    "precision_at_1": Retrieval("precision-at-1", "precision@1"),
    "r_precision": Retrieval("r-precision", "R-precision"),
    "map_at_r": MAP_AT_R,
}
"""What ``retrieval=True`` adds, by its key in a result."""
