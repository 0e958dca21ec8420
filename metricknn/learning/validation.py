"""The scores by which learning makes its choices: the normalisation, the start, a ridge, the step to keep."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import spans
from metricknn.data.tasks import Task
from metricknn.data.units import Units
from metricknn.scoring import Comparison, Mean, Search, paired
from metricknn.scoring.retrieval import RANK_SCORES, RankScore
from metricknn.scoring.roc import AllPairs, Roc, Tile
from metricknn.scoring.verification import PAIR_SCORES, PairScore
from metricknn.search import Engine, Index, Metric, Neighbors, Vote

MOST_QUERIES = 4000
MOST_PAIRED_ROWS = 1000
"""Where every pair of a sample is scored, it has no more rows than this."""
_NEIGHBORS = 15


@dataclass(frozen=True, eq=False)
class Validation:
    """A score of the embeddings of a sample of the training rows, whose numbers are ``rows``.

    Attributes:
        measure: From the sample's embeddings, a value for each thing that is judged. Their mean is the ``score``.
        noun: What one such thing is.
        units: A code for each of them, shared by those that are not independent; or None.
        roc: From the embeddings, the curve of the pairs that it judges, if it judges pairs.
        near_misses: Whether the unlike ones among those are all other pairs, of which only the nearest are hard.
    """

    rows: np.ndarray
    score: Mean
    measure: Callable[[np.ndarray], np.ndarray]
    noun: str = "training row"
    units: np.ndarray | None = None
    roc: Callable[[np.ndarray], Roc] | None = None
    near_misses: bool = False

    def compare(self, baseline: np.ndarray, challenger: np.ndarray) -> Comparison:
        """The paired test of two results of `measure`."""
        return paired(self.score, *(self.score.outcome_of(values, self.units) for values in (baseline, challenger)))

    def clearly_better(self, values: np.ndarray, others: np.ndarray) -> bool:
        """Whether one result of `measure` leads another by two standard errors."""
        return self.compare(others, values).leads(2)


class Trial(NamedTuple):
    """What a validation measures under the plain metric, and under a learned one."""

    validation: Validation
    plain: np.ndarray
    learned: np.ndarray


class Verdict(NamedTuple):
    """Whether learning clearly ``helped``: the ``subject``, a score of some rows, went from ``before`` to ``after``."""

    helped: bool
    subject: str
    before: float
    after: float
    undone: bool = False


@dataclass(frozen=True)
class ByNeighbors(Mean):
    """A score of each query's nearest references, for which a sample needs at most so many rows of a class."""

    by_query: Callable[[Search], np.ndarray]
    most_of_a_class: float = np.inf
    most_queries: int = MOST_QUERIES

    def validation(self, rows: np.ndarray, queries: int, task: Task, units: Units, engine: Engine) -> Validation:
        """The first ``queries`` of the rows look for neighbours among the rest. At 0, all look among each other."""
        judged = rows[: queries or None]
        # Looking for a GPU takes longer than these searches do, and every device gives the same neighbours.
        backend = "cpu" if engine.backend == "auto" else engine.backend
        apart = units.codes[rows] if np.ptp(units.codes[rows]) else np.arange(len(rows))
        known = task.select(rows[queries:])
        truth = task.select(judged)

        def measure(embeddings: np.ndarray) -> np.ndarray:
            index = Index(embeddings[queries:], engine=engine, backend=backend)
            asked, groups = (embeddings[:queries], None) if queries else (None, apart)
            return self.by_query(Search(index, known, asked, truth, truth.targets, engine, groups=groups))

        return Validation(rows, self, measure, units=None if units.groups is None else units.codes[judged])


def _ranked(search: Search) -> Neighbors:
    """Each query's 15 nearest references, with 3, 4, ... for distances, so that their inverses weigh by rank."""
    indices = search.nearest(min(_NEIGHBORS, search.most_neighbors)).indices
    return Neighbors(np.indices(indices.shape)[1] + 3.0, indices)


