"""Small pieces of LLVM code on vectors, from which the intrinsics of this folder are built."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I32 = ir.IntType(32)


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call an LLVM intrinsic."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def elementwise(builder: Any, name: str, *operands: Any) -> Any:
    """Call ``llvm.<name>`` on vectors of one type."""
    kind = operands[0].type
    return call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *operands)


def pick(builder: Any, vector: Any, places: Sequence[int]) -> Any:
    """A vector of the lanes at ``places``."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(places))(list(places)))


def fusable(value: Any) -> list[str]:
    """Float32 only proposes, so its products may fuse with sums. Float64 decides, so its may not."""
    return ["contract"] if value.type.element == ir.FloatType() else []


def lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """``emit(builder, *operands)`` in the form that Numba asks of an intrinsic."""
    return lambda context, builder, signature, operands: emit(builder, *operands)
