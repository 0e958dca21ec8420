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


def offset(format: Format) -> int:
    """What a product adds to every value of the reference: VNNI takes one side's bytes unsigned."""
    return 128 if format is Format.BYTES and not processor.DOT else 0


def _recast(builder: Any, value: Any, bits: int) -> Any:
    """The same bits as lanes of another width."""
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


def _word_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if processor.VNNI:
        return _vnni(builder, "vpdpwssd", total, a, b)
    if processor.AVX2:
        name = "llvm.x86.avx512.pmaddw.d.512" if processor.AVX512 else "llvm.x86.avx2.pmadd.wd"
        sums = call(builder, name, total.type, _recast(builder, a, 16), _recast(builder, b, 16))
        return builder.add(total, sums)
    products = builder.mul(_widened(builder, a, 16, signed=True), _widened(builder, b, 16, signed=True))
    return _add_groups(builder, total, products)


def _byte_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if processor.DOT:
        return _neon_dot(builder, "sdot", total, _recast(builder, a, 8), _recast(builder, b, 8))
    b = builder.xor(b, b.type(-0x7F7F7F80))  # the top bit of each byte
    if processor.VNNI:
        return _vnni(builder, "vpdpbusd", total, b, a)
    products = builder.mul(_widened(builder, a, 8, signed=True), _widened(builder, b, 8, signed=False))
    return _add_groups(builder, total, products)


def _byte_gaps(builder: Any, total: Any, a: Any, b: Any) -> Any:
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


def _largest_gaps(builder: Any, total: Any, a: Any, b: Any) -> Any:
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


def _instruction(emit: Any) -> Any:
    return intrinsic(lambda typing, total, a, b: (total(total, a, b), lowering(emit)))


_words = _instruction(_word_products)
_bytes = _instruction(_byte_products)
_gaps = _instruction(_byte_gaps)
_largest = _instruction(_largest_gaps)


@kernel_helper
def word_product_step(total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains the products of its two pairs of int16."""
    return _words(total, a, b)


@kernel_helper
def byte_product_step(total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains ``a * (b + offset)`` for its four pairs of int8."""
    return _bytes(total, a, b)


@kernel_helper
def byte_gap_step(total: Any, a: Any, b: Any) -> Any:
    """Each lane gains the gaps of its pairs of uint8. A lane has 64 bits on x86, and 32 on Arm."""
    return _gaps(total, a, b)


@kernel_helper
def largest_byte_gap_step(total: Any, a: Any, b: Any) -> Any:
    """Each byte keeps the largest gap so far, of values under 128. With 8 bits, x86 would take one more instruction."""
    return _largest(total, a, b)


@kernel_helper
def largest_byte(total: Any) -> Any:
    """Each 32-bit lane becomes the largest of its four bytes."""
    return _largest_byte(total)
