"""A device, and a shard: as many of the references as fit on it, in the form in which it searches them."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from metricknn.data.rows import Rows
from metricknn.data.sparse import stays_sparse
from metricknn.search.distances.metric import SPARSE_METRICS, FittedMetric
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.slabs import Neighbors, Request, Slab

Route = Callable[[Any, Request], Neighbors]
"""A way to search one slab of loaded queries."""


@dataclass
class Log:
    """The routes and formats that gave results, in words and in order, and the seconds that each stage took."""

    routes: dict[str, None] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    shortcut: Callable[[Rows, int], Neighbors | None] | None = None
    """A shard of all the references may offer this: the k nearest to one checked query, unless it declines."""

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start


class ReferenceSet(NamedTuple):
    """All the references of an index, with what each of its searches needs."""

    rows: Rows
    metric: FittedMetric
    engine: Engine
    log: Log

    @property
    def stay_sparse(self) -> bool:
        """Whether work on them can follow the stored values."""
        return stays_sparse(self.rows) and self.metric.metric.name in SPARSE_METRICS


@dataclass(frozen=True)
class Device:
    """Where a search runs. ``fast_formats`` holds the optional formats that its kernels may use."""

    label: str
    fast_formats: frozenset[Format]

    def free_memory(self, least: float = 0) -> float:
        """The bytes that are free, if it has memory of its own. It is an error if they are fewer than ``least``."""
        return math.inf


class Shard(ABC):
    """The rows ``span`` of the references, loaded on a device. A slab of queries may use ``slab_bytes`` there."""

    most_rows = 2**31 - 2**10
    """A shard numbers its rows in 32 bits."""

    def __init__(self, references: ReferenceSet, span: slice, device: Any, slab_bytes: int) -> None:
        self.all_rows, self.metric, self.engine, self.log = references
        self.count = span.stop - span.start
        self.device = device
        self.slab_bytes = slab_bytes
        with self.log.timing("prepare"):
            self._load_references(span)

    @classmethod
    @abstractmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        """The memory to allow for one of these rows."""

    @abstractmethod
    def search(self, queries: Rows | None, span: slice, request: Request) -> Iterator[Slab]:
        """The neighbours of the rows ``span`` of the queries, or of the shard's own rows.

        The request is for those rows alone, and the slabs count them from 0. Where a query has fewer than k
        references to list, its list ends in infinite distances.
        """

    def ridge_weigher(self) -> Callable[..., bool] | None:
        """A GPU's ``weigh(indices, lengths, rule, out)`` for the ridge vote, which says whether it could do so."""
        return None

    @abstractmethod
    def _load_references(self, span: slice) -> None:
        """Check and hold those rows of `all_rows`."""


def shifted(span: slice, offset: int) -> slice:
    """The span that lies so many rows further on."""
    return slice(span.start + offset, span.stop + offset)
