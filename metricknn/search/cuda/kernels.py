"""Compiling kernels, with the card's own forms of the functions that it shares with the CPU.

Most cards issue a float64 instruction or a conversion at a 32nd of the rate of an integer one, or less. So some steps
on float64 values are taken by integer instructions here, with the same results.
"""

from functools import cache
from importlib.metadata import version
from typing import Any

from numba import cuda, types
from numba.cuda import libdevice
from numba.cuda.extending import overload

from metricknn.search.compiling import arithmetic, team
from metricknn.search.compiling.cache import keep_on_disk
from metricknn.search.compiling.jit import Function, kernel_helper, named
from metricknn.search.cuda.instructions import float32, float64, instruction, int32, int64, strides, uint32
from metricknn.search.distances.steps import PARTIAL_SUMS, gap_step
from metricknn.search.precision import rounding

LANES = PARTIAL_SUMS
"""The threads that call a `fold` together. Each keeps one of the partial sums, and gets the whole result."""

_WHOLE_WARP = -1
_SIZE = 2**63 - 1  # all bits of a float64 but its sign
_SHUFFLES = {
    32: "shfl.sync.idx.b32 $0, $1, $2, 31, -1;",
    64: "{ .reg .b32 low, high; mov.b64 {low, high}, $1; shfl.sync.idx.b32 low, low, $2, 31, -1; "
    "shfl.sync.idx.b32 high, high, $2, 31, -1; mov.b64 $0, {low, high}; }",
}
# The compiler would move the signs of `cuda.fma` into a further instruction.
_multiply_add = instruction("fma.rn.f64 $0, $1, $2, $3;", [types.float64], [types.float64] * 3)

cuda.dispatcher.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0  # a few queries are no mistake


def kernel(function: Any, **options: Any) -> Any:
    """Compile ``function`` as a kernel on first use, and keep the result on disk."""
    compiled = cuda.jit(named(function), **options)
    if function.cacheable:
        keep_on_disk(compiled, cuda.dispatcher.CUDACache, version("numba-cuda"))
    return compiled


@cache
def fold(step: Function, merge: Function) -> Function:
    """The GPU's `Fold`, in which half a warp takes the deciding order of summation."""
    reads_only_the_gap = step in (gap_step(1.0), gap_step(2.0))

    @kernel_helper
    def total_of(a: Any, b: Any) -> float:
        whole = len(a) - len(a) % LANES
        total = 0.0
        for f in strides(team.member() % LANES, whole, LANES):
            if reads_only_the_gap:
                total = step(total, rounding.difference(float64(a[f]), b[f]), 0.0)
            else:
                total = step(total, float64(a[f]), float64(b[f]))
        half = int32(0xFFFF << (team.member() & LANES))
        for level in range(4):
            total = merge(total, cuda.shfl_xor_sync(half, total, 8 >> level))
        for f in strides(whole, len(a), 1):
            total = step(total, float64(a[f]), float64(b[f]))
        return total

    return total_of


def _replace(shared: Function, own: Function, kinds: tuple | None = None) -> None:
    """Let a card run ``own`` in place of ``shared``: for arguments of those types, or else for all."""
    overload(shared, target="cuda", strict=False)(lambda *given: own if kinds in (None, given) else None)


def _difference(start: float, value: Any) -> float:
    # A float32's fields, in the places of a float64's, make 2 ** -896 of its value, even if that is subnormal or 0.
    # The product is exact, so only the difference is rounded.
    shrunk = int64(float32(value).view(int32) << 29 & ~(7 << 60)).view(float64)
    return _multiply_add(shrunk, -(2.0**896), start)


def _larger_size(top: float, value: float) -> float:
    return int64(max(float64(top).view(int64), float64(value).view(int64) & _SIZE)).view(float64)


@overload(team.from_member, target="cuda")
def _from_member(value, source):  # type: ignore[no-untyped-def]
    shuffle = instruction(_SHUFFLES[value.bitwidth], [value], [value, types.int32], has_effect=True)
    return lambda value, source: shuffle(value, source)


_replace(team.team_size, lambda: int64(team.WARP))
_replace(team.member, lambda: int64(cuda.threadIdx.x & (team.WARP - 1)))
_replace(team.members_where, lambda condition: int64(uint32(cuda.ballot_sync(_WHOLE_WARP, condition))))
_replace(team.wait_for_team, lambda: cuda.syncwarp())
_replace(team.own_share, lambda start, stop: strides(start + team.member(), stop, team.WARP))
_replace(arithmetic.times, lambda a, b: libdevice.dmul_rn(a, b), (types.float64, types.float64))
_replace(rounding.difference, _difference, (types.float64, types.float32))
_replace(rounding.larger_size, _larger_size)
_replace(rounding.nearest_int32, lambda value: int32(float64(value + 1.5 * 2.0**52).view(int64)))
