"""What the threads of a block do together: share out a loop, find a maximum, and fill a histogram.

All threads of a block must reach each call that takes a ``scratch``, a shared array of `MOST_TEAMS` entries.
"""

from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.compiling.team import WARP, from_member, member, team_max, team_size
from metricknn.search.cuda.instructions import int32, int64, strides, uint32

MOST_THREADS = 256
MOST_TEAMS = MOST_THREADS // WARP
BUCKETS_PER_THREAD = 9
"""A thread's part of a histogram. An odd number puts neighbouring threads' parts in different banks of memory."""


@kernel_helper
def natural(number: int) -> int:
    """A number from 0 to 2 ** 31, marked as such, so that the compiler drops Numba's test for a negative index."""
    return int64(uint32(number))


@kernel_helper
def thread() -> int:
    """This thread's number within its block."""
    return natural(cuda.threadIdx.x)


@kernel_helper
def threads() -> int:
    return natural(cuda.blockDim.x)


@kernel_helper
def add_atomically(array: Any, index: Any, amount: int) -> int:
    """Add to an entry, and give the natural number that it held before."""
    return natural(cuda.atomic.add(array, index, amount))


@kernel_helper
def thread_share(count: int) -> range:
    """This thread's part of ``range(count)``. Neighbouring threads get neighbouring numbers."""
    return strides(thread(), count, threads())


@kernel_helper
def team_share(count: int) -> range:
    """This team's part of ``range(count)``, among all teams of the grid."""
    teams = threads() // team_size()
    return strides(cuda.blockIdx.x * teams + thread() // team_size(), count, cuda.gridDim.x * teams)


@kernel_helper
def block_max(value: Any, scratch: Any) -> Any:
    """The largest of the threads' values."""
    value = team_max(value)
    cuda.syncthreads()
    if member() == 0:
        scratch[thread() // team_size()] = value
    cuda.syncthreads()
    last_team = threads() // team_size() - 1
    return team_max(scratch[natural(min(member(), last_team))])


@kernel_helper
def clear_buckets(buckets: Any) -> None:
    """Start a histogram in a shared int32 array that has `BUCKETS_PER_THREAD` entries for each thread."""
    cuda.syncthreads()
    for offset in range(BUCKETS_PER_THREAD):
        buckets[BUCKETS_PER_THREAD * thread() + offset] = 0
    cuda.syncthreads()


@kernel_helper
def count_buckets(buckets: Any) -> tuple[int, int]:
    """The counts of all buckets before this thread's, and of its own."""
    team_totals = cuda.shared.array(MOST_TEAMS, int32)
    cuda.syncthreads()
    own = int32(0)
    for offset in range(BUCKETS_PER_THREAD):
        own = int32(own + buckets[BUCKETS_PER_THREAD * thread() + offset])
    through = own
    distance = 1
    while distance < team_size():
        earlier = from_member(through, member() - distance)
        if member() >= distance:
            through = int32(through + earlier)
        distance *= 2
    team = thread() // team_size()
    if member() == team_size() - 1:
        team_totals[team] = through
    cuda.syncthreads()
    before = int32(through - own)
    for earlier_team in strides(0, team, 1):
        before = int32(before + team_totals[earlier_team])
    return before, own
