"""A learned metric as a scikit-learn transformer."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from metricknn.data.data import Data
from metricknn.estimators.base import Estimator, validate_input, validate_queries
from metricknn.learning import learn
from metricknn.transforms.names import chain_name


@dataclass(eq=False, repr=False)
class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A learned metric as a transformer: Euclidean distance between its rows is that metric.

    The parameters are those of `learn`, with each loss's settings; None leaves one at the method's default.
    Its ``score`` is ``scoring`` here, since scikit-learn takes ``score`` for a method.

    Attributes:
        projection_: The fitted `Projection`.
    """

    method: str | Callable[..., Any] = "cosine-nca"
    _: KW_ONLY
    parameters: dict[str, Any] | None = None
    task: str | None = None
    norm: str = "auto"
    dim: int | None = None
    hidden: int | Sequence[int] | None = None
    pca: int | str | None = "auto"
    cosine: bool | None = None
    recipe: str = "default"
    holdout: float | None = None
    validate: str = "rows"
    scoring: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Any = None
    early_stopping: bool | None = None
    seed: int = 0
    margin: float | str | None = None
    positive_margin: float | None = None
    target_neighbors: int | None = None
    mu: float | None = None
    scale: float | None = None
    band: bool | None = None
    alpha: float | None = None
    negative_cost: float | None = None
    loss_temperature: float | None = None
    pairs: int | None = None
    gamma: float | None = None
    beta: float | None = None
    neighbors: int | None = None
    ridge: float | str | None = None
    backend: str = "auto"
    threads: int | None = None
    memory: int | str | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        pairs: Any = None,
        similar: Any = None,
        triplets: Any = None,
    ) -> Self:
        """Learn from X, shaped (rows, features), and its labels or values y. No split divides one of the ``groups``.

        In place of y it takes ``pairs`` with ``similar``, or ``triplets``, as `learn` does.
        """
        constraints = {"pairs": pairs, "similar": similar, "triplets": triplets}
        if y is None and (pairs is not None or triplets is not None):
            X = validate_input(self, X, ensure_min_samples=2)
        elif self.task in (None, "classification") and self.method != "mlkr":
            X, y = validate_input(self, X, y, ensure_min_samples=2)
            check_classification_targets(y)
        else:
            X, y = validate_input(self, X, y, ensure_min_samples=2, multi_output=True)
        settings = self.get_params(deep=False)
        settings["score"] = settings.pop("scoring")
        given = {name: value for name, value in [*settings.items(), *constraints.items()] if value is not None}
        given["pca"] = self.pca  # here None is a choice: no PCA
        self.projection_ = learn(Data.under(self._schema, X, "X"), y, groups=groups, **given)
        self._n_features_out = self.projection_.dim
        return self

    @property
    def components_(self) -> np.ndarray:
        """The matrix L, shaped (dim, features). It warns where ``X @ L.T`` lacks the distances of `transform`."""
        projection = self.projection_
        if projection.matrix is None:
            raise AttributeError("a network has no components_; use transform(X)")
        at = projection.learned.start
        sides = {"before": chain_name(projection.steps[:at]), "after": chain_name(projection.steps[at + 1 :])}
        if steps := " and ".join(
            f"{name} {side} the matrix" for side, name in sides.items() if name not in ("none", "center")
        ):
            warnings.warn(
                f"X @ components_.T does not have the learned distances, since rows also go through {steps}; "
                'use transform(X), or learn with `norm="none"` and `cosine=False`',
                stacklevel=2,
            )
        return projection.matrix

    def transform(self, X: Any) -> np.ndarray:
        """The rows in the learned space: float64, shaped (n, dim)."""
        X = validate_queries(self, X)
        return self.projection_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
