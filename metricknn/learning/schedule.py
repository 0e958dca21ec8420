"""How long and how fast the mini-batch loop runs."""

from dataclasses import dataclass
from math import ceil
from typing import Any

_STEPS_BETWEEN_CHECKS = (10, 200)


@dataclass(frozen=True)
class Schedule:
    """The caller's choices; None leaves one to the recipe."""

    paper: bool = False
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Any = None
    early_stopping: bool | None = None

    @property
    def stops_early(self) -> bool:
        """Whether held-out rows choose the step that is kept."""
        return not self.paper if self.early_stopping is None else self.early_stopping

    def batch_rows(self, rows: int) -> int:
        """The rows in each batch."""
        return min(self.batch_size or 500, rows)

    def steps_per_epoch(self, rows: int) -> int:
        """The batches in one pass over the rows."""
        return ceil(rows / self.batch_rows(rows))

    def epoch_count(self, rows: int, width: int) -> int:
        """Ten epochs, or more on a small set: a narrow matrix has further to go, and its steps are cheap."""
        enough = ceil((300 if width <= 256 else 150) / self.steps_per_epoch(rows))
        return self.epochs or (10 if self.paper else max(10, enough))

    def check_interval(self, rows: int) -> int:
        """The steps from one check on the held-out rows to the next: whole epochs, or parts of a very long one."""
        steps, (fewest, most) = self.steps_per_epoch(rows), _STEPS_BETWEEN_CHECKS
        if not self.stops_early:
            return min(steps, most)
        return min(steps * ceil(fewest / steps), most)

    def rate(self, width: int) -> float:
        """What the optimiser's update is multiplied by.

        RMSProp moves every entry of the matrix by about the rate, and an embedding sums ``width`` of those moves.
        """
        if self.optimizer is not None:
            return 1.0
        return self.learning_rate or (1e-4 if self.paper else 0.25 / (width + 8))
