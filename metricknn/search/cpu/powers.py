"""The LLVM code of fractional powers of SIMD lanes: the C library's in float64, and two short series in float32."""

import math
from typing import Any

from llvmlite import ir

from metricknn.search.cpu.llvm import I32, elementwise, fusable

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


def power(builder: Any, x: Any, p: Any) -> Any:
    """``x ** p`` for x >= 0. In float32 it is ``2 ** (p * log2(x))``, and 0 for a subnormal x."""
    floats = x.type
    if floats.element == ir.DoubleType():
        return elementwise(builder, "pow", x, p)
    ints = ir.VectorType(I32, floats.count)

    # For x = m * 2 ** e, with m within a factor sqrt(2) of 1, log2(x) is e plus a series in (m - 1) / (m + 1).
    bits = builder.bitcast(x, ints)
    e = builder.ashr(builder.sub(bits, ints(_SQRT_HALF_BITS)), ints(_FRACTION_BITS))
    m = builder.bitcast(builder.sub(bits, builder.shl(e, ints(_FRACTION_BITS))), floats)
    t = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)))
    series = _series(builder, builder.fmul(t, t), _LOG2_SERIES)
    y = builder.fmul(p, builder.fadd(builder.sitofp(e, floats), builder.fmul(t, series)))

    # 2 ** y is no less than 2 ** -126, and infinite from y = 127.5 on.
    y = elementwise(builder, "maxnum", y, floats(-126.0))
    y = elementwise(builder, "minnum", y, floats(128.0))
    whole = elementwise(builder, "rint", y)
    biased = builder.add(builder.fptosi(whole, ints), ints(_EXPONENT_BIAS))
    scale = builder.bitcast(builder.shl(biased, ints(_FRACTION_BITS)), floats)
    result = builder.fmul(scale, _series(builder, builder.fsub(y, whole), _EXP2_SERIES))
    return builder.select(builder.fcmp_ordered("<", x, floats(2.0**-126)), floats(0.0), result)
