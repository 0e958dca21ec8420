"""Steps on one register whose lanes each hold several small integers. Their sums are exact.

Each takes the x86 or Arm instructions for it where the processor has them, and is otherwise written in plain LLVM.
"""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu import processor
from metricknn.search.cpu.llvm import call, elementwise, lowering, pick
from metricknn.search.precision.formats import Format
from metricknn.search.precision.plan import Packed

BYTE_PRODUCTS = Format.SMALL_BYTES if processor.AVX2 and not processor.VNNI else Format.BYTES
"""Without VNNI, x86 sums the products of bytes in 16 bits, which leaves the values 7."""


def offset(format: Format) -> int:
    """What a product adds to every value of the query: VNNI takes one side's bytes unsigned."""
    return 128 if format is Format.BYTES and processor.VNNI else 0


TOP_BITS = -0x7F7F7F80
"""Flipping these bits of a word adds the `offset` to each of its bytes."""


def as_queries(packed: Packed, format: Format) -> Packed:
    """Packed rows with the `offset` added, as a product takes its queries. Doing so in its loop would cost a ninth."""
    return packed._replace(values=packed.values ^ TOP_BITS) if offset(format) else packed


def _step(emit: Any) -> Any:
    """Turn ``emit(builder, total, a, b)``, which writes LLVM code, into the helper ``step(total, a, b)``."""
    instruction = intrinsic(lambda typing, total, a, b: (total(total, a, b), lowering(emit)))
    instruction.__qualname__ = emit.__qualname__  # by which the disk cache tells the steps apart
    return kernel_helper(lambda total, a, b: instruction(total, a, b))


