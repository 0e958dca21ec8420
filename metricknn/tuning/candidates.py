"""The pipelines that `tune` tries, and which of them rank neighbours alike."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import Rows, blocks
from metricknn.data.sparse import is_sparse, read_sparse
from metricknn.learning.pipeline_step import Learner
from metricknn.model import Pipeline
from metricknn.search import Metric
from metricknn.transforms import Transform, TruncatedSVD
from metricknn.transforms.linear import needs_svd
from metricknn.transforms.scaling import Center, UnitRows

_METRICS = ("euclidean", "cosine", "manhattan")
_UNCHANGED_BY: dict[type, tuple[str, ...]] = {
    Center: ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis"),
    UnitRows: ("cosine", "correlation"),
}
"""The distances to which a transform makes no difference."""
_EUCLIDEAN = Metric("euclidean")
_COSINE = Metric("cosine")


class Menu(NamedTuple):
    """What suits one kind of rows.

    Attributes:
        norms: Each is tried with each of the usual distances.
        others: Further pairs of a normalisation and a distance; ``non_negative`` ones need rows that are so.
        narrowing: What the rows go through before a learner or the probe, and ``probe_notes`` what is said of that.
    """

    norms: tuple[str, ...]
    others: tuple[tuple[str, str], ...]
    non_negative: tuple[tuple[str, str], ...] = ()
    narrowing: tuple[Transform, ...] = ()
    probe_notes: tuple[str, ...] = ()


_DENSE = Menu(
    ("none", "l2", "center", "zscore"),
    (("l1", "manhattan"), ("none", "correlation"), ("none", "chebyshev")),
    (("none", "hellinger"), ("sqrt+center", "cosine"), ("sqrt+zscore", "euclidean"), ("sqrt+zscore", "manhattan")),
)
_WIDE_SPARSE = Menu(
    ("none", "l2"),
    (("l1", "manhattan"), ("sqrt", "cosine")),
    narrowing=(TruncatedSVD(),),
    probe_notes=("The linear probe saw the sparse rows through a truncated SVD, as learners do.",),
)


def menu_for(data: Data) -> Menu:
    """Wide sparse rows get only what keeps them sparse."""
    return _WIDE_SPARSE if needs_svd(data.rows) else _DENSE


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
        return Candidate(Pipeline(steps, metric))


PLAIN = Candidate(Pipeline())


def with_categories(norm: str) -> str:
    """The normalisation, with a table's text encoded first.

    Standard scores would make a rare category count for more than any number, so the categories keep their 1.
    """
    if any(step.encodes for step in Pipeline(norm).transforms):
        return norm
    return "categorical-zscore" if norm == "zscore" else "categorical+" + norm


def baselines(data: Data) -> tuple[Candidate, Candidate]:
    """What a winner must beat: the first of these, unless the second validates clearly better.

    Anyone would scale and encode a table, so there that is no gain.
    """
    schema = data.schema
    standard = Candidate(Pipeline(with_categories("zscore") if schema.text else "zscore"))
    return (standard, PLAIN) if data.is_table and (schema.names or schema.is_coded) else (PLAIN, standard)


def fixed_candidates(data: Data, metrics: Sequence[str | Metric], norms: Sequence[str]) -> dict[Candidate, Candidate]:
    """Each pair of normalisation and distance, with the one that is run in its place."""
    menu = menu_for(data)
    pairs = list(product(norms or menu.norms, metrics or _METRICS))
    if not (metrics or norms):
        pairs += menu.others
        if menu.non_negative and all(block.min() >= 0 for _, block in blocks(data.rows)):
            pairs += menu.non_negative
    if data.schema.text and data.schema.optional:
        pairs += [(with_categories(norm), metric) for norm, metric in pairs]
    elif data.schema.text and not norms:  # every pipeline encodes the text, but its z-scores must spare the categories
        pairs = [(with_categories(norm) if norm == "zscore" else norm, metric) for norm, metric in pairs]
    unit_rows = _all_unit_rows(data.rows)
    candidates = [Candidate(Pipeline(*pair)) for pair in pairs]
    return {candidate: candidate.canonical(unit_rows) for candidate in candidates}


@np.errstate(over="ignore")
def _all_unit_rows(rows: Rows) -> bool:
    parts = [read_sparse(rows)] if is_sparse(rows) else (block for _, block in blocks(rows))
    lengths = ((part.astype(float) ** 2).sum(axis=1) ** 0.5 for part in parts)
    return all(np.abs(part - 1).max() < 1e-6 for part in lengths)
