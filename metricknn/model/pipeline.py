"""One value for "transform, measure, vote"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from metricknn.data.arrays import column_names
from metricknn.data.labels import Labels
from metricknn.data.tables import column_types
from metricknn.data.targets import encode_targets
from metricknn.data.validation import check_count, check_rows
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions, Metric, Vote
from metricknn.transforms.encoding import as_table
from metricknn.transforms.normalization import chain_name, parse_chain
from metricknn.transforms.projection import Projection, fit_transforms, norm_and_pca
from metricknn.transforms.transform import TrainingRows, Transform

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
        object.__setattr__(self, "vote", vote if isinstance(vote, Vote | None) else Vote(vote))
        object.__setattr__(self, "k", None if k is None else check_count("k", k))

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
        vote: str = "uniform",
        temperature: float = 0.07,
        ties: str = "first",
        class_weight: str | None = None,
        k: int | None = None,
    ) -> "Pipeline":
        """The pipeline that these keywords of `evaluate` stand for."""
        transforms = norm_and_pca(norm, pca)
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
        return next((transform.method for transform in self.transforms if transform.method), None)

    @property
    def has_network(self) -> bool:
        """Whether its learner trains a network in place of a matrix."""
        return any(transform.has_network for transform in self.transforms)

    @property
    def norm(self) -> str:
        """Its other transforms as a chain, such as ``l2+center``, less any PCA at the end."""
        return _LAST_PCA.sub("", chain_name(self.transforms)) or "none"

    @property
    def name(self) -> str:
        """As ``nca, norm l2, softmax vote``. What is at its default is left out."""
        words = []
        if self.method:
            words.append(f"{self.method} network" if self.has_network else self.method)
        if not self.method or self.metric.name != "euclidean":
            words.append(self.metric.label)
        if self.norm != "none":
            words.append(f"norm {self.norm}")
        if pca := _LAST_PCA.search(chain_name(self.transforms)):
            words.append(f"PCA {pca[1]}")
        if self.vote and self.vote.name != "uniform":
            words.append(f"{self.vote.name} vote")
        if self.vote and self.vote.class_weight:
            words.append(f"{self.vote.class_weight} classes")
        return ", ".join(words)

    def fit(
        self,
        references: Any,
        labels: Any,
        *,
        task: str | None = None,
        categorical: bool = False,
        missing: str | None = None,
        groups: Any = None,
        seed: int = 0,
        progress: Progress = silent,
        **engine: Unpack[EngineOptions],
    ) -> "Model":
        """Fit the transforms on these rows, and keep the rows as the references.

        ``task``, ``categorical`` and ``missing`` are as in `evaluate`. The other keywords are for a learner.
        """
        from metricknn.model.model import Model

        if self.k is None:
            raise ValueError("a model needs a K; give the pipeline `k`, or let evaluate() or tune() choose one")
        references = as_table(references, "references", self.transforms, categorical, missing)
        rows = check_rows(references, "references", types=column_types(references))
        known = encode_targets(labels, task, rows=rows.shape[0])
        group_codes = None if groups is None else Labels.encode(groups, "groups", rows=rows.shape[0]).codes
        training = TrainingRows(rows, known, group_codes, seed, Engine(**engine), progress)
        projection = fit_transforms(self.transforms, training)
        return Model(rows, known, projection, self.metric, self.k, self.vote or Vote(), column_names(references))


def _as_transforms(given: object) -> tuple[Transform, ...]:
    if isinstance(given, str):
        return parse_chain(given)
    if isinstance(given, Transform):
        return (given,)
    if isinstance(given, Iterable):
        return tuple(transform for item in given for transform in _as_transforms(item))
    raise TypeError(f"a transform must be a name such as 'l2' or an instance of metricknn.Transform, but is {given!r}")
