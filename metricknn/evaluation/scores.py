"""Accuracy, balanced accuracy and macro-F1, from counts by class."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from metricknn.data.validation import check_choice
from metricknn.search import Tally

Figures = TypeVar("Figures", float, np.ndarray)

SCORES = {
    "accuracy": "accuracy",
    "balanced-accuracy": "balanced accuracy",
    "macro-f1": "macro-F1",
    "micro-f1": "micro-F1",
    "label-accuracy": "accuracy by label",
    "log-loss": "log loss",
    "map-at-r": "MAP@R",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}
"""Each score's name as an option, and in a sentence."""

TASK_SCORES = {
    "classification": ("accuracy", "balanced-accuracy", "macro-f1"),
    "regression": ("r2", "rmse", "mae"),
    "multilabel": ("accuracy", "micro-f1", "macro-f1", "label-accuracy"),
}
"""The scores that are reported for each task, its default first."""

ERRORS = ("rmse", "mae")
"""These are in the targets' units. Nothing is chosen for them."""

LOG_LOSS = "log-loss"
"""Of calibrated probabilities, in nats. It is reported only where it is the score, and lower is better."""

MAP_AT_R = "map-at-r"
"""A score of retrieval. It depends on no vote or K, so accuracy still chooses them."""


def merit(score: str, values: Figures) -> Figures:
    """Values of a score, turned so that higher is better."""
    return -values if score == LOG_LOSS else values


def check_score(score: str, task: str) -> str:
    """The score to choose for. ``accuracy``, being the default, stands for each task's own."""
    choices = [name for name in TASK_SCORES[task] if name not in ERRORS]
    if task == "classification":
        choices += [LOG_LOSS, MAP_AT_R]
    return choices[0] if score == "accuracy" else check_choice("score", score, choices)


class Counts(NamedTuple):
    """For each class: its rows, those of them classified rightly, and the rows given its label.

    The last axis is the class. ``right`` and ``predicted`` may have axes before it, such as K.
    """

    support: np.ndarray
    right: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, predictions: np.ndarray) -> "Counts":
        """Count codes: ``truth`` is shaped (n,), and ``predictions`` (..., n)."""
        classes = max(int(truth.max()), int(predictions.max())) + 1
        lists = predictions.reshape(-1, len(truth))
        shape = (*predictions.shape[:-1], classes)
        right = [np.bincount(truth[codes == truth], minlength=classes) for codes in lists]
        predicted = [np.bincount(codes, minlength=classes) for codes in lists]
        return cls(np.bincount(truth, minlength=classes), np.reshape(right, shape), np.reshape(predicted, shape))

    @property
    def recall(self) -> np.ndarray:
        """right / support, or 0 for a class without rows."""
        return self.right / np.maximum(self.support, 1)

    @property
    def precision(self) -> np.ndarray:
        """right / predicted, or 0 for a class that is never predicted."""
        return self.right / np.maximum(self.predicted, 1)

    @property
    def f1(self) -> np.ndarray:
        """2 right / (support + predicted), or 0 for a class that is neither present nor predicted."""
        return 2 * self.right / np.maximum(self.support + self.predicted, 1)

    def score(self, name: str) -> np.ndarray:
        """As in scikit-learn: recall is averaged over the classes present, F1 over those present or predicted."""
        if name == "balanced-accuracy":
            return self.recall.sum(axis=-1) / np.count_nonzero(self.support)
        if name == "macro-f1":
            return self.f1.sum(axis=-1) / np.count_nonzero(self.support + self.predicted, axis=-1)
        return self.right.sum(axis=-1) / self.support.sum()


def score_each(truth: np.ndarray, predictions: np.ndarray, name: str) -> np.ndarray:
    """The score of each list of predictions along the last axis."""
    return (predictions == truth).mean(axis=-1) if name == "accuracy" else Counts.of(truth, predictions).score(name)


def score_by_k(tally: Tally, truth: np.ndarray, name: str) -> np.ndarray:
    """The score at each K of a search. Any but accuracy needs a tally by class."""
    if tally.right_by_class is None or tally.predicted_by_class is None:
        return tally.right / len(truth)
    support = np.bincount(truth, minlength=len(tally.right_by_class))
    absent_classes = ((0, 0), (0, len(support) - len(tally.right_by_class)))
    right = np.pad(tally.right_by_class.T, absent_classes)
    predicted = np.pad(tally.predicted_by_class.T, absent_classes)
    return Counts(support, right, predicted).score(name)


@dataclass(frozen=True, eq=False)
class Outcome:
    """One classifier's answers on some rows, as class codes shaped (n,).

    Attributes:
        groups: Each row's group, as codes, where the rows of a group are not independent.
        losses: Each row's log loss, where that is the score.
    """

    truth: np.ndarray
    predictions: np.ndarray
    groups: np.ndarray | None = None
    losses: np.ndarray | None = None

    @property
    def hits(self) -> np.ndarray:
        """Whether each row is classified rightly."""
        return self.truth == self.predictions

    @property
    def row_losses(self) -> np.ndarray:
        """The ``losses``, for what cannot do without them."""
        if self.losses is None:
            raise ValueError('these answers have no probabilities; evaluate with `score="log-loss"`')
        return self.losses

    @property
    def counts(self) -> Counts:
        """The counts by class."""
        return Counts.of(self.truth, self.predictions)

    def score(self, name: str = "accuracy") -> float:
        """A share in [0, 1], or the log loss."""
        if check_choice("score", name, (*TASK_SCORES["classification"], LOG_LOSS)) == LOG_LOSS:
            return float(self.row_losses.mean())
        return float(score_each(self.truth, self.predictions, name))

    def influence(self, name: str) -> np.ndarray:
        """The derivative of a score with respect to each row's weight. The squares sum to the score's variance."""
        counts = self.counts
        truth = self.truth
        if name == "balanced-accuracy":
            return (self.hits - counts.recall[truth]) / counts.support[truth] / np.count_nonzero(counts.support)
        if name == "macro-f1":
            sizes = counts.support + counts.predicted
            f1 = counts.f1
            change = (2 * self.hits - f1[truth]) / sizes[truth] - (f1 / np.maximum(sizes, 1))[self.predictions]
            return change / np.count_nonzero(sizes)
        return (self.hits - self.hits.mean()) / len(truth)

    def confusions(self) -> list[tuple[int, int, int]]:
        """Each kind of mistake as (true class, predicted class, rows), the commonest first."""
        pairs, rows = np.unique(np.c_[self.truth, self.predictions][~self.hits], axis=0, return_counts=True)
        return [(int(pairs[at, 0]), int(pairs[at, 1]), int(rows[at])) for at in np.argsort(-rows, kind="stable")]
