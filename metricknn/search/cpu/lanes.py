"""A Numba type for a SIMD vector. With its operators overloaded, a scalar step compiles to SIMD unchanged.

A vector may be several registers wide; LLVM splits it to suit the processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

I32 = ir.IntType(32)


class Lanes(types.Type):
    """``count`` values of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count))


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call an LLVM intrinsic."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def elementwise(builder: Any, name: str, *operands: Any) -> Any:
    """Call ``llvm.<name>`` on vectors of floats."""
    kind = operands[0].type
    return call(builder, f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *operands)


def pick(builder: Any, first: Any, second: Any, places: Any) -> Any:
    """The lanes at ``places`` of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(places))(list(places)))


def broadcast(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, I32(0))
    return pick(builder, one, one, [0] * count)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """``count`` values of a contiguous array, from its flat ``index`` on. Nothing checks the bounds."""
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    kind = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pointer = _address(context, builder, array, *operands[:2])
        return builder.load(builder.bitcast(pointer, context.get_value_type(kind).as_pointer()), align=1)

    return kind(array, types.int64, count), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """The inverse of `load`. The lanes' bits are stored as they are."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        pointer = _address(context, builder, array, *operands[:2])
        builder.store(operands[2], builder.bitcast(pointer, operands[2].type.as_pointer()), align=1)

    return types.void(array, types.int64, values), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at a flat index, which may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, array, *operands), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.void(array, types.int64), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, count: Any) -> Any:
    """``value`` in each of ``count`` lanes."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    value, lanes = types.unliteral(value), count.literal_value
    return Lanes(value, lanes)(value, count), lambda c, builder, s, operands: broadcast(builder, operands[0], lanes)


@intrinsic
def convert(typing: Any, values: Any, dtype: Any) -> Any:
    """The lanes' values as floats of ``dtype``, which is no narrower than theirs if they are floats."""
    kind = Lanes(dtype.instance_type, values.count)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if values == kind:
            return operands[0]
        if isinstance(values.dtype, types.Float):
            return builder.fpext(operands[0], context.get_value_type(kind))
        # Integer sums fit 32 bits, whatever lanes hold them, and only those convert in one instruction.
        return builder.sitofp(builder.trunc(operands[0], ir.VectorType(I32, kind.count)), context.get_value_type(kind))

    return kind(values, dtype), emit


@intrinsic
def halves(typing: Any, values: Any) -> Any:
    """The lower and the upper half of the lanes."""
    half = values.count // 2
    kind = types.UniTuple(Lanes(values.dtype, half) if half > 1 else values.dtype, 2)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        whole = operands[0]
        if half == 1:
            return context.make_tuple(builder, kind, [builder.extract_element(whole, I32(at)) for at in (0, 1)])
        return context.make_tuple(builder, kind, [pick(builder, whole, whole, range(a, a + half)) for a in (0, half)])

    return kind(values), emit


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Any:
    """The lanes of two vectors taken in turn, as two vectors."""
    kind, count = types.UniTuple(first, 2), first.count
    places = [lane + side * count for lane in range(count) for side in (0, 1)]

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first, second = operands
        return context.make_tuple(builder, kind, [pick(builder, first, second, places[a:][:count]) for a in (0, count)])

    return kind(first, first), emit


@intrinsic
def not_above(typing: Any, values: Any, limits: Any) -> Any:
    """An integer whose bit i is set unless lane i is above its limit; so it is set for NaN."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", *operands), ir.IntType(values.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, limits), emit


@intrinsic
def bits_set(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, operands: builder.ctpop(operands[0])


@intrinsic(prefer_literal=True)
def registers(typing: Any, like: Any, count: Any) -> Any:
    """Room for ``count`` vectors. Indexed only by `unrolled`, or by loops short enough to unroll, it is registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(operands[0].type, count.literal_value))
        return builder.gep(room, [I32(0), I32(0)])

    return types.CPointer(like)(like, count), emit


@intrinsic(prefer_literal=True)
def unrolled(typing: Any, body: Any, count: Any, arguments: Any) -> Any:
    """``body(0, *arguments)``, ``body(1, *arguments)`` and so on, written out ``count`` times.

    Whether LLVM unrolls a loop depends on the processor; a register tile that stays a loop is several times slower.
    """
    if not isinstance(count, types.IntegerLiteral):
        return None
    each = typing.resolve_function_type(body, (types.int64, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        values = cgutils.unpack_tuple(builder, operands[2])
        for at in range(count.literal_value):
            context.get_function(body, each)(builder, [context.get_constant(types.int64, at), *values])

    return types.void(body, count, arguments), emit


def _define(function: Callable[..., Any], emit: Callable[..., Any], arity: int = 2) -> None:
    """Overload ``function`` for lanes of one type with the instructions of ``emit(builder, *operands)``."""

    def lowered(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return emit(builder, *operands)

    if arity == 1:
        unary = intrinsic(lambda typing, a: (a(a), lowered))
        overload(function)(lambda a: (lambda a: unary(a)) if isinstance(a, Lanes) else None)
    else:
        binary = intrinsic(lambda typing, a, b: (a(a, b), lowered))
        overload(function)(lambda a, b: (lambda a, b: binary(a, b)) if isinstance(a, Lanes) and a == b else None)


def fusable(value: Any) -> list[str]:
    """Float32 only proposes, so its products may fuse with sums. Float64 decides, so its may not."""
    return ["contract"] if value.type.element == ir.FloatType() else []


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=fusable(a)))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=fusable(a)))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(abs, lambda builder, a: elementwise(builder, "fabs", a), arity=1)
_define(math.sqrt, lambda builder, a: elementwise(builder, "sqrt", a), arity=1)
