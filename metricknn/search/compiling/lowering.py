"""What the plain functions of `arithmetic` compile to. `jit` loads this along with Numba."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from metricknn.search.compiling.arithmetic import add_in_any_order, max_in_any_order, real_power

_BINARY = types.float64(types.float64, types.float64)


def _cpu_flags(builder: Any, *flags: str) -> list[str]:
    return [] if "nvptx" in builder.module.triple else list(flags)


@intrinsic
def _reorderable_sum(typing: Any, a: Any, b: Any) -> Any:
    return _BINARY, lambda context, builder, signature, pair: builder.fadd(*pair, flags=_cpu_flags(builder, "reassoc"))


@intrinsic
def _reorderable_max(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        flags = _cpu_flags(builder, "nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *pair, flags=flags), *pair, flags=flags)

    return _BINARY, emit


overload(add_in_any_order)(lambda total, value: lambda total, value: _reorderable_sum(total, value))
overload(max_in_any_order)(lambda top, value: lambda top, value: _reorderable_max(top, value))


@overload(real_power, strict=False)
def _real_power(x: Any, p: Any) -> Any:
    precision = x
    return (lambda x, p: math.pow(x, precision(p))) if isinstance(x, types.Float) else None
