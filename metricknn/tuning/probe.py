"""The linear probe that the leaderboard shows for reference: scikit-learn's logistic regression."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, blocks
from metricknn.data.statistics import column_deviation
from metricknn.evaluation.problem import Problem
from metricknn.evaluation.scores import Outcome
from metricknn.progress import Progress
from metricknn.transforms import Transform
from metricknn.transforms.scaling import Center
from metricknn.tuning.folds import Folds

_STRENGTHS = (1.0, 10.0, 100.0, 1000.0)
_ROUNDS = 4
_STEPS_A_ROUND = 50


class ProbeScores(NamedTuple):
    """The linear probe's C, for rows of mean squared length 1, and its answers on the first fold and the test rows."""

    strength: float
    validation: Outcome
    test: Outcome | None


def score_probe(
    problem: Problem, folds: Folds, start: Sequence[Transform], score: str, progress: Progress
) -> ProbeScores:
    """After the transforms ``start``, raise C while the first fold scores better; then refit for any test rows."""
    from sklearn.linear_model import LogisticRegression

    count, width = problem.references.shape
    classes = len(problem.labels.classes)
    size = 8 * count * (width + 2 * classes) + 200 * width * classes
    require_memory(size, "the linear probe", "it is only a reference", folds.training.engine.memory)
    projection, centred = folds.fit((*start, Center()), None, progress)
    length = np.hypot.reduce(column_deviation(centred, np.zeros(projection.dim))) or 1.0
    rows = _scaled(centred, length)
    codes = problem.labels.codes
    kept, held = folds.splits[0]
    regression = LogisticRegression(max_iter=_STEPS_A_ROUND, tol=1e-5, warm_start=True)
    tried: list[tuple[Any, Outcome]] = []
    for strength in _STRENGTHS:
        _fit(regression.set_params(C=strength), rows[kept], codes[kept], progress)
        outcome = Outcome(codes[held], regression.predict(rows[held]))
        if tried and outcome.score(score) < tried[-1][1].score(score):
            break
        tried.append((deepcopy(regression), outcome))
    regression, outcome = max(tried, key=lambda attempt: attempt[1].score(score))
    if problem.queries is None:
        return ProbeScores(regression.C, outcome, None)
    if len(regression.classes_) < classes:
        del regression.coef_  # there are no weights to start from for the classes that the fold lacked
    _fit(regression, rows, codes, progress)
    queries = blocks(projection.view(problem.queries))
    predictions = np.concatenate([regression.predict(block / length) for _, block in queries])
    return ProbeScores(regression.C, outcome, Outcome(problem.truth, predictions, problem.truth_groups))


def _scaled(rows: Rows, length: float) -> np.ndarray:
    return np.concatenate([(block / length).astype(np.float32) for _, block in blocks(rows)])


def _fit(regression: Any, rows: np.ndarray, codes: np.ndarray, progress: Progress) -> None:
    """Fit in rounds, between which a time limit can stop it."""
    for done in range(_ROUNDS):
        progress("", done, _ROUNDS)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a round has not converged
            regression.fit(rows, codes)
        if regression.n_iter_.max() < _STEPS_A_ROUND:
            return
