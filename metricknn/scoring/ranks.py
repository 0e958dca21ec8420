"""Which references are relevant to each query, and what the scores of retrieval make of their ranks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from metricknn.data.sparse import SparseMatrix
from metricknn.progress import Progress, silent
from metricknn.search.rankings import Rankings


@dataclass(frozen=True, eq=False)
class Ranks:
    """Where each query's relevant references stand. Its methods give a value for each query.

    Attributes:
        ranks: From 1, and rising along each query's line among the entries whose ``grades`` are above 0.
        relevant: Each query's R: how many relevant references it may meet. They need not all be listed.
    """

    ranks: np.ndarray
    grades: np.ndarray
    relevant: np.ndarray

    @cached_property
    def _hits(self) -> np.ndarray:
        return self.grades > 0

    def _within(self, depth: Any) -> np.ndarray:
        return self._hits & (self.ranks <= np.reshape(depth, (-1, 1)))

    def reciprocal_rank(self) -> np.ndarray:
        return (self._hits / self.ranks).max(axis=1)

    def hit(self, depth: int) -> np.ndarray:
        """Whether any of the first references is relevant."""
        return np.any(self._within(depth), axis=1)

    def recall(self, depth: Any) -> np.ndarray:
        """The share of the relevant references that is among the first."""
        return self._within(depth).sum(axis=1) / self.relevant.clip(1)

    def average_precision(self, depth: Any = np.inf) -> np.ndarray:
        """The mean over the relevant references of the precision at each one's rank; 0 for one beyond the depth."""
        hits = self._within(depth)
        return np.vecdot(hits.cumsum(axis=1, dtype=np.int32) * hits, 1 / self.ranks) / self.relevant.clip(1)

    def ndcg(self, depth: int) -> np.ndarray:
        """The sum of ``grade / log2(1 + rank)`` over the first references, as a share of the most that it can be."""
        gain = np.vecdot(self.grades * self._within(depth), 1 / np.log2(1 + self.ranks))
        best = np.sort(self.grades, axis=1)[:, ::-1][:, :depth]
        return gain / np.vecdot(best, 1 / np.log2(2 + np.arange(best.shape[1]))).clip(1e-300)

    def r_precision(self) -> np.ndarray:
        return self.recall(self.relevant)

    def average_precision_at_r(self) -> np.ndarray:
        return self.average_precision(self.relevant)

    def measures(self, scores: Iterable[Any]) -> dict[str, np.ndarray]:
        """The values of each `RankScore` by its name, with NaN for a query that has nothing to find."""
        return {score.name: np.where(self.relevant > 0, score.measure(self), np.nan) for score in scores}


@dataclass(frozen=True, eq=False)
class Relevance:
    """Query i's grades are line ``lines[i]`` of a ``table`` with a column for each reference. All are above 0."""

    table: SparseMatrix
    lines: np.ndarray

    @classmethod
    def of_classes(cls, codes: np.ndarray, truth: np.ndarray) -> "Relevance":
        """The references of a query's class are relevant. Both sides' classes are codes."""
        members = np.c_[codes, np.arange(len(codes))]
        by_class = cls.of_judgements(members, np.ones(len(codes)), max(codes.max(), truth.max()) + 1, len(codes))
        return cls(by_class.table, truth)

    @classmethod
    def of_judgements(cls, pairs: np.ndarray, grades: np.ndarray, queries: int, references: int) -> "Relevance":
        """From distinct pairs of a query's and a reference's number, among so many of each."""
        from scipy.sparse import csr_array

        return cls(csr_array((grades[grades > 0], pairs[grades > 0].T), (queries, references)), np.arange(queries))

    def equals(self, other: "Relevance") -> bool:
        is_alike = self.table.shape == other.table.shape and np.array_equal(self.lines, other.lines)
        return is_alike and not (self.table != other.table).nnz

    def measure(
        self, rankings: Rankings, scores: Collection[Any], asked: Any = True, progress: Progress = silent
    ) -> dict[str, np.ndarray]:
        """Each `RankScore` of every query, by name; NaN for a query with nothing to find, or not marked ``asked``."""
        counts = np.diff(self.table.indptr)[self.lines] * asked
        wanted = np.flatnonzero(counts)
        found = {score.name: np.full(len(counts), np.nan) for score in scores}
        slabs = rankings.ranks(wanted, lambda numbers: self.table[self.lines[numbers]], counts.max())
        for numbers, ranks, grades in slabs if len(wanted) else ():
            order = ranks.argsort(axis=1)
            ranks, grades = (np.take_along_axis(part, order, axis=1) for part in (ranks, grades))
            for name, values in Ranks(ranks, grades, np.count_nonzero(grades, axis=1)).measures(scores).items():
                found[name][numbers] = values
            progress("ranking", int(wanted.searchsorted(numbers[-1])) + 1, len(wanted))
        return found
