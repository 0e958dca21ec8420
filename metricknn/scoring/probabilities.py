"""Class probabilities from a query's neighbours, and the numbers that calibrate them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metricknn.search import Neighbors

SPREAD_RANK = 64
"""A query's spread is how much farther this neighbour lies than its nearest."""

_MOST_FITTED = 2000
# For each number that is fitted: the logarithm of the temperature in spreads, the adaptivity, the logarithms of the
# sharpness and of the floor, and the lean. A normal prior keeps them sensible when there are only a few rows.
_PRIOR_MEAN = np.array([-1.5, 0.5, 0.0, -3.0, 0.0])
_PRIOR_DEVIATION = np.array([1.5, 0.5, 0.3, 2.0, 4.0])
_BOUNDS = [(-8.0, 4.0), (0.0, 1.0), (-2.0, 2.0), (-12.0, 0.0), (0.0, 20.0)]


class Evidence(NamedTuple):
    """Some rows' neighbours, with their ``distances`` and ``targets``; each row's ``truth``; and what a vote ``said``.

    For classes, targets are codes, and what was said is the vote's share for each neighbour's class, or 0.
    """

    distances: np.ndarray
    targets: np.ndarray
    truth: np.ndarray
    said: np.ndarray

    @classmethod
    def of(cls, neighbors: Neighbors, reference_codes: np.ndarray, truth: np.ndarray) -> "Evidence":
        """From a search of references that have these class codes, without any vote."""
        codes = reference_codes[neighbors.indices]
        return cls(neighbors.distances, codes, truth, np.broadcast_to(0.0, codes.shape))

    @classmethod
    def joined(cls, *parts: "Evidence") -> "Evidence":
        """The rows of all the parts, with as many neighbours as every part has."""
        k = min(part.distances.shape[1] for part in parts)
        return cls(*map(np.concatenate, zip(*(part.first(k) for part in parts), strict=True)))

    def select(self, rows: slice | np.ndarray) -> "Evidence":
        """Some of the rows."""
        return Evidence(*(field[rows] for field in self))

    def scaled(self, factor: float) -> "Evidence":
        """The evidence with its distances in another unit."""
        return self._replace(distances=self.distances * factor)

    def first(self, k: int) -> "Evidence":
        """Only each row's first k neighbours."""
        said = self.said[:, :k] if self.truth.ndim == 1 else self.said
        return Evidence(self.distances[:, :k], self.targets[:, :k], self.truth, said)


@dataclass(frozen=True)
class Softmax:
    """Turns neighbours into probabilities.

    A neighbour weighs ``exp(lean * said - (distance - nearest) / t)``, where ``said`` is a vote's share for its class,
    and the query's own temperature is ``t = temperature * (its spread / spread) ** adaptivity``. A class's share is in
    proportion to its total weight raised to ``sharpness``, and its probability is
    ``(1 - floor) * share + floor / classes``.
    """

    temperature: float
    spread: float
    adaptivity: float
    sharpness: float
    floor: float
    lean: float = 0.0

    def __post_init__(self) -> None:
        positive = (self.temperature, self.spread, self.sharpness)
        if not (all(0 < value < np.inf for value in positive) and 0 <= self.adaptivity <= 1 and 0 < self.floor <= 1):
            raise ValueError(f"{self} has a number outside its range")

    @classmethod
    def fit(cls, evidence: Evidence, classes: int, importance: np.ndarray | None = None) -> "Softmax":
        """The one with the least log loss on these rows, each of which counts once, or by its ``importance``."""
        from scipy.optimize import minimize

        count = len(evidence.truth)
        taken = np.random.default_rng(0).permutation(count)[:_MOST_FITTED]
        counted = np.ones(len(taken)) if importance is None else importance[taken]
        distances, codes, truth, said = evidence.select(taken)
        spreads = _spreads(distances)
        spread = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
        spread = min(max(spread, 1e-300), 1e300)  # so that every temperature within the bounds is a float64
        # Only the classes that a row meets need a column, however many there are in all.
        columns = _number_within_rows(np.column_stack([truth, codes]))
        true_cells = (np.arange(len(truth)), columns[:, 0])
        width = int(columns.max()) + 1
        sample = Evidence(distances, columns[:, 1:], truth, said)
        free = 5 if said.any() else 4

        def softmax_at(point: np.ndarray) -> "Softmax":
            temperature, _, sharpness, floor = np.exp(point[:4]).tolist()
            return cls(temperature * spread, spread, float(point[1]), sharpness, floor, *point[4:].tolist())

        def cost(point: np.ndarray) -> float:
            softmax = softmax_at(point)
            shares = softmax.shares(sample, width)[true_cells]
            loss = -np.log(softmax.probabilities(shares, classes)) @ counted
            penalty = np.square((point - _PRIOR_MEAN[:free]) / _PRIOR_DEVIATION[:free]).sum() / 2
            return (loss + penalty) / counted.sum()

        return softmax_at(minimize(cost, _PRIOR_MEAN[:free], method="SLSQP", bounds=_BOUNDS[:free], tol=1e-6).x)

    def shares(self, evidence: Evidence, classes: int) -> np.ndarray:
        """Each class's share, shaped (n, classes)."""
        count = len(evidence.targets)
        cells = evidence.targets + classes * np.arange(count)[:, None]
        totals = np.bincount(cells.ravel(), self._weights(evidence).ravel(), count * classes).reshape(count, classes)
        np.power(totals, self.sharpness, out=totals, where=totals > 0)
        return totals / totals.sum(axis=1, keepdims=True)

    def probabilities(self, shares: np.ndarray, classes: int) -> np.ndarray:
        """The shares with the floor under them, so that no class is impossible."""
        return (1 - self.floor) * shares + self.floor / classes

    def losses(self, evidence: Evidence, classes: int) -> np.ndarray:
        """Each row's log loss when only its first K neighbours count, for every K; shaped (n, k).

        A row of a class that the references lack gets what the floor gives to each of theirs.
        """
        weights = self._weights(evidence)
        columns = _number_within_rows(evidence.targets)
        rows = np.arange(len(weights))
        totals = np.zeros((len(rows), columns.max() + 1))
        gains = np.empty(weights.shape)
        for rank in range(weights.shape[1]):
            cells = (rows, columns[:, rank])
            before = totals[cells]
            after = before + weights[:, rank]
            totals[cells] = after
            gains[:, rank] = after**self.sharpness - before**self.sharpness
        hits = evidence.targets == evidence.truth[:, None]
        shares = (gains * hits).cumsum(axis=1) / gains.cumsum(axis=1)
        return -np.log(self.probabilities(shares, classes))

    def _weights(self, evidence: Evidence) -> np.ndarray:
        distances = evidence.distances
        # The small addition keeps neighbours that differ only by rounding from being told apart.
        relative_spreads = _spreads(distances) / self.spread + 1e-3
        temperatures = self.temperature * relative_spreads**self.adaptivity
        return np.exp((distances[:, :1] - distances) / temperatures[:, None] + self.lean * evidence.said)


def _spreads(distances: np.ndarray) -> np.ndarray:
    return distances[:, :SPREAD_RANK][:, -1] - distances[:, 0]


def _number_within_rows(codes: np.ndarray) -> np.ndarray:
    """Each code's place among the distinct codes of its row."""
    order = np.argsort(codes, axis=1)
    rising = np.take_along_axis(codes, order, axis=1)
    places = (np.diff(rising, axis=1, prepend=rising[:, :1]) > 0).cumsum(axis=1)
    numbers = np.empty_like(places)
    np.put_along_axis(numbers, order, places, axis=1)
    return numbers
