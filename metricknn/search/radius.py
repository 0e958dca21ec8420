"""All references within a radius, found by k-NN searches that need look no farther than it.

A query whose k-th neighbour is still within the radius is searched again with a larger k. So a radius search runs
wherever a k-NN search does, and the deciding score settles which references are inside.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from metricknn.data.memory import budget, require_memory
from metricknn.data.sparse import SparseMatrix
from metricknn.progress import Progress
from metricknn.search.slabs import Neighbors, Slab

_FIRST_K = 32
_GROWTH = 8
_SAMPLED_QUERIES = 64
_BYTES_PER_PAIR = 32  # a distance and a row number, as found and again in the answer


class _Part(NamedTuple):
    """Some queries, how many references each has within the radius, and those references one query after another."""

    queries: np.ndarray
    counts: np.ndarray
    neighbors: Neighbors


def check_radius(radius: float, is_signed: bool) -> float:
    """The radius as a float. Only where distances can be negative may it be."""
    if isinstance(radius, bool) or not isinstance(radius, Real):
        raise TypeError(f"`radius` must be a number, but is {radius!r}")
    if math.isnan(radius) or (float(radius) < 0 and not is_signed):
        raise ValueError(f"`radius` must be a number from 0 up, but is {radius}")
    return float(radius)


@dataclass(frozen=True)
class RadiusSearch:
    """``nearest(numbers, k)`` gives slabs of the exact k-NN of those queries. A list may end in infinite distances."""

    nearest: Callable[[np.ndarray, int], Iterator[Slab]]
    queries: int
    references: int
    radius: float
    memory: int | str | None

    def run(self, progress: Progress) -> SparseMatrix:
        """A row for each query, nearest first."""
        pending = np.arange(self.queries)
        k = self._first_k()
        parts = []
        pairs = 0
        done = 0
        while len(pending):
            progress("searching", done, self.queries)
            unfinished = []
            waiting = 0
            for part, full in self._pass(pending, k):
                parts.append(part)
                unfinished.append(full)
                pairs += len(part.neighbors.indices)
                waiting += len(full)
                self._require(pairs + k * waiting, "at least")
                done += len(part.queries)
                progress("searching", done, self.queries)
            pending = np.concatenate(unfinished)
            k *= _GROWTH
        return self._joined(parts)

    def _pass(self, numbers: np.ndarray, k: int) -> Iterator[tuple[_Part, np.ndarray]]:
        """For each slab, the queries that k neighbours are enough for, and the numbers of the others."""
        for slab in self.nearest(numbers, min(k, self.references)):
            found = slab.on_host
            asked = numbers[slab.span]
            inside = (found.distances <= self.radius) & (found.distances < math.inf)
            is_full = inside[:, -1] & (k < self.references)
            inside[is_full] = False
            yield _Part(asked[~is_full], inside.sum(axis=1)[~is_full], found.of(inside)), asked[is_full]

    def _first_k(self) -> int:
        """A k that is enough for most queries. A sample shows it, and shows early an answer that is far too large."""
        surely_fits = _BYTES_PER_PAIR * self.queries * self.references < budget(self.memory)
        if self.queries <= _SAMPLED_QUERIES * (16 if surely_fits else 2):
            return _FIRST_K
        pending = np.sort(np.random.default_rng(0).choice(self.queries, _SAMPLED_QUERIES, replace=False))
        counts: list[int] = []
        k = _FIRST_K
        while len(pending):
            parts, unfinished = zip(*self._pass(pending, k), strict=True)
            counts += [count for part in parts for count in part.counts.tolist()]
            pending = np.concatenate(unfinished)
            least = np.array(counts + [k] * len(pending))
            # Four standard errors keep an unlucky sample from refusing an answer that fits.
            mean = least.mean() - 4 * least.std(ddof=1) / math.sqrt(_SAMPLED_QUERIES)
            self._require(mean * self.queries, "to judge by a sample at least")
            k *= _GROWTH
        return max(int(1.5 * np.quantile(counts, 0.9)), _FIRST_K)

    def _require(self, pairs: float, how_many: str) -> None:
        what = f"the answer within {self.radius:g}, {how_many} {pairs:,.0f} pairs,"
        remedy = "lower `radius`, give fewer queries at a time, or ask for the `k` nearest"
        require_memory(_BYTES_PER_PAIR * pairs, what, remedy, self.memory)

    def _joined(self, parts: list[_Part]) -> SparseMatrix:
        counts = np.zeros(self.queries, np.int64)
        for part in parts:
            counts[part.queries] = part.counts
        starts = np.concatenate([[0], counts.cumsum()])
        joined = Neighbors(np.empty(starts[-1]), np.empty(starts[-1], np.int64))
        while parts:
            part = parts.pop()
            own_starts = part.counts.cumsum() - part.counts
            places = np.repeat(starts[part.queries] - own_starts, part.counts) + np.arange(part.counts.sum())
            joined.put(places, part.neighbors)
        return as_graph(joined, starts, self.references)


def cut_to(graph: SparseMatrix, radii: np.ndarray) -> SparseMatrix:
    """A radius search's answer with each query's pairs only up to a radius of its own."""
    if radii.shape != graph.shape[:1]:
        raise ValueError(f"`radius` must be a number, or one for each of {graph.shape[0]} queries, not {radii.shape}")
    inside = graph.data <= np.repeat(radii, np.diff(graph.indptr))
    starts = np.concatenate([[0], inside.cumsum()])[graph.indptr]
    return as_graph(Neighbors(graph.data[inside], graph.indices[inside]), starts, graph.shape[1])


def as_graph(neighbors: Neighbors, starts: np.ndarray, references: int) -> SparseMatrix:
    """A CSR array that stores every distance, zeros too, in the order given. Query i's begin at ``starts[i]``."""
    from scipy.sparse import csr_array

    # Much of scikit-learn takes only 32-bit indices.
    index_type = np.int32 if max(references, starts[-1]) < 2**31 else np.int64
    entries = neighbors.distances.ravel(), neighbors.indices.ravel().astype(index_type), starts.astype(index_type)
    return csr_array(entries, shape=(len(starts) - 1, references))
