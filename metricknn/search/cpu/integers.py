"""Steps on one register whose lanes each hold several small integers. Their sums are exact.

Each takes the x86 or Arm instructions for it where the processor has them, and is otherwise written in plain LLVM.
"""

from typing import Any

from llvmlite import ir

from metricknn.search.cpu.lanes import operation
from metricknn.search.cpu.llvm import call, elementwise, pick
from metricknn.search.cpu.processor import AVX2, AVX512, DOT, NEON, REGISTER_BYTES, VNNI
from metricknn.search.precision.formats import Format

BYTE_PRODUCTS = Format.SMALL_BYTES if AVX2 and not VNNI else Format.BYTES
"""Without VNNI, x86 sums the products of bytes in 16 bits, which leaves the values 7."""


def offset(format: Format) -> int:
    """What is added to every value of a packed query: VNNI takes one side's bytes unsigned."""
    return 128 if format is Format.BYTES and VNNI else 0


def _recast(builder: Any, value: Any, bits: int) -> Any:
    """A vector's bits as lanes of another width."""
    all_bits = value.type.count * value.type.element.width
    return builder.bitcast(value, ir.VectorType(ir.IntType(bits), all_bits // bits))


def _bytes(builder: Any, *values: Any) -> list:
    return [_recast(builder, value, 8) for value in values]


def _add_groups(builder: Any, total: Any, combine: Any, extend: Any, a: Any, b: Any) -> Any:
    """In plain LLVM: extend small integers to the total's width, combine them, and add each lane's own to it."""
    wide = ir.VectorType(total.type.element, a.type.count)
    terms = combine(extend(a, wide), extend(b, wide))
    group = a.type.count // total.type.count
    for at in range(group):
        total = builder.add(total, pick(builder, terms, range(at, a.type.count, group)))
    return total


def _gaps(builder: Any, a: Any, b: Any) -> Any:
    """``abs(a - b)``, where that difference does not wrap."""
    kind = a.type
    name = f"llvm.abs.v{kind.count}{kind.element.intrinsic_name}"
    return call(builder, name, kind, builder.sub(a, b), ir.IntType(1)(0))


def _neon(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    return call(builder, f"llvm.aarch64.neon.{name}", result, *operands)


def _vnni(builder: Any, name: str, total: Any, *operands: Any) -> Any:
    return call(builder, f"llvm.x86.avx512.{name}.{8 * REGISTER_BYTES}", total.type, total, *operands)


def _x86_word_pairs(builder: Any, a: Any, b: Any) -> Any:
    """In 32 bits, the sums of the products of neighbouring pairs of int16."""
    name = "llvm.x86.avx512.pmaddw.d.512" if AVX512 else "llvm.x86.avx2.pmadd.wd"
    return call(builder, name, _recast(builder, a, 32).type, _recast(builder, a, 16), _recast(builder, b, 16))


def _x86_byte_pairs(builder: Any, a: Any, b: Any) -> Any:
    """In 16 bits, the sums of the products of neighbouring pairs of bytes. None saturates, as ``a`` is 0 to 127."""
    name = "llvm.x86.avx512.pmaddubs.w.512" if AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
    return call(builder, name, _recast(builder, a, 16).type, *_bytes(builder, a, b))


def _add_words(builder: Any, a: Any, b: Any) -> Any:
    """The sums in 16 bits, which may wrap, as lanes like those of ``a``."""
    return builder.bitcast(builder.add(_recast(builder, a, 16), _recast(builder, b, 16)), a.type)


def _larger_bytes(builder: Any, a: Any, b: Any) -> Any:
    """The larger of each pair of uint8, as lanes like those of ``a``."""
    return builder.bitcast(elementwise(builder, "umax", *_bytes(builder, a, b)), a.type)


@operation
def both_halves(builder: Any, total: Any) -> Any:
    """Each 32-bit lane becomes the sum of its two int16. It needs AVX2."""
    return _x86_word_pairs(builder, total, _recast(builder, total, 16).type(1))


@operation
def word_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains the products of its two pairs of int16."""
    if VNNI:
        return _vnni(builder, "vpdpwssd", total, a, b)
    if AVX2:
        return builder.add(total, _x86_word_pairs(builder, a, b))
    return _add_groups(builder, total, builder.mul, builder.sext, _recast(builder, a, 16), _recast(builder, b, 16))


@operation
def byte_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains ``a * b`` for its four pairs of bytes, of which ``a`` has the `offset` added."""
    if VNNI:
        return _vnni(builder, "vpdpbusd", total, a, b)
    a, b = _bytes(builder, a, b)
    if DOT:
        return _neon(builder, "sdot.v4i32.v16i8", total.type, total, a, b)
    if not AVX2:
        return _add_groups(builder, total, builder.mul, builder.sext, a, b)
    # The sign of a moves to b, neither of which may be -128. AVX-512 has no `psign`, but negates under a mask.
    zero = a.type(0)
    if AVX512:
        b = builder.select(builder.icmp_signed("<", a, zero), builder.neg(b), b)
    else:
        b = call(builder, "llvm.x86.avx2.psign.b", a.type, b, a)
    return builder.add(total, both_halves(builder, _x86_byte_pairs(builder, _gaps(builder, a, zero), b)))


@operation
def small_byte_product_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 16-bit half of a lane gains the products of its two pairs of 7-bit values, and may wrap. It needs AVX2."""
    return _add_words(builder, total, _x86_byte_pairs(builder, a, b))


@operation
def small_byte_start(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each 16-bit half of a lane starts from the sum of two rows' corrections; see `packing`."""
    return _add_words(builder, a, b)


@operation
def byte_gap_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each lane gains the gaps of its pairs of uint8. A lane has 64 bits on x86, and 32 on Arm."""
    a, b = _bytes(builder, a, b)
    if AVX2:
        name = "llvm.x86.avx512.psad.bw.512" if AVX512 else "llvm.x86.avx2.psad.bw"
        return builder.add(total, call(builder, name, total.type, a, b))
    if not NEON:
        return _add_groups(builder, total, lambda a, b: _gaps(builder, a, b), builder.zext, a, b)
    gaps = _neon(builder, "uabd.v16i8", a.type, a, b)
    if DOT:
        return _neon(builder, "udot.v4i32.v16i8", total.type, total, gaps, gaps.type(1))
    pairs = _neon(builder, "uaddlp.v8i16.v16i8", _recast(builder, gaps, 16).type, gaps)
    return builder.add(total, _neon(builder, "uaddlp.v4i32.v8i16", total.type, pairs))


@operation
def largest_byte_gap_step(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Each byte keeps the largest gap so far, of values under 128. With 8 bits, x86 would take one more instruction."""
    a, b = _bytes(builder, a, b)
    gaps = _neon(builder, "uabd.v16i8", a.type, a, b) if NEON else _gaps(builder, a, b)
    return _larger_bytes(builder, total, gaps)


@operation
def largest_byte(builder: Any, total: Any) -> Any:
    """Each 32-bit lane becomes the largest of its four bytes."""
    for bits in (16, 8):
        total = _larger_bytes(builder, total, builder.lshr(total, total.type(bits)))
    return builder.and_(total, total.type(255))
