"""The scores of targets that are predicted by a weighted mean: numbers, and several labels."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from metricknn.scoring import classes
from metricknn.scoring.intervals import Estimate, log_normal
from metricknn.scoring.outcome import Outcome, as_columns
from metricknn.scoring.score import BlockReader, Reading, Score
from metricknn.scoring.terms import Terms, ratio
from metricknn.search import Neighbors

TermsOf = Callable[[Outcome], Terms]


class MeanReader(BlockReader):
    """Scores the running mean of the neighbours' targets at every K."""

    def start(self) -> None:
        super().start()
        self._values = self.search.padded(as_columns(self.search.known.targets))
        self._terms = [score.terms_among(self.search.population) for score in self.scores]
        self.width = self._values.shape[1] * min(self.depth, 16) // 4 + 1

    def read(self, found: Neighbors, numbers: np.ndarray) -> Reading:
        truth = self.truth[numbers]
        by_k = self.vote.weigh(found, self.ballot.k_max).running_means(self._values)
        outcomes = (Outcome(truth, self.search.known.decide(means).reshape(truth.shape)) for means in by_k)
        return self._by_k(outcomes, self._terms)


class OfMeans(Score):
    """A score that a `MeanReader` reads. A row is won by the smaller mean absolute error."""

    reader = MeanReader

    def terms_among(self, population: np.ndarray) -> TermsOf:
        """How to get the terms of some of the rows whose targets are ``population``."""
        return self.terms

    def merits(self, outcome: Outcome) -> np.ndarray:
        return -_errors(outcome).mean(axis=1)


def _errors(outcome: Outcome) -> np.ndarray:
    """The absolute errors, shaped (rows, outputs)."""
    return as_columns(np.abs(np.subtract(outcome.truth, outcome.predictions, dtype=float)))


class RSquared(OfMeans):
    """1 - squared error / squared deviation from the mean; averaged over the outputs that vary."""

    def terms_among(self, population: np.ndarray) -> TermsOf:
        mean = population[0] + (population - population[0]).mean(axis=0)
        reach = np.abs(population - mean).max(axis=0)
        unit = np.where(reach > 0, reach, np.inf)  # a constant column has no R squared, and is left out

        def explained(outcome: Outcome) -> Terms:
            spread = ((outcome.truth - mean) / unit) ** 2
            return Terms.of(spread - ((outcome.truth - outcome.predictions) / unit) ** 2, spread)

        return explained

    def terms(self, outcome: Outcome) -> Terms:
        return self.terms_among(outcome.truth)(outcome)

    def estimate(self, outcome: Outcome) -> Estimate:
        """What is not explained is a loss, and has such an interval."""
        value = self.value(outcome)
        _, least, most = log_normal(1 - value, self.moves(outcome) * outcome.overlap**0.5, outcome.units)
        return Estimate(value, 1 - most, 1 - least)


@dataclass(frozen=True)
class Error(OfMeans):
    """The mean of the errors raised to ``power``, brought back to the targets' units."""

    power: int

    sign = -1
    unit = ""

    def terms(self, outcome: Outcome) -> Terms:
        return Terms.of((_errors(outcome) ** self.power).mean(axis=1))

    def curve(self, totals: np.ndarray) -> np.ndarray:
        return ratio(totals) ** (1 / self.power)

    def moves(self, outcome: Outcome) -> np.ndarray:
        slope = self.power * self.value(outcome) ** (self.power - 1)
        return super().moves(outcome) / (slope or 1)


@dataclass(frozen=True)
class LabelScore(OfMeans):
    """A share of several labels a row, whose terms the function ``terms_of`` gives."""

    terms_of: TermsOf = field(compare=False)

    def terms(self, outcome: Outcome) -> Terms:
        return self.terms_of(outcome)

    def paired_doubt(
        self, gain: float, variance: float, baseline: Outcome, challenger: Outcome
    ) -> tuple[list[float], float]:
        """As Bonett and Price do, add a row that each side wins."""
        return [gain], variance + 2 / len(baseline.truth) ** 2


def _share_right(outcome: Outcome) -> Terms:
    return Terms.of((outcome.truth == outcome.predictions).mean(axis=1))


def _f1_of_all_labels(outcome: Outcome) -> Terms:
    _, (support, right, predicted) = outcome.counts_by_row
    return Terms.of(2 * right.sum(axis=1), support.sum(axis=1) + predicted.sum(axis=1))


R2 = RSquared("r2", "R²")
RMSE = Error("rmse", "RMSE", 2)
MAE = Error("mae", "MAE", 1)
ACCURACY = LabelScore("accuracy", "accuracy", classes.ACCURACY.terms)
MICRO_F1 = LabelScore("micro-f1", "micro-F1", _f1_of_all_labels)
MACRO_F1 = LabelScore("macro-f1", "macro-F1", classes.MACRO_F1.terms)
LABEL_ACCURACY = LabelScore("label-accuracy", "accuracy by label", _share_right)
