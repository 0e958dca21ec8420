"""The ridge vote, which allows for how the neighbours lie to each other. `ridge_rule` has its formula."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import block_rows, spans
from metricknn.search.cpu import ridge
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.metric import Metric
from metricknn.search.neighborhoods import Neighborhoods
from metricknn.search.reducers.ridge_rule import SCALE_RANK, RidgeRule
from metricknn.search.reducers.stream import first_neighbors
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.reducers.weighting import Weighting
from metricknn.search.slabs import Neighbors

if TYPE_CHECKING:
    from metricknn.search.reducers.vote import Vote
    from metricknn.search.searcher import Searcher

DEEPEST = 256
_BLOCKS_ON_A_CARD = 16  # a launch needs many queries to fill it
_LINEAR = 10.0
_NOISE_OF_NUMBERS = 30.0
_POWERS = {
    **dict.fromkeys(("euclidean", "mahalanobis", "hellinger", "jensen-shannon"), 1.0),
    **dict.fromkeys(("sqeuclidean", "cosine", "correlation", "manhattan", "canberra", "haversine"), 0.5),
    **dict.fromkeys(("hamming", "packed-hamming", "jaccard"), 0.5),
}
"""The power of each distance that is a length in some Euclidean space. Only then are the kernels positive definite."""


@dataclass(frozen=True)
class Ridge(Weighting):
    """Its weights need the references' ``neighborhoods``. A prediction ``of_numbers`` has a local linear term."""

    neighborhoods: Neighborhoods | None = None
    of_numbers: bool = False

    takes_temperature = True
    least_depth = SCALE_RANK
    usual_k = 64

    def check_use(self, metric: Metric, k: int) -> None:
        if not gives_kernel(metric):
            raise ValueError(
                f"the ridge vote needs a distance that gives a valid kernel, and {metric.label} does not; "
                "choose one such as euclidean, cosine or manhattan, or another `vote`"
            )
        if k > DEEPEST:
            raise ValueError(f"the ridge vote takes at most {DEEPEST} neighbours, but K is {k}; lower `k` or `k_max`")

    def among(self, searcher: "Searcher", of_numbers: bool) -> "Ridge":
        return replace(self, neighborhoods=searcher.neighborhoods, of_numbers=of_numbers)

    def weigh(self, vote: "Vote", neighbors: Neighbors, k: int) -> WeightedNeighbors:
        if self.neighborhoods is None:
            raise ValueError("the ridge vote needs the references themselves; weigh with vote.among(index)")
        metric = self.neighborhoods.metric.metric
        self.check_use(metric, k)
        noise, linear = (_NOISE_OF_NUMBERS, _LINEAR) if self.of_numbers else (1.0, 0.0)
        rule = RidgeRule(noise * vote.heat, linear, power_of(metric) or 0.0)
        return _Solved(neighbors, k, vote, self.neighborhoods, rule)


def gives_kernel(metric: Metric) -> bool:
    """Whether the ridge vote can work with this distance."""
    return power_of(metric) is not None


def power_of(metric: Metric) -> float | None:
    """The power that makes the distance a length in some Euclidean space, if any does."""
    return metric.p / 2 if metric.p and metric.p <= 2 else _POWERS.get(metric.name)


class _Solved(WeightedNeighbors):
    """Neighbours whose weights change with K, and may be negative. Only those at the last K are kept."""

    def __init__(self, found: Neighbors, k: int, vote: "Vote", neighborhoods: Neighborhoods, rule: RidgeRule) -> None:
        self.neighbors = first_neighbors(found, k)
        self.class_rule = replace(vote).class_rule  # of a vote that does not hold on to the references
        self._distances = found.distances
        self._neighborhoods = neighborhoods
        self._rule = rule
        self._last: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        if self._last is None:
            self._solve(lambda span, weights: None)
        return cast(np.ndarray, self._last)

    def winners(self, labels: Labels) -> np.ndarray:
        codes = self._codes(labels)
        rule = self.class_rule(labels)
        winners = np.empty_like(codes)
        self._solve(lambda span, weights: np.copyto(winners[span], ridge.elect(weights, codes[span], rule)[0]))
        return winners

    def settled(self) -> WeightedNeighbors:
        self._last = self.weights
        del self._neighborhoods
        return self

    def _votes(self, labels: Labels) -> np.ndarray:
        return ridge.elect(self.weights[:, None], self._codes(labels), self.class_rule(labels))[1]

    def running_means(self, values: np.ndarray) -> Iterator[np.ndarray]:
        indices = self.neighbors.indices
        count, k = indices.shape
        table = values.reshape(len(values), -1)
        size = 8 * indices.size * table.shape[1]
        require_memory(size, "the ridge vote at every K", "lower `k_max`", self._neighborhoods.engine.memory)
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

    def _solve(self, take: Callable[[slice, np.ndarray], None]) -> None:
        """Give ``take`` the weights of some queries at a time, shaped (queries, K, neighbours)."""
        source = self._neighborhoods
        indices = self.neighbors.indices
        k = indices.shape[1]
        on_card = source.card_weigher and source.card_weigher()
        source.expect(0 if on_card else indices.size)
        batch = block_rows(k * k) * (_BLOCKS_ON_A_CARD if on_card and not source.engine.memory else 1)
        last = np.empty(indices.shape)

        def work(span: slice) -> None:
            weights = np.empty((span.stop - span.start, k, k))
            lengths = self._distances[span] ** self._rule.power
            if not (on_card and on_card(indices[span], lengths, self._rule, weights)):
                for part, rows, places in source.rows_of(indices[span]):
                    ridge.weigh(source.metric.distance, rows, places, lengths[part], self._rule, weights[part])
            last[span] = weights[:, -1]
            take(span, weights)

        Workers(source.engine.threads).run(work, spans(0, len(indices), batch))
        self._last = last
