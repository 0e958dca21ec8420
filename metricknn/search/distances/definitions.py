"""Every distance, defined once: a per-row ``prepare``, a per-coordinate ``step``, and what is done to the total."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy import float64

from metricknn.search.compiling.arithmetic import power, raised
from metricknn.search.compiling.jit import Function, adopted, kernel_helper
from metricknn.search.distances import preparing
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import Fold, add, gap_step, larger, largest_gap_step, product_step


@dataclass(frozen=True)
class Norm:
    """``(weight * sum(|a - b| ** p)) ** outer`` over prepared rows; for infinite p, the largest gap."""

    p: float
    outer: float = 1.0
    weight: float = 1.0
    prepare: Preparation | None = None
    angular: bool = False
    """Whether a prepared row of zeros is at distance 1 from everything."""


@dataclass(frozen=True)
class Divergence:
    """``f(query) - f(reference) - gradient(reference) . (query - reference)`` over rows prepared as tangents."""

    prepare: Preparation | None = None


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
    "cosine": Norm(2.0, weight=0.5, prepare=preparing.unit_rows(2.0), angular=True),
    "correlation": Norm(2.0, weight=0.5, prepare=preparing.centred_unit_rows, angular=True),
    "hellinger": Norm(2.0, outer=0.5, weight=0.5, prepare=preparing.square_roots),
    "mahalanobis": _EUCLIDEAN,
    "kl": Divergence(preparing.tangent_rows(preparing.entropy)),
    "itakura-saito": Divergence(preparing.tangent_rows(preparing.burg_entropy)),
}


def minkowski(p: float) -> Norm:
    """The p-norm of the difference."""
    return Norm(p, outer=1 / p or 1.0)


@lru_cache(maxsize=64)
def stepwise(step: Function, finish: Function | None) -> Stepwise:
    """A user's functions, checked and ready to compile."""
    return Stepwise(adopted(step, "step", 3), power(1.0) if finish is None else adopted(finish, "finish", 1))


def scorer(distance: Distance, fold: Fold) -> Function:
    """The function of two prepared rows that decides their distance, in float64."""
    if isinstance(distance, Norm):
        return _norm_scorer(distance.p, distance.outer, distance.weight, fold)
    if isinstance(distance, Divergence):
        return _divergence_scorer(fold(product_step, add))
    step = distance.step
    finish = distance.finish

    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        total = float64(0)
        for f in range(len(query)):
            total = step(total, float64(query[f]), float64(reference[f]))
        return finish(total)

    return score


@cache
def _norm_scorer(p: float, outer: float, weight: float, fold: Fold) -> Function:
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
        top = float64(0)
        for f in range(len(query)):
            top = largest_gap_step(top, float64(query[f]), float64(reference[f]))
        if top == 0 or top == math.inf:
            return top
        total = float64(0)
        for f in range(len(query)):
            total = step(total, (float64(query[f]) - float64(reference[f])) / top, float64(0))
        return raised(weight * total, outer) * (top if outer * p < 1.5 else top * top)

    return score


@cache
def _divergence_scorer(dot: Function) -> Function:
    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        width = len(query) // 2
        gradient = reference[width : 2 * width]
        query_height = query[2 * width]
        reference_height = reference[2 * width]
        query_product = dot(gradient, query[:width])
        reference_product = dot(gradient, reference[:width])
        divergence = (query_height - reference_height) - (query_product - reference_product)
        size = abs(query_height) + abs(reference_height) + abs(query_product) + abs(reference_product)
        # Well below zero is beyond rounding: the function is not convex, or the gradient is not its own.
        if not divergence >= -1e-6 * (1 + size):
            return math.nan
        return max(divergence, 0.0)

    return score
