"""Probabilities and conformal sets for several labels a row."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Self

import numpy as np

from metricknn.data.rows import Rows
from metricknn.data.tasks import Multilabel
from metricknn.model.calibration.base import Assessment, Assessor, Calibration
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Engine, Neighbors, WeightedNeighbors

if TYPE_CHECKING:
    from metricknn.model.model import Model, Predictions

_BINS = 200


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelCalibration(Calibration):
    """A row's conformity is the least share of any of its true labels.

    A label's probability is its share, kept ``floor`` away from 0 and 1, with the odds raised to ``sharpness``. So it
    is above a half where the share is.
    """

    floor: float
    sharpness: float

    @classmethod
    def evidence(
        cls, found: Neighbors, voters: WeightedNeighbors | None, known: Multilabel, truth: np.ndarray
    ) -> Evidence:
        assert voters is not None
        return Evidence(found.distances, found.indices, truth[:, : len(known.labels)], voters.means(known.targets))

    @classmethod
    def _fitted(cls, evidence: Evidence, columns: int, importance: np.ndarray) -> Self:
        true_shares = np.where(evidence.truth, evidence.said, 1 - evidence.said)
        bins = np.rint(true_shares * _BINS).astype(int).ravel()
        counts = np.bincount(bins, importance.repeat(columns), _BINS + 1)
        counts[0] += 0.5  # so that few rows never make a unanimous vote look certain
        shares = np.linspace(0, 1, _BINS + 1)
        depth = min(evidence.distances.shape[1], cls.deepest)
        grid = product(np.geomspace(1e-4, 0.45, 30).tolist(), np.geomspace(0.3, 3, 21).tolist())
        tried = (cls(depth=depth, floor=floor, sharpness=sharpness) for floor, sharpness in grid)
        return max(tried, key=lambda one: counts @ np.log(one._probabilities(shares)))

    def _probabilities(self, shares: np.ndarray) -> np.ndarray:
        kept = 0.5 + (1 - 2 * self.floor) * (shares - 0.5)
        return 1 / (1 + ((1 - kept) / kept) ** self.sharpness)

    def _conformity(self, evidence: Evidence, columns: int) -> np.ndarray:
        return evidence.said.min(axis=1, where=evidence.truth, initial=1.0)

    def assessor(self, model: "Model", coverage: float | None, engine: Engine) -> Assessor:
        least_share = self.least_conformity(coverage)

        def assess(queries: Rows, evidence: Evidence, run: "Predictions") -> Assessment:
            chances = self._probabilities(run.shares)
            chances = np.where(run.labels, np.maximum(chances, np.nextafter(0.5, 1)), chances)
            confidence = np.maximum(chances, 1 - chances).prod(axis=1)
            sets = run.labels | (run.shares >= least_share)
            return Assessment(run.labels, confidence, chances, sets, self.familiarity(evidence), *run[2:])

        return assess