def _recast(builder: Any, value: Any, bits: int) -> Any:
    """A vector's bits as lanes of another width."""
    all_bits = value.type.count * value.type.element.width
    return builder.bitcast(value, ir.VectorType(ir.IntType(bits), all_bits // bits))


def _widened(builder: Any, value: Any, bits: int, *, signed: bool) -> Any:
    """Each lane's small integers, each in a lane as wide as the one that held them all."""
    parts = _recast(builder, value, bits)
    extend = builder.sext if signed else builder.zext
    return extend(parts, ir.VectorType(value.type.element, parts.type.count))


def _add_groups(builder: Any, total: Any, terms: Any) -> Any:
    """Each lane of the total gains a run of neighbouring terms."""
    group = terms.type.count // total.type.count
    for at in range(group):
        total = builder.add(total, pick(builder, terms, terms, range(at, terms.type.count, group)))
    return total


def _vnni(builder: Any, name: str, total: Any, *operands: Any) -> Any:
    return call(builder, f"llvm.x86.avx512.{name}.{8 * processor.REGISTER_BYTES}", total.type, total, *operands)


def _neon_dot(builder: Any, name: str, total: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.aarch64.neon.{name}.v4i32.v16i8", total.type, total, a, b)


def _x86_word_pairs(builder: Any, a: Any, b: Any) -> Any:
    """In 32 bits, the sums of the products of neighbouring pairs of int16."""
    name = "llvm.x86.avx512.pmaddw.d.512" if processor.AVX512 else "llvm.x86.avx2.pmadd.wd"
    return call(builder, name, _recast(builder, a, 32).type, _recast(builder, a, 16), _recast(builder, b, 16))


def _x86_byte_pairs(builder: Any, a: Any, b: Any) -> Any:
    """In 16 bits, the sums of the products of neighbouring pairs of bytes. None saturates, as ``a`` is 0 to 127."""
    name = "llvm.x86.avx512.pmaddubs.w.512" if processor.AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
    return call(builder, name, _recast(builder, a, 16).type, _recast(builder, a, 8), _recast(builder, b, 8))


def _added_halves(builder: Any, lanes: Any) -> Any:
    """In 32 bits, the sums of neighbouring pairs of int16."""
    return _x86_word_pairs(builder, lanes, _recast(builder, lanes, 16).type(1))


@_step
def word_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains the products of its two pairs of int16."""
    if processor.VNNI:
        return _vnni(builder, "vpdpwssd", total, a, b)
    if processor.AVX2:
        return builder.add(total, _x86_word_pairs(builder, a, b))
    products = builder.mul(_widened(builder, a, 16, signed=True), _widened(builder, b, 16, signed=True))
    return _add_groups(builder, total, products)


@_step
def byte_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains ``a * b`` for its four pairs of bytes, of which ``a`` has the `offset` added."""
    if processor.DOT:
        return _neon_dot(builder, "sdot", total, _recast(builder, a, 8), _recast(builder, b, 8))
    if processor.VNNI:
        return _vnni(builder, "vpdpbusd", total, a, b)
    if processor.AVX2:
        return builder.add(total, _added_halves(builder, _x86_byte_pairs(builder, *_sign_moved(builder, a, b))))
    products = builder.mul(_widened(builder, a, 8, signed=True), _widened(builder, b, 8, signed=True))
    return _add_groups(builder, total, products)


def _sign_moved(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Bytes with the same products, of which the first are not negative. None may be -128."""
    a = _recast(builder, a, 8)
    b = _recast(builder, b, 8)
    is_negative = builder.icmp_signed("<", a, a.type(0))
    sizes = builder.select(is_negative, builder.neg(a), a)
    if processor.AVX512:  # it has no `psign`, but negates under a mask
        return sizes, builder.select(is_negative, builder.neg(b), b)
    return sizes, call(builder, "llvm.x86.avx2.psign.b", a.type, b, a)


@_step
def small_byte_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 16-bit half of a lane gains the products of its two pairs of 7-bit values, and may wrap. It needs AVX2."""
    return builder.bitcast(builder.add(_recast(builder, total, 16), _x86_byte_pairs(builder, a, b)), total.type)


@_step
def small_byte_start(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 16-bit half of a lane starts from the sum of two rows' corrections; see `packing`."""
    return builder.bitcast(builder.add(_recast(builder, a, 16), _recast(builder, b, 16)), total.type)


@_step
def byte_gap_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each lane gains the gaps of its pairs of uint8. A lane has 64 bits on x86, and 32 on Arm."""
    if processor.AVX2:
        name = "llvm.x86.avx512.psad.bw.512" if processor.AVX512 else "llvm.x86.avx2.psad.bw"
        sums = call(builder, name, total.type, _recast(builder, a, 8), _recast(builder, b, 8))
        return builder.add(total, sums)
    if processor.NEON:
        return _neon_byte_gaps(builder, total, _recast(builder, a, 8), _recast(builder, b, 8))
    gaps = builder.sub(_widened(builder, a, 8, signed=False), _widened(builder, b, 8, signed=False))
    is_negative = builder.icmp_signed("<", gaps, gaps.type(0))
    return _add_groups(builder, total, builder.select(is_negative, builder.neg(gaps), gaps))


def _neon_byte_gaps(builder: Any, total: Any, a: Any, b: Any) -> Any:
    gaps = call(builder, "llvm.aarch64.neon.uabd.v16i8", a.type, a, b)
    if processor.DOT:
        return _neon_dot(builder, "udot", total, gaps, gaps.type(1))
    pairs = call(builder, "llvm.aarch64.neon.uaddlp.v8i16.v16i8", ir.VectorType(ir.IntType(16), 8), gaps)
    return builder.add(total, call(builder, "llvm.aarch64.neon.uaddlp.v4i32.v8i16", total.type, pairs))


@_step
def largest_byte_gap_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each byte keeps the largest gap so far, of values under 128. With 8 bits, x86 would take one more instruction."""
    a = _recast(builder, a, 8)
    b = _recast(builder, b, 8)
    if processor.NEON:
        gaps = call(builder, "llvm.aarch64.neon.uabd.v16i8", a.type, a, b)
    else:
        gaps = call(builder, f"llvm.abs.v{a.type.count}i8", a.type, builder.sub(a, b), ir.IntType(1)(0))
    return builder.bitcast(elementwise(builder, "umax", _recast(builder, total, 8), gaps), total.type)


@intrinsic
def _largest_byte(typing: Any, values: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for bits in (16, 8):
            shifted = _recast(builder, builder.lshr(lanes, lanes.type(bits)), 8)
            lanes = builder.bitcast(elementwise(builder, "umax", _recast(builder, lanes, 8), shifted), lanes.type)
        return builder.and_(lanes, lanes.type(255))

    return values(values), lowering(emit)


@intrinsic
def _both_halves(typing: Any, values: Any) -> Any:
    return values(values), lowering(_added_halves)


@kernel_helper
def both_halves(total: Any) -> Any:
    """Each 32-bit lane becomes the sum of its two int16."""
    return _both_halves(total)


@kernel_helper
def largest_byte(total: Any) -> Any:
    """Each 32-bit lane becomes the largest of its four bytes."""
    return _largest_byte(total)
