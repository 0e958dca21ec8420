"""The arithmetic of a vote, which the kernels of both devices share.

A vote is cumulative: one pass along a query's neighbours gives the winner at every K.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32

from metricknn.search.compiling.jit import kernel_helper

UNIFORM, INVERSE_DISTANCE, SOFTMAX = range(3)
UNRANKED = np.iinfo(np.int32).max
NO_WINNER = -2
"""The winner before the first vote. It is no class's code, nor that of an unknown label."""


class WeightRule(NamedTuple):
    """How a distance becomes a weight. ``formula`` is `UNIFORM`, `INVERSE_DISTANCE` or `SOFTMAX`."""

    formula: int
    temperature: float


class ClassRule(NamedTuple):
    """How classes are compared; both arrays are indexed by class code.

    A class stands at the total of its neighbours' weights over its entry in ``divisors``. Of two that tie, the one
    with the lower ``priority`` wins, or else the one that led first.
    """

    priority: np.ndarray
    divisors: np.ndarray


class VoteRule(NamedTuple):
    """A whole vote as kernels take it. ``codes`` holds each reference's class."""

    codes: np.ndarray
    weights: WeightRule
    classes: ClassRule
    least_divisor: float


@kernel_helper
def neighbor_weight(distance: float, nearest: float, rule: WeightRule) -> float:
    """A neighbour's weight, scaled so that the nearest has 1. So none overflows, and they cannot all vanish."""
    if distance == nearest:
        return 1.0
    if rule.formula == INVERSE_DISTANCE:
        return nearest / distance
    return math.exp((nearest - distance) / rule.temperature) if rule.formula == SOFTMAX else 1.0


@kernel_helper
def standing(total: float, code: int, rule: ClassRule) -> float:
    """What a class is ranked by. The total is divided whole, so that 3 votes of 30 tie exactly with 1 of 10."""
    divisor = rule.divisors[code] if len(rule.divisors) else 1.0
    return total if divisor == 1.0 else total / divisor


@kernel_helper
def takes_lead(count: float, code: int, most: float, winner: int, rule: ClassRule) -> bool:
    """Whether a class that has just reached the standing ``count`` displaces the winner, which stands at ``most``."""
    return count > most or (count == most and rule.priority[uint32(code)] < rule.priority[uint32(winner)])
