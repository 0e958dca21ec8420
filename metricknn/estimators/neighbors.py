"""What the estimators that hold references share: fitting them, and scikit-learn's queries by count and by radius."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_matrix
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative

from metricknn.data.data import Data
from metricknn.data.schema import Schema
from metricknn.data.sparse import SparseMatrix
from metricknn.data.stacked import may_be_shared
from metricknn.data.tasks import Task
from metricknn.data.validation import check_choice, check_count
from metricknn.estimators.base import Estimator, validate_queries
from metricknn.estimators.metrics import PairwiseRows, is_only_theirs, translate
from metricknn.model import Model
from metricknn.search import Engine, EngineOptions, Metric, Neighbors, Vote
from metricknn.search.radius import as_graph, cut_to
from metricknn.transforms import Fitter
from metricknn.transforms.names import parse_chain

MODES = ("connectivity", "distance")
_ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")


@dataclass(eq=False, repr=False)
class NeighborsEstimator(Estimator):
    """Holds a `Model`. Where distances are given, or come from scikit-learn, they are that model's rows.

    Attributes:
        n_samples_fit_: The number of references.
        effective_metric_, effective_metric_params_: The distance's name, or what was given for it, and its settings.
    """

    n_neighbors: int | None = 5
    _: KW_ONLY
    metric: Any = "euclidean"
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    matrix: Any = None
    smoothing: float | None = None
    norm: str = "none"
    pca: int | None = None
    backend: str = "auto"
    exact_ranks: int | None = None
    threads: int | None = None
    precision: str = "auto"
    memory: int | str | None = None
    n_jobs: int | None = None
    algorithm: str = "auto"
    leaf_size: int = 30

    def _fit_references(self, X: Any, vote: Vote | None = None, labels: Task | None = None) -> None:
        """X has been validated. Rows without labels count as one class."""
        if self.n_neighbors is not None:  # radius queries need none
            check_count("n_neighbors", self.n_neighbors)
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        self.n_samples_fit_ = X.shape[0]
        self.effective_metric_ = self.metric
        self.effective_metric_params_ = dict(self.metric_params or {})
        self._rows = X if is_only_theirs(self.metric) else None
        transforms = parse_chain(self.norm, self.pca)
        if self._takes_distances:
            if transforms or self.matrix is not None or self.smoothing is not None:
                raise ValueError(
                    f"`norm`, `pca`, `matrix` and `smoothing` need one of metricknn's metrics, not {self.metric!r}; "
                    "leave them out"
                )
            metric = Metric("precomputed")
        else:
            settings = {"p": self.p, "matrix": self.matrix, "smoothing": self.smoothing}
            scaling, metric = translate(self.metric, self.metric_params, self.pca or X.shape[1], **settings)
            transforms += scaling
            self.effective_metric_ = metric.name
            if metric.p is not None:
                self.effective_metric_params_["p"] = metric.p
        rows = self._as_rows(X)
        schema = Schema(rows.shape[1]) if self._takes_distances else self._schema
        data = Data.under(schema, rows, "X").labelled(labels or np.zeros(X.shape[0], int))
        data = replace(data, borrowed=may_be_shared(data.rows) and not self._takes_distances).owned()
        projection, _ = Fitter(data).fit(transforms)
        self._model = Model.of(data, projection, metric, 1, vote or Vote())
        self._model.segments.searcher(Engine.of(self._engine))  # a bad setting is refused by `fit`, as in scikit-learn

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbors | np.ndarray:
        """Distances and row numbers, shaped (n, k). Without X, each reference's nearest others."""
        found = self._nearest(X, n_neighbors)
        return found if return_distance else found.indices

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix shaped (n, references), of ones or, with ``mode="distance"``, of distances."""
        found = self._nearest(X, n_neighbors)
        count, k = found.indices.shape
        return _in_mode(as_graph(found, k * np.arange(count + 1), self.n_samples_fit_), mode)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """For each query an array of distances up to ``radius``, and one of row numbers; by row, or nearest first.

        ``radius`` is one number, or one for each query.
        """
        graph = self._within(X, radius, sort_results)
        indices = _by_query(graph.indices.astype(np.intp), graph.indptr)
        return (_by_query(graph.data, graph.indptr), indices) if return_distance else indices

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix, like that of `kneighbors_graph`."""
        return _in_mode(self._within(X, radius, sort_results), mode)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = tags.input_tags.pairwise
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _nearest(self, X: Any, n_neighbors: int | None) -> Neighbors:
        queries = self._queries(X)
        k = self._checked_k(n_neighbors, is_own=X is None)
        return replace(self._model, k=k).nearest(queries, **self._engine)

    def _within(self, X: Any, radius: Any, nearest_first: bool) -> SparseMatrix:
        queries = self._queries(X)
        if radius is None:
            radius = getattr(self, "radius", None)
        if radius is None:
            raise ValueError("a radius query needs a distance to look within; give `radius`")
        largest = np.max(radius) if np.ndim(radius) else radius
        graph = self._model.within(queries, radius=largest, **self._engine)
        if np.ndim(radius):
            graph = cut_to(graph, np.asarray(radius))
        return graph if nearest_first else graph.sorted_indices()

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        return None if X is None else self._as_rows(validate_queries(self, X))

    def _as_rows(self, X: Any) -> Any:
        if self.metric == "precomputed":
            check_non_negative(X, "precomputed distance matrix")
        if self._rows is None:
            return X
        return PairwiseRows(X, self._rows, self.effective_metric_, self.effective_metric_params_)

    def _checked_k(self, n_neighbors: int | None = None, *, is_own: bool = False) -> int:
        k = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        if k > self.n_samples_fit_ - is_own:
            own = ", and a row is not its own neighbour" if is_own else ""
            raise ValueError(f"n_neighbors is {k}, but n_samples = {self.n_samples_fit_}{own}; lower `n_neighbors`")
        return k

    @property
    def _takes_distances(self) -> bool:
        return self._rows is not None or self.metric == "precomputed"

    @property
    def _engine(self) -> EngineOptions:
        threads = self.threads
        if threads is None and self.n_jobs is not None:
            threads = effective_n_jobs(self.n_jobs)
        return EngineOptions(
            backend=self.backend,
            exact_ranks=self.exact_ranks,
            threads=threads,
            precision=self.precision,
            memory=self.memory,
        )


def _in_mode(graph: SparseMatrix, mode: str) -> Any:
    """In the class of sparse matrix that scikit-learn is set to give."""
    if mode not in MODES:
        raise ValueError(f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead')
    if mode == "connectivity":
        graph.data[:] = 1
    return graph if get_config().get("sparse_interface") == "sparray" else csr_matrix(graph)


def _by_query(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.fromiter((values[start:stop] for start, stop in pairwise(starts)), object, len(starts) - 1)
