"""References as bits: packed codes, the non-zero features of sets, or rows that hold only two values.

Population counts compare them. The counts are exact, so nothing is scored again.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy import float32, float64, int64

from metricknn.data.rows import Rows, block_rows, read, read_ahead, spans
from metricknn.search.compiling.jit import cpu_kernel, kernel_helper
from metricknn.search.cpu.lanes import convert, load, not_above, splat, store
from metricknn.search.cpu.llvm import call, lowering
from metricknn.search.cpu.panels import aligned_zeros
from metricknn.search.direct.shard import DirectShard
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.reducers.heap import offer, partial_sort
from metricknn.search.slabs import Neighbors, Request

_PANEL = 32  # references whose words lie side by side
_MOST_FEATURES = 1 << 21  # whose bits float32 can count
_CACHED_WORDS = 1 << 14  # of the references, which all queries of a chunk meet before the next ones are read
_PAIRS_IN_A_CHUNK = 1 << 22
_MARGIN = 1 + 2.0**-20  # the float32 rounding of a limit


def are_bits(references: Rows, metric: str) -> bool:
    """Whether population counts give this metric, one of the three that they can, on these references."""
    if references.shape[1] > _MOST_FEATURES:
        return False
    return metric != "hamming" or len(_some_values(references, slice(0, references.shape[0]))) <= 2


def _some_values(rows: Rows, span: slice) -> list[Any]:
    """The distinct values of those rows, rising. It stops looking once it has seen more than two."""
    if rows.dtype == bool:
        return [False, True]
    values = set()
    for _, block in _blocks(rows, span):
        low, high = block.min(), block.max()
        values |= {low, high, *block[(block != low) & (block != high)][:1]}
        if len(values) > 2:
            break
    return sorted(values)


def _blocks(rows: Rows, span: slice) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of whole panels, each with the number of its first row."""
    size = _PANEL * math.ceil(block_rows(rows.shape[1]) * read_ahead(rows) / _PANEL)
    for part in spans(span.start, span.stop, size):
        yield part.start, read(rows, part)


def _words(codes: np.ndarray) -> np.ndarray:
    """Rows of bytes as rows of 64-bit words."""
    padded = np.zeros((len(codes), codes.shape[1] + -codes.shape[1] % 8), np.uint8)
    padded[:, : codes.shape[1]] = codes
    return padded.view(int64)


def _ones(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words.view(np.uint64)) @ np.ones(words.shape[1], float32)


class _Codes(NamedTuple):
    """The references: words shaped (panel, word, `_PANEL`), and each row's count of ones, padded alike.

    A distance is the count of differing bits over ``fixed + share * (that count + both rows' ones)``.
    """

    words: np.ndarray
    ones: np.ndarray
    fixed: float32
    share: float32


class _Queries(NamedTuple):
    """Words shaped (query, word). A feature that is not ``known`` differs from every reference's."""

    words: np.ndarray
    known: np.ndarray
    unknown: np.ndarray
    ones: np.ndarray
    request: Request


