"""Every distance, defined once: a per-row ``prepare``, a per-coordinate ``step``, and what is done to the total."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy import float64

from metricknn.search.compiling.arithmetic import max_in_any_order, power, raised, times
from metricknn.search.compiling.jit import Function, adopted, kernel_helper

PARTIAL_SUMS = 16
"""The deciding score's order of summation: feature f joins sum ``f % 16``; the sums are merged by halves, the upper
eight into the lower eight and so on; features after the last full group of 16 then follow one by one."""
PRODUCT_RUN = 128
"""A float64 matrix product sums runs of this many features, and then the runs, all in order."""


@kernel_helper
def add(a: Any, b: Any) -> Any:
    return a + b


@kernel_helper
def larger(a: Any, b: Any) -> Any:
    return max(a, b)


@kernel_helper
def product_step(total: Any, a: Any, b: Any) -> Any:
    return total + times(a, b)


@kernel_helper
def largest_gap_step(total: Any, a: Any, b: Any) -> Any:
    return max(total, abs(a - b))


@cache
def gap_step(p: float) -> Function:
    """``total + |a - b| ** p``; for infinite p, the larger of the total and the gap."""
    if p == math.inf:
        return largest_gap_step
    raise_to_p = power(p)
    if p % 2 == 0 and p <= 1024:
        return kernel_helper(lambda total, a, b: total + raise_to_p(a - b))
    return kernel_helper(lambda total, a, b: total + raise_to_p(abs(a - b)))


@kernel_helper
def _shrink(out: np.ndarray) -> None:
    """Divide by the largest entry, so that no square of one overflows or vanishes."""
    top = 0.0
    for f in range(len(out)):
        top = max_in_any_order(top, abs(out[f]))
    if top > 0:
        for f in range(len(out)):
            out[f] /= top


@kernel_helper
def _to_unit_length(out: np.ndarray) -> None:
    _shrink(out)
    squares = 0.0
    for f in range(len(out)):
        squares = product_step(squares, out[f], out[f])
    if squares > 0:
        length = math.sqrt(squares)
        for f in range(len(out)):
            out[f] /= length


@kernel_helper
def _unit_row(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
    for f in range(len(out)):
        out[f] = row[f]
    _to_unit_length(out)


@kernel_helper
def _centred_unit_row(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
    # Taking off the first entry leaves a constant row at exactly zero.
    for f in range(len(out)):
        out[f] = times(float64(row[f]), 0.5) - times(float64(row[0]), 0.5)
    _shrink(out)
    total = 0.0
    for f in range(len(out)):
        total += out[f]
    for f in range(len(out)):
        out[f] -= total / len(out)
    _to_unit_length(out)


@kernel_helper
def _square_roots(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
    for f in range(len(out)):
        out[f] = math.sqrt(float64(row[f]))


def _tangent_row(generator: Function) -> Function:
    """Prepare a row as its values, the convex function's gradient there, and the function's value."""

    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        width, height = len(row), 0.0
        for f in range(width):
            out[f] = float64(row[f]) + shift
            value, out[width + f] = generator(out[f], mean[f] + shift)
            height += value
        out[2 * width] = height

    return prepare


@kernel_helper
def _log_ratio(x: float, m: float) -> float:
    return math.log1p((x - m) / m) if x > m / 2 else math.log(x / m)


# Adding a linear function to a convex one leaves its divergence as it was. These two are tilted to be flat and zero
# at the references' mean m, which keeps their values as small as the divergences that are found by subtracting them.
@kernel_helper
def _entropy(x: float, m: float) -> tuple[float, float]:
    slope = _log_ratio(x, m)
    return times(x, slope) - (x - m), slope


@kernel_helper
def _burg_entropy(x: float, m: float) -> tuple[float, float]:
    return (x - m) / m - _log_ratio(x, m), (x - m) / m / x


@dataclass(frozen=True)
class Norm:
    """``(weight * sum(|a - b| ** p)) ** outer`` over prepared rows; for infinite p, the largest gap."""

    p: float
    outer: float = 1.0
    weight: float = 1.0
    prepare: Function | None = None
    angular: bool = False
    """Whether a prepared row of zeros is at distance 1 from everything."""


@dataclass(frozen=True)
class Divergence:
    """``f(query) - f(reference) - gradient(reference) . (query - reference)`` over rows prepared as tangents."""

    prepare: Function | None = None


@dataclass(frozen=True)
class Stepwise:
    """``finish(total)`` after ``total = step(total, a, b)`` for each feature in order, from zero."""

    step: Function
    finish: Function
    prepare: None = None


Distance = Norm | Divergence | Stepwise

_EUCLIDEAN = Norm(2.0, outer=0.5)
DISTANCES: dict[str, Distance] = {
    "euclidean": _EUCLIDEAN,
    "sqeuclidean": Norm(2.0),
    "manhattan": Norm(1.0),
    "chebyshev": Norm(math.inf),
    "minkowski": _EUCLIDEAN,
    "cosine": Norm(2.0, weight=0.5, prepare=_unit_row, angular=True),
    "correlation": Norm(2.0, weight=0.5, prepare=_centred_unit_row, angular=True),
    "hellinger": Norm(2.0, outer=0.5, weight=0.5, prepare=_square_roots),
    "mahalanobis": _EUCLIDEAN,
    "kl": Divergence(_tangent_row(_entropy)),
    "itakura-saito": Divergence(_tangent_row(_burg_entropy)),
}


def minkowski(p: float) -> Norm:
    """The p-norm of the difference."""
    return Norm(p, outer=1 / p or 1.0)


@lru_cache(maxsize=64)
def stepwise(step: Function, finish: Function | None) -> Stepwise:
    """A user's functions, checked and ready to compile."""
    return Stepwise(adopted(step, "step", 3), power(1.0) if finish is None else adopted(finish, "finish", 1))


