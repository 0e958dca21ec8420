"""The linear probe that the leaderboard shows for reference: multinomial logistic regression."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from metricknn.data.memory import require_memory
from metricknn.data.rows import Mapped, Rows, blocks
from metricknn.data.statistics import column_deviation
from metricknn.evaluation.scores import Outcome
from metricknn.learning.input_space import read_float32
from metricknn.progress import Progress
from metricknn.transforms.projection import Projection
from metricknn.tuning.trial import Arena

_STRENGTHS = (1.0, 10.0, 100.0, 1000.0)
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Probe:
    """A fitted probe. ``weights`` is shaped (features + 1, classes), with the intercepts last.

    Attributes:
        strength: C, as scikit-learn has it, for rows whose mean squared length is 1.
        validation: Its answers on the first fold, from before it was refitted on all rows.
    """

    projection: Projection
    weights: np.ndarray
    strength: float
    validation: Outcome

    def predict(self, rows: Rows) -> np.ndarray:
        """Class codes for raw rows."""
        return np.concatenate([_predict(block, self.weights) for _, block in blocks(self.projection.view(rows))])


def fit_probe(arena: Arena, norm: str, score: str, progress: Progress) -> Probe:
    """Raise C while the first fold scores better, and then refit on all rows."""
    (count, width), classes, codes = arena.references.shape, len(arena.labels.classes), arena.labels.codes
    size = 8 * count * (width + 2 * classes) + 200 * width * classes
    require_memory(size, "the linear probe", "it is only a reference", arena.engine.memory)
    projection = Projection.fit(arena.references, norm=f"{norm}+center")
    view = projection.view(arena.references)
    scale = np.hypot.reduce(column_deviation(view, np.zeros(width))) or 1.0
    rows = read_float32(Mapped(view, lambda block: block / scale, width))
    kept, held = arena.splits[0]
    weights, tried = np.zeros((width + 1, classes)), []
    for strength in _STRENGTHS:
        weights = logistic_regression(rows[kept], codes[kept], strength, weights, progress)
        outcome = Outcome(codes[held], _predict(rows[held], weights))
        tried.append((outcome.score(score), strength, weights, outcome))
        if len(tried) > 1 and tried[-1][0] < tried[-2][0]:
            break
    _, strength, weights, outcome = max(tried, key=lambda attempt: attempt[0])
    weights = logistic_regression(rows, codes, strength, weights, progress)
    weights[:-1] /= scale
    return Probe(projection, weights, strength, outcome)


def logistic_regression(
    rows: np.ndarray, codes: np.ndarray, strength: float, start: np.ndarray, progress: Progress
) -> np.ndarray:
    """Minimise ``sum(cross-entropy) + |W|**2 / (2 C)`` by L-BFGS. Unlike scikit-learn's, it can stop at a deadline."""
    from scipy.optimize import minimize

    steps, own = iter(range(1, _MOST_STEPS + 1)), (np.arange(len(rows)), codes)

    blas = ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)

    @blas.wrap(limits=threads)
    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        logits = rows @ weights[:-1].astype(rows.dtype) + weights[-1].astype(rows.dtype)
        logits -= logits.max(axis=1, keepdims=True)
        shares = np.exp(logits)
        totals = shares.sum(axis=1)
        loss = (np.log(totals) - logits[own]).sum(dtype=np.float64) + np.square(weights[:-1]).sum() / (2 * strength)
        shares /= totals[:, None]
        shares[own] -= 1
        gradient = np.vstack([rows.T @ shares + weights[:-1] / strength, shares.sum(axis=0)])
        return loss / len(rows), gradient.ravel() / len(rows)

    def report(_: np.ndarray) -> None:
        progress("", next(steps), _MOST_STEPS)

    options = {"maxiter": _MOST_STEPS, "ftol": 1e-6, "gtol": 1e-6}
    with blas.limit(limits=1):  # SciPy has a BLAS of its own, whose idle threads would spin against NumPy's
        found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", callback=report, options=options)
    return found.x.reshape(start.shape)


def _predict(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (rows @ weights[:-1] + weights[-1]).argmax(axis=1)
