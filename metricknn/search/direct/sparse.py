"""Sparse references. Only the features that two rows share take any work.

A sum over the features is each row's own sum against zeros, plus a correction for every feature that both have. That
total, less its noise, is a lower bound; docs/exactness.md derives it. The k references with the least bounds are scored
first, and then any other whose bound leaves it a chance.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseMatrix, SparseRows, read_sparse, values_per_row
from metricknn.search.compiling.arithmetic import raised
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.direct.shard import DirectShard
from metricknn.search.direct.sparse_columns import OPEN_SUMS, by_column, corrections, disjoint_totals
from metricknn.search.direct.sparse_rows import Compressed, Line, prepared, sparse_fold, sparse_walk
from metricknn.search.distances.definitions import Bracketed, Distance, Norm, Product, scorer, undefined_distance
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.distances.steps import PARTIAL_SUMS, gap_step
from metricknn.search.reducers.doubt import places_taken
from metricknn.search.reducers.heap import offer, partial_sort, select
from metricknn.search.slabs import Neighbors, Request

_APART = {"cosine": 1.0, "inner-product": 0.0, "jaccard": 1.0, "bray-curtis": 1.0}
_LARGEST_P = 32  # beyond it, a total's parts swamp it
_NEAR_TIE = 1e-5  # far within the tolerance of the ranks that need not be exact
_FEW_TIES = 1 / 6  # of the references; scoring more one by one takes longer than scoring all together
_PAIRS_IN_A_CHUNK = 1 << 21


class _Side(NamedTuple):
    """Prepared queries or references."""

    rows: Compressed
    least: np.ndarray
    """Each row's sum against a row of zeros, less its noise. NaN proves nothing, so all its pairs are scored."""
    noise: np.ndarray
    apart: np.ndarray
    """Each row's exact distance from every row that shares no feature with it; NaN if that varies."""


def _bound(distance: Distance) -> tuple[float, float, float, float]:
    """``p, own, scale, outer`` such that a distance is at least ``scale * total ** outer``.

    The total is made of p-th powers, and has the rows' own sums ``own`` times; that is NaN if no total is a bound.
    """
    if isinstance(distance, Norm) and distance.p <= _LARGEST_P:
        return distance.p, 1.0, distance.least(1.0), distance.outer
    # The corrections of a squared gap come to minus twice the product.
    return 2.0, 0.0 if isinstance(distance, Product) else math.nan, 0.5, 1.0


class SparseShard(DirectShard):
    """Holds the references by row for the deciding score, and by column for the totals."""

    label = "float64 sums over shared features"

    @classmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        return math.ceil(40 * values_per_row(rows)) + 160

    def _load_references(self, span: slice) -> None:
        width = self.all_rows.shape[1]
        remedy = "drop the columns that hold no value"
        if width >= 2**31:
            raise ValueError(f"sparse rows can have up to {2**31 - 1:,} features, but these have {width:,}; {remedy}")
        require_memory(12 * width, f"a list of {width:,} columns", remedy)
        self.longest_chunk = _PAIRS_IN_A_CHUNK // self.count + 1
        matrix, self._held = self._prepared(self.all_rows, span, "references")
        self._columns = by_column(matrix)

    def _prepared(self, rows: Rows, span: slice, name: str) -> tuple[SparseMatrix, _Side]:
        matrix = read_sparse(rows, span)
        self.metric.check_range(SparseRows(matrix), name, span.start)
        matrix = prepared(matrix, self.metric.distance.prepare)
        p, own, _, _ = _bound(self.metric.distance)
        with np.errstate(over="ignore"):
            sums = (abs(matrix) ** p).sum(axis=1)
        sums[sums > 1e280] = math.nan
        noise = 2.0 ** (p - 50) * (matrix.shape[1] + p + 16) * sums + 1e-290
        metric = self.metric.metric.name
        apart = np.full(len(sums), _APART.get(metric, math.nan))
        if metric in ("jaccard", "bray-curtis"):  # two rows of zeros are at distance 0
            apart[np.diff(matrix.indptr) == 0] = math.nan
        return matrix, _Side(Compressed.of(matrix), own * sums - noise, noise, apart)

    def _fill(self, found: Neighbors, queries: Rows, span: slice, request: Request) -> None:
        _, asking = self._prepared(queries, span, "queries")
        search = _kernel(self.metric.distance)
        scratch = np.empty(self.count), np.zeros(PARTIAL_SUMS), np.empty((OPEN_SUMS, self.count))
        if not search(asking, self._held, self._columns, request, *scratch, found):
            raise undefined_distance(self.metric.distance)


