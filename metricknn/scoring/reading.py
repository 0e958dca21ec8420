"""Scores at every K, from one pass over the neighbours of each search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metricknn.progress import Progress, silent
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.score import Ballot, Reader, Score
from metricknn.scoring.search import Search
from metricknn.search import Neighbors, Reducer, Slab


@dataclass(frozen=True, eq=False)
class Reading:
    """What some searches say under one ballot.

    Attributes:
        totals: Each score's, shaped (K, 2, columns).
        outcome: Each row's answers at the ballot's ``k``. Without one, the predictions have no columns.
    """

    totals: dict[Score, np.ndarray]
    outcome: Outcome

    @classmethod
    def pooled(cls, parts: Sequence["Reading"]) -> "Reading":
        """The reading of all the parts' rows."""
        totals = {score: np.sum([part.totals[score] for part in parts], axis=0) for score in parts[0].totals}
        return cls(totals, Outcome.joined([part.outcome for part in parts]))

    def curve(self, score: Score) -> np.ndarray:
        """The score at K = 1, 2, ...; or its one value, if it depends on no K."""
        return score.curve(self.totals[score])


def read_searches(
    searches: Sequence[Search],
    scores: Iterable[Score],
    ballot: Ballot,
    progress: Progress = silent,
    riders: Sequence[Reducer] = (),
) -> Reading:
    """Run each search once for all the scores, and pool them. The ``riders`` are fed the same neighbours."""

    def run(search: Search, reducers: list[Reducer], depth: int) -> None:
        search.reduce([*reducers, *riders], depth, progress, search.engine.ranks_covering(ballot.k or 0))

    scores = list(scores)
    judged = np.concatenate([search.truth.targets for search in searches])
    return Reading.pooled([_read(replace(search, population=judged), scores, ballot, run) for search in searches])


def read_neighbors(search: Search, found: Neighbors, scores: Iterable[Score], ballot: Ballot) -> Reading:
    """Read the neighbours that a search has ``found`` already, which must be deep enough for the scores."""

    def feed(search: Search, reducers: list[Reducer], depth: int) -> None:
        slab = Slab.of(found)
        for reducer in reducers:
            reducer.add(slab)

    return _read(search, scores, ballot, feed)


def readers_of(search: Search, scores: Iterable[Score], ballot: Ballot) -> list[Reader]:
    """One reader of each kind that the scores need."""
    by_kind: dict[type[Reader], list[Score]] = {}
    for score in dict.fromkeys(scores):
        by_kind.setdefault(score.reader, []).append(score)
    return [kind(search, ballot, own) for kind, own in by_kind.items()]


def _read(
    search: Search, scores: Iterable[Score], ballot: Ballot, feed: Callable[[Search, list[Reducer], int], None]
) -> Reading:
    readers = readers_of(search, scores, ballot)
    feed(search, [reader.reducer for reader in readers], max(reader.depth for reader in readers))
    totals: dict[Score, np.ndarray] = {}
    measures: dict[str, np.ndarray] = {}
    for reader in readers:
        totals.update(zip(reader.scores, reader.finish(), strict=True))
        measures.update(reader.measures)
    truth = search.truth.targets
    predictions = measures.pop("predictions", np.empty((len(truth), 0)))
    return Reading(totals, Outcome(truth, predictions, search.units, measures))
