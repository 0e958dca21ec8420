"""Steps on float64 values, in which integer instructions replace conversions and comparisons. The results are the same.

Most cards issue a float64 instruction or a conversion at a 32nd of the rate of an integer one, or less.
"""

from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.extending import intrinsic

from metricknn.search.cuda.casts import float32, float64, int32, int64
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.precision.rounding import difference, larger_size, nearest_int32

_SIZE = 2**63 - 1  # all bits but the sign


@intrinsic
def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` as it is written. The compiler would move the signs of `cuda.fma` into a further instruction."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.asm(kind, "fma.rn.f64 $0, $1, $2, $3;", "=d,d,d,d", operands, side_effect=False)

    return types.float64(*[types.float64] * 3), emit


def _difference(start: Any, value: Any) -> float:
    # A float32's fields, in the places of a float64's, make 2 ** -896 of its value, even if that is subnormal or 0.
    # The product is exact, so only the difference is rounded.
    shrunk = int64(float32(value).view(int32) << 29 & ~(7 << 60)).view(float64)
    return _multiply_add(shrunk, -(2.0**896), start)


def _larger_size(top: Any, value: Any) -> float:
    return int64(max(float64(top).view(int64), float64(value).view(int64) & _SIZE)).view(float64)


def _nearest_int32(value: Any) -> int:
    return int32(float64(value + 1.5 * 2.0**52).view(int64))  # `nearest_whole` has made this sum already


if not SIMULATED:
    cuda.extending.overload(difference, target="cuda", strict=False)(
        lambda start, value: _difference if value == types.float32 else lambda start, value: start - value
    )
    cuda.extending.overload(larger_size, target="cuda", strict=False)(lambda top, value: _larger_size)
    cuda.extending.overload(nearest_int32, target="cuda", strict=False)(lambda value: _nearest_int32)
