"""The steps and finishes of the distances that are not norms. All work in float64, on both devices.

A distance that needs two sums keeps them as the real and the imaginary part of one complex total.
"""

import math

from numpy import int64

from metricknn.search.compiling.arithmetic import times
from metricknn.search.compiling.jit import kernel_helper


@kernel_helper
def ratio(total: complex) -> float:
    """The first sum over the second, or 0 if the first is 0."""
    if total.real == 0:
        return 0.0
    return total.real / total.imag if total.imag else math.inf


@kernel_helper
def hamming_step(total: complex, a: float, b: float) -> complex:
    return total + complex(1.0 if a != b else 0.0, 1.0)


@kernel_helper
def jaccard_step(total: complex, a: float, b: float) -> complex:
    in_one = (a != 0) != (b != 0)
    in_either = (a != 0) | (b != 0)
    return total + complex(1.0 if in_one else 0.0, 1.0 if in_either else 0.0)


@kernel_helper
def bray_curtis_step(total: complex, a: float, b: float) -> complex:
    return total + complex(abs(a - b), abs(a + b))


@kernel_helper
def canberra_step(total: float, a: float, b: float) -> float:
    size = abs(a) + abs(b)
    return total + abs(a - b) / (size if size else 1.0)


@kernel_helper
def differing_bits_step(total: float, a: float, b: float) -> float:
    """Each value is a byte, signed or not. Its bits are counted in twos, then in fours, then all eight."""
    bits = (int64(a) ^ int64(b)) & 0xFF
    bits = (bits & 0x55) + (bits >> 1 & 0x55)
    bits = (bits & 0x33) + (bits >> 2 & 0x33)
    return total + (bits & 0x0F) + (bits >> 4)


@kernel_helper
def chords_step(total: complex, a: float, b: float) -> complex:
    """Adds to the squared chords from one unit vector to the other and to the other's antipode."""
    return total + complex(times(a - b, a - b), times(a + b, a + b))


@kernel_helper
def angle(total: complex) -> float:
    """The angle, from the two chords. Unlike an arcsine of one, it stays accurate near the antipode."""
    return 2 * math.atan2(math.sqrt(total.real), math.sqrt(total.imag))


@kernel_helper
def jensen_shannon_step(total: float, a: float, b: float) -> float:
    """Adds half of ``p log(p / m) + q log(q / m)``, where a and b are the roots of p and q, and m their mean."""
    p = times(a, a)
    q = times(b, b)
    if p == 0 or q == 0:
        return total + times(p + q, math.log(2.0) / 2)
    mean = (p + q) / 2
    skew = times(a - b, a + b) / (p + q)
    if abs(skew) > 0.5:
        return total + (times(p, math.log(p / mean)) + times(q, math.log(q / mean))) / 2
    # The same, in a form whose two terms do not cancel when the shares are close.
    return total + times(mean, times(skew, math.atanh(skew)) + math.log1p(-times(skew, skew)) / 2)
