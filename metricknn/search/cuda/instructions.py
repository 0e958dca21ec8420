"""Instructions that `numba.cuda` lacks. Each has a plain Python body, which the simulator runs."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

_I32 = ir.IntType(32)


def load4(array: Any, index: int) -> tuple:
    """``array[index : index + 4]`` of a flat array, in one load. The index is a multiple of 4."""
    return array[index], array[index + 1], array[index + 2], array[index + 3]


def store4(array: Any, index: int, values: tuple) -> None:
    """The inverse of `load4`."""
    array[index], array[index + 1], array[index + 2], array[index + 3] = values


def mma(sums: tuple, a: tuple, b: tuple) -> tuple:
    """A warp's 16 x 8 x 32 product of signed bytes on the tensor cores, added exactly to int32 sums (sm_80 and later).

    Lane ``4 * g + t`` holds, as words of four bytes: in ``a``, rows g, g + 8, g, g + 8 at features 4t, 4t, 16 + 4t,
    16 + 4t; in ``b``, column g at features 4t and 16 + 4t; and in ``sums``, columns 2t and 2t + 1 of rows g and g + 8.
    """
    raise NotImplementedError("the simulator has no tensor cores")


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(array_type.dtype), 4).as_pointer())


@intrinsic
def _load4(typing: Any, array: Any, index: Any) -> Any:
    result = types.UniTuple(array.dtype, 4)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vector = builder.load(_vector_at(context, builder, array, *operands), align=16)
        return context.make_tuple(builder, result, [builder.extract_element(vector, _I32(at)) for at in range(4)])

    return result(array, types.int64), emit


@intrinsic
def _store4(typing: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        vector = ir.VectorType(context.get_data_type(array.dtype), 4)(ir.Undefined)
        for at in range(4):
            vector = builder.insert_element(vector, builder.extract_value(operands[2], at), _I32(at))
        builder.store(vector, _vector_at(context, builder, array, *operands[:2]), align=16)

    return types.void(array, types.int64, types.UniTuple(array.dtype, 4)), emit


@intrinsic
def _mma(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    four, two = types.UniTuple(types.int32, 4), types.UniTuple(types.int32, 2)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        sums, a, b = ([builder.extract_value(part, at) for at in range(part.type.count)] for part in operands)
        result = builder.asm(
            ir.FunctionType(ir.LiteralStructType([_I32] * 4), [_I32] * 10),
            "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {$0,$1,$2,$3},{$4,$5,$6,$7},{$8,$9},{$10,$11,$12,$13};",
            ",".join(["=r"] * 4 + ["r"] * 10),
            a + b + sums,
            side_effect=True,
        )
        return context.make_tuple(builder, four, [builder.extract_value(result, at) for at in range(4)])

    return four(four, four, two), emit


overload(load4, strict=False)(lambda array, index: lambda array, index: _load4(array, index))
overload(store4, strict=False)(lambda array, index, values: lambda array, index, values: _store4(array, index, values))
overload(mma, strict=False)(lambda sums, a, b: lambda sums, a, b: _mma(sums, a, b))
