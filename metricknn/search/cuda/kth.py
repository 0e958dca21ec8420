"""A bound on the k-th smallest of a list, from a block's histograms of integer keys."""

from typing import Any

from numba import cuda

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import (
    BUCKETS_PER_THREAD,
    MOST_TEAMS,
    add_atomically,
    block_max,
    clear_buckets,
    count_buckets,
    thread,
    thread_share,
    threads,
)
from metricknn.search.cuda.instructions import gap_above, highest_bit, int32, shifted_down, strides, uint32

NO_KEY = 2**31 - 1
"""The key of an entry that does not count."""

_KEYS_PER_THREAD = 36  # in shared memory: with the buckets, that is 45 KB for 256 threads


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
