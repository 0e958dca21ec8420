"""Bringing rows to the card as they are stored, and normalising, projecting and preparing them there."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from metricknn.data.rows import Mapped, Rows, Selected, block_rows, read, read_ahead, spans
from metricknn.data.validation import check_finite
from metricknn.search.cuda import rows as by_row
from metricknn.search.cuda.block import MOST_THREADS
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.cuda.trust import passes
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.distances.preparing import unit_rows
from metricknn.search.row_maps import LinearMap, Standardization, UnitNorm
from metricknn.search.selftest.verdict import Check
from metricknn.search.shards.ladder import exact_dtype

_NO_FAULT = np.iinfo(np.int64).max
_BLOCKS_IN_A_COPY = 16


class Step(NamedTuple):
    """``kernel(rows, *settings, out)`` gives float64 rows of ``width`` columns."""

    kernel: Any
    settings: tuple
    width: int

    def run(self, card: Card, rows: Any, out: Any = None) -> Any:
        if out is None:
            out = card.empty((len(rows), self.width), np.float64)
        if self.kernel is by_row.map_linearly:
            threads = card.block_threads(min(32 * math.ceil(self.width / 32), MOST_THREADS))
            card.launch(self.kernel, math.ceil(len(rows) / by_row.MAPPED_TOGETHER), threads, rows, *self.settings, out)
        else:
            card.launch_teams(self.kernel, len(rows), rows, *self.settings, out)
        return out


_LINEAR_STEPS: WeakKeyDictionary[LinearMap, dict[Card, Step]] = WeakKeyDictionary()
"""A model's matrix is uploaded once, and not for each of its searches."""


def stored_rows(rows: Rows) -> tuple[Rows, np.ndarray | None, list[Mapped]]:
    """What lies under the views that a card can compute: the stored rows, which of them, and the maps in order."""
    numbers = None
    maps: list[Mapped] = []
    while True:
        if isinstance(rows, Selected):
            numbers = rows.indices if numbers is None else rows.indices[numbers]
        elif isinstance(rows, Mapped) and isinstance(rows.function, UnitNorm | Standardization | LinearMap):
            maps.insert(0, rows)
        else:
            return rows, numbers, maps
        rows = rows.source


def _linear_step(card: Card, matrix: np.ndarray, mean: np.ndarray) -> Step:
    mean = np.broadcast_to(mean, matrix.shape[1])
    return Step(by_row.map_linearly, (card.upload(mean), card.upload(matrix.T)), len(matrix))


def _map_step(card: Card, mapped: Mapped) -> Step:
    function = mapped.function
    if isinstance(function, LinearMap):
        steps = _LINEAR_STEPS.setdefault(function, {})
        if card not in steps:
            steps[card] = _linear_step(card, function.matrix, function.mean)
        return steps[card]
    if isinstance(function, Standardization):
        return Step(by_row.standardize, (card.upload(function.shift), card.upload(function.scale)), mapped.width)
    assert isinstance(function, UnitNorm)
    return Step(by_row.prepare_kernel(unit_rows(float(function.p))), (0.0, card.empty(1, np.float64)), mapped.width)


def metric_steps(card: Card, metric: FittedMetric, features: int) -> list[Step]:
    """What the metric does to rows of that many features before the deciding score."""
    if metric.distance.prepare is not None:
        settings = (float(metric.shift), card.upload(metric.mean))
        return [Step(by_row.prepare_kernel(metric.distance.prepare), settings, metric.width(features))]
    return [] if metric.factor is None else [_linear_step(card, metric.factor, metric.mean)]


