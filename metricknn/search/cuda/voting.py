"""Votes on the GPU, where the neighbours already lie. A thread takes a query."""

from typing import Any

import numpy as np
from numba import cuda

from metricknn.search.compiling.jit import kernel_helper
from metricknn.search.cuda import runtime
from metricknn.search.reducers.vote import VoteRule, cast_votes, clear_votes, flip_counter
from metricknn.search.shards.shard import Neighbors

_MOST_VOTES = 1 << 24  # queries times classes in one launch


@kernel_helper
def _add(array: Any, index: tuple[int, ...], amount: int) -> None:
    cuda.atomic.add(array, index, amount)


_count = flip_counter(_add)


@runtime.kernel
def _vote(found: Neighbors, rule: VoteRule, truth: Any, votes: Any, out: Any, verdicts: Any) -> None:
    thread = cuda.grid(1)
    if thread < len(votes):
        for i in range(thread, len(out), len(votes)):
            cast_votes(found.distances[i], found.indices[i], rule, votes[thread], out[i])
            verdicts[0, i] = out[i, out.shape[1] - 1]
            verdicts[1, i] = clear_votes(found.indices[i], rule, votes[thread], out[i], truth[i])


@runtime.kernel
def _count_flips(winners: Any, truth: Any, flips: Any) -> None:
    i = cuda.grid(1)
    if i < len(winners):
        _count(winners[i], truth[i], flips)


class Count:
    """Running totals of a vote at every K, fed one slab of neighbours at a time."""

    def __init__(self, rule: VoteRule, shape: tuple[int, int, int], threads: int | None) -> None:
        self._rule = rule._make(runtime.to_device(part) if isinstance(part, np.ndarray) else part for part in rule)
        self._flips = runtime.zeros(shape, np.int64)

    def add(self, found: Neighbors, truth: np.ndarray) -> None:
        known = runtime.to_device(truth)
        runtime.launch_over(
            _count_flips, len(truth), self._elect(found, known, found.indices.shape[1])[0], known, self._flips
        )
        runtime.finish()

    def verdicts(self, found: Neighbors, truth: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's winner at K = k, and the place of its true class."""
        elected, places = runtime.to_host(self._elect(found, runtime.to_device(truth), k)[1])
        return elected, places

    def flips(self) -> np.ndarray:
        return runtime.to_host(self._flips)

    def _elect(self, found: Neighbors, truth: Any, k: int) -> tuple[Any, Any]:
        count, classes = len(truth), len(self._rule.priority)
        votes = runtime.zeros((min(count, _MOST_VOTES // classes + 1), classes), np.float64)
        elected, verdicts = runtime.empty((count, k), np.int32), runtime.empty((2, count), np.int32)
        runtime.launch_over(_vote, len(votes), found, self._rule, truth, votes, elected, verdicts)
        return elected, verdicts
