"""Sums, products and powers that keep their operands' precision, on both devices and on SIMD lanes."""

import math
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from metricknn.search.compiling.jit import Function, compile_as, kernel_helper

_LONGEST_CHAIN = 1024
_BINARY = types.float64(types.float64, types.float64)


def is_cuda(builder: Any) -> bool:
    return "nvptx" in builder.module.triple


def times(a: Any, b: Any) -> Any:
    """``a * b``. In float64 it is never fused with an addition, so every device rounds it alike."""
    return a * b


@intrinsic
def _unfused(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not is_cuda(builder):
            return builder.fmul(*operands)
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.mul.rn.d"), operands)

    return _BINARY, emit


@overload(times, strict=False)
def _times(a: Any, b: Any) -> Any:
    return (lambda a, b: _unfused(a, b)) if a == b == types.float64 else (lambda a, b: a * b)


def add_in_any_order(total: float, value: float) -> float:
    """``total + value``, where a loop may add in any order and so in SIMD lanes. Not for the deciding score."""
    return total + value


def max_in_any_order(top: float, value: float) -> float:
    """``max(top, value)`` for values that are not NaN, which a loop may take in SIMD lanes."""
    return max(top, value)


def _cpu_flags(builder: Any, *flags: str) -> list[str]:
    return [] if is_cuda(builder) else list(flags)


@intrinsic
def _reorderable_sum(typing: Any, a: Any, b: Any) -> Any:
    return _BINARY, lambda context, builder, signature, pair: builder.fadd(*pair, flags=_cpu_flags(builder, "reassoc"))


@intrinsic
def _reorderable_max(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        flags = _cpu_flags(builder, "nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *pair, flags=flags), *pair, flags=flags)

    return _BINARY, emit


compile_as(add_in_any_order, _reorderable_sum)
compile_as(max_in_any_order, _reorderable_max)


@kernel_helper
def nearest_whole(x: float) -> float:
    """Round an x within 2 ** 51 of zero. Unlike `round`, the result stays a float, which SIMD lanes can do."""
    return (x + 1.5 * 2.0**52) - 1.5 * 2.0**52


def real_power(x: Any, p: float) -> Any:
    """``x ** p`` in the precision of ``x``."""
    return x ** type(x)(p)


@overload(real_power, strict=False)
def _real_power(x: Any, p: Any) -> Any:
    precision = x
    return (lambda x, p: math.pow(x, precision(p))) if isinstance(x, types.Float) else None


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
