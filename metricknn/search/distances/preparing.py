"""What a distance or a normalisation does to each row on its own, in float64. Both devices run these functions.

Each public function takes the device's `Fold` and returns ``prepare(row, out, shift, mean)``, which a `team` calls.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy import float64

from metricknn.search.compiling.arithmetic import max_in_any_order, power, raised, times
from metricknn.search.compiling.jit import Function, kernel_helper
from metricknn.search.compiling.team import member, own_share, team_max, team_sum, wait_for_team
from metricknn.search.distances.steps import Fold, add

Preparation = Callable[[Fold], Function]


@kernel_helper
def _divide(out: np.ndarray, divisor: float) -> None:
    if divisor > 0:
        for f in own_share(0, len(out)):
            out[f] /= divisor


@kernel_helper
def _divide_by_largest(out: np.ndarray) -> None:
    """Divide a row by its largest entry, so that no power of an entry overflows and they do not all vanish."""
    largest = 0.0
    for f in own_share(0, len(out)):
        largest = max_in_any_order(largest, abs(out[f]))
    _divide(out, team_max(largest))


@cache
def _row_sum(term: Function, fold: Fold) -> Function:
    """``row -> sum(term(value))``, in the order of the deciding score."""
    total_of = fold(kernel_helper(lambda total, value, unused: total + term(value)), add)

    @kernel_helper
    def row_sum(row: np.ndarray) -> float:
        wait_for_team()
        total = total_of(row, row)
        wait_for_team()
        return total

    return row_sum


@cache
def _to_unit_norm(p: float, fold: Fold) -> Function:
    """Divides a non-zero row by its p-norm, in place. A norm beyond float64's range leaves NaN."""
    if p == math.inf:
        return _divide_by_largest
    raise_to_p = power(p)
    sum_of_powers = _row_sum(kernel_helper(lambda value: raise_to_p(abs(value))), fold)

    @kernel_helper
    def to_unit_norm(out: np.ndarray) -> None:
        _divide_by_largest(out)
        norm = raised(sum_of_powers(out), 1 / p)
        _divide(out, norm)
        if norm == math.inf:
            for f in own_share(0, len(out)):
                out[f] = math.nan

    return to_unit_norm


@cache
def unit_rows(p: float) -> Preparation:
    """Each row over its p-norm; for infinite p, over its largest entry. A row of zeros stays as it is."""

    def for_device(fold: Fold) -> Function:
        to_unit_norm = _to_unit_norm(p, fold)

        @kernel_helper
        def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
            for f in own_share(0, len(out)):
                out[f] = row[f]
            to_unit_norm(out)

        return prepare

    return for_device


def centred_unit_rows(fold: Fold) -> Function:
    """Each row less its own mean, over its length."""
    to_unit_length = _to_unit_norm(2.0, fold)
    row_sum = _row_sum(power(1.0), fold)

    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        # Taking off the first entry leaves a constant row at exactly zero.
        for f in own_share(0, len(out)):
            out[f] = times(float64(row[f]), 0.5) - times(float64(row[0]), 0.5)
        _divide_by_largest(out)
        own_mean = row_sum(out) / len(out)
        for f in own_share(0, len(out)):
            out[f] -= own_mean
        to_unit_length(out)

    return prepare


def square_roots(fold: Fold) -> Function:
    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        for f in own_share(0, len(out)):
            out[f] = math.sqrt(float64(row[f]))

    return prepare


@kernel_helper
def _flushed(value: float) -> float:
    """Zero for a value so small that the square of a gap from it could vanish."""
    return value if abs(value) > 1e-130 else 0.0


def roots_of_shares(fold: Fold) -> Function:
    """The square roots of a row that has been divided by its sum."""
    to_shares = unit_rows(1.0)(fold)

    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        to_shares(row, out, shift, mean)
        for f in own_share(0, len(out)):
            out[f] = _flushed(math.sqrt(out[f]))

    return prepare


def points_on_sphere(fold: Fold) -> Function:
    """A latitude and a longitude as a unit vector."""

    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        latitude = float64(row[0])
        longitude = float64(row[1])
        if member() == 0:
            out[0] = math.cos(latitude) * math.cos(longitude)
            out[1] = _flushed(math.cos(latitude) * math.sin(longitude))
            out[2] = _flushed(math.sin(latitude))

    return prepare


def tangent_rows(convex: Function) -> Preparation:
    """Each row as its values, the gradient there, and the function's value. ``convex(x, m)`` gives a term and slope."""

    @kernel_helper
    def prepare(row: np.ndarray, out: np.ndarray, shift: float, mean: np.ndarray) -> None:
        width = len(row)
        height = 0.0
        for f in own_share(0, width):
            value = float64(row[f]) + shift
            term, slope = convex(value, mean[f] + shift)
            out[f] = value
            out[width + f] = slope
            height += term
        height = team_sum(height)
        if member() == 0:
            out[2 * width] = height

    return lambda fold: prepare


@kernel_helper
def _log_ratio(x: float, m: float) -> float:
    return math.log1p((x - m) / m) if x > m / 2 else math.log(x / m)


# Adding a linear function to a convex one leaves its divergence as it was. These two are tilted to be flat and zero
# at the references' mean m, which keeps their values as small as the divergences that are found by subtracting them.
@kernel_helper
def entropy(x: float, m: float) -> tuple[Any, Any]:
    slope = _log_ratio(x, m)
    return times(x, slope) - (x - m), slope


@kernel_helper
def burg_entropy(x: float, m: float) -> tuple[Any, Any]:
    return (x - m) / m - _log_ratio(x, m), (x - m) / m / x
