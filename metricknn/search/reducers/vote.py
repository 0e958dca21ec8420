"""The one vote. It is cumulative: one pass along a query's neighbours gives the winner at every K."""

import math
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.validation import check_choice
from metricknn.search.compiling.jit import Function, kernel_helper

VOTES = ("uniform", "distance", "softmax")
TIES = ("first", "lowest")
_DISTANCE, _SOFTMAX = VOTES.index("distance"), VOTES.index("softmax")
UNRANKED = np.iinfo(np.int32).max


class VoteRule(NamedTuple):
    """A vote as kernels take it. Of two tied classes the lower ``priority`` wins, or else the one that led first."""

    codes: np.ndarray
    priority: np.ndarray
    weighting: int
    temperature: float


@dataclass(frozen=True)
class Vote:
    """How neighbours choose a class: each counts 1, ``1 / distance`` or ``exp(-distance / temperature)``."""

    name: str = "uniform"
    temperature: float = 0.07
    ties: str = "first"

    def __post_init__(self) -> None:
        check_choice("vote", self.name, VOTES)
        check_choice("tie rule", self.ties, TIES)
        if not (isinstance(self.temperature, Real) and 0 < self.temperature < math.inf):
            raise ValueError(f"temperature must be a number above 0, but is {self.temperature!r}")

    def check(self, nearest: np.ndarray) -> None:
        """Refuse nearest distances that the vote cannot weigh. Only a user's own distance can be negative."""
        if self.name == "distance" and (nearest < 0).any():
            raise ValueError("the vote 'distance' cannot weigh negative distances; choose uniform or softmax")

    def rule(self, labels: Labels) -> VoteRule:
        priority = labels.order if self.ties == "lowest" else np.zeros(len(labels.classes), np.int32)
        return VoteRule(np.array(labels.codes, np.int32), priority, VOTES.index(self.name), float(self.temperature))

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
def _weight(distance: float, nearest: float, rule: VoteRule) -> float:
    """Relative to the nearest neighbour's weight, so that none overflows and they cannot all vanish."""
    if distance == nearest:
        return 1.0
    if rule.weighting == _DISTANCE:
        return nearest / distance
    return math.exp((nearest - distance) / rule.temperature) if rule.weighting == _SOFTMAX else 1.0


@kernel_helper
def cast_votes(distances: np.ndarray, rows: np.ndarray, rule: VoteRule, votes: np.ndarray, out: np.ndarray) -> None:
    """Add the first ``len(out)`` neighbours to ``votes``, which starts at zero, and write each K's winner to out."""
    winner, most = 0, 0.0
    for rank in range(len(out)):
        code = rule.codes[rows[rank]]
        count = votes[code] + _weight(distances[rank], distances[0], rule)
        votes[code] = count
        if count > most or (count == most and rule.priority[code] < rule.priority[winner]):
            winner, most = code, count
        out[rank] = winner


@kernel_helper
def clear_votes(rows: np.ndarray, rule: VoteRule, votes: np.ndarray, winners: np.ndarray, truth: int) -> int:
    """Undo `cast_votes`, and return the true class's place. Losers that tie stand in the order of their nearest."""
    known = 0 <= truth < len(votes)
    own, winner = votes[truth] if known else 0.0, winners[len(winners) - 1]
    ahead, met = 0, False
    for rank in range(len(winners)):
        code = rule.codes[rows[rank]]
        met = met or code == truth
        if code != truth and (votes[code] > own or (votes[code] == own and (code == winner or not met))):
            ahead += 1
        votes[code] = 0.0
    if winner == truth:
        return 0
    return ahead if own > 0 else (len(votes) - 1 if known else UNRANKED)


@cache
def flip_counter(add: Function) -> Function:
    """Count a query's verdicts where they change, so that a running sum along K gives the totals.

    ``flips`` is shaped (2, classes, K), for right answers and for predictions, or (1, 1, K) for right answers alone.
    ``add(array, index, amount)`` is the device's way to add to an entry.
    """

    @kernel_helper
    def count(winners: np.ndarray, truth: int, flips: np.ndarray) -> None:
        by_class, last = flips.shape[0] > 1, -1
        for rank in range(len(winners)):
            winner = winners[rank]
            if winner == last:
                continue
            if (truth == winner) != (truth == last):
                add(flips, (0, truth if by_class else 0, rank), 1 if truth == winner else -1)
            if by_class:
                add(flips, (1, winner, rank), 1)
                if last >= 0:
                    add(flips, (1, last, rank), -1)
            last = winner

    return count
