"""The threads that share one row: a warp on a GPU, and a single thread on the CPU and in the CUDA simulator.

A function of a row that loops over `own_share` and joins its results with `team_sum` serves both devices.
All members of a team must reach each of these calls together.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import uint64

from metricknn.search.compiling.arithmetic import is_cuda
from metricknn.search.compiling.jit import compile_as, kernel_helper

WARP = 32
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_WHOLE_WARP = _I32(-1)
_REGISTERS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}
_SHUFFLES = {
    32: "shfl.sync.idx.b32 $0, $1, $2, 31, -1;",
    64: "{ .reg .b32 low, high; mov.b64 {low, high}, $1; shfl.sync.idx.b32 low, low, $2, 31, -1; "
    "shfl.sync.idx.b32 high, high, $2, 31, -1; mov.b64 $0, {low, high}; }",
}


def team_size() -> int:
    return 1


def member() -> int:
    """This thread's number within its team."""
    return 0


def from_member(value: Any, source: int) -> Any:
    """The ``value`` of the member ``source``: a number of 32 or 64 bits."""
    return value


def members_where(condition: bool) -> int:
    """An integer whose bit m is set if the condition holds for member m."""
    return int(condition)


def wait_for_team() -> None:
    """Wait for all members. Each then sees what the others wrote."""


@kernel_helper
def own_share(start: int, stop: int) -> range:
    """This member's part of ``range(start, stop)``. Neighbouring members get neighbouring numbers."""
    # Unsigned, so that Numba adds no test for a negative index, which would keep a loop out of SIMD lanes.
    return range(uint64(start + member()), uint64(stop), uint64(team_size()))


@kernel_helper
def team_sum(value: float) -> float:
    """The sum of the members' values, the same bits for each member."""
    distance = team_size() // 2
    while distance:
        value += from_member(value, member() ^ distance)
        distance //= 2
    return value


@kernel_helper
def team_max(value: float) -> float:
    """The largest of the members' values."""
    distance = team_size() // 2
    while distance:
        value = max(value, from_member(value, member() ^ distance))
        distance //= 2
    return value


def _nvvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.nvvm.{name}"), operands)


@intrinsic
def _team_size(typing: Any) -> Any:
    return types.int64(), lambda context, builder, signature, operands: _I64(WARP if is_cuda(builder) else 1)


@intrinsic
def _member(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not is_cuda(builder):
            return _I64(0)
        thread = _nvvm(builder, "read.ptx.sreg.tid.x", _I32)
        return builder.zext(builder.and_(thread, _I32(WARP - 1)), _I64)

    return types.int64(), emit


@intrinsic
def _from_member(typing: Any, value: Any, source: Any) -> Any:
    kind = types.unliteral(value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not is_cuda(builder):
            return operands[0]
        value = operands[0]
        register = _REGISTERS[str(value.type)]
        function = ir.FunctionType(value.type, [value.type, _I32])
        given = [value, builder.trunc(operands[1], _I32)]
        return builder.asm(function, _SHUFFLES[kind.bitwidth], f"={register},{register},r", given, side_effect=True)

    return kind(kind, types.int64), emit


@intrinsic
def _members_where(typing: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not is_cuda(builder):
            return builder.zext(operands[0], _I64)
        result = ir.LiteralStructType([_I32, ir.IntType(1)])
        ballot = _I32(3)
        votes = _nvvm(builder, "vote.sync", result, _WHOLE_WARP, ballot, operands[0])
        return builder.zext(builder.extract_value(votes, 0), _I64)

    return types.int64(types.boolean), emit


@intrinsic
def _wait_for_team(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if is_cuda(builder):
            _nvvm(builder, "bar.warp.sync", ir.VoidType(), _WHOLE_WARP)
        return context.get_dummy_value()

    return types.void(), emit


compile_as(team_size, _team_size)
compile_as(member, _member)
compile_as(from_member, _from_member)
compile_as(members_where, _members_where)
compile_as(wait_for_team, _wait_for_team)
