"""Lowering ceilings from a tile's totals before any is admitted, so that few candidates are admitted in vain."""

import math

import numpy as np

from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.admission import AT_ONCE, TileColumns, TileRows
from metricknn.search.cpu.lanes import bits_set, load, not_above, splat, store
from metricknn.search.cpu.pool import SPARE, Pool, lower_ceiling
from metricknn.search.precision.bounds import Conversion, interval

MOST_MINIMA = 3 * AT_ONCE // 4
"""The largest rank for which `by_minima` is tight enough to pay."""


@cpu_kernel
def by_minima(
    totals: np.ndarray,
    count: int,
    minima: np.ndarray,
    pool: Pool,
    errors: np.ndarray,
    worst: np.ndarray,
    conversion: Conversion,
    rank: int,
) -> None:
    """Lower the ceilings for a small k, from the least total that each SIMD lane has seen.

    A query's ``minima`` hold those totals and then their ``rank``-th, which so many different references do not
    exceed. No reference has errors beyond ``worst``.
    """
    for i in range(len(totals)):
        own = minima[i]
        least = splat(np.float32(math.inf), AT_ONCE)
        for base in range(0, count - AT_ONCE + 1, AT_ONCE):
            least = min(load(totals[i], base, AT_ONCE), least)  # in this order, NaN is passed over
        if not not_above(least, splat(own[AT_ONCE], AT_ONCE)):
            continue
        least = min(least, load(own, 0, AT_ONCE))
        store(own, 0, least)
        total = np.float32(math.inf)
        for lane in range(AT_ONCE):
            has_rank = bits_set(not_above(least, splat(own[lane], AT_ONCE))) >= rank
            total = min(total, own[lane] if has_rank else np.float32(math.inf))
        own[AT_ONCE] = total
        if total < math.inf:
            _, upper = interval(np.float64(total), errors[i], worst, conversion)
            lower_ceiling(pool, i, upper)


@cpu_kernel
def by_bisection(
    totals: np.ndarray,
    pool: Pool,
    queries: TileRows,
    references: TileColumns,
    worst: np.ndarray,
    conversion: Conversion,
    k: int,
    scratch: np.ndarray,
) -> None:
    """Lower the ceilings for a large k, to what k of a wide tile's totals prove.

    No reference's errors exceed ``worst``. ``scratch`` is as long as a row of totals.
    """
    count = len(references.groups)
    total = math.inf
    for i in range(len(pool.size)):
        row = totals[i]
        group = queries.groups[i]
        for j in range(count):
            counts = (references.groups[j] != group) & (not math.isnan(row[j]))
            scratch[j] = row[j] if counts else np.float32(math.inf)
        for j in range(count, len(scratch)):
            scratch[j] = math.inf
        total = total_above_k(scratch, k, total)
        if total < math.inf:
            _, upper = interval(total, queries.errors[i], worst, conversion)
            lower_ceiling(pool, i, upper)


@kernel_helper
def total_above_k(totals: np.ndarray, k: int, guess: float) -> float:
    """A total that k or a few more do not exceed; infinite if there is none. None may be NaN.

    The search starts from the guess, if that is finite, and bisects once it has a total on either side.
    """
    low = 2.0**-126
    high = 2.0**127
    found = math.inf
    middle = np.float32(guess if guess < math.inf else 1)
    stride = 1.125
    for _ in range(32):
        middles = splat(middle, AT_ONCE)
        count = 0
        for base in range(0, len(totals), AT_ONCE):
            count += bits_set(not_above(load(totals, base, AT_ONCE), middles))
        if count < k:
            low = float(middle)
            middle = np.float32(min(low * stride, math.sqrt(low * high)))
        else:
            high = found = float(middle)
            if count <= k + k // SPARE:
                break
            middle = np.float32(max(high / stride, math.sqrt(low * high)))
        stride = min(stride * stride, 2.0**127)
    return found
