"""scikit-learn estimators over `Model` and `learn`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from metricknn.data.arrays import to_numpy
from metricknn.data.labels import Labels
from metricknn.data.validation import check_count
from metricknn.learning import learn
from metricknn.model import Model
from metricknn.search import Metric, Neighbors, Vote
from metricknn.transforms.projection import Projection

_ENGINE = ("backend", "exact_ranks", "threads", "precision", "memory")


class KNNClassifier(ClassifierMixin, BaseEstimator):
    """Exact k-NN. The parameters are those of `evaluate`, with ``n_neighbors`` for K.

    ``ties="lowest"`` breaks tied votes as scikit-learn's own classifier does.

    Attributes:
        model_: The fitted `Model`, which can be saved.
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
        self.n_neighbors, self.metric, self.p, self.matrix, self.smoothing = n_neighbors, metric, p, matrix, smoothing
        self.norm, self.pca = norm, pca
        self.vote, self.temperature, self.ties = vote, temperature, ties
        self.backend, self.exact_ranks, self.threads = backend, exact_ranks, threads
        self.precision, self.memory = precision, memory

    def fit(self, X: Any, y: Any) -> Self:
        """Keep X, shaped (rows, features), as the references, with their labels y."""
        X, y = _validate_training(self, X, y)
        if check_count("n_neighbors", self.n_neighbors) > len(X):
            raise ValueError(f"n_neighbors is {self.n_neighbors}, but n_samples = {len(X)}; lower n_neighbors")
        metric = Metric.of(self.metric, p=self.p, matrix=self.matrix, smoothing=self.smoothing)
        projection, vote = Projection.fit(X, norm=self.norm, pca=self.pca), Vote(self.vote, self.temperature, self.ties)
        names = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        self.model_ = Model(X, Labels.encode(y), projection, metric, self.n_neighbors, vote, names)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label, shaped (n,)."""
        X = _validate_queries(self, X)
        return self.model_.predict(X, **self._engine)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each of ``classes_``' share of the vote, shaped (n, classes)."""
        X = _validate_queries(self, X)
        # The model sorts text that looks like numbers by value, and scikit-learn as text.
        return self.model_.predict_proba(X, **self._engine)[:, np.argsort(self.model_.classes)]

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbors | np.ndarray:
        """Distances and row numbers, shaped (n, k). Without X, each reference's nearest others."""
        check_is_fitted(self)
        found = self.model_.nearest(None if X is None else _validate_queries(self, X), k=n_neighbors, **self._engine)
        return found if return_distance else found.indices

    @property
    def _engine(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ENGINE}


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A learned metric as a transformer: Euclidean distance between its rows is that metric.

    The parameters are those of `learn`, with each loss's settings; None leaves one at the method's default.

    Attributes:
        projection_: The fitted `Projection`.
        components_: Its matrix L, shaped (dim, features).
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
    ) -> None:
        self.method, self.norm, self.dim, self.pca, self.cosine = method, norm, dim, pca, cosine
        self.recipe, self.holdout, self.early_stopping, self.seed = recipe, holdout, early_stopping, seed
        self.epochs, self.batch_size, self.learning_rate, self.optimizer = epochs, batch_size, learning_rate, optimizer
        self.margin, self.positive_margin, self.target_neighbors = margin, positive_margin, target_neighbors
        self.mu, self.band, self.alpha, self.negative_cost = mu, band, alpha, negative_cost
        self.loss_temperature, self.pairs, self.gamma, self.ridge = loss_temperature, pairs, gamma, ridge

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from X, shaped (rows, features), and its labels y. No split divides one of the ``groups``."""
        X, y = _validate_training(self, X, y, least_rows=2)
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        given["pca"] = self.pca  # here None is a choice: no PCA
        self.projection_ = learn(X, y, groups=groups, **given)
        self.components_, self._n_features_out = self.projection_.matrix, self.projection_.dim
        return self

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
