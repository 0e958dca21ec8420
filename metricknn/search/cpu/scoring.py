"""Float64 on the CPU: preparing rows, and scoring the candidates in doubt."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from metricknn.search.compiling.jit import Function, cpu_kernel, kernel_helper
from metricknn.search.cpu import powers  # noqa: F401 (it adds an overload)
from metricknn.search.cpu.lanes import convert, halves, load, prefetch, splat
from metricknn.search.distances.definitions import Distance, scorer
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import PARTIAL_SUMS


@cache
def simd_fold(step: Function, merge: Function) -> Function:
    """The CPU's `Fold`."""

    @kernel_helper
    def halve(sums: Any) -> Any:
        lower, upper = halves(sums)
        return merge(lower, upper)

    @kernel_helper
    def total_of(a: np.ndarray, b: np.ndarray) -> float:
        sums = splat(float64(0), PARTIAL_SUMS)
        whole = len(a) - len(a) % PARTIAL_SUMS
        for f in range(0, whole, PARTIAL_SUMS):
            sums = step(sums, convert(load(a, f, PARTIAL_SUMS), float64), convert(load(b, f, PARTIAL_SUMS), float64))
        total = halve(halve(halve(halve(sums))))
        for f in range(whole, len(a)):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of


def stored_rows(score: Function) -> Function:
    """A score of a query and a reference's number, for references that are stored as they are scored."""

    @kernel_helper
    def score_by_number(query: np.ndarray, parts: Any, number: int, upcoming: int, scratch: np.ndarray) -> float:
        references = parts[0]
        for f in range(0, 128, 16):  # the processor fetches the rest of a row ahead, once it is being read
            prefetch(references, upcoming * references.shape[1] + f)
        return score(query, references[number])

    return score_by_number


class Pending(NamedTuple):
    """Lines of references' ``rows``, the same number for each query. The first ``counts`` of each await a score."""

    counts: np.ndarray
    rows: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    """A score is written to both."""


@cache
def rescore_kernel(distance: Distance, by_number: Callable[[Function], Function]) -> Function:
    """``kernel(queries, parts, pending, quota, scratch)`` scores up to ``quota`` of the pending pairs.

    It returns how many it scored, or -1 if a distance is NaN.
    ``by_number`` knows what the references' parts are.
    """
    score = by_number(scorer(distance, simd_fold))

    @cpu_kernel
    def rescore(queries: np.ndarray, parts: Any, pending: Pending, quota: int, scratch: np.ndarray) -> int:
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


@cache
def prepare_kernel(preparation: Preparation) -> Function:
    """``kernel(rows, out, shift, mean)`` prepares each row."""
    prepare = preparation(simd_fold)

    @cpu_kernel
    def prepare_rows(rows: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        for i in range(len(rows)):
            prepare(rows[i], out[i], shift, mean)

    return prepare_rows
