"""How long and how fast the mini-batch loop runs."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from metricknn.data.validation import check_count, check_number

_FEWEST_STEPS_BETWEEN_CHECKS = 10
_MOST_STEPS_BETWEEN_CHECKS = 200
_NETWORK_STEPS = 1500
_NETWORK_STEPS_BETWEEN_CHECKS = 50
_NETWORK_RATE = 1e-3
_WARM_UP_STEPS = 50
_PARAMETER_RATE = 0.003


@dataclass(frozen=True)
class Schedule:
    """The caller's choices; None leaves one to the recipe. ``network`` is whether there are hidden layers."""

    paper: bool = False
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Any = None
    early_stopping: bool | None = None
    network: bool = False

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, 4)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate)
            if self.optimizer is not None:
                raise ValueError("`learning_rate` is for the default optimiser; give the rate to your optimizer")

    def check_solver(self, name: str, *, iterative: bool) -> None:
        """Refuse the choices that a solver would ignore."""
        if self.network:
            raise ValueError(f"{name} solves for a matrix; leave `hidden` out, or train on a loss such as cosine-nca")
        unused = ["batch_size", "learning_rate", "optimizer", "early_stopping"]
        for option in unused if iterative else [*unused, "epochs"]:
            if getattr(self, option) is not None:
                raise ValueError(f"{name} is not trained on batches, so it has no `{option}`; leave that out")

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
        if self.epochs or self.paper:
            return self.epochs or 10
        steps = 300 if width <= 256 else 150
        if self.network:
            steps = _NETWORK_STEPS
        return max(10, ceil(steps / self.steps_per_epoch(rows)))

    def check_interval(self, rows: int) -> int:
        """The steps from one check on the held-out rows to the next: whole epochs, or parts of a very long one."""
        steps = self.steps_per_epoch(rows)
        if self.stops_early:
            fewest = _NETWORK_STEPS_BETWEEN_CHECKS if self.network else _FEWEST_STEPS_BETWEEN_CHECKS
            steps *= ceil(fewest / steps)
        return min(steps, _MOST_STEPS_BETWEEN_CHECKS)

    def rates_of(self, parameters: dict[str, Any]) -> dict[str, float]:
        """The rates of a loss's own parameters, under RMSProp. They follow each one's size, whatever the matrix's."""
        own = parameters if self.optimizer is None else {}
        return {name: _PARAMETER_RATE * (float(abs(value).mean()) or 1) for name, value in own.items()}

    def rate(self, width: int, done: int) -> float:
        """What the optimiser's update is multiplied by, after ``done`` steps.

        RMSProp moves every entry of the matrix by about the rate, and an embedding sums ``width`` of those moves.
        Its first moves are ten times as large, which a network does not survive, so there the rate starts low.
        """
        if self.optimizer is not None:
            return 1.0
        usual = 1e-4 if self.paper else 0.25 / (width + 8)
        if not self.network:
            return self.learning_rate or usual
        return (self.learning_rate or min(usual, _NETWORK_RATE)) * min(1, (done + 1) / _WARM_UP_STEPS)
