"""The scores of numbers and of several labels.

Each is a ratio of two sums over the rows, or the mean of one such ratio for each column. Sums add up over slabs and
folds, and a row's share of them gives the interval.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metricknn.data.targets import decide
from metricknn.data.validation import check_choice
from metricknn.evaluation.scores import TASK_SCORES, Counts
from metricknn.search import Neighbors, Vote
from metricknn.search.reducers.stream import Slab, first_neighbors

Terms = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | float]]
"""From the truth and the predictions, each row's part of the numerator and of the denominator."""


def terms_of(score: str, all_truth: np.ndarray) -> Terms:
    """The terms of a score, for some or all of the rows whose targets are ``all_truth``, shaped (n, columns)."""
    if score != "r2":
        return _TERMS[score]
    mean = all_truth[0] + (all_truth - all_truth[0]).mean(axis=0)
    unit = np.abs(all_truth - mean).max(axis=0)
    unit[unit == 0] = np.inf  # a constant column has no R squared, and is left out

    def explained(truth: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spread = ((truth - mean) / unit) ** 2
        return spread - ((truth - predictions) / unit) ** 2, spread

    return explained


_TERMS: dict[str, Terms] = {
    "rmse": lambda truth, given: (((truth - given) ** 2).mean(axis=1), 1.0),
    "mae": lambda truth, given: (np.abs(truth - given).mean(axis=1), 1.0),
    "accuracy": lambda truth, given: ((truth == given).all(axis=1), 1.0),
    "label-accuracy": lambda truth, given: ((truth == given).mean(axis=1), 1.0),
    "micro-f1": lambda truth, given: (2 * (truth & given).sum(axis=1), truth.sum(axis=1) + given.sum(axis=1)),
    "macro-f1": lambda truth, given: (2 * (truth & given), truth.astype(np.int8) + given),
}


def ratio(sums: np.ndarray) -> np.ndarray:
    """The score of sums shaped (..., 2, columns). A column whose denominator is 0 is left out."""
    parts = sums[..., 0, :]
    wholes = sums[..., 1, :]
    counted = wholes > 0
    shares = np.divide(parts, wholes, out=np.zeros(parts.shape), where=counted)
    return shares.sum(axis=-1) / np.maximum(counted.sum(axis=-1), 1)


def moves(rows: np.ndarray) -> np.ndarray:
    """For each row of terms shaped (n, 2, columns), the `ratio` with it minus that without it."""
    sums = rows.sum(axis=0)
    return ratio(sums) - ratio(sums - rows)


def row_terms(terms: Terms, truth: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Shaped (n, 2, columns)."""
    return np.stack(np.broadcast_arrays(*terms(truth, predictions)), axis=1, dtype=float).reshape(len(truth), 2, -1)


def sums_by_k(terms: Terms, truth: np.ndarray, found: Neighbors, values: np.ndarray, vote: Vote) -> np.ndarray:
    """The sums for `ratio` at every K, shaped (K, 2, columns). ``values`` are the references' targets."""
    predictions = (decide(mean, values) for mean in vote.weigh(found).running_means(values))
    return np.array([row_terms(terms, truth, given).sum(axis=0) for given in predictions])


class TargetScorer:
    """The reducer that scores every K, and keeps the predictions at ``k``.

    Args:
        values: The references' targets, and ``truth`` the queries'; both shaped (rows, columns).
    """

    def __init__(self, values: np.ndarray, truth: np.ndarray, vote: Vote, scores: list[str], k: int | None) -> None:
        # Labels that only the queries have are never predicted.
        self._values = np.pad(values, ((0, 0), (0, truth.shape[1] - values.shape[1])))
        self._truth = truth
        self._vote = vote
        self._k = k
        self._terms = {score: terms_of(score, truth) for score in scores}
        self._sums: dict[str, np.ndarray] = {}
        self.predictions = np.empty_like(truth)

    def add(self, slab: Slab) -> None:
        for score, terms in self._terms.items():
            sums = sums_by_k(terms, self._truth[slab.span], slab.on_host, self._values, self._vote)
            self._sums[score] = self._sums.get(score, 0) + sums
        if self._k is not None:
            mean = self._vote.weigh(first_neighbors(slab.on_host, self._k)).means(self._values)
            self.predictions[slab.span] = decide(mean, self._values)

    def curve(self, score: str) -> np.ndarray:
        """The score at K = 1, 2, ..."""
        return ratio(self._sums[score])


@dataclass(frozen=True, eq=False)
class TargetOutcome:
    """Predicted numbers, or labels as booleans, beside the truth. Both are shaped (n,) or (n, columns).

    Attributes:
        groups: Each row's group, as codes, where the rows of a group are not independent.
    """

    truth: np.ndarray
    predictions: np.ndarray
    groups: np.ndarray | None = None

    @property
    def task(self) -> str:
        return "multilabel" if self.truth.dtype == bool else "regression"

    @property
    def errors(self) -> np.ndarray:
        """Each row's mean absolute error, or its share of wrong labels."""
        return np.abs(as_columns(self.truth) - as_columns(self.predictions).astype(float)).mean(axis=1)

    @property
    def hits(self) -> np.ndarray:
        """Whether each row is wholly right."""
        return self.errors == 0

    @property
    def counts(self) -> Counts:
        """For several labels, the counts by label."""
        return Counts(self.truth.sum(axis=0), (self.truth & self.predictions).sum(axis=0), self.predictions.sum(axis=0))

    def terms(self, name: str) -> np.ndarray:
        """Each row's part in a score, for `ratio` and `moves`."""
        check_choice("score", name, TASK_SCORES[self.task])
        truth = as_columns(self.truth)
        return row_terms(terms_of(name, truth), truth, as_columns(self.predictions))

    def score(self, name: str | None = None) -> float:
        """By default R squared, or the share of rows with every label right."""
        value = float(ratio(self.terms(name or TASK_SCORES[self.task][0]).sum(axis=0)))
        return value**0.5 if name == "rmse" else value


def as_columns(targets: np.ndarray) -> np.ndarray:
    """Shaped (n, columns), also where a row has one number."""
    return targets.reshape(len(targets), -1)
