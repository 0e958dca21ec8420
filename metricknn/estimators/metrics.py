"""scikit-learn's ways to name and set a distance, in terms of ours."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS

from metricknn.data.rows import View
from metricknn.search import METRICS, Metric
from metricknn.search.distances.metric import ALIASES
from metricknn.transforms import Transform
from metricknn.transforms.linear import Linear

_OURS = {*METRICS, *ALIASES, "seuclidean"}
_ONLY_THEIRS = set(VALID_METRICS["brute"]) - _OURS - {"precomputed"}


@dataclass(frozen=True, eq=False)
class PairwiseRows(View):
    """Each row's distances to the references, which scikit-learn computes as they are read."""

    references: Any
    metric: str | Callable[..., float] | DistanceMetric
    settings: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.references.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        if isinstance(self.metric, DistanceMetric):
            return self.metric.pairwise(self.source[index], self.references)
        distances = pairwise_distances(self.source[index], self.references, metric=self.metric, **self.settings)
        if self.metric == "nan_euclidean":  # rows that share no feature have none, and scikit-learn ranks them last
            distances[np.isnan(distances)] = np.finfo(distances.dtype).max
        return distances


def is_only_theirs(metric: Any) -> bool:
    """Whether it is a function of two rows, or another distance that only scikit-learn can compute."""
    if isinstance(metric, str):
        return metric in _ONLY_THEIRS
    return callable(metric) or isinstance(metric, DistanceMetric)


def translate(
    metric: str | Metric, metric_params: dict[str, Any] | None, features: int, **settings: Any
) -> tuple[tuple[Transform, ...], Metric]:
    """Any scaling of the columns that ``metric_params`` asks for, and the metric after it.

    ``settings`` are ``p``, ``matrix`` and ``smoothing``. As in scikit-learn, ``p`` counts only for Minkowski's
    distance, which is the default.
    """
    given = dict(metric_params or {})
    if "p" in given and settings["p"] is not None:
        message = "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    settings |= {name: given.pop(name) for name in settings if name in given}
    if metric == "euclidean" and settings["p"] not in (None, 2):
        metric = "minkowski"
    if metric != "minkowski":
        settings["p"] = None
    scales = None
    if metric == "mahalanobis" and "VI" in given:
        settings["matrix"] = given.pop("VI")
    elif metric == "mahalanobis" and "V" in given:
        settings["matrix"] = np.linalg.pinv(given.pop("V"), hermitian=True)
    elif metric == "seuclidean":
        metric = "euclidean"
        scales = _per_feature(given.pop("V", None), "V", features, positive=True) ** -0.5
    elif metric in ("minkowski", "euclidean") and (weights := given.pop("w", None)) is not None:
        weights = _per_feature(weights, "w", features, positive=False)
        scales = (weights > 0) * weights ** (1 / (settings["p"] or 2))
    if given:
        raise ValueError(f"`metric_params` holds {min(given)!r}, which the metric {metric!r} does not take; remove it")
    scaling = () if scales is None else (Linear(np.diag(scales)),)
    return scaling, Metric.of(metric, **settings)


def _per_feature(values: Any, key: str, features: int, *, positive: bool) -> np.ndarray:
    numbers = np.asarray(values, np.float64)
    if numbers.shape != (features,) or not (numbers > 0 if positive else numbers >= 0).all():
        kind = "above 0" if positive else "from 0 up"
        raise ValueError(f"`metric_params` must hold {key!r}, with a number {kind} for each of the {features} features")
    return numbers
