"""The scores of retrieval. For MAP@R, see Musgrave, Belongie and Lim, "A Metric Learning Reality Check"."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.ranks import Measure, Ranks, Relevance
from metricknn.scoring.score import Ballot, Mean, Reader, Score
from metricknn.scoring.search import Search
from metricknn.search import Slab
from metricknn.search.rankings import Rankings

USUAL_DEPTHS = (1, 5, 10, 100)


class RankReader(Reader):
    """Ranks every reference of each query's class, for which it needs no neighbours.

    Where a query may meet none, its scores are NaN. They depend on no vote or K, whatever the ballot says.
    """

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Score]) -> None:
        super().__init__(search, ballot, scores)
        self.reducer = self
        self._codes = search.known.require_classes("`retrieval`").codes
        self._relevant = relevant_counts(search)
        if not self._relevant.any():
            raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")

    def add(self, slab: Slab) -> None:
        pass

    def finish(self) -> list[np.ndarray]:
        self.measures = self.measures or _measure_ranks(self.search, self.scores)
        values = (self.measures[score.name] for score in self.scores)
        return [np.array([[[np.nansum(one)], [np.count_nonzero(self._relevant)]]]) for one in values]


class FirstRanksReader(RankReader):
    """Reads each query's R nearest references, where R of those that it may meet are of its class."""

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Score]) -> None:
        super().__init__(search, ballot, scores)
        self.depth = int(self._relevant.max())
        if self.depth > search.most_neighbors:
            raise ValueError(
                "one group is so large that its rows have too few neighbours for retrieval; give test rows"
            )
        self.measures = {score.name: np.empty(len(self._relevant)) for score in _OF_FIRST_RANKS}

    def add(self, slab: Slab) -> None:
        hits = self._codes[slab.on_host.indices[:, : self.depth]] == self.search.truth.targets[slab.span, None]
        ranks = Ranks.of_hits(hits, self._relevant[slab.span])
        for score in _OF_FIRST_RANKS:
            self.measures[score.name][slab.span] = ranks.measured(score.measure)


def _measure_ranks(search: Search, scores: Sequence[Any]) -> dict[str, np.ndarray]:
    """Each query's value of each of some `RankScore`, by the score's name."""
    rankings = Rankings.of(search.searcher, search.queries, search.groups, search.query_groups)
    relevance = Relevance.of_classes(search.known.targets, search.truth.targets)
    return relevance.measure(rankings, scores)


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


class OfDistances(Mean):
    """A score of the distances alone, so that accuracy still chooses the vote and K."""

    @property
    def by_vote(self) -> Score:
        return ACCURACY

    @property
    def by_k(self) -> Score:
        return ACCURACY


@dataclass(frozen=True)
class RankScore(OfDistances):
    """The mean over the queries of a ``measure`` of the ranks of their relevant references."""

    measure: Measure = field(compare=False)

    reader: ClassVar[Any] = RankReader

    @property
    def key(self) -> str:
        """What a result calls it."""
        return self.name.replace("-", "_")

    def of_search(self, search: Search) -> np.ndarray:
        """Each query's value; NaN if it may meet no reference of its class."""
        return _measure_ranks(search, [self])[self.name]


class FirstRanksScore(RankScore):
    """One that looks no deeper than a query's R nearest references."""

    reader = FirstRanksReader

    def of_search(self, search: Search) -> np.ndarray:
        relevant = relevant_counts(search)
        found = search.nearest(int(np.clip(relevant.max(), 1, search.most_neighbors)))
        hits = search.known.targets[found.indices] == search.truth.targets[:, None]
        return Ranks.of_hits(hits, relevant).measured(self.measure)


def _r_precision(ranks: Ranks) -> np.ndarray:
    return ranks.recall(ranks.relevant)


def _average_precision_at_r(ranks: Ranks) -> np.ndarray:
    return ranks.average_precision(ranks.relevant)


MAP = RankScore("map", "mAP", Ranks.average_precision)
MRR = RankScore("mrr", "MRR", Ranks.reciprocal_rank)
MAP_AT_R = FirstRanksScore("map-at-r", "MAP@R", _average_precision_at_r)
_OF_FIRST_RANKS = (
    FirstRanksScore("precision-at-1", "precision@1", partial(Ranks.hit, depth=1)),
    FirstRanksScore("r-precision", "R-precision", _r_precision),
    MAP_AT_R,
)
_AT_A_DEPTH = {"hit": Ranks.hit, "recall": Ranks.recall, "nDCG": Ranks.ndcg}


def rank_scores(depths: Iterable[int] = USUAL_DEPTHS) -> dict[str, RankScore]:
    """All the scores of retrieval by name, with hits, recall and nDCG at each of the depths."""
    at_depths = [
        RankScore(f"{title.lower()}-at-{depth}", f"{title}@{depth}", partial(measure, depth=depth))
        for title, measure in _AT_A_DEPTH.items()
        for depth in depths
    ]
    return {score.name: score for score in (MAP, MRR, *at_depths, *_OF_FIRST_RANKS)}


RANK_SCORES = rank_scores()
