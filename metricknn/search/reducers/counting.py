"""Counting a vote's right answers at every K."""

from threading import Lock
from typing import Protocol

import numpy as np

from metricknn.data.labels import Labels
from metricknn.search.cpu.voting import count_flips
from metricknn.search.cpu.workers import Workers
from metricknn.search.reducers.vote import Vote
from metricknn.search.reducers.weighted import WeightedNeighbors
from metricknn.search.slabs import Slab

FlipsShape = tuple[int, int, int]
"""The shape of a table of flips, whose last axis is K; see `flip_counter`."""


class Count(Protocol):
    """Running totals of one vote at every K, fed a slab at a time with its queries' true class codes."""

    def add(self, slab: Slab, truth: np.ndarray) -> None: ...

    def flips(self) -> np.ndarray:
        """The table of flips of all slabs so far."""


class HostCount:
    """The `Count` on the CPU, for any vote."""

    def __init__(self, vote: Vote, labels: Labels, shape: FlipsShape, threads: int | None) -> None:
        self._weigh = vote.weigh
        self._labels = labels
        self._flips = np.zeros(shape, np.int64)
        self._threads = threads
        self._lock = Lock()

    def add(self, slab: Slab, truth: np.ndarray) -> None:
        k_max = self._flips.shape[2]
        neighbors = slab.first(k_max)
        workers = Workers(self._threads)
        workers.split(lambda span: self.count(self._weigh(neighbors.of(span)), truth[span]), len(truth), 4 * k_max)

    def count(self, voters: WeightedNeighbors, truth: np.ndarray) -> None:
        """Add some queries whose neighbours have been weighed."""
        winners = voters.winners(self._labels)
        with self._lock:
            count_flips(winners, truth, self._flips)

    def flips(self) -> np.ndarray:
        return self._flips
