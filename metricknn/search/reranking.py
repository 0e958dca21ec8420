"""Two ways to improve rankings without any label. Both work on each row's few nearest neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Mapped, Rows, read
from metricknn.data.sparse import SparseMatrix, ZerosKept, announce_dense
from metricknn.data.stacked import Stacked
from metricknn.data.validation import check_count, check_number
from metricknn.search.index import Index
from metricknn.search.radius import as_graph
from metricknn.search.rankings import Orders, Rankings, count_before
from metricknn.search.row_maps import UnitNorm
from metricknn.search.slabs import Neighbors

_METRICS = ("euclidean", "sqeuclidean", "cosine")
_OVERLAPS_PER_QUERY = 2048  # about how many references share a neighbour with a query; it only sizes the slabs


class Reranker(ABC):
    """Makes other rankings of the same references."""

    name: ClassVar[str]
    caveat: ClassVar[str] = ""
    """What a reader of its scores should know."""

    def __call__(self, rankings: Rankings) -> Rankings:
        index = rankings.index
        if index.metric.name not in _METRICS:
            raise ValueError(f"re-ranking needs the `metric` {' or '.join(_METRICS)}, not {index.metric.label}")
        if index.shape[0] < 2:
            raise ValueError("there is only one reference, and so nothing to re-rank; leave out `rerank`")
        references, queries = index.references, rankings.query_rows
        announce_dense(references, "re-ranking", "leave out `rerank`")
        if index.metric.name == "cosine":
            references, queries = (ZerosKept(rows, UnitNorm(2.0), index.shape[1]) for rows in (references, queries))
        return self._reranked(rankings, references, queries)

    @abstractmethod
    def _reranked(self, rankings: Rankings, references: Rows, queries: Rows) -> Rankings:
        """The rows are those of the rankings, as unit rows if the metric is cosine."""


@dataclass(frozen=True)
class QueryExpansion(Reranker):
    """Average query expansion (Chum et al.): search again with the mean of each query and its k nearest references."""

    k: int = 5

    name = "query-expansion"

    def __post_init__(self) -> None:
        check_count("k", self.k)

    def _reranked(self, rankings: Rankings, references: Rows, queries: Rows) -> Rankings:
        index = rankings.index
        size = 24 * queries.shape[0] * queries.shape[1]
        require_memory(size, "expanding the queries", "give fewer of them at a time", index.engine.memory)
        k = min(self.k, index.shape[0] - (rankings.queries is None))
        # The groups may depend on the labels, so they have no say in these neighbours.
        nearest = index.nearest(rankings.queries, k=k).indices
        totals = sum((read(references, column) for column in nearest.T), read(queries).astype(np.float64))
        return replace(rankings, queries=totals / (k + 1))


@dataclass(frozen=True)
class KReciprocal(Reranker):
    """k-reciprocal encoding (Zhong et al., 2017), among the references and all the queries together.

    A row is encoded by those of its ``k1`` nearest rows that count it among theirs, and the codes of each row's ``k2``
    nearest, itself first, are averaged. The new distance is ``weight * d + (1 - weight) * jaccard`` of the codes, where
    d is the squared distance as a share of that to the query's farthest row.
    """

    k1: int = 20
    k2: int = 6
    weight: float = 0.3

    name = "k-reciprocal"
    caveat = "k-reciprocal re-ranking uses the other queries, so a query that comes alone may gain less."

    def __post_init__(self) -> None:
        check_count("k1", self.k1)
        check_count("k2", self.k2)
        check_number("weight", self.weight, most=1)

    def _reranked(self, rankings: Rankings, references: Rows, queries: Rows) -> Rankings:
        from metricknn.search.cpu.pair_distances import PairDistances

        engine = rankings.index.engine
        both = references if rankings.queries is None else Stacked(references, (queries,))
        count, width = both.shape
        remedy = 'narrow the rows with `pca`, or sparse ones with `norm="svd256"`'
        require_memory(32 * count * width, "k-reciprocal re-ranking", remedy, engine.memory)
        rows = read(both)
        index = Index(rows, "sqeuclidean", engine)
        nearest = np.c_[np.arange(count), index.nearest(k=min(max(self.k1, self.k2), count - 1)).indices]
        between = PairDistances(rows, index.fitted, engine)
        farthest = between(np.arange(count), _farthest(index)).clip(1e-300)

        codes = self._reciprocal_sets(nearest)
        owners, members = codes.nonzero()
        weights = np.exp(-between(owners, members) / farthest[owners])
        codes.data = weights / np.bincount(owners, weights)[owners]
        codes = _graph(nearest[:, : self.k2], count) @ codes / min(self.k2, count)

        gallery = slice(references.shape[0])
        asking = slice(count - queries.shape[0], count)
        plain = Index(rows[gallery], "sqeuclidean", engine), rows[asking], rankings.groups, rankings.query_groups
        return _Discounted(*plain, codes[asking], codes[gallery].T.tocsr(), farthest[asking] * (1 / self.weight - 1))

    def _reciprocal_sets(self, nearest: np.ndarray) -> SparseMatrix:
        """Each row's reciprocal neighbours, and theirs at half of k1 wherever over two thirds of those are its own."""
        graphs = (_graph(nearest[:, : k + 1], len(nearest)) for k in (self.k1, round(self.k1 / 2)))
        whole, half = (graph.multiply(graph.T).tocsr() for graph in graphs)
        shared = whole.multiply(whole @ half.T).tocsr()
        shared.data = 1.0 * (3 * shared.data > 2 * half.sum(axis=1)[shared.indices])
        return whole + shared @ half


