"""Several tables of rows as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metricknn.data.rows import Rows, Selected, View, read
from metricknn.data.sparse import SparseRows, is_sparse, read_sparse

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
        numbers = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.asarray(index)
        taken = np.empty((len(numbers), self.shape[1]), self.dtype)
        for part in (self.source, *self.others):
            inside = (numbers >= 0) & (numbers < part.shape[0])
            if inside.any():
                taken[inside] = read(part, numbers[inside])
            numbers = numbers - part.shape[0]
        return taken


def stack(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, in order. They are sparse if those of the first are."""
    first, *others = parts
    if is_sparse(first):
        from scipy.sparse import vstack

        matrices = [read_sparse(part) for part in parts]
        return SparseRows(vstack(matrices, format="csr") if others else matrices[0])
    if isinstance(first, Stacked):
        others = [*first.others, *others]
        first = first.source
    rows = Stacked(first, tuple(others)) if others else first
    in_memory = all(isinstance(part.source if isinstance(part, Selected) else part, np.ndarray) for part in parts)
    return read(rows) if in_memory and rows.shape[0] * rows.shape[1] <= _MOST_COPIED else rows


def copy_like(rows: Rows, like: Rows) -> Rows:
    """A copy of rows that are in memory, which is sparse if ``like`` is."""
    if is_sparse(like):
        return SparseRows(read_sparse(rows).copy())
    return rows.copy() if isinstance(rows, np.ndarray) else rows
