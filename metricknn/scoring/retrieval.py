"""The scores of retrieval. For MAP@R, see Musgrave, Belongie and Lim, "A Metric Learning Reality Check"."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.ranks import Ranks, Relevance
from metricknn.scoring.reading import Readers
from metricknn.scoring.score import Ballot, BlockReader, Mean, Reading, Score
from metricknn.scoring.search import Search
from metricknn.search import Neighbors, Vote
from metricknn.search.rankings import Rankings

USUAL_DEPTHS = (1, 5, 10, 100)


class RankReader(BlockReader):
    """Scores the ranks of the references of each query's class. R of those that it may meet are of that class.

    The R nearest neighbours serve the `FIRST_RANKS`. For any other score, all ranks are counted without neighbours.
    """

    def start(self) -> None:
        self._codes = self.search.known.require_classes("`retrieval`").codes
        self._relevant = _relevant_counts(self.search)
        deepest = int(self._relevant.max())
        if not deepest:
            raise ValueError("no query has a reference of its own class, so there is nothing to retrieve")
        if set(self.scores) <= set(FIRST_RANKS) and deepest <= self.search.most_neighbors:
            self.depth = deepest
            super().start()

    def read(self, found: Neighbors, numbers: np.ndarray) -> Reading:
        truth = self.truth[numbers]
        hits = self._codes[found.indices[:, : self.depth]] == truth[:, None]
        ranks = Ranks(np.arange(self.depth) + 1, hits, self._relevant[numbers])
        return Reading({}, Outcome.measuring(truth, ranks.measures(self.scores)))

    def finish(self) -> Reading:
        if self.reducer:
            return super().finish()
        search = self.search
        rankings = Rankings.of(search.searcher, search.queries, search.groups, search.query_groups)
        measures = Relevance.of_classes(self._codes, self.truth).measure(rankings, self.scores)
        return Reading({}, Outcome.measuring(self.truth, measures))


def _relevant_counts(search: Search) -> np.ndarray:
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
    return rising.searchsorted(asked, "right") - rising.searchsorted(asked)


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

    measure: Callable[[Ranks], np.ndarray] = field(compare=False)

    reader = RankReader

    @property
    def key(self) -> str:
        """What a result calls it."""
        return self.name.replace("-", "_")

    def of_search(self, search: Search) -> np.ndarray:
        """Each query's value; NaN if it may meet no reference of its class."""
        if not _relevant_counts(search).any():
            return np.full(len(search.truth.targets), np.nan)
        readers = Readers(search, [self], Ballot(Vote(), 1))
        reading = readers.read(search.nearest(readers.depth)) if readers.reducers else readers.finish()
        return reading.outcome.measure(self.name)


MAP = RankScore("map", "mAP", Ranks.average_precision)
MRR = RankScore("mrr", "MRR", Ranks.reciprocal_rank)
FIRST_RANKS = (
    RankScore("precision-at-1", "precision@1", partial(Ranks.hit, depth=1)),
    RankScore("r-precision", "R-precision", Ranks.r_precision),
    RankScore("map-at-r", "MAP@R", Ranks.average_precision_at_r),
)
"""The scores that look no deeper than a query's R nearest references."""
_AT_A_DEPTH = {"hit": Ranks.hit, "recall": Ranks.recall, "nDCG": Ranks.ndcg}


def rank_scores(depths: Iterable[int] = USUAL_DEPTHS) -> dict[str, RankScore]:
    """All the scores of retrieval by name, with hits, recall and nDCG at each of the depths."""
    at_depths = [
        RankScore(f"{title.lower()}-at-{depth}", f"{title}@{depth}", partial(measure, depth=depth))
        for title, measure in _AT_A_DEPTH.items()
        for depth in depths
    ]
    return {score.name: score for score in (MAP, MRR, *at_depths, *FIRST_RANKS)}


RANK_SCORES = rank_scores()
