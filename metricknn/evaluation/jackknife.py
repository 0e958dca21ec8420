"""How much each row moves a score. The squares of the moves sum to its variance, and their sum estimates its bias.

Unlike a derivative, this sees that a class with one test row vanishes without it, as rarer classes already have.
"""

from typing import NamedTuple

import numpy as np

from metricknn.evaluation.scores import Outcome


class _Counted(NamedTuple):
    """The class in which each row counts, and what it adds to that class's part and total."""

    codes: np.ndarray
    part: np.ndarray | int
    total: np.ndarray | int


def moves(outcome: Outcome, score: str) -> np.ndarray:
    """For each row, the score with it minus the score without it."""
    hits = outcome.hits
    if score == "accuracy":
        return (hits - hits.mean()) / len(hits)
    counts = outcome.counts
    # Either score is the mean, over the classes whose total is not 0, of a part divided by that total.
    if score == "balanced-accuracy":
        parts = counts.right
        totals = counts.support
        counted = [_Counted(outcome.truth, part=hits, total=1)]
    else:
        parts = 2 * counts.right
        totals = counts.support + counts.predicted
        counted = [
            _Counted(outcome.truth, part=2 * hits, total=1 + hits),
            _Counted(outcome.predictions, part=0, total=~hits),
        ]
    shares = parts / np.maximum(totals, 1)
    sums = shares.sum()
    classes = np.count_nonzero(totals)
    for codes, part, total in counted:
        left = totals[codes] - total
        sums = sums - shares[codes] + (parts[codes] - part) / np.maximum(left, 1)
        classes = classes - (left == 0)
    return outcome.score(score) - sums / np.maximum(classes, 1)


def shortfalls(outcome: Outcome, score: str) -> np.ndarray:
    """What the score on these rows may lack of that on endless rows: nothing, or one of two estimates.

    One is the jackknife's. The other is F1's own, F (1 - F) / (rows + predictions) in each class to second order.
    """
    if score == "accuracy":
        return np.zeros(1)
    sizes = outcome.counts.support + outcome.counts.predicted
    value = outcome.score(score)
    of_f1 = value * (1 - value) * np.mean(1 / sizes[sizes > 0]) if score == "macro-f1" else 0
    return np.array([0, moves(outcome, score).sum(), of_f1])


def weights(outcome: Outcome, score: str) -> np.ndarray:
    """Each row's share of the score: equal for accuracy, and otherwise equal for each class."""
    if score == "accuracy":
        return np.full(len(outcome.truth), 1 / len(outcome.truth))
    support = outcome.counts.support
    return 1 / support[outcome.truth] / np.count_nonzero(support)
