"""Probabilities and conformal sets for one class a row."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from metricknn.data.rows import Rows, block_rows, spans
from metricknn.data.tasks import Classification
from metricknn.model.calibration.base import Assessment, Assessor, Calibration
from metricknn.model.calibration.small_classes import SmallClasses
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence, Softmax
from metricknn.search import Engine, Neighbors, WeightedNeighbors

if TYPE_CHECKING:
    from metricknn.model.model import Model, Predictions

_NEGLIGIBLE_LOSS = 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClassCalibration(Calibration):
    """A row's conformity is the share that the ``softmax`` gives to its true class.

    Its novelty is its distance to its nearest reference, less half its lead. The lead is how much farther the nearest
    reference of another class lies, up to ``longest_lead``.
    """

    softmax: Softmax
    longest_lead: float

    deepest = 256
    needs_vote = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.longest_lead < math.inf:
            raise ValueError("a calibration's longest lead must be a number from 0 up")

    @classmethod
    def evidence(
        cls, found: Neighbors, voters: WeightedNeighbors | None, known: Classification, truth: np.ndarray
    ) -> Evidence:
        evidence = Evidence.of(found, known.codes, truth)
        if voters is None:
            return evidence
        return evidence._replace(said=np.take_along_axis(voters.shares(known), evidence.targets, axis=1))

    @classmethod
    def _fitted(cls, evidence: Evidence, columns: int, importance: np.ndarray) -> Self:
        softmax = Softmax.fit(evidence, columns, importance)
        count, depth = evidence.targets.shape
        parts = spans(0, count, block_rows(depth))
        losses = sum(importance[span] @ softmax.losses(evidence.select(span), columns) for span in parts)
        enough = int(np.argmax(losses <= np.min(losses) + _NEGLIGIBLE_LOSS * importance.sum())) + 1
        # Without a limit, the gaps between classes that lie far apart would drown the distance itself.
        lower, upper = np.percentile(evidence.distances[:, 0], [25, 75])
        return cls(softmax=softmax, depth=max(enough, min(SPREAD_RANK, depth)), longest_lead=2 * float(upper - lower))

    def _conformity(self, evidence: Evidence, columns: int) -> np.ndarray:
        return self.softmax.shares(evidence, columns)[np.arange(len(evidence.truth)), evidence.truth]

    def _novelty(self, evidence: Evidence) -> np.ndarray:
        """A row of an unknown class tends to lie far from the references, and also between two classes."""
        distances, codes, _, _ = evidence
        nearest = distances[:, 0]
        rival = np.where(codes == codes[:, :1], distances[:, -1:], distances).min(axis=1)
        return nearest - np.minimum(rival - nearest, self.longest_lead) / 2

    def assessor(self, model: "Model", coverage: float | None, engine: Engine) -> Assessor:
        labels = model.data.task.as_classes()
        least_share = self.least_conformity(coverage)
        small = SmallClasses.of(model, engine) if self.by_size else None
        order = labels.sorted_codes

        def assess(queries: Rows, evidence: Evidence, run: "Predictions") -> Assessment:
            shares = self.softmax.shares(evidence, len(order))
            probabilities = self.softmax.probabilities(shares, len(order))
            rows = np.arange(len(shares))
            if self.follows_vote:
                winners = order[run.shares.argmax(axis=1)]
                probabilities /= model.vote.class_rule(labels).divisors
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            else:  # of classes that tie, the one with the nearest neighbour wins
                codes = evidence.targets
                winners = codes[rows, np.take_along_axis(probabilities, codes, axis=1).argmax(axis=1)]
            _put_first(probabilities, winners)
            sets = shares >= least_share
            sets[rows, winners] = True
            familiarity = self.familiarity(evidence)
            if small is not None:
                small.allow_for(queries, evidence.distances[:, 0], coverage, sets, familiarity)
            likeliest = (labels.classes[winners], probabilities[rows, winners])
            return Assessment(*likeliest, probabilities[:, order], sets[:, order], familiarity, *run[2:])

        return assess


def _put_first(probabilities: np.ndarray, winners: np.ndarray) -> None:
    """Level each row's winner with any classes that are as likely or more, and then raise it by one last digit."""
    own = np.arange(len(winners)), winners
    level = probabilities >= probabilities[own][:, None]
    means = np.mean(probabilities, axis=1, where=level)
    np.copyto(probabilities, means[:, None], where=level)
    probabilities[own] = np.where(level.sum(axis=1) > 1, np.nextafter(means, 2), means)
