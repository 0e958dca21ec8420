"""References in a GPU's memory. Distances stay there between the stages of a search."""

from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.rows import Rows, block_rows, read
from metricknn.data.validation import check_finite
from metricknn.search.cuda import rows as by_row, runtime, selection, tensor, tiles
from metricknn.search.cuda.selection import Pairs, Pool
from metricknn.search.cuda.voting import Count
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import RoundingPlan, SideRounding
from metricknn.search.shards.shard import (
    Neighbors,
    Packed,
    Request,
    Shard,
    TooManyInDoubt,
    exact_dtype,
    undefined_distance,
)

_ON_TENSOR_CORES = frozenset({Format.BYTES, Format.WORDS})
_BYTES_PER_PAIR = 4 + 24  # a total, and an entry of the pool if the pair is a candidate
_MOST_QUERIES = 65535 * tiles.TILE  # the height of a grid


class CudaShard(Shard):
    """Makes a slab's totals whole, in a buffer that follows the free memory, and reduces each row in a block."""

    count_votes = Count
    # Even one query takes a tile's height of totals for each reference, and a slab gets a third of a shard's room.
    row_overhead = Shard.row_overhead + 4 * tensor.STRETCH + 3 * (4 * tiles.TILE + _BYTES_PER_PAIR)

    @staticmethod
    def device(threads: int | None) -> str:
        return f"GPU ({runtime.describe()[0]})"

    @staticmethod
    def to_host(array: Any) -> np.ndarray:
        return runtime.to_host(array)

    @staticmethod
    def column(array: Any, at: int) -> np.ndarray:
        return _fetch(array, (len(array), 1), column=at)[:, 0]

    @staticmethod
    def free_memory() -> float:
        return runtime.free_memory()

    def _load(self, rows: Rows, span: slice, name: str) -> Any:
        source, metric = self.metric.on_host(rows), self.metric
        there = runtime.view(source)
        given = (
            self._upload(source, span, name) if there is None else self._checked(_part(there, span), span.start, name)
        )
        if self.distance.prepare is None and metric.factor is None:
            return given
        loaded = runtime.empty((len(given), metric.width(rows.shape[1])), np.float64)
        if self.distance.prepare is None:
            runtime.launch(by_row.map_rows, len(given), runtime.THREADS, given, *self._statistics, loaded)
        else:
            prepare = by_row.prepare_kernel(self.distance.prepare)
            runtime.launch_over(prepare, len(given), given, loaded, metric.shift, self._statistics[0])
        return loaded

    @cached_property
    def _statistics(self) -> list[Any]:
        """The metric's mean and, for Mahalanobis, its transposed factor."""
        factor = self.metric.factor
        return [runtime.to_device(array) for array in (self.metric.mean, *(() if factor is None else (factor.T,)))]

    def _upload(self, rows: Rows, span: slice, name: str) -> Any:
        given = runtime.empty((span.stop - span.start, rows.shape[1]), exact_dtype(rows))
        size = 16 * block_rows(rows.shape[1])
        for start in range(span.start, span.stop, size):
            block = np.require(read(rows, slice(start, min(start + size, span.stop))), given.dtype, ["C", "A", "W"])
            self.metric.check_range(block, name, start)
            runtime.copy_in(given[start - span.start : start - span.start + len(block)], block)
        return given

    def _checked(self, rows: Any, first_row: int, name: str) -> Any:
        """The same rows, if all are fit to search. Otherwise the first bad one goes to the host for its message."""
        first = runtime.to_device(np.array([len(rows)], np.int32))
        runtime.launch(by_row.find_fault, len(rows), runtime.THREADS, rows, self.metric.least, first)
        if (row := int(runtime.to_host(first)[0])) < len(rows):
            block = _fetch(rows, (1, rows.shape[1]), start=row)
            check_finite(block, name, range(first_row + row, first_row + row + 1))
            self.metric.check_range(block, name, first_row + row)
        return rows

    def _sample(self, stride: int) -> np.ndarray:
        return _fetch(self.rows, (-(-self.count // stride), self.rows.shape[1]), stride=stride)

    def _fast_formats(self) -> frozenset[Format]:
        # The simulator cannot run these kernels and no card has yet, so they are never the default.
        wanted = self.engine.precision == "integer" and runtime.describe()[1] >= (8, 0)
        return _ON_TENSOR_CORES if wanted else frozenset()

    def _roundings(self, format: Format) -> float:
        return tensor.ROUNDINGS if format in _ON_TENSOR_CORES else tiles.roundings(self.features)

    def _pack(self, rows: Any, plan: RoundingPlan, side: SideRounding) -> Packed:
        integers, count = plan.format in _ON_TENSOR_CORES, len(rows)
        features = plan.features + -plan.features % (tensor.STRETCH if integers else tiles.SHEET)
        values = runtime.zeros((features, count + -count % tiles.TILE), plan.format.dtype)
        errors, terms = runtime.empty((count, 4), np.float64), runtime.empty((2, count), np.float32)
        runtime.launch_over(
            by_row.pack_kernel(side.pack), count, rows, runtime.to_device(side.scaling), values, errors, terms
        )
        worst = runtime.to_device(runtime.to_host(errors).max(axis=0))
        return Packed(tensor.arrange(values) if integers else values, errors, terms, worst)

    def _slab_rows(self, k: int) -> int:
        rows = min(self.room // (self.count * _BYTES_PER_PAIR + 16 * k + 24 * self.rows.shape[1]), _MOST_QUERIES)
        return rows - rows % tiles.TILE or max(rows, 1)

    def _attempt(
        self, rows: Any, plan: RoundingPlan, references: Packed, request: Request, allowance: float
    ) -> Neighbors:
        count, threads = len(rows), runtime.THREADS
        pool, undefined = self._propose(rows, plan, references, request), runtime.to_device(np.zeros(1, np.int32))
        for likeliest in (True, False):
            runtime.launch(selection.mark, count, threads, pool, request.k, request.exact_ranks, likeliest)
            allowance -= runtime.to_host(pool.pending).sum()
            if allowance < 0:
                raise TooManyInDoubt
            runtime.launch(
                by_row.rescore_kernel(self.distance), count, min(threads, 64), rows, self.rows, pool, undefined
            )
            if runtime.to_host(undefined)[0]:
                raise undefined_distance(self.distance)
        found = Neighbors(runtime.empty((count, request.k), np.float64), runtime.empty((count, request.k), np.int32))
        runtime.launch(selection.order, count, threads, pool, *found)
        runtime.finish()
        return found

    def _propose(self, rows: Any, plan: RoundingPlan, references: Packed, request: Request) -> Pool:
        """The candidates that the totals cannot rule out."""
        queries, count, threads = self._pack(rows, plan, plan.queries), len(rows), runtime.THREADS
        shape = count + -count % tiles.TILE, self.count + -self.count % tiles.TILE
        totals = runtime.empty(shape[0] * shape[1], np.float32)
        if plan.format in _ON_TENSOR_CORES:
            tensor.fill(queries.values, references.values, totals)
        else:
            tiles.fill(plan.format, self.distance, plan.features, queries.values, references.values, totals)
        groups = map(runtime.to_device, (request.query_groups, request.reference_groups))
        pairs = Pairs(totals.reshape(shape), queries.errors, references.errors, references.worst, *groups)
        ceilings, sizes = runtime.empty((count, 2), np.float64), runtime.empty(count, np.int32)
        terms, products = (queries.terms, references.terms), plan.format.is_product
        runtime.launch(
            selection.bound, count, threads, pairs, terms, products, plan.conversion, request.k, ceilings, sizes
        )
        starts = np.concatenate([[0], runtime.to_host(sizes).cumsum(dtype=np.int64)])
        entries = (runtime.empty(int(starts[-1]) + 1, dtype) for dtype in (np.float64, np.float64, np.int32, np.int32))
        pool = Pool(runtime.to_device(starts), *entries, sizes)  # type: ignore[call-arg]
        runtime.launch(selection.gather, count, threads, pairs, plan.conversion, ceilings, pool)
        return pool


def _part(rows: Any, span: slice) -> Any:
    """Those rows in place. Numba slices other layouts slowly, and reversed or broadcast ones wrongly: copy those."""
    size = rows.dtype.itemsize
    if tuple(rows.strides) == (rows.shape[1] * size, size):
        return rows[span]
    return _copy(rows, (span.stop - span.start, rows.shape[1]), start=span.start)


def _copy(rows: Any, shape: tuple[int, int], *, start: int = 0, stride: int = 1, column: int = 0) -> Any:
    out = runtime.empty(shape, exact_dtype(rows))
    runtime.launch_over(by_row.copy_rows, shape[0], rows, start, stride, column, out)
    return out


def _fetch(rows: Any, shape: tuple[int, int], **where: int) -> np.ndarray:
    return runtime.to_host(_copy(rows, shape, **where))
