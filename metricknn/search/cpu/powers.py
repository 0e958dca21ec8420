"""Fractional powers of SIMD lanes: the C library's in float64, and two short series in float32."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from metricknn.search.compiling.arithmetic import real_power
from metricknn.search.cpu.lanes import I32, Lanes, broadcast, elementwise, fusable

_SQRT_HALF_BITS = 0x3F3504F3
_LOG2_SERIES = [2 / math.log(2) / (2 * n + 1) for n in range(4)]
_EXP2_SERIES = [math.log(2) ** n / math.factorial(n) for n in range(7)]


def _series(builder: Any, x: Any, coefficients: list[float]) -> Any:
    total = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = builder.fadd(builder.fmul(total, x, flags=fusable(x)), x.type(coefficient), flags=fusable(x))
    return total


def _log2(builder: Any, x: Any) -> Any:
    """For normal x = m * 2 ** e with m within a factor sqrt(2) of 1: e plus a series in (m - 1) / (m + 1)."""
    floats, ints = x.type, ir.VectorType(I32, x.type.count)
    bits = builder.bitcast(x, ints)
    exponent = builder.ashr(builder.sub(bits, ints(_SQRT_HALF_BITS)), ints(23))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, ints(23))), floats)
    t = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)))
    fraction = builder.fmul(t, _series(builder, builder.fmul(t, t), _LOG2_SERIES))
    return builder.fadd(builder.sitofp(exponent, floats), fraction)


def _exp2(builder: Any, y: Any) -> Any:
    """2 ** y, no less than 2 ** -126, and infinite from y = 127.5 on."""
    floats, ints = y.type, ir.VectorType(I32, y.type.count)
    y = builder.select(builder.fcmp_ordered(">", y, floats(-126.0)), y, floats(-126.0))
    y = builder.select(builder.fcmp_ordered("<", y, floats(128.0)), y, floats(128.0))
    whole = elementwise(builder, "rint", y)
    scale = builder.bitcast(builder.shl(builder.add(builder.fptosi(whole, ints), ints(127)), ints(23)), floats)
    return builder.fmul(scale, _series(builder, builder.fsub(y, whole), _EXP2_SERIES))


@intrinsic
def _power(typing: Any, x: Any, p: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        base, exponent = operands[0], broadcast(builder, operands[1], x.count)
        if x.dtype == types.float64:
            return elementwise(builder, "pow", base, exponent)
        result = _exp2(builder, builder.fmul(exponent, _log2(builder, base)))
        return builder.select(builder.fcmp_ordered("<", base, base.type(2.0**-126)), base.type(0.0), result)

    return x(x, x.dtype), emit


@overload(real_power, strict=False)
def _lanes_power(x: Any, p: Any) -> Any:
    return (lambda x, p: _power(x, p)) if isinstance(x, Lanes) else None
