"""Scores at every K, from one pass over the neighbours of each search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metricknn.progress import Progress, silent
from metricknn.scoring.score import Ballot, Reading, Score
from metricknn.scoring.search import Search
from metricknn.search import Neighbors, Reducer, Slab


class Readers:
    """One reader of each kind that the scores need. The predictions are those of the first score's reader."""

    def __init__(self, search: Search, scores: Sequence[Score], ballot: Ballot) -> None:
        scores = list(dict.fromkeys(scores))
        kinds = dict.fromkeys(score.reader for score in scores)
        self._readers = [kind(search, ballot, [score for score in scores if score.reader is kind]) for kind in kinds]
        self._units = search.units
        self.reducers = [reader.reducer for reader in self._readers if reader.reducer]
        self.depth = max(reader.depth for reader in self._readers)

    def read(self, found: Neighbors) -> Reading:
        """The reading of neighbours that have been found already, which must be ``depth`` for each query or more."""
        for reducer in self.reducers:
            reducer.add(Slab(0, found))
        return self.finish()

    def finish(self) -> Reading:
        """The reading, once the ``reducers`` have been fed."""
        readings = [reader.finish() for reader in self._readers]
        totals: dict[Score, np.ndarray] = {}
        measures: dict[str, np.ndarray] = {}
        for reading in readings:
            totals |= reading.totals
            measures |= reading.outcome.measures
        return Reading(totals, replace(readings[0].outcome, units=self._units, measures=measures))


def read_searches(
    searches: Sequence[Search],
    scores: Sequence[Score],
    ballot: Ballot,
    progress: Progress = silent,
    riders: Sequence[Reducer] = (),
) -> Reading:
    """Run each search once for all the scores, and pool them. The ``riders`` are fed the same neighbours."""
    judged = np.concatenate([search.truth.targets for search in searches])
    readings = []
    for search in searches:
        readers = Readers(replace(search, population=judged), scores, ballot)
        exact_ranks = search.engine.ranks_covering(ballot.k or 0)
        search.reduce([*readers.reducers, *riders], readers.depth, progress, exact_ranks)
        readings.append(readers.finish())
    return Reading.pooled(readings)
