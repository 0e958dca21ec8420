"""Instructions that `numba.cuda` lacks. Those that the plain kernels use have a Python body, for the simulator."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from metricknn.search.compiling.jit import compile_as, kernel_helper
from metricknn.search.cuda.probe import SIMULATED

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


def load2(array: Any, index: int) -> tuple:
    """``array[index : index + 2]`` of a flat array, in one load. The index is even."""
    return array[index], array[index + 1]


def load4(array: Any, index: int) -> tuple:
    """``array[index : index + 4]`` of a flat array, in loads of 16 bytes. The first is aligned to them all."""
    return array[index], array[index + 1], array[index + 2], array[index + 3]


def store(array: Any, index: int, values: tuple) -> None:
    """Write 2 or 4 values to a flat array in one store. The index is a multiple of their number."""
    for offset, value in enumerate(values):
        array[index + offset] = value


def count_bits(word: int) -> int:
    """The set bits among the lowest 32."""
    return (int(word) & 0xFFFFFFFF).bit_count()


def highest_bit(word: int) -> int:
    """The place of the highest set bit among the lowest 32, or -1."""
    return (int(word) & 0xFFFFFFFF).bit_length() - 1


def gap_above(word: int, low: int) -> int:
    """``word - low`` as an unsigned word, so that a word below ``low`` gives a large one."""
    return (int(word) - int(low)) & 0xFFFFFFFF


def shifted_down(word: int, bits: int) -> int:
    """``word >> bits`` of an unsigned word, which Numba would widen to 64 bits first."""
    return word >> int(bits)


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> tuple[Any, int]:
    """A pointer to ``count`` adjacent elements, and their alignment."""
    data = context.make_array(array_type)(context, builder, array).data
    vectors = builder.bitcast(data, ir.VectorType(data.type.pointee, count).as_pointer())
    place = builder.ashr(index, _I64(count.bit_length() - 1), flags=["exact"])
    return builder.gep(vectors, [place]), min(count * array_type.dtype.bitwidth // 8, 16)


def _vector_load(count: int) -> Any:
    def load(typing: Any, array: Any, index: Any) -> Any:
        result = types.UniTuple(array.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            pointer, alignment = _vector_at(context, builder, array, operands[0], operands[1], count)
            vector = builder.load(pointer, align=alignment)
            values = [builder.extract_element(vector, _I32(at)) for at in range(count)]
            return context.make_tuple(builder, result, values)

        return result(array, types.int64), emit

    return intrinsic(load)


@intrinsic
def _store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        pointer, alignment = _vector_at(context, builder, array, operands[0], operands[1], len(values))
        vector = pointer.type.pointee(ir.Undefined)
        for at in range(len(values)):
            vector = builder.insert_element(vector, builder.extract_value(operands[2], at), _I32(at))
        builder.store(vector, pointer, align=alignment)

    return types.void(array, types.int64, types.UniTuple(array.dtype, len(values))), emit


@intrinsic
def _from_on(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        moved = context.make_array(array)(context, builder, operands[0])
        # Through an integer, or the compiler would add the index again at each use.
        in_global = moved.data.type.pointee.as_pointer(addrspace=1)
        address = builder.ptrtoint(builder.addrspacecast(builder.gep(moved.data, [operands[1]]), in_global), _I64)
        address = builder.asm(ir.FunctionType(_I64, [_I64]), "mov.u64 $0, $1;", "=l,l", [address], side_effect=False)
        moved.data = builder.addrspacecast(builder.inttoptr(address, in_global), moved.data.type)
        return moved._getvalue()

    return array(array, types.int64), emit


from_on: Any = (lambda array, index: array[index:]) if SIMULATED else _from_on
"""``array[index:]`` of a flat array in global memory, as a bare address. Its length is not to be used."""


def _on_words(text: str, results: int, operands: int, *, is_collective: bool = False) -> Any:
    """A PTX instruction from a tuple of 32-bit words to a tuple of them. ``text`` numbers the results first."""
    given = types.UniTuple(types.int32, operands)
    result = types.UniTuple(types.int32, results)

    def instruction(typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            inputs = [builder.extract_value(arguments[0], at) for at in range(operands)]
            return context.make_tuple(builder, result, _assemble(builder, text, results, inputs, is_collective))

        return result(given), emit

    return intrinsic(instruction)


def _on_scalars(text: str, operands: int, result: Any) -> Any:
    """A PTX instruction from one or two 32-bit words to one."""

    def emit(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        return _assemble(builder, text, 1, list(words), has_effect=False)[0]

    if operands == 1:
        return intrinsic(lambda typing, a: (result(types.int32), emit))
    return intrinsic(lambda typing, a, b: (result(types.int32, types.int32), emit))


def _assemble(builder: Any, text: str, results: int, inputs: list, has_effect: bool = True) -> list:
    """Emit PTX, and give its 32-bit results."""
    returned = {0: ir.VoidType(), 1: _I32}.get(results, ir.LiteralStructType([_I32] * results))
    constraints = ["=r"] * results + ["l" if value.type == _I64 else "r" for value in inputs]
    if has_effect:
        constraints.append("~{memory}")
    kind = ir.FunctionType(returned, [value.type for value in inputs])
    made = builder.asm(kind, text, ",".join(constraints), inputs, side_effect=has_effect)
    return [made] if results == 1 else [builder.extract_value(made, at) for at in range(results)]


def _shared_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    start = builder.ptrtoint(builder.addrspacecast(data, data.type.pointee.as_pointer(addrspace=3)), _I32)
    return builder.add(start, builder.mul(builder.trunc(index, _I32), _I32(array_type.dtype.bitwidth // 8)))


@intrinsic
def load_matrices(typing: Any, shared: Any, index: Any) -> Any:
    """A warp's load of four blocks of 8 rows by 16 bytes (sm_75). Lane ``8 * b + r`` gives row r of block b.

    Lane ``4 * g + t`` receives word t of row g of each block.
    """
    result = types.UniTuple(types.int32, 4)
    text = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0,$1,$2,$3}, [$4];"

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address = _shared_address(context, builder, shared, *operands)
        return context.make_tuple(builder, result, _assemble(builder, text, 4, [address]))

    return result(shared, types.int64), emit


@intrinsic
def start_copy(typing: Any, shared: Any, to: Any, source: Any, at: Any) -> Any:
    """Start to copy the 16 bytes at ``source[at]`` to ``shared[to]``, past the registers (sm_80)."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        target = _shared_address(context, builder, shared, *operands[:2])
        origin = builder.ptrtoint(_element(context, builder, source, *operands[2:]), _I64)
        _assemble(builder, "cp.async.cg.shared.global [$0], [$1], 16;", 0, [target, origin])

    return types.void(shared, types.int64, source, types.int64), emit


