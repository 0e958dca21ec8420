"""Which columns of a table matter: what a score loses when each is shuffled among rows that were not learned from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import read
from metricknn.progress import Progress
from metricknn.scoring import Score, Search, read_searches
from metricknn.scoring.score import Ballot
from metricknn.transforms import Projection

_PREDICTIONS = 30_000
_FEWEST_ROWS = 400
_MOST_ROWS = 2000


def sample_of(count: int, width: int) -> np.ndarray:
    """The numbers of the rows to shuffle. Where there are few, each is taken several times."""
    size = int(np.clip(_PREDICTIONS // width, _FEWEST_ROWS, _MOST_ROWS))
    return np.sort(np.random.default_rng(0).permutation(count)[:size].repeat(max(size // count, 1)))


def losses(
    judges: Data, projection: Projection, search: Search, score: Score, ballot: Ballot, progress: Progress
) -> Iterator[float]:
    """For each column, the fall in the score of the ``search``, whose queries are the ``judges`` as projected."""
    table = read(judges.rows)
    donors = np.random.default_rng(0).permutation(len(table))

    def merit(rows: np.ndarray) -> float:
        reading = read_searches([replace(search, queries=projection.view(rows))], [score], ballot)
        return score.sign * score.value(reading.outcome)

    whole = merit(table)
    for place in range(table.shape[1]):
        progress("", place, table.shape[1])
        shuffled = table.copy()
        shuffled[:, place] = table[donors, place]
        yield whole - merit(shuffled)