@cache
def _kernel(distance: Distance) -> Function:
    """The search of some queries. It returns False if a distance is NaN."""
    score = scorer(distance, sparse_fold, sparse_walk)
    p, _, scale, outer = _bound(distance)
    add_corrections = corrections(gap_step(p))
    fold_all = disjoint_totals(gap_step(p))
    is_one_sum = type(distance) is Norm and distance.p == p and not distance.angular
    weight = distance.weight if isinstance(distance, Norm) else 1.0
    # A total stands for its distance if its noise is under this share of it. A bracketed one never does.
    precision = 0.0 if isinstance(distance, Bracketed) else _NEAR_TIE / outer

    @kernel_helper
    def bar_of(ceiling: float) -> float:
        """A total from which on the distance is beyond the ceiling, whatever the rounding."""
        total = raised((ceiling + 1e-300) / scale, 1 / outer)
        return total + abs(total) * 2.0**-22

    @cpu_kernel
    def search(
        queries: _Side,
        references: _Side,
        columns: Compressed,
        request: Request,
        shared: np.ndarray,
        sums: np.ndarray,
        totals: np.ndarray,
        found: Neighbors,
    ) -> bool:
        k = request.k
        for i in range(len(found.indices)):
            distances = found.distances[i]
            rows = found.indices[i]
            query = Line(queries.rows, i, sums)
            group = request.query_groups[i]
            apart = queries.apart[i]
            add_corrections(queries.rows, i, columns, shared)

            # The list is first a heap of the least totals.
            bar = bar_of(request.ceilings[i]) - queries.least[i]
            for j in range(len(shared)):
                total = references.least[j] + shared[j]
                if total < bar and request.reference_groups[j] != group:
                    offer(distances, rows, total, j)
                    bar = min(bar, distances[0])
            partial_sort(distances, rows, k)

            # They become distances. One that is surely beyond the exact ranks may be an estimate.
            exact_ceiling = -math.inf
            for at in range(places_taken(distances)):
                j = rows[at]
                total = queries.least[i] + distances[at]
                is_precise = queries.noise[i] + references.noise[j] < precision * abs(total)
                if _is_apart(shared[j], apart):
                    distances[at] = apart
                elif at >= request.exact_ranks and is_precise and total > bar_of(exact_ceiling):
                    distances[at] = scale * raised(total, outer)
                else:
                    distances[at] = score(query, Line(references.rows, j, sums))
                shared[j] = math.inf  # so that it is not offered again
                if at < request.exact_ranks:
                    exact_ceiling = max(exact_ceiling, distances[at])
            select(distances, rows, k)

            # Unit rows with no feature in common all but tie. Beyond the exact ranks, any of them will do.
            needed = max(exact_ceiling, distances[0] * (1 - math.copysign(_NEAR_TIE, distances[0])))
            bar = bar_of(min(needed, request.ceilings[i])) - queries.least[i]
            is_folded = is_one_sum and _count_ties(references.least, shared, bar) > _FEW_TIES * len(shared)
            if is_folded:
                fold_all(queries.rows, i, columns, totals)
            for j in range(len(shared)):
                if references.least[j] + shared[j] >= bar or request.reference_groups[j] == group:
                    continue
                if is_folded and 1e-280 < totals[0, j] < 1e280 and _is_disjoint(shared[j]):
                    distance = raised(weight * totals[0, j], outer)
                elif _is_apart(shared[j], apart):
                    distance = apart
                else:
                    distance = score(query, Line(references.rows, j, sums))
                if math.isnan(distance):
                    return False
                offer(distances, rows, distance, j)
            partial_sort(distances, rows, k)
        return True

    return search


@kernel_helper
def _is_apart(shared: float, distance: float) -> bool:
    """Whether a pair shares no feature, and is therefore known to be at that distance."""
    return _is_disjoint(shared) and not math.isnan(distance)


@kernel_helper
def _is_disjoint(shared: float) -> bool:
    return shared == 0 and math.copysign(1.0, shared) < 0


@kernel_helper
def _count_ties(least: np.ndarray, shared: np.ndarray, bar: float) -> int:
    """How many references share no feature with the query, and yet have a chance."""
    count = 0
    for j in range(len(shared)):
        count += (shared[j] == 0) & (least[j] < bar)
    return count
