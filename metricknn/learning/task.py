"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metricknn.data.rows import Rows, blocks
from metricknn.learning.judge import Judge, clearly_better
from metricknn.progress import Progress


@dataclass(frozen=True, eq=False)
class Task:
    """The rows to learn from, and the held-out rows by which to judge a matrix.

    Attributes:
        rows: Normalised, centred and scaled, computed as they are read.
        codes: Their classes.
        judge: Its queries are held-out rows; None if there are none.
        sample: The judge's rows in the same space as ``rows``, in float32.
        memory: The caller's bound on working memory, if any.
        cosine: Whether the embeddings are made unit rows.
    """

    rows: Rows
    codes: np.ndarray
    judge: Judge | None
    sample: np.ndarray
    memory: int | str | None
    cosine: bool
    rng: np.random.Generator
    progress: Progress

    def scores(self, matrix: np.ndarray) -> np.ndarray:
        """Each held-out row's soft accuracy under a matrix shaped (dim, width); one NaN if no row is held out."""
        if self.judge is None:
            return np.full(1, np.nan)
        embeddings = self.sample @ matrix.T.astype(np.float32, copy=False)
        if self.cosine:
            embeddings /= np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-30)
        return self.judge.scores(embeddings)


@dataclass(frozen=True, eq=False)
class Fit:
    """A matrix shaped (dim, width) that acts on a task's rows, and how it came about."""

    matrix: np.ndarray
    history: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def choose_setting(task: Task, name: str, candidates: Sequence[float], solve: Callable[[float], Fit]) -> Fit:
    """The fit that held-out rows like best. Candidates go from cautious to bold, until one is clearly worse."""
    tried: list[tuple[float, Fit, np.ndarray]] = []
    for done, candidate in enumerate(candidates):
        task.progress(f"choosing {name}: {candidate:g}", done, len(candidates))
        fit = solve(candidate)
        tried.append((candidate, fit, task.scores(fit.matrix)))
        value, best, scores = max(tried, key=lambda trial: trial[2].mean())
        if clearly_better(scores, tried[-1][2]):
            break
        tried = [(value, best, scores)]
    task.progress(f"choosing {name}: {value:g}", len(candidates), len(candidates))
    return replace(best, notes=(*best.notes, f"Held-out rows chose {name} {value:g}."))


def read_float32(rows: Rows) -> np.ndarray:
    """All the rows in float32, without a whole float64 copy on the way."""
    result = np.empty(rows.shape, np.float32)
    for start, block in blocks(rows):
        result[start : start + len(block)] = block
    return result
