"""Several tables of rows as one."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.rows import Rows, View, read, row_numbers
from metricknn.data.sparse import SparseRows, is_in_memory, is_sparse, read_as_stored, read_sparse

_MOST_COPIED = 1 << 23
"""Rows of up to this many values are joined into one array. More stay where they are, behind a view."""


@dataclass(frozen=True, eq=False)
class Stacked(View):
    """The rows of ``source``, and under them those of each of ``others``, in a type that holds them all."""

    others: tuple[Rows, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0] + sum(part.shape[0] for part in self.others), self.source.shape[1]

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(*(read(part, slice(0, 0)) for part in (self.source, *self.others)))

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        numbers = row_numbers(self, index)
        taken = np.empty((len(numbers), self.shape[1]), self.dtype)
        for part in (self.source, *self.others):
            inside = (numbers >= 0) & (numbers < part.shape[0])
            if inside.any():
                taken[inside] = read(part, numbers[inside])
            numbers = numbers - part.shape[0]
        return taken


def stack(parts: Sequence[Rows], like: Rows | None = None) -> Rows:
    """The rows of all the parts, in order. They are sparse if the rows ``like`` are, by default the first part."""
    first, *others = parts
    if is_sparse(first if like is None else like):
        from scipy.sparse import vstack

        return SparseRows(vstack(list(map(read_sparse, parts)), format="csr") if others else read_sparse(first))
    if isinstance(first, Stacked):
        others = [*first.others, *others]
        first = first.source
    rows = Stacked(first, tuple(others)) if others else first
    is_small = rows.shape[0] * rows.shape[1] <= _MOST_COPIED
    return read(rows) if is_small and all(map(is_in_memory, parts)) else rows


def may_be_shared(rows: Rows) -> bool:
    """Whether the rows lie in memory, where their owner may change them; an array that is a view of a file does not."""
    source: object = rows
    while type(source) is np.ndarray:
        source = source.base
    return is_in_memory(rows) and not isinstance(source, np.memmap)


def copy_like(rows: Rows, like: Rows) -> Rows:
    """A copy of rows that are in memory, which is sparse if ``like`` is."""
    return stack([deepcopy(read_as_stored(rows)) if is_in_memory(rows) else rows], like)
