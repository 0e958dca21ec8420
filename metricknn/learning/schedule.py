"""How a loss is trained: on which layers, how long and how fast."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from metricknn.data.validation import check_count, check_number

_NETWORK_RATE = 1e-3
_WARM_UP_STEPS = 50


@dataclass(frozen=True)
class Schedule:
    """The caller's choices, as in `learn`. None leaves one to the recipe, which is the paper's or the default."""

    paper: bool = False
    hidden: tuple[int, ...] = ()
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Any = None
    early_stopping: bool | None = None

    def __post_init__(self) -> None:
        for width in self.hidden:
            check_count("each width in `hidden`", width)
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, 4)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate)
            if self.optimizer is not None:
                raise ValueError("`learning_rate` is for the default optimiser; give the rate to your optimizer")

    def check_solver(self, name: str, iterative: bool) -> None:
        """Refuse the choices that a solver would ignore."""
        if self.hidden:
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

    def steps(self, per_epoch: int, width: int) -> tuple[int, int]:
        """The most steps in all, and the steps from one check on the held-out rows to the next.

        A small set gets more than ten epochs: a narrow matrix has further to go, and its steps are cheap. Checks come
        after whole epochs, or after parts of a very long one.
        """
        fewest, fewest_between_checks = (1500, 50) if self.hidden else (300 if width <= 256 else 150, 10)
        usual_epochs = 10 if self.paper else max(10, ceil(fewest / per_epoch))
        epochs_between_checks = ceil(fewest_between_checks / per_epoch) if self.stops_early else 1
        return (self.epochs or usual_epochs) * per_epoch, min(epochs_between_checks * per_epoch, 200)

    def rate(self, width: int, done: int) -> float:
        """What the optimiser's update is multiplied by, after ``done`` steps.

        RMSProp moves every entry of the matrix by about the rate, and an embedding sums ``width`` of those moves.
        Its first moves are ten times as large, which a network does not survive, so there the rate starts low.
        """
        if self.optimizer is not None:
            return 1.0
        usual = 1e-4 if self.paper else 0.25 / (width + 8)
        if not self.hidden:
            return self.learning_rate or usual
        return (self.learning_rate or min(usual, _NETWORK_RATE)) * min(1, (done + 1) / _WARM_UP_STEPS)
