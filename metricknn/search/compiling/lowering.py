"""The LLVM code, for each device, of the functions of `arithmetic` and `team`. `jit` loads this along with Numba."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from metricknn.search.compiling.arithmetic import add_in_any_order, max_in_any_order, real_power, times
from metricknn.search.compiling.jit import compile_as
from metricknn.search.compiling.team import WARP, from_member, member, members_where, team_size, wait_for_team

_BINARY = types.float64(types.float64, types.float64)
_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_WHOLE_WARP = _I32(-1)
_REGISTERS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}
_SHUFFLES = {
    32: "shfl.sync.idx.b32 $0, $1, $2, 31, -1;",
    64: "{ .reg .b32 low, high; mov.b64 {low, high}, $1; shfl.sync.idx.b32 low, low, $2, 31, -1; "
    "shfl.sync.idx.b32 high, high, $2, 31, -1; mov.b64 $0, {low, high}; }",
}


def _is_cuda(builder: Any) -> bool:
    return "nvptx" in builder.module.triple


@intrinsic
def _unfused(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not _is_cuda(builder):
            return builder.fmul(*operands)
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.mul.rn.d"), operands)

    return _BINARY, emit


@overload(times, strict=False)
def _times(a: Any, b: Any) -> Any:
    return (lambda a, b: _unfused(a, b)) if a == b == types.float64 else (lambda a, b: a * b)


def _cpu_flags(builder: Any, *flags: str) -> list[str]:
    return [] if _is_cuda(builder) else list(flags)


@intrinsic
def _reorderable_sum(typing: Any, a: Any, b: Any) -> Any:
    return _BINARY, lambda context, builder, signature, pair: builder.fadd(*pair, flags=_cpu_flags(builder, "reassoc"))


@intrinsic
def _reorderable_max(typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        flags = _cpu_flags(builder, "nnan", "nsz")
        return builder.select(builder.fcmp_ordered(">", *pair, flags=flags), *pair, flags=flags)

    return _BINARY, emit


compile_as(add_in_any_order, _reorderable_sum)
compile_as(max_in_any_order, _reorderable_max)


@overload(real_power, strict=False)
def _real_power(x: Any, p: Any) -> Any:
    precision = x
    return (lambda x, p: math.pow(x, precision(p))) if isinstance(x, types.Float) else None


def _nvvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.nvvm.{name}"), operands)


@intrinsic
def _team_size(typing: Any) -> Any:
    return types.int64(), lambda context, builder, signature, operands: _I64(WARP if _is_cuda(builder) else 1)


@intrinsic
def _member(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not _is_cuda(builder):
            return _I64(0)
        thread = _nvvm(builder, "read.ptx.sreg.tid.x", _I32)
        return builder.zext(builder.and_(thread, _I32(WARP - 1)), _I64)

    return types.int64(), emit


@intrinsic
def _from_member(typing: Any, value: Any, source: Any) -> Any:
    kind = types.unliteral(value)

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if not _is_cuda(builder):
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
        if not _is_cuda(builder):
            return builder.zext(operands[0], _I64)
        result = ir.LiteralStructType([_I32, ir.IntType(1)])
        ballot = _I32(3)
        votes = _nvvm(builder, "vote.sync", result, _WHOLE_WARP, ballot, operands[0])
        return builder.zext(builder.extract_value(votes, 0), _I64)

    return types.int64(types.boolean), emit


@intrinsic
def _wait_for_team(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if _is_cuda(builder):
            _nvvm(builder, "bar.warp.sync", ir.VoidType(), _WHOLE_WARP)
        return context.get_dummy_value()

    return types.void(), emit


compile_as(team_size, _team_size)
compile_as(member, _member)
compile_as(from_member, _from_member)
compile_as(members_where, _members_where)
compile_as(wait_for_team, _wait_for_team)
