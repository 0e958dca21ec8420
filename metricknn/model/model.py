"""A fitted pipeline with its references, which predicts for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple, Unpack

import numpy as np

from metricknn.data.arrays import vector_as_row
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.memory import require_memory
from metricknn.data.rows import Rows, Selected, block_rows, spans
from metricknn.data.sparse import SparseMatrix
from metricknn.data.validation import check_count
from metricknn.model import updates
from metricknn.model.calibrating import Calibrator, own_judges
from metricknn.model.calibration import Calibration
from metricknn.model.pipeline import Pipeline
from metricknn.model.strangers import Strangers
from metricknn.progress import Progress, silent
from metricknn.scoring.score import check_vote
from metricknn.search import Engine, EngineOptions, Metric, Neighbors, Segments, Vote, WeightedNeighbors
from metricknn.search.distances.metric import FittedMetric
from metricknn.transforms import Projection
from metricknn.transforms.linear import Linear


class Predictions(NamedTuple):
    """A run of queries: their labels (n,), every class's share of the vote (n, classes), and their K neighbours.

    For numbers, ``labels`` are the predictions and there are no classes. For several labels they are booleans.
    ``weights`` is each neighbour's part in the answer, shaped (n, K). A row sums to 1; under ridge some are negative.
    """

    labels: np.ndarray
    shares: np.ndarray
    neighbors: Neighbors
    weights: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that `predict` needs. The first search packs the references, and later ones reuse them.

    Methods that search take the keywords of `Engine`, such as ``backend`` and ``memory``. Queries are raw rows,
    shaped (n, features), or one row as a vector; a frame's columns are matched by name if the model has names.
    A model never changes: `calibrate`, `add` and `remove` return a new one.

    Attributes:
        data: The raw references, with their labels, ids and groups.
        projection: Maps references and queries to where the metric is taken.
        segments: The references as they are searched, under the metric with its fitted statistics.
        calibration: What `assess` needs, and `calibrate` makes.
        next_id: The number after the largest id that it had at any update.
        added: How many of the last references came after the transforms were fitted.
        main_columns: The few columns of a table that matter most, by which neighbours are shown.
        keeps_items: Whether `save` writes the references' texts or thumbnails, as it does if they were loaded.
        folds: Each reference's fold, if a user's splitter validated the model. They stand in for groups in `calibrate`.
    """

    data: Data
    projection: Projection
    segments: Segments
    k: int
    vote: Vote
    calibration: Calibration | None = None
    next_id: int = 0
    added: int = 0
    main_columns: tuple[str, ...] = ()
    keeps_items: bool = False
    folds: np.ndarray | None = None

    def __post_init__(self) -> None:
        if check_count("k", self.k) > len(self.data):
            raise ValueError(f"k is {self.k}, but there are only {len(self.data)} references; lower `k`")
        check_vote(self.vote, self.data.task)
        self.vote.weighting.check_use(self.metric, self.k)

    @classmethod
    def of(
        cls, data: Data, projection: Projection, metric: Metric | FittedMetric, k: int, vote: Vote, **more: Any
    ) -> "Model":
        """The model of these parts. A metric that is not fitted yet takes its statistics from the references."""
        rows = projection.view(data.rows)
        fitted = metric.fit(rows) if isinstance(metric, Metric) else metric
        fitted.check_width(projection.dim)
        projection = projection.under(fitted.metric)
        return cls(data, projection, Segments.of(data.rows, projection.view, fitted), k, vote, **more)

    def __repr__(self) -> str:
        rows, features = self.data.shape
        name = Pipeline(self.projection, self.metric).name
        return f"Model({rows:,} references, {features:,} features, {self.data.task.summary}; {name}, K={self.k})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"segments": Segments.of(self.references, self.projection.view, self.segments.metric)}

    @property
    def pipeline(self) -> Pipeline:
        """Its parts as one value, with the transforms fitted."""
        return Pipeline(self.projection, self.metric, self.vote, self.k)

    @property
    def metric(self) -> Metric:
        return self.segments.metric.metric

    @property
    def references(self) -> Rows:
        """The raw rows, shaped (rows, features)."""
        return self.data.rows

    @property
    def reference_ids(self) -> np.ndarray:
        """Each reference's id, or else the numbers from 0. An id never changes, while a reference's place may."""
        return self.data.row_names

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.data.schema.names

    @property
    def classes(self) -> np.ndarray:
        """The order of `predict_proba`'s columns: the classes, sorted. Under multilabel, added ones come last."""
        return self.data.task.share_columns

    @property
    def task(self) -> str:
        """``classification``, ``regression`` or ``multilabel``."""
        return self.data.task.name

    def predict(self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]) -> np.ndarray:
        """Each query's label, shaped (n,), of the type that the references' labels have.

        For numbers, the neighbours' weighted mean. For several labels, booleans shaped (n, classes).
        """
        runs = self.voters(queries, progress=progress, **engine)
        return np.concatenate([self.data.task.predict(voters)[0] for voters in runs])

    def predict_proba(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> np.ndarray:
        """Each of `classes`' share of the vote, shaped (n, classes). The largest is always the prediction's.

        A model from `tune` gives the calibrated probabilities of `assess` in their place.
        """
        if not len(self.classes):
            raise ValueError("this model predicts numbers, which have no shares of a vote; use predict")
        rows = self._with_room(queries, 16, "use predict or stream", engine.get("memory"))
        if self.calibration and self.calibration.follows_vote:
            runs = self.stream_assessed(rows, coverage=None, progress=progress, **engine)
            return np.concatenate([seen.probabilities for _, seen in runs])
        return np.concatenate([run.shares for run in self.stream(rows, progress=progress, **engine)])

    def nearest(self, queries: Any = None, *, k: int | None = None, **engine: Unpack[EngineOptions]) -> Neighbors:
        """The ``k`` nearest references, or K of them. Without queries, each reference's nearest others."""
        settings = Engine.of(engine)
        k = self.k if k is None else k
        rows = self._projected(queries, with_prompt=False)
        return self.segments.searcher(settings).nearest(rows, k=k, exact_ranks=settings.ranks_covering(self.k))

    def within(self, queries: Any = None, *, radius: float, **engine: Unpack[EngineOptions]) -> SparseMatrix:
        """The references up to ``radius`` away, as `metricknn.within` gives them."""
        rows = self._projected(queries, with_prompt=False)
        return self.segments.searcher(Engine.of(engine)).within(rows, radius=radius)

    def stream(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Iterator[Predictions]:
        """Predictions for one run of queries after another, so that neither need fit in memory."""
        return map(self._predictions, self.voters(queries, progress=progress, **engine))

    def voters(
        self, queries: Any, *, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Iterator[WeightedNeighbors]:
        """The K neighbours with their weights, for one run of queries after another."""
        return (voters for _, _, voters in self._runs(self._projected(queries), self.k, Engine.of(engine), progress))

    def calibrate(
        self,
        rows: Any = None,
        labels: Any = None,
        *,
        groups: Any = None,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> "Model":
        """A copy of the model that is ready for `assess`.

        Args:
            rows: Fresh rows with their ``labels``: like the queries to come, and never used for this model. They
                guarantee the coverage of sets. Without them the references calibrate it, each by the others;
                under a learned metric, only those that were held out of learning.
            groups: One for each of the fresh rows; or else one for each reference, in the place of any that the model
                remembers. No row is judged by a reference of its own group.
        """
        fresh = None if rows is None else self.data.aligned(vector_as_row(rows), labels, name="rows")
        if (fresh is None) != (labels is None) and not (fresh and fresh.labels):
            raise ValueError("rows and labels go together: give both, or neither to calibrate on the references")
        model = self
        if fresh and groups is not None and len(groups) == len(fresh):
            fresh = self.data.aligned(fresh, groups=groups, name="rows")
        elif groups is not None:
            model = replace(self, data=self.data.labelled(None, groups=groups))
            fresh = fresh and model.data.aligned(fresh, name="rows")
        follows_vote = self.calibration is not None and self.calibration.follows_vote
        calibrator = Calibrator(model, Engine.of(engine), progress, follows_vote)
        return replace(
            model, calibration=calibrator.on_own_rows() if fresh is None else calibrator.on_fresh_rows(fresh)
        )

    def assess(
        self, queries: Any, *, coverage: float = 0.95, progress: Progress = silent, **engine: Unpack[EngineOptions]
    ) -> Any:
        """An `Assessment`: calibrated probabilities, sets that hold the truth at this ``coverage``, and familiarity.

        For numbers, a `NumberAssessment`, with intervals. A model from `tune` has one answer. For any other model of
        classes this weighs as many neighbours as calibrate best, so on a close call its label may not be `predict`'s.

        >>> rows = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = Pipeline(k=5).fit(rows, rows[:, 0] > 0).calibrate()
        >>> seen = model.assess([[1.0, 0.0], [9.0, 9.0]])
        >>> seen.labels.tolist(), (seen.familiarity < 0.05).tolist()
        ([True, True], [False, True])
        """
        rows = self._with_room(queries, 18, "use stream_assessed", engine.get("memory"))
        runs = [seen for _, seen in self.stream_assessed(rows, coverage=coverage, progress=progress, **engine)]
        return _joined(runs)

    def stream_assessed(
        self,
        queries: Any,
        *,
        coverage: float | None = 0.95,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> Iterator[tuple[Predictions, Any]]:
        """What `stream` and `assess` give, a run at a time, from one search. Sets need a coverage."""
        calibration = self.calibration
        if calibration is None:
            own = ", or model.calibrate() on its own references" if len(own_judges(self)) else ""
            raise ValueError(f"this model is not calibrated; take model.calibrate(rows, labels) on fresh rows{own}")
        calibration.warn_if_stale(len(self.data))
        settings = Engine.of(engine)
        assess = calibration.assessor(self, coverage, settings)
        rows = self._projected(self._checked(queries))

        def assessed(span: slice, found: Neighbors, voters: WeightedNeighbors) -> tuple[Predictions, Any]:
            task = self.data.task
            run = self._predictions(voters)
            said = voters if calibration.follows_vote or calibration.needs_vote else None
            # No truth is known, so some reference's targets stand in for it.
            evidence = calibration.evidence(found, said, task, task.targets[found.indices[:, 0]])
            return run, assess(Selected(rows, np.r_[span]), evidence.first(calibration.depth), run)

        return starmap(assessed, self._runs(rows, calibration.depth, settings, progress))

    def add(self, rows: Any, labels: Any = None, *, ids: Any = None, groups: Any = None) -> "Model":
        """A copy of the model with more references, which may be of new classes. Nothing is fitted again.

        Without ``ids`` they are numbered on from the largest id that the model has ever had. Without ``groups``, each
        is a group of its own. A frame gives both in the columns that held the references' own. The calibration is
        kept, and `assess` warns once a tenth of the references have changed.
        """
        labels = np.atleast_1d(labels) if np.isscalar(labels) else labels
        return updates.added(self, self.data.aligned(vector_as_row(rows), labels, groups, name="rows"), ids)

    def remove(self, ids: Any) -> "Model":
        """A copy of the model without the references that have these ids. A class with none left is dropped."""
        return updates.removed(self, ids)

    def transform(self, rows: Any) -> np.ndarray:
        """Rows for a vector index that uses `index_metric`: float64, shaped (n, dim)."""
        return self.index_chain.transform(self._checked(rows))

    def view(self, rows: Any) -> Rows:
        """The rows of `transform`, computed as they are read."""
        return self.index_chain.view(self._checked(rows).rows)

    @cached_property
    def index_chain(self) -> Projection:
        """The steps of `transform`. Mahalanobis's matrix is the last of them, since no vector index takes one."""
        fitted = self.segments.metric
        return self.projection if fitted.factor is None else self.projection.then(Linear(fitted.factor, fitted.mean))

    @property
    def index_metric(self) -> Metric:
        """The metric under which transformed rows have the model's neighbours."""
        metric = self.metric
        if metric.smoothing:  # after an update, the same share of the mean is another amount
            now = metric.fit(self.view(self.data))
            return replace(metric, smoothing=metric.smoothing * (self.segments.metric.shift / now.shift))
        return metric if self.index_chain is self.projection else Metric.of("euclidean")

    @property
    def index_distance(self) -> str:
        """The `index_metric` in words, with all that an index needs to know."""
        metric = self.index_metric
        if metric.smoothing is None:
            return metric.label
        return f"{metric.name}, as D(query || reference), after adding {self.segments.metric.shift!r} to every feature"

    def export(self, path: FilePath, *, dtype: str = "float32") -> None:
        """Write `transform` as an ONNX graph from ``rows`` to ``embeddings``, all in float32 or all in float64."""
        replace(self.index_chain, index_distance=self.index_distance).export(path, dtype=dtype)

    def to_faiss(self) -> Any:
        """A flat Faiss index that takes raw float32 rows. As in `nearest`, it answers with places among the ids."""
        from metricknn.model.faiss_index import build_index

        return build_index(self)

    def save(self, path: FilePath, *, keep_items: bool | None = None) -> None:
        """Write one versioned ``.npz`` at exactly this path, atomically.

        The references' texts, or their images' names and thumbnails, go into it only with ``keep_items``.
        """
        from metricknn.model.storage import save

        save(self if keep_items is None else replace(self, keeps_items=keep_items), path)

    def _checked(self, queries: Any, *, with_prompt: bool = True) -> Data:
        """Raw rows, or one as a vector, with the model's columns."""
        schema = self.data.schema
        data = Data.under(schema, vector_as_row(queries), "queries")
        schema.check_encoder(data.schema.encoder, "queries", with_prompt=with_prompt)
        return data

    def _projected(self, queries: Any, *, with_prompt: bool = True) -> Any:
        if queries is None:
            return None
        data = self._checked(queries, with_prompt=with_prompt)
        self._strangers.warn_of(data)
        return self.projection.view(data.rows)

    @cached_property
    def _strangers(self) -> Strangers:
        return Strangers(self.data)

    def _predictions(self, voters: WeightedNeighbors) -> Predictions:
        task = self.data.task
        weights = voters.weights
        if self.vote.class_weight is not None:
            weights = weights / self.vote.class_rule(task.as_classes()).divisors[task.targets[voters.neighbors.indices]]
        return Predictions(*task.predict(voters), voters.neighbors, weights / weights.sum(axis=1, keepdims=True))

    def _runs(
        self, queries: Rows | None, depth: int, engine: Engine, progress: Progress
    ) -> Iterator[tuple[slice, Neighbors, WeightedNeighbors]]:
        """For one run of projected queries after another: its span, its exact neighbours, and the K that vote.

        A run's table by class is one block.
        """
        searcher = self.segments.searcher(engine)
        vote = self.vote.among(searcher, self.data.task.of_numbers)
        most = len(self.data) - (queries is None)
        depth = max(vote.depth(self.k, most), min(depth, most))
        for start, slab in searcher.stream(queries, k=depth, exact_ranks=depth, progress=progress):
            for span in spans(0, len(slab.indices), block_rows(len(self.classes) or 1)):
                found = slab.of(span)
                yield slice(start + span.start, start + span.stop), found, vote.weigh(found, self.k)

    def _with_room(self, queries: Any, cell_bytes: int, remedy: str, memory: int | str | None) -> Data:
        """The checked queries, if there is memory for a table of them by the classes."""
        rows = self._checked(queries)
        what = f"a table of {len(rows):,} queries by {len(self.classes):,} classes"
        require_memory(cell_bytes * len(rows) * len(self.classes), what, remedy, memory)
        return rows


def _joined(runs: Sequence[Any]) -> Any:
    """Arrays, or named tuples of them, one under another."""
    first = runs[0]
    return np.concatenate(runs) if isinstance(first, np.ndarray) else first._make(map(_joined, zip(*runs, strict=True)))
