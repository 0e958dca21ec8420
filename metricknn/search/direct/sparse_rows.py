"""Running the dense definitions on sparse rows.

Two rows are spread over short dense ones, in which each value keeps its order and its partial sum. Zeros add nothing
to a sum, so a function of the short rows gives the very bits that it gives for the whole ones.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import uint64

from metricknn.data.rows import View
from metricknn.data.sparse import SparseMatrix, read_sparse
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.scoring import simd_fold
from metricknn.search.distances.definitions import Bracketed, Distance, Stepwise, scorer
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import PARTIAL_SUMS, PRODUCT_RUN, product_step


class Compressed(NamedTuple):
    """A sparse matrix as kernels take it. Line i holds the entries from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: np.ndarray
    places: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: SparseMatrix) -> "Compressed":
        """A line for each row of a CSR matrix."""
        return cls(
            np.require(matrix.indptr, np.int64, ["C", "W"]),
            np.require(matrix.indices, np.int32, ["C", "W"]),
            np.require(matrix.data, np.float64, ["C", "W"]),
            matrix.shape[1],
        )

    def longest(self) -> int:
        """The most entries in one line."""
        return int(np.diff(self.starts).max(initial=0))


def spreading_scratch(entries: int, width: int) -> np.ndarray:
    """Zeros over which to spread two rows that have at most so many entries together."""
    return np.zeros((2, min(PARTIAL_SUMS * entries, width) + PARTIAL_SUMS))


@kernel_helper
def _spread(first: Compressed, i: int, second: Compressed, j: int, group: int, scratch: np.ndarray) -> int:
    """Write row i of one matrix and row j of another over the zeros of ``scratch``, and return the length used.

    A value keeps its place within a ``group`` of features, and the features after the last full group come last.
    """
    whole = first.width - first.width % group
    at_first = first.starts[i]
    at_second = second.starts[j]
    stop_first = first.starts[i + 1]
    stop_second = second.starts[j + 1]
    last = -1
    place = -1
    while at_first < stop_first and at_second < stop_second:
        next_first = first.places[uint64(at_first)]
        next_second = second.places[uint64(at_second)]
        feature = min(next_first, next_second)
        place = _next_place(place, last, feature, group, whole)
        # Writing to both rows, a zero if need be, spares branches that are hard to predict.
        in_first = next_first <= next_second
        in_second = next_second <= next_first
        scratch[0, uint64(place)] = first.values[uint64(at_first)] * in_first
        scratch[1, uint64(place)] = second.values[uint64(at_second)] * in_second
        at_first += in_first
        at_second += in_second
        last = feature
    for side, rest, start, stop in ((0, first, at_first, stop_first), (1, second, at_second, stop_second)):
        for at in range(start, stop):
            place = _next_place(place, last, rest.places[at], group, whole)
            scratch[side, place] = rest.values[at]
            last = rest.places[at]
    groups = place // group + 1
    return groups * group if last < whole else (groups - 1) * group + first.width - whole


@kernel_helper
def _next_place(place: int, last: int, feature: int, group: int, whole: int) -> int:
    """Where a feature goes, after the feature ``last`` went to ``place``. A group's size is a power of two."""
    lanes = group - 1
    begins_the_rest = (last < whole) & (whole <= feature)
    earliest = (place | lanes if begins_the_rest else place) + 1
    return earliest + ((feature - earliest) & lanes)


@kernel_helper
def _clear(scratch: np.ndarray, length: int) -> None:
    for side in range(2):
        values = scratch[side]
        for at in range(length):
            values[at] = 0.0


@cache
def sparse_scorer(distance: Distance) -> Function:
    """``score(queries, i, references, j, scratch)``: the deciding score of two prepared sparse rows."""
    dense_score = scorer(distance, simd_fold)
    group = 1 if isinstance(distance, Stepwise | Bracketed) else PARTIAL_SUMS  # those two keep a single sum

    @kernel_helper
    def score(queries: Compressed, i: int, references: Compressed, j: int, scratch: np.ndarray) -> float:
        length = _spread(queries, i, references, j, group, scratch)
        result = dense_score(scratch[0, :length], scratch[1, :length])
        _clear(scratch, length)
        return result

    return score


def prepared(matrix: SparseMatrix, preparation: Preparation | None) -> SparseMatrix:
    """A float64 copy that stores no zeros, with each row prepared. The preparation must keep zeros as they are."""
    matrix = matrix.astype(np.float64)
    matrix.eliminate_zeros()
    if preparation is not None:
        rows = Compressed.of(matrix)
        _prepare_kernel(preparation)(rows, spreading_scratch(rows.longest(), rows.width), np.zeros(1))
        matrix.data = rows.values
        matrix.eliminate_zeros()
    return matrix


@cache
def _prepare_kernel(preparation: Preparation) -> Function:
    prepare = preparation(simd_fold)

    @cpu_kernel
    def prepare_in_place(rows: Compressed, scratch: np.ndarray, no_mean: np.ndarray) -> None:
        for i in range(len(rows.starts) - 1):
            length = _spread(rows, i, rows, i, PARTIAL_SUMS, scratch)
            prepare(scratch[0, :length], scratch[1, :length], 0.0, no_mean)
            entry = rows.starts[i]
            for at in range(length):
                if scratch[0, at] != 0:
                    rows.values[entry] = scratch[1, at]
                    entry += 1
            _clear(scratch, length)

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
