"""All references within a radius, found by k-NN searches that need look no farther than it.

A query whose k-th neighbour is still within the radius is searched again with a larger k. So a radius search runs
wherever a k-NN search does, and the deciding score settles which references are inside.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from metricknn.data.memory import budget, require_memory
from metricknn.data.sparse import SparseMatrix
from metricknn.progress import Progress
from metricknn.search.slabs import Neighbors, Slab

_FIRST_K = 32
_GROWTH = 8
_SAMPLED_QUERIES = 64
_BYTES_PER_PAIR = 32  # a distance and a row number, as found and again in the answer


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
        from scipy.sparse import vstack

        k = self._first_k()
        order: list[int] = []
        graphs = []
        progress("searching", 0, self.queries)
        for finished, graph, _ in self._parts(np.arange(self.queries), k):
            order += finished.tolist()
            graphs.append(graph)
            progress("searching", len(order), self.queries)
        joined = vstack(graphs, format="csr")
        graphs.clear()
        return joined[np.argsort(order)]

    def _parts(self, pending: np.ndarray, k: int) -> Iterator[tuple[np.ndarray, SparseMatrix, np.ndarray]]:
        """Search some queries with an ever larger k.

        For each slab, it gives the queries that are finished, their graph, and every query's count of pairs so far.
        """
        counts = np.zeros(self.queries, np.int64)
        pairs = 0
        while len(pending):
            for slab in self.nearest(pending, min(k, self.references)):
                found = slab.on_host
                asked = pending[slab.span]
                inside = (found.distances <= self.radius) & (found.distances < math.inf)
                pairs += inside.sum() - counts[asked].sum()
                self._require(pairs, "at least")
                counts[asked] = inside.sum(axis=1)
                is_finished = counts[asked] < k
                finished = asked[is_finished]
                starts = np.append(0, counts[finished].cumsum())
                yield finished, as_graph(found.of(inside & is_finished[:, None]), starts, self.references), counts
            pending = pending[counts[pending] == k]
            k *= _GROWTH

    def _first_k(self) -> int:
        """A k that is enough for most queries. A sample shows it, and shows early an answer that is far too large."""
        surely_fits = _BYTES_PER_PAIR * self.queries * self.references < budget(self.memory)
        if self.queries <= _SAMPLED_QUERIES * (16 if surely_fits else 2):
            return _FIRST_K
        sample = np.sort(np.random.default_rng(0).choice(self.queries, _SAMPLED_QUERIES, replace=False))
        for _, _, counts in self._parts(sample, _FIRST_K):
            # Four standard errors keep an unlucky sample from refusing an answer that fits.
            mean = counts[sample].mean() - 4 * counts[sample].std(ddof=1) / math.sqrt(_SAMPLED_QUERIES)
            self._require(mean * self.queries, "to judge by a sample at least")
        return max(int(1.5 * np.quantile(counts[sample], 0.9)), _FIRST_K)

    def _require(self, pairs: float, how_many: str) -> None:
        what = f"the answer within {self.radius:g}, {how_many} {pairs:,.0f} pairs,"
        remedy = "lower `radius`, give fewer queries at a time, or ask for the `k` nearest"
        require_memory(_BYTES_PER_PAIR * pairs, what, remedy, self.memory)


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
