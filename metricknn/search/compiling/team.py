"""The threads that share one row: a warp on a GPU, and a single thread on the CPU.

A function of a row that loops over `own_share` and joins its results with `team_sum` serves both devices.
All members of a team must reach each of these calls together. `cuda.kernels` has a card's forms of them.
"""

from typing import Any

from numpy import uint64

from metricknn.search.compiling.jit import kernel_helper

WARP = 32


@kernel_helper
def team_size() -> int:
    return 1


@kernel_helper
def member() -> int:
    """This thread's number within its team."""
    return 0


@kernel_helper
def from_member(value: Any, source: int) -> Any:
    """The ``value`` of the member ``source``: a number of 32 or 64 bits."""
    return value


@kernel_helper
def members_where(condition: bool) -> int:
    """An integer whose bit m is set if the condition holds for member m."""
    return int(condition)


@kernel_helper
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
