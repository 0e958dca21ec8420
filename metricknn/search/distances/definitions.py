"""Every distance, defined once: a per-row ``prepare``, a per-coordinate ``step``, and what is done to the total."""

import math
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy import complex128, float64

from metricknn.search.compiling.arithmetic import power, raised
from metricknn.search.compiling.jit import Function, adopted, kernel_helper
from metricknn.search.distances import preparing, terms
from metricknn.search.distances.preparing import Preparation
from metricknn.search.distances.steps import Fold, Walk, add, dense_walk, gap_step, larger, product_step

RIGHT_ANGLE = 2.0**-20
"""An angular distance this close to 1 is taken from the product of the two rows."""


@dataclass(frozen=True)
class Norm:
    """``(weight * sum(|a - b| ** p)) ** outer`` over prepared rows; for infinite p, the largest gap."""

    p: float
    outer: float = 1.0
    weight: float = 1.0
    prepare: Preparation | None = None
    angular: bool = False
    """Whether it is 1 less the cosine of unit rows. A prepared row of zeros is then at distance 1 from everything."""

    def least(self, norm: Any) -> Any:
        """The least that the distance can be, before rounding, where the difference has this p-norm."""
        return norm if self.p == math.inf else self.weight**self.outer * norm ** (self.p * self.outer)


@dataclass(frozen=True)
class Product:
    """Minus the inner product, so that the largest product is the nearest."""

    prepare: None = None


@dataclass(frozen=True)
class Divergence:
    """``f(query) - f(reference) - gradient(reference) . (query - reference)`` over rows prepared as tangents."""

    prepare: Preparation | None = None


@dataclass(frozen=True)
class Stepwise:
    """``finish(total)`` after ``total = step(total, a, b)`` for each feature in order, from zero."""

    step: Function
    finish: Function
    total_type: type = float64
    """``complex128`` for a step that keeps two sums."""
    prepare: None = None


@dataclass(frozen=True)
class Bracketed(Norm):
    """A distance between ``low`` and ``high`` times a norm. The norm proposes, and ``exact`` decides."""

    exact: Stepwise = field(kw_only=True)
    low: float = 1.0
    high: float = 1.0

    def least(self, norm: Any) -> Any:
        return self.low * super().least(norm)


Distance = Norm | Product | Divergence | Stepwise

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
    "inner-product": Product(),
    "hamming": Stepwise(terms.hamming_step, terms.ratio, complex128),
    "packed-hamming": Stepwise(terms.differing_bits_step, power(1.0)),
    "jaccard": Stepwise(terms.jaccard_step, terms.ratio, complex128),
    "canberra": Stepwise(terms.canberra_step, power(1.0)),
    "bray-curtis": Stepwise(terms.bray_curtis_step, terms.ratio, complex128),
    # Term by term, its square lies between log 2 and 1 times the squared Hellinger distance.
    "jensen-shannon": Bracketed(
        2.0,
        outer=0.5,
        weight=0.5,
        prepare=preparing.roots_of_shares,
        exact=Stepwise(terms.jensen_shannon_step, power(0.5)),
        low=math.sqrt(math.log(2)),
    ),
    # An arc is no shorter than its chord, and at most pi / 2 times as long.
    "haversine": Bracketed(
        2.0,
        outer=0.5,
        prepare=preparing.points_on_sphere,
        exact=Stepwise(terms.chords_step, terms.angle, complex128),
        high=math.pi / 2,
    ),
}


def minkowski(p: float) -> Norm:
    """The p-norm of the difference."""
    return Norm(p, outer=1 / p or 1.0)


@lru_cache(maxsize=64)
def stepwise(step: Function, finish: Function | None) -> Stepwise:
    """A user's functions, checked and ready to compile."""
    return Stepwise(adopted(step, "step", 3), power(1.0) if finish is None else adopted(finish, "finish", 1))


@cache
def scorer(distance: Distance, fold: Fold, walk: Walk = dense_walk) -> Function:
    """The function of two prepared rows that decides their distance, in float64."""
    dot = fold(product_step, add)
    match distance:
        case Stepwise(step, finish, total_type) | Bracketed(exact=Stepwise(step, finish, total_type)):
            run = walk(step)
            return kernel_helper(lambda query, reference: finish(run(total_type(0), query, reference)))
        case Divergence():
            return _divergence_scorer(dot)
        case Product():
            return _product_scorer(dot)
    norm = _norm_scorer(distance, fold, walk)
    return _angular_scorer(norm, dot) if distance.angular else norm


def _norm_scorer(norm: Norm, fold: Fold, walk: Walk) -> Function:
    total_of = fold(gap_step(norm.p), larger if norm.p == math.inf else add)
    if norm.p in (1, math.inf):
        return total_of
    outer, weight = norm.outer, norm.weight
    score_in_units = extreme_scorer(norm, walk)

    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        total = total_of(query, reference)
        return raised(weight * total, outer) if 1e-280 < total < 1e280 else score_in_units(query, reference)

    return score


@cache
def extreme_scorer(norm: Norm, walk: Walk) -> Function:
    """The score of a pair whose powers overflow or vanish. It measures the gaps in units of the largest."""
    p, outer, weight = norm.p, norm.outer, norm.weight
    step = gap_step(p)

    @kernel_helper
    def step_in_units(state: tuple[float, float], a: float, b: float) -> tuple[float, float]:
        total, unit = state
        return step(total, (a - b) / unit, 0.0), unit

    largest_gap = walk(gap_step(math.inf))
    total_in_units = walk(step_in_units)

    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        top = largest_gap(0.0, query, reference)
        if top == 0 or top == math.inf:
            return top
        total, _ = total_in_units((0.0, top), query, reference)
        return raised(weight * total, outer) * (top if outer * p < 1.5 else top * top)

    return score


def _angular_scorer(half_squared_gap: Function, dot: Function) -> Function:
    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        distance = half_squared_gap(query, reference)
        # The gap is accurate for close rows. At right angles the product is: rows with no feature in common tie at 1.
        if abs(distance - 1) < RIGHT_ANGLE:
            return 1 - dot(query, reference)
        # A row of zeros is half as far from a unit row, and no distance from its like.
        may_be_blank = distance == 0 or abs(distance - 0.5) < RIGHT_ANGLE
        if may_be_blank and (dot(query, query) == 0 or dot(reference, reference) == 0):
            return 1.0
        return min(distance, 2.0)

    return score


def _product_scorer(dot: Function) -> Function:
    @kernel_helper
    def score(query: np.ndarray, reference: np.ndarray) -> float:
        product = dot(query, reference)
        return 0.0 - product if abs(product) < math.inf else math.nan

    return score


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


def undefined_distance(distance: Distance) -> ValueError:
    """The error for a deciding score that came out as NaN."""
    if isinstance(distance, Divergence):
        return ValueError(
            "a divergence came out negative or NaN: f must be convex and gradient its gradient, "
            "and the features must be within float64's range"
        )
    if isinstance(distance, Product):
        return ValueError("an inner product is beyond float64's range; scale the features down or normalise them")
    return ValueError(
        "the distance of some pair is NaN; scale down features near float64's limit, "
        "and check a step and finish of your own for 0 / 0 and the like"
    )
