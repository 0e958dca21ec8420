"""The classifier and the regressor."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from metricknn.data.arrays import to_numpy
from metricknn.data.tasks import Classification, Regression
from metricknn.data.validation import check_choice
from metricknn.estimators.base import validate_input
from metricknn.estimators.metrics import is_only_theirs
from metricknn.estimators.neighbors import NeighborsEstimator
from metricknn.model import Model
from metricknn.search import VOTES, Vote, WeightedNeighbors

Weights = Callable[[np.ndarray], np.ndarray]


@dataclass(eq=False, repr=False, kw_only=True)
class _Predictor(MultiOutputMixin, NeighborsEstimator):
    """Neighbours that vote."""

    vote: str | None = None
    weights: str | Weights | None = "uniform"
    temperature: float | None = None

    @property
    def model_(self) -> Model:
        """The fitted `Model` at the present ``n_neighbors`` and vote. It can be saved."""
        check_is_fitted(self)
        has_own_weights = callable(self.weights) or isinstance(self._vote.class_weight, dict)
        if self._takes_distances or has_own_weights or getattr(self, "outputs_2d_", False):
            raise AttributeError(
                "there is no model_ with precomputed distances, a metric of scikit-learn's, weights of your own "
                "or several outputs of classes; pickle the estimator instead"
            )
        return self._voting_model()

    def _voting_model(self, *, is_own: bool = False) -> Model:
        model = self._model
        k = self._checked_k(is_own=is_own)
        return model if (k, self._vote) == (model.k, model.vote) else replace(model, vote=self._vote, k=k)

    def _voters(self, X: Any) -> Iterator[WeightedNeighbors]:
        queries = self._queries(X)
        if X is None and self._model.projection.lessons:
            raise ValueError("`norm` has read the training rows' labels, so they cannot judge it; give other rows")
        return self._voting_model(is_own=X is None).voters(queries, **self._engine)

    @property
    def _vote(self) -> Vote:
        return Vote(self._vote_name, self.temperature)

    @property
    def _vote_name(self) -> str | Weights | None:
        """scikit-learn's ``weights`` is our ``vote``."""
        if "ridge" in (self.vote, self.weights) and is_only_theirs(self.metric):
            raise ValueError(
                f"the ridge vote needs one of metricknn's metrics, not {self.metric!r}; "
                "choose one such as euclidean, cosine or manhattan, or another `vote`"
            )
        if self.weights in (None, "uniform", self.vote):
            return self.vote
        if self.vote not in (None, "uniform"):
            raise ValueError("`weights` and `vote` both say how much a neighbour counts; give one of them")
        return self.weights if callable(self.weights) else check_choice("`weights`", self.weights, VOTES)


@dataclass(eq=False, repr=False, kw_only=True)
class KNNClassifier(ClassifierMixin, _Predictor):
    """Exact k-NN. It takes the parameters of `evaluate` and those of scikit-learn's ``KNeighborsClassifier``.

    ``ties="lowest"`` breaks tied votes as scikit-learn's own classifier does. As there, a change to
    ``n_neighbors`` or the vote applies at once, and one to the metric or the normalisation at the next `fit`.

    Attributes:
        classes_: The distinct labels, sorted; for several outputs, a list of them.

    >>> KNNClassifier(n_neighbors=1).fit([[0.0], [1.0]], ["low", "high"]).predict([[0.2]]).tolist()
    ['low']
    """

    ties: str = "first"
    class_weight: str | dict[Any, float] | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Keep X, shaped (rows, features), as the references. y holds a label, or several, for each."""
        X, y = validate_input(self, X, y, multi_output=True)
        y = to_numpy(y)
        check_classification_targets(y)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Change its shape with ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        outputs = y.reshape(len(y), -1).T
        self._tasks = [Classification.encode(output) for output in outputs]
        self._fit_references(X, self._vote, self._tasks[0])
        self.outputs_2d_ = len(outputs) > 1
        classes = [np.unique(output) for output in outputs]
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label, shaped as y was. With X of None, each reference's by the others."""
        runs = [[task.predict(voters)[0] for task in self._tasks] for voters in self._voters(X)]
        predicted = np.concatenate(runs, axis=1)
        return predicted.T if self.outputs_2d_ else predicted[0]

    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """Each of ``classes_``' share of the vote, shaped (n, classes); for several outputs, a list of such tables."""
        runs = [[task.predict(voters)[1] for task in self._tasks] for voters in self._voters(X)]
        # scikit-learn sorts "10" before "9", and we do not.
        orders = [np.argsort(task.share_columns) for task in self._tasks]
        tables = [np.concatenate(shares)[:, order] for order, *shares in zip(orders, *runs, strict=True)]
        return tables if self.outputs_2d_ else tables[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _vote(self) -> Vote:
        return Vote(self._vote_name, self.temperature, self.ties, self.class_weight)


class KNNRegressor(RegressorMixin, _Predictor):
    """The weighted mean of the nearest references' values. The parameters are those of `KNNClassifier`.

    >>> KNNRegressor(n_neighbors=2).fit([[0.0], [1.0], [9.0]], [10.0, 20.0, 90.0]).predict([[0.2]]).tolist()
    [15.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Keep X, shaped (rows, features), as the references. y holds a number, or several, for each."""
        X, _ = validate_input(self, X, y, multi_output=True, y_numeric=True)
        self._fit_references(X, self._vote, Regression.read(y))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's value, shaped as y was. With X of None, each reference's by the others."""
        return np.concatenate([self._model.data.task.predict(voters)[0] for voters in self._voters(X)])
