"""The one vote. It is cumulative: one pass along a query's neighbours gives the winner at every K."""

import math
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy import uint32

from metricknn.data.labels import Labels
from metricknn.data.validation import check_choice
from metricknn.search.compiling.jit import Function, kernel_helper

VOTES = ("uniform", "distance", "softmax")
TIES = ("first", "lowest")
CLASS_WEIGHTS = ("balanced",)
_DISTANCE = VOTES.index("distance")
_SOFTMAX = VOTES.index("softmax")
UNRANKED = np.iinfo(np.int32).max
NO_WINNER = -2
"""The winner before the first vote. It is no class's code, nor that of an unknown label."""


class VoteRule(NamedTuple):
    """A vote as kernels take it. Of two tied classes the lower ``priority`` wins, or else the one that led first.

    A class stands at the total of its neighbours' weights over its entry in ``divisors``.
    """

    codes: np.ndarray
    priority: np.ndarray
    weighting: int
    temperature: float
    divisors: np.ndarray


@dataclass(frozen=True)
class Vote:
    """How neighbours choose a class: each counts 1, ``1 / distance`` or ``exp(-distance / temperature)``.

    With ``class_weight="balanced"``, each class's total is divided by its number of references.
    """

    name: str = "uniform"
    temperature: float = 0.07
    ties: str = "first"
    class_weight: str | None = None

    def __post_init__(self) -> None:
        check_choice("vote", self.name, VOTES)
        check_choice("tie rule", self.ties, TIES)
        if self.class_weight is not None:
            check_choice("`class_weight`", self.class_weight, CLASS_WEIGHTS)
        if not (isinstance(self.temperature, Real) and 0 < self.temperature < math.inf):
            raise ValueError(f"temperature must be a number above 0, but is {self.temperature!r}")

    def check(self, nearest: np.ndarray) -> None:
        """Refuse nearest distances that the vote cannot weigh. An inner product or a user's own can be negative."""
        if self.name == "distance" and (nearest < 0).any():
            raise ValueError("the vote 'distance' cannot weigh negative distances; choose uniform or softmax")

    def check_task(self, task: str) -> None:
        """Refuse class weights where a row has no one class."""
        if self.class_weight is not None and task != "classification":
            raise ValueError(f"`class_weight` needs one class a row, but the task is {task}; leave it out")

    def rule(self, labels: Labels) -> VoteRule:
        priority = labels.order if self.ties == "lowest" else np.zeros(len(labels.classes), np.int32)
        codes = np.array(labels.codes, np.int32)
        return VoteRule(codes, priority, VOTES.index(self.name), float(self.temperature), self.divisors(labels))

    def divisors(self, labels: Labels) -> np.ndarray:
        """What each class's total is divided by, in the order of the codes."""
        if self.class_weight is None:
            return np.ones(len(labels.classes))
        return np.maximum(np.bincount(labels.codes, minlength=len(labels.classes)), 1.0)

    ballot = rule  # its name in version 0.1.0


@dataclass(frozen=True, eq=False)
class Tally:
    """What one search says of every K. Entry ``K - 1`` of a curve is for K.

    Attributes:
        right: The queries classified correctly, shaped (k_max,).
        right_by_class, predicted_by_class: The same by class, and the predictions of each; (classes, k_max).
        predictions: Each query's class code at the K asked for.
        truth_rank: The place of each query's true class in that vote: 0 if it won, last if it got no vote.
    """

    right: np.ndarray
    right_by_class: np.ndarray | None = None
    predicted_by_class: np.ndarray | None = None
    predictions: np.ndarray | None = None
    truth_rank: np.ndarray | None = None


@kernel_helper
def neighbor_weight(distance: float, nearest: float, rule: VoteRule) -> float:
    """Relative to the nearest neighbour's weight, so that none overflows and they cannot all vanish."""
    if distance == nearest:
        return 1.0
    if rule.weighting == _DISTANCE:
        return nearest / distance
    return math.exp((nearest - distance) / rule.temperature) if rule.weighting == _SOFTMAX else 1.0


@kernel_helper
def standing(total: float, code: int, rule: VoteRule) -> float:
    """What a class is ranked by. The total is divided whole, so that 3 votes of 30 tie exactly with 1 of 10."""
    divisor = rule.divisors[code]
    return total if divisor == 1.0 else total / divisor


@kernel_helper
def takes_lead(count: float, code: int, most: float, winner: int, rule: VoteRule) -> bool:
    """Whether a class that has just reached the standing ``count`` displaces the winner, which stands at ``most``."""
    return count > most or (count == most and rule.priority[uint32(code)] < rule.priority[uint32(winner)])


@kernel_helper
def cast_votes(distances: np.ndarray, rows: np.ndarray, rule: VoteRule, votes: np.ndarray, out: np.ndarray) -> None:
    """Add the first ``len(out)`` neighbours to ``votes``, which starts at zero, and write each K's winner to out."""
    winner = 0
    most = 0.0
    for rank in range(len(out)):
        code = rule.codes[rows[rank]]
        votes[code] += neighbor_weight(distances[rank], distances[0], rule)
        count = standing(votes[code], code, rule)
        if takes_lead(count, code, most, winner, rule):
            winner = code
            most = count
        out[rank] = winner


@kernel_helper
def is_ahead(count: float, own: float, wins_ties: bool) -> bool:
    """Whether a class that stands at ``count`` is placed before the true class, which stands at ``own``."""
    return count > own or (count == own and wins_ties)


@kernel_helper
def place_of(truth: int, own: float, winner: int, ahead: int, classes: int) -> int:
    """The true class's place, where ``ahead`` classes are before it: last if it got no vote."""
    if winner == truth:
        return 0
    if not 0 <= truth < classes:
        return UNRANKED
    return ahead if own > 0 else classes - 1


@kernel_helper
def clear_votes(rows: np.ndarray, rule: VoteRule, votes: np.ndarray, winners: np.ndarray, truth: int) -> int:
    """Undo `cast_votes`, and return the true class's place. Losers that tie stand in the order of their nearest."""
    known = 0 <= truth < len(votes)
    own = standing(votes[truth], truth, rule) if known else 0.0
    winner = winners[len(winners) - 1]
    ahead = 0
    met = False
    for rank in range(len(winners)):
        code = rule.codes[rows[rank]]
        met = met or code == truth
        if code != truth and is_ahead(standing(votes[code], code, rule), own, code == winner or not met):
            ahead += 1
        votes[code] = 0.0
    return place_of(truth, own, winner, ahead, len(votes))


@cache
def flip_counter(add: Function) -> Function:
    """Count a query's verdicts where they change, so that a running sum along K gives the totals.

    The result is ``count(last, winner, rank, truth, flips)``, where ``last`` won at the rank before.
    ``flips`` is shaped (2, classes, K), for right answers and for predictions, or (1, 1, K) for right answers alone.
    ``add(array, index, amount)`` is the device's way to add to an entry.
    """

    @kernel_helper
    def count(last: int, winner: int, rank: int, truth: int, flips: np.ndarray) -> None:
        if winner == last:
            return
        by_class = flips.shape[0] > 1
        if (truth == winner) != (truth == last):
            add(flips, (0, truth if by_class else 0, rank), 1 if truth == winner else -1)
        if by_class:
            add(flips, (1, winner, rank), 1)
            if last != NO_WINNER:
                add(flips, (1, last, rank), -1)

    return count
