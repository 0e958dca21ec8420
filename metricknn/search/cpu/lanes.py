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

from metricknn.search.cpu.llvm import I32, broadcast, call, elementwise, fusable, lowering, pick


class Lanes(types.Type):
    """``count`` values of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    return builder.gep(fields.data, [index])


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
    """Write the lanes' bits, as they are, to a contiguous array from its flat ``index`` on."""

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
    kind = Lanes(types.unliteral(value), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return broadcast(builder, operands[0], kind.count)

    return kind(kind.dtype, count), emit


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
        narrowed = builder.trunc(operands[0], ir.VectorType(I32, kind.count))
        return builder.sitofp(narrowed, context.get_value_type(kind))

    return kind(values, dtype), emit


@intrinsic
def halves(typing: Any, values: Any) -> Any:
    """The lower and the upper half of the lanes."""
    half = values.count // 2
    kind = types.UniTuple(Lanes(values.dtype, half) if half > 1 else values.dtype, 2)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        whole = operands[0]
        if half == 1:
            parts = [builder.extract_element(whole, I32(at)) for at in (0, 1)]
        else:
            parts = [pick(builder, whole, whole, range(start, start + half)) for start in (0, half)]
        return context.make_tuple(builder, kind, parts)

    return kind(values), emit


@intrinsic
def lane_sum(typing: Any, values: Any) -> Any:
    """The sum of the lanes' floats, added by halves."""

    def emit(builder: Any, lanes: Any) -> Any:
        while half := lanes.type.count // 2:
            lower = pick(builder, lanes, lanes, range(half))
            lanes = builder.fadd(lower, pick(builder, lanes, lanes, range(half, 2 * half)))
        return builder.extract_element(lanes, I32(0))

    return values.dtype(values), lowering(emit)


@intrinsic
def interleave(typing: Any, first: Any, second: Any) -> Any:
    """The lanes of two vectors taken in turn, as two vectors."""
    kind = types.UniTuple(first, 2)
    count = first.count
    places = [lane + side * count for lane in range(count) for side in (0, 1)]

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        first, second = operands
        earlier = pick(builder, first, second, places[:count])
        later = pick(builder, first, second, places[count:])
        return context.make_tuple(builder, kind, [earlier, later])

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
    """How many of an integer's bits are 1."""
    return types.int64(types.int64), lowering(lambda builder, bits: builder.ctpop(bits))


def _define_unary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Overload ``function`` for lanes with the instructions of ``emit(builder, a)``."""

    @intrinsic
    def instruction(typing: Any, a: Any) -> Any:
        return a(a), lowering(emit)

    @overload(function, strict=False)
    def for_lanes(a: Any) -> Any:
        if not isinstance(a, Lanes):
            return None
        return lambda a: instruction(a)


def _define_binary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Overload ``function`` for lanes of one type with the instructions of ``emit(builder, a, b)``."""

    @intrinsic
    def instruction(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), lowering(emit)

    @overload(function, strict=False)
    def for_lanes(a: Any, b: Any) -> Any:
        if not isinstance(a, Lanes) or a != b:
            return None
        return lambda a, b: instruction(a, b)


_define_binary(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=fusable(a)))
_define_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_define_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=fusable(a)))
_define_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define_binary(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define_binary(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define_unary(abs, lambda builder, a: elementwise(builder, "fabs", a))
_define_unary(math.sqrt, lambda builder, a: elementwise(builder, "sqrt", a))
