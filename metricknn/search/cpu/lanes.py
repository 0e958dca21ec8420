"""A Numba type for a SIMD vector. With its operators overloaded, a scalar step compiles to SIMD unchanged.

A vector may be several registers wide; LLVM splits it to suit the processor. A number that meets a vector is cast to
its dtype, and stands in every lane.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, overload, register_model

from metricknn.search.compiling.arithmetic import real_power
from metricknn.search.compiling.jit import Function
from metricknn.search.cpu.llvm import I32, call, elementwise, fusable, lowering, pick
from metricknn.search.cpu.powers import power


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


@lower_cast(types.Number, Lanes)
def _broadcast(context: Any, builder: Any, source: Any, kind: Lanes, value: Any) -> Any:
    empty = context.get_value_type(kind)(ir.Undefined)
    first_lane = builder.insert_element(empty, context.cast(builder, value, source, kind.dtype), I32(0))
    return pick(builder, first_lane, [0] * kind.count)


def operation(emit: Function, function: Function | None = None) -> Function:
    """Let kernels call ``function`` on lanes, or else ``emit`` itself. ``emit(builder, *lanes)`` writes its code."""
    function = function or emit

    class AllOfOneKind(AbstractTemplate):
        key = function

        def generic(self, operands: tuple, keywords: dict) -> Any:
            kind = next((kind for kind in operands if isinstance(kind, Lanes)), None)
            return kind and kind(*[kind] * len(operands))

    infer_global(function, types.Function(AllOfOneKind))
    lower_builtin(function, types.VarArg(Lanes))(lowering(emit))
    return function


operation(lambda builder, a, b: builder.fadd(a, b, flags=fusable(a)), operator.add)
operation(lambda builder, a, b: builder.fsub(a, b), operator.sub)
operation(lambda builder, a, b: builder.fmul(a, b, flags=fusable(a)), operator.mul)
operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), max)
operation(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), min)
operation(lambda builder, a: elementwise(builder, "fabs", a), abs)
operation(lambda builder, a: elementwise(builder, "sqrt", a), math.sqrt)
operation(power, real_power)


def _at_address(emit: Function) -> Function:
    """The `lowering` of ``emit(builder, address, *others)``, whose first operands are an array and a flat index."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        array, index, *others = operands
        fields = context.make_array(signature.args[0])(context, builder, array)
        return emit(builder, builder.gep(fields.data, [index]), *others)

    return lower


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """``count`` values of a contiguous array, from its flat ``index`` on. Nothing checks the bounds."""
    if array.layout != "C":
        return None
    kind = Lanes(array.dtype, count.literal_value)

    def emit(builder: Any, address: Any, _: Any) -> Any:
        vector = ir.VectorType(address.type.pointee, kind.count)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)

    return kind(array, types.int64, count), _at_address(emit)


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Write the lanes' bits, as they are, to a contiguous array from its flat ``index`` on."""

    def emit(builder: Any, address: Any, lanes: Any) -> None:
        builder.store(lanes, builder.bitcast(address, lanes.type.as_pointer()), align=1)

    return types.void(array, types.int64, values), _at_address(emit)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at a flat index, which may lie outside the array."""

    def emit(builder: Any, address: Any) -> None:
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))

    return types.void(array, types.int64), _at_address(emit)


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, count: Any) -> Any:
    """``value`` in each of ``count`` lanes."""
    kind = Lanes(types.unliteral(value), count.literal_value)
    return kind(kind, count), lowering(lambda builder, lanes, count: lanes)


@intrinsic
def convert(typing: Any, values: Any, dtype: Any) -> Any:
    """The lanes' values as floats of ``dtype``, which is no narrower than theirs if they are floats."""
    kind = Lanes(dtype.instance_type, values.count)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        floats = context.get_value_type(kind)
        if isinstance(values.dtype, types.Float):
            return builder.fpext(operands[0], floats)
        # Integer sums fit 32 bits, whatever lanes hold them, and only those convert in one instruction.
        return builder.sitofp(builder.trunc(operands[0], ir.VectorType(I32, kind.count)), floats)

    return kind(values, dtype), emit


@intrinsic
def _halves(typing: Any, values: Any) -> Any:
    """The lower and the upper half of the lanes. Those of two lanes are numbers."""
    half = values.count // 2

    def emit(builder: Any, lanes: Any) -> Any:
        if half == 1:
            parts = [builder.extract_element(lanes, I32(at)) for at in (0, 1)]
        else:
            parts = [pick(builder, lanes, range(start, start + half)) for start in (0, half)]
        return cgutils.pack_array(builder, parts)

    return types.UniTuple(Lanes(values.dtype, half) if half > 1 else values.dtype, 2)(values), lowering(emit)


def by_halves(merge: Function, values: Any) -> Any:
    """All lanes merged into one number: the upper half into the lower, again and again."""


@overload(by_halves, strict=False)
def _by_halves(merge: Any, values: Any) -> Any:
    if isinstance(values, Lanes):
        return lambda merge, values: by_halves(merge, merge(*_halves(values)))
    return lambda merge, values: values


@intrinsic
def not_above(typing: Any, values: Any, limits: Any) -> Any:
    """An integer whose bit i is set unless lane i is above its limit; so it is set for NaN."""

    def emit(builder: Any, lanes: Any, limits: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("<=", lanes, limits), ir.IntType(values.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, values), lowering(emit)


@intrinsic
def bits_set(typing: Any, bits: Any) -> Any:
    """How many of an integer's bits are 1."""
    return types.int64(types.int64), lowering(ir.IRBuilder.ctpop)


@intrinsic(prefer_literal=True)
def registers(typing: Any, like: Any, count: Any) -> Any:
    """An array of ``count`` vectors. It stays in registers if only `unrolled` or very short loops index it."""

    def emit(builder: Any, vector: Any, _: Any) -> Any:
        return cgutils.alloca_once(builder, vector.type, count.literal_value)

    return types.CPointer(like)(like, count), lowering(emit)


@intrinsic(prefer_literal=True)
def unrolled(typing: Any, body: Any, count: Any, arguments: Any) -> Any:
    """``body(0, *arguments)``, ``body(1, *arguments)`` and so on, written out ``count`` times.

    Whether LLVM unrolls a loop depends on the processor; a register tile that stays a loop is several times slower.
    """
    body_signature = typing.resolve_function_type(body, (types.int64, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        values = cgutils.unpack_tuple(builder, operands[2])
        call_body = context.get_function(body, body_signature)
        for at in range(count.literal_value):
            call_body(builder, [context.get_constant(types.int64, at), *values])

    return types.void(body, count, arguments), emit
