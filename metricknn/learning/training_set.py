"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, read
from metricknn.learning.schedule import Schedule
from metricknn.learning.start import Start, read_float32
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
    notes: tuple[str, ...] = ()
    history: dict[str, np.ndarray] = field(default_factory=dict)
    layers: tuple[np.ndarray, ...] = ()
    biases: tuple[np.ndarray, ...] = ()
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    start: "Solution | None" = None

    @classmethod
    def iterated(cls, matrix: np.ndarray, losses: list[float], note: str) -> "Solution":
        """An iterative solver's, with its loss at the start and after each pass."""
        return cls(matrix, (note,), {"epoch": np.arange(len(losses), dtype=float), "loss": np.array(losses)})

    def embed(self, rows: np.ndarray) -> np.ndarray:
        """The embeddings of float32 rows."""
        if not self.layers:
            return rows @ self.matrix.T.astype(np.float32)
        return Network(np.zeros(rows.shape[1]), self.matrix, self.layers, self.biases).apply(rows).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows to learn from, and the held-out rows by which to judge a solution.

    Attributes:
        start: It made the ``rows`` of the features. They are computed as they are read.
        supervision: What is known about them.
        held: The numbers of the held-out rows, among all.
        validation: It scores them or, if there are none, a sample of all the rows.
        dim: The width of the embeddings.
        cosine: Whether the embeddings are made unit rows.
        rng: The source of every random choice but the split.
    """

    start: Start
    rows: Rows
    supervision: Supervision
    held: np.ndarray
    validation: Validation
    dim: int
    cosine: bool
    schedule: Schedule
    engine: Engine
    rng: np.random.Generator
    progress: Progress

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    @property
    def validates(self) -> bool:
        """Whether any rows are held out."""
        return len(self.held) > 0

    @cached_property
    def _sample(self) -> np.ndarray:
        return read_float32(self.start.rows(self.validation.rows))

    @property
    def cannot_overfit(self) -> bool:
        """Whether a matrix is learned that has far fewer entries than there are rows."""
        return not self.schedule.hidden and 4 * self.dim * self.width <= self.supervision.size

    def scores(self, solution: Solution) -> np.ndarray:
        """The held-out rows' scores; one NaN if no row is held out."""
        if not self.validates:
            return np.full(1, np.nan)
        embeddings = solution.embed(self._sample)
        if self.cosine:
            embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-30)
        return self.validation.measure(embeddings)

    def prefers(self, scores: np.ndarray, usual: np.ndarray) -> bool:
        """Whether these scores overrule the usual choice.

        Where they are few and overfitting is no risk, the greater risk is to follow their noise.
        """
        if self.cannot_overfit and len(scores) <= _FEW_SCORES:
            return self.validation.clearly_better(scores, usual)
        return scores.mean() > usual.mean()

    def require_room(self, pairs: int) -> None:
        """Refuse more pairs than fit in memory."""
        require_memory(32 * pairs * self.width, f"{pairs:,} pairs", "lower `pairs` or `pca`", self.engine.memory)

    def gaps(self, pairs: np.ndarray) -> np.ndarray:
        """Each pair's first row minus its second, shaped (pairs, width)."""
        self.require_room(len(pairs))
        gaps = read(self.rows, pairs[:, 0])
        gaps -= read(self.rows, pairs[:, 1])
        return gaps

    def choose(self, name: str, candidates: Sequence[float], solve: Callable[[float], Solution]) -> Solution:
        """The solution that held-out rows like best. Candidates grow bolder, until one is clearly worse."""
        best_scores = np.full(1, -np.inf)
        for done, candidate in enumerate(candidates):
            self.progress(f"choosing {name}: {candidate:g}", done, len(candidates))
            solution = solve(candidate)
            scores = self.scores(solution)
            if scores.mean() > best_scores.mean():
                best = replace(solution, notes=(*solution.notes, f"Held-out rows chose {name} {candidate:g}."))
                best_scores = scores
            elif self.validation.clearly_better(best_scores, scores):
                break
        self.progress(f"choosing {name}", len(candidates), len(candidates))
        return best
