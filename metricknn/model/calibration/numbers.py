"""Conformal intervals for numbers, which are wider where the neighbours disagree or are far."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from metricknn.data.rows import Rows
from metricknn.data.tasks import Regression
from metricknn.model.calibration.base import Assessor, Calibration, remoteness
from metricknn.scoring.outcome import as_columns
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Neighbors, WeightedNeighbors

if TYPE_CHECKING:
    from metricknn.model.model import Model, Predictions

_ROUNDS = 60
_LEAST_PART = 0.02
"""No sign of doubt gets less than this share of the mean error, so that a far or a torn query always shows it."""


class NumberAssessment(NamedTuple):
    """How sure a model of numbers is of each of n queries.

    Attributes:
        values: The predictions. The truth lies from ``low`` to ``high`` at the coverage asked for, in each output.
        familiarity: In (0, 1]: the share of calibrating rows that were at least as novel to the references.
        neighbors: The K references that were averaged, and ``weights`` each one's part in the mean.
    """

    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    familiarity: np.ndarray
    neighbors: Neighbors
    weights: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumberCalibration(Calibration):
    """A row's conformity is minus its error, in units of the error that was expected of it.

    That is a weighted sum of four signs of doubt: 1; how far the neighbours' values lie from the prediction; how much
    of that exceeds ``calm``, which a slope alone may explain; and how far beyond ``nearest`` the neighbours lie.
    Their ``weights`` are shaped (outputs, 4).
    """

    weights: np.ndarray
    calm: np.ndarray
    nearest: float

    @classmethod
    def evidence(
        cls, found: Neighbors, voters: WeightedNeighbors | None, known: Regression, truth: np.ndarray
    ) -> Evidence:
        assert voters is not None
        table = as_columns(known.targets)
        return Evidence(found.distances, table[found.indices[:, : cls.deepest]], as_columns(truth), voters.means(table))

    @classmethod
    def _fitted(cls, evidence: Evidence, columns: int, importance: np.ndarray) -> Self:
        """The weights under which the errors are likeliest as Laplace's, by multiplicative updates."""
        nearest = float(remoteness(evidence).min())
        calm = np.quantile(_disagreement(evidence), 0.25, axis=0)
        signs = _signs(evidence, calm, nearest)
        errors = np.abs(evidence.truth - evidence.said)[..., None]
        usual = signs.mean(axis=0)
        even = errors.mean(axis=0).clip(1e-100) / np.where(usual > 0, usual, np.inf)
        weights = even / 4
        for _ in range(_ROUNDS):
            expected = (signs * weights).sum(axis=2, keepdims=True)
            parts = importance[:, None, None] * signs / expected
            pull = (parts * errors / expected).sum(axis=0) / parts.sum(axis=0).clip(1e-300)
            weights = np.maximum(weights * np.sqrt(pull), _LEAST_PART * even)
        return cls(depth=evidence.targets.shape[1], weights=weights, calm=calm, nearest=nearest)

    def _expected_errors(self, evidence: Evidence) -> np.ndarray:
        return (_signs(evidence, self.calm, self.nearest) * self.weights).sum(axis=2)

    def _conformity(self, evidence: Evidence, columns: int) -> np.ndarray:
        return -np.abs(evidence.truth - evidence.said) / self._expected_errors(evidence)

    def assessor(self, model: "Model", coverage: float | None, engine: Engine) -> Assessor:
        errors = np.maximum(-self.least_conformity(coverage), 0)

        def assess(queries: Rows, evidence: Evidence, run: "Predictions") -> NumberAssessment:
            values = run.labels
            half = (errors * self._expected_errors(evidence)).reshape(values.shape)
            return NumberAssessment(values, values - half, values + half, self.familiarity(evidence), *run[2:])

        return assess


def _signs(evidence: Evidence, calm: np.ndarray, nearest: float) -> np.ndarray:
    """The signs of doubt, shaped (rows, outputs, 4)."""
    disagreement = _disagreement(evidence)
    beyond = remoteness(evidence)[:, None] - nearest
    return np.stack(np.broadcast_arrays(1.0, disagreement, disagreement - calm, beyond), axis=2).clip(0)


def _disagreement(evidence: Evidence) -> np.ndarray:
    """The mean gap between the neighbours' values and the prediction. Nearer neighbours count for more."""
    by_rank = 1 / (np.arange(evidence.targets.shape[1]) + 8)
    return np.average(np.abs(evidence.targets - evidence.said[:, None]), axis=1, weights=by_rank)
