"""The scores of several labels a row."""

from dataclasses import dataclass

import numpy as np

from metricknn.scoring.classes import f1_terms
from metricknn.scoring.means import OfMeans, TermsOf
from metricknn.scoring.outcome import Counts, Outcome
from metricknn.scoring.terms import Terms


@dataclass(frozen=True)
class LabelScore(OfMeans):
    """A share, whose terms the function ``terms_of`` gives."""

    terms_of: TermsOf

    def terms_among(self, population: np.ndarray) -> TermsOf:
        return self.terms_of

    def biases(self, outcome: Outcome) -> tuple[float, ...]:
        return (float(self.moves(outcome).sum()),)

    def sure_size(self, outcome: Outcome) -> float:
        return float(self.terms(outcome).wholes.sum())

    def paired_variance(self, variance: float, baseline: Outcome, challenger: Outcome) -> float:
        """As Bonett and Price do, add a row that each side wins."""
        return variance + 2 / len(baseline.truth) ** 2


def _all_right(truth: np.ndarray, predictions: np.ndarray) -> Terms:
    return Terms.of((truth == predictions).all(axis=1))


def _share_right(truth: np.ndarray, predictions: np.ndarray) -> Terms:
    return Terms.of((truth == predictions).mean(axis=1))


def _f1_of_each_label(truth: np.ndarray, predictions: np.ndarray) -> Terms:
    return Terms.of(*f1_terms(Counts(truth, truth & predictions, predictions)))


def _f1_of_all_labels(truth: np.ndarray, predictions: np.ndarray) -> Terms:
    return Terms.of(*f1_terms(Counts(*(marks.sum(axis=1) for marks in (truth, truth & predictions, predictions)))))


ACCURACY = LabelScore("accuracy", "accuracy", _all_right)
MICRO_F1 = LabelScore("micro-f1", "micro-F1", _f1_of_all_labels)
MACRO_F1 = LabelScore("macro-f1", "macro-F1", _f1_of_each_label)
LABEL_ACCURACY = LabelScore("label-accuracy", "accuracy by label", _share_right)
