"""What the threads of a block do together. The simulator gives these kernels a block of one thread.

All threads of a block must reach each call that takes a ``scratch``, a shared array of `MOST_TEAMS` entries.
"""

import threading
from typing import Any

from numba import cuda
from numba.extending import overload

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.compiling.team import WARP, from_member, member, team_max, team_size
from metricknn.search.cuda.casts import int32, int64, uint32
from metricknn.search.cuda.strides import strides

MOST_THREADS = 256
MOST_TEAMS = MOST_THREADS // WARP
BUCKETS_PER_THREAD = 9
"""A thread's part of a histogram. An odd number puts neighbouring threads' parts in different banks of memory."""

_SIMULATED_ATOMICS = threading.Lock()


def thread() -> int:
    """This thread's number within its block."""
    return 0


def threads() -> int:
    return 1


def wait_for_block() -> None:
    """Wait for all threads of the block. Each then sees what the others wrote."""


def add_atomically(array: Any, index: Any, amount: int) -> int:
    """Add to an entry, and give what it held before."""
    with _SIMULATED_ATOMICS:
        before = array[index]
        array[index] = before + amount
    return before


@kernel_helper
def natural(number: int) -> int:
    """A number from 0 to 2 ** 31, marked as such, so that the compiler drops Numba's test for a negative index."""
    return int64(uint32(number))


overload(thread, strict=False)(lambda: lambda: natural(cuda.threadIdx.x))
overload(threads, strict=False)(lambda: lambda: natural(cuda.blockDim.x))
overload(wait_for_block, strict=False)(lambda: lambda: cuda.syncthreads())
overload(add_atomically, strict=False)(
    lambda array, index, amount: lambda array, index, amount: cuda.atomic.add(array, index, amount)
)


@kernel_helper
def thread_share(count: int) -> range:
    """This thread's part of ``range(count)``. Neighbouring threads get neighbouring numbers."""
    return strides(thread(), count, threads())


@kernel_helper
def team_share(count: int, block: int, blocks: int) -> range:
    """This team's part of ``range(count)``, among all teams of the grid."""
    teams = threads() // team_size()
    return strides(block * teams + thread() // team_size(), count, blocks * teams)


@kernel_helper
def block_max(value: Any, scratch: Any) -> Any:
    """The largest of the threads' values."""
    value = team_max(value)
    wait_for_block()
    if member() == 0:
        scratch[thread() // team_size()] = value
    wait_for_block()
    last_team = threads() // team_size() - 1
    return team_max(scratch[natural(min(member(), last_team))])


@kernel_helper
def bucket_count() -> int:
    return BUCKETS_PER_THREAD * threads()


@kernel_helper
def clear_buckets(buckets: Any) -> None:
    """Start a histogram in a shared int32 array of `bucket_count` entries."""
    wait_for_block()
    for offset in range(BUCKETS_PER_THREAD):
        buckets[BUCKETS_PER_THREAD * thread() + offset] = 0
    wait_for_block()


@kernel_helper
def count_buckets(buckets: Any, scratch: Any) -> tuple[int, int]:
    """The counts of all buckets before this thread's, and of its own. ``scratch`` holds int32."""
    wait_for_block()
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
        scratch[team] = through
    wait_for_block()
    before = int32(through - own)
    for earlier_team in strides(0, team, 1):
        before = int32(before + scratch[earlier_team])
    return before, own
