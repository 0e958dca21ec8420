"""What kernels need and `numba.cuda` lacks: some PTX instructions, wide loads and stores, and two kinds of loop."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import lower_builtin
from numba.extending import intrinsic

from metricknn.search.compiling.jit import kernel_helper

# Kernels call these as conversions, whose results stand wherever a Python number does.
float32: Any = np.float32
float64: Any = np.float64
int32: Any = np.int32
int64: Any = np.int64
uint32: Any = np.uint32
uint64: Any = np.uint64

_WORD = types.int32
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_REGISTERS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}
_STRIDES = types.RangeType(types.uint32)  # Numba's own `range` never has this type, so its loop is ours to define


def instruction(text: str, results: list, operands: list, *, has_effect: bool = False) -> Any:
    """PTX as a function for kernels. ``text`` numbers its results and then its operands, which have these types."""
    result = types.Tuple(results) if len(results) > 1 else results[0]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        inputs = [context.get_value_type(kind) for kind in operands]
        outputs = [context.get_value_type(kind) for kind in results]
        constraints = [f"={_REGISTERS[str(kind)]}" for kind in outputs] + [_REGISTERS[str(kind)] for kind in inputs]
        if has_effect:
            constraints.append("~{memory}")
        kind = ir.FunctionType(ir.LiteralStructType(outputs) if len(results) > 1 else outputs[0], inputs)
        made = builder.asm(kind, text, ",".join(constraints), cgutils.unpack_tuple(builder, *arguments), has_effect)
        return cgutils.pack_array(builder, cgutils.unpack_tuple(builder, made)) if len(results) > 1 else made

    def typed(typing: Any, *given: Any) -> Any:
        return result(types.Tuple(operands)), emit

    typed.__qualname__ = text  # a helper that closes over it is cached under this name
    return intrinsic(typed)


count_bits = instruction("popc.b32 $0, $1;", [_WORD], [_WORD])
"""The set bits among the lowest 32."""
highest_bit = instruction("bfind.u32 $0, $1;", [_WORD], [_WORD])
"""The place of the highest set bit among the lowest 32, or -1."""
gap_above = instruction("sub.u32 $0, $1, $2;", [types.uint32], [_WORD] * 2)
"""``word - low`` as an unsigned word, so that a word below ``low`` gives a large one."""
shifted_down = instruction("shr.u32 $0, $1, $2;", [types.uint32], [_WORD] * 2)
"""``word >> bits`` of an unsigned word, which Numba would widen to 64 bits first."""
byte_products_step = instruction("dp4a.s32.s32 $0, $2, $3, $1;", [_WORD], [_WORD] * 3)
"""A total plus the products of two words' signed bytes (sm_61)."""
byte_gaps_step = instruction("vabsdiff4.u32.u32.u32.add $0, $2, $3, $1;", [_WORD], [_WORD] * 3)
"""A total plus the gaps between two words' unsigned bytes."""
byte_gaps_step_sm120 = instruction(
    "{ .reg .b32 gaps; vabsdiff4.u32.u32.u32 gaps, $2, $3, $2; dp4a.u32.u32 $0, gaps, 0x01010101, $1; }",
    [_WORD],
    [_WORD] * 3,
)
"""`byte_gaps_step` where no one instruction does it. The compiler's own expansion takes five, and this four."""
load_matrices = instruction(
    "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0,$1,$2,$3}, [$4];", [_WORD] * 4, [_WORD], has_effect=True
)
"""A warp's load of four blocks of 8 rows by 16 bytes (sm_75).

Lane ``8 * b + r`` gives the `shared_address` of row r of block b. Lane ``4 * g + t`` gets word t of each block's row g.
"""
start_copy = instruction("cp.async.cg.shared.global [$1], [$2], 16;", [_WORD], [_WORD, types.int64], has_effect=True)
"""Start to copy 16 bytes to a `shared_address` from a global one, past the registers (sm_80)."""
finish_copies = instruction("cp.async.wait_all;", [_WORD], [], has_effect=True)
"""Wait for the copies that this thread has started."""

_mma_16_rows = instruction(
    "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13};",
    [_WORD] * 4,
    [_WORD] * 10,
    has_effect=True,
)
_mma_8_rows = instruction(
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {$0,$1}, {$2}, {$3}, {$4,$5};",
    [_WORD] * 2,
    [_WORD] * 4,
    has_effect=True,
)


@kernel_helper
def mma_sm80(sums: tuple, a: tuple, b: tuple) -> tuple:
    """A warp's product of 16 by 32 and 32 by 8 signed bytes on the tensor cores, added exactly to int32 sums.

    Lane ``4 * g + t`` holds, as words of four bytes: in ``a``, rows g, g + 8, g, g + 8 at features 4t, 4t, 16 + 4t,
    16 + 4t; in ``b``, column g at features 4t and 16 + 4t; and in ``sums``, columns 2t and 2t + 1 of rows g and g + 8.
    """
    return _mma_16_rows(*a, *b, *sums)


