"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, read
from metricknn.learning.schedule import Schedule
from metricknn.learning.supervision import Supervision
from metricknn.learning.validation import Validation
from metricknn.progress import Progress
from metricknn.search import Engine
from metricknn.transforms.network import Network

_FEW_SCORES = 100


@dataclass(frozen=True, eq=False)
class Solution:
    """A matrix shaped (dim, width) that acts on a training set's rows, and how it came about.

    With ``layers`` and ``biases`` it is a `Network`. If held-out rows chose among the steps of a training, ``start``
    is where that began.
    """

    matrix: np.ndarray
    history: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    layers: tuple[np.ndarray, ...] = ()
    biases: tuple[np.ndarray, ...] = ()
    start: "Solution | None" = None
    parameters: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def iterated(cls, matrix: np.ndarray, losses: list[float], note: str) -> "Solution":
        """An iterative solver's, with its loss at the start and after each pass."""
        return cls(matrix, {"epoch": np.arange(len(losses), dtype=float), "loss": np.array(losses)}, (note,))

    def embed(self, rows: np.ndarray) -> np.ndarray:
        """The embeddings of float32 rows."""
        if not self.layers:
            return rows @ self.matrix.T.astype(np.float32)
        return Network(np.zeros(rows.shape[1]), self.matrix, self.layers, self.biases).apply(rows).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows to learn from, and the held-out rows by which to judge a solution.

    Attributes:
        rows: Normalised, centred and scaled, computed as they are read.
        supervision: What is known about them.
        validation: It scores held-out rows; None if there are none.
        sample: The validation's rows, in the same space as ``rows`` and in float32.
        overview: A sample of all rows, held out or not, in that space. Its principal axes are a start.
        dim: The width of the embeddings.
        hidden: The widths of a network's hidden layers; none for a matrix.
        cosine: Whether the embeddings are made unit rows.
        parameters: The first values of the loss's own trained parameters.
    """

    rows: Rows
    supervision: Supervision
    validation: Validation | None
    sample: np.ndarray
    overview: Rows
    dim: int
    hidden: tuple[int, ...]
    cosine: bool
    parameters: dict[str, np.ndarray]
    schedule: Schedule
    engine: Engine
    rng: np.random.Generator
    progress: Progress

    def scores(self, solution: Solution) -> np.ndarray:
        """The held-out rows' scores; one NaN if no row is held out."""
        if self.validation is None:
            return np.full(1, np.nan)
        embeddings = solution.embed(self.sample)
        if self.cosine:
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-30)
        return self.validation.measure(embeddings)

    @property
    def cannot_overfit(self) -> bool:
        """Whether a matrix is learned that has far fewer entries than there are rows."""
        return not self.hidden and 4 * self.dim * self.rows.shape[1] <= self.supervision.size

    def prefers(self, scores: np.ndarray, usual: np.ndarray) -> bool:
        """Whether these scores overrule the usual choice.

        Where they are few and overfitting is no risk, the greater risk is to follow their noise.
        """
        if self.validation and self.cannot_overfit and len(scores) <= _FEW_SCORES:
            return self.validation.clearly_better(scores, usual)
        return bool(scores.mean() > usual.mean())

    def require_room(self, pairs: int) -> None:
        """Refuse more pairs than fit in memory."""
        size = 32 * pairs * self.rows.shape[1]
        require_memory(size, f"{pairs:,} pairs", "lower `pairs` or `pca`", self.engine.memory)

    def gaps(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's first row minus its second, shaped (pairs, width)."""
        self.require_room(len(pairs))
        gaps = read(self.rows, pairs[:, 0])
        gaps -= read(self.rows, pairs[:, 1])
        return gaps


def choose_setting(
    data: TrainingSet, name: str, candidates: Sequence[float], solve: Callable[[float], Solution]
) -> Solution:
    """The solution that held-out rows like best. Candidates go from cautious to bold, until one is clearly worse."""
    best_scores = np.full(1, -np.inf)
    for done, candidate in enumerate(candidates):
        data.progress(f"choosing {name}: {candidate:g}", done, len(candidates))
        solution = solve(candidate)
        scores = data.scores(solution)
        if scores.mean() > best_scores.mean():
            best = replace(solution, notes=(*solution.notes, f"Held-out rows chose {name} {candidate:g}."))
            best_scores = scores
        elif data.validation and data.validation.clearly_better(best_scores, scores):
            break
    data.progress(f"choosing {name}", len(candidates), len(candidates))
    return best
