"""The scores by which learning makes its choices: the normalisation, the start, a ridge, the step to keep."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from metricknn.data.tasks import Task
from metricknn.data.units import Units
from metricknn.scoring import Comparison, Mean, Score, Search, paired
from metricknn.scoring.retrieval import RANK_SCORES
from metricknn.scoring.roc import AllPairs, Roc, Tile
from metricknn.scoring.verification import PAIR_SCORES, PairScore
from metricknn.search import Engine, Index, Metric

MOST_PAIRED_ROWS = 1000
"""Where every pair of a sample is scored, it has no more rows than this."""
_NEIGHBORS = 15


class Validation(NamedTuple):
    """A score of the embeddings of a sample of the training rows, whose numbers are ``rows``.

    Attributes:
        title: What a sentence calls the score.
        measure: From the sample's embeddings, a value for each thing that is judged. Their mean is the score.
        units: A code for each such thing, shared by those that are not independent; or None.
        roc: From the embeddings, the curve of the pairs that it judges, if it judges pairs.
        near_misses: Whether the unlike ones among those are all other pairs, of which only the nearest are hard.
    """

    rows: np.ndarray
    title: str
    measure: Callable[[np.ndarray], np.ndarray]
    units: np.ndarray | None = None
    roc: Callable[[np.ndarray], Roc] | None = None
    near_misses: bool = False

    def clearly_better(self, values: np.ndarray, others: np.ndarray) -> bool:
        """Whether one result of `measure` leads another by two standard errors."""
        return compare(others, values, self.units).leads(2)


def compare(baseline: np.ndarray, challenger: np.ndarray, units: np.ndarray | None = None) -> Comparison:
    """The paired test of the means of two sets of values. Those that share one of the ``units`` count as one."""
    mean = Mean("mean", "mean")
    return paired(mean, mean.outcome_of(baseline, units), mean.outcome_of(challenger))


def sample_size(width: int) -> int:
    """The most rows in a sample. It depends on the width alone, so that a memory budget changes no choice."""
    return int(np.interp(width, [128, 512, 2048, 8192], [10_000, 4000, 4000, 1000]))


def small_index(embeddings: np.ndarray, engine: Engine) -> Index:
    """A searcher of a sample. Looking for a GPU would take longer than its search, and find the same neighbours."""
    return Index(embeddings, engine=engine, backend="cpu" if engine.backend == "auto" else engine.backend)


def groups_of(rows: np.ndarray, units: Units) -> np.ndarray | None:
    """The unit of each of these rows, if there are groups."""
    return None if units.groups is None else units.codes[rows]


class ByNeighbors(NamedTuple):
    """A score of each query's nearest references, on a sample of at most so many queries and rows of a class."""

    title: str
    by_query: Callable[[Search], np.ndarray]
    most_of_a_class: float = np.inf
    most_queries: int = 4000

    def validation(self, rows: np.ndarray, queries: int, task: Task, units: Units, engine: Engine) -> Validation:
        """The first ``queries`` of the rows look for neighbours among the rest. At 0, all look among each other."""
        judged = rows[: queries or None]
        known = task.select(rows[queries:])
        truth = task.select(judged)

        def measure(embeddings: np.ndarray) -> np.ndarray:
            index = small_index(embeddings[queries:], engine)
            asked, apart = (embeddings[:queries], None) if queries else (None, _apart(rows, units))
            # A query that has no reference of its class to retrieve scores 0.
            return np.nan_to_num(self.by_query(Search(index, known, asked, truth, truth.targets, engine, groups=apart)))

        return Validation(rows, self.title, measure, groups_of(judged, units))


class ByPairs(NamedTuple):
    """A score of the pairs among the judged rows, on a sample of at most so many queries and rows of a class."""

    score: PairScore
    most_of_a_class: float = 20
    most_queries: int = MOST_PAIRED_ROWS

    def validation(self, rows: np.ndarray, queries: int, task: Task, units: Units, engine: Engine) -> Validation:
        """Every pair of the first ``queries`` rows. At 0, of all the rows, whose classes are then the sample."""
        rows = rows[: queries or self.most_queries]
        apart = _apart(rows, units)
        codes = task.targets[rows]
        return of_pairs(self.score, rows, AllPairs(codes, apart), apart if queries else codes, engine)


def of_pairs(
    score: PairScore,
    rows: np.ndarray,
    pairs: Iterable[Tile],
    units: np.ndarray,
    engine: Engine,
    near_misses: bool = True,
) -> Validation:
    """A score of ``pairs``, which are places among the rows. ``units`` has a code for each of the rows."""

    def roc(embeddings: np.ndarray) -> Roc:
        from metricknn.search.cpu.pair_distances import PairDistances  # it loads the compiler

        return Roc(PairDistances(embeddings, Metric("euclidean").fit(embeddings), engine), pairs, units)

    def measure(embeddings: np.ndarray) -> np.ndarray:
        values = score.values(roc(embeddings))
        return values if score.sign > 0 else 1 - values

    title = score.title if score.sign > 0 else f"1 - {score.title}"
    return Validation(rows, title, measure, units, roc, near_misses)


def _apart(rows: np.ndarray, units: Units) -> np.ndarray:
    """A code for each of the rows, shared by those that must not meet. The rows of one sole unit all may."""
    codes = units.codes[rows]
    return codes if np.ptp(codes) else np.arange(len(rows))


def _voters(search: Search) -> tuple[np.ndarray, np.ndarray]:
    """Each query's 15 nearest references, and the weight of each rank: 1/3, 1/4 and so on."""
    count = min(_NEIGHBORS, search.most_neighbors)
    return search.nearest(count).indices, 1 / np.arange(3, count + 3)


def _soft_accuracy(search: Search) -> np.ndarray:
    """``t**3 / (t**3 + r**3)``, where t is the vote of a query's own class and r that of the strongest other.

    That follows accuracy but does not jump when one vote changes, so a few hundred queries can tell two steps apart.
    """
    indices, weights = _voters(search)
    codes = search.known.targets[indices]
    is_own = codes == search.truth.targets[:, None]
    votes = np.einsum("qij,j->qi", codes[:, :, None] == codes[:, None], weights) ** 3  # for each neighbour's class
    own = (votes * is_own).max(axis=1)
    return own / (own + (votes * ~is_own).max(axis=1))


def _explained_variance(search: Search) -> np.ndarray:
    """1 less the squared error of the neighbours' weighted mean, for targets of variance 1."""
    indices, weights = _voters(search)
    total = sum(weight * search.known.targets[indices[:, rank]] for rank, weight in enumerate(weights))
    return 1 - np.square(total / weights.sum() - search.truth.targets).mean(axis=1)


R_SQUARED = ByNeighbors("R squared", _explained_variance)
CLASS_SCORES: dict[str, ByNeighbors | ByPairs] = {
    "accuracy": ByNeighbors("soft accuracy", _soft_accuracy),
    # Every row of a query's class is ranked, so a sample holds no more than 200 of each.
    **{name: ByNeighbors(score.title, score.of_search, 200) for name, score in RANK_SCORES.items()},
    **{name: ByPairs(score) for name, score in PAIR_SCORES.items()},
}


def score_for(goal: Score) -> str | None:
    """The ``score`` of `learn` that serves a pipeline which is chosen by ``goal``; None for the usual one."""
    return goal.name if goal.name in CLASS_SCORES and goal.by_k is not goal else None
