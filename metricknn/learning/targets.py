"""LMNN's batches: rows with their target neighbours from the whole set, and rows that may come between."""

from collections.abc import Iterator

import numpy as np

from metricknn.data.rows import Rows, Selected
from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.supervision import Batch, Relations
from metricknn.learning.training_set import TrainingSet
from metricknn.search import Engine, Index

_MOST_ROWS = 50_000
"""Finding the neighbours takes time by the square of the rows, so of a larger set a sample is used."""
_RIVALS = 12
_RIVALS_IN_BATCH = 4


def target_batches(data: TrainingSet, size: int, target_neighbors: int) -> Iterator[Batch]:
    """Batches without end. Each anchor comes with its targets, and with some of its nearest rows of other classes."""
    members, codes = data.supervision.chunks()
    if len(members) > _MOST_ROWS:
        members = paired_batches(codes, _MOST_ROWS, data.rng)[0]
        codes = codes[members]
    rows = Selected(data.rows, members)
    data.progress("finding target neighbours", 0, 1)
    targets = nearest_of_own_class(rows, codes, target_neighbors, data.engine)
    others = len(codes) - np.bincount(codes).max()
    rivals = Index(rows, engine=data.engine).nearest(k=min(_RIVALS, others), groups=codes).indices
    data.progress("finding target neighbours", 1, 1)
    while True:
        for anchors in random_batches(len(codes), size // rows_per_anchor(target_neighbors), data.rng):
            chosen = data.rng.permuted(rivals[anchors], axis=1)[:, :_RIVALS_IN_BATCH]
            batch = np.column_stack([anchors, targets[anchors], chosen]).ravel()
            yield members[batch], _relations(batch, codes[batch], len(batch) // len(anchors), target_neighbors)


def rows_per_anchor(target_neighbors: int) -> int:
    """The most rows of a batch that one anchor takes."""
    return 1 + target_neighbors + _RIVALS_IN_BATCH


def nearest_of_own_class(rows: Rows, codes: np.ndarray, count: int, engine: Engine) -> np.ndarray:
    """Each row's ``count`` nearest of its class. Where the class has too few, the row itself fills the places."""
    nearest = np.repeat(np.arange(len(codes))[:, None], count, axis=1)
    order = np.argsort(codes, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        if len(members) > count + 1:
            nearest[members] = members[Index(Selected(rows, members), engine=engine).nearest(k=count).indices]
        else:
            for shift in range(1, len(members)):
                nearest[members, shift - 1] = np.roll(members, shift)
    return nearest


def _relations(batch: np.ndarray, codes: np.ndarray, stride: int, target_neighbors: int) -> Relations:
    anchors = np.arange(0, len(batch), stride)[:, None]
    targets = anchors + np.arange(1, target_neighbors + 1)
    positives = np.zeros((len(batch), len(batch)), bool)
    positives[anchors, targets] = batch[targets] != batch[anchors]
    # A row that is in the batch twice is an impostor only once.
    first = np.zeros(len(batch), bool)
    first[np.unique(batch, return_index=True)[1]] = True
    return Relations(positives, (codes[:, None] != codes) & first)
