"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metricknn.data.rows import Rows
from metricknn.learning.schedule import Schedule
from metricknn.learning.validation import SoftAccuracy, clearly_better
from metricknn.progress import Progress
from metricknn.search import Engine


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows to learn from, and the held-out rows by which to judge a matrix.

    Attributes:
        rows: Normalised, centred and scaled, computed as they are read.
        codes: Their classes.
        validation: Its queries are held-out rows; None if there are none.
        sample: The validation's rows, or some others, in the same space as ``rows`` and in float32.
        dim: The width of the embeddings.
        cosine: Whether the embeddings are made unit rows.
    """

    rows: Rows
    codes: np.ndarray
    validation: SoftAccuracy | None
    sample: np.ndarray
    dim: int
    cosine: bool
    schedule: Schedule
    engine: Engine
    rng: np.random.Generator
    progress: Progress

    def scores(self, matrix: np.ndarray) -> np.ndarray:
        """Each held-out row's score under a matrix shaped (dim, width); one NaN if no row is held out."""
        if self.validation is None:
            return np.full(1, np.nan)
        embeddings = self.sample @ matrix.T.astype(np.float32)
        if self.cosine:
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-30)
        return self.validation.scores(embeddings)


@dataclass(frozen=True, eq=False)
class Solution:
    """A matrix shaped (dim, width) that acts on a training set's rows, and how it came about."""

    matrix: np.ndarray
    history: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def iterated(cls, matrix: np.ndarray, losses: list[float], note: str) -> "Solution":
        """An iterative solver's, with its loss at the start and after each pass."""
        return cls(matrix, {"epoch": np.arange(len(losses), dtype=float), "loss": np.array(losses)}, (note,))


def choose_setting(
    data: TrainingSet, name: str, candidates: Sequence[float], solve: Callable[[float], Solution]
) -> Solution:
    """The solution that held-out rows like best. Candidates go from cautious to bold, until one is clearly worse."""
    best_scores = np.full(1, -np.inf)
    for done, candidate in enumerate(candidates):
        data.progress(f"choosing {name}: {candidate:g}", done, len(candidates))
        solution = solve(candidate)
        scores = data.scores(solution.matrix)
        if scores.mean() > best_scores.mean():
            best = replace(solution, notes=(*solution.notes, f"Held-out rows chose {name} {candidate:g}."))
            best_scores = scores
        elif clearly_better(best_scores, scores):
            break
    data.progress(f"choosing {name}", len(candidates), len(candidates))
    return best
