"""A call to `learn`, checked and with its defaults filled in before any work starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from metricknn.data.memory import require_memory
from metricknn.data.validation import check_count
from metricknn.learning.itml import itml
from metricknn.learning.judge import sample_size
from metricknn.learning.methods import Method, check_number
from metricknn.learning.mmc import mmc
from metricknn.learning.scatter import lda, whiten
from metricknn.learning.schedule import Schedule
from metricknn.learning.task import Fit, Task


@dataclass(frozen=True)
class Plan:
    """One learner, ready to run. ``loss`` is a user's own, or None for a built-in learner."""

    name: str
    method: Method
    loss: Callable[..., Any] | None
    settings: dict[str, Any]
    schedule: Schedule

    def __post_init__(self) -> None:
        schedule = self.schedule
        if schedule.epochs is not None:
            check_count("epochs", schedule.epochs)
        if schedule.batch_size is not None:
            check_count("batch_size", schedule.batch_size, 4)
        if schedule.learning_rate is not None:
            check_number("learning_rate", schedule.learning_rate)
            if schedule.optimizer is not None:
                raise ValueError("learning_rate is for the default optimiser; give the rate to your optimizer instead")
        unused = ["batch_size", "learning_rate", "optimizer", "early_stopping"] + ["epochs"] * (not self.method.widest)
        for option in [] if self.method.trained else unused:
            if getattr(schedule, option) is not None:
                raise ValueError(f"{self.name} is not trained on batches, so it has no {option}; leave that out")
        if self.settings.get("band") and self.settings.get("margin") == 0:
            raise ValueError("at margin 0 the band holds no triplets; raise --margin or leave out --band")

    @property
    def paper(self) -> bool:
        """Whether the first paper's recipe applies. It says nothing about the learners that are solved."""
        return self.schedule.paper and self.method.trained

    @property
    def softmax(self) -> bool:
        """Whether this is NCA or MCML, which the paper runs on unit rows, and which need a scale set from the data."""
        return self.loss is None and self.name in ("nca", "mcml")

    def widths(self, features: int, classes: int, pca: int | str | None, dim: int | None) -> tuple[int | None, int]:
        """The number of principal components to take first, if any, and the width of the embedding."""
        if pca == "auto":
            widest = max(self.method.widest or features, 0 if dim is None else check_count("dim", dim))
            components = widest if widest < features else None
        else:
            components = None if pca is None else check_count("pca", pca)
        if components is not None and components > features:
            raise ValueError(f"pca is {pca}, but there are only {features} features; lower --pca")
        width = components or features
        is_lda = self.name == "lda" and not self.method.trained
        most = min(width, classes - 1) if is_lda else width
        if dim is not None and check_count("dim", dim) > most:
            raise ValueError(
                f"dim is {dim}, but {self.name} finds at most {most} in {width} features and {classes} classes; "
                "lower --dim"
            )
        if dim is not None and dim < width and not (self.method.trained or is_lda):
            components = dim
        return components, dim or most

    def require_memory(
        self, rows: int, features: int, components: int | None, dim: int, memory: int | str | None
    ) -> None:
        """Refuse a matrix with its gradient and optimiser's state, a PCA or a batch that cannot fit."""
        width = components or features
        height, flags = (dim, "--dim or --pca") if self.method.trained else (width, "--pca")
        what = f"learning a {height:,} by {width:,} matrix"
        require_memory(40 * height * width, what, f"set {flags} to a smaller width", memory)
        if height < features:
            size = 32 * features * min(features, rows, sample_size(features))
            require_memory(size, f"a PCA of {features:,} features", "raise --memory or use fewer features", memory)
        if self.method.trained:
            size = self.schedule.batch_rows(rows)
            require_memory(32 * size * (size + features), f"a batch of {size:,} rows", "lower --batch-size", memory)

    def run(self, task: Task, dim: int, start: Callable[[], np.ndarray], backend: str) -> Fit:
        """Learn the matrix. JAX is first imported here, and only for a loss."""
        if self.method.trained:
            from metricknn.learning import losses, step, training

            loss = self.loss or getattr(losses, self.name.replace("-", "_"))
            settings = (self.method.paper if self.paper else {}) | self.settings
            stepper = step.Stepper.of(loss, settings, self.schedule.optimizer, task.cosine)
            return training.train(task, start(), stepper, self.schedule, backend)
        if self.name == "lda":
            return lda(task, dim, **self.settings)
        if self.name == "whiten":
            return whiten(task, **self.settings)
        if self.name == "itml":
            return itml(task, self.schedule.epochs, **self.settings)
        return mmc(task, self.schedule.epochs, diagonal=self.name == "mmc-diagonal", **self.settings)