def scorer(distance: Distance, fold: Callable[[Function, Function], Function]) -> Function:
    """The function of two prepared rows that decides their distance, in float64.

    ``fold(step, merge)`` is the device's way to run a step along two rows in the order that `PARTIAL_SUMS` fixes.
    """
    if isinstance(distance, Norm):
        return _norm_scorer(distance.p, distance.outer, distance.weight, fold)
    if isinstance(distance, Divergence):
        return _divergence_scorer(fold(product_step, add))
    step, finish = distance.step, distance.finish

    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        total = float64(0)
        for f in range(len(query)):
            total = step(total, float64(query[f]), float64(reference[f]))
        return finish(total)

    return score


@cache
def _norm_scorer(p: float, outer: float, weight: float, fold: Callable[[Function, Function], Function]) -> Function:
    step = gap_step(p)
    total_of = fold(step, larger if p == math.inf else add)
    if p in (1, math.inf):
        return total_of

    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        total = total_of(query, reference)
        if 1e-280 < total < 1e280:
            return raised(weight * total, outer)
        # Powers have overflowed or vanished: measure the gaps in units of the largest.
        top, total = float64(0), float64(0)
        for f in range(len(query)):
            top = largest_gap_step(top, float64(query[f]), float64(reference[f]))
        if top == 0 or top == math.inf:
            return top
        for f in range(len(query)):
            total = step(total, (float64(query[f]) - float64(reference[f])) / top, float64(0))
        return raised(weight * total, outer) * (top if outer * p < 1.5 else top * top)

    return score


@cache
def _divergence_scorer(dot: Function) -> Function:
    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        width = len(query) // 2
        gradient, there, here = reference[width : 2 * width], query[2 * width], reference[2 * width]
        ahead, behind = dot(gradient, query[:width]), dot(gradient, reference[:width])
        divergence = (there - here) - (ahead - behind)
        # Well below zero is beyond rounding: the function is not convex, or the gradient is not its own.
        if not divergence >= -1e-6 * (1 + abs(there) + abs(here) + abs(ahead) + abs(behind)):
            return math.nan
        return max(divergence, 0.0)

    return score
