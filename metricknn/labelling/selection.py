"""`select`: the rows that are most worth a label, by greedy facility location on the neighbour graph."""

import heapq
from typing import Any, Unpack

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.data import Data
from metricknn.data.labels import Labels
from metricknn.data.unlabelled import known_labels
from metricknn.data.validation import check_count
from metricknn.labelling.graph import as_matrix, links_of, shares_of, spread, usual_space
from metricknn.model import Pipeline
from metricknn.progress import Progress, named, silent
from metricknn.search import Engine, EngineOptions, Index, Metric, Neighbors
from metricknn.transforms import Fitter

_ROWS_A_LABEL = 64
"""The rows that one label may stand for. Of more, a sample is taken, so that the labels can still cover it."""
_FEWEST_SAMPLED = 2000
_LEAST_DOUBT = 0.01


def select(
    rows: Any,
    budget: int,
    *,
    labels: Any = None,
    metric: str | Metric | None = None,
    norm: str | None = None,
    categorical: bool = False,
    missing: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> np.ndarray:
    """Choose which rows to label (active learning). Returns ``budget`` row numbers, the most useful first.

    Without labels, they are the rows that best stand for the rest. With some, they stand for the rows that those
    labels leave in doubt or do not reach, as those of an undiscovered class. No two are copies.

    Args:
        rows: Shaped (n, features), or from `embed`.
        labels: One for each row, with None, NaN or empty text where it is not known yet.
        metric, norm: As in `evaluate`. If neither is given, a table's columns are scaled, and embeddings are centred
            and compared by cosine.
        categorical, missing: As in `evaluate`.
        seed: Seeds the sample that is taken where there are over 64 rows for each label.
        engine: The fields of `Engine`, such as ``backend`` and ``memory``.

    Example:
        >>> rows = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
        >>> sorted(row // 3 for row in select(rows, 2).tolist())
        [0, 1]
        >>> select(rows, 1, labels=["a", None, None, None, None, None]).tolist()
        [4]
    """
    budget = check_count("`budget`", budget)
    settings = Engine.of(engine)
    data = Data.of(rows, "rows", categorical, missing)
    known, values = (np.arange(0), []) if labels is None else known_labels(labels, len(data))
    codes = Labels.encode(values).codes
    unknown, counts = _sample(data, known, budget, seed)
    numbers = np.concatenate([known, unknown])
    if len(numbers) == 1:
        return numbers

    space = Pipeline(norm or (), metric or "euclidean") if metric or norm else usual_space(data)
    _, projected = Fitter(Data(data.select(numbers).rows, data.schema), seed, settings).fit(space.transforms)
    # Later labels settle the borders between classes, so each stands for fewer rows.
    k = max(_ROWS_A_LABEL, len(numbers) // (budget + len(known))) // (2 if len(known) else 1)
    k = min(k, len(numbers) - 1)
    found = Index(projected, space.metric, settings).nearest(k=k, exact_ranks=k, progress=named(progress, "linking"))

    weights = np.concatenate([np.zeros(len(known)), counts])
    if len(known):
        codes = np.concatenate([codes, np.full(len(unknown), -1)])
        weights *= _doubts(spread(links_of(found.indices), codes, settings.memory))
    return numbers[_greedy(_worth(found, space.metric, weights), len(known), budget)]


def _sample(data: Data, known: np.ndarray, budget: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of distinct rows to choose from, none a copy of a ``known`` one, and how often each comes."""
    originals = np.arange(len(data)) if data.copies is None else data.copies
    unknown, counts = np.unique(originals[~np.isin(originals, originals[known])], return_counts=True)
    if budget > len(unknown):
        remedy = "lower `budget`" if len(unknown) else "give more rows"
        raise ValueError(f"the budget is {budget:,}, but only {len(unknown):,} distinct rows lack a label; {remedy}")
    size = max(_ROWS_A_LABEL * (budget + len(known)), _FEWEST_SAMPLED)
    if size >= len(unknown):
        return unknown, counts
    # A row with many copies is likelier to be drawn, and then counts for less by as much.
    rate = size / len(unknown)
    drawn = np.sort(np.argsort(np.random.default_rng(seed).random(len(unknown)) / counts)[:size])
    return unknown[drawn], np.maximum(counts[drawn] * rate, 1)


def _doubts(amounts: np.ndarray) -> np.ndarray:
    """For each row, up to 1 where two classes are level, or where far less arrives than at most rows."""
    runner_up, best = np.sort(np.pad(shares_of(amounts), ((0, 0), (1, 0))), axis=1)[:, -2:].T
    arrived = amounts.sum(axis=1)
    reach = np.minimum(4 * arrived / np.median(arrived[arrived > 0]), 1)
    return np.maximum(1 - (best - runner_up) * reach, _LEAST_DOUBT)


def _worth(found: Neighbors, metric: Metric, weights: np.ndarray) -> csr_array:
    """At [i, j], what a label on row i is worth to row j: j's weight, times how much nearer i is than a far row."""
    count = len(weights)
    distances = np.sqrt(found.distances.clip(min=0)) if metric.name == "cosine" else found.distances
    far = np.quantile(distances[:, -1], 0.95)
    with_own = np.c_[np.full(count, min(distances.min(), 0)), distances]
    worth = (far - with_own).clip(min=0) * weights[:, None]
    return as_matrix(np.c_[np.arange(count), found.indices], worth).T.tocsr()


def _greedy(worth: csr_array, labelled: int, budget: int) -> list[int]:
    """Pick the row that adds most, again and again. Each row counts only the best label for it.

    The first ``labelled`` rows are picked already. A gain can only fall, so few need to be computed again.
    """
    served = np.zeros(worth.shape[0])

    def offer(row: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(worth.indptr[row], worth.indptr[row + 1])
        return worth.indices[span], worth.data[span]

    for row in range(labelled):
        np.maximum.at(served, *offer(row))
    queue = sorted((-gain, row) for row, gain in enumerate(worth.sum(axis=1).tolist()) if row >= labelled)
    picks: list[int] = []
    while len(picks) < budget:
        _, row = heapq.heappop(queue)
        others, values = offer(row)
        entry = (-float((values - served[others]).clip(min=0).sum()), row)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            picks.append(row)
            np.maximum.at(served, others, values)
    return picks
