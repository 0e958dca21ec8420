"""Float64 on the CPU: preparing rows, and scoring the candidates in doubt."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from metricknn.data.rows import Rows, View, frozen, read
from metricknn.search.compiling.arithmetic import max_in_any_order
from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import by_halves, convert, load, operation, prefetch, splat, store
from metricknn.search.cpu.llvm import elementwise
from metricknn.search.cpu.workers import Workers
from metricknn.search.distances.definitions import Distance, scorer, undefined_distance
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import PARTIAL_SUMS, add, product_step

_SCORED_VALUES = 1 << 22  # in one kernel call, which keeps it short enough for Ctrl-C


@kernel_helper
def _doubles(values: np.ndarray, at: int) -> Any:
    return convert(load(values, at, PARTIAL_SUMS), float64)


@cache
def simd_fold(step: Function, merge: Function) -> Function:
    """The CPU's `Fold`."""

    @kernel_helper
    def total_of(a: np.ndarray, b: np.ndarray) -> float:
        sums = splat(0.0, PARTIAL_SUMS)
        whole = len(a) - len(a) % PARTIAL_SUMS
        for f in range(0, whole, PARTIAL_SUMS):
            sums = step(sums, _doubles(a, f), _doubles(b, f))
        total = by_halves(merge, sums)
        for f in range(whole, len(a)):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of


dot = simd_fold(product_step, add)


@cache
def prepare_kernel(preparation: Preparation) -> Function:
    """``kernel(rows, out, shift, mean)`` prepares each row."""
    prepare = preparation(simd_fold)

    @cpu_kernel
    def prepare_rows(rows: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        for i in range(len(rows)):
            prepare(rows[i], out[i], shift, mean)

    return prepare_rows


@dataclass(frozen=True, eq=False)
class UnitRows(View):
    """Float32 rows that become their float64 unit rows only as they are read, so that cosine needs no second copy.

    The bits are those of `preparing.unit_rows`: a row's two ``divisors`` are its largest entry and then its length.
    A row has at least `PARTIAL_SUMS` features.
    """

    divisors: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, workers: Workers) -> "UnitRows":
        count, width = rows.shape
        divisors = np.ones((count, 2))
        workers.split(lambda span: _measure(rows[span], divisors[span], np.empty(width)), count, width / 4)
        return cls(rows, divisors)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float64)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = frozen(read(self.source, index))
        out = np.empty(rows.shape)
        _divide_rows(rows, self.divisors[index], out)
        return out


@operation
def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` in lanes, rounded once."""
    return elementwise(builder, "fma", a, b, c)


@kernel_helper
def _close_quotient(values: Any, divisor: float) -> Any:
    """``values / divisor`` to 100 bits, rounded once. A quotient of two float32 is never so near a tie, so is exact."""
    inverse = splat(1 / divisor, PARTIAL_SUMS)
    lost = _fused(inverse, -divisor, 1.0) * inverse
    return _fused(values, inverse, values * lost)


@kernel_helper
def _divide_row(rows: np.ndarray, divisors: np.ndarray, number: int, upcoming: int, out: np.ndarray) -> None:
    """Write one unit row to ``out``. The ``upcoming`` row is fetched meanwhile, which hides most of the arithmetic."""
    largest = divisors[number, 0]
    length = divisors[number, 1]
    for start in range(0, len(out), PARTIAL_SUMS):
        f = min(start, len(out) - PARTIAL_SUMS)
        prefetch(rows, upcoming * len(out) + f)
        values = _close_quotient(_doubles(rows, number * len(out) + f), largest)
        # The bits of a division in a fraction of its time (Markstein). Values from float32 cannot underflow.
        close = _close_quotient(values, length)
        remainder = _fused(close, -length, values)
        store(out, f, _fused(remainder, 1 / length, close))


@cpu_kernel
def _divide_rows(rows: np.ndarray, divisors: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        _divide_row(rows, divisors, i, i + 1, out[i])


@cpu_kernel
def _measure(rows: np.ndarray, divisors: np.ndarray, scratch: np.ndarray) -> None:
    """Write each row's divisors in the place of ones, which a row of zeros keeps."""
    for i in range(len(rows)):
        largest = 0.0
        for f in range(len(scratch)):
            largest = max_in_any_order(largest, abs(float64(rows[i, f])))
        if largest:
            divisors[i, 0] = largest
            _divide_row(rows, divisors, i, i + 1, scratch)
            divisors[i, 1] = math.sqrt(dot(scratch, scratch))


class Pending(NamedTuple):
    """Lines of references' ``rows``, the same number for each query. The first ``counts`` of each await a score."""

    counts: np.ndarray
    rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    """A score is written to both."""


class Scorer:
    """Gives pairs of queries and these references their float64 scores.

    Attributes:
        parts: The arrays that hold the references.
        by_number: For kernels, ``score(query, parts, number, upcoming, scratch)``, which fetches the next reference.
    """

    def __init__(self, distance: Distance, references: Rows, workers: Workers) -> None:
        self._distance = distance
        self.workers = workers
        self.parts = (references.source, references.divisors) if isinstance(references, UnitRows) else (references,)
        self.by_number = _score_by_number(distance, isinstance(references, UnitRows))

    def score(self, queries: np.ndarray, pending: Pending) -> None:
        """Score all that is pending, and leave its counts at zero."""
        width = queries.shape[1]
        scored = quota = _SCORED_VALUES // width + 1
        while scored == quota:
            self.workers.check()
            scored = _rescore_kernel(self.by_number)(frozen(queries), self.parts, pending, quota, np.empty(width))
        if scored < 0:
            raise undefined_distance(self._distance)


@cache
def _score_by_number(distance: Distance, is_divided: bool) -> Function:
    score = scorer(distance, simd_fold)

    @kernel_helper
    def by_number(query: np.ndarray, parts: Any, number: int, upcoming: int, scratch: np.ndarray) -> float:
        references = parts[0]
        if is_divided:
            _divide_row(references, parts[1], number, upcoming, scratch)
            return score(query, scratch)
        for f in range(0, 128, 16):  # the processor fetches the rest of a row ahead, once it is being read
            prefetch(references, upcoming * references.shape[1] + f)
        return score(query, references[number])

    return by_number


@cache
def _rescore_kernel(score: Function) -> Function:
    @cpu_kernel
    def rescore(queries: np.ndarray, parts: Any, pending: Pending, quota: int, scratch: np.ndarray) -> int:
        """Score up to ``quota`` of the pending pairs. Returns how many that were, or -1 if a distance is NaN."""
        counts, rows, lower, upper = pending
        lines_per_query = len(counts) // len(queries)
        done = 0
        for line in range(len(counts)):
            while counts[line] and done < quota:
                counts[line] -= 1
                at = counts[line]
                upcoming = rows[line, max(at - 1, 0)]
                distance = score(queries[line // lines_per_query], parts, rows[line, at], upcoming, scratch)
                if distance != distance:
                    return -1
                lower[line, at] = upper[line, at] = distance
                done += 1
        return done

    return rescore