def _soft_accuracy(search: Search) -> np.ndarray:
    """``t**3 / (t**3 + r**3)``, where t is the vote of a query's own class and r that of the strongest other.

    That follows accuracy but does not jump when one vote changes, so a few hundred queries can tell two steps apart.
    """
    distances, indices = _ranked(search)
    labels = search.known.as_classes()
    scores = np.empty(len(indices))
    # A few queries at a time, as there may be thousands of classes.
    for part in spans(0, len(indices), 256):
        votes = Vote("distance").weigh(Neighbors(distances[part], indices[part])).shares(labels)
        own_class = np.arange(len(votes)), search.truth.targets[part]
        own = votes[own_class] ** 3
        votes[own_class] = 0
        scores[part] = own / (own + votes.max(axis=1) ** 3)
    return scores


def _explained_variance(search: Search) -> np.ndarray:
    """1 less the squared error of the neighbours' weighted mean, for targets of variance 1."""
    errors = Vote("distance").weigh(_ranked(search)).means(search.known.targets) - search.truth.targets
    return 1 - np.square(errors).mean(axis=1)


def _of_ranks(score: RankScore, search: Search) -> np.ndarray:
    """Each query's part in a score of retrieval; 0 if no reference is of its class."""
    return np.nan_to_num(score.of_search(search))


SOFT_ACCURACY = ByNeighbors("soft-accuracy", "soft accuracy", _soft_accuracy)
R_SQUARED = ByNeighbors("r2", "R squared", _explained_variance)
# Every row of a query's class is ranked, so a sample holds no more than 200 of each.
BY_RANKS = {name: ByNeighbors(name, score.title, partial(_of_ranks, score), 200) for name, score in RANK_SCORES.items()}
MAP_AT_R = BY_RANKS["map-at-r"]


@dataclass(frozen=True)
class ByPairs:
    """A score of the pairs among the judged rows."""

    score: PairScore
    most_of_a_class = 20
    most_queries = MOST_PAIRED_ROWS

    def validation(self, rows: np.ndarray, queries: int, task: Task, units: Units, engine: Engine) -> Validation:
        """Every pair of the first ``queries`` rows. At 0, of all the rows, whose classes are then the sample."""
        rows = rows[: queries or self.most_queries]
        apart = units.codes[rows] if np.ptp(units.codes[rows]) else np.arange(len(rows))
        codes = task.targets[rows]
        return self.of(rows, AllPairs(codes, apart), apart if queries else codes, engine, near_misses=True)

    def of(
        self, rows: np.ndarray, pairs: Iterable[Tile], units: np.ndarray, engine: Engine, *, near_misses: bool
    ) -> Validation:
        """The ``pairs`` are places among the rows, and ``units`` has a code for each of the rows."""
        score = self.score

        def roc(embeddings: np.ndarray) -> Roc:
            from metricknn.search.cpu.pair_distances import PairDistances  # it loads the compiler

            return Roc(PairDistances(embeddings, Metric("euclidean").fit(embeddings), engine), pairs, units)

        def measure(embeddings: np.ndarray) -> np.ndarray:
            values = score.values(roc(embeddings))
            return values if score.sign > 0 else 1 - values

        title = score.title if score.sign > 0 else f"1 - {score.title}"
        return Validation(rows, Mean(score.name, title), measure, units=units, roc=roc, near_misses=near_misses)


BY_PAIRS = {name: ByPairs(score) for name, score in PAIR_SCORES.items()}


def of_triplets(rows: np.ndarray, triplets: np.ndarray, units: np.ndarray | None) -> Validation:
    """The share of triplets, given as places among the rows, that are in order."""
    sampled = None if units is None else units[triplets[:, 0]]
    return Validation(rows, Mean("soft-accuracy", "soft accuracy"), partial(_in_order, triplets), "triplet", sampled)


def _in_order(triplets: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """``n**16 / (n**16 + p**16)`` of the distances to the nearer and the farther row: close calls count in part."""
    near, far = (
        np.linalg.norm(embeddings[triplets[:, 0]] - embeddings[others], axis=1).clip(1e-30) for others in triplets.T[1:]
    )
    return 1 / (1 + (near / far).clip(max=10) ** 16)


def sample_size(width: int) -> int:
    """The most rows in a sample. It depends on the width alone, so that a memory budget changes no choice."""
    return int(np.interp(width, [128, 512, 2048, 8192], [10_000, 4000, 4000, 1000]))
