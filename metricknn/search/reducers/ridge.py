"""The ridge vote, which allows for how the neighbours lie to each other. `ridge_rule` has its formula."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import budget, require_memory
from metricknn.data.rows import Rows, block_rows, frozen, read, spans
from metricknn.data.sparse import read_sparse
from metricknn.search.cpu import ridge
from metricknn.search.cpu.loading import load
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.metric import Metric
from metricknn.search.reducers.ridge_rule import RidgeRule
from metricknn.search.reducers.vote_rule import ClassRule
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.shards.shard import ReferenceSet
from metricknn.search.slabs import Neighbors

_DEEPEST = 256
_BLOCKS_ON_A_CARD = 16  # a launch needs many queries to fill it
_SHARE_OF_MEMORY = 0.25
_POWERS = {
    **dict.fromkeys(("euclidean", "mahalanobis", "hellinger", "jensen-shannon"), 1.0),
    **dict.fromkeys(("sqeuclidean", "cosine", "correlation", "manhattan", "canberra", "haversine"), 0.5),
    **dict.fromkeys(("hamming", "packed-hamming", "jaccard"), 0.5),
}

Take = Callable[[slice, np.ndarray], None]
"""Is given a span of queries and their weights, shaped (queries, K, neighbours)."""


def power_of(metric: Metric) -> float:
    """The power that makes the distance a length in some Euclidean space, or 0 if none does."""
    return metric.p / 2 if metric.p and metric.p <= 2 else _POWERS.get(metric.name, 0.0)


def gives_kernel(metric: Metric) -> bool:
    """Whether the ridge vote's kernels are positive definite under this distance."""
    return power_of(metric) > 0


def check_use(metric: Metric, k: int) -> None:
    """Refuse a distance or a K that the ridge vote cannot work with."""
    if not gives_kernel(metric):
        raise ValueError(
            f"the ridge vote needs a distance that gives a valid kernel, and {metric.label} does not; "
            "choose one such as euclidean, cosine or manhattan, or another `vote`"
        )
    if k > _DEEPEST:
        raise ValueError(f"the ridge vote takes at most {_DEEPEST} neighbours, but K is {k}; lower `k` or `k_max`")


@dataclass(eq=False)
class Neighborhoods:
    """Reads the ``references`` that lists of neighbours name, and solves for their weights."""

    references: ReferenceSet
    card_weigher: Callable[[], Any] | None = None
    """Gives the `Shard.ridge_weigher` of a card that holds them all by now. No row need then be read."""
    _asked: int = 0
    _all: np.ndarray | None = None

    def solve(self, found: Neighbors, k: int, rule: RidgeRule, take: Take) -> np.ndarray:
        """Give ``take`` the first k neighbours' weights at every K, and return those at the last."""
        _, metric, engine, _ = self.references
        indices = found.indices[:, :k]
        on_card = self.card_weigher and self.card_weigher()
        read_rows, at_once = self._reader(0 if on_card else indices.size, k)
        last = np.empty(indices.shape)

        def work(span: slice) -> None:
            weights = np.empty((span.stop - span.start, k, k))
            lengths = found.distances[span] ** rule.power
            if not (on_card and on_card(indices[span], lengths, rule, weights)):
                for part in spans(0, len(weights), at_once):
                    rows, places = self._all, indices[span][part]
                    if rows is None:
                        numbers, places = np.unique(places, return_inverse=True)
                        rows = self._prepared(read_rows(self.references.rows, numbers))
                    ridge.weigh(metric.distance, rows, places.reshape(-1, k), lengths[part], rule, weights[part])
            last[span] = weights[:, -1]
            take(span, weights)

        batch = block_rows(k * k) * (_BLOCKS_ON_A_CARD if on_card and not engine.memory else 1)
        Workers(engine.threads).run(work, spans(0, len(indices), batch))
        return last

    def _reader(self, wanted: int, k: int) -> tuple[Callable[[Rows, np.ndarray], np.ndarray], int]:
        """How to read neighbours' rows, and for how many queries at once.

        Once as many dense rows have been wanted as there are, all are prepared and kept, if they fit in memory.
        """
        if self.references.stay_sparse:
            return _without_empty_columns, 1
        rows, _, engine, _ = self.references
        count, width = rows.shape
        self._asked += wanted
        if self._all is None and self._asked >= count:
            self._asked = 0
            if 8 * count * width <= _SHARE_OF_MEMORY * budget(engine.memory):
                self._all = self._prepared(rows)
        return read, block_rows(width * k // 4 + 1)

    def _prepared(self, rows: Rows) -> np.ndarray:
        _, metric, engine, _ = self.references
        return frozen(np.asarray(load(metric, rows, slice(0, rows.shape[0]), "references", engine.threads), float))


def _without_empty_columns(rows: Rows, numbers: np.ndarray) -> np.ndarray:
    """Some sparse rows as dense ones, without the columns that are 0 in all of them."""
    cells = read_sparse(rows, numbers).tocoo()
    used, columns = np.unique(cells.col, return_inverse=True)
    block = np.zeros((len(numbers), len(used) + 1))
    block[cells.row, columns] = cells.data
    return block


class Solved(WeightedNeighbors):
    """Neighbours whose weights change with K, and may be negative. Only those at the last K are kept."""

    def __init__(
        self, found: Neighbors, k: int, class_rule: Callable[[Labels], ClassRule], among: Neighborhoods, rule: RidgeRule
    ) -> None:
        self.neighbors = found.first(k)
        self.class_rule = class_rule
        self._found = found
        self._among = among
        self._rule = rule

    @cached_property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        return self._solve(lambda span, weights: None)

    def winners(self, labels: Labels) -> np.ndarray:
        codes = self._codes(labels)
        rule = self.class_rule(labels)
        winners = np.empty_like(codes)
        self._solve(lambda span, weights: np.copyto(winners[span], ridge.elect(weights, codes[span], rule)[0]))
        return winners

    def settled(self) -> WeightedNeighbors:
        self.weights = self.weights  # solves for them while the references are at hand
        del self._among
        return self

    def _votes(self, labels: Labels) -> np.ndarray:
        return ridge.elect(self.weights[:, None], self._codes(labels), self.class_rule(labels))[1]

    def running_means(self, values: np.ndarray) -> Iterator[np.ndarray]:
        indices = self.neighbors.indices
        count, k = indices.shape
        table = values.reshape(len(values), -1)
        size = 8 * indices.size * table.shape[1]
        require_memory(size, "the ridge vote at every K", "lower `k_max`", self._among.references.engine.memory)
        means = np.zeros((count, k, table.shape[1]))

        def accumulate(span: slice, weights: np.ndarray) -> None:
            totals = np.zeros(weights.shape[:2])
            for rank in range(k):
                means[span, rank:] += weights[:, rank:, rank, None] * table[indices[span, rank], None]
                totals[:, rank:] += weights[:, rank:, rank]
            means[span] /= totals[..., None]

        self._solve(accumulate)
        return (self._in_range(means[:, rank].reshape(count, *values.shape[1:])) for rank in range(k))

    def means(self, values: np.ndarray) -> np.ndarray:
        return self._in_range(super().means(values))

    def _in_range(self, means: np.ndarray) -> np.ndarray:
        """A number may lie beyond those of the neighbours. A label's share may not."""
        return means if self._rule.linear else means.clip(0, 1)

    def _solve(self, take: Take) -> np.ndarray:
        self.weights = self._among.solve(self._found, self.neighbors.indices.shape[1], self._rule, take)
        return self.weights
