"""Fractional powers of SIMD lanes: the C library's in float64, and two short series in float32."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from metricknn.search.compiling.arithmetic import real_power
from metricknn.search.cpu.lanes import Lanes
from metricknn.search.cpu.llvm import I32, broadcast, elementwise, fusable

_FRACTION_BITS = 23
_EXPONENT_BIAS = 127
_SQRT_HALF_BITS = 0x3F3504F3
_LOG2_SERIES = [2 / math.log(2) / (2 * n + 1) for n in range(4)]
_EXP2_SERIES = [math.log(2) ** n / math.factorial(n) for n in range(7)]


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        product = builder.fmul(total, x, flags=fusable(x))
        total = builder.fadd(product, x.type(coefficient), flags=fusable(x))
    return total


def _log2(builder: Any, x: Any) -> Any:
    """log2 of a normal x = m * 2 ** e, with m within a factor sqrt(2) of 1: e plus a series in (m - 1) / (m + 1)."""
    floats = x.type
    ints = ir.VectorType(I32, floats.count)
    bits = builder.bitcast(x, ints)
    e = builder.ashr(builder.sub(bits, ints(_SQRT_HALF_BITS)), ints(_FRACTION_BITS))
    m_bits = builder.sub(bits, builder.shl(e, ints(_FRACTION_BITS)))
    m = builder.bitcast(m_bits, floats)
    t = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)))
    series = _series(builder, builder.fmul(t, t), _LOG2_SERIES)
    return builder.fadd(builder.sitofp(e, floats), builder.fmul(t, series))


def _exp2(builder: Any, y: Any) -> Any:
    """2 ** y, no less than 2 ** -126, and infinite from y = 127.5 on."""
    floats = y.type
    ints = ir.VectorType(I32, floats.count)
    y = builder.select(builder.fcmp_ordered(">", y, floats(-126.0)), y, floats(-126.0))
    y = builder.select(builder.fcmp_ordered("<", y, floats(128.0)), y, floats(128.0))
    whole = elementwise(builder, "rint", y)
    biased = builder.add(builder.fptosi(whole, ints), ints(_EXPONENT_BIAS))
    scale = builder.bitcast(builder.shl(biased, ints(_FRACTION_BITS)), floats)
    return builder.fmul(scale, _series(builder, builder.fsub(y, whole), _EXP2_SERIES))


@intrinsic
def _power(typing: Any, x: Any, p: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        base = operands[0]
        exponent = broadcast(builder, operands[1], x.count)
        if x.dtype == types.float64:
            return elementwise(builder, "pow", base, exponent)
        result = _exp2(builder, builder.fmul(exponent, _log2(builder, base)))
        is_subnormal = builder.fcmp_ordered("<", base, base.type(2.0**-126))
        return builder.select(is_subnormal, base.type(0.0), result)

    return x(x, x.dtype), emit


@overload(real_power, strict=False)
def _lanes_power(x: Any, p: Any) -> Any:
    if not isinstance(x, Lanes):
        return None
    return lambda x, p: _power(x, p)
