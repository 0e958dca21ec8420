"""The child process of the self-test. It runs the checks that its argument names, and reports each on a line."""

import json
import math
import sys
from itertools import starmap
from typing import Any

import numpy as np

from metricknn.data.labels import Labels
from metricknn.data.rows import Mapped, Rows, read
from metricknn.search.compiling import account
from metricknn.search.cpu import ridge
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.shard import CpuShard
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cuda.faults import CardFull, first_line
from metricknn.search.distances.metric import Metric
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.reducers.ridge import power_of
from metricknn.search.reducers.ridge_rule import RidgeRule
from metricknn.search.reducers.tally import VoteCounter
from metricknn.search.reducers.vote import Vote
from metricknn.search.row_maps import LinearMap, Standardization, UnitNorm
from metricknn.search.searcher import for_reducers
from metricknn.search.selftest.verdict import FAILED, REPORT, UNTESTED, Check
from metricknn.search.shards.shard import Device, Log, ReferenceSet, Shard
from metricknn.search.slabs import Neighbors, Request, Slab

# Two rounds of references and two tiles of queries, with no size a multiple of anything.
_REFERENCES = 1601
_QUERIES = 139
_FEATURES = 147
_SMALL_K = 9
_LARGE_K = 150
_RIDGE_QUERIES = 11
_RIDGE_K = 37
_SLAB_BYTES = 1 << 28


class WrongAnswer(Exception):
    """A kernel's answer is not that of float64 on the CPU."""


class Cases:
    """Seeded rows with some copies, and the searches of them. Each check raises an error that says what was wrong."""

    def __init__(self, metric: Metric, kind: type[Shard], device: Device) -> None:
        rows = np.random.default_rng(0).random((_REFERENCES + _QUERIES, _FEATURES), np.float32)
        if metric.name == "haversine":
            rows = rows[:, :2].copy()
        if metric.name in ("hamming", "jaccard", "packed-hamming"):
            rows = np.floor(3 * rows)
        rows[[5, 700, -1]] = rows[1500]
        self._references, self._queries = np.split(rows, [_REFERENCES])
        self._metric = metric.fit(self._references)
        self._shard = self._load(self._references, kind, device)
        # The CPU's list of all references, so that no bound can have ruled one out.
        self._expected = self._search(self._load(self._references, CpuShard, cpu(Engine())), _REFERENCES).on_host

    def run(self, check: Check) -> None:
        for format in Format:
            if format.label == check.name:
                return self.check_format(format, _LARGE_K if check.is_deep else _SMALL_K)
        return getattr(self, f"check_{check.name}")()

    def check_format(self, format: Format, k: int) -> None:
        self._shard.only_format = format
        compare(self._search(self._shard, k).on_host, self._expected)

    def check_votes(self) -> None:
        labels = Labels.encode(np.arange(_REFERENCES) % 7)
        truth = np.arange(_QUERIES, dtype=np.int32) % 7
        vote = Vote("distance")
        elected = vote.weigh(self._expected.first(_LARGE_K)).winners(labels)
        counter = VoteCounter(labels, truth, vote, _LARGE_K, _SMALL_K)
        counter.add(self._search(self._shard, _LARGE_K, counter))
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
        shard = self._load(rows, type(self._shard), self._shard.device)
        if not np.array_equal(shard.sample(1), read(rows)):
            raise WrongAnswer("transformed rows differ from the CPU's")

    def check_ridge(self) -> None:
        """Check a card's weights of the ridge vote."""
        shard = self._shard
        distances, indices = self._expected.of(slice(-_RIDGE_QUERIES, None)).first(_RIDGE_K)
        rule = RidgeRule(ridge=1.0, linear=0.0, power=power_of(self._metric.metric) or 0.0)
        lengths = distances**rule.power
        found, expected = np.empty((2, _RIDGE_QUERIES, _RIDGE_K, _RIDGE_K))
        if not shard.ridge_weigher()(indices, lengths, rule, found):
            raise WrongAnswer("the kernel did not run")
        ridge.weigh(shard.distance, shard.sample(1).astype(np.float64), indices, lengths, rule, expected)
        if not np.allclose(found, expected, rtol=0, atol=1e-9):
            raise WrongAnswer("wrong weights")

    def _load(self, rows: Rows, kind: type[Shard], device: Device) -> Any:
        return kind(ReferenceSet(rows, self._metric, Engine(), Log()), slice(0, rows.shape[0]), device, _SLAB_BYTES)

    def _search(self, shard: Shard, k: int, *reducers: VoteCounter) -> Slab:
        # Most queries share a group with a fifth of the references, though none with its own row.
        request = Request.exact(k, np.arange(_QUERIES) % 5 + 1, np.arange(_REFERENCES) % 5)
        request = for_reducers(request, reducers) if reducers else request
        [slab] = shard.search(self._queries, slice(0, _QUERIES), request)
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


def main() -> None:
    card_number, checks = json.loads(sys.argv[1])
    place = _shard_and_device(card_number)
    _report("")
    try:
        for check in starmap(Check, checks):
            Cases(Metric(check.metric, check.p), *place).run(check)
            _report("")
    except (CardFull, MemoryError):
        _report(UNTESTED + "out of memory")
    except Exception as error:  # a compiler or a driver can fail in any way, and a fault outlasts its kernel
        _report(FAILED + (getattr(error, "cause", None) or first_line(error)))


def _shard_and_device(card_number: int | None) -> tuple[type[Shard], Device]:
    if card_number is None:
        account.lost = math.inf  # the kernels are to be tested, so no job may do without them
        return SweepShard, cpu(Engine())
    from metricknn.search.cuda.card import card_numbered
    from metricknn.search.cuda.shard import CudaShard, gpu

    card = card_numbered(card_number)
    card.is_trusted = True
    return CudaShard, gpu(card, Engine())


def _report(verdict: str) -> None:
    sys.stdout.write(f"\n{REPORT}{json.dumps(verdict)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    main()
