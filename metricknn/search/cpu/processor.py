"""What the processor that Numba compiles for can do. ``NUMBA_CPU_NAME`` and ``NUMBA_CPU_FEATURES`` override it."""

from numba.core.registry import cpu_target

_TRIPLE, NAME, _FLAGS = cpu_target.target_context.codegen().magic_tuple()
_FEATURES = {flag[1:] for flag in _FLAGS.split(",") if flag.startswith("+")}

AVX512 = {"avx512f", "avx512bw"} <= _FEATURES
AVX2 = AVX512 or "avx2" in _FEATURES
VNNI = "avx512vnni" in _FEATURES if AVX512 else AVX2 and "avxvnni" in _FEATURES
NEON = _TRIPLE.startswith(("aarch64", "arm64"))

REGISTER_BYTES = 64 if AVX512 else 32 if AVX2 else 16
REGISTERS = 32 if AVX512 or NEON else 16
INSTRUCTIONS = ("AVX-512" if AVX512 else "AVX2" if AVX2 else "NEON" if NEON else "baseline SIMD") + " VNNI" * VNNI
