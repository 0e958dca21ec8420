"""The area under the ROC curve of the vote's shares: each class or label against the rest, and the mean of those."""

from collections.abc import Iterator, Sequence

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.score import Ballot, Reader, Score
from metricknn.scoring.search import Search
from metricknn.scoring.terms import Terms
from metricknn.search.reducers.stream import Collector


class ShareReader(Reader):
    """Keeps the neighbours, since the AUC ranks all the queries against each other."""

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Score]) -> None:
        super().__init__(search, ballot, scores)
        count = len(search.truth.targets)
        require_memory(24 * count * self.depth, "the ROC AUC at every K", "lower `k_max`", search.engine.memory)
        self.reducer = self._collector = Collector(count, self.depth)

    def finish(self) -> list[np.ndarray]:
        truth = self.search.truth.as_numbers() > 0
        totals = []
        for k, shares in enumerate(self._running_shares(), 1):
            totals.append(ranked_pairs(truth, shares).totals)
            if k == self.ballot.k:
                self.measures = {ROC_AUC.name: shares}
        return [np.array(totals)]

    def _running_shares(self) -> Iterator[np.ndarray]:
        vote = self.ballot.vote
        known = self.search.known
        marks = self.search.padded(known.as_numbers())
        voters = vote.weigh(self._collector.neighbors, self.ballot.k_max)
        if vote.class_weight is None or not isinstance(known, Labels):
            return voters.running_means(marks)
        marks[:, : len(known.classes)] /= vote.class_rule(known).divisors
        return (totals / totals.sum(axis=1, keepdims=True) for totals in voters.running_means(marks))


class RocAuc(Score):
    """The chance that a row of a class has a larger share of it than a row of another class. Ties count half."""

    reader = ShareReader

    def terms(self, outcome: Outcome) -> Terms:
        shares = outcome.measure(self.name)
        truth = outcome.truth
        return ranked_pairs(truth if truth.ndim == 2 else truth[:, None] == np.arange(shares.shape[1]), shares)

    def curve(self, totals: np.ndarray) -> np.ndarray:
        if not totals[..., 1, :].any():
            raise ValueError("ROC AUC needs two classes among the test rows, or within a fold; choose another `score`")
        return super().curve(totals)

    def moves(self, outcome: Outcome) -> np.ndarray:
        """Every pair is in the terms of both its rows, and goes with either. This gives DeLong's variance."""
        return 2 * super().moves(outcome)

    def merits(self, outcome: Outcome) -> np.ndarray:
        return self.terms(outcome).parts.sum(axis=1)

    def sure_size(self, outcome: Outcome) -> float:
        """Where the ranking is perfect it shows no variance, and the smaller side of each column sets the doubt."""
        wholes = self.terms(outcome).wholes
        return max(4 * float(wholes.min(axis=0).sum()), 1)


def ranked_pairs(positive: np.ndarray, values: np.ndarray) -> Terms:
    """For each row and column: how many rows on the other side of ``positive`` are ranked rightly against it."""
    parts = np.empty(values.shape)
    for marks, column, out in zip(positive.T, values.T, parts.T, strict=True):
        out[marks] = count_below(column[marks], column[~marks])
        out[~marks] = count_below(-column[~marks], -column[marks])
    positives = positive.sum(axis=0)
    return Terms.of(parts, np.where(positive, len(positive) - positives, positives))


def count_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, how many of the others lie below it. An equal one counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / 2


ROC_AUC = RocAuc("roc-auc", "ROC AUC")
