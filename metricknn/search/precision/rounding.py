"""Rounding a row for a low-precision kernel, and measuring what that did to it. Both devices run these functions.

Each ``pack(row, scaling, out, errors, terms)`` writes the rounded values to ``out``, the row's errors as `bounds` reads
them, and, for a product, the two float32 terms from which `product_total` makes a total. A `team` calls it: the
members share ``out``, and each has ``errors`` and ``terms`` of its own.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy import float32, float64, int32

from metricknn.search.compiling.arithmetic import add_in_any_order, max_in_any_order, nearest_whole, raised
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import own_share, team_max, team_sum
from metricknn.search.distances.steps import PRODUCT_RUN
from metricknn.search.precision.bounds import BLANK, LENGTH, NOISE, RADIUS

CENTRE, SCALE, OTHER_CENTRE, CONSTANTS = range(4)
"""Rows of a scaling. Feature f is rounded as ``(row[f] - scaling[CENTRE, f]) * scaling[SCALE, f]``."""
ROUNDINGS, ANGULAR, REACH, BEND, HEIGHT, WEIGHT, WHOLE = range(7)
"""Columns of ``scaling[CONSTANTS]``. Scaled rows of whole numbers under ``WHOLE`` in size have exact totals."""
BIAS, GAIN = range(2)

EPSILON = 2.0**-24
RUN = 2 * PRODUCT_RUN
"""The 16-bit products of this many features are summed in 32 bits, so a run of a row is kept shorter than 2 ** 15.5."""
_RUN_LENGTH = 46_330
LARGEST_SMALL_BYTE = 63
SMALL_RUN = 128
"""Each half of so many 7-bit products is summed in 16 bits, so a half run of a row is kept shorter than 2 ** 7.5."""
_HALF_RUN_LENGTH = 177
_FARTHEST = 2.0**40  # a row farther out than this could overflow float32: it is left at zero and always scored
_MARGIN = 1 + 2.0**-20  # the rounding of the measurements themselves


@kernel_helper
def product_total(product: Any, query_bias: Any, query_gain: Any, reference_bias: Any, reference_gain: Any) -> Any:
    """A pair's total from the product of its rounded rows: twice the product is taken from the two biases."""
    gain = query_gain * reference_gain
    return (query_bias + reference_bias) - (gain + gain) * product


@kernel_helper
def difference(start: float, value: Any) -> float:
    """A float64 less a finite value. A GPU has its own way to do this and the next two; see `cuda.kernels`."""
    return start - float64(value)


@kernel_helper
def nearest_int32(value: float) -> Any:
    return int32(nearest_whole(value))


@kernel_helper
def larger_size(top: float, value: float) -> float:
    return max_in_any_order(top, abs(value))


@kernel_helper
def _scaled(row: np.ndarray, scaling: np.ndarray, f: int) -> float:
    return (float64(row[f]) - scaling[CENTRE, f]) * scaling[SCALE, f]


@kernel_helper
def _minus_scaled(row: np.ndarray, scaling: np.ndarray, f: int) -> float:
    """The negative of `_scaled`, which a GPU gets without a conversion."""
    return difference(scaling[CENTRE, f], row[f]) * scaling[SCALE, f]


@kernel_helper
def is_blank(row: np.ndarray, scaling: np.ndarray) -> bool:
    """Whether the distance is angular, and the row has no direction."""
    if not scaling[CONSTANTS, ANGULAR]:
        return False
    non_zero = 0.0
    for f in own_share(0, len(row)):
        if row[f] != 0:
            non_zero = 1.0
            break
    return team_max(non_zero) == 0


@kernel_helper
def _start(row: np.ndarray, scaling: np.ndarray, errors: np.ndarray) -> None:
    errors[RADIUS] = 0.0
    errors[NOISE] = 0.0
    errors[LENGTH] = 0.0
    errors[BLANK] = is_blank(row, scaling)


@kernel_helper
def _give_up(out: np.ndarray, width: int, errors: np.ndarray) -> None:
    for f in own_share(0, width):
        out[f] = 0
    errors[NOISE] = math.inf


