"""Keeping an array of vectors in the processor's registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from metricknn.search.cpu.llvm import I32


@intrinsic(prefer_literal=True)
def registers(typing: Any, like: Any, count: Any) -> Any:
    """An array of ``count`` vectors. It stays in registers if only `unrolled` or very short loops index it."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        slots = cgutils.alloca_once(builder, ir.ArrayType(operands[0].type, count.literal_value))
        return builder.gep(slots, [I32(0), I32(0)])

    return types.CPointer(like)(like, count), emit


@intrinsic(prefer_literal=True)
def unrolled(typing: Any, body: Any, count: Any, arguments: Any) -> Any:
    """``body(0, *arguments)``, ``body(1, *arguments)`` and so on, written out ``count`` times.

    Whether LLVM unrolls a loop depends on the processor; a register tile that stays a loop is several times slower.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    body_signature = typing.resolve_function_type(body, (types.int64, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        values = cgutils.unpack_tuple(builder, operands[2])
        call_body = context.get_function(body, body_signature)
        for at in range(count.literal_value):
            call_body(builder, [context.get_constant(types.int64, at), *values])

    return types.void(body, count, arguments), emit
