"""A learner as a step of a pipeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from metricknn.data.data import Data
from metricknn.data.schema import Categorical
from metricknn.learning.fitting import learn
from metricknn.learning.methods import LearnOptions, check_parameters, method_of
from metricknn.learning.start import stated_norm
from metricknn.transforms import TrainingRows, Transform
from metricknn.transforms.chain import read_for
from metricknn.transforms.names import chain_name


class LearnerSettings(LearnOptions, total=False):
    """The keywords of `learn` that do not depend on the rows."""

    parameters: Any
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
        check_parameters(settings.get("parameters"))
        hashable = tuple((key, _as_tuples(value)) for key, value in sorted(settings.items()))
        vars(self).update(method=method_of(method).name, loss=method, settings=hashable)

    @property
    def name(self) -> str:
        return chain_name(self._normalisation)

    @property
    def parts(self) -> tuple[Transform, ...]:
        return (*self._normalisation, self)

    @property
    def has_network(self) -> bool:
        return bool(dict(self.settings).get("hidden"))

    @property
    def encodes(self) -> bool:
        return True

    @property
    def trained(self) -> bool:
        """Whether it is a loss on the mini-batch loop, which costs far more than a solver."""
        return method_of(self.loss).trained

    def read(self, rows: Any, name: str, categorical: Categorical, missing: str | None) -> Data:
        return read_for(self._normalisation, rows, name, categorical, missing)

    def fitted_to(self, training: TrainingRows) -> Transform:
        keywords: dict[str, Any] = {"groups": training.groups, "seed": training.seed, "progress": training.progress}
        keywords |= training.engine.options | {"scheduler": None}
        keywords.update(self.settings)
        keywords["parameters"] = dict(keywords.get("parameters") or ())
        # A learner of classes learns the strata of any other targets.
        on_numbers = keywords.get("task") or "classes" not in method_of(self.loss).takes
        labels = training.labels if on_numbers else training.labels.as_classes()
        rows = Data(training.rows, training.schema, moments=training.moments)
        projection = learn(rows, labels, self.loss, **keywords)
        training.use.held_out = np.asarray(projection.held_out)
        return projection

    @property
    def _normalisation(self) -> tuple[Transform, ...]:
        return stated_norm(dict(self.settings).get("norm", "auto"))


def _as_tuples(value: Any) -> Any:
    """The value with tuples for its dictionaries, lists and arrays, since a pipeline must be hashable."""
    if isinstance(value, Mapping):
        value = tuple(value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(_as_tuples, value)) if type(value) in (list, tuple) else value
