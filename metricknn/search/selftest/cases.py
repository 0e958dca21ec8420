"""The searches that the self-test runs. Each raises an error that says what was wrong."""

from functools import cached_property
from typing import TypeVar

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped, Rows, read
from metricknn.search.cpu import ridge
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.shard import CpuShard
from metricknn.search.distances.metric import Metric
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.reducers.ridge import power_of
from metricknn.search.reducers.ridge_rule import RidgeRule
from metricknn.search.reducers.stream import Reducer
from metricknn.search.reducers.tally import VoteCounter
from metricknn.search.reducers.vote import Vote
from metricknn.search.row_maps import LinearMap, Standardization, UnitNorm
from metricknn.search.searcher import for_reducers
from metricknn.search.selftest.verdict import Check
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.shards.shard import Device, Log, ReferenceSet, Shard
from metricknn.search.slabs import Neighbors, Request, Slab, first_neighbors

# Two rounds of references and two tiles of queries, with no size a multiple of anything.
_REFERENCES = 1601
_QUERIES = 139
_FEATURES = 147
_SMALL_K = 9
_LARGE_K = 150
_RIDGE_QUERIES = 11
_RIDGE_K = 37
_SLAB_BYTES = 1 << 28
_Kind = TypeVar("_Kind", bound=Shard)


class WrongAnswer(Exception):
    """A kernel's answer is not that of float64 on the CPU."""


def seeded_rows(metric: Metric, count: int) -> np.ndarray:
    """Rows that the metric is defined for."""
    rows = np.random.default_rng(0).random((count, _FEATURES), np.float32)
    if metric.name == "haversine":
        return rows[:, :2].copy()
    if metric.name in ("hamming", "jaccard", "packed-hamming"):
        return np.floor(3 * rows)
    return rows


class Cases:
    """Seeded rows with some copies, and their neighbours by the deciding score of every pair."""

    def __init__(self, metric: Metric, device: Device, kind: type[LadderShard]) -> None:
        rows = seeded_rows(metric, _REFERENCES + _QUERIES)
        rows[[5, 700, -1]] = rows[1500]
        self._references = rows[:_REFERENCES]
        self._queries = rows[_REFERENCES:]
        self._metric = metric.fit(self._references)
        self._device = device
        self._kind = kind

    def run(self, check: Check) -> None:
        for format in Format:
            if format.label == check.name:
                return self.check_format(format, _LARGE_K if check.is_deep else _SMALL_K)
        return getattr(self, f"check_{check.name}")()

    def check_format(self, format: Format, k: int) -> None:
        compare(self._search(format, k).on_host, self._expected)

    def check_votes(self) -> None:
        labels = Labels.encode(np.arange(_REFERENCES) % 7)
        truth = np.arange(_QUERIES, dtype=np.int32) % 7
        vote = Vote("distance")
        elected = vote.weigh(first_neighbors(self._expected, _LARGE_K)).winners(labels)
        counter = VoteCounter(labels, truth, vote, _LARGE_K, _SMALL_K)
        counter.add(self._search(None, _LARGE_K, counter))
        tally = counter.tally()
        if not np.array_equal(tally.right, (elected == truth[:, None]).sum(axis=0)):
            raise WrongAnswer("wrong counts of votes")
        if not np.array_equal(np.asarray(tally.predictions), elected[:, _SMALL_K - 1]):
            raise WrongAnswer("wrong winners of votes")

    def check_transforms(self) -> None:
        """Check that transformed rows have the CPU's bits. The metric must be Euclidean."""
        rng = np.random.default_rng(1)
        rows: Rows = Mapped(self._references[:200], UnitNorm(2.0), _FEATURES)
        rows = Mapped(rows, Standardization(*rng.random((2, _FEATURES)) + 0.5), _FEATURES)
        rows = Mapped(rows, LinearMap(rng.normal(size=(37, _FEATURES)), rng.random(_FEATURES)), 37)
        shard = self._shard(self._kind, self._device, rows)
        if not np.array_equal(shard.sample(1), read(rows)):
            raise WrongAnswer("transformed rows differ from the CPU's")

    def check_ridge(self) -> None:
        """Check a card's weights of the ridge vote."""
        shard = self._shard(self._kind, self._device, self._references)
        distances, indices = first_neighbors(self._expected.of(slice(-_RIDGE_QUERIES, None)), _RIDGE_K)
        rule = RidgeRule(ridge=1.0, linear=0.0, power=power_of(self._metric.metric) or 0.0)
        lengths = distances**rule.power
        found, expected = np.empty((2, _RIDGE_QUERIES, _RIDGE_K, _RIDGE_K))
        weigh = shard.ridge_weigher()
        if not (weigh and weigh(indices, lengths, rule, found)):
            raise WrongAnswer("the kernel did not run")
        ridge.weigh(shard.distance, shard.sample(1).astype(np.float64), indices, lengths, rule, expected)
        if not np.allclose(found, expected, rtol=0, atol=1e-9):
            raise WrongAnswer("wrong weights")

    @cached_property
    def _expected(self) -> Neighbors:
        """The CPU's exact list of all references, so that no bound can have ruled one out."""
        return _only_slab(self._shard(CpuShard, cpu(Engine()), self._references), self._queries, _REFERENCES).on_host

    def _search(self, format: Format | None, k: int, *reducers: Reducer) -> Slab:
        shard = self._shard(self._kind, self._device, self._references)
        shard.only_format = format
        return _only_slab(shard, self._queries, k, *reducers)

    def _shard(self, kind: type[_Kind], device: Device, rows: Rows) -> _Kind:
        return kind(ReferenceSet(rows, self._metric, Engine(), Log()), slice(0, rows.shape[0]), device, _SLAB_BYTES)


def _only_slab(shard: Shard, queries: Rows, k: int, *reducers: Reducer) -> Slab:
    # Most queries share a group with a fifth of the references, though none with its own row.
    request = Request.exact(k, np.arange(_QUERIES) % 5 + 1, np.arange(shard.count) % 5)
    request = for_reducers(request, reducers) if reducers else request
    [slab] = shard.search(queries, slice(0, _QUERIES), request, lambda done: None)
    return slab


def compare(found: Neighbors, expected: Neighbors) -> None:
    """Raise `WrongAnswer` unless the lists keep the promise of exactness."""
    k = found.indices.shape[1]
    is_wrong = (found.indices != expected.indices[:, :k]).any(axis=1)
    if is_wrong.any():
        raise WrongAnswer(f"wrong neighbours for {is_wrong.sum()} of {len(is_wrong)} queries")
    # Devices differ in the last bits of pow and log.
    if not np.isclose(found.distances, expected.distances[:, :k], rtol=1e-9, atol=1e-12).all():
        raise WrongAnswer("wrong distances")
