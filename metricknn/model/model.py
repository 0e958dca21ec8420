"""A fitted pipeline with its references, which classifies new rows."""

from collections.abc import Iterator
from dataclasses import InitVar, dataclass, fields
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np

from metricknn.data.arrays import vector_as_row
from metricknn.data.files import FilePath
from metricknn.data.labels import Labels
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, block_rows, read, spans
from metricknn.data.sparse import SparseMatrix, announce_dense
from metricknn.data.targets import Targets
from metricknn.data.validation import check_count, check_rows
from metricknn.model import updates
from metricknn.model.calibrating import Calibrator, not_learned_from
from metricknn.model.calibration import Assessment, Calibration
from metricknn.model.file import read_model, write_model
from metricknn.model.pipeline import Pipeline
from metricknn.model.predictions import Predictions
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Metric, Neighbors, Segments, Vote
from metricknn.search.distances.metric import FittedMetric
from metricknn.transforms.linear import Linear
from metricknn.transforms.projection import Projection
from metricknn.transforms.transform import Transform


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that `predict` needs. The first search packs the references, and later ones reuse them.

    Methods that search take the keywords of `Engine`, such as ``backend`` and ``memory``. Queries are raw rows,
    shaped (n, features), or one row as a vector; a frame's columns are matched by name if the model has names.
    A model never changes: `calibrate`, `add` and `remove` return a new one.

    Attributes:
        references: The raw rows, shaped (rows, features).
        projection: Maps references and queries to where ``metric`` is taken.
        ids: What the references were called in their file, shaped (rows,): identifiers or row numbers.
            None stands for the numbers from 0.
        statistics: Those of the metric, as an earlier model fitted them; by default they come from the references.
        calibration: What `assess` needs, and `calibrate` makes.
        next_id: The number after the largest id that it had at any update; None before the first.
        added: How many of the last references came after the transforms were fitted; None for none.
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
    calibration: Calibration | None = None
    next_id: int | None = None
    added: int | None = None

    def __post_init__(self, statistics: dict[str, Any] | None) -> None:
        rows, features = self.references.shape
        if check_count("k", self.k) > rows:
            raise ValueError(f"k is {self.k}, but there are only {rows} references; lower `k`")
        if not isinstance(self.metric, Metric) or not isinstance(self.vote, Vote):
            raise TypeError("a model's metric must be a Metric, and its vote a Vote")
        self.vote.check_task(self.labels.task)
        if self.labels.codes.shape != (rows,) or (self.ids is not None and np.shape(self.ids) != (rows,)):
            raise ValueError(f"there must be one label, and one id if any, for each of the {rows} references")
        if self.feature_names is not None and len(self.feature_names) != features:
            raise ValueError(f"there are {len(self.feature_names)} feature names for {features} features")
        if not isinstance(self.calibration, Calibration | None):
            raise TypeError("a model's calibration must be what calibrate() has made")
        check_count("next_id", self.next_id or 0, 0)
        if check_count("added", self.added or 0, 0) > rows:
            raise ValueError(f"{self.added} of its {rows} references cannot have been added")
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
        return {name: value for name, value in vars(self).items() if name != "segments"}

    @property
    def pipeline(self) -> Pipeline:
        """Its parts as one value, with the transforms fitted."""
        return Pipeline(self.projection, self.metric, self.vote, self.k)

    @cached_property
    def fitted_metric(self) -> FittedMetric:
        """The metric with the references' statistics, such as Mahalanobis's factor. A saved model keeps them."""
        return self.metric.fit(self.projection.view(self.references))

    @cached_property
    def segments(self) -> Segments:
        """The references as they are searched."""
        return Segments.of(self.references, self.projection.view, self.fitted_metric)

    def with_vote(self, vote: Vote, k: int) -> "Model":
        """The same model under another vote and K. The two share their packed references."""
        return updates.with_parts(self, self.segments, vote=vote, k=k)

    @cached_property
    def classes(self) -> np.ndarray:
        """The order of `predict_proba`'s columns: the classes, sorted. Under multilabel, added ones come last."""
        if isinstance(self.labels, Targets):
            return np.empty(0) if self.labels.names is None else self.labels.names
        return self.labels.classes[self._sorted]

    @property
    def reference_ids(self) -> np.ndarray:
        """The `ids`, or else the numbers from 0. An id never changes, while a reference's place may."""
        return np.arange(len(self.labels.codes)) if self.ids is None else np.asarray(self.ids)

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
        self._require_table(rows, 16, "use predict or stream", engine.get("memory"))
        return np.concatenate([run.shares for run in self.stream(rows, progress=progress, **engine)])

    def nearest(self, queries: Any = None, *, k: int | None = None, **engine: Unpack[EngineOptions]) -> Neighbors:
        """The ``k`` nearest references, or K of them. Without queries, each reference's nearest others."""
        settings = Engine(**engine)
        k = self.k if k is None else k
        exact_ranks = None if settings.exact_ranks is None else max(self.k, settings.exact_ranks)
        rows = None if queries is None else self.projection.view(self._checked(queries))
        return self.segments.searcher(settings).nearest(rows, k=k, exact_ranks=exact_ranks)

    def within(self, queries: Any = None, *, radius: float, **engine: Unpack[EngineOptions]) -> SparseMatrix:
        """The references up to ``radius`` away, as `metricknn.within` gives them."""
        rows = None if queries is None else self.projection.view(self._checked(queries))
        return self.segments.searcher(Engine(**engine)).within(rows, radius=radius)

    def stream(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Iterator[Predictions]:
        """Predictions for one run of queries after another, so that neither need fit in memory."""
        return map(self._predictions, self._runs(queries, self.k, Engine(**engine), progress))

    def calibrate(
        self,
        rows: Any = None,
        labels: Any = None,
        *,
        groups: Any = None,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> "Model":
        """The same model, ready for `assess`.

        Args:
            rows: Fresh rows with their ``labels``: like the queries to come, and never used for this model. They
                guarantee the coverage of sets. Without them the references calibrate it, each by the others;
                under a learned metric, only those that were held out of learning.
            groups: One for each reference. No reference is then judged by another of its group.
        """
        self._require_classes()
        if (rows is None) != (labels is None):
            raise ValueError("rows and labels go together: give both, or neither to calibrate on the references")
        calibrator = Calibrator(self, groups, Engine(**engine), progress)
        if rows is None:
            return self.with_calibration(calibrator.on_own_rows())
        return self.with_calibration(calibrator.on_fresh_rows(self._checked(rows, "rows"), labels))

    def with_calibration(self, calibration: Calibration) -> "Model":
        """The same model with this calibration. The two share their packed references."""
        return updates.with_parts(self, self.segments, calibration=calibration)

    def assess(
        self, queries: Any, *, coverage: float = 0.95, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Assessment:
        """Calibrated probabilities, sets that hold the true class at this ``coverage``, and familiarity.

        It weighs as many neighbours as calibrate best, whatever the vote and K, so on a close call its label may not
        be `predict`'s.

        >>> rows = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = Pipeline(k=5).fit(rows, rows[:, 0] > 0).calibrate()
        >>> seen = model.assess([[1.0, 0.0], [9.0, 9.0]])
        >>> seen.labels.tolist(), (seen.familiarity < 0.05).tolist()
        ([True, True], [False, True])
        """
        rows = self._checked(queries)
        self._require_table(rows, 18, "use stream_assessed", engine.get("memory"))
        runs = [seen for _, seen in self.stream_assessed(rows, coverage=coverage, progress=progress, **engine)]
        return Assessment(*map(np.concatenate, zip(*runs, strict=True)))

    def stream_assessed(
        self,
        queries: Any,
        *,
        coverage: float | None = 0.95,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> Iterator[tuple[Predictions, Assessment]]:
        """What `stream` and `assess` give, a run at a time, from one search. Without a coverage every set is empty."""
        self._require_classes()
        calibration = self.calibration
        if calibration is None:
            own = ", or model.calibrate() on its own references" if len(not_learned_from(self)) else ""
            raise ValueError(f"this model is not calibrated; take model.calibrate(rows, labels) on fresh rows{own}")
        count = len(self.labels.codes)
        calibration.warn_if_stale(count)
        least_share = np.inf if coverage is None else calibration.least_share(coverage)
        depth = max(self.k, min(calibration.depth, count))
        runs = self._runs(queries, depth, Engine(**engine), progress)
        assess = partial(calibration.assess, labels=self.labels, order=self._sorted, least_share=least_share)
        return ((self._predictions(run), assess(run)) for run in runs)

    def add(self, rows: Any, labels: Any, *, ids: Any = None) -> "Model":
        """The same model with more references, which may be of new classes. Nothing is fitted again.

        Without ``ids`` they are numbered on from the largest id that the model has ever had.
        The calibration is kept, and `assess` warns once a tenth of the references have changed.
        """
        return updates.added(self, self._checked(rows, "rows"), labels, ids)

    def remove(self, ids: Any) -> "Model":
        """The same model without the references that have these `ids`. A class with no reference left is dropped."""
        return updates.removed(self, ids)

    def transform(self, rows: Any) -> np.ndarray:
        """Rows for a vector index that uses `index_metric`: float64, shaped (n, dim)."""
        view = self.view(rows)
        announce_dense(view, "transform")
        return read(view).astype(np.float64, copy=False)

    def view(self, rows: Any) -> Rows:
        """The rows of `transform`, computed as they are read."""
        projected = self.projection.view(self._checked(rows))
        return projected if self._whitening is None else self._whitening.view(projected)

    @property
    def index_metric(self) -> Metric:
        """The metric under which transformed rows have the model's neighbours."""
        return self.metric if self._whitening is None else Metric.of("euclidean")

    @property
    def index_distance(self) -> str:
        """The same in words, with all that an index needs to know."""
        metric = self.index_metric
        if metric.smoothing is None:
            return metric.label
        return f"{metric.name}, as D(query || reference), after adding {self.fitted_metric.shift!r} to every feature"

    def export(self, path: FilePath, *, dtype: str = "float32") -> None:
        """Write `transform` as an ONNX graph from ``rows`` to ``embeddings``, all in float32 or all in float64."""
        from metricknn.model.onnx_graph import write_onnx

        write_onnx(path, self, dtype)

    def to_faiss(self) -> Any:
        """A flat Faiss index that takes raw float32 rows. As in `nearest`, it answers with places among `ids`."""
        from metricknn.model.faiss_index import build_index

        return build_index(self)

    @property
    def steps(self) -> tuple[Transform, ...]:
        """The fitted steps of `transform`, in order."""
        return self.projection.steps if self._whitening is None else (*self.projection.steps, self._whitening)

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
        """The code of each of `classes`."""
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
        """From the first K of the neighbours."""
        first = Neighbors(neighbors.distances[:, : self.k], neighbors.indices[:, : self.k])
        return Predictions.of(first, self.labels, self.vote, self._sorted)

    def _runs(self, queries: Any, k: int, engine: Engine, progress: Progress) -> Iterator[Neighbors]:
        """The k exact neighbours of one run of queries after another. A run's table by class is one block."""
        rows = self.projection.view(self._checked(queries))
        size = block_rows(len(self.classes) or 1)
        for _, slab in self.segments.searcher(engine).stream(rows, k=k, exact_ranks=k, progress=progress):
            for span in spans(0, len(slab.indices), size):
                yield Neighbors(slab.distances[span], slab.indices[span])

    def _checked(self, rows: Any, name: str = "queries") -> Rows:
        types = self.projection.column_types
        return check_rows(
            vector_as_row(rows), name, width=self.projection.features, names=self.feature_names, types=types
        )

    def _require_table(self, queries: Rows, cell_bytes: int, remedy: str, memory: int | str | None) -> None:
        count = queries.shape[0]
        what = f"a table of {count:,} queries by {len(self.classes):,} classes"
        require_memory(cell_bytes * count * len(self.classes), what, remedy, memory)

    def _require_classes(self) -> None:
        if self.task != "classification":
            raise ValueError(f"only a model of one class a row can be calibrated, but this one's task is {self.task}")


def load(path: FilePath, *, memory: int | str | None = None) -> Model:
    """The model that `Model.save` wrote. References that are large beside ``memory`` stay on disk."""
    return read_model(path, memory, Model)
