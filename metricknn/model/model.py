"""A fitted pipeline with its references, which classifies new rows."""

from collections.abc import Iterator
from dataclasses import InitVar, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, block_rows, read
from metricknn.data.targets import Targets
from metricknn.data.validation import check_count, check_rows
from metricknn.model.file import read_model, write_model
from metricknn.model.pipeline import Pipeline
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Neighbors, Vote, shares
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.reducers.mean import decide, means
from metricknn.transforms.linear import Linear
from metricknn.transforms.projection import Projection


class Predictions(NamedTuple):
    """A run of queries: their labels (n,), every class's share of the vote (n, classes), and their K neighbours.

    For numbers, ``labels`` are the predictions and there are no classes. For several labels they are booleans.
    """

    labels: np.ndarray
    shares: np.ndarray
    neighbors: Neighbors


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that `predict` needs. The first search packs the references, and later ones reuse them.

    Methods that search take the keywords of `Engine`, such as ``backend`` and ``memory``. Queries are raw rows,
    shaped (n, features); a frame's columns are matched by name if the model has names.

    Attributes:
        references: The raw rows, shaped (rows, features).
        projection: Maps references and queries to where ``metric`` is taken.
        ids: What the references were called in their file, shaped (rows,): identifiers or row numbers.
        statistics: Those of the metric, as an earlier model fitted them; by default they come from the references.
    """

    references: Rows
    labels: Labels
    projection: Projection
    metric: Metric
    k: int
    vote: Vote
    feature_names: tuple[str, ...] | None = None
    ids: np.ndarray | None = None
    statistics: InitVar[dict[str, Any] | None] = None
    _indexes: dict[Engine, Index] = field(default_factory=dict, init=False)

    def __post_init__(self, statistics: dict[str, Any] | None) -> None:
        rows, features = self.references.shape
        if check_count("k", self.k) > rows:
            raise ValueError(f"k is {self.k}, but there are only {rows} references; lower `k`")
        if not isinstance(self.metric, Metric) or not isinstance(self.vote, Vote):
            raise TypeError("a model's metric must be a Metric, and its vote a Vote")
        if self.labels.codes.shape != (rows,) or (self.ids is not None and np.shape(self.ids) != (rows,)):
            raise ValueError(f"there must be one label, and one id if any, for each of the {rows} references")
        if self.feature_names is not None and len(self.feature_names) != features:
            raise ValueError(f"there are {len(self.feature_names)} feature names for {features} features")
        dim = self.projection.width(features)
        if statistics is not None:
            vars(self)["fitted_metric"] = FittedMetric(self.metric, **statistics)
            self.fitted_metric.check_width(dim)

    def __repr__(self) -> str:
        rows, features = self.references.shape
        return (
            f"Model({rows:,} references, {features:,} features, {self.labels.summary}, "
            f"norm {self.projection.before.name}, {self.projection.method or self.metric.label}, K={self.k})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indexes": {}}

    @property
    def pipeline(self) -> Pipeline:
        """Its parts as one value, with the transforms fitted."""
        return Pipeline(self.projection, self.metric, self.vote, self.k)

    @cached_property
    def fitted_metric(self) -> FittedMetric:
        """The metric with the references' statistics, such as Mahalanobis's factor. A saved model keeps them."""
        return self.metric.fit(self.projection.view(self.references))

    def with_vote(self, vote: Vote, k: int) -> "Model":
        """The same model under another vote and K. The two share their packed references."""
        model = replace(self, vote=vote, k=k, statistics=self._statistics)
        vars(model)["_indexes"] = self._indexes
        return model

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted: the order of `predict_proba`'s columns."""
        if isinstance(self.labels, Targets):
            return np.empty(0) if self.labels.names is None else self.labels.names
        return self.labels.classes[self._sorted]

    @property
    def task(self) -> str:
        """``classification``, ``regression`` or ``multilabel``."""
        return self.labels.task

    def predict(self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]) -> np.ndarray:
        """Each query's label, shaped (n,), of the type that the references' labels have.

        For numbers, the neighbours' weighted mean. For several labels, booleans shaped (n, classes).
        """
        return np.concatenate([run.labels for run in self.stream(queries, progress=progress, **engine)])

    def predict_proba(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> np.ndarray:
        """Each of `classes`' share of the vote, shaped (n, classes). The largest is always the prediction's."""
        if self.task == "regression":
            raise ValueError("this model predicts numbers, which have no shares of a vote; use predict")
        rows = self._checked(queries)
        classes = len(self.classes)
        what = f"a table of {rows.shape[0]:,} queries by {classes:,} classes"
        require_memory(16 * rows.shape[0] * classes, what, "use predict or stream", engine.get("memory"))
        return np.concatenate([run.shares for run in self.stream(rows, progress=progress, **engine)])

    def nearest(self, queries: Any = None, *, k: int | None = None, **engine: Unpack[EngineOptions]) -> Neighbors:
        """The ``k`` nearest references, or K of them. Without queries, each reference's nearest others."""
        index = self._index(Engine(**engine))
        rows = None if queries is None else self.projection.view(self._checked(queries))
        return index.nearest(rows, k=self.k if k is None else k)

    def stream(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Iterator[Predictions]:
        """Predictions for one run of queries after another, so that neither need fit in memory."""
        rows = self.projection.view(self._checked(queries))
        size = block_rows(len(self.classes) or 1)
        for _, slab in self._index(Engine(**engine)).stream(rows, k=self.k, progress=progress):
            for start in range(0, len(slab.indices), size):
                neighbors = Neighbors(slab.distances[start : start + size], slab.indices[start : start + size])
                yield self._predictions(neighbors)

    def transform(self, rows: Any) -> np.ndarray:
        """Rows for a vector index that uses `index_metric`: float64, shaped (n, dim)."""
        return read(self.view(rows)).astype(np.float64, copy=False)

    def view(self, rows: Any) -> Rows:
        """The rows of `transform`, computed as they are read."""
        projected = self.projection.view(self._checked(rows))
        return projected if self._whitening is None else self._whitening.view(projected)

    @property
    def index_metric(self) -> Metric:
        """The metric under which transformed rows have the model's neighbours."""
        return self.metric if self._whitening is None else Metric.of("euclidean")

    def save(self, path: FilePath) -> None:
        """Write one versioned ``.npz`` at exactly this path, atomically."""
        if self.metric.custom:
            raise ValueError(
                "a model with your own distance function cannot be saved; keep it in Python, or name a metric"
            )
        parts = {part.name: getattr(self, part.name) for part in fields(self) if part.init}
        write_model(path, statistics=self._statistics, **parts)

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.argsort(self.labels.order)

    @property
    def _statistics(self) -> dict[str, Any]:
        fitted = vars(self.fitted_metric)
        return {name: value for name, value in fitted.items() if name != "metric" and value is not None}

    @cached_property
    def _whitening(self) -> Linear | None:
        """Mahalanobis's matrix as a linear map, since no vector index takes one."""
        fitted = self.fitted_metric
        return None if fitted.factor is None else Linear(fitted.factor, fitted.mean)

    def _predictions(self, neighbors: Neighbors) -> Predictions:
        if isinstance(self.labels, Targets):
            mean = means(neighbors, self.labels.values, self.vote)
            votes = mean if self.task == "multilabel" else np.empty((len(mean), 0))
            return Predictions(decide(mean, self.labels.values), votes, neighbors)
        votes = shares(neighbors, self.labels, self.vote)[:, self._sorted]
        return Predictions(self.classes[votes.argmax(axis=1)], votes, neighbors)

    def _checked(self, rows: Any) -> Rows:
        return check_rows(rows, "queries", width=self.projection.features, names=self.feature_names)

    def _index(self, engine: Engine) -> Index:
        engine = replace(engine, exact_ranks=max(self.k, engine.exact_ranks))
        if (index := self._indexes.get(engine)) is None:
            self._indexes.clear()
            index = Index(self.projection.view(self.references), self.fitted_metric, engine)
            self._indexes[engine] = index
        return index


def load(path: FilePath, *, memory: int | str | None = None) -> Model:
    """The model that `Model.save` wrote. References that are large beside ``memory`` stay on disk."""
    return read_model(path, memory, Model)
