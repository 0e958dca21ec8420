"""The log loss of calibrated probabilities."""

import numpy as np

from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence
from metricknn.scoring.score import BlockReader, Mean, Reading, Score
from metricknn.scoring.terms import totals_by_k
from metricknn.search import Neighbors


class LossReader(BlockReader):
    """Totals the loss under the ballot's softmax at every K."""

    def start(self) -> None:
        self.depth = max(self.ballot.k_max, min(SPREAD_RANK, self.search.most_neighbors))
        super().start()

    def read(self, found: Neighbors, numbers: np.ndarray) -> Reading:
        _, k_max, k, softmax = self.ballot
        assert softmax is not None
        known = self.search.known
        evidence = Evidence.of(found.first(self.depth), known.targets, self.truth[numbers])
        losses = softmax.losses(evidence, len(known.share_columns))[:, :k_max]
        outcome = Outcome.measuring(evidence.truth, {LOG_LOSS.name: losses[:, k - 1].copy()} if k else {})
        return Reading({LOG_LOSS: totals_by_k(losses.sum(axis=0), len(losses))}, outcome)


class LogLoss(Mean):
    """The mean of -log of the true class's calibrated probability, when the first K neighbours count."""

    reader = LossReader
    sign = -1
    unit = "nats"
    needs_calibration = True
    reads_shares = True

    @property
    def by_vote(self) -> Score:
        return ACCURACY


LOG_LOSS = LogLoss("log-loss", "log loss")
