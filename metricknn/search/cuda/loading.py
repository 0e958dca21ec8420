"""Bringing rows to the card as they are stored, and normalising, projecting and preparing them there."""

import math
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba import cuda

from metricknn.data.rows import Mapped, Rows, Selected, block_rows, read, read_ahead, spans
from metricknn.data.validation import check_finite
from metricknn.search.compiling.jit import Function
from metricknn.search.compiling.team import own_share, team_size
from metricknn.search.cuda.block import MOST_THREADS, natural, team_share, thread, thread_share, threads
from metricknn.search.cuda.card import Card
from metricknn.search.cuda.instructions import each, float64, load, strides
from metricknn.search.cuda.kernels import fold, kernel
from metricknn.search.cuda.trust import passes
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.distances.preparing import Preparation, unit_rows
from metricknn.search.distances.steps import PRODUCT_RUN, product_step
from metricknn.search.row_maps import LinearMap, Standardization, UnitNorm
from metricknn.search.selftest.verdict import Check
from metricknn.search.shards.ladder import exact_dtype
from metricknn.search.shards.shard import shifted

_MAPPED_TOGETHER = 16
"""The rows that a block of `_map_linearly` takes at a time."""
_PITCH = _MAPPED_TOGETHER + 2  # from one feature to the next in shared memory: it spreads them over the banks
_RUN_VALUES = _PITCH * PRODUCT_RUN
_ZEROS = (0.0,) * _MAPPED_TOGETHER
_NO_FAULT = np.iinfo(np.int64).max
_BLOCKS_IN_A_COPY = 16


@kernel
def _copy_rows(source: Any, numbers: Any, out: Any) -> None:
    """Copy the rows ``numbers`` of an array of any real type and layout."""
    for i in team_share(len(out)):
        row = numbers[i]
        for f in own_share(0, out.shape[1]):
            out[i, f] = source[row, f]


@kernel
def _find_fault(rows: Any, least: float, first_row: int, fault: Any) -> None:
    """Lower ``fault[0]`` to the number of the first row that holds NaN, infinity or a value below ``least``."""
    for i in team_share(len(rows)):
        for f in own_share(0, rows.shape[1]):
            value = float64(rows[i, f])
            if not (value >= least and abs(value) < math.inf):
                cuda.atomic.min(fault, 0, first_row + i)


@kernel
def _standardize(rows: Any, shift: Any, scale: Any, out: Any) -> None:
    for i in team_share(len(rows)):
        for f in own_share(0, rows.shape[1]):
            out[i, f] = (float64(rows[i, f]) - shift[f]) / scale[f]


@cache
def _prepare_kernel(preparation: Preparation) -> Function:
    prepare = preparation(fold)

    @kernel
    def prepare_rows(rows: Any, shift: float, mean: Any, out: Any) -> None:
        for i in team_share(len(rows)):
            prepare(rows[i], out[i], shift, mean)

    return prepare_rows


