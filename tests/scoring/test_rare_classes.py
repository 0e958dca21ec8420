"""The intervals of balanced accuracy and macro-F1 where some classes have a handful of test rows, or none."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score

from metricknn import Outcome
from metricknn.scoring import SCORES, paired

BY_NAME = {score.name: score for score in SCORES["classification"]}

ZIPF = 1 / np.arange(1, 101) / np.sum(1 / np.arange(1, 101))
CASES = {
    "zipf, all alike": (500, ZIPF, np.full(100, 0.7)),
    "zipf, the rare ones harder": (500, ZIPF, np.linspace(0.95, 0.4, 100)),
    "zipf, the rare ones hopeless": (500, ZIPF, np.minimum(60 * ZIPF, 0.95)),
    **{f"95:5, recall {recall}": (200, np.array([0.95, 0.05]), np.array([0.99, recall])) for recall in (0.1, 0.5, 0.9)},
}


def confusion_matrix(prior, recall):
    """The chance of each true class and answer. Mistakes go to the other classes by their size."""
    mistakes = prior * (1 - np.eye(len(prior)))
    answers = np.diag(recall) + (1 - recall)[:, None] * mistakes / mistakes.sum(axis=1, keepdims=True)
    return prior[:, None] * answers


def true_score(matrix, score):
    sizes = matrix.sum(axis=1) if score == "balanced-accuracy" else (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2
    return np.mean(matrix.diagonal() / sizes)


@pytest.mark.parametrize("score", ["balanced-accuracy", "macro-f1"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_intervals_cover_nine_times_in_ten_and_are_not_needlessly_wide(case, score):
    rows, prior, recall = CASES[case]
    matrix = confusion_matrix(prior, recall)
    cells = np.random.default_rng(0).choice(matrix.size, (300, rows), p=matrix.ravel())
    value, low, high = np.transpose([BY_NAME[score].estimate(Outcome(*divmod(sample, len(prior)))) for sample in cells])
    truth = true_score(matrix, score)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert np.mean(high - low) < 2.2 * 3.92 * value.std()


@pytest.mark.parametrize("score", ["balanced-accuracy", "macro-f1"])
@pytest.mark.parametrize("case", ["zipf, the rare ones harder", "95:5, recall 0.9"])
def test_paired_intervals_cover_too(case, score):
    """The challenger gives the commonest class to a tenth of the rows, and the baseline's answer to the rest."""
    rows, prior, recall = CASES[case]
    matrix = confusion_matrix(prior, recall)
    lazier = 0.9 * matrix
    lazier[:, 0] += 0.1 * prior
    gain = true_score(lazier, score) - true_score(matrix, score)
    random = np.random.default_rng(0)
    covered = []
    for sample in random.choice(matrix.size, (150, rows), p=matrix.ravel()):
        truth, answers = divmod(sample, len(prior))
        found = paired(
            BY_NAME[score], Outcome(truth, answers), Outcome(truth, answers * (random.random(rows) > 0.1))
        ).gain
        covered.append(found.low <= gain <= found.high)
    assert np.mean(covered) >= 0.9


def test_a_move_is_the_change_when_one_row_is_left_out():
    truth = np.array([0, 0, 0, 1, 1, 2, 3, 4])
    answers = np.array([0, 0, 1, 1, 5, 2, 0, 3])
    scores = {
        "balanced-accuracy": lambda true, given: recall_score(true, given, labels=np.unique(true), average="macro"),
        "macro-f1": lambda true, given: f1_score(true, given, average="macro"),
    }
    for name, score in scores.items():
        without = np.array([score(np.delete(truth, row), np.delete(answers, row)) for row in range(len(truth))])
        assert BY_NAME[name].moves(Outcome(truth, answers)) == pytest.approx(score(truth, answers) - without)
