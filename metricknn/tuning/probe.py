"""The linear probe that the leaderboard shows for reference: scikit-learn's logistic or ridge regression."""

import warnings
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.data import Data
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, blocks
from metricknn.data.statistics import column_deviation
from metricknn.data.tasks import Classification, Task
from metricknn.progress import Progress
from metricknn.scoring import Outcome, Score
from metricknn.scoring.outcome import as_columns
from metricknn.scoring.roc_auc import ROC_AUC
from metricknn.scoring.shares import measures_of
from metricknn.transforms import Transform
from metricknn.transforms.scaling import Center
from metricknn.tuning.folds import Folds

_STRENGTHS = (1.0, 10.0, 100.0, 1000.0)
_ROUNDS = 2
_STEPS_A_ROUND = 100


class ProbeScores(NamedTuple):
    """The linear probe's C, for rows of mean squared length 1, and its answers on the first fold and the test rows."""

    strength: float
    validation: Outcome
    test: Outcome | None


class _Logistic:
    """The probe of classes. Each fit starts from the one before."""

    def __init__(self) -> None:
        from sklearn.linear_model import LogisticRegression

        self._regression = LogisticRegression(max_iter=_STEPS_A_ROUND, tol=3e-5, warm_start=True)

    def fit(self, rows: np.ndarray, truth: np.ndarray, strength: float, progress: Progress) -> None:
        """Fit in rounds, between which a time limit can stop it."""
        regression = self._regression.set_params(C=strength)
        if hasattr(regression, "coef_") and len(regression.classes_) < len(np.unique(truth)):
            del regression.coef_  # there are no weights to start from for the classes that the fold lacked
        for done in range(_ROUNDS):
            progress("", done, _ROUNDS)
            # A round need not converge. NumPy's and SciPy's BLAS take turns, and idle threads slow the other one.
            with warnings.catch_warnings(action="ignore", category=UserWarning), threadpool_limits(1, "blas"):
                regression.fit(rows, truth)
            if regression.n_iter_.max() < _STEPS_A_ROUND:
                return

    def outcome(self, parts: Iterable[np.ndarray], truth: Task, units: np.ndarray | None) -> Outcome:
        codes = truth.targets
        probabilities = np.zeros((len(codes), len(truth.share_columns)))
        probabilities[:, self._regression.classes_] = np.concatenate(list(map(self._regression.predict_proba, parts)))
        return Outcome(codes, probabilities.argmax(axis=1), units, measures_of(probabilities, codes))


class _Ridge:
    """The probe of numbers, and of several labels as 0 and 1."""

    def fit(self, rows: np.ndarray, truth: np.ndarray, strength: float, progress: Progress) -> None:
        from sklearn.linear_model import Ridge

        progress("", 0, 1)
        self._regression = Ridge(alpha=10 / strength).fit(rows.astype(float), truth.astype(float))

    def outcome(self, parts: Iterable[np.ndarray], truth: Task, units: np.ndarray | None) -> Outcome:
        fitted = as_columns(np.concatenate([self._regression.predict(rows) for rows in parts]))
        unknown_labels = as_columns(truth.targets).shape[1] - fitted.shape[1]
        fitted = np.pad(fitted, ((0, 0), (0, unknown_labels)))
        return Outcome(truth.targets, truth.decide(fitted).reshape(truth.targets.shape), units, {ROC_AUC.name: fitted})


def score_probe(
    folds: Folds, test: Data | None, start: Sequence[Transform], score: Score, progress: Progress
) -> ProbeScores:
    """After the transforms ``start``, raise C while the first fold scores better; then refit for any test rows."""
    projection, centred = folds.fit((*start, Center()), None, progress)
    if not projection.may_validate(folds.data).all():
        projection, centred = folds.fit((*projection.unsupervised_steps, Center()), None, progress)
    count, width = centred.shape
    labels = folds.data.task
    truth = labels.targets
    outputs = max(len(labels.share_columns), as_columns(truth).shape[1])
    size = 8 * count * (width + 2 * outputs) + 200 * width * outputs
    require_memory(size, "the linear probe", "it is only a reference", folds.fitter.engine.memory)
    length = np.hypot.reduce(column_deviation(centred, np.zeros(width))) or 1.0
    rows = np.concatenate(list(_scaled(centred, length)))

    fold = folds.split.folds[0]
    probe = _Logistic() if isinstance(labels, Classification) else _Ridge()
    best_merit = -np.inf
    for strength in _STRENGTHS:
        probe.fit(rows[fold.teach], truth[fold.teach], strength, progress)
        outcome = probe.outcome([rows[fold.judge]], labels.select(fold.judge), None)
        reached = score.sign * score.value(outcome)
        if reached < best_merit:
            break
        if reached > best_merit:
            best_merit = reached
            best_probe = deepcopy(probe)
            scores = ProbeScores(strength, outcome, None)
    if test is None:
        return scores
    best_probe.fit(rows, truth, scores.strength, progress)
    queries = _scaled(projection.view(test.rows), length)
    return scores._replace(test=best_probe.outcome(queries, test.task, test.group_codes))


def _scaled(rows: Rows, length: float) -> Iterable[np.ndarray]:
    return ((block / length).astype(np.float32) for _, block in blocks(rows))
