"""References as bits: packed codes, the non-zero features of sets, or rows that hold only two values."""

import math
from collections.abc import Iterator

import numpy as np

from metricknn.data.rows import Rows, block_rows, read, read_ahead, spans
from metricknn.search.cpu.panels import aligned_zeros
from metricknn.search.cpu.workers import Workers
from metricknn.search.direct import bit_kernel
from metricknn.search.direct.bit_kernel import PANEL, Codes, Divisor, Lists, Queries
from metricknn.search.direct.shard import DirectShard
from metricknn.search.distances.metric import FittedMetric
from metricknn.search.slabs import Neighbors, Request

_MOST_FEATURES = 1 << 21  # whose bits float32 can count
_QUERIES_IN_A_CHUNK = 32


def are_bits(references: Rows, metric: str) -> bool:
    """Whether population counts give this metric, one of the three that they can, on these references."""
    if references.shape[1] > _MOST_FEATURES:
        return False
    return metric != "hamming" or _two_values(references, slice(0, references.shape[0])) is not None


def _two_values(rows: Rows, span: slice) -> np.ndarray | None:
    """The smaller and the larger value of those rows, or None if there is a third."""
    if rows.dtype == bool:
        return np.array([False, True])
    values = read(rows, slice(span.start, span.start + 1))[0, :1]
    for _, block in _blocks(rows, span):
        values = np.unique([*values, block.min(), block.max()])
        if len(values) > 2 or not ((block == values[0]) | (block == values[-1])).all():
            return None
    return values[[0, -1]]


def _blocks(rows: Rows, span: slice) -> Iterator[tuple[int, np.ndarray]]:
    size = PANEL * math.ceil(block_rows(rows.shape[1]) * read_ahead(rows) / PANEL)
    for part in spans(span.start, span.stop, size):
        yield part.start, read(rows, part)


def _words(codes: np.ndarray) -> np.ndarray:
    """Rows of bytes as rows of 64-bit words."""
    padded = np.zeros((len(codes), codes.shape[1] + -codes.shape[1] % 8), np.uint8)
    padded[:, : codes.shape[1]] = codes
    return padded.view(np.int64)


def _ones(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words.view(np.uint64)) @ np.ones(words.shape[1], np.float32)


class BitShard(DirectShard):
    """Holds one bit for each feature, or for packed codes one byte."""

    label = "population counts"

    @classmethod
    def bytes_per_row(cls, rows: Rows, metric: FittedMetric) -> int:
        return rows.shape[1] + 32

    def _load_references(self, span: slice) -> None:
        name = self.metric.metric.name
        width = self.all_rows.shape[1]
        self._values = _two_values(self.all_rows, span) if name == "hamming" else None
        self._divisor = (
            Divisor(0.0, 1.0) if name == "jaccard" else Divisor(float(width if name == "hamming" else 1), 0.0)
        )
        words_in_a_row = math.ceil(width / (8 if name == "packed-hamming" else 64))
        panels = math.ceil(self.count / PANEL)
        self._words = aligned_zeros((panels, words_in_a_row, PANEL), np.int64)
        self._ones = np.zeros(panels * PANEL, np.float32)
        for start, block in _blocks(self.all_rows, span):
            words = self._as_words(block, "references", start)
            words = np.pad(words, ((0, -len(words) % PANEL), (0, 0)))
            first = start - span.start
            by_panel = words.reshape(-1, PANEL, words_in_a_row).transpose(0, 2, 1)
            self._words[first // PANEL :][: len(by_panel)] = by_panel
            if self._divisor.union:
                self._ones[first : first + len(words)] = _ones(words)

    def _as_words(self, block: np.ndarray, name: str, first_row: int) -> np.ndarray:
        self.metric.check_range(block, name, first_row)
        if self.metric.metric.name == "packed-hamming":
            return _words(block if block.dtype.itemsize == 1 else block.astype(np.int16))
        is_set = block != 0 if self._values is None else block == self._values[1]
        return _words(np.packbits(is_set, axis=1))

    def _load(self, queries: Rows, span: slice) -> tuple[np.ndarray, ...]:
        parts = [self._query_parts(block, start) for start, block in _blocks(queries, span)]
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _query_parts(self, block: np.ndarray, first_row: int) -> tuple[np.ndarray, ...]:
        """The first four fields of `Queries`."""
        words = self._as_words(block, "queries", first_row)
        unknown = np.zeros_like(words)
        if self._values is not None:
            unknown = _words(np.packbits((block != self._values[0]) & (block != self._values[1]), axis=1))
        return words, ~unknown, _ones(unknown), _ones(words).astype(np.float64)

    def _fill(self, found: Neighbors, queries: tuple[np.ndarray, ...], request: Request, workers: Workers) -> None:
        references = Codes(self._words, self._ones, request.reference_groups)
        fields = (*queries, request.query_groups, request.ceilings)

        def search(span: slice) -> None:
            part = Queries(*(field[span] for field in fields))
            lists = Lists.empty(len(part.words), request.k)
            bit_kernel.search(part, references, self._divisor, lists, found.of(span))

        count = len(found.indices)
        at_once = min(_QUERIES_IN_A_CHUNK, math.ceil(count / workers.threads))
        workers.split(search, count, self._words.size / 8, at_once)
