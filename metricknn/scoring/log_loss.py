"""The log loss of calibrated probabilities, when the first K neighbours count."""

from collections.abc import Sequence

import numpy as np

from metricknn.data.rows import block_rows, spans
from metricknn.scoring.classes import ACCURACY
from metricknn.scoring.intervals import Estimate, log_normal
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.probabilities import SPREAD_RANK, Evidence
from metricknn.scoring.score import Ballot, Mean, Reader, Score
from metricknn.scoring.search import Search
from metricknn.search import Slab
from metricknn.search.reducers.stream import first_neighbors


class LossReader(Reader):
    """Totals the loss under the ballot's softmax at every K."""

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Score]) -> None:
        super().__init__(search, ballot, scores)
        self.reducer = self
        self.depth = max(ballot.k_max, min(SPREAD_RANK, search.most_neighbors))
        self._sums = np.zeros(ballot.k_max)
        self._losses = np.empty(len(search.truth.targets))

    def add(self, slab: Slab) -> None:
        _, k_max, k, softmax = self.ballot
        assert softmax is not None
        known = self.search.known
        truth = self.search.truth.targets[slab.span]
        evidence = Evidence.of(first_neighbors(slab.on_host, self.depth), known.targets, truth)
        for span in spans(0, len(truth), block_rows(self.depth)):
            losses = softmax.losses(evidence.select(span), len(known.share_columns))[:, :k_max]
            self._sums += losses.sum(axis=0)
            self._losses[slab.span][span] = losses[:, (k or k_max) - 1]

    def finish(self) -> list[np.ndarray]:
        if self.ballot.k:
            self.measures = {LOG_LOSS.name: self._losses}
        return [np.stack(np.broadcast_arrays(self._sums, len(self._losses)), axis=1)[..., None]]


class LogLoss(Mean):
    """The mean of -log of the true class's probability."""

    reader = LossReader
    sign = -1
    unit = "nats"
    needs_calibration = True

    @property
    def by_vote(self) -> Score:
        return ACCURACY

    def estimate(self, outcome: Outcome) -> Estimate:
        return log_normal(self.value(outcome), self.doubts(outcome), outcome.units)


LOG_LOSS = LogLoss("log-loss", "log loss")
