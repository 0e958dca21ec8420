"""Neighbours as a sparse graph, for the estimators that take ``metric="precomputed"``."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from metricknn.data.validation import check_choice, check_count
from metricknn.estimators.base import validate_input
from metricknn.estimators.neighbors import MODES, NeighborsEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator):
    """Turns rows into the graph of their neighbours, as scikit-learn's ``KNeighborsTransformer`` does.

    It also answers the queries of ``NearestNeighbors``. The other parameters are those of `KNNClassifier`.

    Args:
        n_neighbors: Under ``mode="distance"`` a row gets one more, since a training row finds itself.
        mode: ``distance`` stores the distances, zeros too, and ``connectivity`` stores ones.
        radius: If given, a row gets every neighbour up to this distance, as DBSCAN needs.

    >>> NeighborsTransformer(1).fit_transform([[0.0], [1.0], [3.0]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    mode: str = "distance"
    radius: float | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep X, shaped (rows, features), as the references. y is ignored."""
        check_choice("mode", self.mode, MODES)
        self._fit_references(validate_input(self, X))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Any) -> Any:
        """A CSR matrix shaped (n, references), with each row stored nearest first."""
        if self.radius is not None:
            return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)
        k = check_count("n_neighbors", self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)
