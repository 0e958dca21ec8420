"""The pipelines that `tune` tries, and which of them rank neighbours alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from metricknn.data.rows import Rows, blocks
from metricknn.evaluation.result import pipeline_name
from metricknn.learning import METHODS
from metricknn.search import Metric
from metricknn.transforms.normalization import parse_chain

DEFAULT_METHODS = ("whiten", "lda", "cosine-nca", "nca", "semihard", "contrastive")
_METRICS = ("euclidean", "cosine", "manhattan")
_NORMS = ("none", "l2", "center", "zscore")
_OTHER_PAIRS = (("manhattan", "l1"), ("correlation", "none"), ("chebyshev", "none"), ("hellinger", "none"))
_SHIFT_FREE = ("euclidean", "manhattan", "chebyshev", "mahalanobis")
_LENGTH_FREE = ("cosine", "correlation")
_SYNONYMS = {"sqeuclidean": "euclidean", "minkowski": "euclidean"}  # tune leaves p at 2


@dataclass(frozen=True)
class Candidate:
    """A normalisation, perhaps a learner, and a distance. Its vote and K are tuned with it."""

    metric: str = "euclidean"
    norm: str = "none"
    method: str | None = None

    @property
    def name(self) -> str:
        """The pipeline in a few words."""
        return pipeline_name(self.method, self.metric, self.norm)

    @property
    def fit(self) -> "str | Candidate":
        """The same for candidates that one fit serves."""
        return self.method or self

    @property
    def trained(self) -> bool:
        """Whether it needs the mini-batch loop, which costs most."""
        return self.method is not None and METHODS[self.method].trained

    @property
    def starts_learning(self) -> bool:
        """Whether it is Euclidean distance after some normalisation, which is where a learner starts."""
        return self.method is None and self.metric in ("euclidean", "cosine")

    @property
    def complexity(self) -> int:
        """0 for plain Euclidean, 1 for another distance, 2 with a normalisation, 3 if solved, 4 if trained."""
        if self.method is not None:
            return 4 if self.trained else 3
        return 2 if self.norm != "none" else int(self.metric != "euclidean")

    @property
    def euclidean_norm(self) -> str:
        """That normalisation, for a candidate that `starts_learning`."""
        return "+".join(parse_norm(self.norm) + ["l2"] * (self.metric == "cosine")) or "none"

    def canonical(self, unit_rows: bool) -> "Candidate":
        """The plainest fixed pipeline that finds the same neighbours, zero rows aside."""
        metric, steps = _SYNONYMS.get(self.metric, self.metric), parse_norm(self.norm)
        while steps:
            last = steps[-1]
            if (metric, last) == ("euclidean", "l2"):
                metric = "cosine"
            elif last == "zscore" or metric not in (_SHIFT_FREE if last == "center" else _LENGTH_FREE):
                break
            steps.pop()
        if unit_rows and steps[:1] == ["l2"]:
            steps.pop(0)
        if unit_rows and not steps and metric == "cosine":
            metric = "euclidean"
        return Candidate(metric, "+".join(steps) or "none")


def fixed_candidates(
    references: Rows, metrics: Sequence[str] | None, norms: Sequence[str] | None
) -> dict[Candidate, Candidate]:
    """Each pair of distance and normalisation, with the one that is run in its place. Plain Euclidean is first."""
    pairs = [("euclidean", "none"), *((metric, norm) for norm, metric in product(norms or _NORMS, metrics or _METRICS))]
    if not (metrics or norms):
        pairs += _OTHER_PAIRS
    unit_rows = _all_unit_rows(references)
    candidates = [Candidate(Metric.of(metric).name, "+".join(parse_norm(norm)) or "none") for metric, norm in pairs]
    return {candidate: candidate.canonical(unit_rows) for candidate in candidates}


def learned_candidates(methods: Sequence[str], norm: str) -> list[Candidate]:
    """Each learner after ``norm``. One fit serves two candidates: its embeddings as they are, and by angle."""
    return [
        Candidate(metric, norm, method)
        for method in dict.fromkeys(methods)
        for metric in (("euclidean",) if METHODS[method].cosine else ("euclidean", "cosine"))
    ]


def parse_norm(norm: str) -> list[str]:
    return [step.name for step in parse_chain(norm)]


def _all_unit_rows(rows: Rows) -> bool:
    with np.errstate(over="ignore"):
        lengths = (np.linalg.norm(block.astype(np.float64), axis=1) for _, block in blocks(rows))
        return all(np.abs(block - 1).max() < 1e-6 for block in lengths)
