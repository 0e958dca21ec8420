"""The scores of numbers. Errors are skewed, so their intervals reach farther up than down."""

from dataclasses import dataclass

import numpy as np

from metricknn.scoring.intervals import Estimate, log_normal
from metricknn.scoring.means import OfMeans, TermsOf
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.terms import Terms, ratio


class RSquared(OfMeans):
    """1 - squared error / squared deviation from the mean; averaged over the outputs that vary."""

    def terms_among(self, population: np.ndarray) -> TermsOf:
        mean = population[0] + (population - population[0]).mean(axis=0)
        unit = np.abs(population - mean).max(axis=0)
        unit[unit == 0] = np.inf  # a constant column has no R squared, and is left out

        def explained(truth: np.ndarray, predictions: np.ndarray) -> Terms:
            spread = ((truth - mean) / unit) ** 2
            return Terms.of(spread - ((truth - predictions) / unit) ** 2, spread)

        return explained

    def estimate(self, outcome: Outcome) -> Estimate:
        value = self.value(outcome)
        _, least, most = log_normal(1 - value, self.doubts(outcome), outcome.units)
        return Estimate(value, 1 - most, 1 - least)


@dataclass(frozen=True)
class Error(OfMeans):
    """The mean of the errors raised to ``power``, brought back to the targets' units."""

    power: int

    sign = -1
    unit = ""

    def terms_among(self, population: np.ndarray) -> TermsOf:
        return lambda truth, predictions: Terms.of((np.abs(truth - predictions) ** self.power).mean(axis=1))

    def curve(self, totals: np.ndarray) -> np.ndarray:
        return ratio(totals) ** (1 / self.power)

    def moves(self, outcome: Outcome) -> np.ndarray:
        slope = self.power * self.value(outcome) ** (self.power - 1)
        return self.terms(outcome).moves / (slope or 1)

    def estimate(self, outcome: Outcome) -> Estimate:
        return log_normal(self.value(outcome), self.doubts(outcome), outcome.units)


R2 = RSquared("r2", "R²")
RMSE = Error("rmse", "RMSE", 2)
MAE = Error("mae", "MAE", 1)
