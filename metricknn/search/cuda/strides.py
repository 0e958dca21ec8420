"""A `range` for kernels, from a start that is not negative to a stop below 2 ** 31.

Numba's own divides to find its length, and counts in 64 bits with a test for negative indices at each use. That was
half of the instructions of every loop over a row or a list.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from metricknn.search.compiling.team import member, own_share, team_size
from metricknn.search.cuda.probe import SIMULATED

_FIELDS = ("next", "stop", "step")


def strides(start: int, stop: int, step: int) -> range:
    return range(start, stop, step)


def _teach_numba() -> None:
    from numba.cuda import extending, types
    from numba.cuda.core.imputils import RefType, iternext_impl

    class Cursor(types.SimpleIteratorType):
        """The state of one loop."""

    class Strides(types.SimpleIterableType):
        """What `strides` returns."""

    for kind in (Cursor, Strides):  # compiled kernels on disk name their types
        kind.__qualname__ = kind.__name__
        globals()[kind.__name__] = kind
    cursor_type = Cursor("cursor", types.int64)
    strides_type = Strides("strides", cursor_type)

    @extending.register_model(Strides)
    class StridesModel(extending.core_models.StructModel):
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, [(name, types.int32) for name in _FIELDS])

    @extending.register_model(Cursor)
    class CursorModel(extending.core_models.StructModel):
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, [("next", types.EphemeralPointer(types.int32)), ("rest", strides_type)])

    @extending.intrinsic
    def make(typing: Any, start: Any, stop: Any, step: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return cgutils.make_anonymous_struct(builder, operands)

        return strides_type(types.int32, types.int32, types.int32), emit

    @extending.lower_builtin("getiter", Strides)
    def start_loop(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        position = cgutils.alloca_once_value(builder, builder.extract_value(operands[0], 0))
        return cgutils.make_anonymous_struct(builder, [position, operands[0]])

    @extending.lower_builtin("iternext", Cursor)
    @iternext_impl(RefType.UNTRACKED)
    def advance(context: Any, builder: Any, signature: Any, operands: Any, result: Any) -> None:
        position = builder.extract_value(operands[0], 0)
        stop = builder.extract_value(operands[0], [1, 1])
        step = builder.extract_value(operands[0], [1, 2])
        value = builder.load(position)
        builder.store(builder.add(value, step, flags=["nsw"]), position)
        result.set_valid(builder.icmp_signed("<", value, stop))
        result.yield_(builder.zext(value, ir.IntType(64)))

    extending.overload(strides, target="cuda", strict=False)(
        lambda start, stop, step: lambda start, stop, step: make(start, stop, step)
    )
    extending.overload(own_share, target="cuda", strict=False)(
        lambda start, stop: lambda start, stop: make(start + member(), stop, team_size())
    )


if not SIMULATED:
    _teach_numba()
