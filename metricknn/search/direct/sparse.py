"""Sparse references, held by row for the deciding score and by column for the totals that propose."""

import math

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseMatrix, SparseRows, read_sparse, values_per_row
from metricknn.search.compiling.arithmetic import times
from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu.workers import Workers
from metricknn.search.direct.shard import DirectShard
from metricknn.search.direct.sparse_kernel import Goal, Scratch, Side, search_kernel
from metricknn.search.direct.sparse_rows import Compressed, prepared, spreading_scratch
from metricknn.search.distances.definitions import Bracketed, Distance, Norm, Product, undefined_distance
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.distances.steps import gap_step
from metricknn.search.precision.bounds import NOISE, Conversion
from metricknn.search.slabs import Neighbors, Request

_APART = {"cosine": 1.0, "inner-product": 0.0, "jaccard": 1.0, "bray-curtis": 1.0}
_LARGEST_SUM = 2.0**100  # the bounds take totals within float32's range
_LARGEST_P = 32
_ERROR_COLUMNS = 4


class SparseShard(DirectShard):
    """Sparse references, for which time and memory follow the stored values."""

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
        matrix = self._prepared(self.all_rows, span, "references")
        self._held = _side(matrix, self.metric.distance)
        self._columns = Compressed.of(matrix.T.tocsr())

    def _load(self, queries: Rows, span: slice) -> Side:
        return _side(self._prepared(queries, span, "queries"), self.metric.distance)

    def _prepared(self, rows: Rows, span: slice, name: str) -> SparseMatrix:
        matrix = read_sparse(rows, span)
        self.metric.check_range(SparseRows(matrix), name, span.start)
        return prepared(matrix, self.metric.distance.prepare)

    def _fill(self, found: Neighbors, queries: Side, request: Request, workers: Workers) -> None:
        distance = self.metric.distance
        step = _negated_product_step if isinstance(distance, Product) else gap_step(_p(distance))
        kernel = search_kernel(distance, step)
        references = self._held._replace(groups=request.reference_groups)
        queries = queries._replace(groups=request.query_groups)
        apart = self._apart(queries.rows)
        goal = Goal(
            request.k, request.exact_ranks, _conversion(distance), request.ceilings, apart, np.zeros(_ERROR_COLUMNS)
        )
        entries = queries.rows.longest() + references.rows.longest()

        def search(span: slice) -> None:
            scratch = Scratch.empty(self.count, spreading_scratch(entries, references.rows.width))
            if not kernel(queries, span.start, span.stop, references, self._columns, goal, scratch, found):
                raise undefined_distance(distance)

        workers.split(search, len(apart), self.count / 8, 4)

    def _apart(self, queries: Compressed) -> np.ndarray:
        name = self.metric.metric.name
        apart = np.full(len(queries.starts) - 1, _APART.get(name, math.nan))
        if name in ("jaccard", "bray-curtis"):  # two rows of zeros are at distance 0
            apart[np.diff(queries.starts) == 0] = math.nan
        return apart


@kernel_helper
def _negated_product_step(total: float, a: float, b: float) -> float:
    return total - times(a, b)


def _has_bound(distance: Distance) -> bool:
    """Whether it is a sum whose parts cannot swamp it. Under any other distance every pair is scored."""
    return isinstance(distance, Product) or (isinstance(distance, Norm) and distance.p <= _LARGEST_P)


def _p(distance: Distance) -> float:
    """The power of a row's values whose sum bounds the rounding of its totals."""
    return distance.p if isinstance(distance, Norm) and _has_bound(distance) else 2.0


def _side(matrix: SparseMatrix, distance: Distance) -> Side:
    """Prepared rows with their own sums and their noise, which docs/exactness.md derives."""
    rows = Compressed.of(matrix)
    entries = np.diff(rows.starts)
    p = _p(distance)
    with np.errstate(over="ignore"):
        powers = np.abs(rows.values) ** p
        sizes = np.bincount(np.repeat(np.arange(len(entries)), entries), powers, len(entries)).astype(np.float64)
    is_bounded = (sizes < _LARGEST_SUM / 2**p) & _has_bound(distance)
    sizes[~is_bounded] = math.nan
    errors = np.zeros((len(entries), _ERROR_COLUMNS))
    errors[:, NOISE] = 2.0 ** (p - 50) * (rows.width + p + 16) * sizes + 1e-290
    own = 0 * sizes if isinstance(distance, Product) else sizes
    return Side(rows, own, own - errors[:, NOISE], errors, groups=np.empty(0))


def _conversion(distance: Distance) -> Conversion:
    if isinstance(distance, Product):
        return Conversion(relative=0.0, floor=-math.inf)
    if not isinstance(distance, Norm):
        return Conversion(relative=0.0)
    conversion = Conversion(relative=0.0, root=distance.outer, factor=distance.weight**distance.outer)
    if isinstance(distance, Bracketed):
        return conversion._replace(factor=conversion.factor * distance.low, high_ratio=distance.high / distance.low)
    return conversion._replace(cap=2.0) if distance.angular else conversion