@kernel
def _map_linearly(rows: Any, mean: Any, transposed: Any, out: Any) -> None:
    """``(rows - mean) @ transposed``, summed in the CPU's order. A thread makes one column of its block's rows."""
    centred = cuda.shared.array(_RUN_VALUES, float64, alignment=16)
    top = cuda.blockIdx.x * _MAPPED_TOGETHER
    for start in range(0, len(mean), PRODUCT_RUN):
        run = min(PRODUCT_RUN, len(mean) - start)
        cuda.syncthreads()
        for row in strides(thread() // team_size(), _MAPPED_TOGETHER, threads() // team_size()):
            given = rows[min(top + row, len(rows) - 1)]
            for f in own_share(start, start + run):
                centred[(f - start) * _PITCH + row] = float64(given[f]) - mean[f]
        cuda.syncthreads()
        for column in thread_share(out.shape[1]):
            totals = _ZEROS
            for f in strides(0, run, 1):
                weight = transposed[natural(start + f), column]
                totals = each(product_step, (totals, load(centred, f * _PITCH, _MAPPED_TOGETHER)), weight)
            for row in range(_MAPPED_TOGETHER):
                if top + row < len(out):
                    out[top + row, column] = out[top + row, column] + totals[row] if start else totals[row]


class Step(NamedTuple):
    """``kernel(rows, *settings, out)`` gives float64 rows of ``width`` columns."""

    kernel: Any
    settings: tuple
    width: int

    def run(self, card: Card, rows: Any, out: Any) -> Any:
        if out is None:
            out = card.empty((len(rows), self.width), np.float64)
        if self.kernel is _map_linearly:
            threads = min(32 * math.ceil(self.width / 32), MOST_THREADS)
            card.launch(self.kernel, math.ceil(len(rows) / _MAPPED_TOGETHER), threads, rows, *self.settings, out)
        else:
            card.launch_teams(self.kernel, len(rows), rows, *self.settings, out)
        return out


_MATRICES: WeakKeyDictionary[LinearMap, dict[Card, tuple]] = WeakKeyDictionary()
"""A model's mean and matrix are uploaded once, and not for each of its searches."""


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


def _map_step(card: Card, function: Any, width: int) -> Step:
    if isinstance(function, UnitNorm):
        return Step(_prepare_kernel(unit_rows(float(function.p))), (0.0, card.empty(1, np.float64)), width)
    if isinstance(function, Standardization):
        return Step(_standardize, (card.upload(function.shift), card.upload(function.scale)), width)
    uploaded = _MATRICES.setdefault(function, {})
    if card not in uploaded:
        mean = np.broadcast_to(function.mean, function.matrix.shape[1])
        uploaded[card] = card.upload(mean), card.upload(function.matrix.T)
    return Step(_map_linearly, uploaded[card], width)


def metric_step(card: Card, metric: FittedMetric, features: int) -> Step | None:
    """What the metric does to rows of that many features before the deciding score, if anything."""
    width = metric.width(features)
    if metric.distance.prepare:
        settings = float(metric.shift), card.upload(metric.mean)
        return Step(_prepare_kernel(metric.distance.prepare), settings, width)
    return None if metric.factor is None else _map_step(card, metric.whitening, width)


class Source:
    """The references, or one search's queries, on their way to the card a part at a time.

    Call `expect`, and then `take` each part. The next part is uploaded while the card works on the last.
    """

    def __init__(self, card: Card, rows: Rows, name: str, metric: FittedMetric, preparation: Step | None) -> None:
        self._card = card
        self._rows = metric.on_host(rows)
        self._name = name
        self._metric = metric
        self._preparation = preparation
        # The card can test a least value. Rows with any other rule pass through the host.
        can_check = all(domain.is_floor for domain in metric.domains)
        self._stored, self._numbers, maps = stored_rows(self._rows) if can_check else (self._rows, None, [])
        if maps:
            passes(card, Check("transforms"), is_plain=True)
        self._maps = [_map_step(card, mapped.function, mapped.width) for mapped in maps]
        self._in_place: Any = card.borrow(self._stored) if can_check else None
        self._dtype = exact_dtype(self._stored)
        self._unsent: list[slice] = []
        self._fault = card.upload(np.array([_NO_FAULT]))  # receives the number of the first row that is unfit to search

    def all_of(self, span: slice) -> Any:
        """A span of the rows, ready and checked. Only a few at a time are on the card in any earlier form."""
        if widths := [step.width for step in [*self._maps, self._preparation] if step]:
            ready = self._card.empty((span.stop - span.start, widths[-1]), np.float64)
            parts = self._copies(span, max(self._stored.shape[1], *widths))
            self.expect(parts)
            for part in parts:
                self.take(ready[shifted(part, -span.start)])
        else:
            self.expect([span])
            ready = self.take()
        self.download()
        return ready

    def expect(self, parts: list[slice]) -> None:
        """Say which parts are still to be taken. The first is then sent beside any kernel that is launched later."""
        self._parts = parts
        if parts and self._in_place is None:
            features = self._stored.shape[1]
            self._uploaded = self._card.empty((parts[0].stop - parts[0].start, features), self._dtype)
            self._unsent = self._copies(parts[0], features)
            self._card.hold_uploads()

    def take(self, out: Any = None) -> Any:
        """Launch all steps on the next part, and give its rows. The last step writes to ``out``, if that is given."""
        card = self._card
        self._send()
        part, *later = self._parts
        rows = self._uploaded if self._in_place is None else self._taken_in_place(part)
        self.expect(later)
        for count, step in enumerate(self._maps, 1):
            is_last = count == len(self._maps) and not self._preparation
            rows = step.run(card, rows, out if is_last else None)
        if self._maps or self._in_place is not None:
            card.launch_teams(_find_fault, len(rows), rows, self._metric.least, part.start, self._fault)
        return self._preparation.run(card, rows, out) if self._preparation else rows

    def download(self, *arrays: Any) -> list[np.ndarray]:
        """Send the next part, and then do as `Card.download`. It is an error if a row so far is unfit to search."""
        self._send()
        [row], *copies = self._card.download(self._fault, *arrays)
        if row != _NO_FAULT:  # the row is made again on the host, where its error is worded
            span = slice(row, row + 1)
            numbers = range(row, row + 1)
            check_finite(self._read_stored(span), self._name, numbers)
            block = read(self._rows, span)
            check_finite(block, self._name, numbers)
            self._metric.check_range(block, self._name, row)
        return copies

    def _send(self) -> None:
        while self._unsent:
            span = self._unsent.pop(0)
            block = np.require(self._read_stored(span), self._dtype, ["C", "A"])
            if not self._maps:
                self._metric.check_range(block, self._name, span.start)
            self._card.upload_into(self._uploaded[shifted(span, -self._parts[0].start)], block)

    def _copies(self, span: slice, width: int) -> list[slice]:
        return spans(span.start, span.stop, block_rows(width) * max(_BLOCKS_IN_A_COPY, read_ahead(self._stored)))

    def _read_stored(self, span: slice) -> np.ndarray:
        return read(self._stored, span if self._numbers is None else self._numbers[span])

    def _taken_in_place(self, span: slice) -> Any:
        stored = self._in_place
        if self._numbers is not None:
            return gather(self._card, stored, self._numbers[span])
        if stored.dtype == self._dtype and stored.is_c_contiguous():
            return stored[span]
        return gather(self._card, stored, np.r_[span])


def gather(card: Card, rows: Any, numbers: np.ndarray, dtype: Any = None) -> Any:
    """The numbered rows of an array on the card, contiguous, by default in the narrower float that holds them."""
    out = card.empty((len(numbers), rows.shape[1]), dtype or exact_dtype(rows))
    card.launch_teams(_copy_rows, len(numbers), rows, card.upload(numbers.astype(np.int64)), out)
    return out
