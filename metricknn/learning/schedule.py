"""How long and how fast the mini-batch loop runs."""

from dataclasses import dataclass
from math import ceil
from typing import Any

_LEAST_STEPS = 300
_STEPS_BETWEEN_CHECKS = 20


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

    def epoch_count(self, rows: int) -> int:
        """Ten epochs, or on a small set as many as give the optimiser enough steps."""
        enough = ceil(_LEAST_STEPS / ceil(rows / self.batch_rows(rows)))
        return self.epochs or (10 if self.paper else max(10, enough))

    def check_interval(self, rows: int) -> int:
        """The steps from one check on the held-out rows to the next: whole epochs, or parts of a very long one."""
        steps = ceil(rows / self.batch_rows(rows))
        return min(steps * max(1, round(_STEPS_BETWEEN_CHECKS / steps)), 10 * _STEPS_BETWEEN_CHECKS)

    def rate(self, width: int) -> float:
        """What the optimiser's update is multiplied by.

        RMSProp moves every entry of the matrix by about the rate, and an embedding sums ``width`` of those moves.
        """
        if self.optimizer is not None:
            return 1.0
        return self.learning_rate or (1e-4 if self.paper else 0.03 / width**0.75)
