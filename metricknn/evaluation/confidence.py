"""How a calibrated model's confidence fares on the test rows."""

from dataclasses import dataclass

import numpy as np

from metricknn.evaluation.result import Result
from metricknn.model.calibration import ClassCalibration

NO_CLASS = -1
"""The runner-up of a row whose neighbours all have one class."""

_BINS = 10


@dataclass(frozen=True, eq=False)
class ConfidenceScores:
    """For each test row, shaped (n,): its true class, its two likeliest classes as codes, and the probability of each.

    Attributes:
        source: The rows that calibrated the model, as they read in a sentence.
    """

    source: str
    truth: np.ndarray
    answers: np.ndarray
    runners_up: np.ndarray
    confidence: np.ndarray
    runner_up_chances: np.ndarray
    true_chances: np.ndarray

    @classmethod
    def of(cls, result: Result) -> "ConfidenceScores | None":
        """None if no training rows can calibrate the model fairly. It takes one more search of the test rows."""
        model = result.calibrated_model
        if model is None or not isinstance(model.calibration, ClassCalibration):
            return None
        truth = result.scored.task.targets
        columns = model.data.task.require_classes("confidence").order
        floor = model.calibration.softmax.floor / len(columns)
        runs = []
        start = 0
        engine = result.engine.options
        for _, seen in model.stream_assessed(result.scored, coverage=None, **engine):
            rows = np.arange(len(seen.labels))
            # The last column stands for every class that the model lacks.
            chances = np.c_[seen.probabilities[:, columns], np.full(len(rows), floor)]
            true_chances = chances[rows, np.minimum(truth[start + rows], len(columns))]
            answers = chances.argmax(axis=1)
            chances[rows, answers] = 0
            second_chances = chances.max(axis=1)
            runners_up = np.where(second_chances > floor, chances.argmax(axis=1), NO_CLASS)
            runs.append((answers, runners_up, seen.confidence, second_chances, true_chances))
            start += len(rows)
        return cls(model.calibration.source, truth, *map(np.concatenate, zip(*runs, strict=True)))

    @property
    def hits(self) -> np.ndarray:
        """Whether the likeliest class is the true one."""
        return self.answers == self.truth

    @property
    def log_loss(self) -> float:
        return float(-np.log(self.true_chances).mean())

    def bins(self) -> list[np.ndarray]:
        """The rows in each tenth of the range of confidence that has any."""
        numbers = np.minimum(self.confidence * _BINS, _BINS - 1).astype(int)
        return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]

    @property
    def calibration_error(self) -> float:
        """The gap between confidence and accuracy in each of the `bins`, averaged over the rows."""
        gaps = self.confidence - self.hits
        return float(sum(abs(gaps[rows].sum()) for rows in self.bins()) / len(gaps))

    def by_threshold(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each distinct confidence from the highest down, the share of rows that reach it, and their accuracy."""
        negated, places, counts = np.unique(-self.confidence, return_inverse=True, return_counts=True)
        answered = counts.cumsum()
        return -negated, answered / len(places), np.bincount(places, self.hits).cumsum() / answered

    def worst_mistakes(self) -> np.ndarray:
        """The rows that are answered wrongly, the most confident first."""
        wrong = np.flatnonzero(~self.hits)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")]
