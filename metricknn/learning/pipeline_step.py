"""A learner as a step of a pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from metricknn import learning
from metricknn.data.targets import Targets
from metricknn.data.validation import check_choice
from metricknn.learning.methods import METHODS, LearnOptions, name_of
from metricknn.transforms import TrainingRows, Transform


class LearnerSettings(LearnOptions, total=False):
    """The keywords of `learn` that do not depend on the rows."""

    norm: str
    dim: int | None
    hidden: int | Sequence[int] | None
    pca: int | str | None
    cosine: bool | None
    holdout: float | None
    validate: str
    score: str | None
    task: str | None
    seed: int
    recipe: str
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    optimizer: Any
    early_stopping: bool | None


@dataclass(frozen=True, init=False)
class Learner(Transform):
    """`learn`, with its method and keywords, to be run whenever the pipeline is fitted: by `tune`, once for each fold.

    >>> Learner("nca", dim=32).method
    'nca'
    """

    loss: str | Callable[..., Any]
    settings: tuple[tuple[str, Any], ...]

    def __init__(self, method: str | Callable[..., Any] = "cosine-nca", **settings: Unpack[LearnerSettings]) -> None:
        name = name_of(method) if callable(method) else check_choice("method", method, METHODS)
        object.__setattr__(self, "method", name)
        object.__setattr__(self, "loss", method)
        if isinstance(settings.get("hidden"), list):  # a pipeline must be hashable
            settings["hidden"] = tuple(settings["hidden"])  # type: ignore[arg-type]
        object.__setattr__(self, "settings", tuple(sorted(settings.items())))

    @property
    def name(self) -> str:
        norm = dict(self.settings).get("norm", "auto")
        return "none" if norm == "auto" else norm

    @property
    def has_network(self) -> bool:
        return bool(dict(self.settings).get("hidden"))

    def fitted_to(self, training: TrainingRows) -> Transform:
        if training.labels is None:
            raise ValueError(f"{self.method} learns from labels, but there are none")
        keywords: dict[str, Any] = {"groups": training.groups, "seed": training.seed, "progress": training.progress}
        keywords |= training.engine.options
        keywords.update(self.settings)
        labels = training.labels
        on_numbers = self.method == "mlkr" or keywords.get("task") in ("regression", "multilabel")
        supervision = labels.values if isinstance(labels, Targets) and on_numbers else labels.strata
        return learning.learn(training.rows, supervision, self.loss, **keywords)