def _measurer(by_halves: bool) -> Function:
    """``measure(row, scaling)`` gives the largest entry, the least gain that keeps runs short, and the squared length.

    A run is a `RUN`; or ``by_halves``, which only CPUs use, the alternate pairs of features in a `SMALL_RUN`.
    """
    features, allowed = (SMALL_RUN, _HALF_RUN_LENGTH) if by_halves else (RUN, _RUN_LENGTH)

    @kernel_helper
    def measure(row: np.ndarray, scaling: np.ndarray) -> tuple[float, float, float]:
        top = longest = squares = 0.0
        for start in range(0, len(row), features):
            first = second = 0.0
            for f in own_share(start, min(start + features, len(row))):
                value = _minus_scaled(row, scaling, f)
                top = larger_size(top, value)
                first = add_in_any_order(first, 0.0 if by_halves and f & 2 else value * value)
                if by_halves:
                    second = add_in_any_order(second, value * value if f & 2 else 0.0)
            first = team_sum(first)
            longest = max(longest, first, second)
            squares += first + second
        return team_max(top), math.sqrt(longest) / allowed, squares

    return measure


@cache
def product_packer(largest: int) -> Function:
    """The packer for squared distances, through products of whole numbers up to ``largest``, or of float32 if 0."""
    measure = _measurer(by_halves=largest == LARGEST_SMALL_BYTE)

    @kernel_helper
    def pack(row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
        _start(row, scaling, errors)
        terms[BIAS] = 0
        terms[GAIN] = 0
        top, least_gain, squares = measure(row, scaling)
        if not squares < _FARTHEST**2:
            _give_up(out, len(row), errors)
            return
        gain = 1.0
        if largest:
            gain = float64(float32(_MARGIN * max(top / largest, least_gain, 2.0**-56)))
        minus_inverse = -1 / gain
        moved = 0.0
        squares = 0.0
        for f in own_share(0, len(row)):
            value = _minus_scaled(row, scaling, f) * minus_inverse
            rounded = nearest_whole(value) if largest else float64(float32(value))
            out[f] = nearest_int32(value) if largest else rounded
            moved = add_in_any_order(moved, (value - rounded) * (value - rounded))
            squares = add_in_any_order(squares, rounded * rounded)
        moved = team_sum(moved)
        squares = team_sum(squares) * (gain * gain)
        errors[RADIUS] = _MARGIN * gain * math.sqrt(moved) + 2.0**-48 * math.sqrt(squares) + 2.0**-400
        errors[LENGTH] = _MARGIN * math.sqrt(squares) + errors[RADIUS]
        errors[NOISE] = (scaling[CONSTANTS, ROUNDINGS] + 10) * EPSILON * squares + (len(row) + 4) * 2.0**-125
        terms[BIAS] = squares
        terms[GAIN] = gain

    return pack


@kernel_helper
def _set_bias(bias: float, noise: float, fits: bool, errors: np.ndarray, terms: np.ndarray) -> None:
    """Give a packed product a bias other than its squared length. ``noise`` is the bias's own float64 error."""
    errors[LENGTH] *= 2  # the total holds twice the product, and so twice its error
    terms[BIAS] = bias if fits else 0.0
    errors[NOISE] += 4 * EPSILON * abs(bias) + noise if fits else math.inf


@cache
def inner_product_packer(largest: int) -> Function:
    """The packer for minus the inner product. Rows meet less their centre c, with the bias ``-c . (row - c / 2)``."""
    pack_product = product_packer(largest)

    @kernel_helper
    def pack(row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
        pack_product(row, scaling, out, errors, terms)
        rise = 0.0
        size = 0.0
        for f in own_share(0, len(row)):
            value = float64(row[f])
            centre = scaling[CENTRE, f]
            rise = add_in_any_order(rise, centre * (value - centre / 2))
            size = add_in_any_order(size, value * value + centre * centre)
        bias = -team_sum(rise) * scaling[CONSTANTS, WEIGHT]
        size = team_sum(size) * scaling[CONSTANTS, WEIGHT]
        _set_bias(bias, (len(row) + 8) * 2.0**-50 * size, size < _FARTHEST**2, errors, terms)

    return pack


@cache
def tangent_packer(largest: int, is_query: bool) -> Function:
    """The packer for a divergence: a query's values meet a reference's gradient, and all else goes into the biases."""
    pack_product = product_packer(largest)

    @kernel_helper
    def pack(row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
        width = len(row) // 2
        pack_product(row[:width] if is_query else row[width : 2 * width], scaling, out, errors, terms)
        rise = 0.0
        size = 0.0
        for f in own_share(0, width):
            slope = scaling[OTHER_CENTRE, f] if is_query else row[width + f]
            centre = scaling[CENTRE if is_query else OTHER_CENTRE, f]
            rise += slope * (row[f] - centre)
            size += abs(slope) * (abs(row[f]) + abs(centre))
        height = row[2 * width]
        weight = scaling[CONSTANTS, WEIGHT]
        bias = (height - scaling[CONSTANTS, HEIGHT] - team_sum(rise)) * weight
        size = team_sum(size) + abs(height) + abs(scaling[CONSTANTS, HEIGHT])
        noise = (width + 8) * 2.0**-50 * size * weight
        _set_bias(bias if is_query else -bias, noise, abs(bias) < _FARTHEST**2, errors, terms)

    return pack


@kernel_helper
def _is_whole(row: np.ndarray, scaling: np.ndarray, out: np.ndarray) -> bool:
    """Whether ``out`` holds the row as small whole numbers, with no rounding at all.

    The scale is then a power of two and the centre a small multiple of its inverse, so undoing them is exact.
    """
    bound = scaling[CONSTANTS, WHOLE]
    if not bound:
        return False
    step = 1 / scaling[SCALE, 0]
    stray = 0.0
    for f in own_share(0, len(row)):
        whole = nearest_whole(min(max(float64(out[f]), 1 - bound), bound - 1))
        stray = max_in_any_order(stray, abs(scaling[CENTRE, f] + whole * step - float64(row[f])))
    return team_max(stray) == 0


@kernel_helper
def pack_floats(row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
    """Pack a row for sums of powers of float32 gaps."""
    _start(row, scaling, errors)
    moved = 0.0
    top = 0.0
    for f in own_share(0, len(row)):
        value = _scaled(row, scaling, f)
        out[f] = value
        top = larger_size(top, value)
        centring = 2.0**-52 * abs(value) if scaling[CENTRE, f] else 0.0
        moved = max_in_any_order(moved, abs(value - float64(float32(value))) + centring)
    moved = team_max(moved)
    if not team_max(top) < _FARTHEST:
        _give_up(out, len(row), errors)
        return
    if _is_whole(row, scaling, out):
        return
    errors[RADIUS] = _MARGIN * scaling[CONSTANTS, REACH] * raised(moved, scaling[CONSTANTS, BEND])
    errors[NOISE] = 2 * len(row) * raised(2.0**-126, scaling[CONSTANTS, BEND])


@cache
def level_packer(top: float, sums_gaps: bool) -> Function:
    """The packer for the sum of the gaps between bytes up to ``top``, or else for the largest gap.

    All rows have one scale, so values beyond it are clipped.
    """

    @kernel_helper
    def pack(row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray) -> None:
        _start(row, scaling, errors)
        moved = 0.0
        for f in own_share(0, len(row)):
            value = _scaled(row, scaling, f)
            rounded = nearest_whole(min(max(value, 0.0), top))
            out[f] = int32(rounded)
            change = abs(value - rounded)
            moved = add_in_any_order(moved, change) if sums_gaps else max_in_any_order(moved, change)
        if not _is_whole(row, scaling, out):
            moved = team_sum(moved) if sums_gaps else team_max(moved)
            errors[RADIUS] = _MARGIN * moved + (len(row) if sums_gaps else 1) * 2.0**-42

    return pack


@kernel_helper
def pack_unchanged(
    row: np.ndarray, scaling: np.ndarray, out: np.ndarray, errors: np.ndarray, terms: np.ndarray
) -> None:
    """Pack a row for a user's step, which runs in float64. Only the step's result is rounded."""
    _start(row, scaling, errors)
    for f in own_share(0, len(row)):
        out[f] = row[f]
    errors[NOISE] = 2.0**-126
