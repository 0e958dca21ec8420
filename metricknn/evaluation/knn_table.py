"""`knn_table`: the weighted k-NN evaluation of self-supervised learning."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from metricknn.data.data import Data
from metricknn.data.rows import block_rows, spans
from metricknn.evaluation.findings import Findings
from metricknn.evaluation.inputs import check_depths, read_test, warn_of_copies, warn_of_targets
from metricknn.progress import Progress, silent
from metricknn.scoring import Estimate
from metricknn.scoring.classes import TOP_5
from metricknn.search import EngineOptions, Index, Vote


@dataclass(frozen=True, eq=False, repr=False)
class KnnTable(Findings):
    """The ``top1`` and the ``top5`` accuracy at each K, as shares with their 95% intervals."""

    view_name = "knn_table"

    top1: dict[int, Estimate]
    top5: dict[int, Estimate]


def knn_table(
    references: Any,
    labels: Any,
    queries: Any,
    query_labels: Any,
    *,
    at: int | Iterable[int] = (10, 20, 100, 200),
    temperature: float = 0.07,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> KnnTable:
    """DINO's table (Caron et al., 2021): top-1 and top-5 accuracy ``at`` several K, from one search.

    Each of the K nearest references votes with ``exp(cosine / temperature)``. As in DINO's code, classes without a
    vote fill the top five, and below K=5 top-5 is top-K. Equal votes follow in the order of their labels.

    >>> knn_table([[1, 0], [1, 1], [0, 1]], ["a", "b", "b"], [[3, 1]], ["a"], at=[1, 3]).top1[3].value
    1.0
    """
    depths = check_depths(at)
    training = Data.of(references).labelled(labels)
    test = read_test(training, queries, query_labels, None)
    if test is None:
        raise ValueError("the table scores test rows; give queries and query_labels")
    if depths[-1] > len(training):
        raise ValueError(f"K is {depths[-1]}, but there are only {len(training)} references; lower `at`")
    warn_of_targets(training, test)
    warn_of_copies(training, test)
    known = training.task.require_classes("the k-NN table")
    truth = test.task.targets
    vote = Vote("softmax", temperature)
    parts = []
    for start, found in Index(training.rows, "cosine", **engine).stream(test.rows, k=depths[-1], progress=progress):
        for span in spans(0, len(found.indices), block_rows(len(known.classes))):
            shares = (vote.weigh(found.of(span), k).shares(known) for k in depths)
            parts.append([_places(one, known.order, truth[start:][span]) for one in shares])
    places = np.hstack(parts)

    def among_first(most: int) -> dict[int, Estimate]:
        hits = {k: place < min(most, k) for k, place in zip(depths, places, strict=True)}
        return {k: TOP_5.estimate(TOP_5.outcome_of(marks, test.group_codes)) for k, marks in hits.items()}

    return KnnTable(among_first(1), among_first(5))


def _places(shares: np.ndarray, order: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How many classes are ahead of each row's own: by their shares, and then their ``order``. A new one is last."""
    own = truth.clip(max=len(order) - 1)[:, None]
    leads = shares - np.take_along_axis(shares, own, axis=1)
    is_ahead = (leads > 0) | ((leads == 0) & (order < order[own]))
    return np.where(truth < len(order), is_ahead.sum(axis=1), np.inf)