class Source:
    """The references, or one search's queries, with the steps that make them ready on the card."""

    def __init__(self, card: Card, rows: Rows, name: str, metric: FittedMetric, preparation: list[Step]) -> None:
        self.card = card
        self._rows = metric.on_host(rows)
        self.name = name
        self.metric = metric
        self.preparation = preparation
        # The card can test a least value. Rows with any other rule pass through the host.
        can_check = all(domain.is_floor for domain in metric.domains)
        self.stored, self.numbers, maps = stored_rows(self._rows) if can_check else (self._rows, None, [])
        if maps:
            passes(card, Check("transforms"), is_plain=True)
        self.maps = [_map_step(card, mapped) for mapped in maps]
        self.in_place: Any = card.borrow(self.stored) if can_check and card.holds(self.stored) else None
        self.dtype = exact_dtype(self.stored)
        self.fault = card.upload(np.array([_NO_FAULT]))
        """Receives the number of the first row that is unfit to search. See `refuse_fault`."""

    def all_of(self, span: slice) -> Any:
        """Those rows, ready and checked. Only a few at a time are on the card in any earlier form."""
        steps = self.maps + self.preparation
        if steps:
            ready = self.card.empty((span.stop - span.start, steps[-1].width), np.float64)
            widest = max(self.stored.shape[1], *(step.width for step in steps))
            parts = spans(span.start, span.stop, self.rows_in_a_copy(widest))
            upcoming: Transfer | None = Transfer(self, parts[0])
            for part, after in zip(parts, [*parts[1:], None], strict=True):
                assert upcoming is not None
                current = upcoming
                current.send()
                upcoming = Transfer(self, after) if after else None
                current.ready(ready[part.start - span.start : part.stop - span.start])
        else:
            ready = Transfer(self, span).ready()
        self.refuse_fault(*self.card.download(self.fault))
        return ready

    def refuse_fault(self, fault: np.ndarray) -> None:
        """If the downloaded ``fault`` names a row, make that row again on the host, where its error is worded."""
        row = int(fault[0])
        if row == _NO_FAULT:
            return
        numbers = range(row, row + 1)
        check_finite(self.read_stored(slice(row, row + 1)), self.name, numbers)
        block = read(self._rows, slice(row, row + 1))
        check_finite(block, self.name, numbers)
        self.metric.check_range(block, self.name, row)

    def rows_in_a_copy(self, width: int) -> int:
        return block_rows(width) * max(_BLOCKS_IN_A_COPY, read_ahead(self.stored))

    def read_stored(self, span: slice) -> np.ndarray:
        return read(self.stored, span if self.numbers is None else self.numbers[span])


class Transfer:
    """Some rows of a source on their way. `send` runs beside any kernel that is launched after this was made."""

    def __init__(self, source: Source, span: slice) -> None:
        self._source = source
        self._span = span
        self._is_sent = source.in_place is not None
        if not self._is_sent:
            self._uploaded = source.card.empty((span.stop - span.start, source.stored.shape[1]), source.dtype)
            source.card.hold_uploads()

    def send(self) -> None:
        """Copy the rows to the card, unless they are there."""
        if self._is_sent:
            return
        source = self._source
        first = self._span.start
        for part in spans(first, self._span.stop, source.rows_in_a_copy(source.stored.shape[1])):
            block = np.require(source.read_stored(part), source.dtype, ["C", "A"])
            if not source.maps:
                source.metric.check_range(block, source.name, part.start)
            source.card.upload_into(self._uploaded[part.start - first : part.stop - first], block)
        self._is_sent = True

    def ready(self, out: Any = None) -> Any:
        """Launch all steps. The last writes to ``out``, if that is given."""
        self.send()
        source = self._source
        card = source.card
        rows = self._uploaded if source.in_place is None else self._taken_in_place()
        steps = source.maps + source.preparation
        for step in source.maps:
            rows = step.run(card, rows, out if step is steps[-1] else None)
        if source.maps or source.in_place is not None:
            card.launch_teams(by_row.find_fault, len(rows), rows, source.metric.least, self._span.start, source.fault)
            if SIMULATED:  # Python raises an error for the root of a negative value, where a card gives NaN
                source.refuse_fault(source.fault)
        for step in source.preparation:
            rows = step.run(card, rows, out)
        return rows

    def _taken_in_place(self) -> Any:
        source = self._source
        stored = source.in_place
        size = source.dtype.itemsize
        is_plain = stored.dtype == source.dtype and tuple(stored.strides) == (stored.shape[1] * size, size)
        if source.numbers is None and is_plain:
            return stored[self._span]
        numbers = np.arange(self._span.start, self._span.stop)
        return gather(source.card, stored, numbers if source.numbers is None else source.numbers[numbers])


def gather(card: Card, rows: Any, numbers: np.ndarray, dtype: Any = None) -> Any:
    """Those rows of an array on the card, contiguous, by default in the narrower float that holds them."""
    out = card.empty((len(numbers), rows.shape[1]), dtype or exact_dtype(rows))
    card.launch_teams(by_row.gather, len(numbers), rows, card.upload(numbers.astype(np.int64)), out)
    return out
