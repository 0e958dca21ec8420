"""The scores of one class a row, which are all made of counts by class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metricknn.scoring.outcome import Counts, Outcome
from metricknn.scoring.score import Ballot, Mean, Reader, Score
from metricknn.scoring.search import Search
from metricknn.scoring.terms import Terms
from metricknn.search.reducers.tally import VoteCounter


class VoteReader(Reader):
    """Counts the winners of a vote at every K, on the device where the neighbours lie."""

    def __init__(self, search: Search, ballot: Ballot, scores: Sequence[Any]) -> None:
        super().__init__(search, ballot, scores)
        known = search.known.require_classes(scores[0].title)
        per_class = any(score.weighs_classes_alike for score in scores)
        truth = search.truth.targets
        self.reducer = self._counter = VoteCounter(
            known, truth, self.ballot.vote, ballot.k_max, ballot.k, per_class, search.engine
        )

    def finish(self) -> list[np.ndarray]:
        tally = self._counter.tally()
        truth = self.search.truth
        if tally.predictions is not None and tally.truth_rank is not None:
            self.measures = {"predictions": tally.predictions, TOP_5.name: (tally.truth_rank < 5).astype(float)}
        overall = np.stack(np.broadcast_arrays(tally.right, len(truth.targets)), axis=1)[..., None]
        if tally.right_by_class is None or tally.predicted_by_class is None:
            return [overall for _ in self.scores]
        support = np.bincount(truth.targets, minlength=len(tally.right_by_class))
        absent = ((0, 0), (0, len(support) - len(tally.right_by_class)))
        counts = Counts(support, np.pad(tally.right_by_class.T, absent), np.pad(tally.predicted_by_class.T, absent))
        return [
            np.stack(np.broadcast_arrays(*score.of_counts(counts)), axis=1) if isinstance(score, ByClass) else overall
            for score in self.scores
        ]


class Accuracy(Mean):
    """The share of rows that are classified rightly. Its paired interval is Bonett and Price's."""

    reader = VoteReader

    def by_row(self, outcome: Outcome) -> np.ndarray:
        return outcome.hits.astype(float)

    def paired_variance(self, variance: float, baseline: Outcome, challenger: Outcome) -> float:
        """Bonett and Price add two rows, and let each side win one."""
        size = len(baseline.truth) + 2
        wins = (np.sum(challenger.hits > baseline.hits) + 1) / size
        losses = (np.sum(challenger.hits < baseline.hits) + 1) / size
        independent = float(wins + losses - (wins - losses) ** 2) / size
        return independent if baseline.units is None else max(independent, variance)

    def paired_centres(self, gain: float, baseline: Outcome, challenger: Outcome) -> list[float]:
        return [gain * len(baseline.truth) / (len(baseline.truth) + 2)]

    def exact_test(self, wins: int, losses: int) -> float:
        """McNemar's binomial test."""
        from scipy.special import bdtr

        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


class ByClass(Score):
    """A mean over the classes. Classes of a row or two bias it, so its intervals span that bias."""

    reader = VoteReader
    weighs_classes_alike = True

    def of_counts(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """The numerator and the denominator of each class. This is recall."""
        return counts.right, counts.support

    def terms(self, outcome: Outcome) -> Terms:
        classes, counts = outcome.counts_by_row
        return Terms.of(*self.of_counts(counts), classes)

    def moves(self, outcome: Outcome) -> np.ndarray:
        """Rows' moves cancel within a class. So where whole classes were sampled, each class's own move is added."""
        moves = super().moves(outcome)
        if outcome.units is None or not np.array_equal(outcome.units, outcome.truth):
            return moves
        parts, wholes = self.terms(outcome).totals[:, outcome.truth]
        return moves + (parts / wholes - self.value(outcome)) * _class_weights(outcome)

    def biases(self, outcome: Outcome) -> tuple[float, ...]:
        return (float(self.moves(outcome).sum()),)

    def sure_size(self, outcome: Outcome) -> float:
        """Kish's effective size, so that a rare class with no mistake in it still leaves doubt."""
        weights = _class_weights(outcome)
        return float(1 / (weights @ weights))

    def paired_variance(self, variance: float, baseline: Outcome, challenger: Outcome) -> float:
        """As for accuracy, a row is added on which the two differ: here in the class where it weighs most."""
        widened = variance + float(_class_weights(baseline).max()) ** 2
        return max(widened, ACCURACY.paired_variance(0, baseline, challenger))

    def paired_centres(self, gain: float, baseline: Outcome, challenger: Outcome) -> list[float]:
        (centre,) = ACCURACY.paired_centres(gain, baseline, challenger)
        return [centre, *(centre + np.subtract(self.biases(challenger), self.biases(baseline))).tolist()]


class MacroF1(ByClass):
    """The mean F1 of the classes that are present or predicted."""

    def of_counts(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        return f1_terms(counts)

    def biases(self, outcome: Outcome) -> tuple[float, ...]:
        """Beside the jackknife's, F1's own: ``F (1 - F) / (rows + predictions)`` in each class, to second order."""
        _, sizes = f1_terms(outcome.counts)
        value = self.value(outcome)
        return (*super().biases(outcome), value * (1 - value) * float(np.mean(1 / sizes[sizes > 0])))


def f1_terms(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """The numerator and the denominator of F1."""
    return 2 * counts.right, 1 * counts.support + counts.predicted


def _class_weights(outcome: Outcome) -> np.ndarray:
    """Each row's share of a score in which every class weighs the same."""
    support = np.bincount(outcome.truth)
    return 1 / support[outcome.truth] / np.count_nonzero(support)


ACCURACY = Accuracy("accuracy", "accuracy")
BALANCED_ACCURACY = ByClass("balanced-accuracy", "balanced accuracy")
MACRO_F1 = MacroF1("macro-f1", "macro-F1")
TOP_5 = Mean("top5", "top-5")
"""The share of rows whose class is among the five with most votes."""