@kernel_helper
def mma_sm75(sums: tuple, a: tuple, b: tuple) -> tuple:
    """`mma_sm80`'s product for sm_75, from four products of 8 by 16 and 16 by 8 bytes."""
    upper = _mma_8_rows(a[0], b[0], *sums[:2])
    lower = _mma_8_rows(a[1], b[0], *sums[2:])
    return _mma_8_rows(a[2], b[1], *upper) + _mma_8_rows(a[3], b[1], *lower)


def _vector_at(context: Any, builder: Any, signature: Any, operands: Any, count: int) -> tuple[Any, int]:
    """A pointer to ``count`` elements at an intrinsic's first two operands, an array and index; and its alignment."""
    array = signature.args[0]
    data = context.make_array(array)(context, builder, operands[0]).data
    size = array.dtype.bitwidth // 8
    # Counted in bytes, an index such as ``2 * i`` takes one multiplication and not two.
    offset = builder.mul(operands[1], _I64(size), flags=["nsw"])
    first = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])
    return builder.bitcast(first, ir.VectorType(data.type.pointee, count).as_pointer()), min(count * size, 16)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """``array[index : index + count]`` as a tuple, in the fewest loads. It must be aligned to its size, or 16 bytes."""
    length = count.literal_value

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pointer, alignment = _vector_at(context, builder, signature, operands, length)
        vector = builder.load(pointer, align=alignment)
        return cgutils.pack_array(builder, [builder.extract_element(vector, _I32(at)) for at in range(length)])

    return types.UniTuple(array.dtype, length)(array, types.int64, count), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """Write a tuple to ``array`` from ``index`` on, in the fewest stores. It must be aligned as for `load`."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        pointer, alignment = _vector_at(context, builder, signature, operands, len(values))
        vector = pointer.type.pointee(ir.Undefined)
        for at, value in enumerate(cgutils.unpack_tuple(builder, operands[2])):
            vector = builder.insert_element(vector, value, _I32(at))
        builder.store(vector, pointer, align=alignment)

    return types.void(array, types.int64, types.UniTuple(array.dtype, len(values))), emit


@intrinsic
def from_on(typing: Any, array: Any, index: Any) -> Any:
    """``array[index:]`` of a flat array in global memory, as a bare address. Its length is not to be used."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        moved = context.make_array(array)(context, builder, operands[0])
        # Through an integer, or the compiler would add the index again at each use.
        in_global = moved.data.type.pointee.as_pointer(addrspace=1)
        address = builder.ptrtoint(builder.addrspacecast(builder.gep(moved.data, [operands[1]]), in_global), _I64)
        address = builder.asm(ir.FunctionType(_I64, [_I64]), "mov.u64 $0, $1;", "=l,l", [address], side_effect=False)
        moved.data = builder.addrspacecast(builder.inttoptr(address, in_global), moved.data.type)
        return moved._getvalue()

    return array(array, types.int64), emit


@intrinsic
def shared_address(typing: Any, array: Any) -> Any:
    """Where a shared array begins, in bytes from the start of the block's shared memory."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        data = context.make_array(array)(context, builder, operands[0]).data
        return builder.ptrtoint(builder.addrspacecast(data, data.type.pointee.as_pointer(addrspace=3)), _I32)

    return _WORD(array), emit


@intrinsic
def each(typing: Any, function: Any, tuples: Any, *common: Any) -> Any:
    """``tuple(function(*items, *common) for items in zip(*tuples))``, written out without a loop.

    A tuple stays in registers, where an array that a loop fills may be put in memory.
    """
    given = [*(items.dtype for items in tuples), *common]
    one = typing.resolve_function_type(function, given, {})

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        call = context.get_function(function, one)
        columns = [cgutils.unpack_tuple(builder, items) for items in cgutils.unpack_tuple(builder, operands[1])]
        shared = cgutils.unpack_tuple(builder, operands[2])
        return cgutils.pack_array(builder, [call(builder, [*items, *shared]) for items in zip(*columns, strict=False)])

    return types.UniTuple(one.return_type, min(map(len, tuples)))(function, tuples, types.Tuple(common)), emit


@intrinsic
def strides(typing: Any, start: Any, stop: Any, step: Any) -> Any:
    """A `range` of uint32, from a start that is not negative to a stop below 2 ** 31.

    Numba's own divides to find its length, and counts in 64 bits with a test for negative indices at each use. That
    would be half of the instructions of every loop over a row or a list.
    """

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, operands)

    return _STRIDES(_WORD, _WORD, _WORD), emit


@lower_builtin("getiter", _STRIDES)
def _start_loop(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, *operands)
    position = cgutils.alloca_once_value(builder, start)
    return cgutils.make_anonymous_struct(builder, [position, stop, step, position])  # the last is Numba's count


@lower_builtin("iternext", _STRIDES.iterator_type)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, builder: Any, signature: Any, operands: Any, result: Any) -> None:
    position, stop, step, _ = cgutils.unpack_tuple(builder, *operands)
    value = builder.load(position)
    builder.store(builder.add(value, step, flags=["nsw"]), position)
    result.set_valid(builder.icmp_signed("<", value, stop))
    result.yield_(value)
