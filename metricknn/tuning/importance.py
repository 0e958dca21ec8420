"""Which columns of a table matter: what a score loses when each is shuffled among rows that were not learned from."""

from dataclasses import replace

import numpy as np

from metricknn.data.rows import read
from metricknn.evaluation import Result
from metricknn.progress import Progress
from metricknn.scoring import Space, read_searches
from metricknn.scoring.score import Ballot
from metricknn.tuning.folds import Folds
from metricknn.tuning.race import Entry

_PREDICTIONS = 30_000
_FEWEST_ROWS = 400
_MOST_ROWS = 2000


def importance(winner: Entry, result: Result, folds: Folds, progress: Progress) -> dict[str, float]:
    """Each column's loss, the largest first: on the ``result``'s test rows, or else on the winner's last fold."""
    data = folds.data
    width = data.shape[1]
    place, k, *_ = winner.choice
    projection = result.projection if result.outcome else winner.projection
    assert projection is not None
    space = Space(data, projection.view(data.rows), result.metric, folds.fitter.engine)
    if result.outcome:
        judges = result.scored.select(_sample(len(result.scored), width))
        search = space.of_test(judges, judges.rows)
        vote = result.vote
    else:
        fold = folds.split.folds[winner.folds - 1]
        fold = fold._replace(judge=fold.judge[_sample(len(fold.judge), width)])
        judges = data.select(fold.judge)
        search = space.of_fold(fold)
        vote = winner.records[-1].ballots[place].vote
    score = winner.score.by_vote

    def merit(rows: np.ndarray) -> float:
        reading = read_searches([replace(search, queries=projection.view(rows))], [score], Ballot(vote, k, k))
        return score.sign * score.value(reading.outcome)

    table = read(judges.rows)
    donors = np.random.default_rng(0).permutation(table)
    whole = merit(table)
    losses = []
    for column in range(width):
        progress("", column, width)
        losses.append(whole - merit(np.where(np.arange(width) == column, donors, table)))
    return {data.schema.label(column): losses[column] for column in np.argsort(losses, kind="stable")[::-1]}


def _sample(count: int, width: int) -> np.ndarray:
    """The numbers of the rows to shuffle. Where there are few, each is taken several times."""
    size = np.clip(_PREDICTIONS // width, _FEWEST_ROWS, _MOST_ROWS)
    return np.sort(np.random.default_rng(0).permutation(count)[:size].repeat(max(size // count, 1)))