class BitShard(DirectShard):
    """Holds one bit for each feature, or for packed codes one byte."""

    label = "population counts"

    @classmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        return rows.shape[1] + 32

    def _load_references(self, span: slice) -> None:
        name = self.metric.metric.name
        width = self.all_rows.shape[1]
        self.longest_chunk = max(_PAIRS_IN_A_CHUNK // self.count, 32)
        self._values = _some_values(self.all_rows, span) if name == "hamming" else [0]
        fixed, share = {"jaccard": (0, 0.5), "hamming": (width, 0), "packed-hamming": (1, 0)}[name]
        panels = math.ceil(self.count / _PANEL)
        words_in_a_row = math.ceil(width / (8 if name == "packed-hamming" else 64))
        by_panel = aligned_zeros((panels, words_in_a_row, _PANEL), int64)
        ones = np.zeros(panels * _PANEL, float32)
        for start, block in _blocks(self.all_rows, span):
            words = np.pad(self._as_words(block, "references", start), ((0, -len(block) % _PANEL), (0, 0)))
            first = start - span.start
            in_panels = words.reshape(-1, _PANEL, words_in_a_row).mT
            by_panel[first // _PANEL :][: len(in_panels)] = in_panels
            if share:
                ones[first : first + len(words)] = _ones(words)
        self._codes = _Codes(by_panel, ones, float32(fixed), float32(share))

    def _as_words(self, block: np.ndarray, name: str, first_row: int) -> np.ndarray:
        self.metric.check_range(block, name, first_row)
        if self.metric.metric.name == "packed-hamming":
            return _words(block if block.dtype.itemsize == 1 else block.astype(np.int16))
        return _words(np.packbits(block != self._values[0], axis=1))

    def _fill(self, found: Neighbors, queries: Rows, span: slice, request: Request) -> None:
        block = read(queries, span)
        words = self._as_words(block, "queries", span.start)
        unknown = np.zeros_like(words)
        if self.metric.metric.name == "hamming":
            unknown = words & _words(np.packbits(block != self._values[-1], axis=1))
        asking = _Queries(words, ~unknown, _ones(unknown), _ones(words), request)
        _search(asking, self._codes, np.empty(_PANEL, float32), found)


@intrinsic
def _add_differing(typing: Any, total: Any, query: Any, known: Any, reference: Any) -> Any:
    def emit(builder: Any, total: Any, query: Any, known: Any, reference: Any) -> Any:
        differing = builder.and_(builder.xor(query, reference), known)
        return builder.add(total, call(builder, f"llvm.ctpop.v{_PANEL}i64", total.type, differing))

    return total(total, query, known, reference), lowering(emit)


@cpu_kernel
def _search(queries: _Queries, references: _Codes, scratch: np.ndarray, found: Neighbors) -> None:
    panels, words, _ = references.words.shape
    count, k = found.indices.shape
    at_once = _CACHED_WORDS // (words * _PANEL) + 1
    for first in range(0, panels, at_once):
        for i in range(count):
            _scan(queries, i, references, range(first, min(first + at_once, panels)), scratch, found)
    for i in range(count):
        partial_sort(found.distances[i], found.indices[i], k)


@kernel_helper
def _scan(queries: _Queries, i: int, references: _Codes, panels: range, scratch: np.ndarray, found: Neighbors) -> None:
    """Offer the references of some panels to query i's list, which is a heap."""
    query = queries.words[i]
    known = queries.known[i]
    unknown = int64(queries.unknown[i])
    distances = found.distances[i]
    groups = queries.request.reference_groups
    share = references.share
    fixed = references.fixed + share * queries.ones[i]
    ceiling = float32(_MARGIN * min(queries.request.ceilings[i], distances[0]))
    for panel in panels:
        counts = splat(unknown, _PANEL)
        for w in range(len(query)):
            words = load(references.words, (panel * len(query) + w) * _PANEL, _PANEL)
            counts = _add_differing(counts, splat(query[w], _PANEL), splat(known[w], _PANEL), words)
        differing = convert(counts, float32)
        limits = splat(ceiling * fixed, _PANEL)
        if share:
            ones = load(references.ones, panel * _PANEL, _PANEL)
            limits = limits + splat(ceiling * share, _PANEL) * (differing + ones)
        passed = not_above(differing, limits)
        while passed:
            lane = trailing_zeros(passed)
            passed &= passed - 1
            j = panel * _PANEL + lane
            if j < len(groups) and groups[j] != queries.request.query_groups[i]:
                store(scratch, 0, differing)
                count = float64(scratch[lane])
                distance = count / (fixed + share * (count + references.ones[j])) if count else 0.0
                offer(distances, found.indices[i], distance, j)
                ceiling = min(ceiling, float32(_MARGIN * distances[0]))
