"""A distance as the user names it, and as it is once fitted to the references."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from metricknn.data.rows import Mapped, Rows
from metricknn.data.statistics import column_mean
from metricknn.data.validation import check_choice
from metricknn.search.compiling.jit import Function
from metricknn.search.distances.definitions import DISTANCES, Distance, Divergence, minkowski, stepwise
from metricknn.search.distances.domains import BYTES, NOT_NEGATIVE, NOT_ZERO, RADIANS, Domain
from metricknn.search.distances.mahalanobis import covariance_factor, matrix_factor
from metricknn.search.distances.snapshot import Snapshot
from metricknn.search.row_maps import LinearMap

METRICS = tuple(DISTANCES)
ALIASES = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
    "braycurtis": "bray-curtis",
    "jensenshannon": "jensen-shannon",
}
"""What SciPy and scikit-learn call some of them."""
SPARSE_METRICS = (
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "inner-product"),
    *("hellinger", "jensen-shannon", "jaccard", "canberra", "bray-curtis"),
)
"""The metrics to which a feature that is zero in both rows makes no difference."""
_SMOOTHED = ("kl", "itakura-saito")
_DOMAINS = {
    **dict.fromkeys(("hellinger", "jensen-shannon", *_SMOOTHED), NOT_NEGATIVE),
    "packed-hamming": BYTES,
    "haversine": RADIANS,
}
_SETTINGS = {
    "p": ("minkowski",),
    "matrix": ("mahalanobis",),
    "smoothing": _SMOOTHED,
    "functions": ("custom", "bregman"),
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A distance with its settings, which are checked.

    Attributes:
        name: One of `METRICS` or `ALIASES`, or ``custom`` or ``bregman`` for a user's own. Under
            ``precomputed``, each row is its distances to the references.
        p: Minkowski's exponent, above 0.
        matrix: Mahalanobis's M in ``sqrt((x - y) @ M @ (x - y))``; None for the references' inverse covariance.
        smoothing: The share of the references' mean value that a divergence adds to every feature.
        functions: The user's step and finish, or convex function and gradient.
    """

    name: str
    p: float | None = None
    matrix: np.ndarray | None = None
    smoothing: float | None = None
    functions: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.name, str):
            object.__setattr__(self, "name", ALIASES.get(self.name, self.name))
        if not (self.name in ("custom", "bregman") and len(self.functions) == 2):
            if self.name != "precomputed":
                check_choice("metric", self.name, METRICS)
            _check_owners(self.name, functions=self.functions or None)
        _check_owners(self.name, p=self.p, matrix=self.matrix, smoothing=self.smoothing)
        if self.name == "minkowski":
            p = 2 if self.p is None else self.p
            if not (isinstance(p, Real) and p > 0):
                raise ValueError(f"p must be a number above 0, but is {p!r}")
            object.__setattr__(self, "p", float(p))
        if self.name in _SMOOTHED:
            smoothing = 0.1 if self.smoothing is None else self.smoothing
            if not (isinstance(smoothing, Real) and 0 <= smoothing < math.inf):
                raise ValueError(f"smoothing must be a number from 0 up, but is {smoothing!r}")
            object.__setattr__(self, "smoothing", float(smoothing))
        if self.matrix is not None:
            object.__setattr__(self, "matrix", np.array(self.matrix, np.float64))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self._settings() == other._settings()

    def __hash__(self) -> int:
        return hash(self._settings())

    def _settings(self) -> tuple:
        matrix = None if self.matrix is None else self.matrix.tobytes()
        return self.name, self.p, matrix, self.smoothing, *self.functions

    @classmethod
    def of(
        cls, metric: "str | Metric", *, p: float | None = None, matrix: Any = None, smoothing: float | None = None
    ) -> "Metric":
        """The metric of that name with these settings; or ``metric`` itself if it is one already."""
        if callable(metric):
            raise TypeError("metric is a function; wrap a step with metricknn.distance(step), or use metricknn.bregman")
        if not isinstance(metric, Metric):
            return cls(metric, p, matrix, smoothing)
        _check_owners(None, p=p, matrix=matrix, smoothing=smoothing)
        return metric

    @property
    def custom(self) -> bool:
        """Whether it is made of a user's functions, and so cannot be saved."""
        return bool(self.functions)

    @property
    def is_signed(self) -> bool:
        """Whether a distance can be negative."""
        return self.name in ("custom", "inner-product")

    @property
    def label(self) -> str:
        """The metric's name with its setting, as ``minkowski p=3``."""
        if self.p is not None:
            return f"{self.name} p={self.p:g}"
        return self.name if self.smoothing in (None, 0.1) else f"{self.name} smoothing={self.smoothing:g}"

    def too_few_neighbors(self, query: int, k: int) -> ValueError:
        """The error for a query that has fewer than k references at a finite distance."""
        if self.name == "precomputed":
            return ValueError(
                f"{k} neighbors per sample are required, but row {query} of the sparse distances has fewer; "
                "build the graph with more neighbours, or ask for fewer"
            )
        return ValueError(
            f"a {self.label} distance of query {query} is beyond float64's range; "
            "scale the features down or normalise them"
        )

    def fit(self, references: Rows) -> "FittedMetric":
        """Take from the references whatever statistics the metric needs."""
        if self.name == "mahalanobis":
            mean = column_mean(references)
            if self.matrix is None:
                return FittedMetric(self, mean, factor=covariance_factor(references, mean))
            return FittedMetric(self, mean, factor=matrix_factor(self.matrix, len(mean)))
        if self.smoothing is None:
            return FittedMetric(self, np.zeros(1))
        mean = column_mean(references)
        return FittedMetric(self, mean, shift=self.smoothing * max(float(mean.mean()), 0) or self.smoothing)


