"""What the processor that Numba compiles for can do. ``NUMBA_CPU_NAME`` and ``NUMBA_CPU_FEATURES`` override it."""

import llvmlite.binding as llvm
from numba.core.registry import cpu_target

_TRIPLE, NAME, _FLAGS = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = {flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+")}
_BYTE_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @product(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %terms = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %terms)
  ret i32 %sum
}
"""


def _compiles_to_sdot() -> bool:
    """LLVM does not list this among an Arm processor's features: it knows it from the processor's name."""
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=NAME, features=_FLAGS)
    return "sdot" in machine.emit_assembly(llvm.parse_assembly(_BYTE_PRODUCT))


AVX512 = {"avx512f", "avx512bw"} <= _FEATURES
AVX2 = AVX512 or "avx2" in _FEATURES
NEON = _TRIPLE.startswith(("aarch64", "arm64"))
VNNI = AVX2 and ("avx512vnni" if AVX512 else "avxvnni") in _FEATURES
DOT = NEON and _compiles_to_sdot()

if AVX512:
    INSTRUCTIONS = "AVX-512"
    REGISTER_BYTES = 64
elif AVX2:
    INSTRUCTIONS = "AVX2"
    REGISTER_BYTES = 32
else:
    INSTRUCTIONS = "NEON" if NEON else "baseline SIMD"
    REGISTER_BYTES = 16
if VNNI:
    INSTRUCTIONS += " VNNI"
if DOT:
    INSTRUCTIONS += " dot product"
REGISTERS = 32 if AVX512 or NEON else 16
