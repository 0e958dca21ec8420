"""The pipelines that `tune` tries, and which of them rank neighbours alike."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import Rows, blocks
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Pipeline
from metricknn.search import Metric
from metricknn.transforms import Transform
from metricknn.transforms.linear import needs_svd
from metricknn.transforms.scaling import Center, UnitRows

_METRICS = ("euclidean", "cosine", "manhattan")
_NORMS = ("none", "l2", "center", "zscore")
_OTHERS = (("l1", "manhattan"), ("none", "correlation"), ("none", "chebyshev"))
_NON_NEGATIVE = (
    ("none", "hellinger"),
    ("sqrt+center", "cosine"),
    ("sqrt+zscore", "euclidean"),
    ("sqrt+zscore", "manhattan"),
)
_SPARSE_NORMS = ("none", "l2")
_SPARSE_OTHERS = (("l1", "manhattan"), ("sqrt", "cosine"))
"""Wide sparse rows get only what keeps them sparse."""
_UNCHANGED_BY: dict[type, tuple[str, ...]] = {
    Center: ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis"),
    UnitRows: ("cosine", "correlation"),
}
"""The distances to which a transform makes no difference."""
_EUCLIDEAN = Metric("euclidean")
_COSINE = Metric("cosine")


@dataclass(frozen=True)
class Candidate:
    """A pipeline in the race. Its vote and K are tuned with it, where it leaves them open.

    Attributes:
        temperatures: Those to try for the pipeline's vote, in place of its own.
        extension: What the references hold beside the labelled rows, such as ``spread labels``; usually nothing.
    """

    pipeline: Pipeline
    temperatures: tuple[float, ...] = ()
    extension: str = ""

    @property
    def learner(self) -> Learner | None:
        """The learner that is run anew for each fold, if there is one."""
        return next((step for step in self.pipeline.transforms if isinstance(step, Learner)), None)

    @property
    def name(self) -> str:
        if self.extension:
            return f"{self.pipeline.name}, with {self.extension}"
        ridge = self.learner and dict(self.learner.settings).get("ridge")
        method, comma, rest = self.pipeline.name.partition(",")
        return self.pipeline.name if ridge is None else f"{method} (ridge {ridge}){comma}{rest}"

    @property
    def metric(self) -> str:
        return self.pipeline.metric.name

    @property
    def norm(self) -> str:
        return self.pipeline.norm

    @property
    def method(self) -> str | None:
        return self.pipeline.method

    @property
    def fit(self) -> Hashable:
        """A key that is shared by the candidates which one run of a learner serves."""
        return self.pipeline.transforms if self.learner else self

    @property
    def search(self) -> Hashable:
        """A key that is shared by the candidates which differ only in their vote, K or extension."""
        return self.pipeline.transforms, self.pipeline.metric

    @property
    def trained(self) -> bool:
        """Whether it needs the mini-batch loop, which costs most."""
        return bool(self.learner and self.learner.trained)

    @property
    def complexity(self) -> int:
        """From 0: plain Euclidean, another distance, a normalisation, a solved learner, a trained one, a network."""
        if self.extension:
            return 6
        if self.pipeline.has_network:
            return 5
        if self.learner:
            return 4 if self.trained else 3
        return 2 if self.pipeline.transforms else int(self.metric != "euclidean")

    @property
    def starts_learning(self) -> bool:
        """Whether it is Euclidean distance after some transforms, which is where a learner starts."""
        return not (self.learner or self.extension) and self.metric in ("euclidean", "cosine")

    @property
    def euclidean_transforms(self) -> tuple[Transform, ...]:
        """The transforms under which Euclidean distance ranks as this candidate does, if it `starts_learning`."""
        return self.pipeline.transforms + ((UnitRows(),) if self.metric == "cosine" else ())

    def canonical(self, unit_rows: bool) -> "Candidate":
        """The plainest fixed pipeline that finds the same neighbours, zero rows aside."""
        metric = self.pipeline.metric
        if metric.name == "sqeuclidean" or metric.p == 2:
            metric = _EUCLIDEAN
        steps = list(self.pipeline.transforms)
        while steps:
            if metric == _EUCLIDEAN and steps[-1] == UnitRows():
                metric = _COSINE
            if metric.name not in _UNCHANGED_BY.get(type(steps[-1]), ()):
                break
            steps.pop()
        if unit_rows and steps[:1] == [UnitRows()]:
            steps.pop(0)
        if unit_rows and not steps and metric == _COSINE:
            metric = _EUCLIDEAN
        return Candidate(replace(self.pipeline, transforms=tuple(steps), metric=metric))


PLAIN = Candidate(Pipeline())


def standard(data: Data) -> Candidate:
    """Euclidean distance on columns of one spread, with any text encoded."""
    return Candidate(Pipeline("categorical-zscore" if data.schema.text else "zscore"))


def baselines(data: Data) -> tuple[Candidate, Candidate]:
    """What a winner must beat: the first of these, unless the second validates clearly better.

    Anyone would scale and encode a table, so there that is no gain.
    """
    is_table = data.schema.is_table and (data.schema.names or data.schema.is_coded)
    return (standard(data), PLAIN) if is_table and not is_sparse(data.rows) else (PLAIN, standard(data))


def fixed_candidates(data: Data, metrics: Sequence[str | Metric], norms: Sequence[str]) -> dict[Candidate, Candidate]:
    """Each pair of normalisation and distance, with the one that is run in its place."""
    references = data.rows
    pairs = list(product(norms or _NORMS, metrics or _METRICS))
    if needs_svd(references):
        pairs = list(product(norms or _SPARSE_NORMS, metrics or _METRICS))
        pairs += () if metrics or norms else _SPARSE_OTHERS
    elif not (metrics or norms):
        pairs += _OTHERS
        if all(block.min() >= 0 for _, block in blocks(references)):
            pairs += _NON_NEGATIVE
    if data.schema.text:
        # Standard scores would make a rare category count for more than any number, so the categories keep their 1.
        prefix = "categorical+" if data.schema.optional else ""
        encoded = [("categorical-zscore" if norm == "zscore" else prefix + norm, metric) for norm, metric in pairs]
        encoded = [pair for pair in encoded if pair[0].count("categorical") < 2]
        if data.schema.optional:
            pairs += encoded
        elif not norms:
            pairs = encoded
    unit_rows = _all_unit_rows(references)
    candidates = [Candidate(Pipeline(norm, metric)) for norm, metric in pairs]
    return {candidate: candidate.canonical(unit_rows) for candidate in candidates}


def _all_unit_rows(rows: Rows) -> bool:
    with np.errstate(over="ignore"):
        if is_sparse(rows):
            squares = read_sparse(rows).astype(np.float64).power(2).sum(axis=1)
            return bool(np.abs(np.sqrt(squares) - 1).max() < 1e-6)
        lengths = (np.linalg.norm(block.astype(np.float64), axis=1) for _, block in blocks(rows))
        return all(np.abs(block - 1).max() < 1e-6 for block in lengths)
