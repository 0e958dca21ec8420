"""What the threads of a block do together: share out a loop, find a maximum, fill a histogram, and select from a list.

All threads of a block must reach each call that takes a ``scratch``, a shared array of `MOST_TEAMS` entries.
"""

from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import WARP, from_member, member, team_max, team_size
from metricknn.search.cuda.instructions import gap_above, highest_bit, int32, int64, shifted_down, strides, uint32

MOST_THREADS = 256
MOST_TEAMS = MOST_THREADS // WARP
BUCKETS_PER_THREAD = 9
"""A thread's part of a histogram. An odd number puts neighbouring threads' parts in different banks of memory."""
NO_KEY = 2**31 - 1
"""The key of an entry that does not count."""

_KEYS_PER_THREAD = 36  # in shared memory: with the buckets, that is 45 KB for 256 threads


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


@kernel_helper
def ordered(bits: int) -> int:
    """The leading 32 bits of a float as a key, which is in the order of the floats; and a key as those bits."""
    return int32(bits ^ ((bits >> 31) & NO_KEY))


@kernel_helper
def _find_bucket(buckets: Any, wanted: int) -> tuple[int, int, int]:
    """The bucket of the ``wanted``-th key, or -1 if there are fewer; and the counts before it and through it."""
    found = cuda.shared.array(3, int32)
    before, own = count_buckets(buckets)
    if before < wanted <= before + own:
        bucket = BUCKETS_PER_THREAD * thread()
        while before + buckets[bucket] < wanted:
            before += buckets[bucket]
            bucket += 1
        found[0], found[1], found[2] = bucket, before, before + buckets[bucket]
    elif thread() == threads() - 1 and before + own < wanted:
        found[0] = -1
    cuda.syncthreads()
    return found[0], found[1], found[2]


@kernel_helper
def _count_key(key: int, low: int, width: int, shift: int, buckets: Any) -> None:
    offset = gap_above(key, low)
    if offset <= width:
        add_atomically(buckets, shifted_down(offset, shift), 1)


def kth_key_finder(key_of: Function, fine_bits: int, block_threads: int) -> Function:
    """``find(entries, count, k)`` gives a key that k keys do not exceed, or `NO_KEY` if there is none.

    ``key_of(entries, at)`` reads one key. The answer is within ``2 ** fine_bits`` of the k-th, and few more than k
    keys are under it. It comes from histograms, so it does not depend on the entries' order.
    """
    bucket_count = BUCKETS_PER_THREAD * block_threads
    kept_keys = _KEYS_PER_THREAD * block_threads

    @kernel_helper
    def find(entries: Any, count: int, k: int) -> int:
        buckets = cuda.shared.array(bucket_count, int32)
        keys = cuda.shared.array(kept_keys, int32)
        scratch = cuda.shared.array(MOST_TEAMS, int32)
        if count < k:
            return NO_KEY
        least = int32(NO_KEY)
        most = int32(~NO_KEY)
        for at in thread_share(count):
            key = key_of(entries, at)
            if at < kept_keys:
                keys[at] = key
            least = min(least, key)
            most = max(most, key if key != NO_KEY else most)
        low = int32(~block_max(int32(~least), scratch))
        high = block_max(most, scratch)
        below = 0
        while low <= high:
            width = gap_above(high, low)
            shift = int32(highest_bit(width // uint32(bucket_count)) + 1)
            clear_buckets(buckets)
            for at in thread_share(min(count, kept_keys)):
                _count_key(keys[at], low, width, shift, buckets)
            for at in strides(kept_keys + thread(), count, threads()):
                _count_key(key_of(entries, at), low, width, shift, buckets)
            bucket, before, through = _find_bucket(buckets, k - below)
            if bucket < 0:
                break
            high = int32(min(high, low + ((bucket + 1) << shift) - 1))
            low = int32(low + (bucket << shift))
            if shift == 0 or (shift <= fine_bits and below + through <= k + 2 + k // 32):
                return high
            below += before
        return NO_KEY

    return find
