"""Running the dense definitions on sparse rows.

Zeros add nothing to a sum. So taking the stored values in their order, each into its own partial sum, gives the very
bits that the whole rows give.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from metricknn.data.rows import View
from metricknn.data.sparse import SparseMatrix, read_sparse
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import PARTIAL_SUMS, PRODUCT_RUN, product_step


class Compressed(NamedTuple):
    """A sparse matrix as kernels take it. Line i holds the entries from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray
    tail: int
    """The first feature after the last full group of `PARTIAL_SUMS`."""

    @classmethod
    def of(cls, matrix: SparseMatrix) -> "Compressed":
        """A line for each row of a CSR matrix."""
        return cls(
            np.require(matrix.indptr, np.int64, ["C", "W"]),
            np.require(matrix.indices, np.int32, ["C", "W"]),
            np.require(matrix.data, np.float64, ["C", "W"]),
            matrix.shape[1] // PARTIAL_SUMS * PARTIAL_SUMS,
        )


class Line(NamedTuple):
    """One row of a matrix, with scratch for a fold's partial ``sums``."""

    matrix: Compressed
    number: int
    sums: np.ndarray


def _walk_with_features(visit: Function) -> Function:
    """``walk(state, first, second)`` does ``state = visit(state, feature, a, b)`` wherever either line has a value."""

    @kernel_helper
    def walk(state: Any, first: Line, second: Line) -> Any:
        left, right = first.matrix, second.matrix
        i, j = left.starts[first.number], right.starts[second.number]
        left_stop, right_stop = left.starts[first.number + 1], right.starts[second.number + 1]
        while i < left_stop and j < right_stop:
            next_left, next_right = left.places[uint64(i)], right.places[uint64(j)]
            # Multiplying by these spares branches that are hard to predict.
            in_left = next_left <= next_right
            in_right = next_right <= next_left
            feature = min(next_left, next_right)
            state = visit(state, feature, left.values[uint64(i)] * in_left, right.values[uint64(j)] * in_right)
            i += in_left
            j += in_right
        for at in range(i, left_stop):
            state = visit(state, left.places[at], left.values[at], 0.0)
        for at in range(j, right_stop):
            state = visit(state, right.places[at], 0.0, right.values[at])
        return state

    return walk


def sparse_walk(step: Function) -> Function:
    """The `Walk` along two `Line` values."""
    return _walk_with_features(kernel_helper(lambda total, feature, a, b: step(total, a, b)))


def sparse_fold(step: Function, merge: Function) -> Function:
    """The `Fold` along two `Line` values."""

    @kernel_helper
    def merge_into_first(sums: np.ndarray) -> None:
        for half in (8, 4, 2, 1):
            for lane in range(half):
                sums[lane] = merge(sums[lane], sums[half + lane])
                sums[half + lane] = 0.0

    @kernel_helper
    def visit(line: Line, feature: int, a: float, b: float) -> Line:
        lane = feature % PARTIAL_SUMS
        if feature >= line.matrix.tail:
            merge_into_first(line.sums)
            lane = 0
        line.sums[lane] = step(line.sums[lane], a, b)
        return line

    walk = _walk_with_features(visit)

    @kernel_helper
    def total_of(first: Line, second: Line) -> float:
        first.sums[0] = 0.0  # the others are left so
        walk(first, first, second)
        merge_into_first(first.sums)
        return first.sums[0]

    return total_of


def prepared(matrix: SparseMatrix, preparation: Preparation | None) -> SparseMatrix:
    """A float64 copy that stores no zeros, with each row prepared. The preparation must keep zeros as they are."""
    matrix = matrix.astype(np.float64)
    matrix.eliminate_zeros()
    if preparation is not None:
        rows = Compressed.of(matrix)
        length = PARTIAL_SUMS + min(PARTIAL_SUMS * int(np.diff(rows.starts).max(initial=0)), rows.tail)
        _prepare_kernel(preparation)(rows, np.zeros(length), np.zeros(length))
        matrix.data = rows.values
        matrix.eliminate_zeros()
    return matrix


@cache
def _prepare_kernel(preparation: Preparation) -> Function:
    prepare = preparation(simd_fold)

    @cpu_kernel
    def prepare_in_place(rows: Compressed, short: np.ndarray, out: np.ndarray) -> None:
        """Each row is spread over the zeros of a ``short`` one, where every value keeps its order and partial sum."""
        for i in range(len(rows.starts) - 1):
            place = -1
            length = 0
            for entry in range(rows.starts[i], rows.starts[i + 1]):
                feature = rows.places[entry]
                is_in_tail = feature >= rows.tail
                earliest = length if is_in_tail else place + 1
                place = earliest + (feature - earliest) % PARTIAL_SUMS
                length = (place if is_in_tail else place | (PARTIAL_SUMS - 1)) + 1
                short[place] = rows.values[entry]
            prepare(short[:length], out[:length], 0.0, out)
            entry = rows.starts[i]
            for at in range(length):
                if short[at] != 0:
                    short[at] = 0.0
                    rows.values[entry] = out[at]
                    entry += 1

    return prepare_in_place


@dataclass(frozen=True, eq=False)
class SparseProduct(View):
    """Sparse rows times a matrix shaped (features, width), at the cost of their stored values."""

    transposed: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.transposed.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = read_sparse(self.source, index)
        product = np.zeros((rows.shape[0], self.shape[1]))
        _multiply(Compressed.of(rows), self.transposed, product, np.zeros(self.shape[1]))
        return product


@cpu_kernel
def _multiply(rows: Compressed, transposed: np.ndarray, out: np.ndarray, run: np.ndarray) -> None:
    """Add ``rows @ transposed`` to ``out``, in the order of a dense `LinearMap`. ``run`` is a row of zeros."""
    for i in range(len(out)):
        sums = out[i]
        stop = rows.starts[i + 1]
        for entry in range(rows.starts[i], stop):
            feature = rows.places[entry]
            value = rows.values[entry]
            weights = transposed[feature]
            for j in range(len(run)):
                run[j] = product_step(run[j], value, weights[j])
            if entry + 1 == stop or rows.places[entry + 1] // PRODUCT_RUN != feature // PRODUCT_RUN:
                for j in range(len(run)):
                    sums[j] += run[j]
                    run[j] = 0.0
