"""The area under the ROC curve of each class's share of the vote."""

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.scoring.outcome import Outcome
from metricknn.scoring.score import Reader, Reading, Score
from metricknn.scoring.terms import Terms
from metricknn.search.reducers.stream import Collector

_WHOLE_VOTE = 2.0**-10
"""The ridge vote cuts a mean off at 1, which the classes' totals must not reach before they are made shares."""


class ShareReader(Reader):
    """Keeps the neighbours, since the AUC ranks all the queries against each other."""

    reducer: Collector

    def start(self) -> None:
        count = len(self.truth)
        require_memory(24 * count * self.depth, "the ROC AUC at every K", "lower `k_max`", self.search.engine.memory)
        self.reducer = Collector(count, self.depth)

    def finish(self) -> Reading:
        known = self.search.known
        marks = known.as_numbers()
        classes_compete = self.truth.ndim == 1
        if classes_compete:
            marks *= _WHOLE_VOTE / self.vote.class_rule(known.as_classes()).divisors
        by_k = self.vote.weigh(self.reducer.neighbors, self.ballot.k_max).running_means(self.search.padded(marks))
        if classes_compete:
            by_k = map(_as_shares, by_k)
        return self._by_k((Outcome.measuring(self.truth, {ROC_AUC.name: shares}) for shares in by_k), [ROC_AUC.terms])


class RocAuc(Score):
    """The chance that a row of a class has a larger share of it than a row of another class. Ties count half.

    It is the mean over each class, or label, against the rest.
    """

    reader = ShareReader
    reads_shares = True

    def terms(self, outcome: Outcome) -> Terms:
        """For each row and class: how many rows on the other side of that class are ranked rightly against it."""
        shares = outcome.measure(self.name)
        truth = outcome.truth
        positive = truth if truth.ndim == 2 else truth[:, None] == np.arange(shares.shape[1])
        parts = np.empty(shares.shape)
        for marks, column, out in zip(positive.T, shares.T, parts.T, strict=True):
            out[marks] = _count_below(column[marks], column[~marks])
            out[~marks] = _count_below(-column[~marks], -column[marks])
        positives = positive.sum(axis=0)
        return Terms.of(parts, np.where(positive, len(positive) - positives, positives))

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
        return max(4 * self.terms(outcome).wholes.min(axis=0).sum(), 1)


def _as_shares(totals: np.ndarray) -> np.ndarray:
    """Each row's totals over their sum. A sum that is the whole vote but for rounding is not let break ties."""
    sums = totals.sum(axis=1, keepdims=True)
    return totals / np.where(np.isclose(sums, _WHOLE_VOTE, rtol=1e-12, atol=0), _WHOLE_VOTE, sums)


def _count_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, how many of the others lie below it. An equal one counts half."""
    others = np.sort(others)
    return (others.searchsorted(values) + others.searchsorted(values, "right")) / 2


ROC_AUC = RocAuc("roc-auc", "ROC AUC")
