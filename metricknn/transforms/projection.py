"""A chain as users get it, with the record of its learner; and the fitting of one."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.rows import Rows, Selected, read
from metricknn.data.schema import Schema
from metricknn.data.sparse import announce_dense
from metricknn.progress import Progress, silent
from metricknn.search import Engine, Metric
from metricknn.transforms.chain import Chain, Lesson
from metricknn.transforms.encoding import TableEncoding
from metricknn.transforms.linear import Linear
from metricknn.transforms.names import chain_name
from metricknn.transforms.transform import TrainingRows, Transform


@dataclass(frozen=True, eq=False)
class Projection(Chain):
    """Fitted ``steps`` from raw rows to the space in which distances are taken. A pipeline does not fit it again.

    Attributes:
        method: The learner's name, or None.
        learned: The places of the steps that the learner made.
        history: Training curves by name, each an array.
        notes: What a user should know about how it was made, as sentences.
        held_out: The training rows, by number, that the learner did not learn from; None without a learner.
        threshold: If it was learned from pairs, the distance under which two rows are alike; ``auc`` is that test's.
        parameters: The trained values of the loss's own ``parameters``.
        index_distance: The distance that a vector index of its rows must use: that of the pipeline that it is from.
    """

    method: str | None = None
    learned: range = range(0)
    history: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    held_out: np.ndarray | None = None
    threshold: float | None = None
    auc: float | None = None
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    index_distance: str = "euclidean"

    @property
    def name(self) -> str:
        return chain_name(self.unsupervised_steps)

    @property
    def parts(self) -> tuple[Transform, ...]:
        """Its steps, with itself in the place of those that the learner made."""
        learner = (self,) if self.learned else ()
        return (*self.steps[: self.learned.start], *learner, *self.steps[self.learned.stop :])

    @property
    def linear(self) -> Linear | None:
        """The step that is the learner's matrix, or without a learner the last matrix; None for a network."""
        steps = [self.steps[place] for place in self.learned] or self.steps
        return next((step for step in reversed(steps) if isinstance(step, Linear)), None)

    @property
    def matrix(self) -> np.ndarray | None:
        """L in ``L (x - mean)``, shaped (dim, features), with any PCA before it folded in."""
        return self.linear.matrix if self.linear else None

    @property
    def mean(self) -> np.ndarray | None:
        """What is taken from each normalised row before the `matrix`."""
        return self.linear.mean if self.linear else None

    def transform(self, rows: Any) -> np.ndarray:
        """Project rows shaped (n, features) to float64 rows shaped (n, dim). A frame's columns are matched by name."""
        view = self.view(self.schema.align(rows, "rows"))
        announce_dense(view, "transform")
        return read(view).astype(np.float64, copy=False)

    def alike(self, rows: Any, others: Any) -> np.ndarray:
        """Whether each of ``rows`` is within the ``threshold`` of the row of ``others`` in the same place."""
        if self.threshold is None:
            raise ValueError("only a metric from pairs, with no step after it, has a threshold; learn it with `pairs`")
        first, second = map(self.transform, (rows, others))
        if len(first) != len(second):
            raise ValueError(f"there are {len(first)} rows and {len(second)} others; give one of each for every pair")
        return np.linalg.norm(first - second, axis=1) <= self.threshold

    def under(self, metric: Metric) -> "Projection":
        """This chain as a part of a pipeline with that metric."""
        return self if metric.label == self.index_distance else replace(self, index_distance=metric.label)

    def save(self, path: FilePath) -> None:
        """Write one versioned ``.npz`` for `metricknn.load`. It still knows the rows that it was learned from."""
        from metricknn.model.storage import save

        save(self, path)

    def export(self, path: FilePath, *, dtype: str = "float32") -> None:
        """Write `transform` as an ONNX graph from ``rows`` to ``embeddings``, all in float32 or all in float64."""
        from metricknn.model.onnx_graph import write_onnx

        write_onnx(path, self, dtype)

    def then(self, later: Transform) -> "Projection":
        """This chain with a fitted step, or with the steps of another chain, at its end."""
        later.width(self.dim)
        if not isinstance(later, Projection):
            later = Projection(Schema(self.dim), (later,))
        if self.learned and later.learned:
            raise ValueError(f"a pipeline can hold one learner, but this one has {self.method} and {later.method}")
        ours, theirs = self.schema.names, later.schema.names
        if ours and theirs and ours != theirs and set(ours) == set(theirs):
            raise ValueError("the projection was learned from these columns in another order; put them in its order")
        shift = len(self.steps)
        lessons = [lesson.moved(shift) for lesson in later.lessons]
        learned = range(later.learned.start + shift, later.learned.stop + shift)
        # A threshold is a distance among the rows that the learner gave, so it holds for no others.
        record = replace(later, learned=learned) if learned else replace(self, threshold=None, auc=None)
        return replace(record, schema=self.schema, steps=self.steps + later.steps, lessons=(*self.lessons, *lessons))

    def _with_pca_folded(self) -> "Projection":
        """One matrix in the place of principal axes and the learned matrix that follows them."""
        at = self.learned.start
        if not at or any(lesson.depth for lesson in self.lessons):
            return self
        pca, later = self.steps[at - 1 : at + 1]
        # An SVD has no mean and stays apart, since no mean may reach sparse rows.
        if not (isinstance(pca, Linear) and isinstance(later, Linear)) or pca.mean is None or later.mean is None:
            return self
        if not np.allclose(pca.matrix @ pca.matrix.T, np.eye(len(pca.matrix))):
            return self
        # The axes are orthonormal, so the later mean can be carried back through them.
        folded = Linear(later.matrix @ pca.matrix, pca.mean + later.mean @ pca.matrix)
        note = "PCA first brought the {1:,} features down to {0:,}.".format(*pca.matrix.shape)
        return replace(
            self,
            steps=(*self.steps[: at - 1], folded, *self.steps[at + 1 :]),
            lessons=tuple(lesson._replace(step=min(lesson.step, at - 1)) for lesson in self.lessons),
            learned=range(at - 1, self.learned.stop - 1),
            notes=(note, *self.notes),
        )


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits transforms on some data.

    Attributes:
        start: Steps that have been fitted already and come first; ``start_rows`` are all the rows under them.
    """

    data: Data
    seed: int = 0
    engine: Engine = field(default_factory=Engine)
    progress: Progress = silent
    start: Projection | None = None
    start_rows: Rows | None = None

    def fit(self, transforms: Iterable[Transform], teach: np.ndarray | None = None) -> tuple[Projection, Rows]:
        """Fit each transform on the rows numbered ``teach``, or on all, as they reach it.

        A table with text or gaps is encoded first. Returns the projection, and all the rows under it.
        """
        data = self.data
        chain = self.start or Projection(data.schema)
        rows = data.rows if self.start_rows is None else self.start_rows
        transforms = list(transforms)
        if data.schema.is_coded and not any(step.encodes for step in (chain, *transforms[:1])):
            transforms.insert(0, TableEncoding(categorical=not data.schema.optional))
        numbers = np.arange(len(data)) if teach is None else teach
        taught = data.select(numbers)
        for transform in transforms:
            before = chain
            schema = Schema(chain.dim) if chain.steps else data.schema
            shown = rows if teach is None else Selected(rows, teach)
            training = TrainingRows(
                shown, schema, taught.labels, taught.group_codes, taught.moments, self.seed, self.engine, self.progress
            )
            step = _fitted(transform, training)
            chain = chain.then(step)
            rows = step.view(rows)
            if training.use.read:  # whoever wrote the step
                is_learner = chain.learned != before.learned
                place = chain.learned.start if is_learner else len(before.steps)
                lesson = Lesson.of(place, data.signatures[numbers], training.use.held_out)
                brought = [earlier.moved(len(before.steps)) for earlier in transform.lessons]
                chain = replace(chain, lessons=(*before.lessons, *brought, lesson))
                if is_learner:
                    chain = replace(chain, held_out=numbers[training.use.held_out])._with_pca_folded()
        return chain, rows


def _fitted(transform: Transform, training: TrainingRows) -> Transform:
    """The step that a transform gives for these rows.

    A user's code may work in place. So it gets rows that it cannot write to, and a copy of its transform, lest one
    fold's fit overwrite another's in an estimator that the transform holds.
    """
    kind = type(transform)
    if not kind.fitted_to.__module__.startswith("metricknn."):
        with suppress(TypeError):  # it holds what cannot be copied, such as an open file
            transform = deepcopy(transform)
        if isinstance(training.rows, np.ndarray):
            training = replace(training, rows=np.broadcast_to(training.rows, training.rows.shape))
    step = transform.fitted_to(training)
    if not isinstance(step, Transform):
        raise TypeError(f"{kind.__name__}.fitted_to must return a metricknn.Transform, but returned {step!r:.60}")
    return step
