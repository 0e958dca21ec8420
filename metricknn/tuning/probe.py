"""The linear probe that the leaderboard shows for reference: scikit-learn's logistic or ridge regression."""

import warnings
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, blocks
from metricknn.data.statistics import column_deviation
from metricknn.data.targets import Targets, decide
from metricknn.evaluation.problem import Problem, truth_of
from metricknn.evaluation.scores import LOG_LOSS, Outcome, merit
from metricknn.evaluation.target_scores import TargetOutcome, as_columns
from metricknn.progress import Progress
from metricknn.transforms import Transform, TruncatedSVD
from metricknn.transforms.scaling import Center
from metricknn.tuning.folds import Folds

_STRENGTHS = (1.0, 10.0, 100.0, 1000.0)
_ROUNDS = 2
_STEPS_A_ROUND = 100
_LEAST_PROBABILITY = 1e-15


class ProbeScores(NamedTuple):
    """The linear probe's C, for rows of mean squared length 1, and its answers on the first fold and the test rows."""

    strength: float
    validation: Outcome | TargetOutcome
    test: Outcome | TargetOutcome | None


class _Logistic:
    """For classes. Each fit starts from the one before."""

    def __init__(self, score: str) -> None:
        from sklearn.linear_model import LogisticRegression

        self._with_losses = score == LOG_LOSS
        self._regression = LogisticRegression(max_iter=_STEPS_A_ROUND, tol=3e-5, warm_start=True)

    def fit(self, rows: np.ndarray, truth: np.ndarray, strength: float, progress: Progress) -> None:
        """In rounds, between which a time limit can stop it."""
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

    def outcome(self, parts: Iterable[np.ndarray], truth: np.ndarray, groups: np.ndarray | None) -> Any:
        known = self._regression.classes_
        predictions = np.empty(len(truth), np.int32)
        given_to_truth = np.empty(len(truth))
        start = 0
        for rows in parts:
            span = slice(start, start + len(rows))
            probabilities = self._regression.predict_proba(rows)
            predictions[span] = known[probabilities.argmax(axis=1)]
            given_to_truth[span] = (probabilities * (known == truth[span, None])).sum(axis=1)
            start = span.stop
        losses = -np.log(given_to_truth.clip(_LEAST_PROBABILITY)) if self._with_losses else None
        return Outcome(truth, predictions, groups, losses)


class _Ridge:
    """For numbers, and for several labels as 0 and 1."""

    def fit(self, rows: np.ndarray, truth: np.ndarray, strength: float, progress: Progress) -> None:
        from sklearn.linear_model import Ridge

        progress("", 0, 1)
        self._regression = Ridge(alpha=10 / strength).fit(rows.astype(np.float64), as_columns(truth).astype(np.float64))

    def outcome(self, parts: Iterable[np.ndarray], truth: np.ndarray, groups: np.ndarray | None) -> Any:
        fitted = as_columns(np.concatenate([self._regression.predict(rows) for rows in parts]))
        unknown_labels = as_columns(truth).shape[1] - fitted.shape[1]
        fitted = np.pad(fitted, ((0, 0), (0, unknown_labels)))
        return TargetOutcome(truth, decide(fitted, truth).reshape(truth.shape), groups)


def score_probe(
    problem: Problem, folds: Folds, start: Sequence[Transform], score: str, progress: Progress
) -> ProbeScores:
    """After the transforms ``start``, raise C while the first fold scores better; then refit for any test rows."""
    count, width = problem.references.shape
    width = min([width, *(step.components for step in start if isinstance(step, TruncatedSVD))])
    labels = problem.labels
    truth = truth_of(labels)
    outputs = as_columns(truth).shape[1] if isinstance(labels, Targets) else len(labels.classes)
    size = 8 * count * (width + 2 * outputs) + 200 * width * outputs
    require_memory(size, "the linear probe", "it is only a reference", folds.training.engine.memory)
    projection, centred = folds.fit((*start, Center()), None, progress)
    length = np.hypot.reduce(column_deviation(centred, np.zeros(projection.dim))) or 1.0
    rows = np.concatenate(list(_scaled(centred, length)))
    kept, held = folds.splits[0]
    probe = _Ridge() if isinstance(labels, Targets) else _Logistic(score)
    best_merit = -np.inf
    for strength in _STRENGTHS:
        probe.fit(rows[kept], truth[kept], strength, progress)
        outcome = probe.outcome([rows[held]], truth[held], None)
        reached = merit(score, outcome.score(score))
        if reached < best_merit:
            break
        if reached > best_merit:
            best_merit = reached
            best_probe = deepcopy(probe)
            scores = ProbeScores(strength, outcome, None)
    if problem.queries is None:
        return scores
    best_probe.fit(rows, truth, scores.strength, progress)
    queries = _scaled(projection.view(problem.queries), length)
    return scores._replace(test=best_probe.outcome(queries, problem.truth, problem.truth_groups))


def _scaled(rows: Rows, length: float) -> Iterable[np.ndarray]:
    return ((block / length).astype(np.float32) for _, block in blocks(rows))
