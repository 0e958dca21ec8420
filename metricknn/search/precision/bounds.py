"""What a low-precision total proves about the deciding distance. docs/exactness.md derives each term."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from metricknn.search.compiling.arithmetic import raised
from metricknn.search.compiling.jit import kernel_helper

RADIUS, NOISE, LENGTH, BLANK = range(4)
"""Columns of a row's errors: how far rounding moved it; its share of the total's absolute error; its length; and 1 if
it is at distance 1 from everything. A bound never tightens as one of them grows. Two rows with neither radius nor
noise are whole numbers, and their total is exact."""

TOLERANCE = 9e-4
"""The widest interval, relative to its lower end, whose middle may stand for a distance beyond ``exact_ranks``."""

SLACK = 2.0**-30  # all float64 rounding, here and in the deciding score, for up to 2**22 features
TINY = 1e-300  # float64 underflow
_HUGE = 2.0**127  # a total that overflowed float32 was at least this


class Conversion(NamedTuple):
    """How a kernel's totals become distances: ``factor * (unit * total ** root) ** exponent``, give or take."""

    relative: float
    """The total's relative rounding error."""
    root: float = 1.0
    """``total ** root`` obeys the triangle inequality."""
    unit: float = 1.0
    exponent: float = 1.0
    factor: float = 1.0
    high_ratio: float = 1.0
    """How many times larger the true norm may be than the one that the kernel measures."""
    crossed: float = 0.0
    """1 where there is no triangle inequality: a radius then counts times the other row's length."""
    floor: float = 0.0
    """The least that a distance can be."""
    cap: float = math.inf
    """The most that a distance can be."""


@kernel_helper
def _pair_errors(query: np.ndarray, reference: np.ndarray, conversion: Conversion) -> tuple[float, float]:
    noise = query[NOISE] + reference[NOISE]
    if conversion.crossed:
        return 0.0, noise + query[RADIUS] * reference[LENGTH] + query[LENGTH] * reference[RADIUS]
    return query[RADIUS] + reference[RADIUS], noise


@kernel_helper
def interval(total: float, query: np.ndarray, reference: np.ndarray, conversion: Conversion) -> tuple[float, float]:
    """Bounds on a pair's deciding distance, from its total and both rows' errors. Equal bounds are the distance."""
    if query[BLANK] + reference[BLANK]:
        return 1.0, 1.0
    floor = conversion.floor
    if math.isnan(total):
        return floor, conversion.cap
    if total <= -_HUGE:
        return floor, -_HUGE / 2
    radius, noise = _pair_errors(query, reference, conversion)
    if radius + noise == 0:
        return total * conversion.unit, total * conversion.unit

    low = min(total, _HUGE)
    low = max(low - abs(low) * conversion.relative - noise, floor)
    low = raised(low, conversion.root)
    low = max(low - abs(low) * SLACK - radius, floor) * conversion.unit
    lower = max(conversion.factor * raised(low, conversion.exponent) - TINY, floor)

    high = max(total + abs(total) * conversion.relative + noise, floor)
    high = raised(high, conversion.root)
    high = (high + abs(high) * SLACK + radius) * conversion.high_ratio * conversion.unit
    upper = conversion.factor * raised(high, conversion.exponent) + TINY
    return lower, min(upper, conversion.cap)


@kernel_helper
def limit(ceiling: float, query: np.ndarray, worst: np.ndarray, conversion: Conversion) -> float32:
    """The bar: a total above which the distance exceeds ``ceiling``, for any reference with errors up to ``worst``."""
    radius, noise = _pair_errors(query, worst, conversion)
    norm = raised((ceiling + 2 * TINY) / conversion.factor, 1 / conversion.exponent)
    norm = norm / conversion.unit + radius
    total = raised(norm + abs(norm) * 4 * SLACK, 1 / conversion.root) + noise
    relative = conversion.relative / (1 - conversion.relative) + 2.0**-22
    total += abs(total) * relative + 2.0**-126
    return float32(max(total, -_HUGE) if total < _HUGE else math.inf)


@kernel_helper
def strict_limit(ceiling: float, query: np.ndarray, worst: np.ndarray, conversion: Conversion) -> float32:
    """A bar that also rules out a distance equal to the ceiling, where totals are exact. Elsewhere it is `limit`."""
    if query[BLANK] and ceiling <= 1:
        return float32(-math.inf)
    radius, noise = _pair_errors(query, worst, conversion)
    if radius + noise == 0:
        return float32(np.ceil(ceiling / conversion.unit) - 1)
    return limit(ceiling, query, worst, conversion)


@kernel_helper
def is_likeliest(lower: float, upper: float, exact_ceiling: float) -> bool:
    """Whether a candidate is among those that set the ceiling of the exact ranks, and has no score yet."""
    return lower < upper <= exact_ceiling


@kernel_helper
def in_doubt(lower: float, upper: float, exact_ceiling: float, later_ranks: bool) -> bool:
    """Whether a candidate must be scored: it may hold an exact rank, or its interval is too wide for a later one."""
    is_too_wide = later_ranks and upper - lower > TOLERANCE * abs(lower)
    return lower < upper and (lower <= exact_ceiling or is_too_wide)


@kernel_helper
def estimate(lower: float, upper: float) -> float:
    """The distance reported for an interval."""
    return lower if lower == upper or upper == math.inf else lower + (upper - lower) / 2
