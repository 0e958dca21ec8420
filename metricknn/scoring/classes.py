"""The scores of one class a row, which are all made of counts by class."""

import numpy as np

from metricknn.scoring.outcome import Counts, Outcome
from metricknn.scoring.score import Mean, Reader, Reading, Score
from metricknn.scoring.terms import Terms, totals_by_k
from metricknn.search.reducers.tally import VoteCounter


class VoteReader(Reader):
    """Counts the winners of a vote at every K, on the device where the neighbours lie."""

    reducer: VoteCounter

    def start(self) -> None:
        known = self.search.known.as_classes()
        _, k_max, k, _ = self.ballot
        per_class = any(score.weighs_classes_alike for score in self.scores)
        self.reducer = VoteCounter(known, self.truth, self.vote, k_max, k, per_class, self.search.engine)

    def finish(self) -> Reading:
        tally = self.reducer.tally()
        totals: dict[Score, np.ndarray] = {ACCURACY: totals_by_k(tally.right, len(self.truth))}
        if tally.right_by_class is not None and tally.predicted_by_class is not None:
            support = np.bincount(self.truth, minlength=len(tally.right_by_class))
            absent = ((0, 0), (0, len(support) - len(tally.right_by_class)))
            counts = Counts(support, np.pad(tally.right_by_class.T, absent), np.pad(tally.predicted_by_class.T, absent))
            totals |= {score: totals_by_k(*score.of_counts(counts)) for score in self.scores if score is not ACCURACY}
        if tally.predictions is None or tally.truth_rank is None:
            return Reading(totals, Outcome.measuring(self.truth, {}))
        return Reading(totals, Outcome(self.truth, tally.predictions, None, {TOP_5.name: 1.0 * (tally.truth_rank < 5)}))


class Accuracy(Mean):
    """The share of rows that are classified rightly."""

    reader = VoteReader
    counts_wins = True

    def by_row(self, outcome: Outcome) -> np.ndarray:
        return outcome.hits.astype(float)

    def paired_doubt(
        self, gain: float, variance: float, baseline: Outcome, challenger: Outcome
    ) -> tuple[list[float], float]:
        """Bonett and Price add two rows, and let each side win one."""
        size = len(baseline.truth) + 2
        wins = (np.sum(challenger.hits > baseline.hits) + 1) / size
        losses = (np.sum(challenger.hits < baseline.hits) + 1) / size
        independent = float(wins + losses - (wins - losses) ** 2) / size
        return [gain * (size - 2) / size], independent if baseline.units is None else max(independent, variance)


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

    def sure_size(self, outcome: Outcome) -> float:
        """Kish's effective size, so that a rare class with no mistake in it still leaves doubt."""
        return 1 / np.sum(_class_weights(outcome) ** 2)

    def paired_doubt(
        self, gain: float, variance: float, baseline: Outcome, challenger: Outcome
    ) -> tuple[list[float], float]:
        """As for accuracy, a row is added on which the two differ: here in the class where it weighs most."""
        (centre,), least = ACCURACY.paired_doubt(gain, 0, baseline, challenger)
        biases = np.subtract(self.biases(challenger), self.biases(baseline))
        widened = variance + float(_class_weights(baseline).max()) ** 2
        return [centre, *(centre + biases).tolist()], max(widened, least)


class MacroF1(ByClass):
    """The mean F1 of the classes that are present or predicted."""

    def of_counts(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        return 2 * counts.right, 1 * counts.support + counts.predicted

    def biases(self, outcome: Outcome) -> list[float]:
        """Beside the jackknife's, F1's own: ``F (1 - F) / (rows + predictions)`` in each class, to second order."""
        _, sizes = self.terms(outcome).totals
        value = self.value(outcome)
        return [*super().biases(outcome), value * (1 - value) * np.mean(1 / sizes[sizes > 0])]


def _class_weights(outcome: Outcome) -> np.ndarray:
    """Each row's share of a score in which every class weighs the same."""
    support = np.bincount(outcome.truth)
    return 1 / support[outcome.truth] / np.count_nonzero(support)


ACCURACY = Accuracy("accuracy", "accuracy")
BALANCED_ACCURACY = ByClass("balanced-accuracy", "balanced accuracy")
MACRO_F1 = MacroF1("macro-f1", "macro-F1")
TOP_5 = Mean("top5", "top-5")
"""The share of rows whose class is among the five with most votes."""
