"""Steps on one register whose lanes each hold several small integers. Their sums are exact.

Each is one x86 instruction where the processor has it, and otherwise that instruction's definition in plain LLVM.
"""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cpu import processor
from metricknn.search.cpu.llvm import call, lowering, pick

BYTE_OFFSET = 128
"""The byte product takes one side unsigned, so it adds this to every value of the reference."""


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
    gaps = builder.sub(_widened(builder, a, 8, signed=False), _widened(builder, b, 8, signed=False))
    is_negative = builder.icmp_signed("<", gaps, gaps.type(0))
    return _add_groups(builder, total, builder.select(is_negative, builder.neg(gaps), gaps))


def _instruction(emit: Any) -> Any:
    return intrinsic(lambda typing, total, a, b: (total(total, a, b), lowering(emit)))


_words = _instruction(_word_products)
_bytes = _instruction(_byte_products)
_gaps = _instruction(_byte_gaps)


@kernel_helper
def word_product_step(total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains the products of its two pairs of int16."""
    return _words(total, a, b)


@kernel_helper
def byte_product_step(total: Any, a: Any, b: Any) -> Any:
    """Each 32-bit lane gains ``a * (b + BYTE_OFFSET)`` for its four pairs of int8."""
    return _bytes(total, a, b)


@kernel_helper
def byte_gap_step(total: Any, a: Any, b: Any) -> Any:
    """Each 64-bit lane gains the gaps of its eight pairs of uint8."""
    return _gaps(total, a, b)
