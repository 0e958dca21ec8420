"""One value for "transform, measure, vote"."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from metricknn.data.data import Data
from metricknn.data.schema import Categorical
from metricknn.data.validation import check_count
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Metric, Vote
from metricknn.transforms import Fitter, Projection, Transform
from metricknn.transforms.chain import read_for
from metricknn.transforms.names import chain_name, parse_chain

if TYPE_CHECKING:
    from metricknn.model.model import Model

_LAST_PCA = re.compile(r"\+?pca(\d+)$")


@dataclass(frozen=True, init=False)
class Pipeline:
    """Transforms, a metric, a vote and K. `evaluate` scores one, `tune` races many, and `fit` makes a `Model`.

    Each part may be given by name. A ``vote`` or ``k`` of None is left open: `tune` chooses both, and elsewhere the
    vote is uniform.

    >>> Pipeline("l2+center", "manhattan", k=3).name
    'manhattan, norm l2+center'
    """

    transforms: tuple[Transform, ...]
    metric: Metric
    vote: Vote | None
    k: int | None

    def __init__(
        self,
        transforms: str | Transform | Iterable[str | Transform] = (),
        metric: str | Metric = "euclidean",
        vote: str | Vote | None = None,
        k: int | None = None,
    ) -> None:
        object.__setattr__(self, "transforms", _as_transforms(transforms))
        object.__setattr__(self, "metric", Metric.of(metric))
        if self.metric.name == "precomputed":
            raise ValueError("a pipeline measures rows; give precomputed distances to KNNClassifier or KNNRegressor")
        object.__setattr__(self, "vote", vote if isinstance(vote, Vote | None) else Vote(vote))
        object.__setattr__(self, "k", None if k is None else check_count("k", k))
        if self.vote:
            self.vote.weighting.check_use(self.metric, k or 1)

    @classmethod
    def of(
        cls,
        *,
        norm: str = "none",
        pca: int | None = None,
        projection: Projection | None = None,
        metric: str | Metric = "euclidean",
        p: float | None = None,
        matrix: Any = None,
        smoothing: float | None = None,
        vote: str | None = None,
        temperature: float | None = None,
        ties: str = "first",
        class_weight: str | None = None,
        k: int | None = None,
    ) -> "Pipeline":
        """The pipeline that these keywords of `evaluate` stand for."""
        transforms = parse_chain(norm, pca)
        if projection is not None:
            if not isinstance(projection, Projection):
                raise TypeError(f"projection must be what learn() returns, but is a {type(projection).__name__}")
            if transforms:
                raise ValueError("a projection holds its own normalisation and PCA; give `norm` and `pca` to learn()")
            transforms = (projection,)
        metric = Metric.of(metric, p=p, matrix=matrix, smoothing=smoothing)
        return cls(transforms, metric, Vote(vote, temperature, ties, class_weight), k)

    @property
    def method(self) -> str | None:
        """The name of its learner, if it has one."""
        return next((part.method for part in self._stretches[1]), None)

    @property
    def has_network(self) -> bool:
        """Whether its learner trains a network in place of a matrix."""
        return any(transform.has_network for transform in self.transforms)

    @property
    def norm(self) -> str:
        """The transforms before any learner as a chain, such as ``l2+center``, less any PCA at the end."""
        return _LAST_PCA.sub("", chain_name(self._stretches[0])) or "none"

    @property
    def name(self) -> str:
        """As ``nca, norm l2, softmax vote``. What is at its default is left out."""
        before, learners, after = self._stretches
        words = [f"{part.method} network" if part.has_network else str(part.method) for part in learners]
        if not learners or self.metric.name != "euclidean":
            words.append(self.metric.label)
        words += _words(before)
        words += [f"then {word}" for word in _words(after)]
        if self.vote and self.vote.name != "uniform":
            words.append(f"{self.vote.name} vote")
        if self.vote and self.vote.class_weight:
            words.append(f"{self.vote.class_weight} classes")
        return ", ".join(words)

    def read(self, rows: Any, categorical: Categorical = False, missing: str | None = None) -> Data:
        """Check training rows as its first transform takes them."""
        return read_for(self.transforms, rows, "references", categorical, missing)

    def fit(
        self,
        references: Any,
        labels: Any = None,
        *,
        task: str | None = None,
        categorical: bool = False,
        missing: str | None = None,
        groups: Any = None,
        seed: int = 0,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> "Model":
        """Fit the transforms on these rows, and keep a copy of the rows as the references. Rows on disk stay there.

        ``task``, ``categorical`` and ``missing`` are as in `evaluate`. The other keywords are for a learner.
        """
        from metricknn.model.model import Model

        if self.k is None:
            raise ValueError("a model needs a K; give the pipeline `k`, or let evaluate() or tune() choose one")
        data = self.read(references, categorical, missing).labelled(labels, task, groups)
        projection, _ = Fitter(data, seed, Engine.of(engine), progress).fit(self.transforms)
        return Model.of(data.owned(), projection, self.metric, self.k, self.vote or Vote())

    @property
    def _stretches(self) -> tuple[list[Transform], list[Transform], list[Transform]]:
        """Its steps before any learner, that learner, and the steps after it."""
        parts = [part for transform in self.transforms for part in transform.parts]
        at = next((place for place, part in enumerate(parts) if part.method), len(parts))
        return parts[:at], parts[at : at + 1], parts[at + 1 :]


def _words(steps: Sequence[Transform]) -> list[str]:
    """Some steps as they read in a pipeline's name."""
    chain = chain_name(steps)
    norm = _LAST_PCA.sub("", chain) or "none"
    words = [] if norm == "none" else [f"norm {norm}"]
    return words + [f"PCA {components}" for components in _LAST_PCA.findall(chain)]


def _as_transforms(given: object) -> tuple[Transform, ...]:
    if isinstance(given, str):
        return parse_chain(given)
    if isinstance(given, Transform):
        return (given,)
    if isinstance(given, Iterable):
        return tuple(transform for item in given for transform in _as_transforms(item))
    raise TypeError(f"a transform must be a name such as 'l2' or an instance of metricknn.Transform, but is {given!r}")