def _graph(nearest: np.ndarray, references: int) -> SparseMatrix:
    """A matrix with a 1 for each row's listed neighbours."""
    count, k = nearest.shape
    return as_graph(Neighbors(np.ones(nearest.size), nearest), k * np.arange(count + 1), references)


def _farthest(index: Index) -> np.ndarray:
    """Each row's farthest row: for x, the y with the largest ``|y|**2 - 2 x.y``, which is an inner product."""
    rows = read(index.references)
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    centred /= np.abs(centred).max() or 1
    squares = np.vecdot(centred, centred)
    # The last features' product is all that counts. Giving both sides one size keeps the rounding fine.
    balance = np.sqrt(squares.std()) or 1
    lifted = np.c_[centred, (squares - squares.mean()) / balance]
    queries = Mapped(centred, lambda block: np.c_[-2 * block, np.full(len(block), balance)], lifted.shape[1])
    return Index(lifted, "inner-product", index.engine).nearest(queries, k=1).indices[:, 0]


@dataclass(frozen=True, eq=False)
class _Discounted(Rankings):
    """Rankings by the distance less a discount, which only references whose codes overlap the query's get.

    Attributes:
        query_codes: A line for each query, and ``reference_codes`` a column for each reference. Each sums to 1.
        rates: Each query's discount for an equal code.
    """

    query_codes: SparseMatrix
    reference_codes: SparseMatrix
    rates: np.ndarray

    def top(self, k: int) -> np.ndarray:
        """A reference without a discount can only fall, so it is among the first k only if it was so before."""
        found = super().top(k)
        for span, orders in self._slabs(np.arange(len(found)), k):
            discounts = self._discounts(np.r_[span])
            listed, _ = self._lists(np.r_[span], discounts + _graph(found[span], discounts.shape[1]))
            found[span] = _discounted(orders, listed, discounts).nearest(k).indices
        return found

    def _slabs(self, asked: np.ndarray, most: int) -> Iterator[tuple[slice, Orders]]:
        return super()._slabs(asked, max(most, min(_OVERLAPS_PER_QUERY, self.index.shape[0])))

    def _count_before(self, numbers: np.ndarray, orders: Orders, references: np.ndarray) -> np.ndarray:
        """Count as if no other reference had a discount, and then move those that have one."""
        table = self._discounts(numbers)
        marks = _discounted(orders, references, table)
        moved, discounts = self._lists(numbers, table)
        distances = orders.distances(moved)
        before, after = (count_before(Neighbors(at, moved), marks) for at in (distances, distances - discounts))
        return orders.count_before(marks) - before + after

    def _discounts(self, numbers: np.ndarray) -> SparseMatrix:
        """Each of these queries' rate, times the Jaccard similarity of its code and each reference's."""
        from scipy.sparse import csr_array

        codes = self.query_codes[numbers]
        shared = self.reference_codes[codes.indices]
        np.minimum(shared.data, np.repeat(codes.data, np.diff(shared.indptr)), out=shared.data)
        overlaps = csr_array((np.ones(codes.nnz), np.arange(codes.nnz), codes.indptr)) @ shared
        overlaps.data *= np.repeat(self.rates[numbers], np.diff(overlaps.indptr)) / (2 - overlaps.data)
        overlaps.sort_indices()
        return overlaps


def _discounted(orders: Orders, references: np.ndarray, discounts: SparseMatrix) -> Neighbors:
    """Each query's listed references, with their distances less their discounts."""
    lines = np.arange(len(references))[:, None]
    return Neighbors(orders.distances(references) - discounts[lines, references].toarray(), references)


RERANKERS: dict[str, Reranker] = {reranker.name: reranker for reranker in (QueryExpansion(), KReciprocal())}
