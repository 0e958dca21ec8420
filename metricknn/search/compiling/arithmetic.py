"""Sums, products and powers that keep their operands' precision, on both devices and on SIMD lanes.

`lowering` says what the plain functions here compile to.
"""

import math
from functools import cache
from typing import Any

from metricknn.search.compiling.jit import Function, kernel_helper

_LONGEST_CHAIN = 1024


@kernel_helper
def times(a: Any, b: Any) -> Any:
    """``a * b``. In float64 it is never fused with an addition, so every device rounds it alike."""
    return a * b


def add_in_any_order(total: float, value: float) -> float:
    """``total + value``, where a loop may add in any order and so in SIMD lanes. Not for the deciding score."""
    return total + value


def max_in_any_order(top: float, value: float) -> float:
    """``max(top, value)`` for values that are not NaN, which a loop may take in SIMD lanes."""
    return max(top, value)


@kernel_helper
def nearest_whole(x: float) -> float:
    """Round an x within 2 ** 51 of zero. Unlike `round`, the result stays a float, which SIMD lanes can do."""
    return (x + 1.5 * 2.0**52) - 1.5 * 2.0**52


def real_power(x: Any, p: float) -> Any:
    """``x ** p`` in the precision of ``x``."""
    return x ** type(x)(p)


@cache
def power(p: float) -> Function:
    """``x -> x ** p`` for x >= 0: by products and a square root where those do, since they are many times faster."""
    if p == 1:
        return kernel_helper(lambda x: x)
    if p == 0.5:
        return kernel_helper(lambda x: math.sqrt(x))
    if p > _LONGEST_CHAIN or 2 * p % 1:
        return kernel_helper(lambda x: real_power(x, p))
    part = p % 1 or p % 2 or p / 2
    first, second = power(part), power(p - part)
    return kernel_helper(lambda x: times(first(x), second(x)))


@kernel_helper
def raised(x: float, exponent: float) -> float:
    """``x ** exponent`` for x >= 0, where the exponent is known only at run time and is seldom unusual."""
    if exponent == 1:
        return x
    if exponent == 0.5:
        return math.sqrt(x)
    return x * x if exponent == 2 else x**exponent
