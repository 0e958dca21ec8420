"""scikit-learn estimators over `Model` and `learn`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from metricknn.data.arrays import to_numpy
from metricknn.data.validation import check_count
from metricknn.learning import learn
from metricknn.model import Model, Pipeline
from metricknn.search import EngineOptions, Metric, Neighbors, Vote

_PIPELINE = ("norm", "pca", "metric", "p", "matrix", "smoothing", "vote", "temperature", "ties")


class KNNClassifier(ClassifierMixin, BaseEstimator):
    """Exact k-NN. The parameters are those of `evaluate`, with ``n_neighbors`` for K.

    ``ties="lowest"`` breaks tied votes as scikit-learn's own classifier does. As there, a change to
    ``n_neighbors`` or the vote applies at once, and one to the metric or the normalisation at the next `fit`.

    Attributes:
        classes_: The distinct labels, sorted.

    >>> KNNClassifier(n_neighbors=1).fit([[0.0], [1.0]], ["low", "high"]).predict([[0.2]]).tolist()
    ['low']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str | Metric = "euclidean",
        p: float | None = None,
        matrix: Any = None,
        smoothing: float | None = None,
        norm: str = "none",
        pca: int | None = None,
        vote: str = "uniform",
        temperature: float = 0.07,
        ties: str = "first",
        backend: str = "auto",
        exact_ranks: int = 64,
        threads: int | None = None,
        precision: str = "auto",
        memory: int | str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.matrix = matrix
        self.smoothing = smoothing
        self.norm = norm
        self.pca = pca
        self.vote = vote
        self.temperature = temperature
        self.ties = ties
        self.backend = backend
        self.exact_ranks = exact_ranks
        self.threads = threads
        self.precision = precision
        self.memory = memory

    def fit(self, X: Any, y: Any) -> Self:
        """Keep X, shaped (rows, features), as the references, with their labels y."""
        X, y = _validate_training(self, X, y)
        pipeline = Pipeline.of(k=self._checked_k(len(X)), **{name: getattr(self, name) for name in _PIPELINE})
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        self._model = replace(pipeline.fit(X, y), feature_names=names)
        self.classes_ = np.unique(y)
        return self

    @property
    def model_(self) -> Model:
        """The fitted `Model` at the present ``n_neighbors`` and vote. It can be saved."""
        check_is_fitted(self)
        k = self._checked_k(self._model.references.shape[0])
        vote = Vote(self.vote, self.temperature, self.ties)
        return self._model if (k, vote) == (self._model.k, self._model.vote) else self._model.with_vote(vote, k)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label, shaped (n,)."""
        X = _validate_queries(self, X)
        return self.model_.predict(X, **self._engine)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each of ``classes_``' share of the vote, shaped (n, classes)."""
        X = _validate_queries(self, X)
        # The model sorts text that looks like numbers by value, and scikit-learn as text.
        return self.model_.predict_proba(X, **self._engine)[:, np.argsort(self._model.classes)]

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbors | np.ndarray:
        """Distances and row numbers, shaped (n, k). Without X, each reference's nearest others."""
        found = self.model_.nearest(None if X is None else _validate_queries(self, X), k=n_neighbors, **self._engine)
        return found if return_distance else found.indices

    @property
    def _engine(self) -> EngineOptions:
        return EngineOptions(
            backend=self.backend,
            exact_ranks=self.exact_ranks,
            threads=self.threads,
            precision=self.precision,
            memory=self.memory,
        )

    def _checked_k(self, rows: int) -> int:
        if check_count("n_neighbors", self.n_neighbors) > rows:
            raise ValueError(f"n_neighbors is {self.n_neighbors}, but n_samples = {rows}; lower `n_neighbors`")
        return self.n_neighbors


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A learned metric as a transformer: Euclidean distance between its rows is that metric.

    The parameters are those of `learn`, with each loss's settings; None leaves one at the method's default.

    Attributes:
        projection_: The fitted `Projection`.
    """

    def __init__(
        self,
        method: str | Callable[..., Any] = "cosine-nca",
        *,
        norm: str = "auto",
        dim: int | None = None,
        pca: int | str | None = "auto",
        cosine: bool | None = None,
        recipe: str = "default",
        holdout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: Any = None,
        early_stopping: bool | None = None,
        seed: int = 0,
        margin: float | str | None = None,
        positive_margin: float | None = None,
        target_neighbors: int | None = None,
        mu: float | None = None,
        band: bool | None = None,
        alpha: float | None = None,
        negative_cost: float | None = None,
        loss_temperature: float | None = None,
        pairs: int | None = None,
        gamma: float | None = None,
        ridge: float | None = None,
        backend: str = "auto",
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.method = method
        self.norm = norm
        self.dim = dim
        self.pca = pca
        self.cosine = cosine
        self.recipe = recipe
        self.holdout = holdout
        self.early_stopping = early_stopping
        self.seed = seed
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.margin = margin
        self.positive_margin = positive_margin
        self.target_neighbors = target_neighbors
        self.mu = mu
        self.band = band
        self.alpha = alpha
        self.negative_cost = negative_cost
        self.loss_temperature = loss_temperature
        self.pairs = pairs
        self.gamma = gamma
        self.ridge = ridge
        self.backend = backend
        self.threads = threads
        self.memory = memory

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from X, shaped (rows, features), and its labels y. No split divides one of the ``groups``."""
        X, y = _validate_training(self, X, y, least_rows=2)
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        given["pca"] = self.pca  # here None is a choice: no PCA
        self.projection_ = learn(X, y, groups=groups, **given)
        self._n_features_out = self.projection_.dim
        return self

    @property
    def components_(self) -> np.ndarray:
        """The matrix L, shaped (dim, features). It warns where ``X @ L.T`` lacks the distances of `transform`."""
        projection = self.projection_
        if projection.matrix is None:
            raise AttributeError("a network has no components_; use transform(X)")
        if steps := projection.beside_matrix:
            warnings.warn(
                f"X @ components_.T does not have the learned distances, since rows also go through {steps}; "
                'use transform(X), or learn with `norm="none"` and `cosine=False`',
                stacklevel=2,
            )
        return projection.matrix

    def transform(self, X: Any) -> np.ndarray:
        """The rows in the learned space: float64, shaped (n, dim)."""
        X = _validate_queries(self, X)
        return self.projection_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _validate_training(estimator: BaseEstimator, X: Any, y: Any, least_rows: int = 1) -> tuple[np.ndarray, np.ndarray]:
    X, y = validate_data(estimator, _from_tensor(X), _from_tensor(y), ensure_min_samples=least_rows)
    check_classification_targets(y)
    return X, y


def _validate_queries(estimator: BaseEstimator, X: Any) -> np.ndarray:
    check_is_fitted(estimator)
    return validate_data(estimator, _from_tensor(X), reset=False)


def _from_tensor(array: Any) -> Any:
    """scikit-learn takes frames and lists, but not a tensor with a gradient, in bfloat16 or on a GPU."""
    return to_numpy(array) if hasattr(array, "__dlpack__") else array
