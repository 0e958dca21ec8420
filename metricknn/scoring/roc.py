"""The exact ROC curve of alike and unlike pairs. Only the alike pairs' distances are held."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import spans
from metricknn.progress import Progress, silent

Tile = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some pairs: their first rows, their second rows, and whether each pair is alike."""

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A figure from the alike and the unlike pairs that each threshold accepts, counted along the last axis."""

FEWEST_FALSE_ACCEPTS = 3
_TILE_ROWS = 512
_NEAREST = 2**16
_LEVELS = 1 / (1 + np.geomspace(3000, 1 / 3000, 40))
"""The quantiles of the alike distances at which each unit's pairs are counted. They are closer at both ends."""


@dataclass(frozen=True, eq=False)
class AllPairs:
    """Every pair of rows, a tile at a time. Equal ``codes`` make a pair alike, and equal ``apart`` leaves it out."""

    codes: np.ndarray
    apart: np.ndarray
    memory: int | str | None = None

    def __iter__(self) -> Iterator[Tile]:
        size = 80 * np.square(np.bincount(self.codes)).sum()
        require_memory(size, "the ROC curve of so many alike pairs", "score fewer rows of each class", self.memory)
        if not np.ptp(self.codes):
            raise ValueError("all the scored rows have one label, so no pair is unlike; add rows of another")
        numbers = np.arange(len(self.codes))
        for left, right in combinations_with_replacement(spans(0, len(numbers), _TILE_ROWS), 2):
            meet = (numbers[left, None] < numbers[right]) & (self.apart[left, None] != self.apart[right])
            first, second = (side[meet] for side in np.broadcast_arrays(numbers[left, None], numbers[right]))
            yield first, second, (self.codes[left, None] == self.codes[right])[meet]


class Roc:
    """How many pairs each threshold accepts. A pair is accepted if its distance is at most the threshold.

    ``between`` gives the distances of pairs from their first and second rows, and ``tiles`` is read twice.

    Attributes:
        thresholds: Rising: each alike distance, the float before it, and the 65,536 least unlike distances.
        alike, unlike: The pairs that each of them accepts. The curve is straight between these points.
        sizes: How many alike and unlike pairs there are.
        units: A code for each row, shared by rows that are not independent, such as those of one identity.
    """

    def __init__(
        self, between: Callable[..., np.ndarray], tiles: Iterable[Tile], units: np.ndarray, progress: Progress = silent
    ) -> None:
        found = [between(first[alike], second[alike]) for first, second, alike in tiles]
        near = np.sort(np.concatenate(found))
        if not len(near):
            raise ValueError("no two of the scored rows are alike; score more rows of each identity")
        cuts = np.unique(np.r_[-np.inf, np.nextafter(near, -np.inf), near, np.inf])
        self.units = np.unique(units, return_inverse=True)[1]
        self._edges = np.unique(np.r_[-np.inf, np.quantile(near, _LEVELS, method="nearest"), near[-1], np.inf])
        self._by_unit = np.zeros((2, self.units.max() + 1, len(self._edges)), np.int64)
        counts = np.zeros(len(cuts), np.int64)
        nearest = cuts[-1:]
        for done, (first, second, alike) in enumerate(tiles, 1):
            distances = between(first, second)
            self._count_by_unit(self.units[first], self.units[second], alike, distances)
            far = np.sort(distances[~alike])
            np.add.at(counts, cuts.searchsorted(far), 1)
            nearest = np.sort(np.r_[nearest, far[:_NEAREST]])[:_NEAREST]
            progress("scoring pairs", done, len(found))
        nearest = nearest[nearest < nearest[-1]]  # more of the last value may have been cut off
        self.thresholds = np.union1d(cuts, nearest)
        self.alike = near.searchsorted(self.thresholds, "right")
        at_cuts = counts.cumsum()[cuts.searchsorted(self.thresholds, "right") - 1]
        self.unlike = np.maximum(at_cuts, nearest.searchsorted(self.thresholds, "right"))
        self.sizes = len(near), int(self.unlike[-1])

    def place_of(self, far: float) -> int:
        """The place among the thresholds of the one that accepts the most pairs within this FAR."""
        unlike = self.sizes[1]
        if far * unlike < FEWEST_FALSE_ACCEPTS:
            raise ValueError(
                f"a FAR of {far:g} takes {FEWEST_FALSE_ACCEPTS / far:,.0f} unlike pairs to measure, but there are "
                f"{unlike:,}; choose a larger one, or score more rows"
            )
        accepted = self.alike + self.unlike
        return int(accepted.searchsorted(accepted[rates(self.unlike) <= far][-1]))

    def by_row(self, measure: Measure) -> np.ndarray:
        """A value for each row. Their mean is the measure, and their spread between units gives its variance.

        They are the jackknife's pseudo-values: a unit is left out with every pair that it is in.
        """
        whole = np.array([self.alike, self.unlike])[:, None, self.thresholds.searchsorted(self._edges)]
        without = measure(*(whole - self._by_unit.cumsum(axis=-1)))
        moves = (without.mean() - without) * (1 - 1 / len(without)) / np.bincount(self.units)
        return (measure(self.alike, self.unlike) + len(self.units) * moves[self.units]).round(13)

    def _count_by_unit(self, first: np.ndarray, second: np.ndarray, alike: np.ndarray, distances: np.ndarray) -> None:
        _, units, bins = self._by_unit.shape
        places = ~alike * units * bins + self._edges.searchsorted(distances)
        np.add.at(self._by_unit.ravel(), places + first * bins, 1)
        np.add.at(self._by_unit.ravel(), (places + second * bins)[first != second], 1)


def rates(accepted: np.ndarray) -> np.ndarray:
    """The share of one kind of pair that each threshold accepts: the TAR of alike pairs, the FAR of unlike ones."""
    return accepted / np.maximum(accepted[..., -1:], 1)


def precisions(alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The share of the accepted pairs that are alike."""
    return alike / np.maximum(alike + unlike, 1)


def auc(alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The chance that an alike pair is nearer than an unlike one. Ties count half."""
    tar = rates(alike)
    return (np.diff(rates(unlike)) * (tar[..., 1:] + tar[..., :-1])).sum(axis=-1) / 2


def log_auc(alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The `auc` over a logarithmic axis of false accepts, on which the near misses weigh most."""
    return auc(alike, np.log1p(unlike))


def average_precision(alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The mean, over the alike pairs, of the precision at each one's distance."""
    return (np.diff(rates(alike)) * precisions(alike, unlike)[..., 1:]).sum(axis=-1)


def equal_error_rate(alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The FAR where the curve has as large a share of false rejections."""
    return _where_reached(1, rates(alike) + rates(unlike), rates(unlike))


def tar_at(far: float, alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """The height of the curve at this FAR."""
    return _where_reached(far, rates(unlike), rates(alike))


def _where_reached(level: float, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Interpolate ``y`` at the last place where ``x`` is ``level``. Both rise from 0 along their last axis."""
    passed = (level - x[..., :-1] + 1e-100) / (np.diff(x) + 1e-100)
    return (np.diff(y) * passed.clip(0, 1)).sum(axis=-1)
