"""What the processor that Numba compiles for can do. ``NUMBA_CPU_NAME`` and ``NUMBA_CPU_FEATURES`` override it."""

from numba.core.registry import cpu_target

_TRIPLE, NAME, _FLAGS = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = {flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+")}

AVX512 = {"avx512f", "avx512bw"} <= _FEATURES
AVX2 = AVX512 or "avx2" in _FEATURES
NEON = _TRIPLE.startswith(("aarch64", "arm64"))
VNNI = AVX2 and ("avx512vnni" if AVX512 else "avxvnni") in _FEATURES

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
REGISTERS = 32 if AVX512 or NEON else 16
