"""A whole pipeline that classifies new rows: projection, references, metric, K and vote."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, block_rows, read
from metricknn.data.validation import check_count, check_rows
from metricknn.model.file import read_model, write_model
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Index, Metric, Neighbors, Vote, shares
from metricknn.transforms.projection import Projection


class Predictions(NamedTuple):
    """A run of queries: their labels (n,), every class's share of the vote (n, classes), and their K neighbours."""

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
    """

    references: Rows
    labels: Labels
    projection: Projection
    metric: Metric
    k: int
    vote: Vote
    feature_names: tuple[str, ...] | None = None
    ids: np.ndarray | None = None
    _indexes: dict[Engine, Index] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if check_count("k", self.k) > (rows := self.references.shape[0]):
            raise ValueError(f"k is {self.k}, but there are only {rows} references; lower --k")

    def __repr__(self) -> str:
        rows, features = self.references.shape
        return (
            f"Model({rows:,} references, {features:,} features, {len(self.classes):,} classes, "
            f"norm {self.projection.before.name}, {self.projection.method or self.metric.label}, K={self.k})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self._parts() | {"_indexes": {}}

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted: the order of `predict_proba`'s columns."""
        return self.labels.classes[self._sorted]

    def predict(self, queries: Any, *, progress: Progress = silent, **engine: Any) -> np.ndarray:
        """Each query's label, shaped (n,), of the type that the references' labels have."""
        return np.concatenate([run.labels for run in self.stream(queries, progress=progress, **engine)])

    def predict_proba(self, queries: Any, *, progress: Progress = silent, **engine: Any) -> np.ndarray:
        """Each of `classes`' share of the vote, shaped (n, classes). The largest is always the prediction's."""
        rows, classes = self._checked(queries), len(self.classes)
        what = f"a table of {rows.shape[0]:,} queries by {classes:,} classes"
        require_memory(16 * rows.shape[0] * classes, what, "use predict or stream", engine.get("memory"))
        return np.concatenate([run.shares for run in self.stream(rows, progress=progress, **engine)])

    def nearest(self, queries: Any = None, *, k: int | None = None, **engine: Any) -> Neighbors:
        """The ``k`` nearest references, or K of them. Without queries, each reference's nearest others."""
        k, index = self.k if k is None else check_count("k", k), self._index(engine)
        rows = None if queries is None else self.projection.view(self._checked(queries))
        return index.nearest(rows, k=k, exact_ranks=self._exact_ranks(engine))

    def stream(self, queries: Any, *, progress: Progress = silent, **engine: Any) -> Iterator[Predictions]:
        """Predictions for one run of queries after another, so that neither need fit in memory."""
        rows, index = self.projection.view(self._checked(queries)), self._index(engine)
        size = block_rows(len(self.classes))
        for _, slab in index.stream(rows, k=self.k, exact_ranks=self._exact_ranks(engine), progress=progress):
            for start in range(0, len(slab.indices), size):
                neighbors = Neighbors(slab.distances[start : start + size], slab.indices[start : start + size])
                votes = shares(neighbors, self.labels, self.vote)[:, self._sorted]
                yield Predictions(self.classes[votes.argmax(axis=1)], votes, neighbors)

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
        write_model(path, **self._parts())

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.argsort(self.labels.order)

    @cached_property
    def _whitening(self) -> Projection | None:
        """Mahalanobis's matrix as a linear map, since no vector index takes one."""
        if self.metric.name != "mahalanobis":
            return None
        fitted = self.metric.fit(self.projection.view(self.references))
        return Projection(self.projection.dim, mean=fitted.mean, matrix=fitted.factor)

    def _parts(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self) if part.init}

    def _checked(self, rows: Any) -> Rows:
        return check_rows(rows, "queries", width=self.projection.features, names=self.feature_names)

    def _exact_ranks(self, engine: dict[str, Any]) -> int:
        return max(self.k, Engine(**engine).exact_ranks)

    def _index(self, settings: dict[str, Any]) -> Index:
        engine = Engine(**settings)
        if (index := self._indexes.get(engine)) is None:
            self._indexes.clear()
            index = self._indexes[engine] = Index(self.projection.view(self.references), self.metric, engine=engine)
        return index


def load(path: FilePath, *, memory: int | str | None = None) -> Model:
    """The model that `Model.save` wrote. References that are large beside ``memory`` stay on disk."""
    return Model(**read_model(path, memory))