@intrinsic
def finish_copies(typing: Any) -> Any:
    """Wait for the copies that this thread has started."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        _assemble(builder, "cp.async.wait_all;", 0, [])

    return types.void(), emit


_mma_16_rows = _on_words(
    "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13};",
    results=4,
    operands=10,
    is_collective=True,
)
_mma_8_rows = _on_words(
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {$0,$1}, {$2}, {$3}, {$4,$5};",
    results=2,
    operands=4,
    is_collective=True,
)
_byte_products = _on_words("dp4a.s32.s32 $0, $1, $2, $3;", results=1, operands=3)
_byte_gaps = _on_words("vabsdiff4.u32.u32.u32.add $0, $1, $2, $3;", results=1, operands=3)
_gaps_and_sum = _on_words(
    "{ .reg .b32 gaps; vabsdiff4.u32.u32.u32 gaps, $1, $2, $1; dp4a.u32.u32 $0, gaps, 0x01010101, $3; }", 1, 3
)


@kernel_helper
def mma_sm80(sums: tuple, a: tuple, b: tuple) -> tuple:
    """A warp's product of 16 by 32 and 32 by 8 signed bytes on the tensor cores, added exactly to int32 sums.

    Lane ``4 * g + t`` holds, as words of four bytes: in ``a``, rows g, g + 8, g, g + 8 at features 4t, 4t, 16 + 4t,
    16 + 4t; in ``b``, column g at features 4t and 16 + 4t; and in ``sums``, columns 2t and 2t + 1 of rows g and g + 8.
    """
    return _mma_16_rows(a + b + sums)


@kernel_helper
def mma_sm75(sums: tuple, a: tuple, b: tuple) -> tuple:
    """`mma_sm80`'s product for sm_75, from four products of 8 by 16 and 16 by 8 bytes."""
    upper = _mma_8_rows((a[0], b[0], sums[0], sums[1]))
    lower = _mma_8_rows((a[1], b[0], sums[2], sums[3]))
    upper = _mma_8_rows((a[2], b[1], upper[0], upper[1]))
    lower = _mma_8_rows((a[3], b[1], lower[0], lower[1]))
    return upper + lower


@kernel_helper
def byte_products_step(total: int, a: int, b: int) -> int:
    """The total plus the products of two words' signed bytes (sm_61)."""
    return _byte_products((a, b, total))[0]


@kernel_helper
def byte_gaps_step(total: int, a: int, b: int) -> int:
    """The total plus the gaps between two words' unsigned bytes."""
    return _byte_gaps((a, b, total))[0]


@kernel_helper
def byte_gaps_step_sm120(total: int, a: int, b: int) -> int:
    """`byte_gaps_step` where no one instruction does it. The compiler's own expansion takes five, and this four."""
    return _gaps_and_sum((a, b, total))[0]


compile_as(load2, _vector_load(2))
compile_as(load4, _vector_load(4))
compile_as(store, _store)
compile_as(count_bits, _on_scalars("popc.b32 $0, $1;", 1, types.int32))
compile_as(highest_bit, _on_scalars("bfind.u32 $0, $1;", 1, types.int32))
compile_as(gap_above, _on_scalars("sub.u32 $0, $1, $2;", 2, types.uint32))
compile_as(shifted_down, _on_scalars("shr.u32 $0, $1, $2;", 2, types.uint32))
