"""How a calibrated model's confidence fares on the test rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from metricknn.evaluation.result import Result
from metricknn.model import Model
from metricknn.model.calibration import ClassCalibration
from metricknn.scoring.shares import measures_of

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
        runs = []
        for chances, truth, floor in _chances(result, model):
            rows = np.arange(len(truth))
            true_chances = chances[rows, truth]
            answers = chances.argmax(axis=1)
            confidence = chances[rows, answers]
            chances[rows, answers] = floor
            second_chances = chances.max(axis=1)
            runners_up = np.where(second_chances > floor, chances.argmax(axis=1), NO_CLASS)
            runs.append((truth, answers, runners_up, confidence, second_chances, true_chances))
        return cls(model.calibration.source, *map(np.concatenate, zip(*runs, strict=True)))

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


def with_models_shares(result: Result) -> Result:
    """The result with its calibrated model, whose own probabilities give any log loss or ROC AUC on the test rows."""
    goal = result.goal
    if not (goal.reads_shares and result.tests_model):
        return result
    model = result.calibrated_model
    if model is None or not isinstance(model.calibration, ClassCalibration):
        return result  # calibration leaves the order of a label's shares as it is
    values = np.concatenate([measures_of(chances, truth)[goal.name] for chances, truth, _ in _chances(result, model)])
    measured = replace(result.answers, measures={**result.answers.measures, goal.name: values})
    return replace(result, measured=measured, calibration=model.calibration)


def _chances(result: Result, model: Model) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """For one run of test rows after another: their probabilities by class code, their classes, and the floor.

    A class that the model lacks has the floor, which is the least probability of any.
    """
    columns = model.data.task.as_classes().order
    floor = cast(ClassCalibration, model.calibration).softmax.floor / len(columns)
    truth = result.scored.task.targets
    lacking = ((0, 0), (0, len(result.scored.task.class_names) - len(columns)))
    for _, seen in model.stream_assessed(result.scored, coverage=None, **result.engine.options):
        own, truth = np.split(truth, [len(seen.labels)])
        yield np.pad(seen.probabilities[:, columns], lacking, constant_values=floor), own, floor
