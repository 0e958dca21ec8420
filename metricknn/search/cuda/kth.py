"""A bound on the k-th smallest of a list, from a block's histogram of integer keys. It takes one pass over the list."""

from functools import cache
from typing import Any, NamedTuple

from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.cuda.block import (
    BUCKETS_PER_THREAD,
    add_atomically,
    block_max,
    clear_buckets,
    count_buckets,
    thread,
    thread_share,
    threads,
    wait_for_block,
)
from metricknn.search.cuda.casts import int32, int64, uint32
from metricknn.search.cuda.instructions import gap_above, highest_bit, shifted_down
from metricknn.search.cuda.strides import strides

NO_KEY = 2**31 - 1
"""The key of an entry that does not count."""
KEYS_PER_THREAD = 36
"""Kept in shared memory. With the buckets, that is 45 KB for 256 threads."""

_BUCKET, _BELOW, _THROUGH = range(3)


class Workspace(NamedTuple):
    """Shared int32 arrays: `BUCKETS_PER_THREAD` and `KEYS_PER_THREAD` for each thread, and a block's scratch."""

    buckets: Any
    keys: Any
    scratch: Any


@kernel_helper
def ordered(bits: int) -> int:
    """The leading 32 bits of a float as a key, which is in the order of the floats; and a key as those bits."""
    return int32(bits ^ ((bits >> 31) & NO_KEY))


@kernel_helper
def _find_bucket(workspace: Workspace, wanted: int) -> tuple[int, int, int]:
    """The bucket of the ``wanted``-th key, or -1 if there are fewer; and the counts before it and through it."""
    buckets, _, found = workspace
    before, own = count_buckets(buckets, workspace.scratch)
    wait_for_block()
    if before < wanted <= before + own:
        bucket = BUCKETS_PER_THREAD * thread()
        while before + buckets[bucket] < wanted:
            before += buckets[bucket]
            bucket += 1
        found[_BUCKET] = bucket
        found[_BELOW] = before
        found[_THROUGH] = before + buckets[bucket]
    elif thread() == threads() - 1 and before + own < wanted:
        found[_BUCKET] = -1
    wait_for_block()
    return int64(found[_BUCKET]), int64(found[_BELOW]), int64(found[_THROUGH])


@kernel_helper
def _count_key(key: int, low: int, width: int, shift: int, buckets: Any) -> None:
    offset = gap_above(key, low)
    if offset <= width:
        add_atomically(buckets, shifted_down(offset, shift), 1)


@cache
def kth_key_finder(key_of: Function, fine_bits: int) -> Function:
    """``find(entries, count, k, workspace)`` gives a key that k keys do not exceed, or `NO_KEY` if there is none.

    ``key_of(entries, at)`` reads one key. The answer is within ``2 ** fine_bits`` of the k-th, and few more than k
    keys are under it. It does not depend on the entries' order.
    """

    @kernel_helper
    def find(entries: Any, count: int, k: int, workspace: Workspace) -> int:
        if count < k:
            return NO_KEY
        buckets, keys, scratch = workspace
        least = int32(NO_KEY)
        most = int32(~NO_KEY)
        for at in thread_share(count):
            key = key_of(entries, at)
            if at < len(keys):
                keys[at] = key
            least = min(least, key)
            most = max(most, key if key != NO_KEY else most)
        low = int32(~block_max(int32(~least), scratch))
        high = block_max(most, scratch)
        below = 0
        while low <= high:
            width = gap_above(high, low)
            shift = int32(highest_bit(width // uint32(len(buckets))) + 1)
            clear_buckets(buckets)
            for at in thread_share(min(count, len(keys))):
                _count_key(keys[at], low, width, shift, buckets)
            for at in strides(len(keys) + thread(), count, threads()):
                _count_key(key_of(entries, at), low, width, shift, buckets)
            bucket, before, through = _find_bucket(workspace, k - below)
            if bucket < 0:
                break
            high = int32(min(high, low + ((bucket + 1) << shift) - 1))
            low = int32(low + (bucket << shift))
            if shift == 0 or (shift <= fine_bits and below + through <= k + 2 + k // 32):
                return high
            below += before
        return NO_KEY

    return find