def _check_owners(name: str | None, **settings: Any) -> None:
    for setting, value in settings.items():
        if value is not None and name not in _SETTINGS[setting]:
            raise ValueError(f"`{setting}` applies only to the metric {' or '.join(_SETTINGS[setting])}")


def distance(step: Function, finish: Function | None = None) -> Metric:
    """Your own distance, compiled into the tiled loop in float64.

    ``total`` starts at 0 and becomes ``step(total, a, b)`` for each feature in order, where ``a`` is the query's value
    and ``b`` the reference's. The distance is ``finish(total)``. Both must be scalar functions that Numba can compile.
    Numbers and arrays that they read from outside keep the values that they have now.

    >>> lorentzian = distance(lambda total, a, b: total + math.log1p(abs(a - b)))
    """
    functions = Snapshot.of(step), Snapshot.of(finish)
    stepwise(*functions)  # a function that cannot be compiled is refused here, where it was given
    return Metric("custom", functions=functions)


def bregman(f: Function, gradient: Function) -> Metric:
    """The divergence ``f(query) - f(reference) - gradient(reference) @ (query - reference)`` of your convex ``f``.

    Both functions take one float64 row, and are called once for each row, in Python.

    >>> squared = bregman(lambda x: x @ x, lambda x: 2 * x)
    """
    if not (callable(f) and callable(gradient)):
        raise TypeError(f"bregman takes two functions of one row, but got {f!r} and {gradient!r}")
    return Metric("bregman", functions=(f, gradient))


@dataclass(frozen=True, eq=False)
class FittedMetric:
    """All that a device needs to prepare rows, the same for every shard of the references."""

    metric: Metric
    mean: np.ndarray
    shift: float = 0.0
    factor: np.ndarray | None = None
    """Mahalanobis's L: rows become ``(x - mean) @ L.T``."""

    @property
    def distance(self) -> Distance:
        metric = self.metric
        if metric.custom:
            return stepwise(*metric.functions) if metric.name == "custom" else Divergence()
        return DISTANCES[metric.name] if metric.p is None else minkowski(metric.p)

    @cached_property
    def whitening(self) -> LinearMap:
        """The map by Mahalanobis's ``factor``."""
        assert self.factor is not None
        return LinearMap(self.factor, self.mean)

    @property
    def domains(self) -> list[Domain]:
        """The rules that every value must keep."""
        rules = [_DOMAINS[self.metric.name]] if self.metric.name in _DOMAINS else []
        if self.metric.name in _SMOOTHED and not self.shift:
            rules.append(NOT_ZERO)
        return rules

    @property
    def least(self) -> float:
        """The smallest feature value that the metric takes."""
        return max((domain.least for domain in self.domains), default=-math.inf)

    def width(self, features: int) -> int:
        """The width of a prepared row."""
        if self.factor is not None:
            return len(self.factor)
        if self.metric.name == "haversine":
            return 3
        return 2 * features + 1 if isinstance(self.distance, Divergence) else features

    def check_width(self, features: int) -> None:
        """Refuse statistics that were taken from rows of another width, since kernels would read beyond them."""
        if self.metric.name == "haversine" and features != 2:
            raise ValueError(
                f"haversine takes 2 features, a latitude and a longitude, but the rows have {features}; "
                "keep those two columns, or choose another metric"
            )
        fits = self.mean.shape == (features,) or (self.factor is None and self.metric.smoothing is None)
        if self.metric.name == "mahalanobis":
            fits = fits and self.factor is not None and self.factor.shape[1:] == (features,)
        if not fits:
            raise ValueError(f"the statistics of {self.metric.name} do not fit rows of {features} features")

    def on_host(self, rows: Rows) -> Rows:
        """The rows after what only Python can do to them: a user's convex function and its gradient."""
        return Mapped(rows, self._tangents, self.width(rows.shape[1])) if self.metric.name == "bregman" else rows

    def check_range(self, block: Any, name: str, first_row: int) -> None:
        """Refuse values for which the metric is not defined."""
        for domain in self.domains:
            domain.check(block, self.metric.name, name, first_row)

    def _tangents(self, block: np.ndarray) -> np.ndarray:
        f, gradient = self.metric.functions
        width = block.shape[1]
        tangents = np.empty((len(block), 2 * width + 1))
        tangents[:, :width] = block
        for row, out in zip(block.astype(np.float64), tangents, strict=True):
            slope, height = np.asarray(gradient(row)), np.asarray(f(row))
            if slope.shape != (width,) or height.size != 1:
                raise ValueError(
                    f"for a row of {width} features, bregman's f must return one number and its gradient {width}, "
                    f"but they returned shapes {height.shape} and {slope.shape}"
                )
            out[width:-1], out[-1] = slope, height.item()
        if not np.isfinite(tangents).all():
            raise ValueError("bregman's f or its gradient is NaN or infinite for some row; keep rows in f's domain")
        return tangents
